"""Values at run time.

A scalar, vector or tensor is an ndarray (or a NumPy scalar) of `dtype_of` its type, and is never modified. One with
a shadow, for poison, uninitialised elements or permitted error, is `Shadowed`. A memref is a `MemRef`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from tosaref.ir import Array, UnpredictableError
from tosaref.runtime.cells import Cells
from tosaref.runtime.races import MARKS, ParallelLoop
from tosaref.runtime.shadows import HANDLE, TERMS, UNDEFINED

_SCALARS = frozenset((int, np.int64))


@dataclass(frozen=True, slots=True, eq=False)
class Shadowed:
    """`shadow` has the shape of `data`: a handle for each element, as `shadows` describes."""

    data: Array
    shadow: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)


def data_of(value: Any) -> Array:
    """The elements of a value, which are arbitrary where it is poison."""
    return value.data if type(value) is Shadowed else value


def shadowed(data: Array, shadow: Array | None) -> Any:
    """`data`, as `Shadowed` if any of `shadow` is set. The two broadcast together."""
    if shadow is None or not shadow.any():
        return data
    return Shadowed(data, shadow) if data.shape == shadow.shape else Shadowed(*np.broadcast_arrays(data, shadow))


def without_poison(value: Any) -> Any:
    """`value`, with its undefined elements taken for what they happen to hold."""
    return shadowed(value.data, value.shadow * ~UNDEFINED.holds(value.shadow)) if type(value) is Shadowed else value


def rearranged(move: Callable[..., Array], *values: Any) -> Any:
    """Apply a function that only moves, repeats or drops elements, so that each keeps its shadow."""
    if Shadowed not in map(type, values):
        return move(*values)
    clean = HANDLE.type(0)
    shadow = (value.shadow if type(value) is Shadowed else np.broadcast_to(clean, value.shape) for value in values)
    return shadowed(move(*map(data_of, values)), move(*shadow))


@dataclass(slots=True, eq=False)
class Allocation:
    """Flat storage, with a handle for each element as in `Shadowed`."""

    data: Array
    shadow: Array
    forbidden: str | None = None
    """Why it may no longer be accessed."""
    constant: bool = False
    unfreeable: str | None = None
    """Why it may not be deallocated."""
    scope: int = 0
    """If it is on the stack, `Machine.scopes` at the time that it was made."""
    loops: dict[ParallelLoop, Array] = field(default_factory=dict)
    """The open parallel loops whose iterations share it, each with its marks."""
    marks: list[Array] = field(default_factory=list)
    """One array for each depth of those loops. It is kept, so that entering a loop costs the same for any size."""

    def watch(self, loop: ParallelLoop) -> None:
        if len(self.marks) == len(self.loops):
            self.marks.append(np.zeros((len(self.data), MARKS), np.int64))
        self.loops[loop] = self.marks[len(self.loops)]


class Lens(NamedTuple):
    """Shows an allocation of bytes as elements of `dtype`, from the byte `start` on."""

    start: int
    dtype: np.dtype[Any]

    def grouped(self, flat: Array) -> Array:
        """A view of what is kept for each byte, with an axis for the elements and one for their bytes."""
        width = self.dtype.itemsize
        return flat[self.start : len(flat) - (len(flat) - self.start) % width].reshape(-1, width, *flat.shape[1:])


class MemRef:
    """A strided view of an allocation. `data` and `shadow` are NumPy views of it; offset and strides count elements.

    Through a `lens`, `shadow` has one more axis, for the bytes of an element. A view that `overhangs` its allocation
    is legal until an element outside is accessed; its `data` and `shadow` are the flat storage.
    """

    __slots__ = ("allocation", "cells", "data", "lens", "offset", "overhangs", "shadow", "shape", "strides")

    def __init__(
        self,
        allocation: Allocation,
        offset: int,
        shape: Sequence[int],
        strides: Sequence[int],
        lens: Lens | None = None,
    ) -> None:
        self.allocation, self.offset, self.shape, self.strides = allocation, offset, tuple(shape), tuple(strides)
        self.lens = lens
        self.cells: Cells | None = None
        data, shadow = allocation.data, allocation.shadow
        if lens:
            data, shadow = lens.grouped(data).reshape(-1).view(lens.dtype), lens.grouped(shadow)
        try:
            self.data, self.shadow, self.overhangs = self._view(data), self._view(shadow), False
        except (ValueError, TypeError, OverflowError):
            self.data, self.shadow, self.overhangs = data, shadow, True

    def _positions(self, index: Any) -> Any:
        """Where the elements at a NumPy index lie in the flat storage."""
        positions = np.broadcast_to(np.int64((self.offset + 2**63) % 2**64 - 2**63), self.shape)[index]
        for steps, stride in zip(np.indices(self.shape, sparse=True), self.strides):
            positions = positions + np.broadcast_to(steps, self.shape)[index] * np.uint64(stride % 2**64).view(np.int64)
        if np.any((positions < 0) | (positions >= len(self.data))):
            raise UnpredictableError(
                f"an access to a view of sizes {list(self.shape)} and strides {list(self.strides)} at offset "
                f"{self.offset} reaches outside its allocation of {len(self.data)} elements"
            )
        return positions

    def _view(self, flat: Array) -> Array:
        if 0 in self.shape:
            return np.empty(self.shape + flat.shape[1:], flat.dtype)
        if not flat.size:
            # NumPy does not check strides against an empty buffer.
            raise ValueError("the allocation is empty")
        size, *inner = flat.strides
        strides = [step * size for step in self.strides] + inner
        return np.ndarray(self.shape + flat.shape[1:], flat.dtype, flat, self.offset * size, strides)

    def viewed(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> MemRef:
        """Another view of the same elements."""
        return MemRef(self.allocation, offset, shape, strides, self.lens)

    @staticmethod
    def holding(value: Any, strides: Sequence[int] | None = None, offset: int = 0) -> MemRef:
        """A new buffer with a copy of `value`, row-major unless `strides` are given."""
        shape = value.shape
        if strides is None:
            strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        count = 0 if 0 in shape else offset + 1 + sum((size - 1) * abs(step) for size, step in zip(shape, strides))
        allocation = Allocation(np.zeros(count, data_of(value).dtype), np.zeros(count, HANDLE))
        memref = MemRef(allocation, offset, shape, strides)
        memref.write(value)
        return memref

    def overlaps_itself(self) -> bool:
        """Whether two indices may name the same element."""
        reach = 0
        for stride, size in sorted(zip(map(abs, self.strides), self.shape)):
            if size > 1 and stride <= reach:
                return True
            reach += stride * (size - 1)
        return False

    def _is_element(self, index: Any) -> bool:
        """Whether an index names one element of the allocation."""
        whole = type(index) is tuple and len(index) == len(self.shape) and not self.lens
        return whole and not self.overhangs and _SCALARS.issuperset(map(type, index))

    def _mark(self, index: Any, changes: Any = None) -> None:
        """Tell the open parallel loops of a read or, with `changes`, of a write."""
        if self._is_element(index):
            position = self.offset + sum(map(mul, map(int, index), self.strides))
            for loop, flat in self.allocation.loops.items():
                loop.touches(flat, position, changes)
            return
        index = _with_bytes(_with_bytes(index) if self.lens else index)
        for loop, flat in self.allocation.loops.items():
            marks = self.lens.grouped(flat) if self.lens else flat
            marks = marks if self.overhangs else self._view(marks)
            marks[index] = loop.reads(marks[index]) if changes is None else loop.writes(marks[index], changes)

    def _changes(self, value: Any, index: Any) -> Any:
        """Which elements a write gives other bits. What is undefined before and after it does not change."""
        if type(value) is self.data.dtype.type and self._is_element(index):
            return self.shadow[index] != 0 or self.data[index].tobytes() != value.tobytes()
        old = np.asarray(self.data[index])
        new, bits = np.asarray(data_of(value), old.dtype), f"u{old.itemsize}"
        differs, fresh = old.view(bits) != new.view(bits), value.shadow == 0 if type(value) is Shadowed else True
        if self.lens:
            return np.where(self.shadow[_with_bytes(index)] != 0, np.expand_dims(fresh, -1), differs[..., None])
        before, after = self.shadow[index], value.shadow if type(value) is Shadowed else HANDLE.type(0)
        # Two terms may differ in value unless they are the same term.
        other_term = (TERMS.holds(before) | TERMS.holds(after)) & (before != after)
        return np.where(before != 0, fresh, differs) | other_term

    def read(self, index: Any = None) -> Any:
        """A copy of the elements at a NumPy index, which the caller has checked to be in bounds.

        With no index it is a look at them all, which unlike the program's own `read(...)` takes part in no race.
        """
        racing, index = (None, ...) if index is None else (self.allocation.loops, index)
        if self.allocation.forbidden:
            raise UnpredictableError(f"reads a buffer that {self.allocation.forbidden}")
        if self.overhangs:
            index = self._positions(index)
        if racing:
            self._mark(index)
        data = self.data[index]
        shadow = self.shadow[_with_bytes(index)].max(axis=-1) if self.lens else self.shadow[index]
        if type(shadow) is not np.ndarray:
            return Shadowed(data, shadow) if shadow else data
        return Shadowed(data.copy(), shadow.copy()) if np.count_nonzero(shadow) else data.copy()

    def write(self, value: Any, index: Any = ...) -> None:
        """Store at a NumPy index, which the caller has checked to be in bounds."""
        if self.allocation.forbidden or self.allocation.constant:
            raise UnpredictableError(f"writes to a buffer that {self.allocation.forbidden or 'is constant'}")
        if self.overhangs:
            index = self._positions(index)
        if self.allocation.loops:
            self._mark(index, self._changes(value, index))
        if self.lens:
            shadow = value.shadow[..., None] if type(value) is Shadowed else 0
            self.data[index], self.shadow[_with_bytes(index)] = data_of(value), shadow
        elif type(value) is Shadowed:
            self.data[index], self.shadow[index] = value.data, value.shadow
        else:
            self.data[index], self.shadow[index] = value, 0


def _with_bytes(index: Any) -> tuple[Any, ...]:
    return (*(index if type(index) is tuple else (index,)), slice(None))
