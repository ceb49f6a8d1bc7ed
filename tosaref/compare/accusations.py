"""The checks that must all hold before a witness outside an operator's rule is called a mismatch.

A witness may have been taken for the counterpart of an operator by chance. Each check rules out one way for that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from tosaref.accuracy.chains import Chain, Link, Plan, descends
from tosaref.accuracy.enclosure import Enclosure
from tosaref.accuracy.ranges import Range
from tosaref.accuracy.witnesses import Recorder, Witness
from tosaref.compare.outputs import Output
from tosaref.dialects.tosa.operator import Operator
from tosaref.ir import Array, Error, Operation, Type, dtype_of, widened
from tosaref.report.differences import unequal
from tosaref.runtime import Kernel

_CLOSER = 4
"""A value sides with one of two explanations if it is this many times closer to it."""
_FEWEST_CLOSER, _MAJORITY = 6, 8
"""Rounding alone does not make this many elements of a consumer take one side, and this many times the other's."""
_STREAK = 3


@dataclass(frozen=True)
class Run:
    """A source and its compilation on one set of inputs. `finals` has the witness of each output that has one."""

    enclosure: Enclosure
    recorder: Recorder
    inputs: Sequence[Array]
    outputs: Sequence[Output]
    finals: Sequence[Witness | None]

    def chain(self, plan: Plan) -> Chain:
        return Chain(self.enclosure, self.recorder, self.inputs, plan)


@dataclass(frozen=True)
class Accusation:
    """That `witness` is the faulty counterpart of `link`, in the `first` chain. The `accused` one goes on with it."""

    run: Run
    first: Chain
    accused: Chain
    link: Link
    witness: Witness
    permitted: Range
    near: bool

    @cached_property
    def values(self) -> Array:
        return self.witness.shaped(self.permitted.shape)

    @cached_property
    def wrong(self) -> Array:
        return ~self.permitted.accepts(self.values, self.link.type)

    def holds(self) -> bool:
        return bool(self.wrong.any()) and all(check(self) for check in CHECKS)


def comes_from_the_operands(accusation: Accusation) -> bool:
    return descends(accusation.witness, accusation.accused.links[accusation.link.number].basis)


def is_no_rearrangement(accusation: Accusation) -> bool:
    """The permitted values may be there in another order, as after a transpose has been moved."""
    permitted = accusation.permitted
    ordered, low, high = (np.sort(array, axis=None) for array in (accusation.values, permitted.low, permitted.high))
    return not (((ordered >= low) & (ordered <= high)) | (np.isnan(ordered) & permitted.nan.any())).all()


def is_near_or_does_harm(accusation: Accusation) -> bool:
    """One that is far off may be a step of another right algorithm, unless an output is far off too."""
    vagueness = accusation.run.enclosure.vagueness
    return accusation.near or any(_is_far_off(output, vagueness) for output in accusation.run.outputs)


def is_gone_on_with(accusation: Accusation) -> bool:
    """What follows in the compiled function treats it as the operator's result."""
    return _explains_a_consumer(accusation) or (accusation.near and _leads_streak(accusation))


def shows_in_outputs(accusation: Accusation) -> bool:
    """The source's outputs depend on the faulty elements, and the compiled ones agree.

    A small fault can drown in later rounding, so it is enough that the outputs do not side with the mended elements.
    """
    mended = np.where(accusation.wrong, accusation.permitted.centre, accusation.values)
    try:
        runs = [_outputs_with(accusation, values) for values in (accusation.values, mended)]
    except Error:
        return accusation.near
    sides = [_sides(output.actual, a, b) for output, a, b in zip(accusation.run.outputs, *runs)]
    for_faulty, for_mended = map(sum, zip(*sides))
    if not accusation.near:
        return bool(for_faulty > for_mended)
    return any(unequal(a, b).any() for a, b in zip(*runs)) and for_mended <= _CLOSER * for_faulty


CHECKS: Sequence[Callable[[Accusation], bool]] = (
    comes_from_the_operands,
    is_no_rearrangement,
    is_near_or_does_harm,
    is_gone_on_with,
    shows_in_outputs,
)
"""The cheapest come first."""


