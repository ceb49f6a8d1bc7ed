"""Custom syntax of the index dialect. Its casts are spelled as arith's are."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.arith.syntax import INTEGER_PREDICATES, read_case
from tosaref.ir import I1, INDEX, DialectAttribute, Operation, Syntax, Type
from tosaref.text.parser import Parser


def _binary(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    return _on_indices(p, op)


def _on_indices(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    p.declare(op, op.operands, [INDEX] * len(op.operands))
    return (INDEX,)


def _cmp(p: Parser, op: Operation) -> Sequence[Type]:
    predicate = INTEGER_PREDICATES[read_case(p, INTEGER_PREDICATES)]
    op.attributes["pred"] = DialectAttribute("index", f"cmp_predicate {predicate}")
    op.operands = p.listed(p.operand)
    p.attribute_dict(op.attributes)
    p.declare(op, op.operands, (INDEX, INDEX))
    return (I1,)


def _constant(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    op.attributes["value"] = p.number(INDEX)
    return (INDEX,)


def _boolean(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    op.attributes["value"] = bool(read_case(p, ("false", "true")))
    return (I1,)


BINARY, SIZEOF, CMP, CONSTANT, BOOLEAN = map(Syntax, (_binary, _on_indices, _cmp, _constant, _boolean))
