"""Access to the elements of vectors, tensors and memrefs. It is checked: NumPy alone would wrap a negative index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.ir import INDEX, Array, IllegalError, Type, UnpredictableError, Value, element_of, shape_of
from tosaref.runtime import Machine, MemRef, Poisoned, expect, rearranged

_SCALARS = frozenset((np.int64, int))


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
        outside = np.any([(lane < 0) | (lane >= size) for lane, size in zip(lanes, shape)], axis=0)
        if outside.any():
            first = [int(lane.flat[outside.argmax()]) for lane in lanes]
            raise UnpredictableError(f"index {first} is out of bounds for shape {list(map(int, shape))}")
    return tuple(lanes)


def part_of(whole: Any, index: Any) -> Any:
    """The elements at a NumPy index that is in bounds, with their poison."""
    return rearranged(lambda x: x[index], whole) if type(whole) is Poisoned else whole[index]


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
