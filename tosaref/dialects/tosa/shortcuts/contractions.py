"""Sums of products whose types alone rule out an overflow, so that no pass over the data has to."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.tosa.blocks import BLOCK, along_row, blocks
from tosaref.dialects.tosa.dot_products import may_overflow, rows_at_once
from tosaref.dialects.tosa.numerics import is_float, peak, stored
from tosaref.dialects.tosa.shortcut import shortcut
from tosaref.dialects.tosa.shortcuts.bands import bands
from tosaref.dialects.tosa.windows import Pad2d, Pair, padded, windows
from tosaref.ir import Array, Type

F32: np.dtype[Any] = np.dtype(np.float32)
F64: np.dtype[Any] = np.dtype(np.float64)


class Carrier(NamedTuple):
    """The float type in which products are summed, and how many of them it may sum at once."""

    dtype: np.dtype[Any]
    terms: int


@cache
def reach(dtype: np.dtype[Any], zero_point: int) -> int:
    """The greatest magnitude of an integer less its zero point."""
    return max(int(np.iinfo(dtype).max) - zero_point, zero_point - int(np.iinfo(dtype).min))


def zero_of(zero_point: Array) -> int:
    """Floats have no zero point."""
    return 0 if is_float(zero_point) else int(zero_point.item())


def _centred(dtype: np.dtype[Any], x: Array, zero_point: Array, pad: Sequence[int] = ()) -> Array:
    """`x` less its zero point, padded with zeros. `dtype` must hold the difference."""
    zero = zero_of(zero_point)
    wide = padded(x, pad, dtype, zero)
    return np.subtract(wide, zero, out=None if wide is x else wide) if zero else wide


def carrier_of(
    factors: Sequence[tuple[Array, Array]], terms: int, bias: Array | None, *holders: Type
) -> Carrier | None:
    """For two factors with their zero points. None if a sum could leave one of the types `holders`."""
    (x, x_zp), (y, y_zp) = factors
    if is_float(x):
        # An f64 result would show the order of the sum.
        return Carrier(F64, terms) if max(x.itemsize, y.itemsize) < 8 else None
    if max(x.itemsize, y.itemsize) > 2:
        return None
    product = reach(x.dtype, x_zp.item()) * reach(y.dtype, y_zp.item())
    bound = terms * product + (0 if bias is None else peak(bias))
    if any(may_overflow(bound, holder) for holder in holders):
        return None
    return Carrier(F32, 2**24 // product) if product < 2**16 else Carrier(F64, 2**53 // product)


def _finish(sums: Array, bias: Array | None, into: Array, out: Type) -> None:
    """Add the bias to sums that nothing else refers to, and store them. All three have the same last axis."""
    if is_float(into):
        if bias is not None:
            sums += bias
        into[...] = sums if into.dtype == F32 else stored(sums, out)
        return
    into[...] = sums
    if bias is not None:
        into += bias


def _product(rows: Array, matrix: Array, carrier: Carrier, result: np.dtype[Any]) -> Array:
    """A sum too long for the carrier is taken in parts, which are added as integers."""
    terms = rows.shape[-1]
    if terms <= carrier.terms:
        return rows @ matrix
    parts = [slice(start, start + carrier.terms) for start in range(0, terms, carrier.terms)]
    return sum((rows[..., part] @ matrix[..., part, :]).astype(result) for part in parts)


def _bias_along(bias: Array, length: int, result: np.dtype[Any]) -> Array:
    return along_row(bias.astype(F64 if is_float(bias) else result), length)


def _skips_padding(weight: Array, pad: Sequence[int]) -> bool:
    """Whether a weight that is not finite makes skipping the padding differ from multiplying it."""
    return is_float(weight) and any(pad) and not np.isfinite(weight).all()


@shortcut(least=256)
def convolve(
    x: Array,
    weight: Array,
    bias: Array,
    input_zp: Array,
    weight_zp: Array,
    *,
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    acc_type: Type,
    out: Type,
    result: np.dtype[Any],
) -> Array | None:
    filters, terms = len(weight), prod(weight.shape[1:])
    carrier = carrier_of([(x, input_zp), (weight, weight_zp)], terms, bias, acc_type, out)
    if not carrier or _skips_padding(weight, pad):
        return None
    rows = windows(_centred(carrier.dtype, x, input_zp, pad), weight.shape[1:-1], stride, dilation)
    whole = np.empty((*rows.shape[: x.ndim - 1], filters), result)
    # A very large weight is widened a group of filters at a time.
    for (group,) in blocks((filters,), 64 * BLOCK // terms):
        matrix = _centred(carrier.dtype, weight[group], weight_zp).reshape(-1, terms).T
        count, added = matrix.shape[1], bias[group] if bias.size > 1 else bias
        part = whole if count == filters else np.empty((*whole.shape[:-1], count), result)
        for index in blocks(whole.shape[:-1], rows_at_once(terms, count)):
            into = part[index]
            length = into.shape[-2] * count
            sums = _product(np.ascontiguousarray(rows[index]).reshape(-1, terms), matrix, carrier, result)
            _finish(sums.reshape(-1, length), _bias_along(added, length, result), into.reshape(-1, length), out)
        if part is not whole:
            whole[..., group] = part
    return whole


@shortcut(least=256)
def matmul(a: Array, b: Array, a_zp: Array, b_zp: Array, *, out: Type, result: np.dtype[Any]) -> Array | None:
    """The columns of `b` are widened a panel at a time, so a large weight is never held in f64."""
    if not (a.ndim == b.ndim == 3 and len(a) == len(b)):
        return None
    (batch, height, terms), width = a.shape, b.shape[2]
    carrier = carrier_of([(a, a_zp), (b, b_zp)], terms, None, out)
    if not carrier:
        return None
    whole = np.empty((batch, height, width), result)
    columns = max(4 * BLOCK // terms, 256)
    for (some,) in blocks((batch,), BLOCK // max(height * terms, terms * width, height * width)):
        for (rows,) in blocks((height,), max(4 * BLOCK // terms, 512)):
            left = _centred(carrier.dtype, a[some, rows], a_zp)
            for (panel,) in blocks((width,), columns):
                sums = _product(left, _centred(carrier.dtype, b[some, :, panel], b_zp), carrier, result)
                _finish(sums, None, whole[some, rows, panel], out)
    return whole


@shortcut(least=matmul.least)
def matmul_t(a: Array, b: Array, a_zp: Array, b_zp: Array, *, out: Type, result: np.dtype[Any]) -> Array | None:
    return matmul.function(a, b.swapaxes(-1, -2), a_zp, b_zp, out=out, result=result)


@shortcut(least=256)
def depthwise(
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
    result: np.dtype[Any],
) -> Array | None:
    """A whole row of the output, pixels and channels, is one axis for NumPy. The weights are repeated along it."""
    height, width, _, multiple = weight.shape
    carrier = carrier_of([(x, input_zp), (weight, weight_zp)], height * width, bias, acc_type, out)
    if not carrier or height * width > min(carrier.terms, 128) or _skips_padding(weight, pad):
        return None
    x = np.stack([x] * multiple, -1).reshape(*x.shape[:3], -1) if multiple > 1 else x
    spans = (height - 1) * dilation[0] + 1, (width - 1) * dilation[1] + 1
    whole, pieces = bands(x, zero_of(input_zp), carrier.dtype, result, spans, stride, pad)
    count, length = whole.shape[2], prod(whole.shape[2:])
    if height * width * length > max(16 * BLOCK, x.size):
        return None
    taps = _centred(carrier.dtype, weight, weight_zp).reshape(height, width, 1, -1)
    if zero := zero_of(input_zp):
        # Padding holds the zero point too, so every sum has the same share of it.
        bias = bias.astype(result) - zero * taps.sum((0, 1, 2)).astype(result)
    taps, bias = taps.repeat(count, 2).reshape(height, width, length), _bias_along(bias, length, result)
    for band, into in pieces:
        # The kernel's columns `phase`, `phase + stride`, ... meet only every stride-th pixel, so those are gathered.
        sums, *others = (
            _filtered(band[:, :, phase * dilation[1] :: stride[1]], taps[:, phase :: stride[1]], stride[0], dilation)
            for phase in range(min(stride[1], width))
        )
        for other in others:
            sums += other
        _finish(sums, bias, into, out)
    return whole


def _filtered(band: Array, taps: Array, row_stride: int, dilation: Pair) -> Array:
    """A depthwise convolution with no stride along a row. Each of `taps` is as long as a row of the result."""
    view = windows(band.astype(taps.dtype, order="C"), taps.shape[:2], (row_stride, 1), dilation).transpose(
        0, 1, 3, 4, 2, 5
    )
    return np.einsum("nyijk,ijk->nyk", view.reshape(*view.shape[:4], -1)[..., : taps.shape[2]], taps)
