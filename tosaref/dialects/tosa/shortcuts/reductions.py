"""Reductions, arranged so that NumPy works along long runs whichever axis is reduced."""

from __future__ import annotations

from math import prod

import numpy as np

from tosaref.dialects.tosa.blocks import BLOCK, blocks
from tosaref.dialects.tosa.dot_products import may_overflow
from tosaref.dialects.tosa.numerics import is_float, peak
from tosaref.dialects.tosa.shortcut import shortcut
from tosaref.ir import Array, Type

SHORT = 128
"""Elements of a run that takes NumPy longer to start on than to finish."""


def _around(x: Array, axis: int) -> tuple[Array, tuple[int, ...]]:
    """`x` with one axis before `axis` and one after it, and the shape of the result."""
    return x.reshape(prod(x.shape[:axis]), x.shape[axis], -1), (*x.shape[:axis], 1, *x.shape[axis + 1 :])


@shortcut(least=BLOCK // 4)
def reduce_sum(x: Array, *, axis: int, out: Type) -> Array | None:
    """A product with a vector of ones, in f64. That is exact for integers whose partial sums all fit i32."""
    if x.itemsize > 4:
        return None
    slabs, shape = _around(x, axis)
    _, terms, run = slabs.shape
    if not is_float(x) and ((run if run > 1 else terms) > SHORT or may_overflow(peak(x) * terms, out)):
        return None
    sums, ones = np.zeros((len(slabs), run)), np.ones(terms)
    for (some,) in blocks(slabs.shape[:1], BLOCK // (terms * run)):
        for (part,) in blocks((terms,), BLOCK // run):
            block = slabs[some, part].astype(np.float64)
            sums[some] += ones[part] @ block if run > 1 else block[:, :, 0] @ ones[part, None]
    return sums.reshape(shape)


def _extreme(pick: np.ufunc, x: Array, axis: int) -> Array | None:
    """Halve the axis while that leaves long runs, and then move it to the front."""
    if x.itemsize > 4 or (is_float(x) and x.dtype != np.float32):
        return None
    slabs, shape = _around(x, axis)
    _, terms, run = slabs.shape
    if (run if run > 1 else terms) > SHORT:
        return None
    found = np.empty((len(slabs), run), x.dtype)
    for index in blocks(slabs.shape[:1], 2 * BLOCK // (terms * run)):
        block = slabs[index]
        while block.shape[1] > 1 and block[0].size > SHORT:
            half = (block.shape[1] + 1) // 2
            block = pick(block[:, :half], block[:, -half:])
        found[index] = pick.reduce(np.ascontiguousarray(block.swapaxes(0, 1)))
    # What a NaN does depends on the attributes, and which zero wins depends on the order.
    return None if is_float(x) and not (np.abs(found) > 0).all() else found.reshape(shape)


@shortcut(least=BLOCK // 4)
def reduce_max(x: Array, *, axis: int) -> Array | None:
    return _extreme(np.maximum, x, axis)


@shortcut(least=BLOCK // 4)
def reduce_min(x: Array, *, axis: int) -> Array | None:
    return _extreme(np.minimum, x, axis)
