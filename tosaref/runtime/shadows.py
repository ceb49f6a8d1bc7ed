"""What is known of an element besides its value.

A shadow is an array of handles that travels beside the values, with 0 where there is nothing to say. An operation that
moves elements moves their handles, and never asks what they stand for. Each `Kind` owns some handles, and the code
that makes them turns them back into records: `Causes` here, and `accuracy.radii` for permitted error.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tosaref.ir import Array, Operation

HANDLE = np.dtype(np.uint32)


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


UNDEFINED, RADII = Kind(1, 2**30 - 1), Kind(2**31, 2**32 - 1)
"""The handles between them are free for another kind."""


class Undefined(NamedTuple):
    """Why an element has no value. `what` is like "poison (shift too far)"."""

    op: Operation
    what: str


class Causes:
    """The table of the kind `UNDEFINED`, for one machine."""

    def __init__(self) -> None:
        self._handles: dict[Undefined, Array] = {}

    def handle(self, cause: Undefined) -> Array:
        if cause not in self._handles:
            self._handles[cause] = UNDEFINED.handles(len(self._handles))
        return self._handles[cause]

    def __getitem__(self, handle: Array) -> Undefined:
        return list(self._handles)[int(UNDEFINED.rows(handle))]

    def are(self, handles: Array, what: str) -> Array:
        return np.isin(handles, [handle for cause, handle in self._handles.items() if cause.what == what])
