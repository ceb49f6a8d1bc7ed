"""Results that are tied to an operand, whose storage they take over: `%a`, or `%a as type`."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.iree.shapes import read_sizes
from tosaref.plugin import INDEX, Number, Operation, Parser, Type, Value

UNTIED = -1


def read_tie(p: Parser, names: Sequence[str], types: Sequence[Type]) -> tuple[int, Type]:
    """One result: the position of its operand among these, and its type."""
    if not p.peek("%"):
        return UNTIED, p.type()
    start = p.pos
    name = p.argument().name + (f"#{p.integer()}" if p.accept("#") else "")
    if name not in names:
        p.fail(f"a result is tied to {name}, which is not an operand", start)
    return names.index(name), p.type() if p.accept("as") else types[names.index(name)]


def read_signature(p: Parser, op: Operation, operands: Sequence[Value]) -> tuple[list[Value], list[Type], list[Value]]:
    """`: (types) -> results`. Gives the operands' dynamic sizes, the results' types, and their dynamic sizes."""
    p.expect(":")
    given = p.listed(lambda: (p.type(), read_sizes(p)))
    names, types = [value.name for value in operands], [type_ for type_, _ in given]
    p.declare(op, operands, types)
    p.expect("->")

    def result() -> tuple[int, Type, list[Value]]:
        return *read_tie(p, names, types), read_sizes(p)

    results = p.listed(result) if p.peek("(") else [result()]
    if any(tie != UNTIED for tie, _, _ in results):
        op.attributes["tied_operands"] = tuple(Number(tie, INDEX) for tie, _, _ in results)
    return (
        [size for _, sizes in given for size in sizes],
        [type_ for _, type_, _ in results],
        [size for _, _, sizes in results for size in sizes],
    )
