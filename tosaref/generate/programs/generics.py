"""Elementwise `linalg.generic`, with maps that broadcast and transpose."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.generate.programs.builder import Builder, Family
from tosaref.generate.programs.elements import FLOATS, INTEGERS
from tosaref.generate.programs.graphs import Body, Node, Step, Tensor
from tosaref.ir import FloatType, Type

_INTEGER_STEPS = ("subi", "addi", "muli", "andi", "ori", "xori")
_FLOAT_STEPS = ("subf", "addf", "mulf")
_MOST_PARTNERS = 2


def _elementwise(b: Builder, name: str, elements: Sequence[Type]) -> None:
    first = b.subject(elements)
    rank = len(first.shape)
    maps = [tuple(range(rank)), *(_map(b, rank) for _ in range(b.choices.integer(1, _MOST_PARTNERS)))]
    shapes = [tuple(1 if loop is None else first.shape[loop] for loop in loops) for loops in maps[1:]]
    inputs = [first, *(b.operand(first.element, shape) for shape in shapes)]
    names = _FLOAT_STEPS if isinstance(first.element, FloatType) else _INTEGER_STEPS
    steps, latest = [], 0
    for position in range(1, len(inputs)):
        operands = (position, latest) if b.choices.boolean() else (latest, position)
        steps.append(Step(f"arith.{b.choices.pick(names)}", operands))
        latest = len(inputs) + len(steps) - 1
    b.add(Node(name, tuple(inputs), (Tensor(first.shape, first.element),), body=Body(tuple(maps), tuple(steps))))


def _map(b: Builder, rank: int) -> tuple[int | None, ...]:
    """Each loop is followed, left out, or replaced by index 0 of an axis of size 1."""
    loops = [entry for loop in range(rank) for entry in b.choices.pick(((loop,), (), (None,)))]
    if len(loops) > 1 and b.choices.boolean():
        return tuple(loops.pop(b.choices.integer(0, len(loops) - 1)) for _ in range(len(loops)))
    return tuple(loops)


FAMILIES = {"linalg.generic": Family(_elementwise, (*INTEGERS, *FLOATS))}
