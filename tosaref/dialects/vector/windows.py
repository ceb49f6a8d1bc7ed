"""Reading and writing a box of a tensor or memref, lane by lane where some lanes are off."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tosaref.dialects.common.indexing import part_of, with_part
from tosaref.dialects.vector.masks import chosen
from tosaref.dialects.vector.shapes import repeated
from tosaref.ir import Array, UnpredictableError, outside
from tosaref.runtime import Machine, MemRef, Shadowed, rearranged


def fetched(base: Any, index: Any) -> Any:
    return base.read(index) if type(base) is MemRef else part_of(base, index)


def starts_of(machine: Machine, indices: Sequence[Any]) -> list[int]:
    return [int(machine.defined(index, "the index") if type(index) is Shadowed else index) for index in indices]


def out_of_bounds(verb: str, index: Sequence[int], shape: Sequence[int]) -> UnpredictableError:
    message = f"{verb} out of bounds: index {list(map(int, index))} is outside the shape {list(shape)}"
    return UnpredictableError(message).about(outside(index, shape))


class Window:
    """A box whose lanes run along some dimensions of the base, in the base's order.

    `lengths` gives the size along each of those. Along the `lenient` ones, lanes past the end of the base are off.
    Lanes before its start never are: MLIR tests only the upper bound.
    """

    def __init__(self, rank: int, lengths: Mapping[int, int], lenient: Collection[int] = ()) -> None:
        self.shape = tuple(lengths[dim] for dim in sorted(lengths))
        self._lengths = [lengths.get(dim, 0) for dim in range(rank)]
        self._box = tuple(length or 1 for length in self._lengths)
        self._lenient = lenient

    def read(self, base: Any, starts: Sequence[int], mask: Array | None, padding: Any) -> Any:
        """`padding`, a scalar or one value for each lane, stands in for the lanes that are off."""
        if (index := self._whole(base.shape, starts)) is not None:
            if mask is None or mask.all():
                return fetched(base, index)
            if mask.any() and not (type(base) is MemRef and (base.overhangs or base.allocation.loops)):
                return chosen(mask, fetched(base, index), padding)
        result = rearranged(lambda x: repeated(x, self.shape).reshape(self._box), padding)
        if overlap := self._overlap("reads", base.shape, starts, mask):
            index, lanes = overlap
            result = with_part(result, lanes, fetched(base, index))
        return rearranged(lambda x: x.reshape(self.shape), result)

    def write(self, base: Any, starts: Sequence[int], mask: Array | None, value: Any) -> Any:
        if (mask is None or mask.all()) and (index := self._whole(base.shape, starts)) is not None:
            return value if type(base) is not MemRef and base.shape == self.shape else with_part(base, index, value)
        if not (overlap := self._overlap("writes", base.shape, starts, mask)):
            return base
        index, lanes = overlap
        return with_part(base, index, rearranged(lambda x: x.reshape(self._box)[lanes], value))

    def fits(self, shape: Sequence[int], starts: Sequence[int]) -> bool:
        return self._whole(shape, starts) is not None

    def ends(self, starts: Sequence[int]) -> list[int]:
        """Along each dimension, the index after its last lane."""
        return [start + length for start, length in zip(starts, self._box)]

    def expect_reachable(self, shape: Sequence[int], starts: Sequence[int]) -> None:
        """For an access that is made even if all its lanes lie past the end of a lenient dimension."""
        for dim, (start, size) in enumerate(zip(starts, shape)):
            if start < 0 or (start >= size and dim not in self._lenient):
                raise out_of_bounds("reads", starts, shape)

    def _whole(self, shape: Sequence[int], starts: Sequence[int]) -> tuple[Any, ...] | None:
        """The NumPy index of the box, if all of it is in bounds."""
        index = []
        for start, length, size in zip(starts, self._lengths, shape):
            if not 0 <= start < size or start + length > size:
                return None
            index.append(slice(start, start + length) if length else start)
        return tuple(index)

    def _overlap(
        self, verb: str, shape: Sequence[int], starts: Sequence[int], mask: Array | None
    ) -> tuple[tuple[Any, ...], tuple[Any, ...]] | None:
        """The NumPy indices of the lanes that are on, in the base and in the box, or None if there are none."""
        active = np.ones(self._box, bool) if mask is None else np.array(mask).reshape(self._box)
        for dim in self._lenient:
            active[(slice(None),) * dim + (slice(max(shape[dim] - starts[dim], 0), None),)] = False
        if not active.any():
            return None
        lanes = tuple(
            slice(max(-start, 0), max(min(length, size - start), 0))
            for start, length, size in zip(starts, self._box, shape)
        )
        if np.count_nonzero(active[lanes]) != np.count_nonzero(active):
            active[lanes] = False
            lane = np.unravel_index(active.argmax(), self._box)
            raise out_of_bounds(verb, [start + int(step) for start, step in zip(starts, lane)], shape)
        if active[lanes].all():
            return tuple(slice(start + part.start, start + part.stop) for start, part in zip(starts, lanes)), lanes
        on = active.nonzero()
        return tuple(start + steps for start, steps in zip(starts, on)), on
