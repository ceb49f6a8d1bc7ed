"""Values at run time.

A scalar, vector or tensor is an ndarray (or a NumPy scalar) of `dtype_of` its type, and is never modified. One with
a shadow, for poison, uninitialised elements or permitted error, is `Poisoned`. A memref is a `MemRef`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tosaref.ir import Array, UnpredictableError
from tosaref.runtime.shadows import HANDLE

CAUSE = HANDLE


@dataclass(frozen=True, slots=True, eq=False)
class Poisoned:
    """`causes` has the shape of `data`: a handle for each element, as `shadows` describes."""

    data: Array
    causes: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)


def data_of(value: Any) -> Array:
    """The elements of a value, which are arbitrary where it is poison."""
    return value.data if type(value) is Poisoned else value


def tainted(data: Array, causes: Array | None) -> Any:
    """`data`, as `Poisoned` if any of `causes` is set. The two broadcast together."""
    if causes is None or not causes.any():
        return data
    return Poisoned(data, causes) if data.shape == causes.shape else Poisoned(*np.broadcast_arrays(data, causes))


def rearranged(move: Callable[..., Array], *values: Any) -> Any:
    """Apply a function that only moves, repeats or drops elements, so that each keeps its shadow."""
    if Poisoned not in map(type, values):
        return move(*values)
    clean = CAUSE.type(0)
    causes = (value.causes if type(value) is Poisoned else np.broadcast_to(clean, value.shape) for value in values)
    return tainted(move(*map(data_of, values)), move(*causes))


@dataclass(slots=True, eq=False)
class Allocation:
    """Flat storage, with a handle for each element as in `Poisoned`."""

    data: Array
    causes: Array
    forbidden: str | None = None
    """Why it may no longer be accessed."""
    constant: bool = False
    unfreeable: str | None = None
    """Why it may not be deallocated."""
    scope: int = 0
    """If it is on the stack, `Machine.scopes` at the time that it was made."""


class Lens(NamedTuple):
    """Shows an allocation of bytes as elements of `dtype`, from the byte `start` on."""

    start: int
    dtype: np.dtype[Any]


class MemRef:
    """A strided view of an allocation. `data` and `causes` are NumPy views of it; offset and strides count elements.

    Through a `lens`, `causes` has one more axis, for the bytes of an element. A view that `overhangs` its allocation
    is legal until an element outside is accessed; its `data` and `causes` are the flat storage.
    """

    __slots__ = ("allocation", "causes", "data", "lens", "offset", "overhangs", "shape", "strides")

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
        data, causes = allocation.data, allocation.causes
        if lens:
            width = lens.dtype.itemsize
            whole = slice(lens.start, data.size - (data.size - lens.start) % width)
            data, causes = data[whole].view(lens.dtype), causes[whole].reshape(-1, width)
        try:
            self.data, self.causes, self.overhangs = self._view(data), self._view(causes), False
        except (ValueError, TypeError, OverflowError):
            self.data, self.causes, self.overhangs = data, causes, True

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
        allocation = Allocation(np.zeros(count, data_of(value).dtype), np.zeros(count, CAUSE))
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

    def read(self, index: Any = ...) -> Any:
        """A copy of the elements at a NumPy index, which the caller has checked to be in bounds."""
        if self.allocation.forbidden:
            raise UnpredictableError(f"reads a buffer that {self.allocation.forbidden}")
        if self.overhangs:
            index = self._positions(index)
        data = self.data[index]
        causes = self.causes[_with_bytes(index)].max(axis=-1) if self.lens else self.causes[index]
        if type(causes) is not np.ndarray:
            return Poisoned(data, causes) if causes else data
        return Poisoned(data.copy(), causes.copy()) if np.count_nonzero(causes) else data.copy()

    def write(self, value: Any, index: Any = ...) -> None:
        """Store at a NumPy index, which the caller has checked to be in bounds."""
        if self.allocation.forbidden or self.allocation.constant:
            raise UnpredictableError(f"writes to a buffer that {self.allocation.forbidden or 'is constant'}")
        if self.overhangs:
            index = self._positions(index)
        if self.lens:
            causes = value.causes[..., None] if type(value) is Poisoned else 0
            self.data[index], self.causes[_with_bytes(index)] = data_of(value), causes
        elif type(value) is Poisoned:
            self.data[index], self.causes[index] = value.data, value.causes
        else:
            self.data[index], self.causes[index] = value, 0


def _with_bytes(index: Any) -> tuple[Any, ...]:
    return (*(index if type(index) is tuple else (index,)), slice(None))
