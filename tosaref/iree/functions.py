"""The functions and calls of the util dialect, which become those of func."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.iree import DIALECT
from tosaref.iree.buffer_views import take_as_tensors
from tosaref.iree.ties import read_signature, read_tie
from tosaref.plugin import FUNCTION, TERMINATOR, Operation, Parser, Role, Symbol, Syntax, Type, Upgrade, read_function


def _read_function(p: Parser, op: Operation) -> Sequence[Type]:
    return read_function(p, op, lambda names, types: read_tie(p, names, types)[1])


def _read_call(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["callee"] = Symbol(p.symbol())
    op.operands = p.listed(p.operand)
    p.attribute_dict(op.attributes)
    results = read_signature(p, op, op.operands)[1]
    op.attributes.pop("tied_operands", None)  # As for the function: a tie changes no value.
    return results


DIALECT.synonym(
    "util.func",
    "func.func",
    syntax=Syntax(_read_function, FUNCTION.write),
    history=[Upgrade(take_as_tensors)],
)
DIALECT.synonym("util.call", "func.call", syntax=Syntax(_read_call))
DIALECT.synonym("util.return", "func.return", Role.YIELD, syntax=TERMINATOR)
