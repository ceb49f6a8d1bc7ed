"""The operators of TOSA 1.1 that take or give elements together with a scale for each block of them."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from operator import mul
from typing import Literal, TypeAlias

import numpy as np

from tosaref.dialects.tosa.accuracy import Sample, for_floats
from tosaref.dialects.tosa.constants import constant_of
from tosaref.dialects.tosa.context import error_if
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.measures import Measure
from tosaref.dialects.tosa.microscaling import BLOCK, TO_BLOCKS, elements_of, least_normal, numbers, scale_of, scaled
from tosaref.dialects.tosa.operators.convolution import convolve
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import Operand, at_least, common, derived
from tosaref.dialects.tosa.signatures import BF16, MX_COMMON, MX_ELEMENTS, MX_SCALE, MXFP_CONV, NO_PROFILE
from tosaref.dialects.tosa.windows import window_counts
from tosaref.ir import Approximate, Array, Operation, Shape, Type, shape_of
from tosaref.ir.types import MXINT8

BlockSize: TypeAlias = Literal["BLOCK_SIZE_1", "BLOCK_SIZE_32"]

_NEEDS = {element: f"{MX_COMMON} and {extension}" for element, extension in MX_ELEMENTS.items()}
_PLAIN = {"bf16": f" and {BF16}", "f32": ""}


def _check_element(element: Type) -> None:
    error_if(str(element) not in MX_ELEMENTS, f"a block holds {', '.join(MX_ELEMENTS)}, but not {element}")


def _scale_shape(x: Operand, block_size: BlockSize) -> Shape | None:
    error_if(block_size != "BLOCK_SIZE_32", f"block_size must be BLOCK_SIZE_32, but is {block_size}")
    if x.shape is None:
        return None
    error_if(not x.shape, f"{x.name} must have rank 1 or more")
    size = x.shape[-1]
    error_if(bool((size or 0) % BLOCK), f"the last size of {x.name} must be a multiple of {BLOCK}, but is {size}")
    return (*x.shape[:-1], None if size is None else size // BLOCK)


def _paired(data: Operand, scale: Operand, block_size: BlockSize, rank: int | None = None) -> Shape | None:
    """The shape of the data, from all that either operand tells."""
    _check_element(data.element)
    error_if(str(scale.element) != MX_SCALE, f"{scale.name} must have {MX_SCALE} elements, not {scale.element}")
    wanted = _scale_shape(data, block_size)
    if rank is None and (known := wanted or scale.shape) is not None:
        rank = max(len(known), 1)
    if rank is None:
        return None
    *outer, blocks = (
        common(f"the sizes of {scale.name} and the numbers of blocks in {data.name}", *sizes)
        for sizes in zip(wanted or data.sizes(rank), scale.sizes(len(data.sizes(rank))))
    )
    return (*outer, derived(mul, blocks, BLOCK))


def _from_rules(data: Operand, scale: Operand, *, block_size: BlockSize) -> Shape | None:
    return _paired(data, scale, block_size)


def _from_error(sample: Sample) -> Array:
    """`tosa_reference_check_from_block`."""
    ulp = sample.format.ulp(sample.reference)
    return np.where(ulp > 0, np.maximum(ulp, sample.format.normal_min), 0)


@operator(
    "tosa.cast_from_block_scaled",
    "in scale -> out",
    {f"{x} {MX_SCALE} {out}": needs + more for x, needs in _NEEDS.items() for out, more in _PLAIN.items()},
    _from_rules,
    effect=Approximate(for_floats(_from_error), Form.FROM_BLOCKS),
    since="1.1",
)
def cast_from_block_scaled(data: Array, scale: Array) -> Array:
    """CAST_FROM_BLOCK_SCALED."""
    return scaled(data, scale)


def _to_rules(
    x: Operand, *, block_size: BlockSize, out: Type, outs: tuple[Type, ...]
) -> tuple[Shape | None, Shape | None]:
    _check_element(out)
    error_if(x.element == MXINT8, f"{x.name} must have float elements, not {x.element}")
    error_if(str(outs[1]) != MX_SCALE, f"the scales must be of type {MX_SCALE}, not {outs[1]}")
    return x.shape, _scale_shape(x, block_size)


@operator(
    "tosa.cast_to_block_scaled",
    "in -> out scale",
    {f"{x} {out} {MX_SCALE}": needs + more for out, needs in _NEEDS.items() for x, more in _PLAIN.items()},
    _to_rules,
    effect=Approximate(TO_BLOCKS, Form.TO_BLOCKS),
    since="1.1",
)
def cast_to_block_scaled(x: Array, *, out: Type) -> tuple[Array, Array]:
    """CAST_TO_BLOCK_SCALED."""
    scale = scale_of(x, out)
    return elements_of(x, scale, out), scale


def _magnitudes(sample: Sample, position: int) -> tuple[Array, Array]:
    data, scale = sample.operands[position : position + 2]
    return np.maximum(np.abs(numbers(data)), least_normal(sample.keywords["elements"][position])), scale


def _sum_error(sample: Sample, magnitude: Array, count: int) -> Array:
    """The relaxed `ABS_BOUND` of "Dot product accuracy requirements", for `count` roundings."""
    out, bound = sample.format, 2 * max(count, min(count, 64) * 2**10)
    error = bound * np.maximum(magnitude * out.epsilon / 2, out.normal_min)
    return np.where(magnitude + error <= out.normal_max, error, np.inf)


def _matmul_error(sample: Sample) -> Array:
    magnitude = sample.evaluate(*_magnitudes(sample, 0), *_magnitudes(sample, 2))
    return _sum_error(sample, magnitude, sample.operands[0].shape[-1])


def _matmul_rules(
    a: Operand, a_scale: Operand, b: Operand, b_scale: Operand, *, block_size: BlockSize, elements: tuple[Type, ...]
) -> Shape:
    batch, height, columns = _paired(a, a_scale, block_size, 3) or ()
    other, width, depth = _paired(b, b_scale, block_size, 3) or ()
    common("the last sizes of a and b", columns, depth)
    return (common("the batch sizes of a and b, unless b's is 1,", batch, None if other == 1 else other), height, width)


@operator(
    "tosa.matmul_t_block_scaled",
    "a scale b scale -> out",
    {f"{x} {MX_SCALE} {x} f32": needs for x, needs in _NEEDS.items()},
    _matmul_rules,
    effect=Approximate(for_floats(_matmul_error), Form.FROM_BLOCKS),
    since="1.1",
)
def matmul_t_block_scaled(a: Array, a_scale: Array, b: Array, b_scale: Array) -> Array:
    """MATMUL_T_BLOCK_SCALED."""
    return scaled(a, a_scale) @ scaled(b, b_scale).swapaxes(1, 2)


def _conv_error(sample: Sample) -> Array:
    """Padding may be multiplied too, so a weight that is not finite frees its whole channel."""
    weights, (bias, *geometry) = _magnitudes(sample, 2), sample.operands[4:]
    bias = np.maximum(np.abs(bias), sample.format.normal_min) + 0 * scaled(*weights).max((1, 2, 3))
    magnitude = sample.evaluate(*_magnitudes(sample, 0), *weights, bias, *geometry)
    return _sum_error(sample, magnitude, prod(weights[0].shape[1:]) + 1)


def _conv_rules(
    x: Operand,
    x_scale: Operand,
    weight: Operand,
    weight_scale: Operand,
    bias: Operand,
    pad: Operand,
    stride: Operand,
    dilation: Operand,
    *,
    block_size: BlockSize,
    elements: tuple[Type, ...],
) -> Shape:
    batch, *sizes, channels = _paired(x, x_scale, block_size, 4) or ()
    filters, *kernel, depth = _paired(weight, weight_scale, block_size, 4) or ()
    common("the input channels of x and weight", channels, depth)
    (count,) = bias.sizes(1)
    filters = common("the numbers of filters and of biases, unless that is 1,", filters, None if count == 1 else count)
    geometry = pad.entries(4), stride.entries(2), dilation.entries(2)
    at_least(0, pad=geometry[0])
    at_least(1, stride=geometry[1], dilation=geometry[2])
    if any(None in entries for entries in geometry):
        return (batch, None, None, filters)
    pads, strides, dilations = ([entry or 0 for entry in entries] for entries in geometry)
    return (batch, *window_counts(tuple(sizes), tuple(kernel), pads, strides, dilations, leftover=False), filters)


def _conv_measures(op: Operation) -> Iterator[Measure]:
    pad, stride, dilation = (
        fetch().tolist() if (fetch := constant_of(value)) else [None] * count
        for value, count in zip(op.operands[5:], (4, 2, 2))
    )
    yield from (Measure(f"pad[{n}]", entry, "MAX_KERNEL") for n, entry in enumerate(pad))
    yield from (Measure(f"stride[{n}]", entry, "MAX_STRIDE") for n, entry in enumerate(stride))
    for n, (size, step) in enumerate(zip((shape_of(op.operands[2].type) or (None,) * 4)[1:], dilation)):
        what = f"the size of weight along axis {n + 1} times dilation[{n}]"
        yield Measure(what, derived(mul, size, step), "MAX_KERNEL")


@operator(
    "tosa.conv2d_block_scaled",
    "in scale weight scale out shape! shape! shape! -> out",
    {
        f"{x} {MX_SCALE} {x} f32": NO_PROFILE if x == str(MXINT8) else f"{MXFP_CONV} and {needs}"
        for x, needs in _NEEDS.items()
    },
    _conv_rules,
    effect=Approximate(for_floats(_conv_error), Form.FROM_BLOCKS),
    limits=[_conv_measures],
    since="1.1",
)
def conv2d_block_scaled(
    x: Array,
    x_scale: Array,
    weight: Array,
    weight_scale: Array,
    bias: Array,
    pad: Array,
    stride: Array,
    dilation: Array,
    *,
    out: Type,
) -> Array:
    """CONV2D_BLOCK_SCALED."""
    geometry = pad.tolist(), stride.tolist(), dilation.tolist()
    return convolve(scaled(x, x_scale), scaled(weight, weight_scale), bias, *geometry, out, out)
