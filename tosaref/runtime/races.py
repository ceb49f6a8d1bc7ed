"""Finds two iterations of a parallel loop that touch one element, where one of them changes it.

A write of the bits that an element already has is no race: every order of the iterations gives the same values, and
fusion makes such writes when tiles overlap. The iterations run one after another, and are numbered as they start.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tosaref.ir import Array, Cause, Operation, UnpredictableError

MARKS = 3
"""For each element, the numbers of the first iteration to touch it, the last to write it, and the last to change it."""
UNWATCHED = "unwatched race"
"""The key, in a machine's state, of an operation that calls its iterations parallel though they share an element."""
_READS = "reads an element that another iteration writes"
_WRITES = "writes an element that another iteration reads or writes"


@dataclass(slots=True, eq=False)
class ParallelLoop:
    """One execution of a loop. A mark below `first` is left from an earlier one, and means nothing."""

    op: Operation
    first: int
    now: int = 0
    point: tuple[int, ...] = ()

    def reads(self, marks: Array) -> Array:
        """The marks of some elements, along the last axis, after this iteration has read them."""
        if ((marks[..., 2] >= self.first) & (marks[..., 1] != self.now)).any():
            raise self._race(_READS)
        return self._touched(marks)

    def writes(self, marks: Array, changes: Any) -> Array:
        """Likewise for a write. `changes` says which of the elements get a new value."""
        marks = self._touched(marks)
        if (changes & (marks[..., 0] != self.now)).any():
            raise self._race(_WRITES)
        marks[..., 1] = self.now
        np.copyto(marks[..., 2], self.now, where=changes)
        return marks

    def touches(self, marks: Array, position: int, changes: bool | None) -> None:
        """`reads`, or with `changes` `writes`, for one element of an allocation. It is several times as fast."""
        touched, written, changed = marks[position].tolist()
        if touched < self.first:
            touched = marks[position, 0] = self.now
        if changes is None:
            if changed >= self.first and written != self.now:
                raise self._race(_READS)
            return
        marks[position, 1] = self.now
        if changes:
            if touched != self.now:
                raise self._race(_WRITES)
            marks[position, 2] = self.now

    def _touched(self, marks: Array) -> Array:
        np.copyto(marks[..., 0], self.now, where=marks[..., 0] < self.first)
        return marks

    def _race(self, deed: str) -> UnpredictableError:
        place = f" at {self.op.location}" if self.op.location else ""
        message = f"a race: iteration {list(self.point)} of {self.op.spelled}{place} {deed}"
        return UnpredictableError(message, cause=Cause.RACE, origin=self.op)
