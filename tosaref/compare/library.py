"""`tosaref.diff`, and the reading of its arguments, which the command shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack

from tosaref.compare.comparison import Compilation, compare
from tosaref.compare.trial import Options, Trial
from tosaref.compilers import Compiler
from tosaref.compilers.opt import DEFAULT_TIMEOUT
from tosaref.files import Program
from tosaref.files.descriptions import is_arm_test
from tosaref.files.sources import read_source
from tosaref.ir import Array, Error, Finding, UsageError
from tosaref.report import Report
from tosaref.runtime import Settings, deep_stack


def diff(
    before: Program | str | PathLike[str],
    after: Program | str | PathLike[str] | None = None,
    inputs: Sequence[Array] | None = None,
    *,
    opt: str | None = None,
    pipeline: str | None = None,
    **options: Unpack[Options],
) -> Report:
    """Is `after`, or what the compiler `opt` makes of `before`, a correct compilation? Each is a program or a path.

    Without `inputs`, it searches for ones that fail. Every outcome, bad usage included, is a verdict of the report.
    """
    try:
        trial = Trial.of(inputs, **options)
        compiler = compiler_for(after, opt, pipeline)
        with deep_stack():
            if not isinstance(before, Program):
                path = Path(before)
                before = Program(read_source(path, compiler.command if compiler else None), Settings())
                if inputs is None and trial.search.runs is None and is_arm_test(path):
                    trial = replace(trial, inputs=[path])
            return compare(before, asked(before, after, compiler, pipeline), trial).pinpointed()
    except Error as error:
        return Report.of([Finding.of(error)])


def compiler_for(
    after: object, opt: str | None, pipeline: str | None, timeout: float = DEFAULT_TIMEOUT
) -> Compiler | None:
    """The compiler that makes AFTER, unless that is given."""
    if (after is None) == (opt is None) or (pipeline is not None and opt is None):
        raise UsageError("give either AFTER, or --opt with an optional --pipeline")
    return None if opt is None else Compiler(str(opt), timeout)


def asked(
    before: Program, after: Program | str | PathLike[str] | None, compiler: Compiler | None, pipeline: str | None
) -> Program | Path | Compilation:
    """What a user wants `before` compared with."""
    if compiler:
        return Compilation(*compiler.asked(pipeline, before.source))
    assert after is not None
    return after if isinstance(after, Program) else Path(after)
