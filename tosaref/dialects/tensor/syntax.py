"""The custom syntax of the tensor dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.common.syntax import closing_signature, closing_type, read_flags, second_type, window
from tosaref.dialects.func.syntax import read_terminator
from tosaref.ir import DYNAMIC, DenseArray, Number, Operation, Syntax, Type
from tosaref.text.operands import mixed_list, set_segments
from tosaref.text.parser import Parser


def _empty(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.listed(p.operand)
    return [closing_type(p, op)]


def _init_tensor(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = mixed_list(p, op, "static_sizes")
    op.attributes["static_sizes"] = tuple(Number(-1 if size == DYNAMIC else size) for size in op.get("static_sizes"))
    return [closing_type(p, op)]


def _insert(p: Parser, op: Operation) -> Sequence[Type]:
    scalar = p.operand()
    p.expect("into")
    op.operands = [scalar, p.operand(), *p.listed(p.operand, "[]")]
    return [closing_type(p, op, op.operands[1])]


def _insert_slice(p: Parser, op: Operation) -> Sequence[Type]:
    source = p.operand()
    p.expect("into")
    set_segments(op, [source], [p.operand()], *window(p, op))
    destination = second_type(p, op, "into")
    p.declare(op, [op.operands[1]], [destination])
    return [destination] if op.name == "tensor.insert_slice" else []


def _pad(p: Parser, op: Operation) -> Sequence[Type]:
    groups = [[p.operand()]]
    read_flags(p, op, "nofold")
    for side in ("low", "high"):
        p.expect(side)
        groups.append(mixed_list(p, op, f"static_{side}"))
    if op.name == "linalg.pad_tensor":
        groups.append([p.operand()] if p.accept("into") else [])
    set_segments(op, *groups)
    op.regions = [p.region()]
    return [second_type(p, op)]


def _concat(p: Parser, op: Operation) -> Sequence[Type]:
    p.expect("dim", "(")
    op.attributes["dim"] = Number(p.integer())
    p.expect(")")
    op.operands = p.operands()
    return closing_signature(p, op)


def _splat(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand(), *(p.listed(p.operand, "[]") if p.peek("[") else ())]
    return [closing_type(p, op)]


def _from_elements(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    return [closing_type(p, op)]


def _generate(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    op.regions = [p.region()]
    return [closing_type(p, op)]


def _gather_or_scatter(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    if op.name == "tensor.scatter":
        p.expect("into")
        op.operands.append(p.operand())
    op.operands += p.listed(p.operand, "[]")
    name = f"{op.name.removeprefix('tensor.')}_dims"
    p.expect(name, "(")
    op.attributes[name] = DenseArray(tuple(p.listed(p.integer, "[]")))
    p.expect(")")
    read_flags(p, op, "unique")
    return closing_signature(p, op)


YIELD = Syntax(read_terminator)
EMPTY = Syntax(_empty)
INIT_TENSOR = Syntax(_init_tensor)
INSERT = Syntax(_insert)
INSERT_SLICE = Syntax(_insert_slice)
PAD = Syntax(_pad)
CONCAT = Syntax(_concat)
SPLAT = Syntax(_splat)
FROM_ELEMENTS = Syntax(_from_elements)
GENERATE = Syntax(_generate)
GATHER_OR_SCATTER = Syntax(_gather_or_scatter)
