"""Where a caller may put memref arguments: with any strides and offset that their types leave open, or overlapping."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosaref.dialects.memref.layouts import DENSE, Spacing, buffer_holding
from tosaref.ir import Array, Operation, Type, UnpredictableError
from tosaref.runtime import Machine, MemRef, data_of
from tosaref.runtime.shadows import HANDLE
from tosaref.runtime.values import Allocation

_PADDING = 85
"""What lies between and around the elements. It is unlike the zeros that stray writes mostly store."""


@dataclass(frozen=True)
class Placement:
    """The arguments at `positions` are laid out with `spacing`.

    With `shifts`, one for each, they lie in one buffer and start so many elements into it. Where they meet, the last
    one's values count.
    """

    positions: tuple[int, ...]
    spacing: Spacing = DENSE
    shifts: tuple[int, ...] = ()

    def views(self, inputs: Sequence[Any], types: Sequence[Type], machine: Machine) -> dict[int, MemRef]:
        """By position, the arguments that it places."""
        alone = {n: buffer_holding(inputs[n], types[n], machine, self.spacing) for n in self.positions}
        starts = dict(zip(self.positions, self.shifts))
        views = {}
        for group in [self.positions] if starts else [(n,) for n in self.positions]:
            size = max(starts.get(n, 0) + alone[n].allocation.data.size for n in group)
            data = np.full(size, _PADDING).astype(data_of(inputs[group[0]]).dtype)
            shadow = np.zeros(size, HANDLE)
            # A type may fix the offset, so a shift moves the base pointer.
            bases = {start: Allocation(data[start:], shadow[start:]) for start in {0, *self.shifts}}
            for n in group:
                views[n] = MemRef(bases[starts.get(n, 0)], alone[n].offset, alone[n].shape, alone[n].strides)
                views[n].write(inputs[n])
        return views

    @contextmanager
    def guarding(self, views: Mapping[int, MemRef], function: Operation) -> Iterator[None]:
        """Around a call, which must leave the padding as it was: that belongs to the caller."""
        paddings = {} if self.shifts else {n: _padding(view) for n, view in views.items()}
        kept = {n: views[n].allocation.data[padding].tobytes() for n, padding in paddings.items()}
        yield
        for n, padding in paddings.items():
            if views[n].allocation.data[padding].tobytes() != kept[n]:
                name = function.body.arguments[n].name
                raise UnpredictableError(f"writes to the padding around the elements of {name}").at(function)


def _padding(view: MemRef) -> Array:
    outside = np.ones(view.allocation.data.size, bool)
    MemRef(Allocation(outside, outside), view.offset, view.shape, view.strides).data[...] = False
    return outside
