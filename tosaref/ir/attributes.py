"""Attributes.

Besides the classes here, an attribute may be a bool, a str, a tuple (`[...]`), a dict, a `Type`, an `AffineMap` or an
`AffineSet`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tosaref.ir.errors import LimitError
from tosaref.ir.types import I64, Array, Type, static_shape

Attribute: TypeAlias = Any

DYNAMIC = -(2**63)
"""Stands for an operand in a list of static offsets, sizes or strides."""
LONGEST_LIST = 2**16


@dataclass(frozen=True, slots=True)
class Number:
    """An integer or float as written, not yet wrapped or rounded to its type."""

    value: int | float
    type: Type = I64


@dataclass(frozen=True, slots=True)
class DenseArray:
    """`array<i64: 1, 2>`."""

    values: tuple[Any, ...]
    element: Type = I64


@dataclass(frozen=True, slots=True)
class Symbol:
    """`@name`."""

    name: str


@dataclass(frozen=True, slots=True)
class Unit:
    """An attribute that only has to be present."""


@dataclass(frozen=True, slots=True)
class DialectAttribute:
    """`#name<body>`, such as `#arith.fastmath<nnan,ninf>`, with the body as written."""

    name: str
    body: str | None = None

    def __str__(self) -> str:
        return f"#{self.name}" if self.body is None else f"#{self.name}<{self.body}>"


@dataclass(frozen=True, slots=True)
class Strided:
    """A memref layout; None is dynamic."""

    strides: tuple[int | None, ...]
    offset: int | None = 0

    def __str__(self) -> str:
        strides = ", ".join("?" if stride is None else str(stride) for stride in self.strides)
        offset = "" if self.offset == 0 else f", offset: {'?' if self.offset is None else self.offset}"
        return f"strided<[{strides}]{offset}>"


class Dense:
    """A constant tensor or vector, decoded on first use.

    `decode` gives an array of the type's shape and dtype, or one of rank 0 for a splat.
    """

    def __init__(self, type_: Type, decode: Callable[[], Array]) -> None:
        self.type = type_
        self.decode = decode

    @staticmethod
    def of(array: Array, type_: Type) -> Dense:
        return Dense(type_, lambda: np.asarray(array))

    @cached_property
    def array(self) -> Array:
        """The elements, read-only. A splat takes the memory of one."""
        elements, shape = np.asarray(self.decode()), static_shape(self.type) or ()
        if elements.shape != shape:
            return np.broadcast_to(elements, shape)
        elements = elements.view()
        elements.flags.writeable = False
        return elements

    def listed(self) -> list[Any]:
        """The elements of a constant that stands for a list, such as sizes. A splat can claim any length."""
        if self.array.size > LONGEST_LIST:
            raise LimitError(f"{self.type} is longer than the {LONGEST_LIST:,} entries that a list of sizes may have")
        return list(self.array.ravel().tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dense) and self.type == other.type and self.array.tobytes() == other.array.tobytes()

    def __hash__(self) -> int:
        return hash(self.type)


def plain(attribute: Attribute) -> Any:
    """An attribute without its MLIR type: a number, a tuple, an array, a symbol's name or an enum's case."""
    match attribute:
        case Number():
            return attribute.value
        case DenseArray():
            return attribute.values
        case tuple():
            return tuple(map(plain, attribute))
        case Dense():
            return attribute.array
        case Symbol():
            return attribute.name
        case DialectAttribute():
            return attribute.body
        case Unit():
            return True
    return attribute