def _is_far_off(output: Output, vagueness: float) -> bool:
    expected = Range.of(output.expected)
    reach = vagueness / 16 * expected.scale if expected.floating else 0
    return bool(
        (output.differs & ~(np.abs(widened(output.actual) - expected.centre.astype(np.float64)) <= reach)).any()
    )


def _explains_a_consumer(accusation: Accusation) -> bool:
    """Whether some consumer fits the witness as it is, and not with its faults mended."""
    for values, type_, faulty, mended in _consumers(accusation):
        if not faulty.accepts(values, type_).all():
            continue
        if not mended.accepts(values, type_).all():
            return True
        if faulty.floating:
            for_faulty, for_mended = _sides(values, faulty.centre, mended.centre)
            if for_faulty >= max(_FEWEST_CLOSER, _MAJORITY * for_mended):
                return True
    return False


def _consumers(accusation: Accusation) -> Iterator[tuple[Array, Type, Range, Range]]:
    """What was computed from the witness, with its range from the witness as it is, and as mended."""
    run, accused, witness, at = accusation.run, accusation.accused, accusation.witness, accusation.link.number
    repaired = run.chain(replace(accused.plan, repaired=True))
    for number, link in accused.links.items():
        follows = link.matches and link.gap and number != at and _is_computed_from(witness, link, run.recorder)
        if follows and link.permitted and (other := repaired.links.get(number)) and other.permitted:
            yield link.matches[0].shaped(link.permitted.shape), link.type, link.permitted, other.permitted
    for output, final, faulty, mended in zip(run.outputs, run.finals, accused.outputs, repaired.outputs):
        if final and final.lineage & witness.bit and any(link.number == at for link in faulty.basis):
            yield widened(output.actual), output.type, faulty, mended


def _is_computed_from(witness: Witness, link: Link, recorder: Recorder) -> bool:
    """Whether the link's match is more than a copy of the witness, which suits a `floor` of whole numbers too."""
    match = link.matches[0]
    if match is witness or not match.lineage & witness.bit:
        return False
    before, after = (np.asarray(each.values).dtype for each in (witness, match))
    return before != after == dtype_of(link.type) or recorder.work_between(witness.bit, match) > 0


def _leads_streak(accusation: Accusation) -> bool:
    """Whether the next operators too are each nearly matched, so that no consumer could be: all lack precision."""
    length, witness = 1, accusation.witness
    for later in (each for each in accusation.first.links.values() if each.number > accusation.link.number):
        if any(match.lineage & witness.bit for match in later.matches):
            return False
        following = (
            w for w, near in later.suspects if near and w.work and w is not witness and w.lineage & witness.bit
        )
        if (successor := next(following, None)) and (length := length + 1) == _STREAK:
            return True
        witness = successor or witness
    return False


def _outputs_with(accusation: Accusation, values: Array) -> list[Array]:
    """The source's outputs, if the accused operator gave these values."""
    numbers, link, function = count(), accusation.link, accusation.run.enclosure.function

    def observer(op: Operation, kernel: Kernel) -> Kernel:
        def run(*operands: Any) -> Any:
            results = [kernel(*operands)] if len(op.results) == 1 else kernel(*operands)
            results = [values.astype(dtype_of(link.type)) if next(numbers) == link.number else r for r in results]
            return results[0] if len(results) == 1 else results

        return run if isinstance(op.spec, Operator) and op.results else kernel

    machine = function.watched(observer)
    machine.notes = {}
    return function.run(accusation.run.inputs, machine)


def _sides(values: Array, first: Array, second: Array) -> tuple[int, int]:
    """How many elements side with each of two explanations."""
    a, b = _distance(values, first), _distance(values, second)
    return int(np.count_nonzero(_CLOSER * a < b)), int(np.count_nonzero(_CLOSER * b < a))


def _distance(first: Array, second: Array) -> Array:
    """Infinite from a NaN to anything else."""
    difference = np.abs(widened(first).astype(np.float64) - widened(second))
    return np.where(unequal(first, second), np.where(np.isnan(difference), np.inf, difference), 0)
