"""Old spellings of the tensor dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.common import syntax
from tosaref.dialects.tensor import DIALECT
from tosaref.ir import (
    I32,
    DenseArray,
    IllegalError,
    MemRefType,
    Operation,
    TensorType,
    Upgrade,
    plain,
    shape_of,
    shapes_agree,
)


def loosely_typed_source(op: Operation, release: int) -> Sequence[Operation] | None:
    """On release 13, a size could be static in only one of the slice and its source."""
    sizes = plain(op.attributes.get("static_sizes"))
    if release > 13 or not op.operands or not isinstance(sizes, tuple) or not all(type(n) is int for n in sizes):
        return None
    source, shape = op.operands[0].type, tuple(None if size < 0 else size for size in sizes)
    if not isinstance(source, TensorType) or source.shape == shape or not shapes_agree(source.shape, shape):
        return None
    cast = Operation.build("tensor.cast", op.operands[:1], [TensorType(shape, source.element)], location=op.location)
    cast.old_name, op.operands = op.spelled, [*cast.results, *op.operands[1:]]
    return [cast, op]


def sizes_from_type(op: Operation, release: int) -> None:
    sizes = plain(op.attributes.pop("static_sizes", None))
    if isinstance(sizes, tuple) and len(op.results) == 1:
        type_ = op.results[0].type
        if tuple(None if size == -1 else size for size in sizes) != shape_of(type_):
            raise IllegalError(f"the sizes {list(sizes)} are not those of {type_}")


def pad(op: Operation, release: int) -> None:
    if op.old_name != "linalg.pad_tensor":
        return
    last = op.body.operations[-1:]
    if last and last[0].name == "linalg.yield":
        last[0].old_name, last[0].name = last[0].name, "tensor.yield"
    # A fourth group named a destination, none of whose elements reached the result.
    if isinstance(sizes := op.get("operandSegmentSizes"), tuple) and len(sizes) == 4:
        op.operands = [value for group in op.segments(4)[:3] for value in group]
        op.attributes["operandSegmentSizes"] = DenseArray(sizes[:3], I32)


def _rank(op: Operation, release: int) -> None:
    on_memref = any(isinstance(value.type, MemRefType) for value in op.operands)
    op.old_name, op.name = op.spelled, "memref.rank" if on_memref else "tensor.rank"


DIALECT.spelled("std.rank", syntax=syntax.MEASURE, history=[Upgrade(_rank)])
