"""Finds the step of a transform schedule that goes wrong, by running the schedule up to one step or another."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from tosaref.compare.dead_values import generic_text
from tosaref.compilers import Compiler
from tosaref.compilers.pipelines import Pass
from tosaref.ir import Operation, Source
from tosaref.workflows.bisect import schedules
from tosaref.workflows.bisect.schedules import Step
from tosaref.workflows.bisect.stages import Examiner, Stage

_BY_VALUE = {"mismatch", "undefined-behavior"}
_PLACE = re.compile(r'"([^"]*)"(:\d+:\d+)')


@dataclass(frozen=True)
class WrongStep:
    """`suspects` has one step, unless the IR between them could not be judged.

    `right` and `wrong` are the interpreter's input, with the schedule cut off before them and after them.
    """

    suspects: Sequence[Step]
    right: Source = field(repr=False)
    wrong: Source = field(repr=False)
    needs_others: bool = False
    """It is a set of patterns that goes wrong only beside those listed before it, so the fault may be theirs."""

    @property
    def step(self) -> Step | None:
        return self.suspects[0] if len(self.suspects) == 1 else None


def place_of(step: Step) -> str | None:
    found = _PLACE.search(step.op.origin or "")
    return found[1] + found[2] if found else None


def wrong_step(
    examiner: Examiner,
    compiler: Compiler,
    source: Source,
    passes: Sequence[Pass],
    run: Callable[[Source], Stage],
    fault: str,
) -> WrongStep | None:
    """The last of `passes` is an interpreter, which `run` runs alone. `fault` is the verdict to explain."""
    parts = schedules.parts_of(compiler.compile(source, passes[:-1], schedules.PLACED), source.name)
    # In a split file, given inputs have chosen a function.
    named = (part for part in parts if any(op.get("sym_name", "") == examiner.before.entry for op in part.walk()))
    module, entries = next(named, parts[0]), schedules.entry_points(passes[-1:])
    for library in schedules.libraries(compiler, passes, schedules.PLACED):
        for part in parts:
            schedules.embed(part, library.clone())
    schedules.unshare(module, entries)
    steps = schedules.steps(module, entries)

    def less(unwanted: Sequence[Step]) -> Source:
        cut: Operation = schedules.without(module, {step.op for step in unwanted})
        return Source(source.name, generic_text([cut if part is module else part for part in parts]))

    @cache
    def verdict(count: int) -> str:
        examiner.watch.step(f"running {count} of the schedule's {len(steps)} steps")
        return examiner.judge(run(less(steps[count:]))).report.verdict

    def is_fault(found: str) -> bool:
        return found == fault or {found, fault} == _BY_VALUE

    if not steps or not is_fault(verdict(len(steps))) or is_fault(verdict(0)):
        return None
    end = bisect_left(range(len(steps)), True, lo=1, key=lambda count: is_fault(verdict(count)))
    start, last = end - 1, steps[end - 1]
    while start and fault in _BY_VALUE and verdict(start) != "ok":
        start -= 1
    others = [step for step in steps[: end - 1] if last.is_pattern_set and step.within == last.within]
    needs_others = bool(others) and not is_fault(examiner.judge(run(less([*others, *steps[end:]]))).report.verdict)
    return WrongStep(steps[start:end], less(steps[start:]), less(steps[end:]), needs_others)
