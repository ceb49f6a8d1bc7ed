"""arith's operations on floats."""

from __future__ import annotations

import operator

import numpy as np

from tosaref.dialects.arith.poison import Condition, anywhere, elementwise
from tosaref.dialects.arith.rounding import Mode
from tosaref.dialects.arith.signatures import BOOLEAN, FLOAT, case, flags, signature, uniform
from tosaref.dialects.legacy import operation
from tosaref.ir import Array, Operation, UnsupportedError, element_of
from tosaref.runtime import Kernel, Machine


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


FLOAT_OPERATIONS: dict[str, Kernel] = {
    # NumPy and ml_dtypes compute types narrower than f32 in f32. It has more than twice their precision, so for these
    # operations the second rounding changes nothing.
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.remf": np.fmod,
    "arith.negf": operator.neg,
    "arith.maximumf": maximum,
    "arith.minimumf": minimum,
    "arith.maxnumf": _ignoring_nan(maximum),
    "arith.minnumf": _ignoring_nan(minimum),
}
"""Each takes and gives arrays of the operation's own dtype."""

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
"""In the order of their numbers."""

_EXCLUDED = {"nnan": ("NaN", np.isnan), "ninf": ("an infinity", np.isinf)}
_UNARY, _BINARY, _WITH_BOOLEAN = uniform(FLOAT, 1), uniform(FLOAT, 2), signature([FLOAT, FLOAT], [BOOLEAN])


def fastmath_poisons(op: Operation) -> list[Condition]:
    """`nnan` and `ninf` make poison of an operand or result that they exclude. The other flags only give latitude."""
    present, values = flags(op, "fastmath"), (op.results[0], *op.operands)
    floats = [position for position, value in enumerate(values) if FLOAT.holds(element_of(value.type))]
    return [
        Condition(f"{noun} despite {flag}", _in_any(test, floats))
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


def rounding_mode(op: Operation) -> Mode:
    return Mode(case(op, "roundingmode", len(Mode))) if "roundingmode" in op.attributes else Mode.TO_NEAREST_EVEN


def expect_default_rounding(op: Operation) -> None:
    if (mode := rounding_mode(op)) is not Mode.TO_NEAREST_EVEN:
        raise UnsupportedError(f"tosaref has the rounding mode {mode.name.lower()} only in conversions")


def _verify_arithmetic(op: Operation, machine: Machine) -> None:
    (_UNARY if op.name == "arith.negf" else _BINARY)(op, machine)
    expect_default_rounding(op)


@operation(*FLOAT_OPERATIONS, verify=_verify_arithmetic, lanewise=True)
def arithmetic(op: Operation, machine: Machine) -> Kernel:
    return elementwise(op, machine, FLOAT_OPERATIONS[op.name], fastmath_poisons(op))


def _verify_cmpf(op: Operation, machine: Machine) -> None:
    _WITH_BOOLEAN(op, machine)
    case(op, "predicate", len(PREDICATES))


@operation("arith.cmpf", verify=_verify_cmpf, lanewise=True)
def cmpf(op: Operation, machine: Machine) -> Kernel:
    return elementwise(op, machine, list(PREDICATES.values())[op.get("predicate")], fastmath_poisons(op))
