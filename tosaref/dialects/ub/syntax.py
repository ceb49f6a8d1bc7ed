"""Custom syntax of the ub dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import DialectAttribute, Operation, Syntax, Type
from tosaref.text.parser import Parser


def _poison(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["value"] = DialectAttribute("ub.poison")
    p.attribute_dict(op.attributes)
    if p.accept("<"):
        op.attributes["value"] = p.attribute()
        p.expect(">")
    p.expect(":")
    return (p.type(),)


def _unreachable(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    return ()


POISON, UNREACHABLE = Syntax(_poison), Syntax(_unreachable)
