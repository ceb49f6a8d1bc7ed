"""arith's operations on floats."""

from __future__ import annotations

import operator

import ml_dtypes
import numpy as np

from tosaref.dialects.arith import float_terms
from tosaref.dialects.arith.accuracy import CHOICE, CHOOSES, ERRATIC, ZEROS, Algebra, EitherZero, Variation
from tosaref.dialects.arith.bits import unchanged
from tosaref.dialects.arith.declaration import declare, std
from tosaref.dialects.arith.flags import FastMath, FloatComparison, Rounded
from tosaref.dialects.arith.poison import Condition, anywhere, elementwise
from tosaref.dialects.arith.rounding import Mode, rounded_by, widened
from tosaref.dialects.arith.signatures import BOOLEAN, FLOAT, signature, uniform
from tosaref.dialects.arith.syntax import CMPF
from tosaref.ir import (
    Approximate,
    Array,
    Exact,
    Former,
    Operation,
    Prepare,
    UnsupportedError,
    Verify,
    dtype_of,
    element_of,
)
from tosaref.ir.float_formats import encoding_of
from tosaref.runtime import Kernel, Machine
from tosaref.terms import floats


def maximum(a: Array, b: Array) -> Array:
    """NaN if either is; -0 is less than +0."""
    return _extreme(np.maximum(a, b), a, b, b, a)


def minimum(a: Array, b: Array) -> Array:
    return _extreme(np.minimum(a, b), a, b, a, b)


def _extreme(result: Array, a: Array, b: Array, if_negative: Array, if_positive: Array) -> Array:
    tie = a == b
    return np.where(tie, np.where(np.signbit(a), if_negative, if_positive), result)[()] if anywhere(tie) else result


def _ignoring_nan(extreme: Kernel) -> Kernel:
    return lambda a, b: np.where(a != a, b, np.where(b != b, a, extreme(a, b)))[()]


PREDICATES: dict[str, Kernel] = {
    "false": lambda a, b: (a < b) & np.False_,
    "oeq": operator.eq,
    "ogt": operator.gt,
    "oge": operator.ge,
    "olt": operator.lt,
    "ole": operator.le,
    "one": lambda a, b: (a < b) | (a > b),
    "ord": lambda a, b: (a == a) & (b == b),
    "ueq": lambda a, b: ~((a < b) | (a > b)),
    "ugt": lambda a, b: ~(a <= b),
    "uge": lambda a, b: ~(a < b),
    "ult": lambda a, b: ~(a >= b),
    "ule": lambda a, b: ~(a > b),
    "une": operator.ne,
    "uno": lambda a, b: (a != a) | (b != b),
    "true": lambda a, b: (a < b) | np.True_,
}

_EXCLUDED = {"nnan": ("NaN", np.isnan), "ninf": ("an infinity", np.isinf)}
_UNARY, _BINARY, _WITH_BOOLEAN = uniform(FLOAT, 1), uniform(FLOAT, 2), signature([FLOAT, FLOAT], [BOOLEAN])


def fastmath_poisons(op: Operation) -> list[Condition]:
    """`nnan` and `ninf` make poison of an operand or result that they exclude. The other flags only give latitude."""
    present, values = FastMath.of(op).fastmath, (op.results[0], *op.operands)
    positions = [position for position, value in enumerate(values) if FLOAT.holds(element_of(value.type))]
    return [
        Condition(f"{noun} despite {flag}", _in_any(test, positions))
        for flag, (noun, test) in _EXCLUDED.items()
        if flag in present
    ]


def _in_any(test: Kernel, positions: list[int]) -> Kernel:
    def run(*values: Array) -> Array:
        found = np.False_
        for position in positions:
            found = found | test(values[position])
        return found

    return run


def rounding_to_nearest(verify_signature: Verify) -> Verify:
    def verify(op: Operation, machine: Machine) -> None:
        verify_signature(op, machine)
        if (mode := Rounded.of(op).mode) is not Mode.TO_NEAREST_EVEN:
            raise UnsupportedError(f"tosaref has the rounding mode {mode.name.lower()} only in conversions")

    return verify


def from_f64(op: Operation, machine: Machine, function: Kernel, *poisons: Condition) -> Kernel:
    """For a function that takes floats as f64 and gives an f64, which is then rounded to the operation's type."""
    mode, dtype = Rounded.of(op).mode, dtype_of(op.results[0].type)
    readers = [widened if FLOAT.holds(element_of(value.type)) else unchanged for value in op.operands]

    def exact(*operands: Array) -> Array:
        return function(*[read(x) for read, x in zip(readers, operands)])

    conditions = [*fastmath_poisons(op), *poisons, *unrepresentable(op, exact)]
    return elementwise(op, machine, lambda *operands: rounded_by(mode, exact(*operands), dtype), conditions)


