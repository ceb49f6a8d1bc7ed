"""The offset and strides that a memref type promises."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any

from tosaref.dialects.common.shaped import expect_shape, of_kind, ranked
from tosaref.ir import (
    AffineExpr,
    AffineMap,
    Dim,
    MemRefType,
    Operation,
    ShapedType,
    Strided,
    Sym,
    Type,
    UnpredictableError,
    UnsupportedError,
    shapes_agree,
)
from tosaref.runtime import Machine, MemRef, data_of, expect


def times(a: int | None, b: int | None) -> int | None:
    return 0 if 0 in (a, b) else None if a is None or b is None else a * b


def plus(a: int | None, b: int | None) -> int | None:
    return None if a is None or b is None else a + b


def _terms(expr: AffineExpr, symbols: Sequence[int] = ()) -> dict[int | None, int | None] | None:
    """A linear expression's coefficient for each dimension, and under None its constant, where these are known."""
    if isinstance(expr, Dim):
        return {expr.position: 1}
    if isinstance(expr, int | Sym):
        return {None: expr if isinstance(expr, int) else symbols[expr.position] if symbols else None}
    left, right = _terms(expr.left, symbols), _terms(expr.right, symbols)
    if left is None or right is None:
        return None
    if expr.kind == "+":
        return {key: plus(left.get(key, 0), right.get(key, 0)) for key in left | right}
    for factor, other in ((left, right), (right, left)):
        if expr.kind == "*" and set(factor) == {None}:
            return {key: times(coefficient, factor[None]) for key, coefficient in other.items()}
    return None


@lru_cache(maxsize=1024)
def layout_of(type_: Type) -> Strided | None:
    """The strides and offset of a memref type, or None if it has no rank or a layout that is not strided."""
    if not isinstance(type_, MemRefType) or type_.shape is None:
        return None
    layout, rank = type_.layout, len(type_.shape)
    if layout is None or layout == AffineMap.of(rank, range(rank)):
        strides: list[int | None] = [1]
        for size in reversed(type_.shape):
            strides.insert(0, times(strides[0], size or None))
        return Strided(tuple(strides[1:]))
    if isinstance(layout, Strided):
        return layout
    if isinstance(layout, AffineMap) and len(layout.results) == 1 and (terms := _terms(layout.results[0])):
        return Strided(tuple(terms.get(axis, 0) for axis in range(rank)), terms.get(None, 0))
    return None


def symbols_of(type_: Type) -> int:
    """A strided layout has a symbol for each dynamic stride or offset."""
    layout = getattr(type_, "layout", None)
    return (
        (layout.offset, *layout.strides).count(None) if isinstance(layout, Strided) else layout.symbols if layout else 0
    )


def with_symbols(type_: Type, symbols: Sequence[int]) -> Type:
    """The type whose strided layout has these values for its symbols. An offset comes before the strides."""
    layout = layout_of(type_)
    if not isinstance(type_, MemRefType) or layout is None:
        return type_
    if isinstance(type_.layout, AffineMap):
        terms = _terms(type_.layout.results[0], symbols) or {}
        numbers = [terms.get(key, 0) for key in (None, *range(len(layout.strides)))]
    else:
        given = iter(symbols)
        numbers = [next(given) if known is None else known for known in (layout.offset, *layout.strides)]
    return replace(type_, layout=Strided(tuple(numbers[1:]), numbers[0]))


def strided_layout_of(type_: Type) -> Strided:
    layout = layout_of(type_)
    if layout is None:
        raise UnsupportedError(f"tosaref has no views of {type_}, whose layout is not strided")
    return layout


def expect_row_major(type_: ShapedType) -> None:
    plain = MemRefType(ranked(type_), type_.element)
    expect(layout_of(type_) == layout_of(plain), f"needs the identity layout, but has {type_}")


