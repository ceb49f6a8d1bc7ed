"""The combining kinds of reductions and contractions, each defined by an operation of arith."""

from __future__ import annotations

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tosaref.dialects.arith.flags import FastMath
from tosaref.ir import I1, Array, Attribute, Attributes, DialectAttribute, FloatType, Operation, Type, dtype_of
from tosaref.ir.types import bit_width
from tosaref.runtime import Kernel, Machine, expect


class Combining(Attributes):
    kind: str


class FlaggedCombining(Combining):
    fastmath: DialectAttribute | None = None


class Kind(NamedTuple):
    operation: str
    neutral: float | str
    """A number, or the "least" or "greatest" one of the type, read as signed."""


INTEGER_KINDS = {
    "add": Kind("arith.addi", 0),
    "mul": Kind("arith.muli", 1),
    "and": Kind("arith.andi", -1),
    "or": Kind("arith.ori", 0),
    "xor": Kind("arith.xori", 0),
    "minui": Kind("arith.minui", -1),
    "maxui": Kind("arith.maxui", 0),
    "minsi": Kind("arith.minsi", "greatest"),
    "maxsi": Kind("arith.maxsi", "least"),
}
FLOAT_KINDS = {
    "add": Kind("arith.addf", -0.0),
    "mul": Kind("arith.mulf", 1.0),
    "minnumf": Kind("arith.minnumf", np.nan),
    "maxnumf": Kind("arith.maxnumf", np.nan),
    "minimumf": Kind("arith.minimumf", "greatest"),
    "maximumf": Kind("arith.maximumf", "least"),
}


def _kinds(element: Type) -> dict[str, Kind]:
    return FLOAT_KINDS if isinstance(element, FloatType) else INTEGER_KINDS


def expect_kind(op: Operation, element: Type) -> None:
    kind = Combining.of(op).kind
    expect(kind in _kinds(element), f"the kind <{kind}> cannot combine elements of {element}")


def combiner(op: Operation, machine: Machine, kind: str, element: Type, fastmath: Attribute | None = None) -> Kernel:
    """Combines two arrays of `element` that broadcast together."""
    extra = {"fastmath": fastmath} if fastmath and isinstance(element, FloatType) else {}
    return machine.borrow(op, _kinds(element)[kind].operation, [element, element], element, **extra)


def neutral(op: Operation, element: Type) -> Array:
    """The element that leaves any other as it is, among those that the flags of `op` allow."""
    kind, promised = Combining.of(op).kind, FastMath.of(op).fastmath
    value: Any = _kinds(element)[kind].neutral
    dtype = dtype_of(element)
    if isinstance(element, FloatType):
        if "nnan" in promised:
            value = {"minnumf": "greatest", "maxnumf": "least"}.get(kind, value)
        top = np.inf if np.isinf(dtype.type(np.inf)) and "ninf" not in promised else float(ml_dtypes.finfo(dtype).max)
        return dtype.type({"least": -top, "greatest": top}.get(value, value))
    half = 2 ** (bit_width(element) - 1)
    value = {"least": -half, "greatest": half - 1}.get(value, value)
    return np.bool_(value) if element == I1 else dtype.type(value % (2 * half) if dtype.kind == "u" else value)
