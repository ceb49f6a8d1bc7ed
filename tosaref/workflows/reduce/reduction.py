"""Shrinks a failure for as long as it stays the same failure. Writes nothing."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import islice
from math import inf

from tosaref.compare.comparison import Comparison
from tosaref.compare.compilation import readable_source
from tosaref.compare.dead_values import DEAD_RESULTS
from tosaref.compare.outputs import Judgement
from tosaref.compare.search import Search, search
from tosaref.compare.shrinker import shrunk
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.compilers.opt import GENERIC
from tosaref.compilers.pipelines import Pass
from tosaref.files import Function, Program
from tosaref.files.functions import is_function
from tosaref.ir import Array, Cause, Error, Finding, Operation, Source
from tosaref.text import parse_parts
from tosaref.workflows.reduce.bench import Bench, Failure
from tosaref.workflows.reduce.cuts import Cutter, bypassed, fewer_results, inlined
from tosaref.workflows.reduce.drafts import Draft, is_constant
from tosaref.workflows.reduce.modes import constant_parameters, plainer_modes
from tosaref.workflows.reduce.scalars import plainer_loops, plainer_scalars
from tosaref.workflows.reduce.schedule_cuts import embedded, fewer_steps, keeps_promises, plainer_steps
from tosaref.workflows.reduce.shapes import simpler_parameters, smaller_shapes, static_shapes
from tosaref.workflows.reduce.simplifications import fewer_passes, plainer_constants

_FIRST_BATCH, _LARGEST_BATCH = 4, 16
"""Drafts that are compiled at once. Making one takes a tenth as long as starting the compiler."""
_INPUT_TRIES = 200
_Edits = Callable[[Draft], Iterable[Draft]]
_EDITS: tuple[_Edits, ...] = (
    fewer_steps,
    lambda draft: Cutter(draft).fewer(),
    fewer_results,
    bypassed,
    plainer_loops,
    fewer_passes,
    plainer_steps,
    static_shapes,
    smaller_shapes,
    simpler_parameters,
    plainer_modes,
    constant_parameters,
    plainer_constants,
    plainer_scalars,
)
_LOCAL = (bypassed, plainer_loops, plainer_scalars, plainer_steps)
"""These go through the operations one by one, so after a success they go on from there."""


@dataclass(frozen=True)
class Reduced:
    """A failure of `passes`. It is `finished` when no edit is left to try."""

    comparison: Comparison
    passes: Sequence[Pass]
    finished: bool = False

    @property
    def operations(self) -> int:
        """How many operations the functions have, with those in loops and conditions, other than constants."""
        return sum(_size(function.op) for _, function in self.comparison.before.functions)


def _size(holder: Operation) -> int:
    inside = (op for region in holder.regions for block in region for op in block.operations[:-1])
    return sum((not is_constant(op)) + (_size(op) if op.spec and op.spec.in_nest else 0) for op in inside)


def reduce(
    failed: Comparison,
    compiler: Compiler,
    passes: Sequence[Pass],
    trial: Trial,
    deadline: float = inf,
    improved: Callable[[Reduced], object] | None = None,
) -> Reduced:
    """The smallest form found of `failed`, a wrong result of `compare` with the same arguments.

    `deadline` is on the clock of `time.monotonic`; one last check may follow it. `improved` sees each smaller case.
    """
    bench = Bench(compiler, trial, deadline)
    start = _start(failed, passes, bench)
    if start is None:
        notes = [*failed.report.notes, "not reduced: the failure did not show again in generic form on defined inputs"]
        return Reduced(replace(failed, report=replace(failed.report, notes=notes)), passes)
    reduced = _Reducer(start, bench, improved).outcome()
    if reduced is None:
        bench.sketching = False
        reduced = _Reducer(start, bench, improved).outcome()
    assert reduced
    return reduced


def _start(failed: Comparison, passes: Sequence[Pass], bench: Bench) -> Failure | None:
    """The failure as a draft. The compiler's generic form is the one spelling that it is sure to read again."""
    before, compiler = failed.before, bench.compiler
    try:
        try:
            text = compiler.compile(before.source, [], [GENERIC])
        except Error:
            text = compiler.compile(readable_source(before, compiler), [], [GENERIC])
        parts = parse_parts(Source(before.source.name, text), before.settings.limits.nesting, before.registry)
    except Error:
        parts = before.parts
    bench.rereads = failed.report.findings[-1].cause is Cause.UNREADABLE
    # A compiler that fails does not tell on which function.
    for _, function in sorted(before.functions, key=lambda pair: pair[1] is not failed.function):
        given = failed.inputs if function is failed.function else None
        if function.errors or (inputs := _defined_inputs(function, given, bench.trial.search)) is None:
            continue
        for part in parts:
            if any(is_function(op) and op.get("sym_name") == function.name for op in part.walk()):
                whole = Draft(part, function.name, inputs, passes, before.settings, before.release)
                for draft in (whole.copy().tidied(), whole):
                    failure = bench.failure(draft)
                    if failure and failure.symptom.kind == failed.report.verdict:
                        return failure
        if time.monotonic() > bench.deadline:
            break
    return None


