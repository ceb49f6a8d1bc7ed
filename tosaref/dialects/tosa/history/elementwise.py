"""Old spellings and meanings of TOSA's elementwise operators, reductions and type conversions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosaref.dialects.tosa.history.rewrites import (
    LAST_BEFORE_1_0,
    LAST_OF_0_22,
    LAST_OF_0_23,
    LAST_OF_0_30,
    LAST_OF_1_0,
    PLAIN_LISTS,
    QUOTED_ENUMS,
    has_form,
    meaning,
    retired,
    take_integers,
    take_zero_points,
    tensor_constant,
    with_operands,
)
from tosaref.dialects.tosa.signatures import same_width
from tosaref.ir import (
    F32,
    I8,
    I16,
    I32,
    DialectAttribute,
    Evidence,
    FloatType,
    Former,
    IllegalError,
    IntegerType,
    Number,
    Operation,
    Type,
    Upgrade,
    has_values,
    integer_range,
    storage_of,
)


def _relu(op: Operation, release: int) -> None:
    """RELUN is a clamp from 0."""
    if op.spelled == "tosa.reluN" and "min_val" not in op.attributes:
        op.attributes |= {"min_int": Number(0), "min_fp": Number(0.0, F32)}


def _no_zero_points(op: Operation) -> int | None:
    if len(op.operands) != 1:
        return None
    info = op.attributes.get("quantization_info")
    return LAST_BEFORE_1_0 if info is None else 14 if isinstance(info, dict) else 19


def _negate(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1) or release > LAST_BEFORE_1_0:
        return None
    source, target = op.operands[0].type, op.results[0].type
    if "input1_zp" in op.attributes:
        op.attributes["input_zp"] = op.attributes.pop("input1_zp")
    return with_operands(op, *take_zero_points(op, input_zp=source, output_zp=target))


def _apply_scale(op: Operation, release: int) -> None:
    if "double_round" in op.attributes:
        if not isinstance(double := op.attributes.pop("double_round"), bool):
            raise IllegalError("the attribute 'double_round' must be true or false")
        mode = "DOUBLE_ROUND" if double else "SINGLE_ROUND"
        op.attributes["rounding_mode"] = DialectAttribute("tosa.rounding_mode", mode)


def _wide_shift(op: Operation) -> int | None:
    shift = op.attributes.get("shift")
    return 17 if isinstance(shift, Number) and shift.type == I32 else None


def _mul(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 2) or ("shift" not in op.attributes and release < LAST_BEFORE_1_0):
        return None
    shift = take_integers(op, "shift") if "shift" in op.attributes else [0]
    return with_operands(op, tensor_constant("shift", shift, I8))


def _clamp_limits(op: Operation, release: int) -> None:
    """There were limits for integers and for floats. Those for integers could lie beyond the element type."""
    if not has_form(op, 1) or "min_val" in op.attributes or not {"min_int", "min_fp"} & op.attributes.keys():
        return
    element = storage_of(op.operands[0].type)
    convert: Callable[[Any], int | float]
    if isinstance(element, FloatType):
        suffix, convert = "fp", lambda limit: float(np.float32(limit))
    else:
        low, high = integer_range(element)
        suffix, convert = "int", lambda limit: min(max(limit, low), high)
    limits = {end: op.get(f"{end}_{suffix}") for end in ("min", "max")}
    if not all(isinstance(limit, int | float) for limit in limits.values()):
        raise IllegalError(f"min_{suffix} and max_{suffix} must be numbers")
    for end, limit in limits.items():
        with np.errstate(over="ignore"):
            op.attributes[f"{end}_val"] = Number(convert(limit), element)
        op.attributes.pop(f"{end}_int", None)
        op.attributes.pop(f"{end}_fp", None)


def _typed_limits(op: Operation, release: int) -> None:
    """Since there has been one pair of limits, MLIR wants them in the element type. Here their sign may differ."""
    for name in ("min_val", "max_val") if has_form(op, 1) else ():
        limit, element = op.attributes.get(name), storage_of(op.operands[0].type)
        if isinstance(limit, Number) and has_values(limit.type) and not same_width(limit.type, element):
            raise IllegalError(f"the attribute '{name}' must have type {element}, not {limit.type}")


def _rescale_zero_point(op: Operation, side: str, type_: Type) -> Operation:
    """Before there were attributes for it, an unsigned element type made a side unsigned."""
    element = storage_of(type_)
    if not isinstance(element, IntegerType):
        raise IllegalError(f"the {side} must have integer elements, not {element}")
    unsigned = op.attributes[f"{side}_unsigned"] = element.sign == "u" or op.attributes.get(f"{side}_unsigned") is True
    numbers = take_integers(op, f"{side}_zp")
    if unsigned and element.sign != "u":
        half = 1 << (element.width - 1)
        numbers = [number - 2 * half if half <= number < 2 * half else number for number in numbers]
    return tensor_constant(f"{side}_zp", numbers, element)


def _rescale(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1) or "multiplier" not in op.attributes:
        return None
    scale32 = op.get("scale32") is True
    if "double_round" in op.attributes:
        mode = "DOUBLE_ROUND" if op.attributes.pop("double_round") is True else "SINGLE_ROUND"
        op.attributes["rounding_mode"] = DialectAttribute("tosa.rounding_mode", mode)
    return with_operands(
        op,
        tensor_constant("multiplier", take_integers(op, "multiplier"), I32 if scale32 else I16),
        tensor_constant("shift", take_integers(op, "shift"), I8),
        _rescale_zero_point(op, "input", op.operands[0].type),
        _rescale_zero_point(op, "output", op.results[0].type),
    )


EXTREME = (meaning("plain_compare", LAST_OF_0_23), QUOTED_ENUMS)
"""Versions 0.22 and 0.23 disagree with themselves on NaN: their table of floating-point behaviour passes it on, and
their pseudocode only compares. MLIR follows the table for CLAMP, and compares for the maxima and minima."""
APPLY_SCALE = (retired("double_round", LAST_BEFORE_1_0), QUOTED_ENUMS, Upgrade(_apply_scale))
ARITHMETIC_SHIFT = (meaning("up_to_31", LAST_OF_0_22),)
CAST = (meaning("any_tie", LAST_BEFORE_1_0), meaning("signed_only", LAST_OF_1_0))
CLAMP = (
    Former("tosa.reluN", 15),
    retired("min_int", LAST_BEFORE_1_0),
    QUOTED_ENUMS,
    Upgrade(_relu),
    Upgrade(_clamp_limits),
    Upgrade(_typed_limits),
)
INTDIV = (Former("tosa.div", 18), Former("tosa.int_div", LAST_BEFORE_1_0))
LOGICAL_SHIFT = (meaning("up_to_31", LAST_BEFORE_1_0),)
MUL = (retired("shift", 19), Evidence(_wide_shift), meaning("as_scale", LAST_OF_0_23), Upgrade(_mul))
NEGATE = (Evidence(_no_zero_points), Upgrade(_negate))
POW = (meaning("any_operands", LAST_BEFORE_1_0),)
REDUCE_PRODUCT = (Former("tosa.reduce_prod", LAST_BEFORE_1_0),)
REDUCE_SUM = (meaning("narrow_sum", LAST_BEFORE_1_0),)
RESCALE = (
    retired("multiplier", LAST_BEFORE_1_0),
    PLAIN_LISTS,
    meaning("any_value", LAST_OF_0_23),
    meaning("quarter_range", LAST_OF_0_30),
    QUOTED_ENUMS,
    Upgrade(_rescale),
)
TABLE = (meaning("any_slope", LAST_OF_0_23),)
