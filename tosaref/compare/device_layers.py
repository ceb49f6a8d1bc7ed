"""Judges each tensor that a device shows, from the device's own earlier tensors."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from tosaref.accuracy.enclosure import Enclosure
from tosaref.accuracy.precisions import held_in, within_steps
from tosaref.accuracy.ranges import Range
from tosaref.accuracy.spread import LIKELY, UTMOST, Noise, Sampler, narrowed
from tosaref.compare.outputs import Criteria, Judgement, Output, excess, restated, restating, with_tightness
from tosaref.compare.statistical import STATISTICAL
from tosaref.dialects.tosa.numerics import stored
from tosaref.files import Function
from tosaref.ir import Array, Finding, InconclusiveError, Operation, Type, Value, storage_of
from tosaref.ir.deviations import Deviation
from tosaref.report.layers import Measure
from tosaref.runtime import Kernel, Shadowed


@dataclass(frozen=True)
class _Held:
    """A tensor and what is permitted for it. Its `expected` follows from the device's earlier tensors."""

    output: Output
    permitted: Range
    place: int
    """Among the shown values as they are computed, followed by the function's outputs."""

    @cached_property
    def wrong(self) -> Array:
        return self.output.outside(self.permitted)


class _Following(Enclosure):
    """Goes on from each tensor that is shown as the device did, so that a layer answers for its own error alone."""

    def __init__(self, function: Function, shown: Mapping[Value, Sequence[Output]], criteria: Criteria) -> None:
        super().__init__(function, criteria.precision)
        self.shown, self.criteria = shown, criteria
        self.held: list[_Held] = []
        self.doubt: InconclusiveError | None = None
        self._passed = 0
        """How many of the shown values have been computed."""
        self._strayed = False
        """Whether any tensor so far differs from the reference's."""

    def follow(self, inputs: Sequence[Array], rest: Mapping[int, Output], flushing: Collection[Type]) -> None:
        self.held, self.doubt, self._strayed, self._passed = [], None, False, 0
        try:
            ranges = self.run(inputs, flushing)
        except InconclusiveError as error:
            self.doubt = error
            return
        for position, output in rest.items():
            self._hold(output, ranges[position], self._passed + position)

    def _observer(self, op: Operation, kernel: Kernel) -> Kernel:
        enclosing = super()._observer(op, kernel)
        if not any(result in self.shown for result in op.results):
            return enclosing

        def run(*operands: Any) -> Any:
            outcome = enclosing(*operands)
            if restating(op) and all(len(self.shown.get(result, ())) == 1 for result in op.results):
                return self._seen_together(op, list(map(Range.of, outcome)))
            return (
                self._seen(op.results[0], outcome) if len(op.results) == 1 else [*map(self._seen, op.results, outcome)]
            )

        return run

    def _seen_together(self, op: Operation, ranges: Sequence[Range]) -> list[Array]:
        shown = [self.shown[result][0] for result in op.results]
        centres = (np.asarray(stored(each.centre, storage_of(output.type))) for output, each in zip(shown, ranges))
        for output, permitted in zip(restated([replace(o, expected=c) for o, c in zip(shown, centres)]), ranges):
            self._hold(output, permitted, self._passed)
            self._passed += 1
        self._strayed |= any(output.differs.any() for output in shown)
        return [output.actual for output in shown]

    def _seen(self, value: Value, result: Any) -> Any:
        if value not in self.shown:
            return result
        result = self._as_range(result, value.type)
        if type(result) is Shadowed:
            raise InconclusiveError(f"the program leaves elements of {value.name} undefined")
        first, *_ = (self._hold(output, Range.of(result), self._passed) for output in self.shown[value])
        self._passed += 1
        return _onward(first)

    def _hold(self, output: Output, permitted: Range, place: int) -> _Held:
        if permitted.shape != output.actual.shape:
            raise InconclusiveError(f"the device's earlier tensors give {output.name} another shape")
        differs = bool(output.differs.any())
        if self._strayed:
            output = replace(output, expected=np.asarray(stored(permitted.centre, storage_of(output.type))))
        self._strayed |= differs
        if self.criteria.tolerant:
            permitted = self.criteria.around(output.expected)
        else:
            permitted = held_in(permitted, output.type, self.precision)
        self.held.append(_Held(output, within_steps(permitted, output.type, self.criteria.steps), place))
        return self.held[-1]


