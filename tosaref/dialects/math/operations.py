"""The math dialect."""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib import import_module

import ml_dtypes
import numpy as np

from tosaref.dialects.arith.accuracy import CHOOSES, ZEROS, Algebra, Breaks, Ulps, Variation
from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.arith.declaration import declare, std
from tosaref.dialects.arith.flags import FastMath, Rounded
from tosaref.dialects.arith.float_terms import exactly
from tosaref.dialects.arith.floating import fastmath_poisons, from_f64, maximum, minimum, native, rounding_to_nearest
from tosaref.dialects.arith.integer_terms import reading
from tosaref.dialects.arith.poison import Condition, elementwise, partial
from tosaref.dialects.arith.rounding import fused_multiply_add, rounded, widened
from tosaref.dialects.arith.signatures import BOOLEAN, FLOAT, INTEGER, signature, uniform
from tosaref.dialects.arith.syntax import CLAMP, EACH, TEST, TWICE
from tosaref.dialects.math import DIALECT
from tosaref.ir import EXACT, Approximate, Array, Effect, Exact, Former, Operation, Prepare, dtype_of
from tosaref.runtime import Kernel, Machine
from tosaref.terms import Terms, floats


def _special(name: str) -> Kernel:
    # scipy takes longer to import than most programs take to run.
    return lambda x: getattr(import_module("scipy.special"), name)(x)


def _erfc(x: Array) -> Array:
    # scipy rounds the square in exp(-x * x), which costs hundreds of ulp in the tail. The square of an f32 is exact.
    tail = np.clip(x, 0.5, 30)
    head = widened(tail.astype(np.float32))
    scaled = _special("erfcx")(tail) * np.exp((head - tail) * (head + tail)) * np.exp(-head * head)
    return np.where(x > 0.5, scaled, _special("erfc")(x))[()]


def _round_ties_away(x: Array) -> Array:
    whole = np.trunc(x)
    return whole + np.copysign(abs(x - whole) >= 0.5, x)


def _power(base: Array, exponent: Array) -> Array:
    # NumPy takes a square root for an exponent of 0.5, which differs from pow at -0 and -inf.
    if (exponent == 0.5).any():
        base = np.where((exponent == 0.5) & ((base == 0) | np.isinf(base)), abs(base), base)
    return np.power(base, exponent)


def _is_normal(x: Array) -> Array:
    return np.isfinite(x) & (abs(x) >= ml_dtypes.finfo(x.dtype).smallest_normal)


def _bit_length(x: Array) -> Array:
    for step in (1, 2, 4, 8, 16, 32):
        if step < 8 * x.itemsize:
            x = x | x >> step
    return np.bitwise_count(x)


def _trailing_zeros(x: Array, width: int) -> Array:
    return np.minimum(np.bitwise_count(~x & (x - 1)), width)


def by_way_of_f64(function: Kernel) -> Prepare:
    """For a function that takes and gives f64, which is then rounded to the operation's type."""
    return lambda op, machine: from_f64(op, machine, function)


def _sincos(op: Operation, machine: Machine) -> Kernel:
    sin, cos = by_way_of_f64(np.sin)(op, machine), by_way_of_f64(np.cos)(op, machine)
    return lambda x: (sin(x), cos(x))


def _clampf(op: Operation, machine: Machine) -> Kernel:
    crossed = Condition("a lower bound above the upper", lambda result, x, low, high: low > high)
    poisons = [*fastmath_poisons(op), crossed]
    return elementwise(op, machine, lambda x, low, high: maximum(minimum(x, high), low), poisons)


def _fpowi(op: Operation, machine: Machine) -> Kernel:
    signed, dtype = Bits.of(op.operands[1].type).signed, dtype_of(op.results[0].type)

    def power(base: Array, exponent: Array) -> Array:
        # An f64 loses the parity of a large exponent, so the sign is found apart.
        base, exponent = widened(base), signed(exponent)
        magnitude = np.power(abs(base), widened(exponent))
        return rounded(np.copysign(magnitude, np.where(exponent & 1, base, 1.0)), dtype)

    return native(power)(op, machine)


def _bit_count(count: Callable[[Array, int], Array]) -> Prepare:
    def prepare(op: Operation, machine: Machine) -> Kernel:
        bits = Bits.of(op.results[0].type)
        return elementwise(op, machine, lambda x: bits.wrap(count(bits.unsigned(x), bits.width)))

    return prepare


def _absi(op: Operation, machine: Machine) -> Kernel:
    bits = Bits.of(op.results[0].type)
    return elementwise(op, machine, lambda x: bits.wrap(abs(bits.signed(x))))


def _ipowi(op: Operation, machine: Machine) -> Kernel:
    bits = Bits.of(op.results[0].type)

    def power(base: Array, exponent: Array) -> Array:
        # A negative power is a quotient rounded toward zero, so only a base of 1 or -1 leaves anything.
        base, exponent = bits.signed(base), bits.signed(exponent)
        whole = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
        return bits.wrap(whole * ((exponent >= 0) | (abs(base) == 1)))

    fault = Condition("zero to a negative power", lambda base, exponent: (base == 0) & (bits.signed(exponent) < 0))
    return partial(op, elementwise(op, machine, power), [fault])


def _function(name: str, function: Kernel, effect: Effect, *history: Former, arity: int = 1) -> None:
    _declare(name, by_way_of_f64(function), effect, uniform(FLOAT, arity), FastMath, *history)


