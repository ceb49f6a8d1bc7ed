"""Sums of products: in f64 for floats, and exact for integers, with the `REQUIRE` on every partial sum."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tosaref.dialects.tosa.blocks import BLOCK, blocks
from tosaref.dialects.tosa.context import require
from tosaref.dialects.tosa.numerics import fits, holding, is_float, peak
from tosaref.ir import Array, Type, UnsupportedError, integer_range
from tosaref.runtime.work import METER, PRODUCTS_PER_UNIT

_F64: np.dtype[Any] = np.dtype(np.float64)
_CARRIERS = ((2**24, np.float32), (2**53, np.float64), (2**63 - 1, np.int64))
"""Each dtype adds and multiplies integers exactly, in any order, while no magnitude passes its bound."""


def centred(x: Array, zero_point: Array) -> Array:
    """Integers less their zero point, in a dtype that holds the difference. Floats have none."""
    if is_float(x):
        return x
    return np.subtract(x, zero_point.reshape(()), dtype=np.int16 if x.itemsize == 1 else np.int64)


def sum_bound(x: Array, weights: Array, axis: int | tuple[int, ...]) -> int:
    """A bound on every partial sum of integers of `x` times the `weights` along `axis`."""
    heaviest = np.abs(weights, dtype=np.float64 if weights.itemsize == 8 else None).sum(axis, dtype=np.float64).max()
    bound = max(peak(x), 1) * max(int(heaviest), 1)
    if bound >= 2**63 or heaviest >= 2**53:
        raise UnsupportedError("tosaref cannot check a sum of products that may need more than 64 bits")
    return bound


def may_overflow(bound: int, acc_type: Type) -> bool:
    low, high = integer_range(acc_type)
    return bound > min(-low, high)


def accumulate(terms: Iterable[Array], acc_type: Type) -> Array:
    """Add arrays of integers in order, in their own dtype. `acc_type` must hold every partial sum."""
    total: Array = 0
    for term in terms:
        total = total + term
        require(fits(total, acc_type), f"every partial sum must fit the {acc_type} accumulator", sum=total)
    return total


def rows_at_once(terms: int, columns: int) -> int:
    """Enough rows to keep BLAS busy, but so few that they take no more room than a few blocks or a few matrices."""
    return max(4 * BLOCK // max(terms, columns), min(4 * columns, 256))


class Contraction:
    """Multiplies rows whose elements come from `x` by a matrix, or by each of a stack of matrices, through BLAS."""

    def __init__(self, x: Array, matrix: Array, acc_type: Type) -> None:
        self.acc_type = acc_type
        self.carrier = self.result = _F64
        self.risky = False
        if not is_float(x):
            bound = sum_bound(x, matrix, -2)
            self.carrier = np.dtype(next(dtype for limit, dtype in _CARRIERS if bound <= limit))
            self.result, self.risky = holding(bound), may_overflow(bound, acc_type)
        self.matrix = matrix.astype(self.carrier, copy=False)

    def __call__(self, rows: Array, term_axes: int = 1) -> Array:
        """The last `term_axes` axes of `rows` run over the terms of a sum. A stack of matrices is along axis 0."""
        positions, (terms, columns) = rows.shape[: rows.ndim - term_axes], self.matrix.shape[-2:]
        sums = np.empty((*positions, columns), self.result)
        sound = np.ones(sums.shape if self.risky else (), bool)
        stacked = self.matrix.ndim == 3
        METER.done += rows.size * columns // PRODUCTS_PER_UNIT
        for index in blocks(positions, rows_at_once(terms, columns)):
            matrix = self.matrix[index[0]] if stacked else self.matrix
            block = rows[index].astype(self.carrier, order="C", copy=False).reshape(*matrix.shape[:-2], -1, terms)
            sums[index] = (block @ matrix).reshape(sums[index].shape)
            if self.risky:
                sound[index] = self._partial_sums_fit(block, matrix).reshape(sums[index].shape)
        require(sound, f"every partial sum must fit the {self.acc_type} accumulator")
        return sums

    def _partial_sums_fit(self, block: Array, matrix: Array) -> Array:
        low, high = integer_range(self.acc_type)
        sound = (np.abs(block) @ np.abs(matrix)).astype(np.int64) <= min(-low, high)
        for row in map(tuple, np.argwhere(~sound.all(-1))):
            running = np.cumsum(block[row][:, None] * matrix[row[:-1]], axis=0).astype(np.int64)
            sound[row] = (running.min(0) >= low) & (running.max(0) <= high)
        return sound
