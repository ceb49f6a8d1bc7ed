"""Reduction operators."""

from __future__ import annotations

import numpy as np

from tosaref.ir import Array, Shape, Type
from tosaref.tosa.dot_products import may_overflow
from tosaref.tosa.numerics import checked_add, is_float, peak
from tosaref.tosa.operator import Floats
from tosaref.tosa.registry import operator
from tosaref.tosa.shapes import NanMode, Operand, check_axis
from tosaref.tosa.signatures import FLOATS, INT, INTEGERS


def _reduced(x: Operand, *, axis: int) -> Shape | None:
    check_axis(x, axis)
    return None if x.shape is None else (*x.shape[:axis], 1, *x.shape[axis + 1 :])


@operator("tosa.reduce_max", "T -> T", INTEGERS | FLOATS, _reduced, floats=Floats.NATIVE)
def reduce_max(x: Array, *, axis: int, nan_mode: NanMode = "PROPAGATE") -> Array:
    """REDUCE_MAX. Where NaNs are ignored, the result is NaN only if every element is."""
    if is_float(x) and nan_mode == "IGNORE":
        # NumPy's fmax passes a signalling NaN on, so NaNs are taken out first.
        missing = np.isnan(x)
        largest = np.where(missing, -np.inf, x).max(axis, keepdims=True)
        return np.where(missing.all(axis, keepdims=True), np.nan, largest)
    return x.max(axis, keepdims=True)


@operator("tosa.reduce_sum", "T -> T", {"i32": INT} | FLOATS, _reduced)
def reduce_sum(x: Array, *, axis: int, out: Type) -> Array:
    """REDUCE_SUM. Every partial sum of integers must fit, not only the last."""
    if not is_float(x) and may_overflow(peak(x) * x.shape[axis], out):
        checked_add(np.cumsum(x, axis, x.dtype) - x, x, out, "every partial sum")
    return x.sum(axis, x.dtype, keepdims=True, initial=0)