def _rounding(name: str, function: Kernel, direction: str, *history: Former) -> None:
    rule = exactly(floats.rounded, direction)
    _declare(name, by_way_of_f64(function), CHOOSES, uniform(FLOAT, 1), FastMath, *history, on_terms=rule)


def _counting(name: str, count: Callable[[Array, int], Array], rule: Callable[[int, Terms], Terms]) -> None:
    _declare(name, _bit_count(count), EXACT, uniform(INTEGER, 1), on_terms=reading(rule, signed=False))


_declare = functools.partial(declare, dialect=DIALECT)
_CLOSE = Approximate(Ulps())
_EXPONENTIAL = Approximate(Ulps(exponential=True))
_LOGARITHM = Approximate(Ulps(cancelling_if_fast=True))
_CANCELLING = Approximate(Ulps(cancelling=True))
_PERIODIC = Approximate(Ulps(cancelling=True), Variation(periodic=True))
_FUSED = Exact(Variation(turns=ZEROS, algebra=Algebra.FUSED))
_TEST = signature([FLOAT], [BOOLEAN])

_function("math.acos", np.arccos, _CLOSE)
_function("math.acosh", np.arccosh, _CANCELLING)
_function("math.asin", np.arcsin, _CLOSE)
_function("math.asinh", np.arcsinh, _CANCELLING)
_function("math.atan", np.arctan, _CLOSE)
_function("math.atan2", np.arctan2, _CLOSE, arity=2)
_function("math.atanh", np.arctanh, _CANCELLING)
_function("math.cbrt", np.cbrt, _CLOSE)
_rounding("math.ceil", np.ceil, "ceil", std("ceilf"))
_function("math.cos", np.cos, _PERIODIC)
_function("math.cosh", np.cosh, _EXPONENTIAL)
_function("math.erf", _special("erf"), _CLOSE)
_function("math.erfc", _erfc, _CLOSE)
_function("math.exp", np.exp, _EXPONENTIAL)
_function("math.exp2", np.exp2, _EXPONENTIAL)
_function("math.expm1", np.expm1, _CLOSE)
_rounding("math.floor", np.floor, "floor", std("floorf"))
_function("math.log", np.log, _LOGARITHM)
_function("math.log10", np.log10, _LOGARITHM)
_function("math.log1p", np.log1p, _LOGARITHM)
_function("math.log2", np.log2, _LOGARITHM)
_function("math.powf", _power, Approximate(Ulps(exponential=True), Variation(breaks=Breaks.AT_NEGATIVE_BASES)), arity=2)
_function("math.round", _round_ties_away, CHOOSES)
_rounding("math.roundeven", np.rint, "even")
_function("math.rsqrt", lambda x: 1 / np.sqrt(x), _CLOSE)
_function("math.sin", np.sin, _PERIODIC)
_function("math.sinh", np.sinh, Approximate(Ulps(exponential=True, cancelling=True)))
_function("math.sqrt", np.sqrt, _CLOSE)
_function("math.tan", np.tan, Approximate(Ulps(), Variation(breaks=Breaks.AT_POLES)))
_function("math.tanh", np.tanh, _CANCELLING)
_rounding("math.trunc", np.trunc, "trunc")
_declare("math.sincos", _sincos, _PERIODIC, signature([FLOAT], [FLOAT, FLOAT]), FastMath, syntax=TWICE)
_declare("math.fpowi", _fpowi, _EXPONENTIAL, signature([FLOAT, INTEGER], [FLOAT]), FastMath, syntax=EACH)
_declare(
    "math.absf",
    native(abs),
    CHOOSES,
    uniform(FLOAT, 1),
    FastMath,
    std("absf"),
    Former("math.abs", 15),
    on_terms=exactly(floats.magnitude),
)
_declare("math.copysign", native(np.copysign), CHOOSES, uniform(FLOAT, 2), FastMath, std("copysign"), shows_bits=True)
_declare("math.fma", native(fused_multiply_add), _FUSED, rounding_to_nearest(uniform(FLOAT, 3)), Rounded, std("fmaf"))
_declare("math.clampf", _clampf, CHOOSES, uniform(FLOAT, 3), FastMath, syntax=CLAMP)
_declare("math.isfinite", native(np.isfinite), EXACT, _TEST, FastMath, syntax=TEST)
_declare("math.isinf", native(np.isinf), EXACT, _TEST, FastMath, syntax=TEST, on_terms=exactly(floats.is_infinite))
_declare("math.isnan", native(np.isnan), EXACT, _TEST, FastMath, syntax=TEST, on_terms=exactly(floats.is_nan))
_declare("math.isnormal", native(_is_normal), EXACT, _TEST, FastMath, syntax=TEST)
_counting("math.ctlz", lambda x, width: width - _bit_length(x), lambda width, x: width - x.bit_length())
_counting("math.cttz", _trailing_zeros, lambda width, x: ((-1 - x) & (x - 1)).wrap(width, signed=False).popcount())
_counting("math.ctpop", lambda x, width: np.bitwise_count(x), lambda width, x: x.popcount())
_declare("math.absi", _absi, EXACT, uniform(INTEGER, 1), on_terms=reading(lambda width, x: abs(x), signed=True))
_declare("math.ipowi", _ipowi, EXACT, uniform(INTEGER, 2))
