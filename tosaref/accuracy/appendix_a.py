"""Recognises the test data of the specification's Appendix A, on which dot products have further bounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tosaref.ir import Array

LEAST_DOT_PRODUCTS = 1000
UNBIASED_SETS = (3, 4, 5)
_FIRST, _CLOSE, _LEAST_SHARE = 256, 0.07, 0.6
"""Data is rounded to its type, which may be fp8, and some sets fix one term of each sum."""


def set_data(number: int, count: int) -> Array:
    """The first values of the sequence of that name."""
    multiplier = np.full(count, (8 * number + 1) * 0x705A5E75 % 2**32, np.uint32)
    states = np.cumsum(np.cumprod(multiplier, dtype=np.uint32), dtype=np.uint32) + np.uint32(1)
    return np.where(states >> 31, -1.0, 1.0) * (states & 0x7FFFFFFF) / 0x7FFFFFFF


def _masked(first: int, operand: int, count: int) -> Array:
    return np.where((set_data(first, count) < 0) == bool(operand), set_data(first + 1, count), 0)


def _paired(combine: Callable[[Array, Array], Array]) -> Callable[[int, int, int], Array]:
    return lambda first, operand, count: combine(*set_data(first + operand, 2 * count).reshape(-1, 2).T)


def _plain(first: int, operand: int, count: int) -> Array:
    return set_data(first + operand, count)


_SETS = (
    _masked,
    _paired(lambda a, b: np.copysign(0.75, a) + b / 4),
    _plain,
    _paired(lambda a, b: np.exp(2 * a) * b),
    _masked,
    _plain,
)
"""Each gives an operand of `tosa_pro_fp_data`, but for its scale."""


def _follows(values: Array, number: int, operand: int) -> bool:
    pattern = _SETS[number](3 * number, operand, values.size)
    if not pattern.any():
        return False
    with np.errstate(all="ignore"):
        ratios = values[pattern != 0] / pattern[pattern != 0]
        return bool(np.mean(np.abs(ratios / np.median(ratios) - 1) < _CLOSE) >= _LEAST_SHARE)


def data_set(factors: Sequence[Array]) -> int | None:
    """The number of the test set that these are the input and the weights of, if any."""
    for number in range(len(_SETS)):
        parts = ((x.flat[:count], operand) for count in (_FIRST, None) for operand, x in enumerate(factors))
        if all(_follows(values, number, operand) for values, operand in parts):
            return number
    return None
