"""What operator families share: choosing types, shapes and operands, and adding an operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod

import numpy as np

from tosaref.generate.domains import Domain
from tosaref.generate.programs.arrays import array
from tosaref.generate.programs.choices import Choices
from tosaref.generate.programs.elements import I4, OLDEST, VERSION_1
from tosaref.generate.programs.graphs import Graph, Node, Setting, Sizes, Tensor
from tosaref.generate.values import Source
from tosaref.ir import (
    I8,
    I32,
    I64,
    DenseArray,
    DialectAttribute,
    FloatType,
    Number,
    QuantizedType,
    Type,
    dtype_of,
    integer_range,
    storage_of,
)

ANY_RANK = range(5)
WITH_AXES = range(1, 5)
_SIZES = (1, 2, 3, 4)
_MOST_ELEMENTS = 1024
"""Of a value that a later operation takes, so that a chain of tiles and pads stays small."""
_LAST_WITH_LOWER_RANKS = 16
_ANY = Domain()
_SYMMETRIC_I4 = Domain(-7, 7)
"""TOSA's i4 has no -8."""


class Builder:
    """Grows one graph. `offered` are the values that a later operation may take as data."""

    def __init__(self, choices: Choices, release: int) -> None:
        self.choices, self.release = choices, release
        self.graph = Graph()
        self.offered: list[Tensor] = []

    def size(self) -> int:
        return self.choices.pick(_SIZES)

    def shape(self, ranks: Sequence[int] = ANY_RANK, sizes: Sizes = _SIZES) -> Sizes:
        shape = [self.choices.pick(sizes) for _ in range(ranks[0])]
        # A choice to go on for each axis lets a shrinker delete any one of them.
        while len(shape) < ranks[-1] and self.choices.integer(0, 3):
            shape.append(self.choices.pick(sizes))
        return tuple(shape)

    def broadcastable(self, shape: Sizes) -> Sizes:
        """A shape that TOSA can broadcast with this one."""
        sizes = tuple((self.size() if size == 1 else 1) if self.choices.boolean() else size for size in shape)
        return sizes[self.choices.integer(0, len(sizes)) :] if self.release <= _LAST_WITH_LOWER_RANKS else sizes

    def constant(self, element: Type, shape: Sizes, domain: Domain = _ANY) -> Tensor:
        """Often a splat of 0 or 1, which folders look for."""
        splat = self.choices.pick((0, 1, None, None))
        if splat is None or not domain.low <= splat <= domain.high or domain.distinct or (domain.nonzero and not splat):
            return Tensor(shape, element, array(self.choices, _source(storage_of(element), domain), shape))
        return splat_of(splat, element, shape)

    def leaf(self, element: Type, shape: Sizes, domain: Domain = _ANY) -> Tensor:
        """A new argument or constant. An argument's domain follows from its use, so it is not offered to others."""
        return self.constant(element, shape, domain) if self.choices.boolean() else Tensor(shape, element)

    def operand(self, element: Type, shape: Sizes) -> Tensor:
        """Data of exactly this type, old or new."""
        fitting = [value for value in self.offered if (value.element, value.shape) == (element, shape)]
        return self._old_or(self.leaf(element, shape), fitting, self.choices.boolean())

    def subject(self, elements: Sequence[Type], ranks: Sequence[int] = ANY_RANK, sizes: Sizes | None = None) -> Tensor:
        """An operation's first operand, which settles its type and shape. Usually an old value, so that chains form."""
        element = self.choices.pick(elements)
        fixed = quantized_sizes(element)
        new = self.leaf(element, fixed + self.shape(ranks, sizes or _SIZES)[len(fixed) :])
        fitting = [
            value
            for value in self.offered
            if value.element in elements
            and len(value.shape) in ranks
            and prod(value.shape) <= _MOST_ELEMENTS
            and (sizes is None or set(value.shape) <= set(sizes))
        ]
        return self._old_or(new, fitting, self.choices.integer(0, 3) > 0)

    def _old_or(self, new: Tensor, old: Sequence[Tensor], reuse: bool) -> Tensor:
        """The same choices are taken either way, so they keep their meaning when an earlier operation is dropped."""
        age = self.choices.pick((0, 0, 1, 2, 3))
        if reuse and old:
            return old[-1 - age % len(old)]
        self.offered.append(new)
        return new

    def partner(self, element: Type, *others: Tensor) -> Tensor:
        """An operand that broadcasts with the others."""
        return self.operand(element, self.broadcastable(broadcast(*others)))

    def parameter(self, constant: Tensor) -> Tensor:
        """An operand that was an attribute before TOSA 1.0, and that can now come at run time."""
        late = self.release >= VERSION_1 and self.choices.integer(0, 3) == 3
        return Tensor(constant.shape, constant.element) if late else constant

    def zero_point(self, element: Type) -> Tensor:
        return self.parameter(self.constant(I8, (1,)) if element == I8 else splat_of(0, element, (1,)))

    def nan_mode(self) -> dict[str, Setting]:
        mode = self.choices.pick((None, "PROPAGATE", "IGNORE")) if self.release >= VERSION_1 else None
        return {"nan_mode": DialectAttribute("tosa.nan_mode", mode)} if mode else {}

    def axis(self, of: Tensor) -> tuple[int, dict[str, Setting]]:
        """One of its axes, and the attribute that names it."""
        axis = self.choices.integer(0, len(of.shape) - 1)
        return axis, {"axis": Number(axis, I32)}

    def emit(
        self, name: str, operands: Sequence[Tensor | Sizes], element: Type, shape: Sizes, **attributes: Setting
    ) -> None:
        self.add(Node(name, tuple(operands), (Tensor(shape, element),), attributes))

    def add(self, node: Node) -> None:
        self.offered.extend(node.results)
        self.graph.nodes.append(node)


@dataclass(frozen=True)
class Family:
    """`add` adds one legal operation. `elements` are the types that its first operand may have, the simplest first."""

    add: Callable[[Builder, str, Sequence[Type]], None]
    elements: tuple[Type, ...]
    since: int = OLDEST
    """The first release that has the operation."""


def listed(numbers: Sequence[int]) -> DenseArray:
    return DenseArray(tuple(numbers), I64)


def with_size(shape: Sizes, axis: int, size: int) -> Sizes:
    return (*shape[:axis], size, *shape[axis + 1 :])


def broadcast(*operands: Tensor) -> Sizes:
    return np.broadcast_shapes(*(operand.shape for operand in operands))


def quantized_sizes(element: Type) -> Sizes:
    """The leading sizes that a type settles. Generated per-axis types are quantized along axis 0."""
    return (len(element.scales),) if isinstance(element, QuantizedType) and element.axis is not None else ()


def splat_of(value: int, element: Type, shape: Sizes) -> Tensor:
    return Tensor(shape, element, np.full(shape, value, dtype_of(element)))


@cache
def _source(storage: Type, domain: Domain) -> Source:
    held = _ANY if isinstance(storage, FloatType) else Domain(*integer_range(storage))
    return Source(storage, (_SYMMETRIC_I4 if storage == I4 else held) & domain, np.array([0.0, 1.0]), finite=False)
