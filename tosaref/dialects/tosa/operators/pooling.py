"""The pooling operators of the chapter on tensor operators."""

from __future__ import annotations

from functools import reduce
from math import prod

import numpy as np

from tosaref.dialects.tosa import measures, uses
from tosaref.dialects.tosa.accuracy import EITHER_ZERO, Sample, dot_product
from tosaref.dialects.tosa.attributes import Older
from tosaref.dialects.tosa.context import error_if, reserve
from tosaref.dialects.tosa.dot_products import accumulate, centred, may_overflow
from tosaref.dialects.tosa.formats import Format
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.history import tensor_operators as history
from tosaref.dialects.tosa.numerics import holding, is_float, peak
from tosaref.dialects.tosa.operator import Floats
from tosaref.dialects.tosa.plans import weighted
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.scaling import apply_scale_32, reciprocal_scale
from tosaref.dialects.tosa.shapes import NanMode, Operand, check_zero_point
from tosaref.dialects.tosa.shortcuts import pooling as fast
from tosaref.dialects.tosa.signatures import BF16, E4M3, E5M2, FLOATS, FP, FP8, INT, INT16
from tosaref.dialects.tosa.stacking import as_one_batch
from tosaref.dialects.tosa.term_rules import windows as terms
from tosaref.dialects.tosa.windows import Pad2d, Pair, padded, window_counts, windows
from tosaref.ir import (
    Approximate,
    Array,
    Shape,
    Type,
    dtype_of,
    integer_range,
)

UNDILATED = (1, 1)
AVERAGE_TYPES = {
    "i8 i32": INT,
    "i16 i32": INT16,
    "f8E4M3FN f16": E4M3,
    "f8E5M2 f16": E5M2,
    "f16 f16": FP,
    "f16 f32": FP,
    "bf16 f32": BF16,
    "f32 f32": FP,
}
MAX_TYPES = {"i8": INT, "i16": INT16} | FP8 | FLOATS


def pool_rules(x: Operand, *, kernel: Pair, stride: Pair, pad: Pad2d, leftover: Older = False) -> Shape:
    batch, height, width, channels = x.sizes(4)
    counts = window_counts((height, width), kernel, pad, stride, UNDILATED, leftover)
    too_wide = max(pad[:2]) >= kernel[0] or max(pad[2:]) >= kernel[1]
    error_if(too_wide, f"the padding {list(pad)} must be less than the kernel {list(kernel)}")
    return (batch, *counts, channels)


def _average_rules(
    x: Operand,
    input_zp: Operand,
    output_zp: Operand,
    *,
    kernel: Pair,
    stride: Pair,
    pad: Pad2d,
    leftover: Older = False,
) -> Shape:
    check_zero_point(input_zp)
    check_zero_point(output_zp)
    return pool_rules(x, kernel=kernel, stride=stride, pad=pad, leftover=leftover)


def _window_sums(x: Array, kernel: Pair, stride: Pair) -> Array:
    columns = windows(x, (kernel[0], 1), (stride[0], 1), UNDILATED).sum((3, 4), x.dtype)
    return windows(columns, (1, kernel[1]), (1, stride[1]), UNDILATED).sum((3, 4), x.dtype, initial=0)


def mean_magnitude(sample: Sample, x: Array, *others: Array) -> Array:
    """The pseudocode adds before it divides, so there is no bound where the sum can overflow the accumulator."""
    kernel, stride, pad, acc_type = (sample.keywords[name] for name in ("kernel", "stride", "pad", "acc_type"))
    accumulator = Format.of(dtype_of(acc_type))
    sums = _window_sums(padded(x, pad, x.dtype), kernel, stride) * (1 + prod(kernel) * accumulator.epsilon)
    return np.where(sums > accumulator.normal_max, np.inf, sample.evaluate(x, *others))


