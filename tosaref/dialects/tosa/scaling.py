"""The specification's "Precision Scaling": multiplication by a fixed-point factor."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from tosaref.dialects.tosa.context import require
from tosaref.dialects.tosa.numerics import fits, peak, within
from tosaref.ir import I32, I48, Array

BLOCK = 2**14
"""Elements of an i64 working array that stays in the cache."""


Bound: TypeAlias = Literal["HALF", "QUARTER", "RESULT"]
"""What limits the value: half of `1 << shift`, a quarter of it (version 0.30), or that the result fits (earlier)."""


def bound_of(any_value: bool, quarter_range: bool) -> Bound:
    return "RESULT" if any_value else "QUARTER" if quarter_range else "HALF"


def apply_scale_32(
    value: Array, multiplier: Array, shift: Array, double_round: bool = False, bound: Bound = "HALF"
) -> Array:
    """`multiplier` and `shift` have the shape of the last axes of `value`, or one element."""
    multiplier, shift = _checked_factor(multiplier, shift)
    half = 1 << (shift - 1)
    less = 2 if bound == "QUARTER" else 1
    limit = 1 << (shift - less)
    nudge = np.where(shift > 31, 2**30 if double_round else 0, 0)
    if peak(value) >= min(int(limit.min()), 2**31):
        require(fits(value, I32), "the value to scale must fit i32", value=value)
        if bound == "RESULT":
            result = (value.astype(np.int64) * multiplier + half + np.where(value < 0, -nudge, nudge)) >> shift
            require(fits(result, I32), "the scaled value must fit i32", value=value, scaled=result)
        else:
            rule = f"the value to scale must be at least -(1 << (shift - {less})) and less than 1 << (shift - {less})"
            require((value >= -limit) & (value < limit), rule, value=value, shift=shift)
    factors = [factor.reshape(-1) for factor in np.broadcast_arrays(multiplier, half + nudge, -2 * nudge, shift)]
    return _scaled_in_blocks(value.reshape(-1), factors).reshape(value.shape)


def _scaled_in_blocks(values: Array, factors: list[Array]) -> Array:
    period = factors[0].size
    step = max(min(BLOCK, values.size) // period, 1) * period
    # NumPy is slow along a short axis, so the factors are repeated to the length of a block.
    factors = [np.tile(factor, step // period) if period > 1 else factor for factor in factors]
    two_roundings = factors[2].any()
    result = np.empty(values.size, np.int32)
    for start in range(0, values.size, step):
        block = values[start : start + step].astype(np.int64)
        multiplier, offset, if_negative, shift = (factor[: block.size] for factor in factors)
        product = block * multiplier
        product += offset
        if two_roundings:
            block >>= 63
            block &= if_negative
            product += block
        product >>= shift
        result[start : start + step] = product
    return result


def apply_scale_16(value: Array, multiplier: Array, shift: Array) -> Array:
    multiplier, shift = _checked_factor(multiplier, shift)
    require(fits(value, I48), "the value to scale must fit i48", value=value)
    result = (value.astype(np.int64) * multiplier + (1 << (shift - 1))) >> shift
    require(fits(result, I32), "the scaled value must fit i32", value=value, scaled=result)
    return result.astype(np.int32)


def _checked_factor(multiplier: Array, shift: Array) -> tuple[Array, Array]:
    require(multiplier >= 0, "the multiplier must not be negative", multiplier=multiplier)
    require(within(shift, 2, 62), "the shift must be from 2 to 62", shift=shift)
    return multiplier.astype(np.int64), shift.astype(np.int64)


def reciprocal_scale(count: Array) -> tuple[Array, Array]:
    """The multiplier and shift that divide by positive counts."""
    bits = np.frexp(count - 1)[1].astype(np.int64)
    return ((2**30 + 1) << bits) // count, 30 + bits
