"""Tries generated inputs until one shows a fault or the budget is spent."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import prod

from tosaref.compare.outputs import Judgement
from tosaref.compare.shrinker import shrunk
from tosaref.files import Function
from tosaref.generate.inputs import Inputs, none_usable
from tosaref.ir import Array, Error, Finding, IllegalError, InconclusiveError, UnpredictableError, shape_of
from tosaref.report import STATUS, WRONG

# The default budget is in the thread's CPU time, so that a loaded machine tries as much as an idle one.
_DEFAULT_RUNS = 512
_DEFAULT_SECONDS = 0.5
_FEWEST_RUNS = 3
_PATIENT_SECONDS = 8.0
"""By default, a slow program still gets `_FEWEST_RUNS` comparisons, unless they take longer than this."""
_SMALL_WORK = 64
_SMALL_RUNS = 64
_SMALL_SECONDS = 4.0
"""A program of no more than `_SMALL_WORK` gets `_SMALL_RUNS` on a slow machine too, unless they take this long."""
_CONVINCING_RUNS = 16
"""So many comparisons make an `ok`, even if more input sets could not be judged."""
_ELEMENTS_PER_OPERATION = 2000
_SHRINKING_WORK = 20_000
_SHRINKING_TRIES = 300
_SHRINKING_SECONDS = 3.0
"""A backstop for loops and float judgements, whose cost `_work` does not see."""
_FEWEST_SHRINKS = 8


@dataclass(frozen=True)
class Search:
    """What a user can choose about generated inputs. With both `runs` and `seconds`, the first to run out ends it."""

    seed: int = 0
    runs: int | None = None
    seconds: float | None = None
    finite: bool = False
    alias: bool = False
    shrink: bool = True
    progress: Callable[[str], None] | None = field(default=None, compare=False, repr=False)


@dataclass
class Outcome:
    """`inputs` are those that `findings` are about."""

    findings: list[Finding] = field(default_factory=list)
    inputs: list[Array] | None = None
    tried: int = 0
    skipped: int = 0
    undecided: int = 0
    exhaustive: bool = False
    notes: dict[str, None] = field(default_factory=dict)
    tight: float | None = None
    """The least of any input set that was compared."""
    unshrunk: list[Array] | None = None
    """The failing inputs as they were found."""

    def noting(self, judgement: Judgement) -> list[Finding]:
        """Keep what a judgement has to say besides its findings, and give those."""
        self.notes.update(dict.fromkeys(judgement.notes))
        if judgement.tight is not None and (not judgement.findings or self.inputs is not None):
            self.tight = min(judgement.tight, 1 if self.tight is None else self.tight)
        return judgement.findings

    @property
    def compared(self) -> int:
        return self.tried - self.skipped - self.undecided

    @property
    def convincing(self) -> bool:
        """Whether enough was compared for an `ok`."""
        return self.compared >= max(1, min(self.undecided, _CONVINCING_RUNS))


def is_wrong(findings: list[Finding]) -> bool:
    return any(STATUS[finding.kind] == WRONG for finding in findings)


def search(
    function: Function, judge: Callable[[list[Array]], Judgement], options: Search, after: Function | None = None
) -> Outcome:
    """Judge inputs on which `function` is defined, until some are wrong."""
    stream = Inputs(function, options.seed, options.finite, options.runs, after)
    runs = options.runs or (None if options.seconds else stream.total or _DEFAULT_RUNS)
    floor = (stream.total or _SMALL_RUNS) if _work(function) <= _SMALL_WORK else 0
    clock = time.monotonic if options.seconds else time.thread_time
    outcome, refusal, started = Outcome(), None, clock()
    for inputs in islice(stream, runs):
        outcome.tried += 1
        if options.progress:
            options.progress(f"@{function.name}: input set {outcome.tried:,}")
        judging = time.thread_time()
        try:
            judgement = judge(inputs)
        except (IllegalError, UnpredictableError, InconclusiveError) as error:
            if not inputs:
                raise
            stream.refused()
            judgement = Judgement([Finding.of(error)] if isinstance(error, InconclusiveError) else [])
            if not judgement.findings:
                outcome.skipped += 1
                refusal = refusal or error
        if is_wrong(judgement.findings):
            outcome.unshrunk = inputs
            if options.shrink and (time.thread_time() - judging) * _FEWEST_SHRINKS < _SHRINKING_SECONDS:
                inputs, judgement = _simplest(function, judge, inputs, judgement)
            outcome.findings, outcome.inputs = outcome.noting(judgement), inputs
            return outcome
        if findings := outcome.noting(judgement):
            outcome.undecided += 1
            outcome.findings = outcome.findings or findings
        if _spent(options, outcome, clock() - started, floor):
            break
    outcome.exhaustive = outcome.tried == stream.total and not outcome.undecided
    if outcome.convincing:
        outcome.findings = []
    elif refusal and not outcome.findings:
        outcome.findings = [Finding.of(_never_defined(function, outcome.tried, refusal))]
    return outcome


def _spent(options: Search, outcome: Outcome, seconds: float, floor: int) -> bool:
    if options.runs or options.seconds:
        return options.seconds is not None and seconds >= options.seconds
    if outcome.compared < _FEWEST_RUNS or not outcome.convincing:
        return seconds >= _PATIENT_SECONDS
    return seconds >= (_SMALL_SECONDS if outcome.tried < floor else _DEFAULT_SECONDS)


def _work(function: Function) -> int:
    """Roughly what a run costs, in operations on small tensors. Unlike a time, it is the same on every machine."""
    ops = list(function.op.walk())
    values = [*function.op.body.arguments, *(value for op in ops for value in op.results)]
    elements = sum(prod(size or 1 for size in shape_of(value.type) or ()) for value in values)
    return len(ops) + elements // _ELEMENTS_PER_OPERATION


def _simplest(
    function: Function, judge: Callable[[list[Array]], Judgement], inputs: list[Array], judgement: Judgement
) -> tuple[list[Array], Judgement]:
    """Simpler inputs that show the same kind of fault in the same place, and their judgement."""
    fault = next((each.kind, each.location) for each in judgement.findings if is_wrong([each]))
    deadline = time.thread_time() + _SHRINKING_SECONDS

    def fails(candidate: list[Array]) -> bool:
        nonlocal judgement
        if time.thread_time() > deadline:
            return False
        try:
            latest = judge(candidate)
        except Error:
            return False
        if same := any((each.kind, each.location) == fault for each in latest.findings):
            judgement = latest
        return same

    found = judgement
    simplest = shrunk(function, inputs, fails, min(_SHRINKING_TRIES, _SHRINKING_WORK // _work(function)))
    if judgement is not found:
        judgement.findings = [as_found(finding, found.findings) for finding in judgement.findings]
    return simplest, judgement


def as_found(finding: Finding, originals: Sequence[Finding]) -> Finding:
    """A finding for shrunk inputs, with the elements of its like for the original ones: shrinking ruins patterns."""
    name = finding.deviation and finding.deviation.name
    twin = next((each.deviation for each in originals if each.deviation and each.deviation.name == name), None)
    return replace(finding, deviation=twin and replace(twin, unshrunk=True))


def _never_defined(function: Function, tried: int, first: Error) -> InconclusiveError:
    return none_usable(f"@{function.name} gave no result on any of {tried} generated inputs", first)


def defined_inputs(function: Function, seed: int, run: Callable[[list[Array]], object]) -> list[Array]:
    """The first generated inputs on which `run` finds the function defined."""
    refusal, tried, started = None, 0, time.monotonic()
    stream = Inputs(function, seed, finite=True)
    for inputs in islice(stream, _DEFAULT_RUNS):
        tried += 1
        try:
            run(inputs)
        except (IllegalError, UnpredictableError) as error:
            if not inputs:
                raise
            stream.refused()
            refusal = refusal or error
        else:
            return inputs
        if time.monotonic() - started > _PATIENT_SECONDS and tried >= 2 * _FEWEST_RUNS:
            break
    assert refusal
    raise _never_defined(function, tried, refusal)