@operator(
    "tosa.avg_pool2d",
    "T T! T! -> T; acc_type",
    AVERAGE_TYPES,
    _average_rules,
    stacked=as_one_batch,
    effect=Approximate(dot_product(lambda sample: prod(sample.keywords["kernel"]), mean_magnitude), Form.SUM),
    operands=uses.zero_points(1),
    history=history.AVG_POOL,
    limits=measures.POOL,
    shortcuts=[fast.avg_pool2d],
    planners=[weighted.avg_pool2d],
    terms=terms.avg_pool2d,
)
def avg_pool2d(
    x: Array, input_zp: Array, output_zp: Array, *, kernel: Pair, stride: Pair, pad: Pad2d, acc_type: Type, out: Type
) -> Array:
    """AVG_POOL2D: the mean of the elements of each window that are not padding."""
    inside = padded(np.ones((1, *x.shape[1:3], 1), bool), pad, np.dtype(np.int64))
    counts = _window_sums(inside, kernel, stride)[0]
    if is_float(x):
        return _window_sums(padded(x, pad, x.dtype), kernel, stride) / counts

    x = centred(x, input_zp)
    bound = peak(x) * int(counts.max())
    x = padded(x, pad, holding(bound))
    if may_overflow(bound, acc_type):
        view = windows(x, kernel, stride, UNDILATED)
        sums = accumulate((view[:, :, :, i, j] for i, j in np.ndindex(kernel)), acc_type)
    else:
        sums = _window_sums(x, kernel, stride)
    multiplier, shift = (np.broadcast_to(part, sums.shape[1:]) for part in reciprocal_scale(counts))
    means = apply_scale_32(sums, multiplier, shift)
    return np.clip(means.astype(np.int64) + output_zp.item(), *integer_range(out))


def _window_maxima(x: Array, kernel: Pair, stride: Pair, pad: Pad2d, least: float) -> Array:
    """One axis after the other. Padding that reaches no element of the input is never built."""
    for axis, taps, step, before, after in zip((1, 2), kernel, stride, pad[::2], pad[1::2]):
        size = x.shape[axis]
        if taps > 2 * size:
            starts = np.array(range(-before, size + after - taps + 1, step))
            reserve((*x.shape[:axis], len(starts), *x.shape[axis + 1 :]), x.dtype)
            first, last = np.maximum(starts, 0), np.minimum(starts + (taps - 1), size - 1)
            x = reduce(np.maximum, (x.take(np.minimum(first + tap, last), axis) for tap in range(size)))
            continue
        x = padded(x, (before, after, 0, 0) if axis == 1 else (0, 0, before, after), x.dtype, least)
        stop, whole = x.shape[axis] - taps + 1, (slice(None),) * axis
        x = reduce(np.maximum, (x[*whole, tap : tap + stop : step] for tap in range(taps)))
    return x


@operator(
    "tosa.max_pool2d",
    "T -> T",
    MAX_TYPES,
    pool_rules,
    stacked=as_one_batch,
    effect=Approximate(EITHER_ZERO, Form.RISING),
    floats=Floats.NATIVE,
    history=history.MAX_POOL,
    limits=measures.POOL,
    terms=terms.max_pool2d,
)
def max_pool2d(
    x: Array, *, kernel: Pair, stride: Pair, pad: Pad2d, nan_mode: NanMode = "PROPAGATE", plain_compare: Older = False
) -> Array:
    """MAX_POOL2D. Where NaNs are ignored, the result is NaN only if every element of the window is.

    `plain_compare` is the rule of versions that have no case for NaN: only what follows the last NaN counts.
    """
    if not is_float(x):
        return _window_maxima(x, kernel, stride, pad, np.iinfo(x.dtype).min)
    if plain_compare and np.isnan(x).any():
        view = windows(padded(x, pad, x.dtype, -np.inf), kernel, stride, UNDILATED)
        taps = (view[:, :, :, i, j] for i, j in np.ndindex(kernel))
        return reduce(lambda largest, tap: np.where(largest >= tap, largest, tap), taps)
    if nan_mode == "IGNORE" and (missing := np.isnan(x)).any():
        largest = _window_maxima(np.where(missing, -np.inf, x), kernel, stride, pad, -np.inf)
        return np.where(_window_maxima(~missing, kernel, stride, pad, False), largest, np.nan)
    return _window_maxima(x, kernel, stride, pad, -np.inf)
