"""A generated function, in no release's spelling. Operands and attributes are those of the newest TOSA."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from tosaref.ir import Array, DenseArray, DialectAttribute, Number, TensorType, Type

Sizes: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Tensor:
    """An argument, a result, or a constant with its `contents`."""

    shape: Sizes
    element: Type
    contents: Array | None = None
    dynamic: frozenset[int] = frozenset()
    """The axes whose sizes the type does not state."""

    @property
    def type(self) -> TensorType:
        return TensorType(tuple(None if n in self.dynamic else size for n, size in enumerate(self.shape)), self.element)


Setting: TypeAlias = bool | str | Number | DenseArray | DialectAttribute | Type | Tensor | dict[str, int]
"""The value of an attribute. A tensor stands for its contents."""


@dataclass(frozen=True)
class Node:
    """An operation. An operand that is a tuple of sizes is a constant `!tosa.shape`."""

    name: str
    operands: tuple[Tensor | Sizes, ...]
    results: tuple[Tensor, ...]
    attributes: Mapping[str, Setting] = field(default_factory=dict)
    regions: tuple[Subgraph, ...] = ()
    variable: Tensor | None = None
    """The variable that is read or written, as a constant with its initial value."""


@dataclass(frozen=True)
class Subgraph:
    """A region of a control flow operator. It uses no value from outside."""

    arguments: tuple[Tensor, ...]
    nodes: tuple[Node, ...]
    results: tuple[Tensor, ...]


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)

    @property
    def arguments(self) -> list[Tensor]:
        """The operands that are neither constants nor results, in the order of their first use."""
        made = {result for node in self.nodes for result in node.results}
        used = dict.fromkeys(operand for node in self.nodes for operand in node.operands)
        return [value for value in used if isinstance(value, Tensor) and value.contents is None and value not in made]

    @property
    def results(self) -> list[Tensor]:
        """Whatever nothing else uses, so that no operation is dead."""
        used = {operand for node in self.nodes for operand in node.operands}
        return [result for node in self.nodes for result in node.results if result not in used]
