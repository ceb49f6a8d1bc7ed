"""Custom syntax of the globals of the ml_program dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import Operation, Symbol, Syntax, Type, Unit
from tosaref.text.parser import Parser


def _type(p: Parser, op: Operation) -> Type:
    """`: type`, with attributes on either side."""
    p.attribute_dict(op.attributes)
    p.expect(":")
    type_ = p.type()
    p.attribute_dict(op.attributes)
    return type_


def _global(p: Parser, op: Operation) -> Sequence[Type]:
    if visibility := next(filter(p.accept, ("private", "public", "nested")), None):
        op.attributes["sym_visibility"] = visibility
    if p.accept("mutable"):
        op.attributes["is_mutable"] = Unit()
    op.attributes["sym_name"] = p.symbol()
    if p.accept("("):
        op.attributes["value"] = p.attribute()
        if p.accept(":"):
            p.type()  # That of `#ml_program.extern`, which says nothing more than the global's own.
        p.expect(")")
    op.attributes["type"] = _type(p, op)
    return ()


def _load(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["global"] = Symbol(p.symbol())
    return [_type(p, op)]


def _store(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["global"] = Symbol(p.symbol())
    p.expect("=")
    op.operands = [p.operand()]
    p.declare(op, op.operands, [_type(p, op)])
    return ()


GLOBAL = Syntax(_global)
LOAD = Syntax(_load)
STORE = Syntax(_store)