def _defined_inputs(function: Function, given: list[Array] | None, how: Search) -> list[Array] | None:
    def stop_at_first(inputs: Sequence[Array]) -> Judgement:
        function.run(inputs)
        return Judgement([Finding("mismatch", "")])

    try:
        if given is None:
            return search(function, stop_at_first, replace(how, shrink=False)).inputs
        function.run(given)
    except Error:
        return None
    return given


class _OutOfTimeError(Exception):
    pass


class _Reducer:
    """It goes by sketches, but what it shows to anyone has failed alone."""

    def __init__(self, start: Failure, bench: Bench, improved: Callable[[Reduced], object] | None) -> None:
        self.best, self.symptom, self.bench, self.improved = start, start.symptom, bench, improved
        self.seen = {_digest(start.draft)}

    def outcome(self) -> Reduced | None:
        """None if sketches have led to a case that does not fail alone."""
        finished = False
        with suppress(_OutOfTimeError):
            self.run()
            finished = True
        best = self._readable() or self._confirmed(self.best)
        return Reduced(best.comparison, best.draft.passes, finished) if best else None

    def run(self) -> None:
        self.exhaust(inlined)
        self.first(self._cut_out())
        if any("pipeline" in step.name for step in self.best.draft.passes):
            with suppress(Error):
                self.first([self.best.draft.given(passes=self.bench.compiler.expanded(self.best.draft.passes))])
        self.first(embedded(self.best.draft, self.bench.compiler))
        former = None
        while former is not self.best:
            former = self.best
            self.exhaust(*_EDITS)
            self._shrink_inputs(self.best.draft)
            if former is self.best:
                self._blame_earlier()

    def _blame_earlier(self) -> None:
        """Operators are matched by value, so one can be blamed for the fault of another, which it cannot do without."""
        draft = self.best.draft
        if self.symptom.operator and len(draft.steps) > 1:
            alone = (next(Cutter(draft).around(op), None) for op in draft.steps[:-1])
            for other in filter(None, alone):
                self._check_time()
                failure = self.bench.failure(other)
                if failure and (failure.symptom.kind, failure.symptom.sign) == (self.symptom.kind, self.symptom.sign):
                    self.symptom = failure.symptom
                    self._take(failure)
                    return

    def _shrink_inputs(self, draft: Draft) -> None:
        # A draft's arguments are no longer those that a user's preconditions name, so shrinking could break them.
        if not self.bench.trial.search.stated:
            shrunk(draft.program.function, draft.inputs, lambda xs: self.first([draft.given(xs)]), _INPUT_TRIES)

    def _cut_out(self) -> Iterator[Draft]:
        draft, place = self.best.draft, self.best.suspect
        if len(draft.steps) < 2 or place is None:
            return
        line = place.line
        # The text was printed from the draft, so its operations stand in the same order.
        parsed = next(op for op in draft.program.parts[0].walk() if op.get("sym_name", None) == draft.entry)
        earlier = [n for n, op in enumerate(parsed.body.operations) if op.location and op.location.line <= line]
        if earlier and (suspect := draft.body.operations[earlier[-1]]) in draft.steps:
            yield from Cutter(draft).around(suspect)

    def exhaust(self, *kinds: _Edits) -> None:
        """Each kind of edit in turn, until it gives nothing more. One batch may hold drafts of several kinds."""
        kind = start = 0
        while True:
            places: dict[Draft, tuple[int, int]] = {}
            if not self.first(_edited(self.best.draft, kinds, kind, start, places)):
                return
            kind, start = places[self.best.draft]
            start *= kinds[kind] in _LOCAL

    def first(self, drafts: Iterable[Draft]) -> bool:
        """Take the first of these drafts that fails in the same way."""
        fresh, size = filter(self._is_worth_trying, drafts), _FIRST_BATCH
        while batch := list(islice(fresh, size if self.bench.can_sketch(self.best.draft) else 1)):
            for position, draft in enumerate(batch):
                self._check_time()
                self.seen.add(_digest(draft))
                self.bench.sketch(batch[position:], self.best)
                failure = self._if_same(self.bench.likely_failure(draft))
                if failure and self.improved:
                    failure = self._confirmed(failure)
                if failure:
                    self._take(failure)
                    return True
            size = min(3 * size, _LARGEST_BATCH)
        return False

    def _take(self, failure: Failure) -> None:
        self.best = failure
        self.symptom = failure.symptom if failure.symptom.operator else self.symptom
        if self.improved:
            self.improved(Reduced(failure.comparison, failure.draft.passes))

    def _confirmed(self, failure: Failure) -> Failure | None:
        return self._if_same(self.bench.failure(failure.draft)) if failure.is_sketch else failure

    def _if_same(self, failure: Failure | None) -> Failure | None:
        if not (failure and self.symptom.matches(failure.symptom, failure.draft.program.function)):
            return None
        old, new = self.best.output, failure.output
        return None if old and new and not keeps_promises(failure.draft, new, self.best.draft, old) else failure

    def _check_time(self) -> None:
        if time.monotonic() > self.bench.deadline:
            raise _OutOfTimeError

    def _is_worth_trying(self, draft: Draft) -> bool:
        """Whether it is new, legal and defined."""
        self._check_time()
        if (digest := _digest(draft)) in self.seen:
            return False
        try:
            if draft.program.function.run(draft.inputs):
                return True
        except Error:
            pass
        self.seen.add(digest)
        return False

    def _readable(self) -> Failure | None:
        """The best case in the compiler's own syntax and without tosaref's marks, if it fails so too."""
        draft = self.best.draft.copy()
        draft.function.attributes.pop(DEAD_RESULTS, None)
        with suppress(Error):
            source = draft.program.source
            draft.text = self.bench.compiler.compile(source, []).rstrip() + "\n"
            draft.program = Program(Source(source.name, draft.text), draft.settings, draft.entry, draft.release)
            return self._if_same(self.bench.failure(draft))
        return None


def _edited(
    draft: Draft, kinds: Sequence[_Edits], first: int, start: int, places: dict[Draft, tuple[int, int]]
) -> Iterator[Draft]:
    """The edits from number `start` of kind `first` onwards. `places` gets those two numbers for each."""
    for kind in range(first, len(kinds)):
        for number, other in islice(enumerate(kinds[kind](draft)), start if kind == first else 0, None):
            places[other] = kind, number
            yield other


def _digest(draft: Draft) -> bytes:
    described = repr((draft.text, draft.passes, [array.shape for array in draft.inputs]))
    return sha256(b"".join([described.encode(), *(array.tobytes() for array in draft.inputs)])).digest()
