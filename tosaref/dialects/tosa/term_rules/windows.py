"""Convolutions, MATMUL and pools, on terms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from math import inf, nan, prod

import numpy as np

from tosaref.dialects.tosa.context import reserve
from tosaref.dialects.tosa.dot_products import may_overflow
from tosaref.dialects.tosa.shapes import NanMode
from tosaref.dialects.tosa.term_rules.conditions import fitted, integers_only, peak, refuse_if, zero_point
from tosaref.dialects.tosa.term_rules.elementwise import maximum
from tosaref.dialects.tosa.term_rules.scaling import apply_scale_32
from tosaref.dialects.tosa.windows import Pad2d, Pair, geometry, padded, windows
from tosaref.ir import Array, FloatType, Type, dtype_of, integer_range
from tosaref.terms import Terms, floats

Sizes = Sequence[int]


def _centred(values: Sequence[Terms], zero_points: Sequence[Terms], elements: Sequence[Type]) -> list[Terms]:
    integers_only(*elements)
    return [x - zero_point(zero, element) for x, zero, element in zip(values, zero_points, elements)]


def _windows(x: Terms, kernel: Sizes, pad: Sizes, stride: Sizes, dilation: Sizes, fill: Terms | None = None) -> Terms:
    """With the axes: batch, window positions, kernel positions, channels. Padding is 0 if there is no `fill`."""

    def arranged(ids: Array, outside: Array) -> Array:
        view = windows(padded(ids, pad, ids.dtype, outside.item()), kernel, stride, dilation)
        reserve(view.shape, view.dtype)
        return view

    return x.algebra.rearranged(arranged, x, x.algebra.constant(0) if fill is None else fill)


def _product(rows: Terms, matrix: Terms, bound: int, acc_type: Type) -> Terms:
    """`bound` is the greatest magnitude in `rows`. It must settle the `REQUIRE` on every partial sum."""
    if may_overflow(bound * peak(matrix) * matrix.shape[-2], acc_type):
        low, high = matrix.bounds()
        heaviest = int(np.maximum(-low, high).sum(-2).max())
        refuse_if(may_overflow(bound * heaviest, acc_type), f"partial sums that may not fit {acc_type}")
    return rows @ matrix


def _filtered(view: Terms, weight: Terms, bound: int, acc_type: Type) -> Terms:
    """Each window is a row, and each filter a column."""
    filters, *taps = weight.shape
    matrix = weight.reshape((filters, -1)).moved(np.transpose)
    sums = _product(view.reshape((-1, prod(taps))), matrix, bound, acc_type)
    return sums.reshape((*view.shape[: -len(taps)], filters))


def convolution(
    x: Terms,
    weight: Terms,
    bias: Terms,
    *zero_points: Terms,
    pad: Sizes,
    stride: Sizes,
    dilation: Sizes,
    acc_type: Type,
    elements: tuple[Type, ...],
    out: Type,
) -> Terms:
    x, weight = _centred((x, weight), zero_points, elements)
    view = _windows(x, weight.shape[1:-1], pad, stride, dilation)
    return fitted(_filtered(view, weight, peak(x), acc_type) + bias, out)


def fully_connected(*operands: Terms, acc_type: Type, elements: tuple[Type, ...], out: Type) -> Terms:
    return convolution(*operands, pad=(), stride=(), dilation=(), acc_type=acc_type, elements=elements, out=out)


def depthwise(
    x: Terms,
    weight: Terms,
    bias: Terms,
    *zero_points: Terms,
    pad: Pad2d,
    stride: Pair,
    dilation: Pair,
    acc_type: Type,
    elements: tuple[Type, ...],
    out: Type,
) -> Terms:
    x, weight = _centred((x, weight), zero_points, elements)
    height, width, channels, multiple = weight.shape
    view = _windows(x, (height, width), pad, stride, dilation)
    rows = view.moved(lambda a: np.moveaxis(a, -1, 0)).reshape((channels, -1, height * width))
    matrices = weight.moved(lambda a: np.moveaxis(a, 2, 0)).reshape((channels, -1, multiple))
    sums = _product(rows, matrices, peak(x), acc_type).moved(lambda a: np.moveaxis(a, 0, 1))
    return fitted(sums.reshape((*view.shape[:3], channels * multiple)) + bias, out)


def _sources(size: int, taps: int, stride: int, dilation: int, before: int, after: int, count: int | None) -> Array:
    """For each output and tap along an axis, the input that contributes, counted from 1, or else 0."""
    count = count or (size - 1) * stride + (taps - 1) * dilation + 1 + before + after
    source, rest = np.divmod(np.arange(count)[:, None] - before - np.arange(taps) * dilation, stride)
    return np.where((rest == 0) & (source >= 0) & (source < size), source + 1, 0)


def transposed(
    x: Terms,
    weight: Terms,
    bias: Terms,
    *zero_points: Terms,
    out_pad: Pad2d,
    stride: Pair,
    dilation: Pair,
    output_size: Sizes,
    acc_type: Type,
    elements: tuple[Type, ...],
    out: Type,
) -> Terms:
    x, weight = _centred((x, weight), zero_points, elements)
    counts: Sequence[int | None] = output_size or (None, None)
    rows, columns = map(
        _sources, x.shape[1:3], weight.shape[1:3], stride, dilation, out_pad[::2], out_pad[1::2], counts
    )
    reserve((x.shape[0], rows.size, columns.size, x.shape[3]), rows.dtype)
    framed = x.algebra.rearranged(lambda ids: np.pad(ids, ((0, 0), (1, 0), (1, 0), (0, 0))), x)
    view = framed[:, rows[:, None, :, None], columns[:, None, :]]
    return fitted(_filtered(view, weight, peak(x), acc_type) + bias, out)


def matmul(a: Terms, b: Terms, *zero_points: Terms, elements: tuple[Type, ...], out: Type) -> Terms:
    a, b = _centred((a, b), zero_points, elements)
    return _product(a, b, peak(a), out)


def avg_pool2d(
    x: Terms, input_zp: Terms, output_zp: Terms, *, kernel: Pair, stride: Pair, pad: Pad2d, acc_type: Type, out: Type
) -> Terms:
    (x,), constant = _centred([x], [input_zp], [out]), x.algebra.constant
    refuse_if(may_overflow(peak(x) * prod(kernel), acc_type), f"partial sums that may not fit {acc_type}")
    view = _windows(x, kernel, pad, stride, (1, 1))
    sums = view.reshape((*view.shape[:3], prod(kernel), -1)).sum(3)
    inside = padded(np.ones((1, *x.shape[1:3], 1), bool), pad, np.dtype(np.int64))
    counts = constant(windows(inside, kernel, stride, (1, 1)).sum((3, 4)))
    # `reciprocal_scale`
    bits = (counts - 1).bit_length()
    means = apply_scale_32(sums, (constant(2**30 + 1) << bits) // counts, bits + 30)
    return (means + zero_point(output_zp, out)).clamp(*integer_range(out))


def max_pool2d(
    x: Terms,
    *,
    kernel: Pair,
    stride: Pair,
    pad: Pad2d,
    nan_mode: NanMode,
    plain_compare: bool,
    elements: tuple[Type, ...],
) -> Terms:
    if isinstance(element := elements[0], FloatType):
        refuse_if(not np.isinf(np.array(inf).astype(dtype_of(element))), f"elements of {element}")
        least = floats.constant(x.algebra, nan if nan_mode == "IGNORE" else -inf, element)
    else:
        least = x.algebra.constant(integer_range(element)[0])
    view = _windows(x, kernel, pad, stride, (1, 1), least)
    larger = partial(maximum, nan_mode=nan_mode, plain_compare=plain_compare, out=element)
    return reduce(larger, (view[:, :, :, i, j] for i, j in np.ndindex(kernel)))


def matmul_t(a: Terms, b: Terms, *zero_points: Terms, elements: tuple[Type, ...], out: Type) -> Terms:
    return matmul(a, b.moved(lambda ids: ids.swapaxes(-1, -2)), *zero_points, elements=elements, out=out)


def avg_pool2d_adaptive(
    x: Terms, input_zp: Terms, output_zp: Terms, *window: Array, acc_type: Type, out: Type
) -> Terms:
    return avg_pool2d(x, input_zp, output_zp, **geometry(*window), acc_type=acc_type, out=out)


def max_pool2d_adaptive(x: Terms, *window: Array, nan_mode: NanMode, elements: tuple[Type, ...]) -> Terms:
    return max_pool2d(x, **geometry(*window), nan_mode=nan_mode, plain_compare=False, elements=elements)
