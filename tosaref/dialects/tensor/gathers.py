"""Gather and scatter: the slices of a tensor at a list of coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.dialects.common import shaped
from tosaref.dialects.common.indexing import checked, with_part
from tosaref.dialects.common.shaped import own_type, ranked, shown
from tosaref.dialects.tensor import DIALECT, syntax
from tosaref.ir import (
    MOVES,
    Attributes,
    IndexType,
    IntegerType,
    Operation,
    UnpredictableError,
    Value,
)
from tosaref.runtime import Kernel, Machine, expect, expect_counts, rearranged


class Gather(Attributes):
    gather_dims: tuple[int, ...]
    unique: bool = False


class Scatter(Attributes):
    scatter_dims: tuple[int, ...]
    unique: bool = False


def _slice_shape(shape: Sequence[Any], axes: Sequence[int], keep: bool) -> tuple[Any, ...]:
    """The shape of one slice, with or without a size of 1 for each of `axes`."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes)


def _verify(op: Operation, whole: Value, indices: Value, slices: Value, axes: Sequence[int]) -> None:
    shape, table = ranked(own_type(op, whole)), own_type(op, indices)
    shaped.expect_same_element(whole.type, own_type(op, slices))
    rising = axes and list(axes) == sorted(set(axes) & set(range(len(shape))))
    expect(rising, f"{list(axes)} must be dimensions of {whole.type}, in rising order")
    whole_numbers = isinstance(table.element, IntegerType | IndexType)
    expect(whole_numbers and ranked(table)[-1:] == (len(axes),), f"{table} must hold rows of {len(axes)} coordinates")
    allowed = [ranked(table)[:-1] + _slice_shape(shape, axes, keep) for keep in (True, False)]
    fits = ranked(slices.type) in allowed
    expect(fits, f"the slices must have the shape {' or '.join(map(shown, allowed))}, but are {slices.type}")


def _locator(slices: Value, axes: Sequence[int], unique: bool, machine: Machine) -> Kernel:
    """From the shape of the whole and the coordinates, to the shape of the slices and their NumPy index.

    That index is for the whole with the indexed dimensions moved to the front.
    """
    rank = len(ranked(slices.type))

    def locate(shape: Sequence[int], indices: Any) -> Any:
        table = np.asarray(machine.defined(indices, "the coordinates"))
        rows = table.reshape(-1, len(axes))
        index = checked(list(rows.T), [shape[axis] for axis in axes], machine)
        if unique:
            distinct, counts = np.unique(rows, axis=0, return_counts=True)
            if len(distinct) < len(rows):
                raise UnpredictableError(f"the coordinates {distinct[counts.argmax()].tolist()} are not unique")
        sizes = table.shape[:-1] + _slice_shape(shape, axes, keep=rank == table.ndim - 1 + len(shape))
        shaped.expect_size(sizes, slices.type, machine)
        shaped.expect_shape(sizes, slices.type)
        return sizes, index

    return locate


def _verify_gather(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 1)
    _verify(op, op.operands[0], op.operands[1], op.results[0], Gather.of(op).gather_dims)


@DIALECT.operation(
    "tensor.gather", effect=MOVES, attributes=Gather, syntax=syntax.GATHER_OR_SCATTER, verify=_verify_gather
)
def _gather(op: Operation, machine: Machine) -> Kernel:
    axes = Gather.of(op).gather_dims
    locate = _locator(op.results[0], axes, Gather.of(op).unique, machine)

    def run(source: Any, indices: Any) -> Any:
        sizes, index = locate(source.shape, indices)
        return rearranged(lambda array: np.moveaxis(array, axes, range(len(axes)))[index].reshape(sizes), source)

    return run


def _verify_scatter(op: Operation, machine: Machine) -> None:
    expect_counts(op, 3, 1)
    source, destination, indices = op.operands
    _verify(op, destination, indices, source, Scatter.of(op).scatter_dims)
    expect(Scatter.of(op).unique, "must promise that its coordinates are unique")
    shaped.expect_compatible(destination.type, own_type(op, op.results[0]))


@DIALECT.operation(
    "tensor.scatter", effect=MOVES, attributes=Scatter, syntax=syntax.GATHER_OR_SCATTER, verify=_verify_scatter
)
def _scatter(op: Operation, machine: Machine) -> Kernel:
    axes = Scatter.of(op).scatter_dims
    locate = _locator(op.operands[0], axes, True, machine)
    front = range(len(axes))

    def run(source: Any, destination: Any, indices: Any) -> Any:
        sizes, index = locate(destination.shape, indices)
        if source.shape != sizes:
            raise UnpredictableError(f"a source of shape {list(source.shape)} does not fill the slices {list(sizes)}")
        shaped.expect_shape(destination.shape, op.results[0].type)
        rows = (len(index[0]), *_slice_shape(destination.shape, axes, keep=False))
        turned = rearranged(lambda array: np.moveaxis(array, axes, front), destination)
        updated = with_part(turned, index, rearranged(lambda array: array.reshape(rows), source))
        return rearranged(lambda array: np.moveaxis(array, front, axes), updated)

    return run
