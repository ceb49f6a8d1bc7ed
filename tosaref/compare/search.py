"""Tries generated inputs until one shows a fault or the budget is spent."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from math import ceil, inf
from typing import TypeVar

from tosaref.compare.effort import Effort
from tosaref.compare.extent import Extent
from tosaref.compare.forecast import Forecast
from tosaref.compare.outputs import Judgement
from tosaref.compare.refinement import Pair
from tosaref.compare.shrinker import shrunk
from tosaref.files import Function
from tosaref.generate.inputs import Inputs, none_usable
from tosaref.generate.preconditions import NONE, Preconditions
from tosaref.generate.steering import Steering
from tosaref.ir import (
    Array,
    Cause,
    Error,
    Finding,
    IllegalError,
    InconclusiveError,
    LimitError,
    UnpredictableError,
    UnsupportedError,
    UsageError,
)
from tosaref.report import STATUS, WRONG
from tosaref.runtime.budget import ShareError
from tosaref.runtime.coverage import Coverage
from tosaref.runtime.work import SECOND

_DEFAULT_RUNS = 512
_WORK_BETWEEN_CLOCKS = SECOND // 2
"""A search for a time looks no further ahead, since a pass over many sets is not interrupted."""
_DEFAULT_WORK = 0.7 * SECOND
_FEWEST_RUNS = 3
_FEWEST_BRIEF_RUNS, _BRIEF_WORK = 2, 0.005 * SECOND
_PATIENT_WORK = 3 * SECOND
"""By default, a slow program still gets `_FEWEST_RUNS` comparisons, unless they take more than this."""
_UNCONVINCED_WORK = 6 * SECOND
_UNCOVERED_SCALE = 1.75
"""The budget grows by this while some compiled code has not run, or a loop has not run twice."""
_CONVINCING_RUNS = 16
"""So many comparisons make an `ok`, even if more input sets could not be judged."""
_UNSTEERED_RUNS = 24
_SHRINKING_TRIES = 300
_SHRINKING_WORK = 1.5 * SECOND
_FEWEST_SHRINKS = 4
_BAR = 20

Judge = Callable[[list[Array]], Judgement]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Search:
    """What a user can choose about generated inputs. With both `runs` and `seconds`, the first to run out ends it."""

    seed: int = 0
    runs: int | None = None
    seconds: float | None = None
    finite: bool = False
    alias: bool = False
    stated: Preconditions = NONE
    brief: bool = False
    """For one of many programs: its few `runs` have extreme values early, and a slow one gets fewer."""
    shrink: bool = True
    scale: float = 1
    """Multiplies the default budget of work."""
    longest_run: float = inf
    """The most work for one run of a function."""
    shrinking_work: float = _SHRINKING_WORK
    prove: bool = False
    """Whether an `ok` needs a proof, which may then take long."""
    proving: bool = True
    """Whether a search that finds no fault is followed by a small attempt at a proof."""
    progress: Callable[[str], None] | None = field(default=None, compare=False, repr=False)

    def show_steps(self, what: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(f"|{'#' * (_BAR * done // total):{_BAR}}| {done:,} of {total:,}: {what}")


@dataclass(frozen=True)
class Proof:
    """One that `holds` is for arguments of these `sizes`. `doubt` is about a piece that differs."""

    holds: bool = False
    sizes: str = ""
    obstacle: str = ""
    doubt: Finding | None = None


@dataclass
class Outcome:
    """`inputs` are those that `findings` are about."""

    findings: list[Finding] = field(default_factory=list)
    inputs: list[Array] | None = None
    tried: int = 0
    skipped: int = 0
    oversized: int = 0
    """Those of the skipped that passed a limit or their share of the budget, or that tosaref cannot run."""
    undecided: int = 0
    poisoned: int = 0
    """Those of the skipped on which the source shows or uses an undefined element."""
    proviso: str = ""
    """Why an `ok` says less than usual."""
    extent: Extent | None = None
    exhaustive: bool = False
    notes: dict[str, None] = field(default_factory=dict)
    tight: float | None = None
    """The least of any input set that was compared."""
    unshrunk: list[Array] | None = None
    """The failing inputs as they were found."""
    proof: Proof | None = None
    """None if there was no attempt."""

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


def _is_disputed(findings: list[Finding]) -> bool:
    """Such a difference is known to exist, so no number of other inputs makes an `ok`."""
    return any(finding.cause is Cause.DISPUTED for finding in findings)


def search(function: Function, judge: Judge, options: Search, pair: Pair | None = None) -> Outcome:
    """Judge inputs on which `function` is defined, until some are wrong. With the `pair`, its coverage leads."""
    searcher = _Searcher(function, judge, options, pair)
    try:
        return searcher.outcome_of_all()
    finally:
        searcher.coverage.meetings = None


class _Searcher:
    def __init__(self, function: Function, judge: Judge, options: Search, pair: Pair | None) -> None:
        self.function, self.judge, self.options, self.pair = function, judge, options, pair
        after = pair.after if pair else None
        self.stream = Inputs(function, options.seed, options.finite, options.runs, after, options.stated, options.brief)
        self.steering, self.effort = Steering(self.stream.sources), Effort(function, after, options.longest_run)
        self.coverage = after.machine.coverage if after else Coverage()
        self.extent = Extent(function, after)
        self.outcome = Outcome(extent=self.extent)
        self.forecast = Forecast(pair, self.stream) if pair else None
        self.usual = 0
        """The work on the latest set, or 0 if it needed an accuracy rule, which may change the work on later ones."""
        self.refusals: list[Error] = []
        """The first few that differ."""
        self.started = time.monotonic() if options.seconds else 0

    def outcome_of_all(self) -> Outcome:
        outcome, options = self.outcome, self.options
        for inputs, steered in islice(self._input_sets(), options.runs):
            outcome.tried += 1
            if options.progress:
                options.progress(f"@{self.function.name}: input set {outcome.tried:,}")
            judgement = self._foreseen(inputs) or self._judgement(inputs, steered)
            if judgement and is_wrong(judgement.findings):
                outcome.unshrunk, self.coverage.meetings = inputs, None
                if options.shrink and self.effort.latest * _FEWEST_SHRINKS < options.shrinking_work:
                    inputs, judgement = simplest(self.function, self.judge, inputs, judgement, self.effort, options)
                outcome.findings, outcome.inputs = outcome.noting(judgement), inputs
                return outcome
            self._count(inputs, judgement)
            if self._is_spent():
                break
        outcome.exhaustive = outcome.tried == self.stream.total and not outcome.undecided + outcome.oversized
        outcome.findings = self._doubts()
        return outcome

    def _input_sets(self) -> Iterator[tuple[list[Array], bool]]:
        """Each set, and whether it is a mutant. Their order does not depend on the budget."""
        for number, inputs in enumerate(_drawn(self.stream), 1):
            yield inputs, False
            if number >= _UNSTEERED_RUNS and self.stream.total is None and (mutant := next(self.steering.mutants)):
                yield mutant, True

    def _foreseen(self, inputs: list[Array]) -> Judgement | None:
        """The judgement of a set on which a pass over many has found the outputs to be the same."""
        outputs = self.forecast.agreed(inputs, self._coming) if self.forecast else None
        if outputs is None or not (self.pair and self.usual):
            return None
        self.pair.expected = outputs
        self.effort.again(self.usual)
        return Judgement()

    def _coming(self) -> int:
        """About how many sets are left, with the latest. None counts until they no longer depend on each other."""
        options = self.options
        if not self.usual or self.outcome.tried <= _UNSTEERED_RUNS or not (self.stream.total or self.steering.is_idle):
            return 0
        if options.runs or options.seconds:
            most = min(options.runs or inf, self.stream.total or inf)
            work = _WORK_BETWEEN_CLOCKS if options.seconds else inf
        else:
            most, work = self.stream.total or _DEFAULT_RUNS, _DEFAULT_WORK * options.scale - self.effort.spent
        return ceil(min(most - self.outcome.tried + 1, work / self.usual))

    def _judgement(self, inputs: list[Array], steered: bool) -> Judgement | None:
        """None for a set that is skipped."""
        self.coverage.passes.clear()
        self.coverage.meetings = {}
        try:
            with self.effort.on(inputs, last=self.outcome.tried in (self.options.runs, self.stream.total)):
                judgement = _within_memory(self.judge, inputs)
            if usage := next((each for each in judgement.findings if each.kind == UsageError.verdict), None):
                raise LimitError(usage.detail, usage.location)
        except Error as error:
            if not inputs:
                raise
            if not steered:
                self.stream.refused()
            self.steering.saw(inputs, {})
            if isinstance(error, InconclusiveError) and not isinstance(error, ShareError):
                return Judgement([Finding.of(error)])
            self.outcome.oversized += not isinstance(error, IllegalError | UnpredictableError)
            self.outcome.poisoned += error.cause is Cause.POISON
            _remember(self.refusals, error)
            return None
        self.steering.saw(inputs, self.coverage.meetings)
        plain = judgement.tight is None and not (judgement.findings or judgement.notes)
        self.usual = self.effort.latest if plain else 0
        return judgement

    def _count(self, inputs: list[Array], judgement: Judgement | None) -> None:
        outcome, pair = self.outcome, self.pair
        if judgement and not outcome.noting(judgement):
            self.effort.finished()
            self.extent.add(inputs, pair.expected or None if pair and not pair.before.machine.observations else None)
            return
        self.effort.unfinished()
        if judgement:
            outcome.undecided += 1
            if not outcome.findings or (_is_disputed(judgement.findings) and not _is_disputed(outcome.findings)):
                outcome.findings = judgement.findings
        else:
            outcome.skipped += 1

    def _is_spent(self) -> bool:
        options, outcome = self.options, self.outcome
        if options.brief and outcome.compared >= _FEWEST_BRIEF_RUNS and self.effort.spent > _BRIEF_WORK:
            return True
        if options.runs or options.seconds:
            return options.seconds is not None and time.monotonic() - self.started >= options.seconds
        runs = 0 if self.stream.total else outcome.tried / _DEFAULT_RUNS
        work = self.effort.spent / options.scale
        if outcome.compared < _FEWEST_RUNS or not outcome.convincing:
            return runs >= 1 or work >= (_PATIENT_WORK if outcome.convincing else _UNCONVINCED_WORK)
        used = max(runs, work / _DEFAULT_WORK)
        if not 1 <= used < _UNCOVERED_SCALE:
            return used >= 1
        return not (self.stream.total or self.extent.never_ran or self.extent.never_repeated)

    def _doubts(self) -> list[Finding]:
        """Why a search that found no fault is still no `ok`."""
        outcome, function = self.outcome, self.function
        if not outcome.convincing or _is_disputed(outcome.findings):
            # A few runs that were cut off before their share had grown are not what stands in the way.
            few = 2 * outcome.oversized < outcome.skipped
            refusals = sorted(self.refusals, key=lambda error: few and isinstance(error, ShareError))
            return outcome.findings or [Finding.of(_never_defined(function, outcome.tried, refusals))]
        if not outcome.exhaustive and (why := self.extent.hollowness(bool(outcome.skipped))):
            return [Finding.of(InconclusiveError(f"{why}; give inputs with -i, --shape or --range").at(function.op))]
        return []


def _drawn(stream: Inputs) -> Iterator[list[Array]]:
    """The stream. Where a size that it chose passes a limit, it starts again from another seed."""
    for attempt in count():
        drawn = 0
        try:
            for inputs in stream:
                drawn += 1
                yield inputs
            return
        except LimitError:
            if not drawn + attempt:
                raise
            if not drawn:
                return
            stream.seed += 1


def _within_memory(run: Callable[[list[Array]], Result], inputs: list[Array]) -> Result:
    try:
        return run(inputs)
    except MemoryError:
        raise LimitError("a run needs more memory than there is") from None


def _remember(refusals: list[Error], error: Error) -> None:
    if len(refusals) < _FEWEST_RUNS and all(error.message != other.message for other in refusals):
        refusals.append(error)


def simplest(
    function: Function, judge: Judge, inputs: list[Array], judgement: Judgement, effort: Effort, options: Search
) -> tuple[list[Array], Judgement]:
    """Simpler inputs that show the same kind of fault in the same place, and their judgement."""
    fault = next((each.kind, each.location) for each in judgement.findings if is_wrong([each]))
    effort.finished()
    end = effort.spent + options.shrinking_work

    def fails(candidate: list[Array]) -> bool:
        nonlocal judgement
        if effort.spent > end:
            return False
        try:
            with effort.on(candidate):
                latest = _within_memory(judge, candidate)
        except Error:
            return False
        if same := any((each.kind, each.location) == fault for each in latest.findings):
            judgement = latest
        return same

    found = judgement
    simpler = shrunk(function, inputs, fails, _SHRINKING_TRIES, options.stated)
    if judgement is not found:
        judgement.findings = [as_found(finding, found.findings) for finding in judgement.findings]
    return simpler, judgement


def as_found(finding: Finding, originals: Sequence[Finding]) -> Finding:
    """A finding for shrunk inputs, with the elements of its like for the original ones: shrinking ruins patterns."""
    name = finding.deviation and finding.deviation.name
    twin = next((each.deviation for each in originals if each.deviation and each.deviation.name == name), None)
    return replace(finding, deviation=twin and replace(twin, unshrunk=True))


def _never_defined(function: Function, tried: int, refusals: Sequence[Error]) -> Error:
    """A limit that every input passes in just the same way is the program's own, and is raised."""
    first = refusals[0]
    if len(refusals) == 1 and isinstance(first, UsageError):
        raise first
    if len(refusals) == 1 and isinstance(first, UnsupportedError):
        return first
    return none_usable(f"@{function.name} gave no result on any of {tried} generated inputs", first)


def defined_inputs(
    function: Function, seed: int, run: Callable[[list[Array]], object], stated: Preconditions = NONE
) -> list[Array]:
    """The first generated inputs on which `run` finds the function defined."""
    refusals: list[Error] = []
    tried, effort = 0, Effort(function)
    stream = Inputs(function, seed, finite=True, stated=stated)
    for inputs in islice(_drawn(stream), _DEFAULT_RUNS):
        tried += 1
        try:
            with effort.on(inputs, last=tried == stream.total):
                _within_memory(run, inputs)
        except (IllegalError, UnpredictableError, LimitError, UnsupportedError, ShareError) as error:
            if not inputs:
                raise
            stream.refused()
            effort.unfinished()
            _remember(refusals, error)
        else:
            return inputs
        if effort.spent > _UNCONVINCED_WORK and tried >= 2 * _FEWEST_RUNS:
            break
    raise _never_defined(function, tried, refusals)