def _onward(held: _Held) -> Any:
    """What later operators may have been given: any permitted number that rounds to the one that is shown.

    An operator may hand on more precision than it stores ("Operator sequence precision requirement").
    """
    actual, permitted = held.output.actual, held.permitted
    if not permitted.floating:
        return actual
    exact = Range.of(actual)
    below, above = (
        np.nextafter(actual, np.array(end).astype(actual.dtype)).astype(np.float64) for end in (-np.inf, np.inf)
    )
    low = np.minimum(np.fmax(np.fmin(exact.low / 2 + below / 2, exact.low), permitted.low), exact.low)
    high = np.maximum(np.fmin(np.fmax(exact.low / 2 + above / 2, exact.low), permitted.high), exact.low)
    near = np.isfinite(below + above) & ~held.wrong
    onward = replace(exact, low=np.where(near, low, exact.low), high=np.where(near, high, exact.low))
    return onward if onward.uncertain.any() else actual


def by_layers(
    function: Function,
    inputs: Sequence[Array],
    shown: Mapping[Value, Sequence[Output]],
    rest: Mapping[int, Output],
    criteria: Criteria,
) -> tuple[Judgement, list[Measure]]:
    """`shown` has tensors that are computed once. `rest` has the other outputs, by position."""
    following, notes = _Following(function, shown, criteria), []
    following.follow(inputs, rest, ())
    held, doubt = following.held, following.doubt
    for flushing in following.flushings():
        if not any(each.wrong.any() for each in held):
            break
        following.follow(inputs, rest, flushing)
        if _right_ones(following.held) > _right_ones(held):
            held, doubt, notes = following.held, following.doubt, ["subnormals seem to be flushed to zero"]
    with suppress(InconclusiveError):
        if not doubt and (sampled := _sampled(following, inputs, held)):
            held, notes = [sampled.get(number, each) for number, each in enumerate(held)], [*notes, STATISTICAL]
    judgement, measures = Judgement(notes=notes), []
    for each in held:
        # A trace holds the constants too, which would crowd the table.
        if each.output.source.operands or each.output.differs.any() or each is held[-1]:
            measures.append(_judged(each, following.vagueness, judgement))
    wrong = [finding for finding in judgement.findings if finding.kind == "mismatch"]
    judgement.findings = wrong[:1] or judgement.findings[:1]
    if len(wrong) > 1:
        notes.append(f"{len(wrong)} layers are wrong, each by an error of its own")
    if doubt:
        message = f"only the first {len(held)} tensors were judged, since {doubt.message}"
        judgement.findings.append(Finding("inconclusive", message, doubt.op, doubt.location))
    if wrong or doubt:
        judgement.tight = None
    return judgement, measures


def _sampled(following: _Following, inputs: Sequence[Array], held: Sequence[_Held]) -> dict[int, _Held]:
    """The tensors that are too far from the last for an enclosure, by number, where their spread decides."""
    shown = {value: outputs[0].actual for value, outputs in following.shown.items()}

    @cache
    def spread(noise: Noise) -> list[Range]:
        return Sampler(following).run(inputs, noise, shown)

    def within(each: _Held, noise: Noise) -> _Held:
        permitted = within_steps(spread(noise)[each.place], each.output.type, following.criteria.steps)
        return replace(each, permitted=narrowed(each.permitted, permitted))

    sampled = {}
    for number, each in enumerate(held):
        output = each.output
        if each.wrong.any() or not (output.differs & each.permitted.unproven(output.actual, output.type)).any():
            continue
        if not (likely := within(each, LIKELY)).wrong.any():
            sampled[number] = likely
        elif (utmost := within(each, UTMOST)).wrong.any():
            sampled[number] = utmost
    return sampled


def _right_ones(held: Sequence[_Held]) -> int:
    return next((n for n, each in enumerate(held) if each.wrong.any()), len(held))


def _judged(held: _Held, vagueness: float, judgement: Judgement) -> Measure:
    """Add one tensor to the judgement."""
    output, permitted = held.output, held.permitted
    if held.wrong.any():
        own = Judgement([excess(output, permitted, held.wrong, {}, judgement.details)])
    else:
        own = with_tightness([output], [permitted], vagueness, [])
    judgement.findings += own.findings
    if own.tight is not None and output.differs.any():
        judgement.tight = min(own.tight, 1 if judgement.tight is None else judgement.tight)
    deviation = Deviation(output.name, output.expected, output.actual, held.wrong, permitted)
    return Measure(deviation, output.source, own.findings[0].kind if own.findings else "ok")
