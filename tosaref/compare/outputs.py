"""Holds outputs to what is permitted for them, and words the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tosaref.accuracy.enclosure import Enclosure
from tosaref.accuracy.ranges import NOWHERE, Range
from tosaref.accuracy.zero_signs import fixed_outputs, opposite_zeros
from tosaref.dialects.tosa.accuracy import Restatement
from tosaref.dialects.tosa.formats import Format
from tosaref.dialects.tosa.operator import Operator
from tosaref.files import Function
from tosaref.ir import (
    Array,
    Cause,
    Finding,
    InconclusiveError,
    MemRefType,
    Operation,
    Role,
    Type,
    dtype_of,
    is_float,
    storage_of,
    widened,
)
from tosaref.ir.deviations import Deviation
from tosaref.ir.parts import in_parts, part_type
from tosaref.report.differences import count_text, element_table, element_text, unequal

MOST_VAGUE = 0.1
"""The share of a tensor that may go unchecked for want of a useful range, before the verdict is inconclusive."""


@dataclass(frozen=True)
class Criteria:
    """What a user can choose about a comparison. A tolerance takes the place of the accuracy rules, for floats."""

    ignore_types: bool = False
    rtol: float | None = None
    atol: float | None = None
    any_signature: bool = False
    """A changed signature is no fault. It is compared by the bits where the mapping is plain, or else not at all."""
    any_contents: bool = False
    """A source that shows only what it made of uninitialised data is compared with made-up contents."""
    precision: str | None = None
    """A narrower type in which the other side may compute floats."""
    steps: int = 0
    """How far a device's integers may be off."""
    any_outputs: bool = False
    """Outputs that the source leaves wholly undefined permit any value, and do not rule their inputs out."""

    @property
    def tolerant(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def notes(self, outputs: Sequence[Output]) -> list[str]:
        """What a tolerance did, if it met any float."""
        held = f"floats were held to rtol {self.rtol or 0:g} and atol {self.atol or 0:g}"
        return [held] * any(is_float(output.expected) for output in outputs)

    def around(self, expected: Array) -> Range:
        """What the tolerance permits."""
        exact = Range.of(expected)
        if not is_float(expected):
            return exact
        centre = exact.centre
        with np.errstate(all="ignore"):
            reach = np.where(np.isfinite(centre), (self.atol or 0) + (self.rtol or 0) * np.abs(centre), 0)
            return Range(centre - reach, centre + reach, centre, exact.nan)


@dataclass
class Judgement:
    """`tight` is the share of elements that were held to a meaningful range, if any was not simply equal."""

    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tight: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    ranges: Sequence[Range] = ()
    """What the outputs were found to lie in."""


@dataclass(frozen=True)
class Output:
    """`expected` is the reference result, which is itself permitted. `place` is what gave `actual`, if known."""

    name: str
    type: Type
    expected: Array
    actual: Array
    source: Operation
    place: Operation | None = None

    def __post_init__(self) -> None:
        """Complex numbers and wide integers are judged by their parts."""
        if part := part_type(self.type):
            parts = {"type": part, "expected": in_parts(self.expected), "actual": in_parts(self.actual)}
            for name, value in parts.items():
                object.__setattr__(self, name, value)

    def finding(self, kind: str, message: str, evidence: str = "") -> Finding:
        op = self.place or self.source
        return Finding(kind, message, op.spelled, op.location, self.place and self.source, evidence, output=self.name)

    @property
    def is_identical(self) -> bool:
        """A quick way to see that nothing `differs`, not even the sign of a zero."""
        old, new = self.expected, self.actual
        return (old.shape, old.dtype) == (new.shape, new.dtype) and old.tobytes() == new.tobytes()

    @property
    def differs(self) -> Array:
        return unequal(self.expected, self.actual)

    def outside(self, permitted: Range) -> Array:
        return self.differs & ~permitted.accepts(self.actual, self.type)


def producer(function: Function, position: int) -> Operation:
    """The operation that gives an output: the one that defines a result, or the last to take a memref argument."""
    last = function.op.regions[0][-1].operations[-1]
    if not last.spec or last.spec.role is not Role.YIELD:
        return function.op
    value = [*last.operands, *(v for v in function.op.body.arguments if isinstance(v.type, MemRefType))][position]
    return value.owner or next((op for op in reversed(list(function.op.walk())) if value in op.operands), function.op)


def slack_of(op: Operation | None) -> int:
    return op.spec.slack(op) if op and op.spec and op.spec.slack else 0


def tightened(actual: Array, expected: Array, source: Operation | None) -> Array:
    """`actual`, or `expected` if `source` gives a bound and `actual` is a looser one, which is right too."""
    slack = slack_of(source)
    return expected if slack and not actual.shape and slack * (int(actual) - int(expected)) > 0 else actual


def restated(outputs: Sequence[Output]) -> list[Output]:
    """Results of one operator that are right only together become the reference's, where they say the same."""
    plain = list(outputs)
    for op in dict.fromkeys(output.source for output in outputs):
        if not (restate := restating(op)):
            continue
        own = {storage_of(output.type): n for n, output in enumerate(outputs) if output.source is op}
        places = [own.get(storage_of(result.type)) for result in op.results]
        group = {
            n: outputs[n] for n in places if n is not None and outputs[n].actual.shape == outputs[n].expected.shape
        }
        if len(group) == len(places):
            with np.errstate(all="ignore"):
                expected, actual = zip(*((output.expected, output.actual) for output in group.values()))
                for n, array in zip(group, restate(storage_of(op.results[0].type), expected, actual)):
                    plain[n] = replace(outputs[n], actual=array)
    return plain


def restating(op: Operation) -> Restatement | None:
    return op.spec.accuracy.restated if isinstance(op.spec, Operator) and op.spec.accuracy else None


def without_rules(outputs: Sequence[Output], inputs: dict[str, Array], criteria: Criteria) -> Judgement | None:
    """The judgement where no accuracy rule is needed: for wrong shapes, equal outputs, or a tolerance."""
    misshapen = [
        replace(
            output.finding("mismatch", f"has the shape {list(output.actual.shape)}, not {list(output.expected.shape)}"),
            cause=Cause.SHAPE,
        )
        for output in outputs
        if output.actual.shape != output.expected.shape
    ]
    if misshapen or not any(output.differs.any() for output in outputs):
        return Judgement(misshapen)
    if not criteria.tolerant:
        return None
    judgement = Judgement(notes=criteria.notes(outputs))
    for output in outputs:
        permitted = criteria.around(output.expected)
        if (wrong := ~permitted.holds(widened(output.actual))).any():
            judgement.findings.append(excess(output, permitted, wrong, inputs, judgement.details))
    return judgement


def by_enclosure(enclosure: Enclosure, values: Sequence[Array], outputs: Sequence[Output]) -> Judgement:
    """Hold outputs to the ranges that the rules permit through the whole function."""
    inputs = named_inputs(enclosure.function, values)
    try:
        ranges = enclosure.run(values)
        wrongs = [output.outside(permitted) for output, permitted in zip(outputs, ranges)]
        wrongs = list(map(np.logical_or, wrongs, map(_partly_flushed, outputs, ranges)))
        for flushing in enclosure.flushings() if any(wrong.any() for wrong in wrongs) else ():
            others = map(_outside_flushed, outputs, ranges, enclosure.run(values, flushing))
            # One choice must explain a whole output, so the one that leaves the fewest elements wrong counts.
            wrongs = [min(pair, key=np.count_nonzero) for pair in zip(wrongs, others)]
            if not any(wrong.any() for wrong in wrongs):
                return with_tightness(outputs, ranges, enclosure.vagueness, ["subnormals seem to be flushed to zero"])
    except InconclusiveError as error:
        differing = next(output for output in outputs if output.differs.any())
        message = f"{differing.name} differs in {count_text(differing.differs)}, but {error.message}"
        return Judgement([Finding("inconclusive", message, error.op, error.location)])
    return by_ranges(outputs, ranges, wrongs, inputs, enclosure.vagueness)


def _partly_flushed(output: Output, permitted: Range) -> Array:
    """The results that an operator has flushed, if it has kept another subnormal one. It must flush all or none."""
    operator = output.source.spec
    if not permitted.floating or not isinstance(operator, Operator) or operator.moves:
        return NOWHERE
    actual = widened(output.actual)
    kept = (actual != 0) & (np.abs(actual) < Format.of(dtype_of(output.type)).normal_min)
    return output.differs & (actual == 0) & ~permitted.holds(actual) & kept.any()


def _outside_flushed(output: Output, plain: Range, flushed: Range) -> Array:
    """The reference keeps subnormals, so where flushing changes the range, it is no excuse to equal the reference."""
    excused = ~output.differs & ~plain.accepts(output.expected, output.type)
    return ~flushed.accepts(output.actual, output.type) & ~excused | _partly_flushed(output, flushed)


def by_signs(function: Function, values: Sequence[Array], outputs: Sequence[Output]) -> Judgement | None:
    """The judgement of outputs that have the other zero where the specification fixes the sign, if any has."""
    if any(output.actual.shape != output.expected.shape for output in outputs):
        return None
    opposites = [opposite_zeros(output.expected, output.actual) for output in outputs]
    if not any(opposite.any() for opposite in opposites):
        return None
    judgement, inputs = Judgement(), named_inputs(function, values)
    for output, opposite, fixed in zip(outputs, opposites, fixed_outputs(function, values)):
        if (wrong := opposite & fixed).any():
            judgement.findings.append(excess(output, Range.of(output.expected), wrong, inputs, judgement.details))
    return judgement if judgement.findings else None


def by_ranges(
    outputs: Sequence[Output],
    ranges: Sequence[Range],
    wrongs: Sequence[Array],
    inputs: dict[str, Array],
    vagueness: float,
) -> Judgement:
    """`wrongs` marks the elements of each output that are not permitted."""
    judgement = Judgement()
    for output, permitted, wrong in zip(outputs, ranges, wrongs):
        if wrong.any():
            judgement.findings.append(excess(output, permitted, wrong, inputs, judgement.details))
    return judgement if judgement.findings else with_tightness(outputs, ranges, vagueness, [])


def named_inputs(function: Function, values: Sequence[Array]) -> dict[str, Array]:
    return {argument.name: in_parts(value) for argument, value in zip(function.op.body.arguments, values)}


def with_tightness(outputs: Sequence[Output], ranges: Sequence[Range], vagueness: float, notes: list[str]) -> Judgement:
    """The judgement of outputs that lie in their ranges: it depends on how much that says."""
    judgement, vague, total = Judgement(notes=notes, ranges=ranges), 0, sum(output.actual.size for output in outputs)
    for output, permitted in zip(outputs, ranges):
        unchecked = output.differs & permitted.unproven(output.actual, output.type)
        unbounded = output.differs & np.isneginf(permitted.low) & np.isposinf(permitted.high)
        vague += np.count_nonzero(unchecked | unbounded)
        if np.count_nonzero(unchecked) > MOST_VAGUE * unchecked.size:
            reason = "the range that rounding permits has grown too wide across operators to judge them"
            judgement.findings.append(
                output.finding("inconclusive", f"differs in {count_text(unchecked)}, and {reason}")
            )
        with np.errstate(all="ignore"):
            free = output.differs & permitted.wider_than(vagueness) & ~permitted.vague
        if free.any():
            notes.append(f"the accuracy rules themselves leave wide latitude in {output.name}, which it makes use of")
    judgement.tight = 1 - vague / max(total, 1)
    return judgement


def excess(
    output: Output, permitted: Range, wrong: Array, inputs: dict[str, Array], details: dict[str, Any]
) -> Finding:
    """The finding for elements outside their range, led by the worst."""
    wrong = np.asarray(wrong)
    with np.errstate(all="ignore"):
        actual, centre = (widened(x).astype(np.float64) for x in (output.actual, permitted.centre))
        errors = np.abs(actual - centre)
        bounds = np.abs(np.where(actual > centre, permitted.high, permitted.low) - centre)
        shares = np.nan_to_num(errors / bounds if permitted.uncertain.any() else errors, nan=np.inf)
    worst = int(np.argmax(np.where(wrong, shares, -1)))
    index = list(map(int, np.unravel_index(worst, wrong.shape)))
    error, bound = float(errors.flat[worst]), float(bounds.flat[worst])
    columns = {"expected": output.expected, "actual": output.actual}
    message = f"differs in {count_text(wrong)}"
    if permitted.uncertain.any():
        against = f"is off by {error:.3g} where {bound:.3g} is permitted"
        if not np.isfinite(error + bound):
            against = f"is {element_text(output.actual.flat[worst])}, not {element_text(output.expected.flat[worst])}"
        message = f"is outside its permitted range in {count_text(wrong)}; the worst, {index}, {against}"
        columns |= {"error": errors.astype(np.float32), "permitted": bounds.astype(np.float32)}
    numbers = {"error": error, "bound": bound}
    details.setdefault("outputs", []).append(
        {
            "name": output.name,
            "wrong": int(np.count_nonzero(wrong)),
            "size": wrong.size,
            "worst": {"index": index, **{key: x if np.isfinite(x) else None for key, x in numbers.items()}},
        }
    )
    evidence = element_table(wrong, inputs, columns, worst if len(columns) > 2 else -1)
    deviation = Deviation(output.name, output.expected, output.actual, wrong, permitted, inputs)
    finding = output.finding("mismatch", message, evidence)
    return replace(finding, deviation=deviation, element=tuple(index), cause=Cause.VALUES)
