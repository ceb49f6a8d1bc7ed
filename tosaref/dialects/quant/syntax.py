"""Custom syntax of the quant dialect's casts."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import Operation, Syntax, Type
from tosaref.text.parser import Parser


def _cast(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    p.attribute_dict(op.attributes)
    p.expect(":")
    p.declare(op, op.operands, [p.type()])
    p.expect("to")
    return (p.type(),)


CAST = Syntax(_cast)