def unrepresentable(op: Operation, exact: Kernel) -> list[Condition]:
    """APFloat has no result for a NaN or a negative number in a type that has none."""
    element = element_of(op.results[0].type)
    encoding = encoding_of(dtype_of(element))
    if not encoding.has_nan:
        return [Condition(f"NaN, which {element} lacks", lambda result, *operands: np.isnan(exact(*operands)))]
    negative = Condition(f"a negative number, which {element} lacks", lambda result, *operands: exact(*operands) < 0)
    return [] if encoding.has_sign else [negative]


def native(function: Kernel) -> Prepare:
    """For a function that takes arrays of the operation's own dtype, or of f64 if that lacks NaN or -0."""

    def prepare(op: Operation, machine: Machine) -> Kernel:
        if FLOAT.holds(element := element_of(op.results[0].type)):
            encoding = encoding_of(dtype_of(element))
            if not (encoding.has_nan and encoding.has_negative_zero):
                return from_f64(op, machine, lambda *operands: widened(function(*operands)))
        return elementwise(op, machine, function, fastmath_poisons(op))

    return prepare


def _flushed(op: Operation, machine: Machine) -> Kernel:
    least = float(ml_dtypes.finfo(dtype_of(op.results[0].type)).smallest_normal)
    return from_f64(op, machine, lambda x: np.where(abs(x) < least, np.copysign(0.0, x), x)[()])


def cmpf(op: Operation, machine: Machine) -> Kernel:
    return native(PREDICATES[FloatComparison.of(op).predicate])(op, machine)


def _arithmetic(name: str, function: Kernel, form: Variation, former: Former) -> None:
    # NumPy and ml_dtypes compute types narrower than f32 in f32. It has more than twice their precision, so for these
    # operations the second rounding changes nothing.
    rule = float_terms.arithmetic(function.__name__.removeprefix("true"))
    declare(name, native(function), Exact(form), rounding_to_nearest(_BINARY), Rounded, former, on_terms=rule)


def _choice(name: str, function: Kernel, former: Former) -> None:
    declare(
        name, native(function), CHOOSES, _BINARY, FastMath, former, on_terms=float_terms.extreme(function is maximum)
    )


_arithmetic("arith.addf", operator.add, Variation(turns=(), algebra=Algebra.SUM), std("addf"))
_arithmetic("arith.subf", operator.sub, Variation(turns=(), algebra=Algebra.DIFFERENCE), std("subf"))
_arithmetic("arith.mulf", operator.mul, Variation(turns=ZEROS, algebra=Algebra.PRODUCT), std("mulf"))
_arithmetic("arith.divf", operator.truediv, Variation(turns=ZEROS, algebra=Algebra.QUOTIENT), std("divf"))
declare("arith.remf", native(np.fmod), ERRATIC, _BINARY, FastMath, std("remf"))
declare(
    "arith.negf",
    native(operator.neg),
    CHOOSES,
    _UNARY,
    FastMath,
    std("negf"),
    on_terms=float_terms.exactly(floats.negated),
)
# The old names were documented and folded as propagating NaN, though their conversion to LLVM did not always do so.
_choice("arith.maximumf", maximum, Former("arith.maxf", 17))
_choice("arith.minimumf", minimum, Former("arith.minf", 17))
declare("arith.maxnumf", native(_ignoring_nan(maximum)), Approximate(EitherZero(), CHOICE), _BINARY, FastMath)
declare("arith.minnumf", native(_ignoring_nan(minimum)), Approximate(EitherZero(), CHOICE), _BINARY, FastMath)
declare("arith.maximumnumf", native(_ignoring_nan(maximum)), CHOOSES, _BINARY, FastMath)
declare("arith.minimumnumf", native(_ignoring_nan(minimum)), CHOOSES, _BINARY, FastMath)
declare("arith.flush_denormals", _flushed, CHOOSES, _UNARY, FastMath)
declare(
    "arith.cmpf",
    cmpf,
    Exact(Variation(compares=True)),
    _WITH_BOOLEAN,
    FloatComparison,
    std("cmpf"),
    syntax=CMPF,
    on_terms=float_terms.comparison(lambda op: FloatComparison.of(op).predicate),
)
