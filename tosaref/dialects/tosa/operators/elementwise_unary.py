"""Elementwise unary operators."""

from __future__ import annotations

import numpy as np

from tosaref.dialects.tosa import uses
from tosaref.dialects.tosa.accuracy import exponential_base, function_of, keeping_sign, never_negative, ulps
from tosaref.dialects.tosa.context import require
from tosaref.dialects.tosa.formats import Format
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.history import elementwise as history
from tosaref.dialects.tosa.numerics import checked_sub, is_float, width_of
from tosaref.dialects.tosa.operator import Floats
from tosaref.dialects.tosa.plans import integers
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import Operand, check_zero_point, same_shape
from tosaref.dialects.tosa.shortcuts import elementwise as fast
from tosaref.dialects.tosa.signatures import EITHER, FLOATS, INT, INTEGERS, NO_PROFILE, WIDE
from tosaref.dialects.tosa.term_rules import elementwise as terms
from tosaref.ir import (
    Approximate,
    Array,
    Exact,
    Shape,
    Type,
    integer_range,
)


@operator(
    "tosa.abs",
    "T -> T",
    {"i32": INT} | WIDE | FLOATS,
    same_shape,
    effect=Exact(Form.TURNING),
    signs_zeros=True,
    floats=Floats.NATIVE,
    shortcuts=fast.SIMPLE_UNARY + fast.CHECKED,
    terms=terms.absolute,
)
def absolute(x: Array, *, out: Type) -> Array:
    """ABS."""
    if not is_float(x):
        least = integer_range(out)[0]
        require(least == 0 or x != least, f"the absolute value must fit {out}", x=x)
    return np.abs(x)


@operator(
    "tosa.bitwise_not",
    "T -> T",
    INTEGERS | WIDE | {"i1": NO_PROFILE},
    same_shape,
    effect=Exact(Form.MONOTONE),
    terms=terms.complement,
)
def bitwise_not(x: Array) -> Array:
    """BITWISE_NOT."""
    return ~x


@operator(
    "tosa.ceil",
    "T -> T",
    FLOATS,
    same_shape,
    effect=Exact(Form.MONOTONE),
    signs_zeros=True,
    floats=Floats.NATIVE,
    shortcuts=fast.SIMPLE_UNARY,
    terms=terms.ceil,
)
def ceil(x: Array) -> Array:
    """CEIL."""
    return np.ceil(x)


@operator(
    "tosa.clz",
    "T -> T",
    {"i32": INT} | WIDE,
    same_shape,
    effect=Exact(Form.IRREGULAR),
    shortcuts=[fast.clz_by_exponent, *fast.CHECKED],
    planners=[integers.clz],
    terms=terms.clz,
)
def clz(x: Array, *, out: Type) -> Array:
    """CLZ: the number of zero bits above the highest one bit."""
    width = width_of(out)
    # An f64 holds each half exactly, and its exponent is the half's length in bits.
    high, low = np.divmod(x.astype(np.uint64) & (2**width - 1), 2**32)
    return width - np.where(high, np.frexp(high)[1] + 32, np.frexp(low)[1])


def _cos_error(format_: Format, reference: Array, x: Array) -> Array:
    return format_.error(1 + np.abs(x), 1, root=2)


@operator(
    "tosa.cos",
    "T -> T",
    FLOATS,
    same_shape,
    effect=Approximate(function_of(_cos_error), Form.PERIODIC),
    shortcuts=fast.FUNCTION,
)
def cos(x: Array) -> Array:
    """COS."""
    return np.cos(x)


def _exp_error(format_: Format, reference: Array, x: Array) -> Array:
    return format_.error(reference, exponential_base(format_) + 2 * np.abs(x))


@operator(
    "tosa.exp",
    "T -> T",
    FLOATS,
    same_shape,
    effect=Approximate(never_negative(function_of(_exp_error)), Form.MONOTONE),
    signs_zeros=True,
    shortcuts=fast.FUNCTION,
)
def exp(x: Array) -> Array:
    """EXP."""
    return np.exp(x)


@operator(
    "tosa.floor",
    "T -> T",
    FLOATS,
    same_shape,
    effect=Exact(Form.MONOTONE),
    signs_zeros=True,
    floats=Floats.NATIVE,
    shortcuts=fast.SIMPLE_UNARY,
    terms=terms.floor,
)
def floor(x: Array) -> Array:
    """FLOOR."""
    return np.floor(x)


def _log_error(format_: Format, reference: Array, x: Array) -> Array:
    return np.where(x == 0, 0, format_.error(reference, 5, least=0.5))


@operator(
    "tosa.log",
    "T -> T",
    FLOATS,
    same_shape,
    effect=Approximate(function_of(_log_error), Form.TURNING),
    shortcuts=fast.FUNCTION,
)
def log(x: Array) -> Array:
    """LOG."""
    return np.log(x)


@operator("tosa.logical_not", "T -> T", {"i1": EITHER}, same_shape, effect=Exact(Form.MONOTONE), terms=terms.complement)
def logical_not(x: Array) -> Array:
    """LOGICAL_NOT."""
    return ~x


def _negate_rules(x: Operand, input_zp: Operand, output_zp: Operand) -> Shape | None:
    check_zero_point(input_zp)
    check_zero_point(output_zp)
    return x.shape


@operator(
    "tosa.negate",
    "T T! T! -> T",
    INTEGERS | WIDE | FLOATS,
    _negate_rules,
    effect=Exact(Form.MONOTONE),
    signs_zeros=True,
    floats=Floats.NATIVE,
    operands=uses.zero_points(1),
    history=history.NEGATE,
    shortcuts=fast.NEGATE,
    terms=terms.negate,
)
def negate(x: Array, input_zp: Array, output_zp: Array, *, out: Type) -> Array:
    """NEGATE. Integers narrower than the i32 accumulator saturate."""
    if is_float(x):
        return -x
    if width_of(out) >= 32:
        return checked_sub(np.zeros((), x.dtype), x, out, "the negated value")
    return np.clip(input_zp.item() + output_zp.item() - x.astype(np.int64), *integer_range(out))


@operator(
    "tosa.reciprocal",
    "T -> T",
    FLOATS,
    same_shape,
    effect=Approximate(keeping_sign(ulps(1)), Form.TURNING),
    signs_zeros=True,
    floats=Floats.NATIVE,
    shortcuts=fast.SIMPLE_UNARY,
)
def reciprocal(x: Array) -> Array:
    """RECIPROCAL."""
    return 1 / x


@operator(
    "tosa.rsqrt",
    "T -> T",
    FLOATS,
    same_shape,
    effect=Approximate(keeping_sign(ulps(2)), Form.TURNING),
    signs_zeros=True,
    shortcuts=fast.FUNCTION,
)
def rsqrt(x: Array) -> Array:
    """RSQRT."""
    return 1 / np.sqrt(x)


def _sin_error(format_: Format, reference: Array, x: Array) -> Array:
    return np.maximum(format_.error(x, 2, root=2), np.pi * format_.normal_min)


@operator(
    "tosa.sin",
    "T -> T",
    FLOATS,
    same_shape,
    effect=Approximate(function_of(_sin_error), Form.PERIODIC),
    signs_zeros=True,
    shortcuts=fast.FUNCTION,
)
def sin(x: Array) -> Array:
    """SIN."""
    return np.sin(x)
