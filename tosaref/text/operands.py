"""Groups and lists of operands, in the forms that several dialects share."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import DYNAMIC, I32, DenseArray, Operation, Value
from tosaref.text.parser import Parser


def segment_sizes(*groups: Sequence[Value]) -> DenseArray:
    return DenseArray(tuple(map(len, groups)), I32)


def set_segments(op: Operation, *groups: Sequence[Value]) -> None:
    """Make these groups the operands."""
    op.operands = [value for group in groups for value in group]
    op.attributes["operandSegmentSizes"] = segment_sizes(*groups)


def mixed_entries(p: Parser, brackets: str) -> tuple[DenseArray, list[Value]]:
    """`[4, %n]`, as the static entries and the operands."""
    items: list[Value | int] = p.listed(lambda: p.operand() if p.peek("%") else p.integer(), brackets)
    static = DenseArray(tuple(item if isinstance(item, int) else DYNAMIC for item in items))
    return static, [item for item in items if isinstance(item, Value)]


def mixed_list(p: Parser, op: Operation, name: str) -> list[Value]:
    """`[4, %n]`, as the attribute `name`. Gives the operands in it."""
    op.attributes[name], operands = mixed_entries(p, "[]")
    return operands
