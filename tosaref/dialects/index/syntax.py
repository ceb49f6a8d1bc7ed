"""Custom syntax of the index dialect. Its casts are spelled as arith's are."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.arith.syntax import INTEGER_PREDICATES, read_case
from tosaref.ir import I1, INDEX, DialectAttribute, Operation, Type
from tosaref.text.legacy_syntax import syntax
from tosaref.text.parser import Parser


@syntax("index.*")
def _on_indices(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [] if op.name == "index.sizeof" else p.operands()
    p.attribute_dict(op.attributes)
    p.declare(op, op.operands, [INDEX] * len(op.operands))
    return (INDEX,)


@syntax("index.cmp")
def _cmp(p: Parser, op: Operation) -> Sequence[Type]:
    predicate = INTEGER_PREDICATES[read_case(p, INTEGER_PREDICATES)]
    op.attributes["pred"] = DialectAttribute("index", f"cmp_predicate {predicate}")
    op.operands = p.listed(p.operand)
    p.attribute_dict(op.attributes)
    p.declare(op, op.operands, (INDEX, INDEX))
    return (I1,)


@syntax("index.constant", "index.bool.constant")
def _constant(p: Parser, op: Operation) -> Sequence[Type]:
    boolean = op.name == "index.bool.constant"
    p.attribute_dict(op.attributes)
    op.attributes["value"] = bool(read_case(p, ("false", "true"))) if boolean else p.number(INDEX)
    return (I1 if boolean else INDEX,)
