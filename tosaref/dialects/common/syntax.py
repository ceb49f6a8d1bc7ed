"""The syntax that tensor, memref and bufferization have in common."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import INDEX, Operation, Syntax, Type, Unit, Value, element_of
from tosaref.text.operands import mixed_list, set_segments
from tosaref.text.parser import Parser
from tosaref.text.properties import read_attributes


def read_flags(p: Parser, op: Operation, *names: str) -> None:
    op.attributes.update({name: Unit() for name in names if p.accept(name)})


def closing_type(p: Parser, op: Operation, *values: Value) -> Type:
    """`{attributes} : type`, which is the type of `values`."""
    read_attributes(p, op)
    p.expect(":")
    type_ = p.type()
    p.declare(op, values, [type_] * len(values))
    return type_


def second_type(p: Parser, op: Operation, keyword: str = "to") -> Type:
    """`{attributes} : type to type`, where the first is that of the first operand."""
    closing_type(p, op, op.operands[0])
    p.expect(keyword)
    return p.type()


def closing_signature(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    p.expect(":")
    signature = p.function_type()
    p.declare(op, op.operands, signature.inputs)
    return signature.results


def window(p: Parser, op: Operation) -> list[list[Value]]:
    return [mixed_list(p, op, name) for name in ("static_offsets", "static_sizes", "static_strides")]


def _extract(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand(), *p.listed(p.operand, "[]")]
    return [element_of(closing_type(p, op, op.operands[0]))]


def _measure(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    op.operands = p.separated(p.operand)
    closing_type(p, op, op.operands[0])
    return [INDEX]


def _cast(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    return [second_type(p, op)]


def _reassociate(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    op.attributes["reassociation"] = tuple(p.listed(p.attribute, "[]"))
    if p.accept("output_shape"):
        op.operands += mixed_list(p, op, "static_output_shape")
    return [second_type(p, op, "into")]


def _reshape(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand(), *p.listed(p.operand)]
    return closing_signature(p, op)


def _extract_slice(p: Parser, op: Operation) -> Sequence[Type]:
    set_segments(op, [p.operand()], *window(p, op))
    return [second_type(p, op)]


EXTRACT = Syntax(_extract)
MEASURE = Syntax(_measure)
CAST = Syntax(_cast)
REASSOCIATE = Syntax(_reassociate)
RESHAPE = Syntax(_reshape)
EXTRACT_SLICE = Syntax(_extract_slice)
