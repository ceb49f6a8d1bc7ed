"""Types that come with their dynamic sizes, as in `tensor<?x4xf32>{%n}`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tosaref.plugin import (
    INDEX,
    Machine,
    Operation,
    Parser,
    Type,
    UnpredictableError,
    Value,
    expect,
    shape_of,
)


def read_sizes(p: Parser) -> list[Value]:
    """An optional `{%a, %b}`. A brace that no value follows opens something else."""
    start = p.pos
    follows = p.accept("{") and p.peek("%")
    p.seek(start)
    return p.listed(p.operand, "{}") if follows else []


def read_sized(p: Parser, op: Operation, *values: Value) -> tuple[Type, list[Value]]:
    """The type of `values`, and its dynamic sizes."""
    type_ = p.type()
    p.declare(op, values, [type_] * len(values))
    return type_, read_sizes(p)


def dynamic_count(type_: Type) -> int:
    return (shape_of(type_) or ()).count(None)


def expect_sizes(sizes: Sequence[Value], *types: Type) -> None:
    """State that `sizes` has one index for each dynamic dimension of these types."""
    expect(all(shape_of(type_) is not None for type_ in types), "needs ranked types")
    wanted = sum(map(dynamic_count, types))
    expect(len(sizes) == wanted, f"needs {wanted} dynamic sizes, but has {len(sizes)}")
    expect(all(size.type == INDEX for size in sizes), "its dynamic sizes must be of type index")


def sized(type_: Type, sizes: Sequence[Any], machine: Machine) -> tuple[int, ...]:
    """The shape that a type has with these dynamic sizes."""
    rest = iter(sizes)
    shape = tuple(int(machine.defined(next(rest), "a size")) if n is None else n for n in shape_of(type_) or ())
    if any(size < 0 for size in shape):
        raise UnpredictableError(f"the shape {list(shape)} has a negative size")
    return shape


def expect_shape(value: Any, type_: Type, sizes: Sequence[Any], machine: Machine) -> None:
    """IREE lays a value out by the sizes that an operation states, so they must be its own."""
    if (stated := sized(type_, sizes, machine)) != tuple(value.shape):
        raise UnpredictableError(f"a value of shape {list(value.shape)} is said to have the shape {list(stated)}")
