"""The values that a golden folder or a lit test permits, beside the expected ones."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tosaref.accuracy.enclosure import Enclosure
from tosaref.accuracy.precisions import within_steps
from tosaref.accuracy.ranges import Range
from tosaref.accuracy.spread import UTMOST, Sampler, narrowed
from tosaref.compare.outputs import MOST_VAGUE, Criteria
from tosaref.compare.statistical import STATISTICAL
from tosaref.dialects.tosa.formats import Format
from tosaref.ir import Array, InconclusiveError, Type, dtype_of, is_float, widened


@dataclass(frozen=True)
class Bounds:
    """An element is right if it lies from `low` to `high`, or is NaN where `nan` is set. All have the output's shape.

    The ends are f64 for floats, and both NaN where nothing else is permitted; for integers they are i64. They hold the
    expected value, and the zero that a subnormal may be flushed to. Where `vague` is set, they mean little.
    """

    low: Array
    high: Array
    nan: Array
    vague: Array


@dataclass(frozen=True)
class Expected:
    """Every float has `bounds`. An integer without any must be exact."""

    value: Array
    bounds: Bounds | None

    @property
    def is_vague(self) -> bool:
        return self.bounds is not None and np.count_nonzero(self.bounds.vague) > MOST_VAGUE * self.value.size

    def permits(self, output: Array) -> bool:
        if not (bounds := self.bounds) or output.shape != self.value.shape:
            return np.array_equal(output, self.value)
        with np.errstate(invalid="ignore"):
            wide = output.astype(bounds.low.dtype)
            return bool(np.where(np.isnan(wide), bounds.nan, (bounds.low <= wide) & (wide <= bounds.high)).all())


def by_the_rules(enclosure: Enclosure, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[Expected]:
    """One interval for each element has to hold both what flushes subnormals and what does not."""
    if enclosure.is_needless:
        return [Expected(value, None) for value in outputs]
    ranges = enclosure.run(inputs)
    for flushing in islice(enclosure.flushings(), 1):
        ranges = [_joined(*pair, enclosure.vagueness) for pair in zip(ranges, enclosure.run(inputs, flushing))]
    if any(np.broadcast_to(each.vague, each.shape).sum() > MOST_VAGUE * each.low.size for each in ranges):
        with suppress(InconclusiveError):
            ranges = list(map(narrowed, ranges, Sampler(enclosure).run(inputs, UTMOST)))
            enclosure.function.machine.note(STATISTICAL)
    return list(map(_expected, outputs, ranges, enclosure.function.output_types))


def by_tolerance(outputs: Sequence[Array], criteria: Criteria) -> list[Expected]:
    return [Expected(value, _bounds(criteria.around(value)) if is_float(value) else None) for value in outputs]


def exactly(value: Array) -> Expected:
    return Expected(value, _bounds(Range.of(value)) if is_float(value) else None)


def with_steps(expected: Expected, type_: Type, steps: int) -> Expected:
    if not steps or is_float(expected.value):
        return expected
    return _expected(expected.value, within_steps(range_of(expected), type_, steps), type_)


def range_of(expected: Expected) -> Range:
    bounds = expected.bounds
    if bounds is None:
        return Range.of(expected.value)
    return Range(bounds.low, bounds.high, widened(expected.value), bounds.nan, bounds.vague)


def unbounded(outputs: Sequence[Array], types: Sequence[Type]) -> list[Expected]:
    return [Expected(value, _bounds(Range.anything(widened(value), type_))) for value, type_ in zip(outputs, types)]


def _joined(first: Range, second: Range, vagueness: float) -> Range:
    low, high = np.fmin(first.low, second.low), np.fmax(first.high, second.high)
    hull = Range(low, high, first.centre, first.nan | second.nan)
    # Much may lie between two narrow ranges that neither permits.
    with np.errstate(all="ignore"):
        apart = ((first.high < second.low) | (second.high < first.low)) & hull.wider_than(vagueness)
    if first.floating:
        apart &= np.fmax(np.abs(low), np.abs(high)) > np.finfo(np.float32).smallest_normal
    return Range(low, high, first.centre, hull.nan, first.vague | second.vague | apart)


def _expected(value: Array, permitted: Range, type_: Type) -> Expected:
    if not permitted.floating and not permitted.uncertain.any():
        return Expected(value, None)
    own = Range.of(value)
    low, high = np.fmin(permitted.low, own.low), np.fmax(permitted.high, own.high)
    if permitted.floating and (format_ := Format.of(dtype_of(type_))).may_flush:
        subnormal = (low < format_.normal_min) & (high > -format_.normal_min)
        low, high = np.where(subnormal, np.minimum(low, 0), low), np.where(subnormal, np.maximum(high, 0), high)
    return Expected(value, _bounds(Range(low, high, own.centre, permitted.nan | own.nan, permitted.vague)))


def _bounds(permitted: Range) -> Bounds:
    dtype = np.float64 if permitted.floating else np.int64
    low, high = (np.array(end, dtype) for end in (permitted.low, permitted.high))
    nan, vague = (np.array(np.broadcast_to(mask, permitted.shape)) for mask in (permitted.nan, permitted.vague))
    return Bounds(low, high, nan, vague)
