"""What is known of an element besides its value.

A shadow is an array of handles that travels beside the values, with 0 where there is nothing to say. An operation that
moves elements moves their handles, and never asks what they stand for. Each `Kind` owns some handles, and the code
that makes them turns them back into records: `Causes` here, `terms.Algebra`, and `accuracy.radii`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tosaref.ir import Array, Operation

HANDLE = np.dtype(np.uint32)
_MOST_MASKS = 32
"""Beyond so many patterns of uninitialised bits in one value, they are not followed."""


class Kind(NamedTuple):
    """The handles from `first` to `last` stand for the rows of one table."""

    first: int
    last: int

    def holds(self, handles: Array) -> Array:
        return (handles >= self.first) & (handles <= self.last)

    def handles(self, rows: Array) -> Array:
        return np.asarray(rows + self.first).astype(HANDLE)[()]

    def rows(self, handles: Array) -> Array:
        """Row 0 for the handles of other kinds."""
        return (handles.astype(np.int64) - self.first) * self.holds(handles)


UNDEFINED, TERMS, RADII = Kind(1, 2**30 - 1), Kind(2**30, 2**31 - 1), Kind(2**31, 2**32 - 1)


UNINITIALISED, PARTLY_UNINITIALISED = "uninitialised data", "partly uninitialised data"


class Undefined(NamedTuple):
    """Why an element has no value. `what` is like "poison (shift too far)"."""

    op: Operation
    what: str
    bits: int = 0
    """Which bits of a partly uninitialised element are so, if that is known."""


class Causes:
    """The table of the kind `UNDEFINED`, for one machine."""

    def __init__(self) -> None:
        self._handles: dict[Undefined, Array] = {}
        self._followed: dict[Array, int] = {}
        """The handles whose uninitialised bits are known, with those."""
        self._partial: list[Array] = []

    def handle(self, cause: Undefined) -> Array:
        if cause not in self._handles:
            handle = self._handles[cause] = UNDEFINED.handles(len(self._handles))
            if cause.bits or cause.what == UNINITIALISED:
                self._followed[handle] = cause.bits or 2**64 - 1
            if cause.bits:
                self._partial.append(handle)
        return self._handles[cause]

    def __getitem__(self, handle: Array) -> Undefined:
        return list(self._handles)[int(UNDEFINED.rows(handle))]

    def bits(self, handles: Array) -> tuple[Array, Array]:
        """The uninitialised bits of each element, and where they are known and all that is to be said of it."""
        bits = np.zeros(np.shape(handles), np.uint64)
        for handle in np.unique(handles):
            bits[handles == handle] = self._followed.get(handle, 0)
        return bits, (bits != 0) | (handles == 0)

    def of_bits(self, op: Operation, bits: Array, width: int) -> Array:
        """The handles of elements in which `op` leaves these bits uninitialised."""
        bits, handles = bits & np.uint64(2**width - 1), np.zeros(np.shape(bits), HANDLE)
        masks = [mask for mask in np.unique(bits).tolist() if mask]
        if len(masks) > _MOST_MASKS or len(self._partial) > _MOST_MASKS**2:
            return np.where(bits != 0, self.handle(Undefined(op, PARTLY_UNINITIALISED)), handles)
        for mask in masks:
            whole = mask == 2**width - 1
            cause = Undefined(op, UNINITIALISED) if whole else Undefined(op, PARTLY_UNINITIALISED, mask)
            handles[bits == mask] = self.handle(cause)
        return handles

    def blurred(self, op: Operation, handles: Array) -> Array:
        """The handles after arithmetic, which may carry an uninitialised bit to any other."""
        if not self._partial:
            return handles
        return np.where(np.isin(handles, self._partial), self.handle(Undefined(op, PARTLY_UNINITIALISED)), handles)[()]

    def are(self, handles: Array, what: str) -> Array:
        return np.isin(handles, [handle for cause, handle in self._handles.items() if cause.what == what])
