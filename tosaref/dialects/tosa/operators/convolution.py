"""The convolutions of the chapter on tensor operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from tosaref.dialects.tosa import measures, uses
from tosaref.dialects.tosa.accuracy import Accuracy, Sample, bounding_input, dot_product
from tosaref.dialects.tosa.attributes import LocalBound, Older
from tosaref.dialects.tosa.context import error_if, require, reserve
from tosaref.dialects.tosa.dot_products import Contraction, accumulate, centred, may_overflow, sum_bound
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.history import tensor_operators as history
from tosaref.dialects.tosa.numerics import fits, holding, is_float, peak
from tosaref.dialects.tosa.plans import weighted
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import Operand, Size, at_least, check_zero_point, common, derived
from tosaref.dialects.tosa.shortcuts import contractions as fast
from tosaref.dialects.tosa.signatures import BF16, E4M3, E5M2, FLOATS, FP, FP8, INT, INT4, INT16, added_in_1_1, deduced
from tosaref.dialects.tosa.stacking import as_one_batch
from tosaref.dialects.tosa.term_rules import windows as terms
from tosaref.dialects.tosa.windows import Pad2d, Pad3d, Pair, Triple, padded, window_counts, windows
from tosaref.ir import (
    Approximate,
    Array,
    Shape,
    Type,
    integer_range,
)

SIGNATURE = "in weight ~out in! weight! -> out; acc_type"
TYPES = {
    "i8 i8 i32 i32": INT,
    "i8 i4 i32 i32": INT4,
    "i16 i8 i48 i48": INT16,
    "f8E4M3FN f8E4M3FN f16 f16": E4M3,
    "f8E5M2 f8E5M2 f16 f16": E5M2,
    "f16 f16 f16 f16": FP,
    "f16 f16 f16 f32": FP,
    "bf16 bf16 bf16 f32": BF16,
    "f32 f32 f32 f32": FP,
}


def _mixed(factors: Sequence[str], out: str, accumulators: Sequence[str]) -> dict[str, str]:
    rows = product(factors, factors, [out], accumulators)
    return added_in_1_1({" ".join(row): deduced(*row) for row in rows if " ".join(row) not in TYPES})


MIXED_TYPES = {
    **TYPES,
    **_mixed([*FP8, *FLOATS], "f32", ["f32"]),
    **_mixed([*FP8, "f16", "bf16"], "f16", ["bf16", "f32"]),
    # Arm's tools have these two families, and the draft does not.
    **_mixed([*FP8, "f16"], "f16", ["f16"]),
    **_mixed([*FP8, "bf16"], "bf16", ["bf16", "f32"]),
}
DEPTHWISE_TYPES = TYPES | added_in_1_1({f"{element} {element} f32 f32": needs for element, needs in FP8.items()})


def _check_offsets(bias: Operand, input_zp: Operand, weight_zp: Operand, channels: Size) -> None:
    (count,) = bias.sizes(1)
    wrong = channels is not None and count not in (None, 1, channels)
    error_if(wrong, f"bias must have 1 element or one for each of {channels} output channels, but has {count}")
    check_zero_point(input_zp)
    check_zero_point(weight_zp)


def _biased(sums: Array, bias: Array, out: Type) -> Array:
    """Add the bias to sums that nothing else refers to."""
    if is_float(sums) or peak(sums) + peak(bias) <= min(integer_range(out)[1], np.iinfo(sums.dtype).max):
        sums += bias.astype(sums.dtype)
        return sums
    sums, bias = sums.astype(np.int64), bias.astype(np.int64)
    total = sums + bias
    holds = fits(total, out) & ((total < sums) == (bias < 0))
    require(holds, f"the sum plus the bias must fit {out}", sum=sums, bias=bias)
    return total


def _padding_matters(weight: Array, pad: Sequence[int]) -> bool:
    """The specification skips padding. That equals multiplying zeros, unless a weight is infinite or NaN."""
    return is_float(weight) and any(pad) and not np.isfinite(weight).all()


def _skipping_padding(
    x: Array,
    taps: Array,
    times: Callable[[Array, Array], Array],
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> Array:
    """Sum one position of the kernel at a time. The leading axes of `taps` are those positions."""
    kernel = taps.shape[: len(stride)]
    values, inside = (
        windows(padded(array, pad, array.dtype), kernel, stride, dilation)
        for array in (x, np.ones((*x.shape[:-1], 1), bool))
    )
    return sum(np.where(inside[..., *at, :], times(values[..., *at, :], taps[at]), 0) for at in np.ndindex(kernel))


def convolve(
    x: Array,
    weight: Array,
    bias: Array,
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    acc_type: Type,
    out: Type,
) -> Array:
    """Each window of the input is a row, and each filter a column."""
    if _padding_matters(weight, pad):
        return _skipping_padding(x, np.moveaxis(weight, 0, -1), np.matmul, pad, stride, dilation) + bias
    contract = Contraction(x, weight.reshape(len(weight), -1).T, acc_type)
    rows = windows(padded(x, pad, contract.carrier), weight.shape[1:-1], stride, dilation)
    return _biased(contract(rows, term_axes=weight.ndim - 1), bias, out)


def _conv_rules(
    x: Operand,
    weight: Operand,
    bias: Operand,
    input_zp: Operand,
    weight_zp: Operand,
    *,
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    leftover: Older = False,
) -> Shape:
    batch, *sizes, channels = x.sizes(len(stride) + 2)
    filters, *kernel, depth = weight.sizes(len(stride) + 2)
    common("the input channels of x and weight", channels, depth)
    _check_offsets(bias, input_zp, weight_zp, filters)
    return (batch, *window_counts(tuple(sizes), tuple(kernel), pad, stride, dilation, leftover), filters)


def _accuracy(per_channel: Callable[[Array], Array]) -> Accuracy:
    """`per_channel` arranges the weights as one row for each output channel."""

    def magnitude(sample: Sample, x: Array, weight: Array, *rest: Array) -> Array:
        # An implementation may multiply padding too, so a weight that is not finite frees its whole channel.
        return sample.evaluate(*bounding_input(sample, x), weight, *rest) + 0 * per_channel(weight).max(1)

    return dot_product(lambda sample: per_channel(sample.operands[1]).shape[1], magnitude, biased=True)


ACCURACY = _accuracy(lambda weight: weight.reshape(len(weight), -1))
DEPTHWISE_ACCURACY = _accuracy(lambda weight: weight.reshape(-1, weight.shape[2] * weight.shape[3]).T)


@operator(
    "tosa.conv2d",
    SIGNATURE,
    MIXED_TYPES,
    _conv_rules,
    stacked=as_one_batch,
    effect=Approximate(ACCURACY, Form.BILINEAR),
    operands=uses.zero_points(3),
    attributes=LocalBound,
    history=history.CONVOLUTION,
    limits=[measures.kernel(1), measures.WINDOW],
    shortcuts=[fast.convolve],
    planners=[weighted.conv2d],
    terms=terms.convolution,
)
def conv2d(
    x: Array,
    weight: Array,
    bias: Array,
    input_zp: Array,
    weight_zp: Array,
    *,
    pad: Pad2d,
    stride: Pair,
    dilation: Pair,
    acc_type: Type,
    out: Type,
) -> Array:
    """CONV2D."""
    return convolve(centred(x, input_zp), centred(weight, weight_zp), bias, pad, stride, dilation, acc_type, out)


@operator(
    "tosa.conv3d",
    SIGNATURE,
    MIXED_TYPES,
    _conv_rules,
    stacked=as_one_batch,
    effect=Approximate(ACCURACY, Form.BILINEAR),
    operands=uses.zero_points(3),
    attributes=LocalBound,
    history=history.CONVOLUTION,
    limits=[measures.kernel(1), measures.WINDOW],
    shortcuts=[fast.convolve],
    terms=terms.convolution,
)
def conv3d(
    x: Array,
    weight: Array,
    bias: Array,
    input_zp: Array,
    weight_zp: Array,
    *,
    pad: Pad3d,
    stride: Triple,
    dilation: Triple,
    acc_type: Type,
    out: Type,
) -> Array:
    """CONV3D."""
    return convolve(centred(x, input_zp), centred(weight, weight_zp), bias, pad, stride, dilation, acc_type, out)


def _connected_rules(x: Operand, weight: Operand, bias: Operand, input_zp: Operand, weight_zp: Operand) -> Shape:
    return _conv_rules(x, weight, bias, input_zp, weight_zp, pad=(), stride=(), dilation=())


@operator(
    "tosa.fully_connected",
    SIGNATURE,
    TYPES,
    _connected_rules,
    effect=Approximate(ACCURACY, Form.BILINEAR),
    operands=uses.zero_points(3),
    specified=False,
    history=history.FULLY_CONNECTED,
    terms=terms.fully_connected,
)
def fully_connected(
    x: Array, weight: Array, bias: Array, input_zp: Array, weight_zp: Array, *, acc_type: Type, out: Type
) -> Array:
    """FULLY_CONNECTED, which version 1.0 retired: a convolution with no spatial axes."""
    x = centred(x, input_zp)
    return _biased(Contraction(x, centred(weight, weight_zp).T, acc_type)(x), bias, out)


def _depthwise_rules(
    x: Operand,
    weight: Operand,
    bias: Operand,
    input_zp: Operand,
    weight_zp: Operand,
    *,
    pad: Pad2d,
    stride: Pair,
    dilation: Pair,
    leftover: Older = False,
) -> Shape:
    batch, height, width, channels = x.sizes(4)
    *kernel, depth, multiple = weight.sizes(4)
    outputs = derived(int.__mul__, common("the channels of x and weight", channels, depth), multiple)
    _check_offsets(bias, input_zp, weight_zp, outputs)
    return (batch, *window_counts((height, width), tuple(kernel), pad, stride, dilation, leftover), outputs)


@operator(
    "tosa.depthwise_conv2d",
    SIGNATURE,
    DEPTHWISE_TYPES,
    _depthwise_rules,
    stacked=as_one_batch,
    effect=Approximate(DEPTHWISE_ACCURACY, Form.BILINEAR),
    operands=uses.zero_points(3),
    attributes=LocalBound,
    history=history.CONVOLUTION,
    limits=[measures.kernel(0), measures.WINDOW],
    shortcuts=[fast.depthwise],
    planners=[weighted.depthwise],
    terms=terms.depthwise,
)
def depthwise_conv2d(
    x: Array,
    weight: Array,
    bias: Array,
    input_zp: Array,
    weight_zp: Array,
    *,
    pad: Pad2d,
    stride: Pair,
    dilation: Pair,
    acc_type: Type,
    out: Type,
) -> Array:
    """DEPTHWISE_CONV2D: output channel `c * M + m` filters input channel `c` alone."""
    x, weight = centred(x, input_zp), centred(weight, weight_zp)
    height, width, _, multiple = weight.shape
    bound = 0 if is_float(x) else sum_bound(x, weight, (0, 1))
    dtype = holding(bound) if bound else x.dtype
    x, weight = x.repeat(multiple, -1) if multiple > 1 else x, weight.reshape(height, width, -1).astype(dtype)
    if _padding_matters(weight, pad):
        return _skipping_padding(x, weight, np.multiply, pad, stride, dilation) + bias
    view = windows(padded(x, pad, dtype), (height, width), stride, dilation)
    if bound and may_overflow(bound, acc_type):
        terms = (view[:, :, :, i, j] * weight[i, j] for i, j in np.ndindex(height, width))
        return _biased(accumulate(terms, acc_type), bias, out)
    return _biased(np.einsum("nyxijc,ijc->nyxc", view, weight), bias, out)


def _transposed_size(size: int, taps: int, stride: int, dilation: int, before: int, after: int) -> int:
    return (size - 1) * stride + (taps - 1) * dilation + 1 + before + after


def _transpose_rules(
    x: Operand,
    weight: Operand,
    bias: Operand,
    input_zp: Operand,
    weight_zp: Operand,
    *,
    out_pad: Pad2d,
    stride: Pair,
    dilation: Pair = (1, 1),
    any_crop: Older = False,
    output_size: tuple[int, ...] = (),
) -> Shape:
    batch, *sizes, channels = x.sizes(4)
    filters, *kernel, depth = weight.sizes(4)
    common("the input channels of x and weight", channels, depth)
    _check_offsets(bias, input_zp, weight_zp, filters)
    at_least(1, stride=stride, dilation=dilation, output_size=output_size)
    error_if(len(output_size) not in (0, 2), f"output_size must have 2 entries, but is {list(output_size)}")
    for taps, pads in zip(kernel, (out_pad[:2], out_pad[2:])):
        too_deep = taps is not None and min(pads) <= -taps and not any_crop
        error_if(too_deep, f"out_pad {list(out_pad)} must crop less than the kernel, which has size {taps}")
    axes = zip(sizes, kernel, stride, dilation, out_pad[::2], out_pad[1::2])
    counts = output_size or [derived(_transposed_size, *axis) for axis in axes]
    error_if(any(count is not None and count < 1 for count in counts), f"out_pad {list(out_pad)} crops everything")
    return (batch, *counts, filters)


def _landing(size: int, stride: int, shift: int, count: int) -> tuple[slice, slice]:
    """The inputs `i` for which `i * stride + shift` is among `count` outputs, and those outputs."""
    first = max(-(shift // stride), 0)
    stop = max(min((count - 1 - shift) // stride + 1, size), first)
    return slice(first, stop), slice(first * stride + shift, stop * stride + shift, stride)


def _spread(x: Array, stride: Pair, shifts: Sequence[int], into: Array) -> tuple[Array, Array]:
    """Views of the pixels of `x` that land in `into`, and of where they land."""
    source, target = zip(*map(_landing, x.shape[1:3], stride, shifts, into.shape[1:3]))
    return x[:, *source], into[:, *target]


@operator(
    "tosa.transpose_conv2d",
    SIGNATURE,
    MIXED_TYPES,
    _transpose_rules,
    stacked=as_one_batch,
    effect=Approximate(ACCURACY, Form.BILINEAR),
    operands=uses.zero_points(3),
    attributes=LocalBound,
    history=history.TRANSPOSE_CONV,
    limits=[measures.kernel(1, dilated=False), measures.entries(out_pad="MAX_KERNEL", stride="MAX_STRIDE")],
    terms=terms.transposed,
)
def transpose_conv2d(
    x: Array,
    weight: Array,
    bias: Array,
    input_zp: Array,
    weight_zp: Array,
    *,
    out_pad: Pad2d,
    stride: Pair,
    acc_type: Type,
    out: Type,
    dilation: Pair = (1, 1),
    output_size: tuple[int, ...] = (),
) -> Array:
    """TRANSPOSE_CONV2D: input `i` times tap `k` goes to output `i * stride + k + out_pad`.

    Before version 1.0 there could be a `dilation`, and an `output_size` in place of the padding at the far ends.
    """
    x, weight = centred(x, input_zp), centred(weight, weight_zp)
    kernel, before = weight.shape[1:3], out_pad[::2]
    counts = output_size or tuple(map(_transposed_size, x.shape[1:3], kernel, stride, dilation, before, out_pad[1::2]))
    contract = Contraction(x, weight.reshape(len(weight), -1).T, acc_type)
    x = x.astype(contract.carrier, copy=False)
    if contract.risky:
        # Only whole rows of terms, in the specification's order, show every partial sum.
        reach = [(taps - 1) * step for taps, step in zip(kernel, dilation)]
        shape = (len(x), *map(sum, zip(counts, reach)), x.shape[-1])
        reserve(shape, x.dtype)
        sparse = np.zeros(shape, x.dtype)
        source, target = _spread(x, stride, list(map(sum, zip(before, reach))), sparse)
        target[...] = source
        return _biased(contract(windows(sparse, kernel, (1, 1), dilation)[:, :, :, ::-1, ::-1], term_axes=3), bias, out)

    sums = np.zeros((len(x), *counts, len(weight)), x.dtype)
    taps = contract.matrix.reshape(*kernel, x.shape[-1], -1)
    for tap in np.ndindex(kernel):
        source, target = _spread(x, stride, [k * step + pad for k, step, pad in zip(tap, dilation, before)], sums)
        target += (source.reshape(-1, x.shape[-1]) @ taps[tap]).reshape(target.shape)
    return _biased(sums.astype(contract.result, copy=False), bias, out)
