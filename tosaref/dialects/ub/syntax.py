"""Custom syntax of the ub dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import DialectAttribute, Operation, Type
from tosaref.text.legacy_syntax import syntax
from tosaref.text.parser import Parser


@syntax("ub.poison")
def _poison(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["value"] = DialectAttribute("ub.poison")
    p.attribute_dict(op.attributes)
    if p.accept("<"):
        op.attributes["value"] = p.attribute()
        p.expect(">")
    p.expect(":")
    return (p.type(),)


@syntax("ub.unreachable")
def _unreachable(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    return ()
