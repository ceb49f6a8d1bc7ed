"""Ranges, wrapping and rounding of TOSA's number formats."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tosaref.dialects.tosa.context import require
from tosaref.ir import Array, FloatType, IntegerType, Type, dtype_of, integer_range


def is_float(x: Array) -> bool:
    return x.dtype.kind not in "iub"


def width_of(type_: Type) -> int:
    """The bits of an integer or float element type."""
    return type_.width if isinstance(type_, IntegerType) else 8 * dtype_of(type_).itemsize


def peak(x: Array) -> int:
    """The greatest magnitude among integers."""
    return max(-int(x.min()), int(x.max()))


def within(x: Array, low: int, high: int) -> Array:
    """Which integers lie in a closed range: a mask, or just True if all do."""
    return True if low <= int(x.min()) and int(x.max()) <= high else (x >= low) & (x <= high)


def fits(x: Array, type_: Type) -> Array:
    """Which integers an integer type can hold, as for `within`."""
    return within(x, *integer_range(type_))


def reinterpreted(x: Array, unsigned: bool) -> Array:
    """The same bits, read as signed or unsigned."""
    return x.view(f"{'u' if unsigned else 'i'}{x.dtype.itemsize}")


def wrapped(x: Array, type_: Type) -> Array:
    """The low bits of integers, as elements of an integer type."""
    dtype, width = dtype_of(type_), width_of(type_)
    x = x.astype(dtype, copy=False)
    spare = 8 * dtype.itemsize - width
    return (x << spare) >> spare if spare and width > 1 else x


def rounded(x: Array, type_: Type) -> Array:
    """Numbers rounded once to a float type, to nearest with ties to even."""
    dtype = dtype_of(type_)
    if x.dtype == dtype:
        return x
    with np.errstate(all="ignore"):
        if issubclass(dtype.type, np.floating):
            return x.astype(dtype)
        return _rounded_to_odd(np.asarray(x, np.float64)).astype(dtype)


def _rounded_to_odd(x: Array) -> Array:
    """ml_dtypes converts by way of f32. An f32 whose last bit records inexactness makes the second rounding right."""
    nearest = x.astype(np.float32)
    toward_zero = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(x))
    return (toward_zero | (nearest != x)).view(np.float32)


def stored(x: Array, type_: Type) -> Array:
    """A computed result as elements of its type."""
    return rounded(x, type_) if isinstance(type_, FloatType) else wrapped(x, type_)


def storing(type_: Type) -> Callable[[Array], Array]:
    """`stored` for one type, which is looked at only once."""
    dtype = dtype_of(type_)
    if isinstance(type_, IntegerType) and 1 < type_.width < 8 * dtype.itemsize:
        return partial(wrapped, type_=type_)
    return lambda x: x if x.dtype == dtype else stored(x, type_)


def chosen(condition: Array, x: Array, y: Array) -> Array:
    """`np.where`. On many elements it works on the bits, because a branch for each is mispredicted half the time."""
    if condition.size < 2048 or x.dtype != y.dtype or x.dtype == bool:
        return np.where(condition, x, y)
    first, second = reinterpreted(x, unsigned=True), reinterpreted(y, unsigned=True)
    bits = (first ^ second) * condition
    bits ^= second
    return bits.view(x.dtype)


def holding(bound: int) -> np.dtype[Any]:
    """i32 if it holds every integer up to this magnitude, else i64."""
    return np.dtype(np.int32 if bound < 2**31 else np.int64)


def checked_add(x: Array, y: Array, type_: Type, what: str = "the sum") -> Array:
    """`apply_add_s`, of integers that `type_` holds."""
    x, y = wrapped(x, type_), wrapped(y, type_)
    total = wrapped(x + y, type_)
    require((total < x) == (y < 0), f"{what} must fit {type_}", left=x, right=y)
    return total


def checked_sub(x: Array, y: Array, type_: Type, what: str = "the difference") -> Array:
    """`apply_sub_s`, of integers that `type_` holds."""
    x, y = wrapped(x, type_), wrapped(y, type_)
    difference = wrapped(x - y, type_)
    require((difference > x) == (y < 0), f"{what} must fit {type_}", left=x, right=y)
    return difference
