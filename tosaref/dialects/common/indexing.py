"""Access to the elements of vectors, tensors and memrefs. It is checked: NumPy alone would wrap a negative index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.ir import (
    INDEX,
    Array,
    Attributes,
    IllegalError,
    Operation,
    Type,
    UnpredictableError,
    Value,
    element_of,
    outside,
    shape_of,
)
from tosaref.runtime import Machine, MemRef, Shadowed, expect, rearranged

MANY_LANES = 2**10

_SCALARS = frozenset((np.int64, int))


class Aligned(Attributes):
    """tosaref has no addresses, so it takes every promise of alignment to be kept."""

    alignment: int | None = None


class Access(Aligned):
    without_effect = ("nontemporal", "invariant")


def expect_alignment(op: Operation) -> None:
    alignment = Aligned.of(op).alignment
    if alignment is not None and (alignment < 1 or alignment.bit_count() != 1):
        raise IllegalError(f"the alignment must be a power of 2, not {alignment}")


def expect_indices(values: Sequence[Value], noun: str = "indices") -> None:
    for value in values:
        if value.type != INDEX:
            raise IllegalError(f"its {noun} must have type index, but one has type {value.type}")


def expect_access(container: Type, indices: Sequence[Value], element: Type) -> None:
    """State that these indices name one element of a value of type `container`, and that it has type `element`."""
    shape = shape_of(container)
    expect(shape is not None and len(shape) == len(indices), f"has {len(indices)} indices for {container}")
    expect_indices(indices)
    expect(element == element_of(container), f"{element} is not the element type of {container}")


def checked(indices: Sequence[Any], shape: Sequence[int], machine: Machine) -> tuple[Any, ...]:
    """A NumPy index for these indices, which are scalars or arrays of lanes and must be defined and in bounds."""
    for index, size in zip(indices, shape):
        if type(index) not in _SCALARS or not 0 <= index < size:
            return _checked_lanes(indices, shape, machine)
    return tuple(indices)


def _checked_lanes(indices: Sequence[Any], shape: Sequence[int], machine: Machine) -> tuple[Any, ...]:
    lanes = [np.asarray(machine.defined(index, "an index"), np.int64) for index in indices]
    # Read as unsigned, a negative index is beyond every size.
    if any(lane.size and lane.view(np.uint64).max() >= size for lane, size in zip(lanes, shape)):
        lanes = list(np.broadcast_arrays(*lanes))
        beyond = np.any([(lane < 0) | (lane >= size) for lane, size in zip(lanes, shape)], axis=0)
        if beyond.any():
            first = [int(lane.flat[beyond.argmax()]) for lane in lanes]
            furthest = [lane.min() if lane.min() < 0 else lane.max() for lane in lanes]
            error = UnpredictableError(f"index {first} is out of bounds for shape {list(map(int, shape))}")
            raise error.about(outside(furthest, shape))
    return tuple(lanes)


def part_of(whole: Any, index: Any) -> Any:
    """The elements at a NumPy index that is in bounds, with their poison."""
    return rearranged(lambda x: x[index], whole) if type(whole) is Shadowed else whole[index]


def elements_at(whole: Any, indices: Sequence[Any]) -> Any:
    """`part_of` for indices that are `checked`. Over many lanes, `take` is several times as fast as indexing."""
    if type(whole) is not np.ndarray or np.ndarray not in map(type, indices):
        return part_of(whole, indices)
    lanes = np.broadcast(*indices)
    if lanes.size < MANY_LANES or not whole.flags.c_contiguous:
        return whole[indices]
    *outer, last = map(np.asarray, indices)
    width = whole.shape[-1]
    along_rows = outer and last.shape[-1:] == (last.size,) == (width,) and all(i.shape[-1:] <= (1,) for i in outer)
    if along_rows and (last == np.arange(width)).all():
        return whole.reshape(-1, width).take(_flat(outer, whole.shape[:-1]), axis=0).reshape(lanes.shape)
    return whole.reshape(-1).take(_flat(indices, whole.shape))


def _flat(indices: Sequence[Any], shape: Sequence[int]) -> Any:
    flat = indices[0]
    for index, size in zip(indices[1:], shape[1:]):
        flat = flat * size + index
    return flat


def with_part(whole: Any, index: Any, part: Any) -> Any:
    """A copy of `whole` that has `part` at a NumPy index that is in bounds. A buffer is updated in place."""
    if type(whole) is MemRef:
        whole.write(part, index)
        return whole

    def replaced(old: Array, new: Array) -> Array:
        copy = np.array(old, order="C")
        copy[index] = new
        return copy

    return rearranged(replaced, whole, part)
