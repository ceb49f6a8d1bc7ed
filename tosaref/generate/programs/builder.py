"""What operator families share: choosing types, shapes and operands, and adding an operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import inf, prod

import ml_dtypes
import numpy as np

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
    Domain,
    FloatType,
    Number,
    QuantizedType,
    Type,
    dtype_of,
    integer_range,
    storage_of,
)

USUAL_RANK, HIGHEST_RANK = 4, 6
"""Before TOSA 1.0 most operators stopped at the first. The second is the limit of level 8K."""
ANY_RANK = range(HIGHEST_RANK + 1)
WITH_AXES = range(1, HIGHEST_RANK + 1)
_SIZES = (1, 2, 3, 4)
_SIZES_AT_HIGH_RANKS = (1, 2, 2, 3)
_FIRST_WITH_LONG_INDICES = 22
_MOST_ELEMENTS = 1024
"""Of a value that a later operation takes, so that a chain of tiles and pads stays small."""
_SHORTEST_TABLE = 256
_LAST_WITH_LOWER_RANKS = 16
_ANY = Domain()
_SYMMETRIC_I4 = Domain(-7, 7)
"""TOSA's i4 has no -8."""


class Builder:
    """Grows one graph. `offered` are the values that a later operation may take as data.

    `strict` keeps to what the specification has, where MLIR has more.
    """

    def __init__(self, choices: Choices, release: int, strict: bool = True) -> None:
        self.choices, self.release, self.strict = choices, release, strict
        self.baked = False
        """Whether every operand is a constant, so that folders compute the whole program."""
        self.quantized = False
        """Whether narrow integers have quantized types, as in a model that comes from TFLite."""
        self.daring = True
        """Whether to use legal forms that lowerings mostly refuse, such as zero points that come at run time."""
        self.splats = False
        """Whether every constant of data is a splat, which is all that most folders take."""
        self.highest_rank = USUAL_RANK
        """Of the operators that take any rank."""
        self.wanted: Tensor | None = None
        """The subject of the next operation, if that can take it."""
        self.graph = Graph()
        self.offered: list[Tensor] = []

    def one_in(self, count: int) -> bool:
        return self.choices.integer(1, count) == count

    def size(self) -> int:
        return self.choices.pick(_SIZES)

    def shape(self, ranks: Sequence[int] = ANY_RANK, sizes: Sizes = _SIZES) -> Sizes:
        high = self.highest_rank > USUAL_RANK and len(ranks) > 1
        sizes = _SIZES_AT_HIGH_RANKS if high else sizes
        shape = [self.choices.pick(sizes) for _ in range(USUAL_RANK if high else ranks[0])]
        # A choice to go on for each axis lets a shrinker delete any one of them.
        while len(shape) < min(ranks[-1], self.highest_rank) and self.choices.integer(0, 3):
            shape.append(self.choices.pick(sizes))
        return tuple(shape)

    def index_type(self) -> Type:
        """Of indices that an operator takes or gives. Programs from PyTorch have i64."""
        return I64 if not self.strict and self.release >= _FIRST_WITH_LONG_INDICES and self.one_in(5) else I32

    def broadcastable(self, shape: Sizes) -> Sizes:
        """A shape that TOSA can broadcast with this one."""
        sizes = tuple((self.size() if size == 1 else 1) if self.choices.boolean() else size for size in shape)
        lower = self.release <= _LAST_WITH_LOWER_RANKS and self.daring
        return sizes[self.choices.integer(0, len(sizes)) :] if lower else sizes

    def constant(self, element: Type, shape: Sizes, domain: Domain = _ANY) -> Tensor:
        """Often a splat of 0 or 1, which folders look for."""
        splat = self.choices.pick((0, 1, *[None] * (6 if self.baked else 2)))
        if splat is None or not domain.low <= splat <= domain.high or domain.distinct or (domain.nonzero and not splat):
            drawn = () if self.splats and not domain.distinct and prod(shape) < _SHORTEST_TABLE else shape
            contents = array(self.choices, _source(storage_of(element), domain), drawn)
            return Tensor(shape, element, np.broadcast_to(contents, shape))
        return splat_of(splat, element, shape)

    def leaf(self, element: Type, shape: Sizes, domain: Domain = _ANY) -> Tensor:
        """A new argument or constant. An argument's domain follows from its use, so it is not offered to others."""
        constant = self.choices.boolean() or self.baked
        return self.constant(element, shape, domain) if constant else Tensor(shape, element)

    def operand(self, element: Type, shape: Sizes) -> Tensor:
        """Data of exactly this type, old or new."""
        fitting = [value for value in self.offered if (value.element, value.shape) == (element, shape)]
        return self._old_or(self.leaf(element, shape), fitting, self.choices.boolean())

    def subject(self, elements: Sequence[Type], ranks: Sequence[int] = ANY_RANK, sizes: Sizes | None = None) -> Tensor:
        """An operation's first operand, which settles its type and shape. Usually an old value, so that chains form."""
        element = self.choices.pick(elements)
        fixed = quantized_sizes(element)
        new = self.leaf(element, fixed + self.shape(ranks, sizes or _SIZES)[len(fixed) :])
        if not self.strict and not self.one_in(3) and not self.baked:
            # A constant subject is often folded away before any lowering sees the operation.
            new = Tensor(new.shape, element)
        fitting = [
            value
            for value in self.offered
            if value.element in elements
            and len(value.shape) in ranks
            and len(value.shape) <= max(self.highest_rank, ranks[0])
            and prod(value.shape) <= _MOST_ELEMENTS
            and (sizes is None or set(value.shape) <= set(sizes))
        ]
        reuse = self.choices.integer(0, 3) > 0
        if self.wanted in fitting:
            fitting, reuse = [self.wanted], True
        return self._old_or(new, fitting, reuse)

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
        late = self.release >= VERSION_1 and self.one_in(4) and self.daring and not self.baked
        return Tensor(constant.shape, constant.element) if late else constant

    def zero_point(self, element: Type) -> Tensor:
        if isinstance(element, QuantizedType):
            return splat_of(element.zero_points[0], element.storage, (1,))
        return self.parameter(self.constant(I8, (1,)) if element == I8 else splat_of(0, element, (1,)))

    def input_zero_point(self, x: Tensor) -> Tensor:
        """After a pad it is usually the value padded with, since only then can the two be merged."""
        last = self.graph.nodes[-1] if self.graph.nodes else None
        if last and last.name == "tosa.pad" and x in last.results and x.element == I8 and not self.one_in(4):
            value = last.operands[2]
            if isinstance(value, Tensor) and value.contents is not None:
                return value
        return self.zero_point(x.element)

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
    until: float = inf
    """The first release that no longer has it."""
    loose: tuple[Type, ...] = ()
    """Further types of the first operand, which MLIR has and the specification does not."""


