"""Finds the tensors that a `for` loop can carry in a private buffer, so that no iteration copies them whole.

An operand whose use is `SOURCE` or `DESTINATION` takes a `MemRef` in place of that tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tosaref.ir import DESTINATION, SOURCE, Block, Operation, Reduces, TensorType, Use, Value


def _carried(loop: Operation) -> Iterable[tuple[Block, Sequence[Value]]]:
    return [(loop.body, loop.body.arguments[1:])]


@dataclass(frozen=True)
class Loop(Reduces):
    """The effect of a `for` loop: its body takes a counter and then the values that its last operands start."""

    totals: Callable[[Operation], Iterable[tuple[Block, Sequence[Value]]]] = _carried
    in_order: bool = True
    fixed_trips: Callable[[Operation], int] = lambda op: 0
    """How often the body runs whatever the operands are, or 0."""


def _use(op: Operation, operand: int) -> Use | None:
    return op.spec.operands.get(operand) if op.spec else None


def updated_in_place(loop: Operation) -> list[int]:
    """The positions of the carried tensors whose old contents nothing can see after an update."""
    return [position for position in range(len(loop.results)) if _is_linear(loop, position)]


def _is_linear(loop: Operation, position: int) -> bool:
    block = loop.body
    value: Value | None = block.arguments[1 + position]
    while value is not None and isinstance(value.type, TensorType) and (uses := _uses(value, block)):
        *reads, (last, operand) = uses
        if any(_use(op, index) is not SOURCE for op, index in reads):
            return False
        if last is block.operations[-1]:
            return operand == position
        value = _updated(last, operand)
    return False


def _uses(value: Value, block: Block) -> list[tuple[Operation, int]]:
    """Each user in order, with the number of its operand. There are none if a nested region uses the value."""
    uses = []
    for op in block.operations:
        if any(value in inner.operands for inner in op.walk() if inner is not op):
            return []
        uses += [(op, index) for index, operand in enumerate(op.operands) if operand is value]
    return uses


def _updated(op: Operation, operand: int) -> Value | None:
    """The result that takes over the buffer of this operand."""
    if _use(op, operand) is DESTINATION and op.results:
        return op.results[0]
    position = operand - (len(op.operands) - len(op.results))
    carries = isinstance(op.effect, Loop) and position >= 0
    return op.results[position] if carries and _is_linear(op, position) else None
