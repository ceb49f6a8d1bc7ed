"""Old spellings of the tensor dialect, and of the slices and reshapes that memref has in common with it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tosaref.ir import (
    DYNAMIC,
    I32,
    INDEX,
    DenseArray,
    IllegalError,
    MemRefType,
    Number,
    Operation,
    TensorType,
    Value,
    plain,
    shape_of,
    shapes_agree,
)
from tosaref.ir.legacy_history import evidence, renamed, upgrade

renamed(
    13,
    {
        "linalg.tensor_collapse_shape": "tensor.collapse_shape",
        "linalg.tensor_expand_shape": "tensor.expand_shape",
        "linalg.pad_tensor": "tensor.pad",
    },
)
renamed(15, {"linalg.init_tensor": "tensor.empty"})

_SLICES = (
    "tensor.extract_slice",
    "tensor.insert_slice",
    "tensor.parallel_insert_slice",
    "memref.subview",
    "memref.reinterpret_cast",
)
_EXPANSIONS = ("tensor.expand_shape", "memref.expand_shape")
_OLD_MARKERS = {
    "static_offsets": DYNAMIC,
    "static_sizes": -1,
    "static_strides": DYNAMIC,
    "static_low": -1,
    "static_high": -1,
}
"""What stood for an operand while these lists were written as `[...]`."""


@evidence(*_SLICES, "tensor.pad")
def _bracketed_lists(op: Operation) -> int | None:
    return 15 if any(isinstance(op.attributes.get(name), tuple) for name in _OLD_MARKERS) else None


@upgrade(*_SLICES, "tensor.pad")
def _dense_lists(op: Operation, release: int) -> None:
    for name, marker in _OLD_MARKERS.items():
        items = op.attributes.get(name)
        if isinstance(items, tuple) and all(isinstance(item, Number) for item in items):
            op.attributes[name] = DenseArray(tuple(DYNAMIC if item == marker else item for item in plain(items)))


@upgrade("tensor.insert_slice")
def _loosely_typed_source(op: Operation, release: int) -> Sequence[Operation] | None:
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


@upgrade("tensor.empty")
def _sizes_from_type(op: Operation, release: int) -> None:
    sizes = plain(op.attributes.pop("static_sizes", None))
    if isinstance(sizes, tuple) and len(op.results) == 1:
        type_ = op.results[0].type
        if tuple(None if size == -1 else size for size in sizes) != shape_of(type_):
            raise IllegalError(f"the sizes {list(sizes)} are not those of {type_}")


@upgrade("tensor.pad")
def _pad(op: Operation, release: int) -> None:
    if op.old_name != "linalg.pad_tensor":
        return
    last = op.body.operations[-1:]
    if last and last[0].name == "linalg.yield":
        last[0].old_name, last[0].name = last[0].name, "tensor.yield"
    # A fourth group named a destination, none of whose elements reached the result.
    if isinstance(sizes := op.get("operandSegmentSizes"), tuple) and len(sizes) == 4:
        op.operands = [value for group in op.segments(4)[:3] for value in group]
        op.attributes["operandSegmentSizes"] = DenseArray(sizes[:3], I32)


@evidence(*_EXPANSIONS)
def _no_output_shape(op: Operation) -> int | None:
    return None if "static_output_shape" in op.attributes else 18


@upgrade(*_EXPANSIONS)
def _output_shape(op: Operation, release: int) -> Sequence[Operation] | None:
    """Up to release 18 a group had at most one dynamic size, which was what its static ones left of the source's."""
    if "static_output_shape" in op.attributes or len(op.operands) != 1 or len(op.results) != 1:
        return None
    shape: Any = shape_of(op.results[0].type) or ()
    op.attributes["static_output_shape"] = DenseArray(tuple(DYNAMIC if size is None else size for size in shape))
    groups, added = op.get("reassociation"), []
    if not isinstance(groups, tuple) or not all(isinstance(group, tuple) for group in groups):
        return None

    def add(name: str, *operands: Value, **attributes: Any) -> Value:
        added.append(Operation.build(name, operands, [INDEX], attributes, location=op.location))
        added[-1].old_name = op.spelled
        return added[-1].results[0]

    for axis, group in enumerate(groups):
        sizes = [size for position, size in enumerate(shape) if position in group]
        if sizes.count(None) > 1:
            raise IllegalError(f"needs an output shape, since dimensions {list(group)} have several dynamic sizes")
        if None in sizes:
            whole = add(f"{op.dialect}.dim", op.operands[0], add("arith.constant", value=Number(axis, INDEX)))
            known = add("arith.constant", value=Number(prod(filter(None, sizes)), INDEX))
            op.operands.append(add("arith.divui", whole, known))
    return [*added, op]


@upgrade("std.rank")
def _rank(op: Operation, release: int) -> None:
    on_memref = any(isinstance(value.type, MemRefType) for value in op.operands)
    op.old_name, op.name = op.spelled, "memref.rank" if on_memref else "tensor.rank"