def listed(numbers: Sequence[int]) -> DenseArray:
    return DenseArray(tuple(numbers), I64)


def with_size(shape: Sizes, axis: int, size: int) -> Sizes:
    return (*shape[:axis], size, *shape[axis + 1 :])


def broadcast(*operands: Tensor) -> Sizes:
    return np.broadcast_shapes(*(operand.shape for operand in operands))


def quantized_sizes(element: Type) -> Sizes:
    """The leading sizes that a type settles. Generated per-axis types are quantized along axis 0."""
    return (len(element.scales),) if isinstance(element, QuantizedType) and element.axis is not None else ()


def limits_of(element: Type) -> tuple[float, float]:
    """The least and the greatest finite value."""
    if isinstance(element, FloatType):
        largest = float(ml_dtypes.finfo(dtype_of(element)).max)
        return -largest, largest
    return integer_range(storage_of(element))


def splat_of(value: float, element: Type, shape: Sizes) -> Tensor:
    return Tensor(shape, element, np.full(shape, value, dtype_of(element)))


@cache
def _source(storage: Type, domain: Domain) -> Source:
    held = _ANY if isinstance(storage, FloatType) else Domain(*integer_range(storage))
    return Source(storage, (_SYMMETRIC_I4 if storage == I4 else held) & domain, np.array([0.0, 1.0]), finite=False)
