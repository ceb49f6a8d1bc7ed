"""The latitude that IREE takes with floats: it fuses multiply-adds, and expands math functions into polynomials.

Those are MLIR's expansions, which hold on part of each function's domain. Elsewhere a dispatch may give anything.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tosaref.iree import DIALECT
from tosaref.plugin import (
    MOVES,
    Attributes,
    DialectAttribute,
    Kernel,
    Machine,
    Operation,
    Value,
    bit_width,
    data_of,
    element_of,
    expect,
    expect_types,
    rearranged,
)

_GUARD = "iree.where_approximated"
_NORMAL = 2.0**-126
_FUSED = ("arith.mulf", "arith.addf", "arith.subf")


def _is_not_subnormal(x: Any) -> Any:
    return (abs(x) >= _NORMAL) | (x == 0)


def _has_no_subnormal_exponential(x: Any) -> Any:
    return (x >= -87) | (x <= -104)


def _up_to(limit: float) -> Callable[[Any], Any]:
    return lambda x: abs(x) <= limit


_DOMAINS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("math.log", "math.log2", "math.log1p", "math.cbrt"), _is_not_subnormal),
    **dict.fromkeys(("math.tanh", "math.erf", "math.atan", "math.asin", "math.acos"), _is_not_subnormal),
    **dict.fromkeys(("math.sinh", "math.cosh", "math.expm1", "math.exp2"), _up_to(87)),
    **dict.fromkeys(("math.asinh", "math.acosh", "math.atanh"), _up_to(10)),
    **dict.fromkeys(("math.sin", "math.cos"), _up_to(1000)),
    "math.tan": _up_to(1.5),
    "math.exp": _has_no_subnormal_exponential,
    "math.atan2": lambda y, x: (np.minimum(abs(y), abs(x)) >= _NORMAL) & np.isfinite(x + y),
    "math.powf": lambda x, y: (x >= _NORMAL) & (abs(y * np.log(x)) <= 87),
}
"""A NaN is in none of them."""


def grant_latitude(function: Operation) -> None:
    """Edit the function that others are held to."""
    for block in [block for op in function.walk() for region in op.regions for block in region]:
        block.operations = [new for old in block.operations for new in _granted(old)]


def _granted(op: Operation) -> list[Operation]:
    if op.name in _FUSED:
        _flag(op, "contract")
    if op.name not in _DOMAINS or len(op.results) != 1:
        return [op]
    [result] = op.results
    # Narrower types are computed in f32, and rounded once.
    if bit_width(element_of(result.type)) >= 32:
        _flag(op, "afn")
    op.results = [Value(result.type, result.name, op)]
    guard = Operation(_GUARD, [*op.results, *op.operands], [result], {"function": op.name}, location=op.location)
    guard.old_name, result.owner = op.name, guard
    return [op, guard]


def _flag(op: Operation, flag: str) -> None:
    old = op.attributes.get("fastmath")
    flags = old.body if isinstance(old, DialectAttribute) and old.body != "none" else None
    op.attributes["fastmath"] = DialectAttribute("arith.fastmath", f"{flags},{flag}" if flags else flag)


class Guard(Attributes):
    function: str


def _verify_guard(op: Operation, machine: Machine) -> None:
    name = Guard.of(op).function
    expect(name in _DOMAINS and len(op.operands) == 1 + _DOMAINS[name].__code__.co_argcount, "needs a math function")
    expect_types(op.results, [op.operands[0].type], "its result")


@DIALECT.operation(_GUARD, effect=MOVES, attributes=Guard, verify=_verify_guard, lanewise=True)
def _guard(op: Operation, machine: Machine) -> Kernel:
    """Takes a function's result and operands, and gives poison where the operands are outside its domain."""
    domain = _DOMAINS[Guard.of(op).function]
    poison = machine.borrow(op, "ub.poison", [], element_of(op.results[0].type))

    def run(result: Any, *operands: Any) -> Any:
        inside = domain(*(data_of(operand).astype(np.float64) for operand in operands))
        return result if np.all(inside) else rearranged(lambda a, b: np.where(inside, a, b), result, poison())

    return run
