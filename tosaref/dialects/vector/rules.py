"""The rules about types and attributes that many vector operations share."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.common.indexing import expect_indices
from tosaref.ir import I1, MemRefType, Operation, TensorType, Type, Value, VectorType, element_of, shape_of
from tosaref.ir.scaling import scaled
from tosaref.runtime import expect

Sizes = tuple[int, ...]


def sizes_of(value: Value) -> Sizes:
    """The shape of a verified vector or scalar."""
    return tuple(size or 0 for size in shape_of(value.type) or ())


def vector(value: Value, role: str) -> Sizes:
    """The shape of a value that must be a vector."""
    expect(isinstance(value.type, VectorType), f"{role} must be a vector, not {value.type}")
    expect(shape_of(value.type) is not None and all(sizes_of(value)), f"{value.type} must have fixed, positive sizes")
    return sizes_of(value)


def vector_or_scalar(value: Value, role: str) -> Sizes:
    return () if value.type == element_of(value.type) else vector(value, role)


def expect_type(value: Value, wanted: Type, role: str) -> None:
    expect(value.type == wanted, f"{role} must be {wanted}, not {value.type}")


def expect_shape(value: Value, shape: Sequence[int], source: Value, role: str) -> None:
    """State that `value` has this shape and the element type of `source`; of rank 0 it may be a scalar."""
    element = element_of(source.type)
    if shape or value.type != element:
        wanted = VectorType(tuple(shape), element)
        expect(
            value.type == wanted, f"{role} must be {wanted if shape else element} for {source.type}, not {value.type}"
        )


def expect_mask(mask: Value, shape: Sizes) -> None:
    """Where no dimension is left to mask, releases differ on whether the one lane has rank 0 or 1."""
    if shape or mask.type != VectorType((1,), I1):
        expect_type(mask, VectorType(shape, I1), "the mask")


def expect_base(base: Value, indices: Sequence[Value]) -> int:
    """State that `indices` pick an element of a tensor or memref, and give its rank."""
    shape = shape_of(base.type)
    ranked = isinstance(base.type, TensorType | MemRefType) and shape is not None
    expect(ranked, f"the base must be a ranked tensor or memref, not {base.type}")
    rank = len(shape or ())
    expect(len(indices) == rank, f"{base.type} needs {rank} indices, not {len(indices)}")
    expect_indices(indices)
    return rank


def expect_updated(op: Operation, base: Value) -> None:
    """State that a write to a tensor gives the new tensor, and one to a memref nothing."""
    wanted = [base.type] if isinstance(base.type, TensorType) else []
    found = [result.type for result in op.results]
    expect(found == wanted, f"a write to {base.type} must give ({_listed(wanted)}), not ({_listed(found)})")


def whole_lanes(sizes: Sizes, type_: Type, vscale: int) -> Sizes:
    """Sizes for one value of vscale. Along a scalable dimension, a size as written means all of it or none."""
    if isinstance(type_, VectorType):
        for axis, (size, full) in enumerate(zip(sizes, type_.shape or ())):
            expect(
                axis not in type_.scalable or size in (0, full), f"cannot take a part of dimension {axis} of {type_}"
            )
    return scaled(sizes, type_, vscale)


def _listed(types: Sequence[Type]) -> str:
    return ", ".join(map(str, types))
