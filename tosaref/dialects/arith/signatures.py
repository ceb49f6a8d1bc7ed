"""The type rules that elementwise operations share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tosaref.ir import (
    I1,
    FloatType,
    IllegalError,
    IndexType,
    IntegerType,
    MemRefType,
    Operation,
    ShapedType,
    ShapeType,
    Type,
    Value,
    Verify,
    element_of,
    shape_of,
    shapes_agree,
)
from tosaref.runtime import Machine, expect_counts


class Kind(NamedTuple):
    """A set of element types."""

    noun: str
    holds: Callable[[Type], bool]


FLOAT = Kind("floats", lambda element: isinstance(element, FloatType))
FIXED = Kind("signless integers", lambda element: isinstance(element, IntegerType) and not element.sign)
INTEGER = Kind("signless integers or indices", lambda element: FIXED.holds(element) or isinstance(element, IndexType))
BOOLEAN = Kind("i1", lambda element: element == I1)


def expect_same_shape(values: Sequence[Value]) -> None:
    """All are scalars, or all vectors or all tensors that can have one shape."""
    for position, value in enumerate(values):
        a = value.type
        if isinstance(a, MemRefType | ShapeType):
            raise IllegalError(f"works on scalars, vectors and tensors, not on {a}")
        for other in values[:position]:
            b = other.type
            shaped = isinstance(a, ShapedType) or isinstance(b, ShapedType)
            if shaped and (type(a) is not type(b) or not shapes_agree(shape_of(a), shape_of(b))):
                raise IllegalError(f"operands and results must have one shape, but there are {b} and {a}")


def expect_same_element(values: Sequence[Value]) -> None:
    for value in values[1:]:
        if element_of(value.type) != element_of(values[0].type):
            raise IllegalError(f"needs one element type, but there are {values[0].type} and {value.type}")


def signature(operands: Sequence[Kind], results: Sequence[Kind], tied: bool = True) -> Verify:
    """The rules of an elementwise operation. If `tied`, the values of the first one's kind have one element type."""
    kinds = (*operands, *results)

    def verify(op: Operation, machine: Machine) -> None:
        expect_counts(op, len(operands), len(results))
        values = (*op.operands, *op.results)
        for position, (value, kind) in enumerate(zip(values, kinds)):
            if not kind.holds(element_of(value.type)):
                role = "takes" if position < len(operands) else "gives"
                raise IllegalError(f"{role} {kind.noun}, not {value.type}")
        expect_same_shape(values)
        if tied:
            expect_same_element([value for value, kind in zip(values, kinds) if kind is kinds[0]])

    return verify


def uniform(kind: Kind, arity: int) -> Verify:
    """The rules of an operation whose operands and result have one type."""
    return signature([kind] * arity, [kind])
