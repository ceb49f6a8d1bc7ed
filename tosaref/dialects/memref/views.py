"""Operations that give another view of the same buffer."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.common import reshaping, shaped
from tosaref.dialects.common.indexing import expect_indices
from tosaref.dialects.common.shaped import own_type, ranked, shown
from tosaref.dialects.common.slicing import Slice
from tosaref.dialects.legacy import operation
from tosaref.dialects.memref.layouts import (
    conforming,
    expect_row_major,
    layout_of,
    layouts_agree,
    plus,
    strided_layout_of,
    times,
)
from tosaref.ir import (
    I8,
    AffineMap,
    Dim,
    IllegalError,
    Operation,
    Strided,
    Type,
    UnpredictableError,
    UnsupportedError,
    dtype_of,
    shapes_agree,
)
from tosaref.runtime import Kernel, Lens, Machine, MemRef, expect, expect_counts


def _view(op: Operation, source: MemRef, offset: int, shape: Sequence[int], strides: Sequence[int]) -> MemRef:
    return conforming(source.viewed(offset, shape, strides), op.results[0].type)


def _expect_layout(layout: Strided, result: Type) -> None:
    agree = layouts_agree(layout, strided_layout_of(result), ranked(result))
    expect(agree, f"the view has the layout {layout}, which is not that of {result}")


def _verify_cast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, result = own_type(op, op.operands[0]), own_type(op, op.results[0])
    shaped.expect_compatible(source, result)
    if (layout := layout_of(source)) and layout_of(result) and 0 not in ranked(source):
        sizes = [old if new is None else new for old, new in zip(ranked(source), ranked(result))]
        expect(layouts_agree(layout, strided_layout_of(result), sizes), f"the layouts of {source} and {result} differ")


@operation("memref.cast", "memref.memory_space_cast", verify=_verify_cast)
def _cast(op: Operation, machine: Machine) -> Kernel:
    return lambda source: conforming(source, op.results[0].type)


def _verify_assume_alignment(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, result = own_type(op, op.operands[0]), op.results[0].type
    expect(source == result, f"the result has type {result}, but the operand has type {source}")


@operation("memref.assume_alignment", verify=_verify_assume_alignment)
def _assume_alignment(op: Operation, machine: Machine) -> Kernel:
    return lambda source: source


def _sliced(layout: Any, window: Any, kept: Sequence[int]) -> tuple[Any, tuple[Any, ...]]:
    """The offset and strides of a subview, from those of its source: all static or dynamic, or all known."""
    offset = layout.offset
    for start, stride in zip(window.offsets, layout.strides):
        offset = plus(offset, times(start, stride))
    return offset, tuple(times(layout.strides[axis], window.strides[axis]) for axis in kept)


def _verify_subview(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 1, 1)
    source, result, slice_ = own_type(op, op.operands[0]), own_type(op, op.results[0]), Slice.of(op, 1)
    offset, strides = _sliced(strided_layout_of(source), slice_, slice_.kept_axes(source, result))
    _expect_layout(Strided(strides, offset), result)


@operation("memref.subview", verify=_verify_subview)
def _subview(op: Operation, machine: Machine) -> Kernel:
    slice_ = Slice.of(op, 1)
    kept = slice_.kept_axes(op.operands[0].type, op.results[0].type)

    def run(source: MemRef, *operands: Any) -> MemRef:
        window = slice_.window(operands, machine)
        window.expect_within(source.shape)
        offset, strides = _sliced(source, window, kept)
        return _view(op, source, offset, [window.sizes[axis] for axis in kept], strides)

    return run


def _verify_reinterpret_cast(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 1, 1)
    result, slice_ = own_type(op, op.results[0]), Slice.of(op, 1)
    shaped.expect_same_element(own_type(op, op.operands[0]), result)
    expect(len(slice_.offsets) == 1, f"needs one offset, but has {len(slice_.offsets)}")
    expect(shapes_agree(slice_.sizes, ranked(result)), f"the sizes {shown(slice_.sizes)} are not those of {result}")
    expect(len(slice_.strides) == len(slice_.sizes), f"has {len(slice_.strides)} strides for {result}")
    _expect_layout(Strided(slice_.strides, slice_.offsets[0]), result)


@operation("memref.reinterpret_cast", verify=_verify_reinterpret_cast)
def _reinterpret_cast(op: Operation, machine: Machine) -> Kernel:
    slice_ = Slice.of(op, 1)

    def run(source: MemRef, *operands: Any) -> MemRef:
        (offset,), sizes, strides = slice_.window(operands, machine)
        shaped.expect_size(sizes, op.results[0].type, machine)
        return _view(op, source, offset, sizes, strides)  # The offset counts from the allocation, not from `source`.

    return run


def _verify_metadata(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, None)
    source = own_type(op, op.operands[0])
    expect_counts(op, 1, 2 + 2 * len(ranked(source)))
    base = own_type(op, op.results[0])
    expect(base.shape == () and base.element == source.element, f"{base} cannot be the base buffer of {source}")
    expect_indices(op.results[1:], "offset, sizes and strides")
    strided_layout_of(source)


@operation("memref.extract_strided_metadata", verify=_verify_metadata)
def _extract_strided_metadata(op: Operation, machine: Machine) -> Kernel:
    def run(source: MemRef) -> Sequence[Any]:
        return [source.viewed(0, (), ()), *map(np.int64, (source.offset, *source.shape, *source.strides))]

    return run


def _permutation(op: Operation) -> list[int]:
    permutation, rank = op.get("permutation"), len(ranked(op.operands[0].type))
    if isinstance(permutation, AffineMap) and permutation.dims == len(permutation.results) == rank:
        axes = [result.position for result in permutation.results if isinstance(result, Dim)]
        if sorted(axes) == list(range(rank)):
            return axes
    raise IllegalError(f"{permutation} is not a permutation of {rank} dimensions")


def _verify_transpose(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, result, axes = own_type(op, op.operands[0]), own_type(op, op.results[0]), _permutation(op)
    shaped.expect_same_element(source, result)
    shape, layout = tuple(ranked(source)[axis] for axis in axes), strided_layout_of(source)
    expect(shapes_agree(shape, ranked(result)), f"the transposed shape {shown(shape)} is not that of {result}")
    _expect_layout(Strided(tuple(layout.strides[axis] for axis in axes), layout.offset), result)


@operation("memref.transpose", verify=_verify_transpose)
def _transpose(op: Operation, machine: Machine) -> Kernel:
    axes = _permutation(op)
    return lambda source: _view(
        op, source, source.offset, [source.shape[axis] for axis in axes], [source.strides[axis] for axis in axes]
    )


def _merged_stride(source: MemRef, axes: Sequence[int]) -> int:
    """The stride of one dimension that runs over all of these, which must be contiguous."""
    used = [axis for axis in axes if source.shape[axis] != 1] or axes[-1:]
    for outer, inner in pairwise(used):
        if source.strides[outer] != source.strides[inner] * source.shape[inner] and 0 not in source.shape:
            raise UnpredictableError(
                f"dimensions {list(axes)} of a view with sizes {list(source.shape)} "
                f"and strides {list(source.strides)} are not contiguous"
            )
    return source.strides[used[-1]] if used else 1


def _split_strides(stride: int, sizes: Sequence[int]) -> list[int]:
    return [stride * prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


def _expect_strided(op: Operation) -> None:
    strided_layout_of(op.operands[0].type)
    strided_layout_of(op.results[0].type)


@operation("memref.collapse_shape", verify=reshaping.verify_collapse)
def _collapse_shape(op: Operation, machine: Machine) -> Kernel:
    _expect_strided(op)
    new_shape, groups = reshaping.collapsing(op, machine), op.get("reassociation")
    return lambda source: _view(
        op, source, source.offset, new_shape(source.shape), [_merged_stride(source, group) for group in groups]
    )


@operation("memref.expand_shape", verify=reshaping.verify_expand)
def _expand_shape(op: Operation, machine: Machine) -> Kernel:
    _expect_strided(op)
    new_shape, groups = reshaping.expanding(op, machine), op.get("reassociation")

    def run(source: MemRef, *operands: Any) -> MemRef:
        shape = new_shape(source.shape, *operands)
        strides = [1] * len(shape)
        for stride, group in zip(source.strides, groups):
            strides[group[0] : group[-1] + 1] = _split_strides(stride, shape[group[0] : group[-1] + 1])
        return _view(op, source, source.offset, shape, strides)

    return run


@operation("memref.reshape", verify=reshaping.verify_reshape)
def _reshape(op: Operation, machine: Machine) -> Kernel:
    new_shape = reshaping.reshaping(op, machine)

    def run(source: MemRef, sizes: MemRef) -> MemRef:
        shape = new_shape(source.shape, sizes.read())
        stride = _merged_stride(source, range(len(source.shape)))
        return _view(op, source, source.offset, shape, _split_strides(stride, shape))

    return run


def _verify_view(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 2, 1)
    source, result = own_type(op, op.operands[0]), own_type(op, op.results[0])
    expect(source.element == I8 and len(ranked(source)) == 1, f"needs a row of i8, but has {source}")
    expect_row_major(source)
    expect_row_major(result)
    expect_indices(op.operands[1:2], "offsets")
    shaped.expect_dynamic_sizes(result, op.operands[2:])
    if shaped.bit_width(result) != 8 * dtype_of(result).itemsize:
        raise UnsupportedError(f"MLIR does not say how the elements of {result} lie in bytes")


@operation("memref.view", verify=_verify_view)
def _view_of_bytes(op: Operation, machine: Machine) -> Kernel:
    type_ = op.results[0].type
    dtype = dtype_of(type_)

    def run(source: MemRef, shift: Any, *sizes: Any) -> MemRef:
        shift, shape = int(machine.defined(shift, "the offset")), shaped.new_shape(type_, sizes, machine)
        count = prod(shape) * dtype.itemsize
        if not 0 <= shift <= source.shape[0] - count:
            raise UnpredictableError(f"{count} bytes at offset {shift} are out of bounds for {source.shape[0]} bytes")
        start = (source.lens.start if source.lens else 0) + source.offset + shift
        return MemRef(source.allocation, 0, shape, _split_strides(1, shape), Lens(start, dtype))

    return run
