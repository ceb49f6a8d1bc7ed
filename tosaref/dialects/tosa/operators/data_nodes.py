"""Data nodes, and the constant of the chapter on shape operators."""

from __future__ import annotations

from tosaref.dialects.tosa import measures, syntax, uses
from tosaref.dialects.tosa.context import error_if
from tosaref.dialects.tosa.history import layout as history
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import same_shape
from tosaref.dialects.tosa.signatures import EITHER, INT4, INT16, MOVABLE, MX, WIDE, added_in_1_1, same_width
from tosaref.ir import (
    MOVES,
    Array,
    Dense,
    Shape,
    Type,
    has_values,
    shape_of,
    shapes_agree,
    static_shape,
    storage_of,
)
from tosaref.runtime.stacking import by_reshaping

TYPES = MOVABLE | WIDE | {"i4": INT4, "i8": EITHER, "i16": EITHER, "i32": EITHER, "i48": INT16}


def _constant_rules(*, values: Dense, out: Type, declared: Type) -> Shape | None:
    shape, wanted = static_shape(values.type), shape_of(declared)
    disagree = f"the value has type {values.type}, but the result has type {declared}"
    error_if(shape is None or not shapes_agree(shape, wanted), f"{disagree}: their shapes differ")
    alike = has_values(values.type) and same_width(storage_of(values.type), out)
    error_if(not alike, f"{disagree}: their element types differ")
    return shape


def _shape_rules(*, values: Dense, out: Type, declared: Type) -> Shape | None:
    # MLIR takes a value of one element for the shape of rank 0.
    if shape_of(declared) == (0,) and shape_of(values.type) == (1,):
        return (0,)
    return _constant_rules(values=values, out=out, declared=declared)


@operator(
    "tosa.const",
    "-> T",
    TYPES | added_in_1_1(MX),
    _constant_rules,
    effect=MOVES,
    literal="values",
    syntax=syntax.CONST,
    history=history.CONST,
)
def const(*, values: Dense) -> Array:
    """CONST."""
    return values.array


@operator(
    "tosa.const_shape",
    "-> shape",
    {"": EITHER},
    _shape_rules,
    effect=MOVES,
    literal="values",
    history=history.CONST,
    limits=[measures.shape_entries],
)
def const_shape(*, values: Dense, declared: Type) -> Array:
    """CONST_SHAPE."""
    return values.array[:0] if shape_of(declared) == (0,) else values.array


@operator("tosa.identity", "T -> T", TYPES, same_shape, stacked=by_reshaping, effect=MOVES, operands={0: uses.CARRIED})
def identity(x: Array) -> Array:
    """IDENTITY."""
    return x
