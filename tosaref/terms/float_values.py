"""What the operations on floats give, from bit patterns to bit patterns."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosaref.ir import FLOAT_DTYPES, Array

SATURATED = 2**64
"""The integer of a float that is at least so large."""


class Format(NamedTuple):
    name: str
    exponent: int
    fraction: int
    has_infinity: bool = True

    @property
    def width(self) -> int:
        return 1 + self.exponent + self.fraction

    @property
    def nan(self) -> int:
        """The one NaN that operations give."""
        return (1 << self.width - 1) - 1

    @property
    def greatest(self) -> int:
        """The pattern of infinity or, without one, of the greatest number."""
        return (1 << self.exponent) - 1 << self.fraction if self.has_infinity else self.nan - 1


FORMATS = {
    format_.name: format_
    for format_ in (
        Format("f64", 11, 52),
        Format("f32", 8, 23),
        Format("f16", 5, 10),
        Format("bf16", 8, 7),
        Format("f8E5M2", 5, 2),
        Format("f8E4M3FN", 4, 3, has_infinity=False),
    )
}
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "convert": np.positive,
    "even": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
}


def float_values(parameter: tuple[str, Format | None, Format | None], *operands: Array) -> Array:
    """f64 has over twice the precision of the other formats, so these operations may round to it first."""
    what, source, target = parameter
    with np.errstate(all="ignore"):
        if source:
            exact = _FUNCTIONS[what](*(_decoded(operand, source) for operand in operands))
        else:
            exact = np.array([_float(number, target is FORMATS["f64"]) for number in operands[0].tolist()])
        if target:
            return encoded(exact, target)
        whole = np.clip(np.nan_to_num(exact), -float(SATURATED), float(SATURATED))
        return np.array(list(map(int, whole.tolist())), object)


def _decoded(bits: Array, format_: Format) -> Array:
    return bits.astype(f"u{format_.width // 8}").view(FLOAT_DTYPES[format_.name]).astype(np.float64)


def _float(number: int, nearest: bool) -> float:
    """Unless it is the `nearest`, it is rounded to odd, so that a second rounding is as good as one."""
    excess = abs(number).bit_length() - 53
    if nearest or excess <= 0:
        return float(number)
    return float((number >> excess | bool(number % (1 << excess))) << excess)


def encoded(numbers: Array, format_: Format) -> Array:
    # Some of NumPy's conversions go through f32, and so round twice.
    step = np.maximum(np.frexp(numbers)[1] - 1, 2 - (1 << format_.exponent - 1)) - format_.fraction
    with np.errstate(all="ignore"):
        rounded = np.ldexp(np.rint(np.ldexp(numbers, -step)), step).astype(FLOAT_DTYPES[format_.name])
        bits = rounded.view(f"u{format_.width // 8}")
        return np.where(np.isnan(rounded), bits.dtype.type(format_.nan), bits)
