"""Tries generated inputs until one shows a fault or the budget is spent."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from tosaref.generate.inputs import Inputs
from tosaref.ir import Array, Error, IllegalError, InconclusiveError, UnpredictableError
from tosaref.judge import STATUS, WRONG, Finding, Judgement
from tosaref.program import Function

_DEFAULT_RUNS = 256
_DEFAULT_SECONDS = 0.6
_FEWEST_RUNS = 3
_PATIENT_SECONDS = 8.0
"""By default, a slow program still gets `_FEWEST_RUNS` comparisons, unless they take longer than this."""


@dataclass(frozen=True)
class Search:
    """What a user can choose about generated inputs."""

    seed: int = 0
    runs: int | None = None
    seconds: float | None = None
    finite: bool = False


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

    def noting(self, judgement: Judgement) -> list[Finding]:
        """Keep what a judgement has to say besides its findings, and give those."""
        self.notes.update(dict.fromkeys(judgement.notes))
        if judgement.tight is not None and (not judgement.findings or self.inputs is not None):
            self.tight = min(judgement.tight, 1 if self.tight is None else self.tight)
        return judgement.findings

    @property
    def compared(self) -> int:
        return self.tried - self.skipped - self.undecided


def is_wrong(findings: list[Finding]) -> bool:
    return any(STATUS[finding.kind] == WRONG for finding in findings)


def search(function: Function, judge: Callable[[list[Array]], Judgement], options: Search) -> Outcome:
    """Judge inputs on which `function` is defined, until some are wrong."""
    stream = Inputs(function, options.seed, options.finite)
    runs = options.runs or (None if options.seconds else stream.total or _DEFAULT_RUNS)
    outcome, refusal, started = Outcome(), None, time.monotonic()
    for inputs in islice(stream, runs):
        outcome.tried += 1
        try:
            findings = outcome.noting(judge(inputs))
        except (IllegalError, UnpredictableError, InconclusiveError) as error:
            if not inputs:
                raise
            outcome.skipped += 1
            findings, refusal = [], refusal or error
        if is_wrong(findings):
            outcome.findings, outcome.inputs = findings, inputs
            return outcome
        if findings:
            outcome.undecided += 1
            outcome.findings = outcome.findings or findings
        if _spent(options, outcome, time.monotonic() - started):
            break
    outcome.exhaustive = outcome.tried == stream.total
    if outcome.compared:
        outcome.findings = []
    elif refusal and not outcome.findings:
        outcome.findings = [Finding.of(_never_defined(function, outcome.tried, refusal))]
    return outcome


def _spent(options: Search, outcome: Outcome, seconds: float) -> bool:
    if options.runs or options.seconds:
        return options.seconds is not None and seconds >= options.seconds
    return seconds >= (_DEFAULT_SECONDS if outcome.compared >= _FEWEST_RUNS else _PATIENT_SECONDS)


def _never_defined(function: Function, tried: int, first: Error) -> InconclusiveError:
    message = f"@{function.name} gave no result on any of {tried} generated inputs; give some with -i. The first: "
    return InconclusiveError(message + first.message, first.location, first.op)


def defined_inputs(function: Function, seed: int, run: Callable[[list[Array]], object]) -> list[Array]:
    """The first generated inputs on which `run` finds the function defined."""
    refusal, tried, started = None, 0, time.monotonic()
    for inputs in islice(Inputs(function, seed, finite=True), _DEFAULT_RUNS):
        tried += 1
        try:
            run(inputs)
        except (IllegalError, UnpredictableError) as error:
            if not inputs:
                raise
            refusal = refusal or error
        else:
            return inputs
        if time.monotonic() - started > _PATIENT_SECONDS and tried >= 2 * _FEWEST_RUNS:
            break
    assert refusal
    raise _never_defined(function, tried, refusal)
