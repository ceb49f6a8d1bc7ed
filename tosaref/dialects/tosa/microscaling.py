"""Tensors whose elements share a scale in each block along the last axis, and the accuracy of converting to them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tosaref.dialects.tosa.accuracy import Accuracy, Sample
from tosaref.dialects.tosa.formats import Format, Interval
from tosaref.ir import Array, Type, dtype_of, widened
from tosaref.ir.types import MXINT8

BLOCK = 32
"""The only legal size."""
_STEPS = 64
"""Of mxint8, from 0 to 1."""
_FIXED_POINT = Format(fraction=6, normal_min=1.0, normal_max=127 / _STEPS, bits=8, has_infinity=False)
_SCALE_EXPONENT = 127


def numbers(data: Array) -> Array:
    """The f64 values of floats, or of the bytes of mxint8."""
    return data.view(np.int8) / _STEPS if data.dtype == np.uint8 else widened(data)


def scaled(data: Array, scale: Array) -> Array:
    return numbers(data) * scale.repeat(BLOCK, -1)


def least_normal(element: Type) -> float:
    """`normal_min`."""
    return 1 / _STEPS if element == MXINT8 else _format(element).normal_min


def _format(element: Type) -> Format:
    return _FIXED_POINT if element == MXINT8 else Format.of(dtype_of(element))


def _is_e4m3(element: Type) -> bool:
    return str(element) == "f8E4M3FN"


def scale_of(x: Array, element: Type) -> Array:
    """`calc_block_scale`: the least power of two under which no element of a block rounds past the greatest value."""
    greatest, format_ = np.abs(x).reshape(*x.shape[:-1], -1, BLOCK).max(-1), _format(element)
    limit, shift = np.frexp(format_.normal_max + format_.spacing(format_.normal_max) / 2)
    fraction, exponent = np.frexp(greatest)
    # Only in f8E4M3FN is the greatest value even, so that a tie rounds down to it.
    exponent = exponent - shift + (fraction > limit if _is_e4m3(element) else fraction >= limit)
    exponent = np.where(greatest == 0, -_SCALE_EXPONENT, np.clip(exponent, -_SCALE_EXPONENT, _SCALE_EXPONENT))
    return np.where(np.isfinite(greatest), np.ldexp(1.0, exponent), np.nan)


def elements_of(x: Array, scale: Array, element: Type) -> Array:
    """Floats are not rounded yet."""
    quotient = x / scale.repeat(BLOCK, -1)
    return _bytes(np.rint(np.nan_to_num(quotient) * _STEPS)) if element == MXINT8 else quotient


def _bytes(steps: Array) -> Array:
    return np.clip(steps, -128, 127).astype(np.int8).view(np.uint8)


def _error(quotient: Array, element: Type) -> Array:
    """What `tosa_reference_check_scale` grants an element."""
    return 1 / _STEPS if element == MXINT8 else (2 if _is_e4m3(element) else 1) * _format(element).ulp(quotient)


def _permitted(sample: Sample) -> Interval:
    """At the reference's scale. Operators read only the product, which a neighbouring scale leaves much the same."""
    (x,), element = sample.operands, sample.keywords["out"]
    scale = scale_of(x, element)
    if sample.position:
        return np.where(np.isnan(scale), -np.inf, scale), np.where(np.isnan(scale), np.inf, scale)
    quotient = x / scale.repeat(BLOCK, -1)
    free, error = np.isnan(quotient), _error(quotient, element)
    low, high = np.where(free, -np.inf, quotient - error), np.where(free, np.inf, quotient + error)
    if element != MXINT8:
        return low, high
    # Bytes are in order only on each side of zero. `_restated` accepts the step across it.
    negative = sample.reference >= 128
    low = np.where(negative, np.ceil(low * _STEPS), np.maximum(np.ceil(low * _STEPS), 0))
    high = np.where(negative, np.minimum(np.floor(high * _STEPS), -1), np.floor(high * _STEPS))
    return _bytes(low), np.where(free, np.uint8(255), _bytes(high))


def _restated(element: Type, expected: Sequence[Array], actual: Sequence[Array]) -> list[Array]:
    """A scale may be a neighbour of the reference's, if its block's elements make up for that."""
    (wanted, scale), (found, other) = map(numbers, expected), map(numbers, actual)
    ratio = other / scale
    moved = (ratio == 2) | (ratio == 0.5)
    factor = ratio.repeat(BLOCK, -1)
    # The reference's own elements are rounded.
    reach = _error(found, element) + _format(element).spacing(wanted) / 2 / factor
    near = np.isfinite(found) & (np.abs(found - wanted / factor) <= reach)
    moved &= near.reshape(*scale.shape, BLOCK).all(-1)
    across_zero = (element == MXINT8) & (factor == 1) & ((found < 0) != (wanted < 0)) & near
    alike = moved.repeat(BLOCK, -1) | across_zero
    return [np.where(alike, expected[0], actual[0]), np.where(moved, expected[1], actual[1])]


TO_BLOCKS = Accuracy(_permitted, restated=_restated)