def layouts_agree(a: Strided, b: Strided, shape: Sequence[int | None]) -> bool:
    """Whether both could address the same elements. The stride of a size of 1 is never used."""
    used = [axis for axis, size in enumerate(shape) if size != 1]
    return 0 in shape or shapes_agree(*((one.offset, *(one.strides[axis] for axis in used)) for one in (a, b)))


def conforming(memref: MemRef, type_: Type) -> MemRef:
    """`memref` as a value of this type. Compiled code takes static sizes, strides and offsets from the type."""
    expect_shape(memref.shape, type_)
    promised, actual = layout_of(type_), Strided(memref.strides, memref.offset)
    if promised is None or promised == actual:
        return memref
    if not layouts_agree(promised, actual, memref.shape):
        raise UnpredictableError(f"a view with the layout {actual} cannot have the type {type_}")
    strides = tuple(found if wanted is None else wanted for wanted, found in zip(promised.strides, memref.strides))
    return memref if strides == memref.strides else memref.viewed(memref.offset, memref.shape, strides)


@dataclass(frozen=True)
class Spacing:
    """Fills in what a layout leaves open: `gap` elements follow each row, and neighbours are `step` apart."""

    offset: int = 0
    gap: int = 0
    step: int = 1
    transposed: bool = False


DENSE = Spacing()


def strides_for(shape: Sequence[int], type_: Type, spacing: Spacing) -> Strided:
    """A layout of this type in which no dynamic stride makes two elements meet."""
    layout = strided_layout_of(type_)
    known = [(size, stride) for size, stride in zip(shape, layout.strides) if stride is not None and size]
    extent = (1 + sum((size - 1) * abs(stride) for size, stride in known)) * spacing.step + spacing.gap * bool(known)
    strides = list(layout.strides)
    for axis in range(len(shape))[:: 1 if spacing.transposed else -1]:
        if strides[axis] is None:
            strides[axis], extent = extent, extent * shape[axis] + spacing.gap
    below = sum((size - 1) * -stride for size, stride in known if stride < 0)
    if layout.offset is not None and layout.offset < below:
        raise UnsupportedError(f"tosaref cannot allocate {type_}, which has elements before its start")
    return Strided(tuple(strides), below + spacing.offset if layout.offset is None else layout.offset)


def buffer_holding(value: Any, type_: Type, machine: Machine, spacing: Spacing = DENSE) -> MemRef:
    """A new buffer of this type with a copy of `value`. Where the layout leaves a choice, `spacing` makes it."""
    if layout_of(type_) is None or getattr(type_, "layout", None) is None:
        return MemRef.holding(value)
    layout = strides_for(value.shape, type_, spacing)
    strides, offset = [stride or 0 for stride in layout.strides], layout.offset or 0
    extent = 1 + sum((size - 1) * abs(stride) for size, stride in zip(value.shape, strides) if size)
    machine.reserve([offset + extent], data_of(value).dtype)
    return MemRef.holding(value, strides, offset)


def result_view(op: Operation, source: MemRef, offset: int, shape: Sequence[int], strides: Sequence[int]) -> MemRef:
    return conforming(source.viewed(offset, shape, strides), op.results[0].type)


def source_and_view(op: Operation) -> tuple[MemRefType, MemRefType]:
    source, result = (of_kind(values[0], MemRefType) for values in (op.operands, op.results))
    expect(source.space == result.space, f"{source} and {result} are in different memory spaces")
    return source, result


def expect_inferred(op: Operation, offset: int | None, strides: Sequence[int | None]) -> None:
    """State that the result's type knows just what follows from the source's. The stride of a size of 1 is free."""
    result = op.results[0].type
    if layout := layout_of(result):
        same = all(size == 1 or a == b for size, a, b in zip(ranked(result), strides, layout.strides))
        inferred = Strided(tuple(strides), offset)
        expect(same and offset == layout.offset, f"the view has the layout {inferred}, which is not that of {result}")


def split_strides(stride: int, sizes: Sequence[int]) -> list[int]:
    return [stride * prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
