"""Reduction operators."""

from __future__ import annotations

import numpy as np

from tosaref.dialects.tosa.accuracy import EITHER_ZERO, Sample, dot_product, for_floats
from tosaref.dialects.tosa.attributes import Older
from tosaref.dialects.tosa.dot_products import may_overflow
from tosaref.dialects.tosa.formats import Format
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.history import elementwise as history
from tosaref.dialects.tosa.numerics import checked_add, is_float, peak
from tosaref.dialects.tosa.operator import Floats
from tosaref.dialects.tosa.plans import integers
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import NanMode, Operand, check_axis
from tosaref.dialects.tosa.shortcuts import reductions as fast
from tosaref.dialects.tosa.signatures import EITHER, FLOATS, INT, INTEGERS, NO_PROFILE, WIDE
from tosaref.dialects.tosa.term_rules import reductions as terms
from tosaref.ir import (
    BF16,
    Approximate,
    Array,
    Exact,
    Shape,
    Type,
)


def _reduced(x: Operand, *, axis: int) -> Shape | None:
    check_axis(x, axis)
    return None if x.shape is None else (*x.shape[:axis], 1, *x.shape[axis + 1 :])


@operator("tosa.reduce_all", "T -> T", {"i1": EITHER}, _reduced, effect=Exact(Form.RISING), terms=terms.reduce_all)
def reduce_all(x: Array, *, axis: int) -> Array:
    """REDUCE_ALL."""
    return x.all(axis, keepdims=True)


@operator("tosa.reduce_any", "T -> T", {"i1": EITHER}, _reduced, effect=Exact(Form.RISING), terms=terms.reduce_any)
def reduce_any(x: Array, *, axis: int) -> Array:
    """REDUCE_ANY."""
    return x.any(axis, keepdims=True)


def _extreme(pick: np.ufunc, start: float, x: Array, axis: int, nan_mode: NanMode, plain_compare: bool) -> Array:
    """Where NaNs are ignored, the result is NaN only if every element is.

    `plain_compare` is the rule of versions that have no case for NaN. A comparison with one fails, so the NaN replaces
    the accumulator and the next element replaces the NaN: only what follows the last NaN counts.
    """
    if not is_float(x) or (nan_mode == "PROPAGATE" and not plain_compare):
        return pick.reduce(x, axis, keepdims=True)
    # NumPy's fmax and fmin pass a signalling NaN on, so NaNs are taken out first.
    missing = np.isnan(x)
    if plain_compare:
        missing = np.flip(np.logical_or.accumulate(np.flip(missing, axis), axis), axis)
    found = pick.reduce(np.where(missing, start, x), axis, keepdims=True)
    return np.where(missing.all(axis, keepdims=True), np.nan, found)


@operator(
    "tosa.reduce_max",
    "T -> T",
    INTEGERS | WIDE | FLOATS,
    _reduced,
    effect=Approximate(EITHER_ZERO, Form.RISING),
    floats=Floats.NATIVE,
    history=history.EXTREME,
    shortcuts=[fast.reduce_max],
    planners=[integers.reduce_max],
    terms=terms.reduce_max,
)
def reduce_max(x: Array, *, axis: int, nan_mode: NanMode = "PROPAGATE", plain_compare: Older = False) -> Array:
    """REDUCE_MAX."""
    return _extreme(np.maximum, -np.inf, x, axis, nan_mode, plain_compare)


@operator(
    "tosa.reduce_min",
    "T -> T",
    INTEGERS | WIDE | FLOATS,
    _reduced,
    effect=Approximate(EITHER_ZERO, Form.RISING),
    floats=Floats.NATIVE,
    history=history.EXTREME,
    shortcuts=[fast.reduce_min],
    planners=[integers.reduce_min],
    terms=terms.reduce_min,
)
def reduce_min(x: Array, *, axis: int, nan_mode: NanMode = "PROPAGATE", plain_compare: Older = False) -> Array:
    """REDUCE_MIN."""
    return _extreme(np.minimum, np.inf, x, axis, nan_mode, plain_compare)


def _product_error(sample: Sample) -> Array:
    """Half an ulp for each factor, unless the specification's own partial products leave the normal range."""
    format_, (x,), axis = sample.format, sample.operands, sample.keywords["axis"]
    partial = np.abs(np.delete(np.cumprod(x, axis), [0, -1], axis))
    lost = (partial > format_.normal_max) | ((partial < format_.normal_min) & (partial > 0))
    error = format_.error(sample.reference, np.expm1(x.shape[axis] * np.log1p(format_.epsilon / 2)) / format_.epsilon)
    return np.where(lost.any(axis, keepdims=True), np.inf, error)


@operator(
    "tosa.reduce_product",
    "T -> T",
    FLOATS | {"i32": NO_PROFILE},
    _reduced,
    effect=Approximate(for_floats(_product_error), Form.PRODUCT),
    history=history.REDUCE_PRODUCT,
    terms=terms.reduce_product,
)
def reduce_product(x: Array, *, axis: int) -> Array:
    """REDUCE_PRODUCT. Integers wrap, as in MUL."""
    return x.prod(axis, x.dtype, keepdims=True)


def _sum_accumulator(sample: Sample) -> Format:
    """Since version 1.0, bf16 is summed in f32."""
    widens = sample.keywords["out"] == BF16 and "narrow_sum" not in sample.op.older
    return Format.of(np.dtype(np.float32)) if widens else sample.format


def _sum_terms(sample: Sample) -> int:
    return int(sample.operands[0].shape[sample.keywords["axis"]])


@operator(
    "tosa.reduce_sum",
    "T -> T",
    {"i32": INT} | WIDE | FLOATS,
    _reduced,
    effect=Approximate(dot_product(_sum_terms, accumulator=_sum_accumulator), Form.SUM),
    history=history.REDUCE_SUM,
    shortcuts=[fast.reduce_sum],
    planners=[integers.reduce_sum],
    terms=terms.reduce_sum,
)
def reduce_sum(x: Array, *, axis: int, out: Type) -> Array:
    """REDUCE_SUM. Every partial sum of integers must fit, not only the last."""
    if not is_float(x) and may_overflow(peak(x) * x.shape[axis], out):
        checked_add(np.cumsum(x, axis, x.dtype) - x, x, out, "every partial sum")
    return x.sum(axis, x.dtype, keepdims=True, initial=0)
