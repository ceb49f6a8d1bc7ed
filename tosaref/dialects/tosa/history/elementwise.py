"""Old spellings and meanings of TOSA's elementwise operators, reductions and type conversions."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.tosa.history.rewrites import (
    LAST_BEFORE_1_0,
    clamp_limits,
    has_form,
    quoted_enums,
    take_integers,
    take_zero_points,
    tensor_constant,
    with_operands,
)
from tosaref.ir import F32, Attribute, DialectAttribute, IllegalError, Number, Operation, storage_of
from tosaref.ir.legacy_history import evidence, renamed, upgrade

LAST_OF_0_22, LAST_OF_0_23, LAST_OF_0_30 = 13, 14, 15

_EXTREMES = ("tosa.maximum", "tosa.minimum", "tosa.reduce_max", "tosa.reduce_min", "tosa.max_pool2d")

_MEANINGS: dict[str, list[tuple[int, str, Attribute]]] = {
    **{name: [(LAST_OF_0_23, "plain_compare", True)] for name in _EXTREMES},
    "tosa.arithmetic_right_shift": [(LAST_OF_0_22, "up_to_31", True)],
    "tosa.logical_left_shift": [(LAST_BEFORE_1_0, "up_to_31", True)],
    "tosa.logical_right_shift": [(LAST_BEFORE_1_0, "up_to_31", True)],
    "tosa.pow": [(LAST_BEFORE_1_0, "any_operands", True)],
    "tosa.table": [(LAST_OF_0_23, "any_slope", True)],
    "tosa.cast": [(LAST_BEFORE_1_0, "any_tie", True)],
    "tosa.mul": [(LAST_OF_0_23, "as_scale", True)],
    "tosa.rescale": [(LAST_OF_0_23, "scale_bound", "RESULT"), (LAST_OF_0_30, "scale_bound", "QUARTER")],
}
"""The last release with an older meaning, and the attribute that asks for it. The first entry that applies wins.

Versions 0.22 and 0.23 disagree with themselves on NaN: their table of floating-point behaviour passes it on, and their
pseudocode only compares. MLIR follows the table for CLAMP, which so needs no entry, and compares for the `_EXTREMES`.
"""

renamed(15, {"tosa.reluN": "tosa.clamp"})
renamed(18, {"tosa.div": "tosa.intdiv"})
renamed(LAST_BEFORE_1_0, {"tosa.int_div": "tosa.intdiv", "tosa.reduce_prod": "tosa.reduce_product"})

upgrade("tosa.maximum", "tosa.minimum", "tosa.reduce_min", "tosa.apply_scale")(quoted_enums)


@upgrade(*_MEANINGS, first=True)
def _older_meaning(op: Operation, release: int) -> None:
    for last, name, value in _MEANINGS[op.name]:
        if release <= last:
            op.attributes.setdefault(name, value)


@upgrade("tosa.reduce_sum")
def _narrow_sum(op: Operation, release: int) -> None:
    """Before version 1.0, the accumulator has the elements' type."""
    if release <= LAST_BEFORE_1_0:
        op.older |= {"narrow_sum"}


@upgrade("tosa.clamp")
def _relu(op: Operation, release: int) -> None:
    """RELUN is a clamp from 0."""
    if op.spelled == "tosa.reluN":
        op.attributes |= {"min_int": Number(0), "min_fp": Number(0.0, F32)}
        clamp_limits(op, release)


@evidence("tosa.negate")
def _no_zero_points(op: Operation) -> int | None:
    if len(op.operands) != 1:
        return None
    info = op.attributes.get("quantization_info")
    return LAST_BEFORE_1_0 if info is None else 14 if isinstance(info, dict) else 19


@upgrade("tosa.negate")
def _negate(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1) or release > LAST_BEFORE_1_0:
        return None
    source, target = op.operands[0].type, op.results[0].type
    constants = take_zero_points(op, input_zp=source, output_zp=target)
    for position, (name, type_) in enumerate((("input1_zp", source), ("output_zp", target))):
        if name in op.attributes:
            constants[position] = tensor_constant(name, take_integers(op, name), storage_of(type_))
    return with_operands(op, *constants)


@evidence("tosa.apply_scale")
def _double_round(op: Operation) -> int | None:
    return LAST_BEFORE_1_0 if "double_round" in op.attributes else None


@upgrade("tosa.apply_scale")
def _apply_scale(op: Operation, release: int) -> None:
    if "double_round" in op.attributes:
        if not isinstance(double := op.attributes.pop("double_round"), bool):
            raise IllegalError("the attribute 'double_round' must be true or false")
        mode = "DOUBLE_ROUND" if double else "SINGLE_ROUND"
        op.attributes["rounding_mode"] = DialectAttribute("tosa.rounding_mode", mode)
