"""Operations that give another view of the same buffer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.common import shaped
from tosaref.dialects.common.history import MIXED_LISTS
from tosaref.dialects.common.indexing import expect_alignment, expect_indices
from tosaref.dialects.common.shaped import own_type, ranked, shown
from tosaref.dialects.common.slicing import SLICE_HISTORY, Slice, Sliced, expect_static_bounds
from tosaref.dialects.common.syntax import CAST, EXTRACT_SLICE
from tosaref.dialects.common.tightening import tightened
from tosaref.dialects.memref import DIALECT, history, syntax
from tosaref.dialects.memref.layouts import (
    conforming,
    expect_inferred,
    expect_row_major,
    layout_of,
    layouts_agree,
    plus,
    result_view,
    source_and_view,
    split_strides,
    strided_layout_of,
    times,
)
from tosaref.ir import (
    I8,
    MOVES,
    AffineMap,
    Attributes,
    Dim,
    IllegalError,
    MemRefType,
    Misfit,
    Operation,
    Strided,
    Type,
    UnpredictableError,
    UnsupportedError,
    Upgrade,
    dtype_of,
    shapes_agree,
)
from tosaref.ir.types import bit_width
from tosaref.runtime import Kernel, Lens, Machine, MemRef, expect, expect_counts


def _expect_layout(layout: Strided, result: Type) -> None:
    agree = layouts_agree(layout, strided_layout_of(result), ranked(result))
    expect(agree, f"the view has the layout {layout}, which is not that of {result}")


def _verify_cast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, result = source_and_view(op)
    shaped.expect_compatible(source, result)
    expect(source.shape is not None or result.shape is not None, f"one of {source} and {result} needs a rank")
    if (layout := layout_of(source)) and layout_of(result) and 0 not in ranked(source):
        sizes = [old if new is None else new for old, new in zip(ranked(source), ranked(result))]
        expect(layouts_agree(layout, strided_layout_of(result), sizes), f"the layouts of {source} and {result} differ")


def _verify_space_cast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, result = (shaped.of_kind(value, MemRefType) for value in (*op.operands, *op.results))
    expect(replace(source, space=result.space) == result, f"{source} and {result} may differ only in memory space")


@DIALECT.operation("memref.cast", effect=MOVES, verify=_verify_cast, syntax=CAST, vector_elements=True)
@DIALECT.operation("memref.memory_space_cast", effect=MOVES, verify=_verify_space_cast, syntax=CAST)
def _cast(op: Operation, machine: Machine) -> Kernel:
    type_ = shaped.unnested(op.results[0].type)
    return lambda source: conforming(source, type_)


class Assumption(Attributes):
    alignment: int


def _verify_assume_alignment(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    expect_alignment(op)
    ranked(op.operands[0].type)
    source, result = own_type(op, op.operands[0]), op.results[0].type
    expect(source == result, f"the result has type {result}, but the operand has type {source}")


@DIALECT.operation(
    "memref.assume_alignment",
    effect=MOVES,
    verify=_verify_assume_alignment,
    syntax=syntax.ASSUME_ALIGNMENT,
    attributes=Assumption,
    history=[Upgrade(history.gives_its_operand)],
)
def _assume_alignment(op: Operation, machine: Machine) -> Kernel:
    return lambda source: source


def _sliced(layout: Any, window: Any, kept: Sequence[int]) -> tuple[Any, tuple[Any, ...]]:
    """The offset and strides of a subview, from those of its source: all static or dynamic, or all known."""
    offset = layout.offset
    for start, stride in zip(window.offsets, layout.strides):
        offset = plus(offset, times(start, stride))
    return offset, tuple(times(layout.strides[axis], window.strides[axis]) for axis in kept)


def _verify_subview_type(op: Operation) -> None:
    shaped.expect_operands(op, 1, 1)
    (source, result), slice_ = source_and_view(op), Slice.of(op, 1)
    offset, strides = _sliced(strided_layout_of(source), slice_, slice_.kept_axes(source, result))
    _expect_layout(Strided(strides, offset), result)


def _verify_subview(op: Operation, machine: Machine) -> None:
    _verify_subview_type(op)
    expect_static_bounds(op, 1)


def _exact_subview(op: Operation) -> None:
    source, slice_ = op.operands[0].type, Slice.of(op, 1)
    expect_inferred(op, *_sliced(strided_layout_of(source), slice_, slice_.kept_axes(source, op.results[0].type)))


@DIALECT.operation(
    "memref.subview",
    effect=MOVES,
    verify=_verify_subview,
    syntax=EXTRACT_SLICE,
    attributes=Sliced,
    history=[*SLICE_HISTORY, *tightened(21, _verify_subview_type, _exact_subview)],
)
def _subview(op: Operation, machine: Machine) -> Kernel:
    slice_ = Slice.of(op, 1)
    kept = slice_.kept_axes(op.operands[0].type, op.results[0].type)

    def run(source: MemRef, *operands: Any) -> MemRef:
        window = slice_.window(operands, machine)
        window.expect_within(source.shape)
        offset, strides = _sliced(source, window, kept)
        return result_view(op, source, offset, [window.sizes[axis] for axis in kept], strides)

    return run


def _verify_reinterpret_cast(op: Operation, machine: Machine | None = None) -> None:
    shaped.expect_operands(op, 1, 1)
    (source, result), slice_ = source_and_view(op), Slice.of(op, 1)
    shaped.expect_same_element(source, result)
    expect(len(slice_.offsets) == 1, f"needs one offset, but has {len(slice_.offsets)}")
    expect(shapes_agree(slice_.sizes, ranked(result)), f"the sizes {shown(slice_.sizes)} are not those of {result}")
    expect(len(slice_.strides) == len(slice_.sizes), f"has {len(slice_.strides)} strides for {result}")
    _expect_layout(Strided(slice_.strides, slice_.offsets[0]), result)


def _exact_reinterpret_cast(op: Operation) -> None:
    result, (offsets, sizes, strides) = op.results[0].type, Slice.of(op, 1)
    layout = strided_layout_of(result)
    pairs = zip((*offsets, *sizes, *strides), (layout.offset, *ranked(result), *layout.strides))
    expect(all(known in (None, given) for given, known in pairs), f"what is static in {result} must be given so")


@DIALECT.operation(
    "memref.reinterpret_cast",
    effect=MOVES,
    verify=_verify_reinterpret_cast,
    syntax=syntax.REINTERPRET_CAST,
    attributes=Sliced,
    history=[*MIXED_LISTS, *tightened(21, _verify_reinterpret_cast, _exact_reinterpret_cast)],
)
def _reinterpret_cast(op: Operation, machine: Machine) -> Kernel:
    slice_ = Slice.of(op, 1)

    def run(source: MemRef, *operands: Any) -> MemRef:
        (offset,), sizes, strides = slice_.window(operands, machine)
        shaped.expect_size(sizes, op.results[0].type, machine)
        return result_view(
            op, source, offset, sizes, strides
        )  # The offset counts from the allocation, not from `source`.

    return run


def _verify_metadata(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, None)
    source = own_type(op, op.operands[0])
    expect_counts(op, 1, 2 + 2 * len(ranked(source)))
    _, base = source_and_view(op)
    expect(base.shape == () and base.element == source.element, f"{base} cannot be the base buffer of {source}")
    expect_indices(op.results[1:], "offset, sizes and strides")
    strided_layout_of(source)


@DIALECT.operation("memref.extract_strided_metadata", effect=MOVES, verify=_verify_metadata, syntax=syntax.METADATA)
def _extract_strided_metadata(op: Operation, machine: Machine) -> Kernel:
    def run(source: MemRef) -> Sequence[Any]:
        return [source.viewed(0, (), ()), *map(np.int64, (source.offset, *source.shape, *source.strides))]

    return run


class Transpose(Attributes):
    permutation: AffineMap


def _permutation(op: Operation) -> list[int]:
    permutation, rank = Transpose.of(op).permutation, len(ranked(op.operands[0].type))
    if permutation.dims == len(permutation.results) == rank:
        axes = [result.position for result in permutation.results if isinstance(result, Dim)]
        if sorted(axes) == list(range(rank)):
            return axes
    raise IllegalError(f"{permutation} is not a permutation of {rank} dimensions")


def _verify_transpose(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    (source, result), axes = source_and_view(op), _permutation(op)
    shaped.expect_same_element(source, result)
    shape, layout = tuple(ranked(source)[axis] for axis in axes), strided_layout_of(source)
    expect(shape == ranked(result), f"the transposed shape {shown(shape)} is not that of {result}")
    expect_inferred(op, layout.offset, [layout.strides[axis] for axis in axes])


@DIALECT.operation(
    "memref.transpose", effect=MOVES, verify=_verify_transpose, syntax=syntax.TRANSPOSE, attributes=Transpose
)
def _transpose(op: Operation, machine: Machine) -> Kernel:
    axes = _permutation(op)
    return lambda source: result_view(
        op, source, source.offset, [source.shape[axis] for axis in axes], [source.strides[axis] for axis in axes]
    )


def _verify_view(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 2, 1)
    source, result = source_and_view(op)
    expect(source.element == I8 and len(ranked(source)) == 1, f"needs a row of i8, but has {source}")
    expect_row_major(source)
    expect_row_major(result)
    expect_indices(op.operands[1:2], "offsets")
    shaped.expect_dynamic_sizes(result, op.operands[2:])
    if bit_width(result) != 8 * dtype_of(result).itemsize:
        raise UnsupportedError(f"MLIR does not say how the elements of {result} lie in bytes")


@DIALECT.operation("memref.view", effect=MOVES, verify=_verify_view, syntax=syntax.VIEW)
def _view_of_bytes(op: Operation, machine: Machine) -> Kernel:
    type_ = op.results[0].type
    dtype = dtype_of(type_)

    def run(source: MemRef, shift: Any, *sizes: Any) -> MemRef:
        shift, shape = int(machine.defined(shift, "the offset")), shaped.new_shape(type_, sizes, machine)
        count = prod(shape) * dtype.itemsize
        if not 0 <= shift <= source.shape[0] - count:
            error = UnpredictableError(f"{count} bytes at offset {shift} are out of bounds for {source.shape[0]} bytes")
            raise error.about([Misfit(-shift, 0) if shift < 0 else Misfit(shift + count, int(source.shape[0]))])
        start = (source.lens.start if source.lens else 0) + source.offset + shift
        return MemRef(source.allocation, 0, shape, split_strides(1, shape), Lens(start, dtype))

    return run
