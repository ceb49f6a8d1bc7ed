"""The geometry of sliding windows, over tensors laid out as batch, spatial axes, channels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tosaref.dialects.tosa.context import error_if, lenient, reserve
from tosaref.dialects.tosa.shapes import Size, at_least
from tosaref.ir import Array, Shape

Pair: TypeAlias = tuple[int, int]
Triple: TypeAlias = tuple[int, int, int]
Pad2d: TypeAlias = tuple[int, int, int, int]
Pad3d: TypeAlias = tuple[int, int, int, int, int, int]


def window_counts(
    sizes: Shape, kernel: Shape, pad: Sequence[int], stride: Sequence[int], dilation: Sequence[int], leftover: bool
) -> Shape:
    """The number of windows along each spatial axis. `leftover` tolerates elements after the last window."""
    at_least(0, pad=pad)
    at_least(1, stride=stride, dilation=dilation, kernel=kernel)
    counts: list[Size] = []
    for axis, (size, taps) in enumerate(zip(sizes, kernel)):
        if size is None or taps is None:
            counts.append(None)
            continue
        whole, span = size + pad[2 * axis] + pad[2 * axis + 1], (taps - 1) * dilation[axis] + 1
        where = f"along axis {axis + 1}, the padded input has size {whole} and the window {span}"
        error_if(span > whole, f"{where}, so no window fits")
        steps, rest = divmod(whole - span, stride[axis])
        if rest:
            error_if(not leftover, f"{where}, and the stride {stride[axis]} does not divide their difference")
            lenient("a stride that leaves part of the input after the last window")
        counts.append(steps + 1)
    return tuple(counts)


def padded(x: Array, pad: Sequence[int], dtype: np.dtype[Any], fill: float = 0) -> Array:
    """`x` as `dtype`, with `fill` before and after each spatial axis."""
    if not any(pad):
        return x.astype(dtype, copy=False)
    spatial = list(zip(x.shape[1:-1], pad[::2], pad[1::2]))
    shape = (x.shape[0], *map(sum, spatial), x.shape[-1])
    reserve(shape, dtype)
    whole = np.full(shape, fill, dtype)
    whole[:, *(slice(before, before + size) for size, before, _ in spatial)] = x
    return whole


def windows(x: Array, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]) -> Array:
    """A view of a padded tensor with the axes: batch, window positions, kernel positions, channels."""
    batch, *steps, channel = x.strides
    counts = [
        (size - (taps - 1) * gap - 1) // step + 1
        for size, taps, step, gap in zip(x.shape[1:], kernel, stride, dilation)
    ]
    # A stride or a dilation that is never taken may be too great for an offset.
    jumps = [
        step * times if size > 1 else 0
        for step, times, size in zip(steps * 2, (*stride, *dilation), (*counts, *kernel))
    ]
    shape = (len(x), *counts, *kernel, x.shape[-1])
    if x.flags.c_contiguous:
        return np.ndarray(shape, x.dtype, x, strides=(batch, *jumps, channel))
    return as_strided(x, shape, (batch, *jumps, channel))


def geometry(kernel: Array, stride: Array, pad: Array) -> dict[str, Any]:
    """The shape operands of an adaptive pool, as the attributes of the plain one."""
    return {"kernel": tuple(kernel.tolist()), "stride": tuple(stride.tolist()), "pad": tuple(pad.tolist())}
