"""What defines a named operation, and how a definition becomes a declaration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tosaref.dialects.linalg import syntax
from tosaref.dialects.linalg.bodies import PRODUCT, Cast, Formula, implied_body
from tosaref.dialects.linalg.nest import Nest, Structured, elementwise_maps
from tosaref.dialects.linalg.structured import one_output, structured
from tosaref.ir import (
    I64,
    AffineExpr,
    AffineMap,
    Binary,
    Dense,
    Dim,
    Former,
    History,
    Operation,
    ShapedType,
    Upgrade,
    element_of,
    shape_of,
)
from tosaref.runtime import expect


class Casting(Structured):
    cast: Cast = "cast_signed"


class Mapped(Casting):
    indexing_maps: tuple[AffineMap, ...]


class Strided(Structured):
    strides: Dense | None = None
    dilations: Dense | None = None


@dataclass(frozen=True, slots=True)
class Named:
    """A generic with known maps and body.

    `loops` has a letter for each loop. `subscripts` is as for einsum, with `...` for all loops of an operation of any
    rank. A capital is a window: in the first operand, `h` then stands for `h * stride + H * dilation`.
    """

    loops: str
    subscripts: str
    formula: Formula = PRODUCT
    casts: bool = False
    """Whether a `cast` attribute can make its casts unsigned."""
    user_maps: bool = False
    """Whether an `indexing_maps` attribute can replace its maps."""
    formerly: str = ""
    """Its other names in release 13."""
    history: History = ()

    @property
    def operands(self) -> list[str]:
        return self.subscripts.replace("->", ",").split(",")

    @property
    def windows(self) -> list[str]:
        return [letter for letter in self.loops if letter.isupper()]

    @property
    def strided(self) -> bool:
        """The convolutions without channels have no strides or dilations."""
        return bool(self.windows) and "c" in self.loops

    def parallel(self, rank: int) -> tuple[bool, ...]:
        """Which loops are parallel, given the rank of the output."""
        return tuple(letter in self.operands[-1] for letter in self.loops) or (True,) * rank

    def maps(self, strides: Sequence[int] = (), dilations: Sequence[int] = ()) -> tuple[AffineMap, ...]:
        """The indexing maps of an operation that names its loops."""
        dims: dict[str, AffineExpr] = {letter: Dim(position) for position, letter in enumerate(self.loops)}
        sliding = dims | {
            window.lower(): Binary("+", _scaled(dims[window.lower()], stride), _scaled(dims[window], dilation))
            for window, stride, dilation in zip(self.windows, strides, dilations)
        }
        return tuple(
            AffineMap(len(dims), 0, tuple((dims if position else sliding)[letter] for letter in subscript))
            for position, subscript in enumerate(self.operands)
        )


def _scaled(expr: AffineExpr, factor: int) -> AffineExpr:
    return expr if factor == 1 else Binary("*", expr, factor)


def declare(name: str, row: Named) -> None:
    def default_maps(op: Operation, release: int) -> None:
        op.attributes.setdefault("indexing_maps", row.maps())

    history = [
        *(Former(f"linalg.{old}", 13) for old in row.formerly.split()),
        implied_body(row.formula, row.casts),
        *([Upgrade(default_maps)] if row.user_maps else []),
        *row.history,
    ]
    windowed = Strided if row.strided else Structured
    attributes = Mapped if row.user_maps else Casting if row.casts else windowed
    structured(name, not all(row.parallel(0)), attributes=attributes, syntax=syntax.NAMED, history=history)(
        lambda op: _nest(op, row)
    )


def _nest(op: Operation, row: Named) -> Nest:
    inputs = len(row.operands) - 1
    rank = one_output(op, inputs)
    if row.user_maps:
        maps = Mapped.of(op).indexing_maps
        _verify_user_maps(maps, row.maps())
    elif row.loops:
        window = Strided.of(op) if row.strided else Strided()
        count = len(row.windows)
        maps = row.maps(_steps("strides", window.strides, count), _steps("dilations", window.dilations, count))
    else:
        for value, subscript in zip(op.operands, row.operands):
            expect(subscript or not isinstance(value.type, ShapedType), f"needs a scalar, but has {value.type}")
        maps = elementwise_maps(op, rank)
    return Nest(op, inputs, maps, row.parallel(rank))


def _verify_user_maps(maps: Sequence[AffineMap], defaults: Sequence[AffineMap]) -> None:
    """They may transpose and broadcast, but no operand may follow another loop than by default."""
    for position, (map_, default) in enumerate(zip(maps, defaults)):
        allowed = set(map_.results) <= set(default.results)
        expect(allowed, f"the indexing map of operand {position}, {map_}, may only use the loops of {default}")


def _steps(name: str, steps: Dense | None, count: int) -> list[int]:
    if steps is None:
        return [1] * count
    fits = shape_of(steps.type) == (count,) and element_of(steps.type) == I64
    expect(fits and all(steps.listed()), f"{name} must be a dense constant of {count} i64 integers, none of them 0")
    return list(steps.listed())
