"""AVG_POOL2D, a band at a time and in the narrowest types that are exact."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.tosa.dot_products import may_overflow
from tosaref.dialects.tosa.numerics import is_float, stored
from tosaref.dialects.tosa.shortcut import shortcut
from tosaref.dialects.tosa.shortcuts.bands import bands
from tosaref.dialects.tosa.shortcuts.contractions import F32, F64, reach, zero_of
from tosaref.dialects.tosa.windows import Pad2d, Pair
from tosaref.ir import Array, Type, integer_range


def _counts(size: int, taps: int, step: int, before: int, count: int) -> Array:
    """How many elements of each window along an axis are not padding."""
    starts = np.arange(count) * step - before
    return np.minimum(starts + taps, size) - np.maximum(starts, 0)


def _sliding_sums(x: Array, axis: int, taps: int, step: int) -> Array:
    stop, leading = x.shape[axis] - taps + 1, (slice(None),) * axis
    first, *others = (x[*leading, tap : tap + stop : step] for tap in range(taps))
    total = first + (others.pop(0) if others else 0)
    for other in others:
        total += other
    return total


@shortcut(least=256)
def avg_pool2d(
    x: Array,
    input_zp: Array,
    output_zp: Array,
    *,
    kernel: Pair,
    stride: Pair,
    pad: Pad2d,
    acc_type: Type,
    out: Type,
    result: np.dtype[Any],
) -> Array | None:
    """The factor of `reciprocal_scale` is a little over 1 / count, by at most one part in 2**30.

    So a sum below 2**29 gives the mean rounded to nearest, with ties away from zero. Any other factor does the same if
    its excess outweighs the rounding errors and moves no sum by a half.
    """
    if x.itemsize > (4 if is_float(x) else 2) or max(kernel) > 256:
        return None
    zero = zero_of(input_zp)
    bound = 0 if is_float(x) else max(reach(x.dtype, zero), reach(x.dtype, 0)) * prod(kernel)
    if bound and (bound >= 2**29 or may_overflow(bound, acc_type)):
        return None
    dtype = np.dtype(np.int16 if bound < 2**15 else np.int32) if bound else F64
    whole, pieces = bands(x, zero, dtype, result, kernel, stride, pad)
    down, across = map(_counts, x.shape[1:3], kernel, stride, pad[::2], whole.shape[1:3])
    down, across = down[:, None].astype(F64), across.repeat(x.shape[3]).astype(F64)
    if bound:
        carrier, excess = (F32, 2**-21) if bound < 2**19 else (F64, 2**-40)
        down, across = ((1 + excess) / down).astype(carrier), (1 / across).astype(carrier)
        low, high = map(carrier.type, integer_range(out))
    row = 0
    for band, into in pieces:
        sums = _sliding_sums(
            _sliding_sums(band.astype(dtype), 1, kernel[0], stride[0]), 2, kernel[1], stride[1]
        ).reshape(into.shape)
        these, row = down[row : row + into.shape[1]], (row + into.shape[1]) % len(down)
        if not bound:
            # The sum starts from +0.
            sums += 0.0
            sums /= these * across
            into[...] = stored(sums, out)
            continue
        # Padding holds the zero point too.
        sums -= zero * prod(kernel)
        means = sums.astype(carrier)
        means *= these
        means *= across
        np.rint(means, out=means)
        means += output_zp.item()
        into[...] = means.clip(low, high, out=means)
    return whole
