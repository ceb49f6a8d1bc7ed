"""An operation's own attributes, which release 24 writes outside the attribute dictionary."""

from __future__ import annotations

from collections.abc import Callable

from tosaref.ir import Attribute, Number, Operation, Unit
from tosaref.text.parser import Parser
from tosaref.text.scanner import token


def _integer(p: Parser) -> Attribute:
    """It has no type of its own: a colon after it belongs to the operation."""
    return Number(p.integer())


_CLAUSES: dict[str, Callable[[Parser], Attribute]] = {
    **dict.fromkeys(("alignment", "reduction_dim"), _integer),
    **dict.fromkeys(("nontemporal", "invariant", "inclusive", "offsets", "sizes", "strides"), Parser.attribute),
}
_CLAUSE = token(rf"(?:{'|'.join(_CLAUSES)})(?=\s*[=(])")


def read_attributes(p: Parser, op: Operation) -> None:
    """Any of `name = value`, `name(value)`, `<name = value, ...>` and `<{...}>`, and then an optional `{...}`."""

    def entry() -> None:
        if p.peek("{"):
            p.attribute_dict(op.attributes)
        else:
            name = p.word()
            op.attributes[name] = p.attribute() if p.accept("=") else Unit()

    while name := p.take(_CLAUSE):
        bracketed = p.accept("(")
        if not bracketed:
            p.expect("=")
        op.attributes[name] = _CLAUSES[name](p)
        if bracketed:
            p.expect(")")
        p.accept(",")
    if p.peek("<"):
        p.listed(entry, "<>")
    p.attribute_dict(op.attributes)
