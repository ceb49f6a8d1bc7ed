"""Holds an operation to its operator's table of types and its `ERROR_IF` rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tosaref.dialects.tosa.constants import literal_of
from tosaref.dialects.tosa.context import error_if, evaluating, lenient, since_1_1
from tosaref.dialects.tosa.folding import fixed_value
from tosaref.dialects.tosa.operator import Operator
from tosaref.dialects.tosa.shapes import Operand, spelled
from tosaref.dialects.tosa.signatures import FLOATS, FP8, MX, ROUNDING
from tosaref.ir import (
    FloatType,
    IllegalError,
    Operation,
    QuantizedType,
    Shape,
    ShapeType,
    TensorType,
    Type,
    UnsupportedError,
    Value,
    element_of,
    shape_of,
    shapes_agree,
    storage_of,
)
from tosaref.ir.types import MxInt8Type
from tosaref.runtime import Machine, expect_counts

MAX_RANK = 6
"""Of level 8K. Arm's conformance tests hold a higher rank to be an error."""


_COMMON_FLOATS = {*FLOATS, *FP8, "f64"}


def verify(operator: Operator, op: Operation, machine: Machine) -> None:
    signature = operator.signature
    expect_counts(op, None if signature.variadic else len(signature.operands), len(signature.results))
    error_if(len(op.operands) < len(signature.operands), f"needs at least {len(signature.operands)} operand(s)")
    with evaluating(machine, op, running=False):
        if operator.since == "1.1":
            since_1_1(f"the operator {operator.name}")
        keywords = operator.keywords(op)
        _check_types(operator, op, keywords)
        _check_formats(operator, op)
        result_shapes(op, operator.applied(operator.rules, keywords), static_operands(operator, op))
        for value in (*op.operands, *op.results):
            check_tensor(value.type)


def needs(operator: Operator, op: Operation) -> set[str]:
    """The profiles and extensions that the types, modes and run-time operands of a verified operation call for.

    It holds `NO_PROFILE` if the specification has no row for the types.
    """
    dynamic = any(
        slot.constant and not _is_fixed(value) for slot, value in zip(operator.signature.operands, op.operands)
    )
    keywords = operator.keywords(op)
    extensions = (ROUNDING.get(keywords.get("rounding_mode", "")), "EXT-DYNAMIC" if dynamic else None)
    return {_check_types(operator, op, keywords), *filter(None, extensions)}


def _is_fixed(value: Value) -> bool:
    """What a shape operator gives is resolved at compile time too ("Tensor Definitions")."""
    owner = value.owner
    return owner is not None and (
        literal_of(value) is not None or (isinstance(value.type, ShapeType) and isinstance(owner.spec, Operator))
    )


def _check_types(operator: Operator, op: Operation, keywords: dict[str, Any]) -> str:
    results = ["the result"] if len(op.results) == 1 else [f"result {n}" for n in range(len(op.results))]
    return operator.signature.check(
        [*operator.operand_names(len(op.operands)), *results],
        [value.type for value in (*op.operands, *op.results)],
        {name: keywords[name] for name in operator.signature.attributes},
    )


def _check_formats(operator: Operator, op: Operation) -> None:
    """Outside its table, an operator computes only on the common floats, and moves those and the MX types."""
    for value in (*op.operands, *op.results):
        element = storage_of(value.type)
        if isinstance(element, (FloatType, MxInt8Type)) and (name := str(element)) not in _COMMON_FLOATS:
            listed = any(name in row for row in operator.signature.rows)
            if not listed and not (operator.moves and name in MX):
                raise UnsupportedError(f"tosaref cannot run this operation on {element}")


def check_tensor(type_: Type) -> None:
    """Note what MLIR's tensor types can say and TOSA's cannot."""
    if not isinstance(type_, TensorType):
        return
    if type_.shape is None or None in type_.shape:
        lenient("dynamic sizes")
    if type_.shape and len(type_.shape) > MAX_RANK:
        lenient(f"tensors of rank above {MAX_RANK}")
    if type_.shape and 0 in type_.shape:
        lenient("tensors with no elements")
    if isinstance(element_of(type_), QuantizedType):
        lenient("quantized element types")


def static_operands(operator: Operator, op: Operation) -> list[Operand]:
    return [
        Operand(name, shape_of(value.type), storage_of(value.type), fixed_value(value))
        for name, value in zip(operator.operand_names(len(op.operands)), op.operands)
    ]


def result_shapes(op: Operation, rules: Callable[..., Any], operands: Sequence[Operand]) -> Sequence[Shape | None]:
    """Apply the rules, and hold the result types to the shapes that they give."""
    shapes: Sequence[Shape | None] = [rules(*operands)] if len(op.results) == 1 else rules(*operands)
    for result, shape in zip(op.results, shapes):
        if not shapes_agree(shape, shape_of(result.type)):
            given = ", ".join(f"{operand.name} {spelled(operand.shape)}" for operand in operands)
            raise IllegalError(
                f"the result type is {result.type}, but the result has shape {spelled(shape)}"
                + (f" (from {given})" if given else "")
            )
    return shapes
