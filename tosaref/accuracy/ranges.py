"""The values that the accuracy rules permit for a tensor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from tosaref.dialects.tosa.formats import Format
from tosaref.dialects.tosa.numerics import stored
from tosaref.ir import (
    Array,
    InconclusiveError,
    IntegerType,
    Type,
    dtype_of,
    integer_range,
    storage_of,
    widened,
)

NOWHERE = np.False_
_SAME_ULPS = 2


@dataclass(frozen=True, eq=False)
class Range:
    """Each element lies from `low` to `high`, or is NaN where `nan` is set. Floats are f64; a zero has either sign.

    `low` and `high` are NaN where nothing else is permitted. `centre` is the result with no rounding at all. `depth`
    counts the operators in a row that have added to the width, and `vague` marks where it has grown across them until
    it means little. The two masks need only broadcast to the shape.
    """

    low: Array
    high: Array
    centre: Array
    nan: Array = NOWHERE
    vague: Array = NOWHERE
    depth: int = 0
    basis: frozenset[Any] = frozenset()
    gap: int = 0
    """These two are for a `Chain`, as in its `Link`."""
    flushable: bool = True
    """Only TOSA lets a subnormal result be flushed."""
    positive: bool = False
    """No number has a minus sign, not even a zero."""

    @staticmethod
    def of(value: Any) -> Range:
        """`value` if it is a range, else the range of just that array."""
        if type(value) is Range:
            return value
        exact = widened(value)
        return Range(exact, exact, exact, np.isnan(exact))

    @staticmethod
    def anything(centre: Array, type_: Type) -> Range:
        floating = centre.dtype.kind == "f"
        ends = (-np.inf, np.inf) if floating else integer_range(type_)
        low, high = (np.broadcast_to(np.array(end, centre.dtype), centre.shape) for end in ends)
        return Range(low, high, centre, np.bool_(floating), np.True_, depth=2)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.low.shape)

    @property
    def floating(self) -> bool:
        return bool(self.low.dtype.kind == "f")

    @property
    def uncertain(self) -> Array:
        """Where more than one value is permitted."""
        return (self.low < self.high) | (self.nan & ~np.isnan(self.low))

    @cached_property
    def scale(self) -> Array:
        """What an error in each float is small against: its magnitude, or the lower quartile of the tensor's."""
        sizes = np.where(np.isfinite(self.centre), np.abs(self.centre), 0)
        some = sizes.flat[:: 1 + 2 * (sizes.size // 512)]
        some = np.sort(some[some > 0])
        return np.maximum(sizes, some[some.size // 4] if some.size else 0)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise InconclusiveError("this depends on a value that rounding may change")

    def holds(self, values: Array) -> Array:
        """Which of these values, from `widened`, are permitted."""
        inside = (self.low <= values) & (values <= self.high)
        return inside | (self.nan & np.isnan(values)) if self.floating else inside

    def accepts(self, values: Array, type_: Type) -> Array:
        """Which elements of a result of this type are permitted. A subnormal one may have been flushed to zero."""
        inside = self.holds(widened(values))
        if self.floating and self.flushable and (format_ := Format.of(dtype_of(type_))).may_flush:
            inside = inside | (values == 0) & (self.low < format_.normal_min) & (self.high > -format_.normal_min)
        return np.asarray(inside)

    def unproven(self, values: Array, type_: Type) -> Array:
        """Where it means little that values lie in this range. It means enough that one is the unrounded result.

        That result is itself computed in f64, whose error cancellation magnifies, so a few ulps count as equal.
        """
        if not self.vague.any():
            return NOWHERE
        exact, values = widened(stored(self.centre, storage_of(type_))), widened(values)
        same = (exact == values) | (np.isnan(exact) & np.isnan(values))
        if self.floating:
            with np.errstate(invalid="ignore"):
                same |= np.abs(values - exact) <= _SAME_ULPS * Format.of(dtype_of(type_)).ulp(exact)
        return np.asarray(self.vague & ~same)

    def wider_than(self, share: float) -> Array:
        """Where the permitted error is more than this share of the `scale`."""
        if not self.floating:
            return self.uncertain
        return (self.high - self.low > 2 * share * self.scale) | (self.nan & ~np.isnan(self.low))

    def settled(self, type_: Type) -> Any:
        """The one array of integers that is permitted, if there is only one; else this range."""
        exact = isinstance(storage_of(type_), IntegerType) and not self.uncertain.any()
        return np.asarray(self.low) if exact else self


def flushed(value: Any, format_: Format) -> Any:
    """A float operand of an implementation that flushes subnormals to zero."""
    if not format_.may_flush:
        return value
    if type(value) is not Range:
        return np.where(np.abs(value) < format_.normal_min, value * 0, value).astype(value.dtype)
    low = np.where((value.low > 0) & (value.low < format_.normal_min), 0, value.low)
    high = np.where((value.high < 0) & (value.high > -format_.normal_min), 0, value.high)
    return replace(value, low=low, high=high)
