"""Sums of products of integers with constant weights, in a float type that holds every partial sum exactly.

The input keeps its zero point, whose share of each sum goes into the bias. So padding holds the zero point too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from tosaref.dialects.tosa.blocks import BLOCK
from tosaref.dialects.tosa.dot_products import may_overflow
from tosaref.dialects.tosa.numerics import peak
from tosaref.dialects.tosa.plans.layers import Layer, Sums, scaled
from tosaref.dialects.tosa.plans.plan import Held, Plan, Tensor
from tosaref.dialects.tosa.scaling import reciprocal_scale
from tosaref.dialects.tosa.shortcuts import contractions
from tosaref.dialects.tosa.shortcuts.scales import Addends, scale_of
from tosaref.dialects.tosa.windows import Pad2d, Pair
from tosaref.ir import Array, Type
from tosaref.runtime.work import PRODUCTS_PER_UNIT

_NO_BIAS = np.zeros(1, np.int64)
_MOST_WIDENED = 4 * BLOCK
"""Elements of an input that is widened whole. An operator's shortcuts take a larger one in bands."""
_MOST = 64 * BLOCK
"""Elements of a weight, or of the windows of one row. An operator's shortcuts cut up what is larger."""


class Geometry(NamedTuple):
    image: Sequence[int]
    """The input's batch, height, width and channels."""
    kernel: Sequence[int]
    pad: Sequence[int] = (0, 0, 0, 0)
    stride: Sequence[int] = (1, 1)
    dilation: Sequence[int] = (1, 1)

    @property
    def padded(self) -> tuple[int, int, int, int]:
        batch, height, width, channels = self.image
        return batch, height + sum(self.pad[:2]), width + sum(self.pad[2:]), channels

    @property
    def counts(self) -> list[int]:
        axes = zip(self.padded[1:], self.kernel, self.stride, self.dilation)
        return [(size - (taps - 1) * gap - 1) // step + 1 for size, taps, step, gap in axes]

    @property
    def is_moderate(self) -> bool:
        """Whether no working array is far larger than the tensors, and no offset beyond them."""
        roomy = prod(self.padded) <= 4 * prod(self.image) + BLOCK and max(*self.stride, *self.dilation) <= BLOCK
        return roomy and self.counts[1] * prod(self.kernel) * self.image[3] <= _MOST


class Filters(NamedTuple):
    weights: Array
    """A row for each channel of the result."""
    weight_zero: int
    bias: Array
    input_zero: int

    def widened(self, carrier: np.dtype[Any], order: Literal["C", "K"] = "C") -> Array:
        """Less their zero point, with a column for each channel."""
        wide = self.weights.T.astype(carrier, order=order)
        return np.subtract(wide, self.weight_zero, out=wide) if self.weight_zero else wide


class Input(NamedTuple):
    """A register of narrow integers, and what sums of them can be."""

    register: int
    dtype: np.dtype[Any]
    zero: int
    carrier: np.dtype[Any]
    addends: Addends


Method: TypeAlias = Callable[[Plan, Geometry, Input, Filters], Sums]


def _input(plan: Plan, x: Tensor, filters: Filters) -> Input:
    weights, weight_zero, bias, zero = filters
    form, register = plan.somehow(x, Held.RAISED if x.dtype == np.int8 else Held.STORED)
    if form is Held.WIDE:
        form, register = Held.STORED, plan.held(x, Held.STORED)
    offset = 128 * (form is Held.RAISED)
    low, high, zero = min(x.low, zero) + offset, max(x.high, zero) + offset, zero + offset
    terms = weights.shape[1]
    total = weights.sum(1, np.int64) - terms * weight_zero
    up = np.maximum(weights, weight_zero).sum(1, np.int64) - terms * weight_zero
    down = total - up
    # This bounds the sum of any of the terms, in any order.
    most = peak(np.stack([up * min(low, 0) + down * max(high, 0), up * max(high, 0) + down * min(low, 0)]))
    addends = Addends(bias.astype(np.int64) - zero * total, up * low + down * high, up * high + down * low)
    carrier = contractions.F32 if most < 2**24 else contractions.F64
    return Input(register, np.dtype(np.uint8) if offset else x.dtype, zero, carrier, addends)


def _padder(geometry: Geometry, source: Input) -> Callable[[Array], Array]:
    """It gives a contiguous array."""
    image, shape, dtype, zero = geometry.image, geometry.padded, source.dtype, source.zero
    if not any(geometry.pad):
        return np.ascontiguousarray
    inside = slice(None), *(slice(before, before + size) for before, size in zip(geometry.pad[::2], image[1:]))

    def pad(x: Array) -> Array:
        whole = np.empty(shape, dtype)
        whole.fill(zero)
        whole[inside] = x
        return whole

    return pad


def _byte_steps(geometry: Geometry, dtype: np.dtype[Any]) -> list[int]:
    """From one image, row and pixel of the padded input to the next."""
    return [dtype.itemsize * prod(geometry.padded[axis:]) for axis in (1, 2, 3)]


def _dense(plan: Plan, geometry: Geometry, source: Input, filters: Filters) -> Sums:
    """Each window is a row of a matrix. Neighbouring pixels are copied as one element, since NumPy is slow to start."""
    (count, terms), (height, width), (down, across) = filters.weights.shape, geometry.kernel, geometry.counts
    pad, dtype, carrier = _padder(geometry, source), source.dtype, source.carrier
    image, row, pixel = _byte_steps(geometry, dtype)
    run, rows = width if geometry.dilation[1] == 1 else 1, (geometry.image[0], down)
    shape, piece = (*rows, across, height, width // run), np.dtype(f"V{run * pixel}")
    steps = (image, *(step * times for step, times in zip((row, pixel) * 2, (*geometry.stride, *geometry.dilation))))
    kept = filters.widened(carrier) if plan.makes_room(count * terms * carrier.itemsize) else None

    def arrange(x: Array) -> Array:
        return np.ndarray(shape, piece, pad(x), 0, steps)

    def compute(block: Array) -> Array:
        matrix = filters.widened(carrier, "K") if kept is None else kept
        return np.frombuffer(np.ascontiguousarray(block), dtype).astype(carrier).reshape(-1, terms) @ matrix

    at_once = max(min(4 * BLOCK // terms, BLOCK // count), min(count, 256)) // across
    return Sums(source.register, arrange, compute, rows, across, max(at_once, 1), source.addends)


def _channelwise(plan: Plan, geometry: Geometry, source: Input, filters: Filters) -> Sums:
    """A row of the result, pixels and channels, is one axis for NumPy. The weights are repeated along it."""
    (batch, tall, _, channels), (height, width), (down, across) = geometry.padded, geometry.kernel, geometry.counts
    pad, dtype, carrier, length = _padder(geometry, source), source.dtype, source.carrier, across * channels
    image, row, pixel = _byte_steps(geometry, dtype)
    # With a stride, the pixels that each column of the kernel meets are gathered first.
    gathers, column = geometry.stride[1] > 1 and across > 1, pixel * geometry.dilation[1]
    columns = (batch, tall, width, across), np.dtype(f"V{pixel}"), (image, row, column, pixel * geometry.stride[1])
    if gathers:
        image, row, column = (count * across * pixel for count in (tall * width, width, 1))
    shape = (batch, down, height, width, length)
    narrow = (image, row * geometry.stride[0], row * geometry.dilation[0], column, dtype.itemsize)
    steps = tuple(step // dtype.itemsize * carrier.itemsize for step in narrow)

    def repeated() -> Array:
        return filters.widened(carrier)[:, None].repeat(across, 1).reshape(height, width, length)

    taps = repeated() if plan.makes_room(height * width * length * carrier.itemsize) else None

    def arrange(x: Array) -> Array:
        x = np.ndarray(columns[0], columns[1], pad(x), 0, columns[2]).copy().view(dtype) if gathers else pad(x)
        return np.ndarray(shape, carrier, x.astype(carrier), 0, steps)

    def compute(block: Array) -> Array:
        return np.einsum("...ijk,ijk->...k", block, repeated() if taps is None else taps)

    return Sums(source.register, arrange, compute, (batch, down), across, max(BLOCK // length, 1), source.addends)


def _filters(result: Tensor, acc_type: Type, x: Tensor, weight: Tensor, bias: Array, *zeros: Tensor) -> Filters | None:
    """None unless the operator's shortcut would take it, so that no sum can overflow and the work is the same."""
    if weight.constant is None or bias is None or weight.size > _MOST:
        return None
    terms, factors = weight.size // result.shape[-1], (x, weight)
    if max(x.size, weight.size) < contractions.convolve.least and result.size * terms >= PRODUCTS_PER_UNIT:
        return None
    if not all(tensor.signed for tensor in (result, *factors)):
        return None
    samples = [(np.empty(0, tensor.dtype), zero.constant) for tensor, zero in zip(factors, zeros)]
    settled = contractions.carrier_of(samples, terms, bias, acc_type, result.element)
    return Filters(weight.constant, zeros[1].low, bias, zeros[0].low) if settled else None


def _layer(
    plan: Plan, result: Tensor, method: Method, geometry: Geometry, x: Tensor, filters: Filters
) -> Tensor | None:
    if not geometry.is_moderate:
        return None
    sums = method(plan, geometry, _input(plan, x, filters), filters)
    bias, low, high = sums.addends
    return result.narrowed(int((low + bias).min()), int((high + bias).max()), Layer(sums))


def conv2d(
    plan: Plan, result: Tensor, *operands: Tensor, pad: Pad2d, stride: Pair, dilation: Pair, acc_type: Type
) -> Tensor | None:
    x, weight, bias, *zeros = operands
    if not (filters := _filters(result, acc_type, x, weight, bias.constant, *zeros)):
        return None
    filters = filters._replace(weights=filters.weights.reshape(result.shape[-1], -1))
    return _layer(plan, result, _dense, Geometry(x.shape, weight.shape[1:3], pad, stride, dilation), x, filters)


def depthwise(
    plan: Plan, result: Tensor, *operands: Tensor, pad: Pad2d, stride: Pair, dilation: Pair, acc_type: Type
) -> Tensor | None:
    """With one input channel it is a plain convolution. Otherwise each channel is repeated for its filters."""
    x, weight, bias, *zeros = operands
    if not (filters := _filters(result, acc_type, x, weight, bias.constant, *zeros)):
        return None
    filters = filters._replace(weights=filters.weights.reshape(-1, result.shape[-1]).T)
    channels, multiple = weight.shape[2:]
    if channels > 1 and x.size * multiple > _MOST_WIDENED:
        return None
    if channels > 1 and multiple > 1:
        register = plan.step(lambda x: x.repeat(multiple, -1), plan.held(x, Held.STORED))
        x = Tensor((*x.shape[:3], channels * multiple), x.element, x.low, x.high, registers={Held.STORED: register})
    geometry = Geometry(x.shape, weight.shape[:2], pad, stride, dilation)
    return _layer(plan, result, _channelwise if channels > 1 else _dense, geometry, x, filters)


def matmul(plan: Plan, result: Tensor, a: Tensor, b: Tensor, *zeros: Tensor) -> Tensor | None:
    if not (len(a.shape) == len(b.shape) == 3 and a.shape[0] == b.shape[0] == 1):
        return None
    if not (filters := _filters(result, result.element, a, b, _NO_BIAS, *zeros)):
        return None
    geometry = Geometry((1, a.shape[1], 1, a.shape[2]), (1, 1))
    return _layer(plan, result, _dense, geometry, a, filters._replace(weights=filters.weights[0].T))


def avg_pool2d(
    plan: Plan,
    result: Tensor,
    x: Tensor,
    input_zp: Tensor,
    output_zp: Tensor,
    *,
    kernel: Pair,
    stride: Pair,
    pad: Pad2d,
    acc_type: Type,
) -> Tensor | None:
    """Without padding it is a depthwise convolution by ones, and a scale. Windows that overlap have a quicker way."""
    geometry, count, zero = Geometry(x.shape, kernel, stride=stride), prod(kernel), input_zp.low
    if not x.signed or x.dtype.itemsize > 2 or any(pad) or result.size * count > x.size or not geometry.is_moderate:
        return None
    if x.size > _MOST_WIDENED or x.element != result.element:
        return None
    if may_overflow(count * contractions.reach(x.dtype, zero), acc_type):
        return None
    ones = Filters(np.broadcast_to(np.int8(1), (x.shape[3], count)), 0, _NO_BIAS, zero)
    sums = _channelwise(plan, geometry, _input(plan, x, ones), ones)
    multiplier, shift = reciprocal_scale(np.array([count]))
    return scaled(result, sums, scale_of(multiplier, shift, output_zp.low, True, "SINGLE_ROUND", "HALF", x.element))
