"""Assertions for tests of a compiler. Only `ok` passes: what tosaref cannot tell is a failure too."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosaref.compare.comparison import Compilation, compare
from tosaref.compare.library import diff
from tosaref.compilers import Compiler
from tosaref.files import Program
from tosaref.files.case_folder import Case
from tosaref.ir import Array, Error, Finding
from tosaref.report import Report
from tosaref.runtime import Settings, deep_stack
from tosaref.workflows.replay import Replay, case_folders, judged_case, recorded, replay

if TYPE_CHECKING:
    import pytest

__all__ = ["assert_as_recorded", "assert_case_preserved", "assert_preserves", "assert_refines", "each_case"]

# pytest then shows the line of the user's test, not this module's.
__tracebackhide__ = True


def assert_preserves(
    program: Program | str | PathLike[str],
    *,
    opt: str | PathLike[str],
    pipeline: str | None = None,
    inputs: Sequence[Array] | None = None,
    **options: Any,
) -> Report:
    """The compiler `opt`, running `pipeline`, keeps the program's meaning. `options` are those of `tosaref.diff`."""
    return _passed(diff(program, inputs=inputs, opt=str(opt), pipeline=pipeline, **options))


def assert_refines(
    before: Program | str | PathLike[str],
    after: Program | str | PathLike[str],
    inputs: Sequence[Array] | None = None,
    **options: Any,
) -> Report:
    """`after` is a correct compilation of `before`. `options` are those of `tosaref.diff`."""
    return _passed(diff(before, after, inputs, **options))


def each_case(root: str | PathLike[str]) -> pytest.MarkDecorator:
    """Run a test once for each case folder under `root`, which it gets as `case`. Having none is an error."""
    import pytest

    top = Path(root).resolve()
    folders = case_folders([top])
    names = [top.name if folder == top else folder.relative_to(top).as_posix() for folder in folders]
    return pytest.mark.parametrize("case", folders, ids=names)


def assert_case_preserved(
    case: str | PathLike[str], *, opt: str | PathLike[str], pipeline: str | None = None
) -> Report:
    """`opt` compiles the case's `before.mlir` correctly, with its inputs and flags and by default its pipeline."""
    folder = Path(case)
    try:
        record = Case.read(folder)
        compiler = Compiler(str(opt))
        with deep_stack():
            if pipeline is None:
                report = judged_case(folder, record, Replay(Settings(), compiler), None).pinpointed()
            else:
                before, trial = recorded(folder, record, Settings())
                report = compare(before, Compilation(*compiler.asked(pipeline)), trial).pinpointed()
    except Error as error:
        report = Report.of([Finding.of(error)])
    return _passed(report)


def assert_as_recorded(case: str | PathLike[str], *, opt: str | PathLike[str] | None = None) -> Report:
    """The case's verdicts are those on record, as with `tosaref replay`. So a known bug must still show."""
    try:
        with deep_stack():
            report = replay([Path(case)], Replay(Settings(), None if opt is None else Compiler(str(opt))))
    except Error as error:
        report = Report.of([Finding.of(error)])
    return _passed(report)


def _passed(report: Report) -> Report:
    if report.verdict != "ok":
        raise AssertionError(str(report))
    return report
