"""What shaped values have in common: the rules for their types, and sizes that are known only at run time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tosaref.dialects.common.control import integers
from tosaref.dialects.common.indexing import expect_indices
from tosaref.ir import (
    DYNAMIC,
    IllegalError,
    MemRefType,
    Misfit,
    Operation,
    Shape,
    ShapedType,
    TensorType,
    Type,
    UnpredictableError,
    Value,
    VectorType,
    dtype_of,
    element_of,
    shape_of,
    shapes_agree,
    unequal,
)
from tosaref.runtime import Kernel, Machine, Shadowed, expect, expect_counts

Mixed: TypeAlias = tuple[int | None, ...]
"""Integers, with None for each that an operand gives."""

Kind = TypeVar("Kind", bound=ShapedType)

_KINDS: dict[str, type[ShapedType]] = {"tensor": TensorType, "memref": MemRefType}


def of_kind(value: Value, kind: type[Kind]) -> Kind:
    """The type of a value that must be a tensor, or must be a memref."""
    if not isinstance(value.type, kind):
        raise IllegalError(f"needs a {kind.__name__.removesuffix('Type').lower()}, but has {value.type}")
    return value.type


def own_type(op: Operation, value: Value) -> ShapedType:
    """The type of a value that must be a tensor in the tensor dialect and a memref in the memref dialect."""
    return of_kind(value, _KINDS[op.dialect])


def ranked(type_: Type) -> Shape:
    shape = shape_of(type_)
    if shape is None:
        raise IllegalError(f"needs a known rank, but has {type_}")
    return shape


def shown(shape: Sequence[int | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def expect_operands(op: Operation, least: int, results: int | None, regions: int = 0, most: int | None = None) -> None:
    expect(len(op.operands) >= least, f"needs at least {least} operands, but has {len(op.operands)}")
    expect(most is None or len(op.operands) <= most, f"takes at most {most} operands, but has {len(op.operands)}")
    expect_counts(op, None, results, regions)


def expect_same_element(a: Type, b: Type) -> None:
    if element_of(a) != element_of(b):
        raise IllegalError(f"the element types of {a} and {b} differ")


def expect_compatible(a: Type, b: Type) -> None:
    """State that the same elements could have both types."""
    expect_same_element(a, b)
    if not shapes_agree(shape_of(a), shape_of(b)):
        raise IllegalError(f"the shapes of {a} and {b} differ")


def expect_dynamic_sizes(type_: Type, sizes: Sequence[Value]) -> None:
    wanted = ranked(type_).count(None)
    if len(sizes) != wanted:
        raise IllegalError(f"{type_} needs {wanted} dynamic sizes, but {len(sizes)} are given")
    expect_indices(sizes, "sizes")


def mixed(op: Operation, name: str, operands: Sequence[Value]) -> Mixed:
    """An attribute that lists integers, in which `operands` stand for the dynamic ones."""
    items = integers(op, name)
    wanted = items.count(DYNAMIC)
    expect(wanted == len(operands), f"{name} has {wanted} dynamic entries, but {len(operands)} operands give them")
    expect_indices(operands, f"operands for {name}")
    return tuple(None if item == DYNAMIC else item for item in items)


def resolved(items: Mixed, operands: Iterator[Any], machine: Machine) -> list[int]:
    """The integers of a mixed list, with the dynamic ones taken from `operands`."""
    return [int(machine.defined(next(operands), "a size or offset")) if item is None else item for item in items]


def expect_size(sizes: Sequence[int], type_: Type, machine: Machine) -> None:
    """Refuse sizes that no new value can have."""
    if any(size < 0 for size in sizes):
        error = UnpredictableError(f"the sizes {list(sizes)} include a negative one")
        raise error.about(Misfit(-int(size), 0) for size in sizes if size < 0)
    # NumPy cannot describe even an empty array whose other sizes overflow.
    machine.reserve([size or 1 for size in sizes], dtype_of(type_))


def new_shape(type_: Type, sizes: Sequence[Any], machine: Machine) -> tuple[int, ...]:
    """The shape of a new value of this type, given its dynamic sizes."""
    shape = resolved(ranked(type_), iter(sizes), machine)
    expect_size(shape, type_, machine)
    return tuple(shape)


def expect_shape(shape: Sequence[int], type_: Type) -> None:
    """A static size in a type is a promise about the value."""
    if not shapes_agree(tuple(shape), shape_of(type_)):
        error = UnpredictableError(f"a value of shape {list(shape)} cannot have the type {type_}")
        raise error.about(unequal(shape, shape_of(type_) or ()))


def unnested(type_: Type) -> Type:
    """The type as which a value is held: a memref of vectors has their dimensions after its own."""
    if isinstance(type_, MemRefType) and isinstance(type_.element, VectorType):
        return MemRefType(ranked(type_) + ranked(type_.element), type_.element.element, space=type_.space)
    return type_


def uninitialised(op: Operation, machine: Machine) -> Kernel:
    """A function from the dynamic sizes of `op`'s result to uninitialised elements, which take no memory."""
    type_ = unnested(op.results[0].type)
    zero, cause = np.zeros((), dtype_of(type_)), machine.cause(op, "uninitialised data")

    @lru_cache(maxsize=1)
    def of_shape(shape: tuple[int, ...]) -> Any:
        if machine.settings.prefilled:
            return np.broadcast_to(np.ones_like(zero), shape)
        data = np.broadcast_to(zero, shape)
        return Shadowed(data, np.broadcast_to(cause, shape)) if data.size else data

    if None in ranked(type_):
        return lambda *sizes: of_shape(new_shape(type_, sizes, machine))
    value = of_shape(new_shape(type_, (), machine))
    return lambda: value


def verify_dim(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 1)
    own_type(op, op.operands[0])
    expect_indices([op.operands[1], *op.results], "dimension and result")


def dim(op: Operation, machine: Machine) -> Kernel:
    lanes = len(ranked(element_of(op.operands[0].type)))

    def run(source: Any, dimension: Any) -> Any:
        axes, rank = np.asarray(machine.defined(dimension, "the dimension")), len(source.shape) - lanes
        outside = axes[(axes < 0) | (axes >= rank)]
        if outside.size:
            raise UnpredictableError(f"a value of shape {list(source.shape)} has no dimension {outside[0]}")
        return np.array(source.shape, np.int64)[axes]

    return run


def verify_rank(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    own_type(op, op.operands[0])
    expect_indices(op.results, "results")


def rank(op: Operation, machine: Machine) -> Kernel:
    return lambda source: np.int64(len(source.shape))
