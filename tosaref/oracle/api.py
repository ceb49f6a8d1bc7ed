"""`tosaref.diff`."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike

from tosaref.compilers import Compiler
from tosaref.ir import Array, Error, UsageError
from tosaref.judge import Criteria, Finding, Report
from tosaref.oracle.diffing import Trial, compare, compile_and_compare
from tosaref.oracle.search import Search
from tosaref.program import Program, load
from tosaref.runtime import deep_stack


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
        source = before if isinstance(before, Program) else load(before)
        with deep_stack():
            if after is not None:
                return compare(source, after if isinstance(after, Program) else load(after), trial).pinpointed()
            compiler = Compiler(str(opt))
            return compile_and_compare(source, compiler, compiler.passes(pipeline), trial).pinpointed()
    except Error as error:
        return Report.of([Finding.of(error)])
