"""Scaling, rounding and clipping in the fewest passes that the range of the values allows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.tosa.blocks import along_row
from tosaref.dialects.tosa.numerics import width_of
from tosaref.dialects.tosa.scaling import Bound
from tosaref.dialects.tosa.shortcut import is_within
from tosaref.ir import Array, Type, integer_range
from tosaref.runtime import DeclinedError


class Addends(NamedTuple):
    """For each channel, in i64. The value to scale is `bias` plus a sum, which is from `low` to `high`."""

    bias: Array
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class Scale:
    """The arrays are of i64, with one element or one for each channel."""

    multiplier: Array
    shift: Array
    nudge: Array
    """What a double rounding adds to a value that is not negative, and takes from one that is."""
    limit: Array
    """From `-limit` to below `limit`, every version's rule holds and the scaled value is within 2**30 of 0."""
    zero: int
    low: int
    high: int

    def raised(self, offset: int) -> Scale:
        return replace(self, zero=self.zero + offset, low=self.low + offset, high=self.high + offset)

    def reach(self, addends: Addends) -> tuple[int, int] | None:
        """The least and the greatest result, or None if no sum is legal in every channel."""
        legal, _ = self._legal(addends)
        if (legal.low > legal.high).any():
            return None
        least, most = self._ends(legal).clip(self.low, self.high)
        return int(least.min()), int(most.max())

    def applied(self, addends: Addends, length: int, dtype: np.dtype[Any]) -> Callable[[Array], Array]:
        """A function from sums, in whole rows of this length, to the results. It declines a sum that may be illegal."""
        legal, guard = self._legal(addends)
        function = self._in_floats(legal, length, dtype) or self._in_integers(legal, length, dtype)
        if not guard:
            return function

        def guarded(sums: Array) -> Array:
            if not is_within(sums, *guard):
                raise DeclinedError
            return function(sums)

        return guarded

    def _legal(self, addends: Addends) -> tuple[Addends, tuple[int, int] | None]:
        """The sums that keep the rules, and a range that sums must be held to if there can be others."""
        bias, low, high = addends
        least, most = -self.limit - bias, self.limit - 1 - bias
        if (low >= least).all() and (high <= most).all():
            return addends, None
        guard = int(least[low < least].max(initial=low.min())), int(most[high > most].min(initial=high.max()))
        return Addends(bias, np.maximum(low, guard[0]), np.minimum(high, guard[1])), guard

    def _ends(self, legal: Addends) -> Array:
        """The least and the greatest results of each channel, before they are clipped."""
        values = np.stack([legal.low, legal.high]) + legal.bias
        rounding = (1 << (self.shift - 1)) + np.where(values < 0, -self.nudge, self.nudge)
        return ((values * self.multiplier + rounding) >> self.shift) + self.zero

    def _in_floats(self, legal: Addends, length: int, dtype: np.dtype[Any]) -> Callable[[Array], Array] | None:
        """`floor(sum * factor + offset)`, if that is exact in f64 wherever it is not clipped anyway."""
        ends, one = self._ends(legal), np.ldexp(1.0, self.shift.astype(np.int32))
        least, most = ends.clip(self.low, self.high)
        varies, multiplier = least < most, self.multiplier.astype(np.float64)
        # In units of 2**-shift every term is an integer, and f64 holds those below 2**53.
        fixed = np.abs(legal.bias) * multiplier + (abs(self.zero) + 1) * one
        small = np.maximum(-legal.low, legal.high) * multiplier + fixed < 0.99 * 2**53
        saturates = np.maximum(fixed, (max(-self.low, self.high) + 1) * one) <= 2**51
        if not (small | saturates | ~varies).all():
            return None
        factor = along_row(varies * multiplier / one, length)
        of_zero = self.nudge / one + (0.5 + self.zero)
        offset = along_row(np.where(varies, legal.bias * multiplier / one + of_zero, least), length)
        # However a negative value is rounded, its result is at most the zero point.
        back = (varies & (least < self.zero) & (legal.low + legal.bias < 0)) * 2 * self.nudge / one
        backs, turn = (along_row(x, length) for x in (back, of_zero)) if back.any() else (None, None)
        clips, floors = ends.min() < self.low or ends.max() > self.high, self.low < 0
        low, high = np.float64(self.low), np.float64(self.high)

        def scale(sums: Array) -> Array:
            scaled = sums.astype(np.float64).reshape(-1, length)
            scaled *= factor
            scaled += offset
            if backs is not None:
                scaled -= (scaled < turn) * backs
            if clips:
                scaled.clip(low, high, scaled)
            return (np.floor(scaled, scaled) if floors else scaled).astype(dtype)

        return scale

    def _in_integers(self, legal: Addends, length: int, dtype: np.dtype[Any]) -> Callable[[Array], Array]:
        parts = legal.bias, self.multiplier, (1 << (self.shift - 1)) + self.nudge, 2 * self.nudge, self.shift
        bias, multiplier, offset, back, shift = (along_row(part, length) for part in parts)
        biased, twice, ends = bias.any(), back.any(), self._ends(legal)
        clips = ends.min() < self.low or ends.max() > self.high
        zero, low, high = map(np.int32, (self.zero, self.low, self.high))

        def scale(sums: Array) -> Array:
            values = sums.astype(np.int64).reshape(-1, length)
            if biased:
                values += bias
            scaled = values * multiplier
            scaled += offset
            if twice:
                scaled -= (values < 0) * back
            scaled >>= shift
            nearest = scaled.astype(np.int32)
            if zero:
                nearest += zero
            return (nearest.clip(low, high, nearest) if clips else nearest).astype(dtype, copy=False)

        return scale


def scale_of(
    multiplier: Array, shift: Array, zero: int, scale32: bool, rounding_mode: str, bound: Bound, out: Type
) -> Scale | None:
    """That of a RESCALE of signed integers. None if the factor breaks a rule."""
    multiplier, shift = multiplier.astype(np.int64), shift.astype(np.int64)
    if multiplier.min() < 0 or shift.min() < 2 or shift.max() > 62 or width_of(out) > 32 or abs(zero) > 2**15:
        return None
    bits = np.minimum(shift - 1 - (bound == "QUARTER"), 31) if scale32 else np.minimum(shift + 15, 47)
    nudge = (shift > 31) * (2**30 if rounding_mode == "DOUBLE_ROUND" else 0)
    return Scale(multiplier, shift, nudge, 1 << bits, zero, *integer_range(out))
