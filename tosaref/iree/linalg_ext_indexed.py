"""The operations of iree_linalg_ext that move elements to computed places."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.iree import DIALECT
from tosaref.iree.linalg_ext_forms import (
    MAP,
    STRUCTURED,
    at,
    elements,
    expect_body,
    expect_destinations,
    over_lanes,
    rank,
    updating,
)
from tosaref.plugin import (
    CONTROLS,
    I1,
    INDEX,
    Array,
    Attributes,
    Former,
    Kernel,
    Machine,
    MemRef,
    Operation,
    UnpredictableError,
    UnsupportedError,
    Value,
    expect,
    expect_counts,
    rearranged,
)


class Indexed(Attributes):
    dimension_map: tuple[int, ...]


class Scatter(Indexed):
    unique_indices: bool = True


def _inside(places: Sequence[Array], shape: Sequence[int]) -> Array:
    return np.all([(place >= 0) & (place < size) for place, size in zip(places, shape)], axis=0)


def _checked(places: Sequence[Array], shape: Sequence[int]) -> tuple[Array, ...]:
    if not (inside := _inside(places, shape)).all():
        first = [int(place[np.argmin(inside)]) for place in places]
        raise UnpredictableError(f"the index {first} is out of bounds for shape {list(shape)}")
    return tuple(places)


def _batch_rank(op: Operation, slices: Value, whole: Value) -> int:
    """The indices may leave out their last dimension if it is 1."""
    depth, indices = len(Indexed.of(op).dimension_map), op.operands[1]
    batch = rank(slices) - (rank(whole) - depth)
    expect(rank(indices) == batch + 1 or (rank(indices) == batch and depth == 1), "the ranks of its operands differ")
    return batch


def _expect_indexed(op: Operation, slices: int, whole: int, regions: int) -> None:
    expect(len(op.operands) in (3, 4), "needs a source, indices, an optional mask and a destination")
    expect_destinations(op, op.operands[-1:], regions)
    order = Indexed.of(op).dimension_map
    expect(order and sorted(order) == list(range(len(order))), "its dimension map must be a permutation")
    expect(len(order) <= rank(op.operands[whole]), "its dimension map is longer than the rank")
    expect(len({*elements(op.operands[0], op.operands[-1])}) == 1, "its source and destination differ in elements")
    _batch_rank(op, op.operands[slices], op.operands[whole])


def _places(
    op: Operation, machine: Machine, slices: Any, whole: Any, indices: Any, masks: Sequence[Any]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The NumPy indices of each element that moves, in `slices` and in `whole`. A mask of i8 counts by its low bit."""
    order = Indexed.of(op).dimension_map
    batch = len(slices.shape) - len(whole.shape) + len(order)
    if not slices.shape:
        raise UnsupportedError("tosaref cannot move slices of rank 0")
    if any(x.shape[:batch] != slices.shape[:batch] for x in (indices, *masks)) or indices.shape[batch:] not in (
        (len(order),),
        (),
    ):
        raise UnpredictableError(f"indices of shape {list(indices.shape)} do not fit {list(slices.shape)}")
    points = np.indices(slices.shape).reshape(len(slices.shape), -1)
    for mask in masks:
        points = points[:, np.broadcast_to(machine.defined(mask, "a mask")[*points[:batch]] & 1 != 0, points.shape[1:])]
    rows = np.reshape(machine.defined(at(indices, (*points[:batch], ...)), "an index"), (-1, len(order)))
    starts = [np.broadcast_to(rows[:, order.index(axis)], points.shape[1:]) for axis in range(len(order))]
    return tuple(points), _checked([*(start.astype(np.int64) for start in starts), *points[batch:]], whole.shape)


def _turns(places: Sequence[Array], shape: Sequence[int]) -> Array:
    """For each write, how many earlier ones go to the same place."""
    flat = np.ravel_multi_index(tuple(places), tuple(shape)) if len(places[0]) else places[0]
    order = np.argsort(flat, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(flat)) - np.searchsorted(flat[order], flat[order])
    return turns


