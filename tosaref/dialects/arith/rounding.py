"""Exact values rounded once to a float type.

Rounding twice to nearest can differ from rounding once. It cannot if the first rounding is *to odd*, and keeps at least
two more bits than the second.
"""

from __future__ import annotations

from enum import IntEnum
from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np

from tosaref.ir import Array
from tosaref.ir.float_formats import nearest

_SPLITTER = 2.0**27 + 1
_MODERATE = 2.0**300
"""Between this and its reciprocal, no step of a fused multiply-add in pairs of f64 overflows or underflows."""


class Mode(IntEnum):
    """The cases of arith's `RoundingMode`."""

    TO_NEAREST_EVEN = 0
    DOWNWARD = 1
    UPWARD = 2
    TOWARD_ZERO = 3
    TO_NEAREST_AWAY = 4


def widened(x: Array) -> Array:
    """As f64."""
    return x.astype(np.float64, copy=False) if type(x) is np.ndarray else np.float64(x)


def rounded(x: Array, dtype: np.dtype[Any]) -> Array:
    """An f64 to nearest, ties to even. What overflows is infinite, else NaN, else the largest, as the type allows."""
    if not issubclass(dtype.type, np.floating):
        # ml_dtypes converts by way of f32.
        single = x.astype(np.float32)
        return nearest(_to_odd(single, x - single), dtype)
    return x.astype(dtype, copy=False) if type(x) is np.ndarray else dtype.type(x)


def rounded_by(mode: Mode, x: Array, dtype: np.dtype[Any]) -> Array:
    """An f64 to a narrower type, in any mode."""
    if mode is Mode.TO_NEAREST_EVEN:
        return rounded(x, dtype)
    if mode is Mode.TO_NEAREST_AWAY:
        # Setting the last bit moves a tie outward, and nothing else across one.
        return rounded(np.where(np.isfinite(x), (x.view(np.int64) | 1).view(np.float64), x), dtype)
    info = ml_dtypes.finfo(dtype)
    step = np.ldexp(float(info.eps) / 2, np.frexp(np.maximum(abs(x), float(info.smallest_normal)))[1])
    outward = {Mode.DOWNWARD: x < 0, Mode.UPWARD: x > 0, Mode.TOWARD_ZERO: np.False_}[mode]
    inner = np.trunc(x / step) * step
    size = np.where(outward, abs(inner) + step * (inner != x), np.minimum(abs(inner), float(info.max)))
    return rounded(np.where(np.isfinite(x), np.copysign(size, x), x)[()], dtype)


def rounded_integer(x: Array, dtype: np.dtype[Any]) -> Array:
    """An integer of any dtype to nearest, ties to even."""
    if x.itemsize < 8:
        return rounded(widened(x), dtype)
    low = x & 0xFFFFFFFF
    return _rounded_sum(widened(x - low), widened(low), dtype)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` in the operands' dtype."""
    if a.itemsize < 8:
        return _rounded_sum(widened(a) * widened(b), widened(c), a.dtype)

    # Boldo and Melquiond, "Emulation of FMA and correctly rounded sums: proved algorithms using rounding to odd".
    a, b, c = np.broadcast_arrays(a, b, c)
    product, product_error = _two_product(a, b)
    total, total_error = _two_sum(c, product)
    fused = total + _to_odd(*_two_sum(total_error, product_error))
    proper = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    result = np.where(proper, np.where(np.isfinite(c), fused, c), product + c)
    extreme = proper & np.isfinite(c) & (_extreme(a) | _extreme(b) | _extreme(c))
    result[extreme] = list(map(_fused_in_fractions, a[extreme], b[extreme], c[extreme]))
    return result[()]


def _extreme(x: Array) -> Array:
    return (x != 0) & ((abs(x) > _MODERATE) | (abs(x) < 1 / _MODERATE))


def _fused_in_fractions(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return np.inf if exact > 0 else -np.inf


def _rounded_sum(a: Array, b: Array, dtype: np.dtype[Any]) -> Array:
    return a + b if dtype.itemsize == 8 else rounded(_to_odd(*_two_sum(a, b)), dtype)


def _to_odd(near: Array, error: Array) -> Array:
    """`near + error` rounded to odd, given that `near` is that sum rounded to nearest."""
    bits = near.view(f"i{near.itemsize}")
    inexact = (error != 0) & np.isfinite(near)
    too_far = inexact & (np.signbit(error) != np.signbit(near))
    return ((bits - too_far) | inexact).view(near.dtype)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and its exact error (Knuth)."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded product and its exact error (Dekker)."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high
