"""The math dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module

import ml_dtypes
import numpy as np

from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.arith.floating import expect_default_rounding, fastmath_poisons, maximum, minimum
from tosaref.dialects.arith.poison import Condition, elementwise, partial
from tosaref.dialects.arith.rounding import fused_multiply_add, rounded, widened
from tosaref.dialects.arith.signatures import BOOLEAN, FLOAT, INTEGER, signature, uniform
from tosaref.dialects.legacy import operation
from tosaref.ir import Array, Operation, dtype_of
from tosaref.runtime import Kernel, Machine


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


UNARY_FUNCTIONS: dict[str, Kernel] = {
    "math.acos": np.arccos,
    "math.acosh": np.arccosh,
    "math.asin": np.arcsin,
    "math.asinh": np.arcsinh,
    "math.atan": np.arctan,
    "math.atanh": np.arctanh,
    "math.cbrt": np.cbrt,
    "math.ceil": np.ceil,
    "math.cos": np.cos,
    "math.cosh": np.cosh,
    "math.erf": _special("erf"),
    "math.erfc": _erfc,
    "math.exp": np.exp,
    "math.exp2": np.exp2,
    "math.expm1": np.expm1,
    "math.floor": np.floor,
    "math.log": np.log,
    "math.log10": np.log10,
    "math.log1p": np.log1p,
    "math.log2": np.log2,
    "math.round": _round_ties_away,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.sin": np.sin,
    "math.sinh": np.sinh,
    "math.sqrt": np.sqrt,
    "math.tan": np.tan,
    "math.tanh": np.tanh,
    "math.trunc": np.trunc,
}
BINARY_FUNCTIONS: dict[str, Kernel] = {"math.atan2": np.arctan2, "math.powf": _power}
FUNCTIONS = UNARY_FUNCTIONS | BINARY_FUNCTIONS
"""Each takes and gives f64, which is then rounded to the operation's type."""

EXACT_FUNCTIONS: dict[str, Kernel] = {
    "math.absf": abs,
    "math.copysign": np.copysign,
    "math.fma": fused_multiply_add,
    "math.isfinite": np.isfinite,
    "math.isinf": np.isinf,
    "math.isnan": np.isnan,
    "math.isnormal": lambda x: np.isfinite(x) & (abs(x) >= ml_dtypes.finfo(x.dtype).smallest_normal),
}
"""Each takes arrays of the operation's own dtype."""


def _bit_length(x: Array) -> Array:
    for step in (1, 2, 4, 8, 16, 32):
        if step < 8 * x.itemsize:
            x = x | x >> step
    return np.bitwise_count(x)


BIT_COUNTS: dict[str, Callable[[Array, int], Array]] = {
    "math.ctlz": lambda x, width: width - _bit_length(x),
    "math.cttz": lambda x, width: np.minimum(np.bitwise_count(~x & (x - 1)), width),
    "math.ctpop": lambda x, width: np.bitwise_count(x),
}

_TERNARY = uniform(FLOAT, 3)


def _float_kernel(op: Operation, machine: Machine, compute: Kernel, poisons: Sequence[Condition] = ()) -> Kernel:
    return elementwise(op, machine, compute, [*fastmath_poisons(op), *poisons])


def _by_way_of_f64(op: Operation, machine: Machine, function: Kernel) -> Kernel:
    dtype = dtype_of(op.results[0].type)
    return _float_kernel(op, machine, lambda *operands: rounded(function(*map(widened, operands)), dtype))


@operation(*UNARY_FUNCTIONS, verify=uniform(FLOAT, 1), lanewise=True)
@operation(*BINARY_FUNCTIONS, verify=uniform(FLOAT, 2), lanewise=True)
def function(op: Operation, machine: Machine) -> Kernel:
    return _by_way_of_f64(op, machine, FUNCTIONS[op.name])


@operation("math.sincos", verify=signature([FLOAT], [FLOAT, FLOAT]), lanewise=True)
def sincos(op: Operation, machine: Machine) -> Kernel:
    sin, cos = (_by_way_of_f64(op, machine, FUNCTIONS[name]) for name in ("math.sin", "math.cos"))
    return lambda x: (sin(x), cos(x))


def _verify_fma(op: Operation, machine: Machine) -> None:
    _TERNARY(op, machine)
    expect_default_rounding(op)


@operation("math.absf", verify=uniform(FLOAT, 1), lanewise=True)
@operation("math.copysign", verify=uniform(FLOAT, 2), lanewise=True)
@operation("math.fma", verify=_verify_fma, lanewise=True)
@operation(
    "math.isfinite", "math.isinf", "math.isnan", "math.isnormal", verify=signature([FLOAT], [BOOLEAN]), lanewise=True
)
def exact_function(op: Operation, machine: Machine) -> Kernel:
    return _float_kernel(op, machine, EXACT_FUNCTIONS[op.name])


@operation("math.clampf", verify=_TERNARY, lanewise=True)
def clampf(op: Operation, machine: Machine) -> Kernel:
    crossed = Condition("a lower bound above the upper", lambda result, x, low, high: low > high)
    return _float_kernel(op, machine, lambda x, low, high: maximum(minimum(x, high), low), [crossed])


@operation("math.fpowi", verify=signature([FLOAT, INTEGER], [FLOAT]), lanewise=True)
def fpowi(op: Operation, machine: Machine) -> Kernel:
    signed, dtype = Bits.of(op.operands[1].type).signed, dtype_of(op.results[0].type)

    def power(base: Array, exponent: Array) -> Array:
        # An f64 loses the parity of a large exponent, so the sign is found apart.
        base, exponent = widened(base), signed(exponent)
        magnitude = np.power(abs(base), widened(exponent))
        return rounded(np.copysign(magnitude, np.where(exponent & 1, base, 1.0)), dtype)

    return _float_kernel(op, machine, power)


@operation(*BIT_COUNTS, verify=uniform(INTEGER, 1), lanewise=True)
def bit_count(op: Operation, machine: Machine) -> Kernel:
    count, bits = BIT_COUNTS[op.name], Bits.of(op.results[0].type)
    return elementwise(op, machine, lambda x: bits.wrap(count(bits.unsigned(x), bits.width)))


@operation("math.absi", verify=uniform(INTEGER, 1), lanewise=True)
def absi(op: Operation, machine: Machine) -> Kernel:
    bits = Bits.of(op.results[0].type)
    return elementwise(op, machine, lambda x: bits.wrap(abs(bits.signed(x))))


@operation("math.ipowi", verify=uniform(INTEGER, 2), lanewise=True)
def ipowi(op: Operation, machine: Machine) -> Kernel:
    bits = Bits.of(op.results[0].type)

    def power(base: Array, exponent: Array) -> Array:
        # A negative power is a quotient rounded toward zero, so only a base of 1 or -1 leaves anything.
        base, exponent = bits.signed(base), bits.signed(exponent)
        whole = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
        return bits.wrap(whole * ((exponent >= 0) | (abs(base) == 1)))

    fault = Condition("zero to a negative power", lambda base, exponent: (base == 0) & (bits.signed(exponent) < 0))
    return partial(op, elementwise(op, machine, power), [fault])
