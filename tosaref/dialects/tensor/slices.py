"""Reading and replacing parts of a tensor: elements and slices."""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.dialects.common import access_formulas
from tosaref.dialects.common import syntax as common_syntax
from tosaref.dialects.common.indexing import checked, elements_at, expect_access, part_of, with_part
from tosaref.dialects.common.lookups import element_on_terms, within
from tosaref.dialects.common.shaped import expect_operands, expect_size, own_type
from tosaref.dialects.common.slicing import SLICE_HISTORY, Slice, Sliced, expect_static_bounds
from tosaref.dialects.tensor import DIALECT, history, syntax
from tosaref.ir import (
    DESTINATION,
    MOVES,
    SOURCE,
    IllegalError,
    Operation,
    OpSpec,
    UnpredictableError,
    Upgrade,
    dtype_of,
    unequal,
)
from tosaref.runtime import Kernel, Machine, MemRef, rearranged
from tosaref.terms import NotModelledError
from tosaref.terms.machine import is_symbolic
from tosaref.terms.operands import lifted, modelled


def _expect_destination_type(op: Operation) -> None:
    destination, result = op.operands[1].type, op.results[0].type
    if result != destination:
        raise IllegalError(f"the result has type {result}, but the destination has type {destination}")


def _verify_extract(op: Operation, machine: Machine) -> None:
    expect_operands(op, 1, 1)
    expect_access(own_type(op, op.operands[0]), op.operands[1:], op.results[0].type)


@DIALECT.operation(
    "tensor.extract",
    effect=MOVES,
    syntax=common_syntax.EXTRACT,
    verify=_verify_extract,
    formula=access_formulas.extract,
    on_terms=element_on_terms,
    lanewise=True,
)
def _extract(op: Operation, machine: Machine) -> Kernel:
    return lambda source, *indices: elements_at(source, checked(indices, source.shape, machine))


def _verify_insert(op: Operation, machine: Machine) -> None:
    expect_operands(op, 2, 1)
    expect_access(own_type(op, op.operands[1]), op.operands[2:], op.operands[0].type)
    _expect_destination_type(op)


@DIALECT.operation(
    "tensor.insert", effect=MOVES, operands={1: DESTINATION}, syntax=syntax.INSERT, verify=_verify_insert
)
def _insert(op: Operation, machine: Machine) -> Kernel:
    return lambda scalar, whole, *indices: with_part(whole, checked(indices, whole.shape, machine), scalar)


def _verify_extract_slice(op: Operation, machine: Machine) -> None:
    expect_operands(op, 1, 1)
    Slice.of(op, 1).kept_axes(own_type(op, op.operands[0]), own_type(op, op.results[0]))
    expect_static_bounds(op, 1)


@DIALECT.operation(
    "tensor.extract_slice",
    effect=MOVES,
    attributes=Sliced,
    operands={0: SOURCE},
    syntax=common_syntax.EXTRACT_SLICE,
    history=SLICE_HISTORY,
    verify=_verify_extract_slice,
)
def _extract_slice(op: Operation, machine: Machine) -> Kernel:
    slice_, type_ = Slice.of(op, 1), op.results[0].type
    kept = slice_.kept_axes(op.operands[0].type, type_)

    def run(source: Any, *operands: Any) -> Any:
        window = slice_.window(operands, machine)
        window.expect_within(source.shape)
        shape = [window.sizes[axis] for axis in kept]
        if 0 in shape:
            expect_size(shape, type_, machine)
            return np.empty(shape, dtype_of(type_))
        index = window.selection()
        if type(source) is MemRef:
            source, index = source.read(index), (...,)
        return rearranged(lambda array: array[index].reshape(shape), source)

    return run


def _verify_insertion(op: Operation, results: int) -> None:
    expect_operands(op, 2, results)
    Slice.of(op, 2).kept_axes(own_type(op, op.operands[1]), own_type(op, op.operands[0]))
    expect_static_bounds(op, 2)


def _verify_insert_slice(op: Operation, machine: Machine) -> None:
    _verify_insertion(op, 1)
    _expect_destination_type(op)


def _insert_slice_on_terms(op: Operation, machine: Machine) -> Kernel:
    """Along an axis whose offset is a term, the slice must have size 1. Each place then chooses between new and old."""
    slice_, plain, type_ = Slice.of(op, 2), insert_into(op, machine), op.results[0].type
    dynamic = [axis for axis, offset in enumerate(slice_.offsets) if offset is None]

    def run(source: Any, destination: Any, *operands: Any) -> Any:
        offsets = {axis: offset for axis, offset in zip(dynamic, operands) if is_symbolic(offset)}
        if not offsets:
            return plain(source, destination, *operands)
        known = [np.int64(0) if axis in offsets else offset for axis, offset in zip(dynamic, operands)]
        window = slice_.window([*known, *operands[len(dynamic) :]], machine)
        window.expect_within(destination.shape)
        filled = [window.sizes[axis] for axis in slice_.kept_axes(op.operands[1].type, op.operands[0].type)]
        if any(window.sizes[axis] != 1 for axis in offsets) or 0 in window.sizes or filled != list(source.shape):
            raise NotModelledError(f"the place of a slice of sizes {window.sizes} depends on the inputs")
        index, hit = list(window.selection()), machine.algebra.constant(1)
        for axis, offset in offsets.items():
            size, index[axis] = destination.shape[axis], slice(None)
            places = np.arange(size).reshape(-1, *[1] * (len(window.sizes) - 1 - axis))
            hit = hit & within(machine, offset, size).eq(places)
        old = destination.read(tuple(index)) if type(destination) is MemRef else part_of(destination, tuple(index))
        new = hit.select(lifted(machine, source, type_).reshape(tuple(window.sizes)), lifted(machine, old, type_))
        return with_part(destination, tuple(index), machine.algebra.value(new, modelled(type_)))

    return run


@DIALECT.operation(
    "tensor.insert_slice",
    on_terms=_insert_slice_on_terms,
    effect=MOVES,
    attributes=Sliced,
    operands={1: DESTINATION},
    syntax=syntax.INSERT_SLICE,
    history=[*SLICE_HISTORY, Upgrade(history.loosely_typed_source)],
    verify=_verify_insert_slice,
)
def insert_into(op: Operation, machine: Machine) -> Kernel:
    """A function from the operands of `insert_slice` or `parallel_insert_slice` to the updated destination."""
    slice_ = Slice.of(op, 2)
    kept = slice_.kept_axes(op.operands[1].type, op.operands[0].type)

    def run(source: Any, destination: Any, *operands: Any) -> Any:
        window = slice_.window(operands, machine)
        window.expect_within(destination.shape)
        if [window.sizes[axis] for axis in kept] != list(source.shape):
            error = UnpredictableError(f"a source of shape {list(source.shape)} does not fill the sizes {window.sizes}")
            raise error.about(unequal(source.shape, [window.sizes[axis] for axis in kept]))
        if 0 in window.sizes:
            return destination
        return with_part(destination, window.selection(), rearranged(lambda array: array.reshape(window.sizes), source))

    return run


# It has no kernel of its own: the parallel loop around it applies it, through `insert_into`.
DIALECT.add(
    OpSpec(
        name="tensor.parallel_insert_slice",
        effect=MOVES,
        verify=lambda op, machine: _verify_insertion(op, 0),
        attributes=Sliced,
        syntax=syntax.INSERT_SLICE,
        history=SLICE_HISTORY,
    )
)
