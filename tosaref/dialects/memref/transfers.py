"""Transfers by DMA, and prefetches.

A transfer reads its source when it starts. Its destination is undefined from then until the wait on its tag.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.common.indexing import checked, expect_indices
from tosaref.dialects.common.shaped import expect_same_element, of_kind, ranked
from tosaref.dialects.memref import DIALECT, syntax
from tosaref.dialects.memref.layouts import split_strides
from tosaref.ir import MOVES, Attributes, MemRefType, Operation, UnpredictableError, UnsupportedError, Value
from tosaref.runtime import Kernel, Machine, MemRef, Shadowed, data_of, expect, expect_counts

_PENDING = "transfers"


class Place(NamedTuple):
    memref: MemRef
    indices: Sequence[Any]


class Prefetch(Attributes):
    without_effect = ("isWrite", "localityHint", "isDataCache")


def expect_transfer(source: Value, target: Value, counts: Sequence[Value]) -> None:
    expect_same_element(source.type, target.type)
    expect(len(counts) in (1, 3), "needs a number of elements, and both or neither of a stride and a chunk size")


def _pending(tag: Place, machine: Machine) -> list[tuple[MemRef, Any, Any]]:
    """The writes that a wait on this tag completes."""
    memref = tag.memref
    position = memref.offset + sum(map(mul, checked(tag.indices, memref.shape, machine), memref.strides))
    writes: list[tuple[MemRef, Any, Any]] = machine.state.setdefault((_PENDING, memref.allocation, int(position)), [])
    return writes


def _elements(place: Place, count: int, stride: int, chunk: int, machine: Machine) -> tuple[Any, ...]:
    """A NumPy index for `count` elements from a place on, in chunks that start `stride` apart."""
    memref, rank = place.memref, len(place.indices)
    shape, dense = memref.shape[:rank], split_strides(1, memref.shape)
    first = sum(map(mul, map(int, checked(place.indices, shape, machine)), split_strides(1, shape)))
    chunks = count // chunk
    ends = (first + chunk, first + (chunks - 1) * stride + chunk)
    in_one_row = rank and memref.strides[rank - 1] == 1 and max(ends) - first + place.indices[-1] <= shape[-1]
    if count > 1 and not in_one_row and list(memref.strides) != dense:
        raise UnsupportedError("a transfer across the gaps of a view has no meaning that tosaref knows")
    if max(ends) > prod(shape) or min(ends) < chunk:
        raise UnpredictableError(f"a transfer of {count} elements reaches outside a buffer of shape {list(shape)}")
    machine.reserve([count, rank], np.dtype(np.int64))
    flat = first + np.arange(chunks)[:, None] * stride + np.arange(chunk)
    return np.unravel_index(flat.reshape(-1), shape) if rank else (np.newaxis,)


def _source_is_slower(op: Operation) -> bool:
    """The stride is that of the side whose memory space has the lower number."""
    types = [value.type for value in op.operands if isinstance(value.type, MemRefType)]
    source, target = ((type_.space or "0").split()[0] for type_ in types[:2])
    if not source.isdecimal() or not target.isdecimal() or source == target:
        raise UnsupportedError("the memory spaces of a strided transfer do not say which side has the stride")
    return int(source) < int(target)


def starting(op: Operation, machine: Machine) -> Kernel:
    """A function from three places and the counts, which starts a transfer in the name of `op`."""
    unfinished = machine.cause(op, "the destination of an unfinished transfer")

    def start(source: Place, target: Place, tag: Place, *counts: Any) -> None:
        count, *strided = (int(machine.defined(value, "the size of a transfer")) for value in counts)
        if not count:
            return
        stride, chunk = strided or (count, count)
        if count < 0 or chunk <= 0 or count % chunk:
            raise UnpredictableError(f"cannot transfer {count} elements in chunks of {chunk}")
        strides = (stride, chunk) if stride == chunk or _source_is_slower(op) else (chunk, stride)
        read, written = (_elements(side, count, step, chunk, machine) for side, step in zip((source, target), strides))
        value = source.memref.read(read)
        data = data_of(value)
        target.memref.write(Shadowed(data, np.broadcast_to(unfinished, data.shape)), written)
        if source.memref.allocation is target.memref.allocation and (source.memref.shadow[read] == unfinished).any():
            raise UnpredictableError("the source of a transfer overlaps the destination of one")
        _pending(tag, machine).append((target.memref, value, written))

    return start


def waiting(machine: Machine) -> Kernel:
    """A function from a tag's place and a count, which completes the transfers with that tag."""

    def wait(tag: Place, count: Any) -> None:
        pending = _pending(tag, machine)
        for memref, value, index in pending:
            memref.write(value, index)
        pending.clear()

    return wait


def _after_place(operands: Sequence[Value]) -> Sequence[Value]:
    """State that the operands begin with a memref and its indices, and give the rest."""
    expect(operands, "needs a ranked memref")
    end = 1 + len(ranked(of_kind(operands[0], MemRefType)))
    expect(len(operands) >= end, f"needs {end - 1} indices for {operands[0].type}")
    expect_indices(operands[1:end])
    return operands[end:]


def _verify_start(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 0)
    target = _after_place(op.operands)
    rest = _after_place(target)
    counts = [*rest[:1], *_after_place(rest[1:])]
    expect_indices(counts, "counts")
    expect_transfer(op.operands[0], target[0], counts)


@DIALECT.operation("memref.dma_start", effect=MOVES, verify=_verify_start, syntax=syntax.DMA, vector_elements=True)
def _dma_start(op: Operation, machine: Machine) -> Kernel:
    start = starting(op, machine)
    spans = [
        (at, at + 1 + len(ranked(value.type)))
        for at, value in enumerate(op.operands)
        if isinstance(value.type, MemRefType)
    ]

    def run(*operands: Any) -> None:
        places = (Place(operands[at], operands[at + 1 : end]) for at, end in spans)
        start(*places, operands[spans[1][1]], *operands[spans[2][1] :])

    return run


def _verify_wait(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 0)
    expect(len(_after_place(op.operands)) == 1, "needs a number of elements after its tag")
    expect_indices(op.operands[-1:], "counts")


@DIALECT.operation("memref.dma_wait", effect=MOVES, verify=_verify_wait, syntax=syntax.DMA)
def _dma_wait(op: Operation, machine: Machine) -> Kernel:
    wait = waiting(machine)
    return lambda tag, *rest: wait(Place(tag, rest[:-1]), rest[-1])


def _verify_prefetch(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 0)
    expect(not _after_place(op.operands), "has too many indices")


@DIALECT.operation(
    "memref.prefetch",
    effect=MOVES,
    verify=_verify_prefetch,
    attributes=Prefetch,
    syntax=syntax.PREFETCH,
    vector_elements=True,
)
def prefetch(op: Operation, machine: Machine) -> Kernel:
    """It is a hint, which may name any address."""
    return lambda *operands: None
