"""Views of a buffer that merge or split its dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

from tosaref.dialects.common import reshaping, shaped
from tosaref.dialects.common.history import EXPANSION
from tosaref.dialects.common.shaped import ranked
from tosaref.dialects.common.syntax import REASSOCIATE, RESHAPE
from tosaref.dialects.common.tightening import tightened
from tosaref.dialects.memref import DIALECT
from tosaref.dialects.memref.layouts import (
    expect_inferred,
    layout_of,
    result_view,
    source_and_view,
    split_strides,
    strided_layout_of,
    times,
)
from tosaref.ir import (
    MOVES,
    Former,
    MemRefType,
    Operation,
    UnpredictableError,
)
from tosaref.runtime import Kernel, Machine, MemRef, expect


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


def _expect_strided(op: Operation) -> None:
    strided_layout_of(op.operands[0].type)
    strided_layout_of(op.results[0].type)


def _verify_collapse(op: Operation, machine: Machine | None = None) -> None:
    reshaping.verify_collapse(op, machine)
    source_and_view(op)


def _exact_collapse(op: Operation) -> None:
    source, result = source_and_view(op)
    if source.layout is None:
        expect(result.layout is None, f"{result} must have the identity layout, as {source} has")
    elif layout := layout_of(source):
        shape, strides = ranked(source), list(strided_layout_of(result).strides)
        for position, group in enumerate(reshaping.Collapse.of(op).reassociation):
            used = [axis for axis in group if shape[axis] != 1] or group[:1]
            # Releases differ on the stride where the innermost size is dynamic.
            if shape[used[-1]] is not None or len(group) == 1:
                strides[position] = layout.strides[used[-1]]
        expect_inferred(op, layout.offset, strides)


@DIALECT.operation(
    "memref.collapse_shape",
    effect=MOVES,
    verify=_verify_collapse,
    attributes=reshaping.Collapse,
    syntax=REASSOCIATE,
    history=[Former("linalg.collapse_shape", 13), *tightened(21, _verify_collapse, _exact_collapse)],
)
def _collapse_shape(op: Operation, machine: Machine) -> Kernel:
    _expect_strided(op)
    new_shape, groups = reshaping.collapsing(op, machine), reshaping.Collapse.of(op).reassociation
    return lambda source: result_view(
        op, source, source.offset, new_shape(source.shape), [_merged_stride(source, group) for group in groups]
    )


def _verify_expand(op: Operation, machine: Machine | None = None) -> None:
    reshaping.verify_expand(op, machine)
    source_and_view(op)


def _exact_expand(op: Operation) -> None:
    source, result = source_and_view(op)
    if source.layout is None:
        expect(result.layout is None, f"{result} must have the identity layout, as {source} has")
    elif layout := layout_of(source):
        shape = ranked(result)
        strides: list[int | None] = [1] * len(shape)
        for stride, group in zip(layout.strides, reshaping.Collapse.of(op).reassociation):
            for axis in group:
                strides[axis] = reduce(times, shape[axis + 1 : group[-1] + 1], stride)
        expect_inferred(op, layout.offset, strides)


@DIALECT.operation(
    "memref.expand_shape",
    effect=MOVES,
    verify=_verify_expand,
    attributes=reshaping.Expand,
    syntax=REASSOCIATE,
    history=[Former("linalg.expand_shape", 13), *EXPANSION, *tightened(21, _verify_expand, _exact_expand)],
)
def _expand_shape(op: Operation, machine: Machine) -> Kernel:
    _expect_strided(op)
    new_shape, groups = reshaping.expanding(op, machine), reshaping.Collapse.of(op).reassociation

    def run(source: MemRef, *operands: Any) -> MemRef:
        shape = new_shape(source.shape, *operands)
        strides = [1] * len(shape)
        for stride, group in zip(source.strides, groups):
            strides[group[0] : group[-1] + 1] = split_strides(stride, shape[group[0] : group[-1] + 1])
        return result_view(op, source, source.offset, shape, strides)

    return run


def _verify_reshape(op: Operation, machine: Machine) -> None:
    reshaping.verify_reshape(op, machine)
    for value in (op.operands[0], *op.results):
        expect(shaped.of_kind(value, MemRefType).layout is None, f"needs the identity layout, but has {value.type}")


@DIALECT.operation("memref.reshape", effect=MOVES, verify=_verify_reshape, syntax=RESHAPE)
def _reshape(op: Operation, machine: Machine) -> Kernel:
    new_shape = reshaping.reshaping(op, machine)

    def run(source: MemRef, sizes: MemRef) -> MemRef:
        shape = new_shape(source.shape, sizes.read())
        stride = _merged_stride(source, range(len(source.shape)))
        return result_view(op, source, source.offset, shape, split_strides(stride, shape))

    return run