def _verify_scatter(op: Operation, machine: Machine) -> None:
    _expect_indexed(op, 0, -1, 1)
    expect_body(op, elements(op.operands[0]) * 2, elements(op.operands[0]))


@DIALECT.operation(
    "iree_linalg_ext.scatter", effect=CONTROLS, attributes=Scatter, syntax=STRUCTURED, verify=_verify_scatter
)
def _scatter(op: Operation, machine: Machine) -> Kernel:
    combine, unique = over_lanes(op, machine), Scatter.of(op).unique_indices

    def update(updates: Any, indices: Any, *rest: Any) -> None:
        *masks, original = rest
        sources, targets = _places(op, machine, updates, original, indices, masks)
        turns = _turns(targets, original.shape)
        if unique and turns.any():
            raise UnpredictableError("its indices are said to be unique, but are not")
        for turn in range(turns.max(initial=-1) + 1):
            source, target = (tuple(axis[turns == turn] for axis in places) for places in (sources, targets))
            original.write(combine(at(updates, source), original.read(target))[0], target)

    return updating(op, [len(op.operands) - 1], update)


@DIALECT.operation(
    "iree_linalg_ext.gather",
    effect=CONTROLS,
    attributes=Indexed,
    syntax=STRUCTURED,
    verify=lambda op, machine: _expect_indexed(op, -1, 0, 0),
)
def _gather(op: Operation, machine: Machine) -> Kernel:
    def update(source: Any, indices: Any, *rest: Any) -> None:
        *masks, output = rest
        targets, sources = _places(op, machine, output, source, indices, masks)
        output.write(at(source, sources), targets)

    return updating(op, [len(op.operands) - 1], update)


def _expect_map(op: Operation, walked: int, last: Any) -> None:
    expect_counts(op, 2, None, 1)
    expect_destinations(op, op.operands[1:])
    expect(len({*elements(*op.operands)}) == 1, "its source and destination differ in elements")
    expect(all(map(rank, op.operands)), "its operands need a rank of 1 or more")
    expect_body(op, [INDEX] * rank(op.operands[walked]), [*[INDEX] * rank(op.operands[1 - walked]), last])


def _points(shape: Sequence[int]) -> tuple[Array, ...]:
    return tuple(np.indices(shape).reshape(len(shape), -1))


@DIALECT.operation(
    "iree_linalg_ext.map_store",
    effect=CONTROLS,
    syntax=MAP,
    history=[Former("iree_linalg_ext.map_scatter", 23)],
    verify=lambda op, machine: _expect_map(op, 0, I1),
)
def _map_store(op: Operation, machine: Machine) -> Kernel:
    mapping = over_lanes(op, machine)

    def update(source: Any, output: MemRef) -> None:
        points = _points(source.shape)
        *places, mask = mapping(*points)
        on = machine.defined(mask, "a mask")
        targets = _checked([machine.defined(at(place, on), "an index") for place in places], output.shape)
        if _turns(targets, output.shape).any():
            raise UnpredictableError("it stores two elements to one place")
        output.write(at(source, tuple(axis[on] for axis in points)), targets)

    return updating(op, [1], update)


@DIALECT.operation(
    "iree_linalg_ext.map_load",
    effect=CONTROLS,
    syntax=MAP,
    history=[Former("iree_linalg_ext.map_gather", 23)],
    verify=lambda op, machine: _expect_map(op, 1, next(iter(elements(*op.operands)), None)),
)
def _map_load(op: Operation, machine: Machine) -> Kernel:
    mapping = over_lanes(op, machine)

    def update(source: Any, output: MemRef) -> None:
        points = _points(output.shape)
        *found, padding = mapping(*points)
        places = [machine.defined(place, "an index") for place in found]
        inside = _inside(places, source.shape)
        output.write(rearranged(lambda array: array.reshape(output.shape), padding))
        output.write(at(source, tuple(axis[inside] for axis in places)), tuple(axis[inside] for axis in points))

    return updating(op, [1], update)
