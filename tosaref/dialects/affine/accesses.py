"""Loads, stores, prefetches and transfers at the results of an affine map."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tosaref.dialects.affine import DIALECT, formulas, syntax
from tosaref.dialects.affine.indices import Applied, expect_operands
from tosaref.dialects.affine.operations import strict
from tosaref.dialects.affine.scopes import expect_affine
from tosaref.dialects.common import access_formulas
from tosaref.dialects.common.control import expect_types, types_of
from tosaref.dialects.common.indexing import checked, expect_indices
from tosaref.dialects.common.shaped import expect_same_element, of_kind, ranked
from tosaref.dialects.memref import transfers
from tosaref.dialects.nests import tree
from tosaref.ir import (
    INDEX,
    MOVES,
    AffineMap,
    Attributes,
    MemRefType,
    Operation,
    UnsupportedError,
    Value,
    VectorType,
    element_of,
)
from tosaref.runtime import Kernel, Machine, MemRef, expect, expect_counts


class Access(Applied):
    without_effect = ("alignment",)


class Prefetch(Applied):
    without_effect = transfers.Prefetch.without_effect


class DmaWait(Attributes):
    tag_map: AffineMap


class DmaStart(DmaWait):
    src_map: AffineMap
    dst_map: AffineMap


def _expect_place(map_: AffineMap, operands: Sequence[Value], machine: Machine) -> None:
    """State that the operands are a memref and what the map needs to index it."""
    expect(operands, "needs a ranked memref")
    memref = of_kind(operands[0], MemRefType)
    expect_operands(map_, operands[1:])
    expect_affine(operands[1:], (), machine)  # Older releases let a dimension stand for a symbol here.
    expect(len(map_.results) == len(ranked(memref)), f"{map_} must have one result for each dimension of {memref}")


def _verify_access(op: Operation, machine: Machine, stored: int) -> None:
    expect_counts(op, None, 1 - stored)
    _expect_place(Access.of(op).map, op.operands[stored:], machine)
    memref = op.operands[stored].type
    expect_types(op.operands[:1] if stored else op.results, [element_of(memref)], f"the element of {memref}")


def _index(op: Operation, machine: Machine) -> Callable[[MemRef, Sequence[Any]], tuple[Any, ...]]:
    evaluate = strict(Access.of(op).map, machine, "an index")
    return lambda memref, operands: checked(evaluate(*operands), memref.shape, machine)


def _in_nest(op: Operation, machine: Machine) -> tree.Access:
    map_ = Access.of(op).map
    return tree.access(op, machine, strict(map_, machine, "an index"), map_)


@DIALECT.operation(
    "affine.load",
    in_nest=_in_nest,
    verify=partial(_verify_access, stored=0),
    effect=MOVES,
    attributes=Access,
    syntax=syntax.LOAD,
    formula=lambda op: formulas.access(access_formulas.load, op, Access.of(op).map),
    vector_elements=True,
)
def _load(op: Operation, machine: Machine) -> Kernel:
    index = _index(op, machine)
    return lambda memref, *operands: memref.read(index(memref, operands))


@DIALECT.operation(
    "affine.store",
    in_nest=_in_nest,
    verify=partial(_verify_access, stored=1),
    effect=MOVES,
    attributes=Access,
    syntax=syntax.STORE,
    formula=lambda op: formulas.access(access_formulas.store, op, Access.of(op).map),
    vector_elements=True,
)
def _store(op: Operation, machine: Machine) -> Kernel:
    index = _index(op, machine)
    return lambda value, memref, *operands: memref.write(value, index(memref, operands))


def _verify_vector_access(op: Operation, machine: Machine, stored: int) -> None:
    expect_counts(op, None, 1 - stored)
    _expect_place(Access.of(op).map, op.operands[stored:], machine)
    memref, moved = op.operands[stored].type, of_kind((op.operands if stored else op.results)[0], VectorType)
    expect_same_element(memref, moved)
    if len(ranked(moved)) > len(ranked(memref)):
        raise UnsupportedError(f"{moved} has more dimensions than {memref}, whose meaning is not defined")


@DIALECT.operation(
    "affine.vector_load",
    verify=partial(_verify_vector_access, stored=0),
    effect=MOVES,
    attributes=Access,
    syntax=syntax.VECTOR_LOAD,
)
def _vector_load(op: Operation, machine: Machine) -> Kernel:
    map_ = Access.of(op).map
    index, types = strict(map_, machine, "an index"), [op.operands[0].type, *[INDEX] * len(map_.results)]
    load = machine.borrow(op, "vector.load", types, op.results[0].type)
    return lambda memref, *operands: load(memref, *map(np.int64, index(*operands)))


@DIALECT.operation(
    "affine.vector_store",
    verify=partial(_verify_vector_access, stored=1),
    effect=MOVES,
    attributes=Access,
    syntax=syntax.VECTOR_STORE,
)
def _vector_store(op: Operation, machine: Machine) -> Kernel:
    map_ = Access.of(op).map
    index, types = strict(map_, machine, "an index"), [*types_of(op.operands[:2]), *[INDEX] * len(map_.results)]
    store = machine.borrow(op, "vector.store", types, types[0])
    return lambda value, memref, *operands: store(value, memref, *map(np.int64, index(*operands)))


def _verify_prefetch(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 0)
    _expect_place(Prefetch.of(op).map, op.operands, machine)


DIALECT.operation(
    "affine.prefetch",
    verify=_verify_prefetch,
    effect=MOVES,
    attributes=Prefetch,
    syntax=syntax.PREFETCH,
    vector_elements=True,
)(transfers.prefetch)


def _maps(op: Operation, names: Sequence[str]) -> list[AffineMap]:
    return [op.get(f"{name}_map") for name in names]


def _verify_transfer(op: Operation, machine: Machine, names: Sequence[str]) -> None:
    expect_counts(op, None, 0)
    rest = op.operands
    for map_ in _maps(op, names):
        end = 1 + map_.dims + map_.symbols
        _expect_place(map_, rest[:end], machine)
        rest = rest[end:]
    expect_indices(rest, "counts")
    if len(names) == 1:
        expect(len(rest) == 1, "needs a number of elements after its tag")
    else:
        source = DmaStart.of(op).src_map
        transfers.expect_transfer(op.operands[0], op.operands[1 + source.dims + source.symbols], rest)


def _placed(op: Operation, machine: Machine, names: Sequence[str], kernel: Kernel) -> Kernel:
    """Give `kernel` a place for each map, and then the other operands."""
    maps = [(1 + map_.dims + map_.symbols, strict(map_, machine, "an index")) for map_ in _maps(op, names)]

    def run(*operands: Any) -> None:
        places = []
        for end, index in maps:
            places.append(transfers.Place(operands[0], index(*operands[1:end])))
            operands = operands[end:]
        kernel(*places, *operands)

    return run


_START, _WAIT = ("src", "dst", "tag"), ("tag",)


@DIALECT.operation(
    "affine.dma_start",
    verify=partial(_verify_transfer, names=_START),
    effect=MOVES,
    attributes=DmaStart,
    syntax=syntax.DMA_START,
    vector_elements=True,
)
def _dma_start(op: Operation, machine: Machine) -> Kernel:
    return _placed(op, machine, _START, transfers.starting(op, machine))


@DIALECT.operation(
    "affine.dma_wait",
    verify=partial(_verify_transfer, names=_WAIT),
    effect=MOVES,
    attributes=DmaWait,
    syntax=syntax.DMA_WAIT,
)
def _dma_wait(op: Operation, machine: Machine) -> Kernel:
    return _placed(op, machine, _WAIT, transfers.waiting(machine))
