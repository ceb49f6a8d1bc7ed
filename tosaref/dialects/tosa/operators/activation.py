"""Activation functions."""

from __future__ import annotations

from math import isnan

import numpy as np

from tosaref.dialects.tosa.accuracy import EITHER_ZERO, exponential_base, function_of, ulps
from tosaref.dialects.tosa.context import error_if
from tosaref.dialects.tosa.formats import Format
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.history import elementwise as history
from tosaref.dialects.tosa.numerics import is_float, width_of
from tosaref.dialects.tosa.operator import Floats
from tosaref.dialects.tosa.plans import layers
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import NanMode, Operand, same_shape
from tosaref.dialects.tosa.shortcuts import elementwise as fast
from tosaref.dialects.tosa.signatures import FLOATS, INT, INT16
from tosaref.dialects.tosa.term_rules import elementwise as terms
from tosaref.ir import (
    Approximate,
    Array,
    FloatType,
    Shape,
    Type,
    integer_range,
)


def _limit(value: float, element: Type) -> float:
    """A limit for unsigned elements may be written in the signless type, where its top bit reads as a sign."""
    unsigned = not isinstance(element, FloatType) and integer_range(element)[0] == 0
    return value + (1 << width_of(element)) if unsigned and value < 0 else value


def _clamp_rules(x: Operand, *, min_val: float, max_val: float) -> Shape | None:
    low, high = _limit(min_val, x.element), _limit(max_val, x.element)
    error_if(isnan(low) or isnan(high), f"the limits must not be NaN, but are {low} and {high}")
    error_if(high < low, f"max_val {high} is less than min_val {low}")
    if not isinstance(x.element, FloatType):
        least, most = integer_range(x.element)
        held = isinstance(low, int) and isinstance(high, int) and least <= low and high <= most
        error_if(not held, f"the limits {low} and {high} must be values of {x.element}")
    return x.shape


@operator(
    "tosa.clamp",
    "T -> T",
    {"i8": INT, "i16": INT16} | FLOATS,
    _clamp_rules,
    effect=Approximate(EITHER_ZERO, Form.MONOTONE),
    floats=Floats.NATIVE,
    history=history.CLAMP,
    shortcuts=fast.SIMPLE_UNARY,
    planners=[layers.clamp],
    terms=terms.clamp,
)
def clamp(
    x: Array, *, min_val: float, max_val: float, nan_mode: NanMode = "PROPAGATE", elements: tuple[Type, ...]
) -> Array:
    """CLAMP. A NaN that is ignored becomes `min_val`."""
    low, high = (x.dtype.type(_limit(value, elements[0])) for value in (min_val, max_val))
    return (np.where(np.isnan(x), low, x) if is_float(x) and nan_mode == "IGNORE" else x).clip(low, high)


@operator("tosa.erf", "T -> T", FLOATS, same_shape, effect=Approximate(ulps(5), Form.MONOTONE), shortcuts=fast.FUNCTION)
def erf(x: Array) -> Array:
    """ERF."""
    from scipy import special

    return special.erf(x)


def _sigmoid_error(format_: Format, reference: Array, x: Array) -> Array:
    return format_.error(reference, 2 * (1 + np.abs(x)))


@operator(
    "tosa.sigmoid",
    "T -> T",
    FLOATS,
    same_shape,
    effect=Approximate(function_of(_sigmoid_error), Form.MONOTONE),
    shortcuts=fast.FUNCTION,
)
def sigmoid(x: Array) -> Array:
    """SIGMOID, in a form whose exponential cannot overflow."""
    small = np.exp(-np.abs(x))
    return np.maximum(small, x >= 0) / (1 + small)


def _tanh_error(format_: Format, reference: Array, x: Array) -> Array:
    return format_.error(reference, 4 * (exponential_base(format_) + 2 * np.abs(x)), least=0.5)


@operator(
    "tosa.tanh",
    "T -> T",
    FLOATS,
    same_shape,
    effect=Approximate(function_of(_tanh_error), Form.MONOTONE),
    signs_zeros=True,
    shortcuts=fast.FUNCTION,
)
def tanh(x: Array) -> Array:
    """TANH."""
    return np.tanh(x)
