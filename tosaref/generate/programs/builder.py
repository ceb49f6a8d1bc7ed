"""What operator families share: choosing types, shapes and operands, and adding an operation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from tosaref.generate.domains import Domain
from tosaref.generate.programs.arrays import array
from tosaref.generate.programs.choices import Choices
from tosaref.generate.programs.graphs import Body, Graph, Node, Sizes, Tensor
from tosaref.generate.values import Source
from tosaref.ir import FloatType, QuantizedType, Type, dtype_of, integer_range, storage_of

_HIGHEST_RANK = 4
_LARGEST_SIZE = 4
_LAST_WITH_LOWER_RANKS = 16
_ANY = Domain()


class Builder:
    """Grows one graph. `offered` are the values that a later operation may take as data."""

    def __init__(self, choices: Choices, release: int) -> None:
        self.choices, self.release = choices, release
        self.graph = Graph()
        self.offered: list[Tensor] = []

    def size(self) -> int:
        return self.choices.integer(1, _LARGEST_SIZE)

    def shape(self) -> Sizes:
        sizes: list[int] = []
        # A choice to go on for each axis lets a shrinker delete any one of them.
        while len(sizes) < _HIGHEST_RANK and self.choices.integer(0, 3):
            sizes.append(self.size())
        return tuple(sizes)

    def broadcastable(self, shape: Sizes) -> Sizes:
        """A shape that TOSA can broadcast with this one."""
        sizes = tuple((self.size() if size == 1 else 1) if self.choices.boolean() else size for size in shape)
        return sizes[self.choices.integer(0, len(sizes)) :] if self.release <= _LAST_WITH_LOWER_RANKS else sizes

    def constant(self, element: Type, shape: Sizes, domain: Domain = _ANY) -> Tensor:
        """Often a splat of 0 or 1, which folders look for. `domain` must hold both."""
        splat = self.choices.pick((0, 1, None, None))
        if splat is None:
            return Tensor(shape, element, array(self.choices, _source(storage_of(element), domain), shape))
        return splat_of(splat, element, shape)

    def leaf(self, element: Type, shape: Sizes, domain: Domain = _ANY) -> Tensor:
        """A new argument or constant. An argument's domain follows from its use, so it is not offered to others."""
        return self.constant(element, shape, domain) if self.choices.boolean() else Tensor(shape, element)

    def operand(self, element: Type, shape: Sizes) -> Tensor:
        """Data of exactly this type, old or new."""
        fitting = [value for value in self.offered if (value.element, value.shape) == (element, shape)]
        return self._old_or(self.leaf(element, shape), fitting, self.choices.boolean())

    def subject(self, elements: Sequence[Type]) -> Tensor:
        """An operation's first operand, which settles its type and shape. Usually an old value, so that chains form."""
        element = self.choices.pick(elements)
        fixed = quantized_sizes(element)
        new = self.leaf(element, fixed + self.shape()[len(fixed) :])
        fitting = [value for value in self.offered if value.element in elements]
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

    def emit(
        self, name: str, operands: Sequence[Tensor | Sizes], element: Type, shape: Sizes, body: Body | None = None
    ) -> None:
        self.offered.append(Tensor(shape, element))
        self.graph.nodes.append(Node(name, tuple(operands), self.offered[-1], body))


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
    return Source(storage, held & domain, np.array([0.0, 1.0]), finite=False)
