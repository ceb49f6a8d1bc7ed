"""`tosaref.diff`."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from tosaref.compare.comparison import Trial, compare, compile_and_compare
from tosaref.compare.compilation import read_compilation
from tosaref.compare.outputs import Criteria
from tosaref.compare.search import Search
from tosaref.compilers import Compiler
from tosaref.files import Program
from tosaref.files.sources import read_source
from tosaref.ir import Array, Error, UsageError
from tosaref.report import Finding, Report
from tosaref.runtime import Settings, deep_stack


def diff(
    before: Program | str | PathLike[str],
    after: Program | str | PathLike[str] | None = None,
    inputs: Sequence[Array] | None = None,
    *,
    opt: str | None = None,
    pipeline: str | None = None,
    seed: int = 0,
    runs: int | None = None,
    time: float | None = None,
    finite: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    ignore_types: bool = False,
) -> Report:
    """Is `after`, or what the compiler `opt` makes of `before`, a correct compilation? Each is a program or a path.

    Without `inputs`, it searches for ones that fail. Every outcome, bad usage included, is a verdict of the report.
    """
    try:
        trial = Trial(inputs, Search(seed, runs, time, finite), Criteria(ignore_types, rtol, atol))
        if (after is None) == (opt is None):
            raise UsageError("give either the compiled program or a compiler")
        compiler = None if opt is None else Compiler(str(opt))
        with deep_stack():
            if not isinstance(before, Program):
                before = Program(read_source(Path(before), compiler.command if compiler else None), Settings())
            if compiler:
                return compile_and_compare(before, *compiler.asked(pipeline, before.source), trial).pinpointed()
            assert after is not None
            compiled = after if isinstance(after, Program) else read_compilation(before, Path(after))
            return compare(before, compiled, trial).pinpointed()
    except Error as error:
        return Report.of([Finding.of(error)])
