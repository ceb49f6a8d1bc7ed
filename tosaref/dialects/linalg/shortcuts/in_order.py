"""Sums of floats that add their terms one at a time, first to last, and round each product and each sum."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from tosaref.dialects.linalg.indexing import tiles
from tosaref.ir import Array

PANEL = 2**18
"""Terms that are held at once."""
FEW_LANES = 128
"""Below this, a call into NumPy for each step costs more than the arithmetic."""
SHORT_ROW = 4
"""Below this, so does a turn of NumPy's own outer loop."""
STRIP = 16
"""Rows that a transposing copy reads side by side. More would evict each other from the cache."""


def fold_rows(combine: np.ufunc, total: Array, terms: Array) -> Array:
    """`total = combine(total, row)` for each row of a matrix."""
    rows = np.empty((1 + len(terms), len(total)), total.dtype)
    rows[0] = total
    _copy(rows[1:], terms)
    # `reduce` regroups only along the fast axis (see the notes of `numpy.sum`), and `accumulate` never can.
    if len(total) > 1:
        return combine.reduce(rows, dtype=rows.dtype, initial=None)
    return combine.accumulate(rows, dtype=rows.dtype)[-1]


def add_products(total: Array, a: Array, b: Array) -> Array:
    """`total + a @ b` for batches of matrices."""
    _, height, width = total.shape
    if height >= min(width, FEW_LANES):  # NumPy is fastest along a long last axis.
        return _along_rows(total.mT, b.mT, a.mT).mT
    return _along_rows(total, a, b)


def _along_rows(total: Array, a: Array, b: Array) -> Array:
    if total.shape[2] >= SHORT_ROW and _einsum_rounds(total.dtype) and (start := _as_product(total)):
        # It starts from zero, so the total comes in as one more step. With the columns innermost in both `right` and
        # the result, the inner loop is `row += factor * other_row`, which has no sum to regroup.
        left = np.empty((*a.shape[:2], 1 + a.shape[2]), a.dtype)
        right = np.empty((len(b), 1 + b.shape[1], b.shape[2]), b.dtype)
        left[:, :, :1], right[:, :1] = start
        left[:, :, 1:] = a
        _copy(right[:, 1:], b)
        return np.einsum("bik,bkj->bij", left, right, out=np.empty(total.shape, total.dtype))

    total = total.copy()
    left = np.ascontiguousarray(a.transpose(2, 0, 1))[..., None]
    right = np.ascontiguousarray(b.transpose(1, 0, 2))[:, :, None]
    if total.size < FEW_LANES:
        for tile in tiles((len(left),), PANEL // total.size):
            products = (left[tile] * right[tile]).reshape(-1, total.size)
            total = fold_rows(np.add, total.ravel(), products).reshape(total.shape)
        return total
    products = np.empty_like(total)
    for column, row in zip(left, right):
        np.add(total, np.multiply(column, row, out=products), out=total)
    return total


def _as_product(total: Array) -> tuple[Array, Array] | None:
    """A column and a row whose product, added to zero, is `total`. A fill or a bias has them, but -0 has not."""
    column, row, one = total[:, :, :1], total[:, :1], np.ones((), total.dtype)
    if np.signbit(total[total == 0]).any():
        return None
    return (column, one) if (total == column).all() else (one, row) if (total == row).all() else None


@cache
def _einsum_rounds(dtype: np.dtype[Any]) -> bool:
    """Whether `einsum` rounds a product before adding it. It widens f16, and builds for some processors fuse."""
    if dtype.itemsize < 4:
        return False
    factor = 1 + np.finfo(dtype).eps
    left, right = np.array([[[-1, factor]]], dtype), np.array([[[factor * factor], [factor]]], dtype)
    # These sums are the product's rounding error. The width reaches the unrolled loop and its remainder.
    return not np.einsum("bik,bkj->bij", left, right.repeat(131, axis=2)).any()


def _copy(target: Array, source: Array) -> None:
    if source.strides[-1] <= abs(source.strides[-2]) or source.shape[-2] < FEW_LANES:
        target[...] = source
        return
    for start in range(0, source.shape[-1], STRIP):
        target[..., start : start + STRIP] = source[..., start : start + STRIP]
