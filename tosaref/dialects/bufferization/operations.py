"""The bufferization dialect. A tensor is a value, so crossing between it and a buffer copies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.dialects.bufferization import DIALECT, history, syntax
from tosaref.dialects.common import shaped
from tosaref.dialects.common import syntax as common_syntax
from tosaref.dialects.common.shaped import of_kind
from tosaref.dialects.memref.layouts import buffer_holding
from tosaref.dialects.memref.storage import expect_same_shape, freeing
from tosaref.ir import (
    I1,
    MOVES,
    Attributes,
    Former,
    MemRefType,
    Operation,
    TensorType,
    Upgrade,
    Verify,
    shape_of,
)
from tosaref.runtime import Kernel, Machine, MemRef, expect, expect_counts


class Aliasing(Attributes):
    without_effect = ("restrict", "writable")


class ToBuffer(Attributes):
    read_only: bool = False


class AllocTensor(Attributes):
    without_effect = ("memory_space", "escape")


class Materialize(Attributes):
    restrict: bool = False
    writable: bool = False


def _conversion(source: type[TensorType | MemRefType], result: type[TensorType | MemRefType]) -> Verify:
    def verify(op: Operation, machine: Machine) -> None:
        expect_counts(op, 1, 1)
        shaped.expect_compatible(of_kind(op.operands[0], source), of_kind(op.results[0], result))
        before, after = op.operands[0].type, op.results[0].type
        expect(source is result or shape_of(before) == shape_of(after), f"the shapes of {before} and {after} differ")

    return verify


def _as_result(op: Operation, value: Any) -> Any:
    shaped.expect_shape(value.shape, op.results[0].type)
    return value


@DIALECT.operation(
    "bufferization.to_tensor",
    effect=MOVES,
    attributes=Aliasing,
    syntax=syntax.TO_TENSOR,
    history=[Former("memref.tensor_load", 13)],
    verify=_conversion(MemRefType, TensorType),
)
def _to_tensor(op: Operation, machine: Machine) -> Kernel:
    return lambda memref: _as_result(op, memref.read())


@DIALECT.operation(
    "bufferization.to_buffer",
    effect=MOVES,
    attributes=ToBuffer,
    syntax=syntax.TO_BUFFER,
    history=[Former("memref.buffer_cast", 13), Former("bufferization.to_memref", 20)],
    verify=_conversion(TensorType, MemRefType),
)
def _to_buffer(op: Operation, machine: Machine) -> Kernel:
    read_only = ToBuffer.of(op).read_only

    def run(tensor: Any) -> MemRef:
        memref = buffer_holding(_as_result(op, tensor), op.results[0].type, machine)
        memref.allocation.constant = read_only
        return memref

    return run


@DIALECT.operation(
    "bufferization.clone",
    effect=MOVES,
    syntax=common_syntax.CAST,
    history=[Former("memref.clone", 13)],
    verify=_conversion(MemRefType, MemRefType),
)
def _clone(op: Operation, machine: Machine) -> Kernel:
    return lambda memref: buffer_holding(_as_result(op, memref.read()), op.results[0].type, machine)


def _verify_alloc_tensor(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    result = of_kind(op.results[0], TensorType)
    sizes, copy, _ = op.segments(3)
    if copy:
        expect(len(copy) == 1 and not sizes, "takes either dynamic sizes or one tensor to copy")
        expect(copy[0].type == result, f"copies {copy[0].type}, but its result has type {result}")
    else:
        shaped.expect_dynamic_sizes(result, sizes)


@DIALECT.operation(
    "bufferization.alloc_tensor",
    effect=MOVES,
    attributes=AllocTensor,
    syntax=syntax.ALLOC_TENSOR,
    history=[Upgrade(history.no_size_hint)],
    verify=_verify_alloc_tensor,
)
def _alloc_tensor(op: Operation, machine: Machine) -> Kernel:
    sizes, copy, _ = op.segments(3)
    if copy:
        return lambda tensor, *hint: tensor
    contents = shaped.uninitialised(op, machine)
    return lambda *operands: contents(*operands[: len(sizes)])


def _verify_materialize(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, None)
    destination = op.operands[1].type
    shaped.expect_compatible(of_kind(op.operands[0], TensorType), destination)
    wanted = [] if isinstance(destination, MemRefType) else [of_kind(op.operands[1], TensorType)]
    expect([value.type for value in op.results] == wanted, f"its results do not suit a destination of {destination}")
    flags = Materialize.of(op)
    expect(flags.writable != bool(wanted), "must be writable if its destination is a memref, and only then")
    expect(not (flags.restrict and wanted), "can be restrict only if its destination is a memref")


@DIALECT.operation(
    "bufferization.materialize_in_destination",
    effect=MOVES,
    attributes=Materialize,
    syntax=syntax.MATERIALIZE_IN_DESTINATION,
    history=[Former("memref.tensor_store", 17, syntax.TENSOR_STORE), Upgrade(history.stored)],
    verify=_verify_materialize,
)
def _materialize_in_destination(op: Operation, machine: Machine) -> Kernel:
    def run(source: Any, destination: Any) -> Any:
        expect_same_shape(source, destination)
        if type(destination) is MemRef:
            destination.write(source)
        return source

    return run


def _verify_dealloc(op: Operation, machine: Machine) -> None:
    memrefs, conditions, retained = op.segments(3)
    expect_counts(op, None, len(retained))
    expect(len(memrefs) == len(conditions), f"has {len(memrefs)} memrefs but {len(conditions)} conditions")
    expect(all(value.type == I1 for value in (*conditions, *op.results)), "its conditions and results must be i1")
    for value in (*memrefs, *retained):
        of_kind(value, MemRefType)


@DIALECT.operation("bufferization.dealloc", effect=MOVES, syntax=syntax.DEALLOC, verify=_verify_dealloc)
def _dealloc(op: Operation, machine: Machine) -> Kernel:
    """Frees, once, each owned buffer that no retained memref aliases. Says of each retained one if it is owned."""
    count, free = len(op.segments(3)[0]), freeing(op, machine)

    def run(*operands: Any) -> Any:
        candidates = zip(operands[:count], operands[count : 2 * count])
        owned = {memref.allocation: memref for memref, owns in candidates if machine.defined(owns, "a condition")}
        retained = [memref.allocation for memref in operands[2 * count :]]
        for allocation, memref in owned.items():
            if allocation not in retained:
                free(memref)
        results: Sequence[Any] = [np.bool_(allocation in owned) for allocation in retained]
        return results[0] if len(results) == 1 else results

    return run


def _verify_dealloc_tensor(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 0)
    of_kind(op.operands[0], TensorType)


@DIALECT.operation(
    "bufferization.dealloc_tensor", effect=MOVES, syntax=syntax.DEALLOC_TENSOR, verify=_verify_dealloc_tensor
)
def _dealloc_tensor(op: Operation, machine: Machine) -> Kernel:
    """Which tensors share the freed storage is up to bufferization, so later uses are not checked."""
    return lambda tensor: None
