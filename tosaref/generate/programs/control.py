"""Control flow and variables."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.generate.programs.builder import WITH_AXES, Builder, Family, splat_of
from tosaref.generate.programs.elements import FLOATS, INTEGERS, VERSION_1
from tosaref.generate.programs.graphs import Node, Subgraph, Tensor
from tosaref.ir import F16, F32, I1, I8, I16, I32, Type

_STEPS: dict[Type, tuple[str, ...]] = {
    **dict.fromkeys((I8, I16), ("tosa.bitwise_xor", "tosa.bitwise_and", "tosa.bitwise_or")),
    **dict.fromkeys((I32, *FLOATS), ("tosa.sub", "tosa.add", "tosa.maximum")),
    I1: ("tosa.logical_xor", "tosa.logical_and", "tosa.logical_or"),
}
_CARRIED = (*INTEGERS, I1, *FLOATS)
_MOST_ITERATIONS = 3
_FIRST_WITH_VARIABLE_SYMBOLS = 22


def _like(*values: Tensor) -> tuple[Tensor, ...]:
    return tuple(Tensor(value.shape, value.element) for value in values)


def _step(b: Builder, x: Tensor, y: Tensor) -> Node:
    return Node(b.choices.pick(_STEPS[x.element]), (y, x) if b.choices.boolean() else (x, y), _like(x))


def _branch(b: Builder, inputs: Sequence[Tensor]) -> Subgraph:
    x, y = arguments = _like(*inputs)
    step = _step(b, x, y)
    return Subgraph(arguments, (step,), step.results)


def _cond_if(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    inputs = (x, b.operand(x.element, x.shape))
    condition = b.operand(I1, (1,) * b.choices.integer(0, 2) if b.release >= VERSION_1 and b.daring else ())
    b.add(Node(name, (condition, *inputs), _like(x), regions=(_branch(b, inputs), _branch(b, inputs))))


def _while_loop(b: Builder, name: str, elements: Sequence[Type]) -> None:
    """A constant counts down to 0, so the loop ends."""
    first = b.subject(elements)
    start = splat_of(b.choices.integer(0, _MOST_ITERATIONS), I32, ())
    inputs = (start, first, b.operand(first.element, first.shape))
    tested = _like(*inputs)
    test = Node("tosa.greater", (tested[0], splat_of(0, I32, ())), (Tensor((), I1),))
    counter, x, y = carried = _like(*inputs)
    count, step = Node("tosa.sub", (counter, splat_of(1, I32, ())), _like(counter)), _step(b, x, y)
    body = Subgraph(carried, (count, step), (*count.results, *step.results, y))
    b.add(Node(name, inputs, _like(*inputs), regions=(Subgraph(tested, (test,), test.results), body)))


def _variable(b: Builder, name: str, elements: Sequence[Type]) -> None:
    """A new variable is read, after a write if one is asked for, and perhaps before it too."""
    x = b.subject(elements, WITH_AXES)
    variable = b.constant(x.element, x.shape)
    if name == "tosa.variable_write":
        if b.choices.boolean():
            b.add(Node("tosa.variable_read", (), _like(x), variable=variable))
        b.add(Node(name, (x,), (), variable=variable))
    b.add(Node("tosa.variable_read", (), _like(x), variable=variable))


FAMILIES = {
    "tosa.cond_if": Family(_cond_if, _CARRIED),
    "tosa.while_loop": Family(_while_loop, _CARRIED),
    **dict.fromkeys(
        ("tosa.variable", "tosa.variable_read", "tosa.variable_write"),
        Family(_variable, (I8, F32, F16), since=_FIRST_WITH_VARIABLE_SYMBOLS),
    ),
}
