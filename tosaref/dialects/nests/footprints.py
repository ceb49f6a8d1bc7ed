"""The elements that an access touches in each lane, as a box, and the test that keeps iterations apart.

Lanes have an axis for each open loop that takes several iterations at once, the innermost first.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import is_

import numpy as np

from tosaref.ir import Array
from tosaref.runtime import MemRef

_MARGIN = 2**16
"""An index further out of bounds, which a condition may skip, counts as only so far out. Its address could overflow."""


@dataclass(frozen=True, eq=False)
class Footprint:
    """The least and the greatest index along each dimension. It means nothing for the lanes that are out of bounds."""

    memref: MemRef
    low: Sequence[Array]
    high: Sequence[Array]
    repeated: bool = False
    """Whether the access has run more than once."""

    def __or__(self, other: Footprint) -> Footprint:
        low = [a if a is b else np.minimum(a, b) for a, b in zip(self.low, other.low)]
        high = [a if a is b else np.maximum(a, b) for a, b in zip(self.high, other.high)]
        return Footprint(self.memref, low, high, True)

    def without(self, depth: int) -> Footprint:
        """Over all the iterations along the first of `depth` axes."""
        low = [x.min(axis=0) if x.ndim == depth else x for x in self.low]
        high = [x.max(axis=0) if x.ndim == depth else x for x in self.high]
        return Footprint(self.memref, low, high, self.repeated)

    def varies(self, depth: int) -> bool:
        return any(x.ndim == depth and len(x) > 1 for x in (*self.low, *self.high))

    def _bytes(self, low: Sequence[Array], high: Sequence[Array]) -> tuple[Array, Array]:
        memref = self.memref
        first = last = np.int64(memref.offset)
        for least, greatest, stride, size in zip(low, high, memref.strides, memref.shape):
            if size > 1:
                least, greatest = (_near(x, size) for x in (least, greatest))
                first = first + stride * (least if stride > 0 else greatest)
                last = last + stride * (greatest if stride > 0 else least)
        start, width = memref.lens.start if memref.lens else 0, memref.data.itemsize
        return start + first * width, start + last * width + width - 1

    def addresses(self) -> tuple[Array, Array]:
        """The first and the last byte of the allocation, in each lane."""
        return self._bytes(self.low, self.high)

    @cached_property
    def extent(self) -> range:
        """The bytes of the allocation, in all lanes."""
        first, last = self._bytes([x.min() for x in self.low], [x.max() for x in self.high])
        return range(int(first), int(last) + 1)

    def meets(self, other: Footprint) -> bool:
        if self.memref.allocation is not other.memref.allocation:
            return False
        if self.memref is other.memref and all(map(is_, self.low, other.low)):
            return True
        return max(self.extent.start, other.extent.start) < min(self.extent.stop, other.extent.stop)

    def avoids(self, other: Footprint) -> bool:
        """Whether the two certainly share no element in any one lane."""
        if not self.meets(other):
            return True
        return any((highs[0] < lows[1]).all() or (highs[1] < lows[0]).all() for lows, highs in _measures([self, other]))


def _near(index: Array, size: int) -> Array:
    if not index.ndim:
        return np.int64(min(max(int(index), -_MARGIN), size + _MARGIN))
    return np.minimum(np.maximum(index, -_MARGIN), size + _MARGIN)


def apart(footprints: Sequence[Footprint], depth: int) -> bool:
    """Whether the iterations along the first of `depth` axes certainly share no element of one allocation."""
    for lows, highs in _measures(footprints):
        if lows[0].ndim < depth:
            continue
        low, high = reduce(np.minimum, lows), reduce(np.maximum, highs)
        varies = low.ndim == high.ndim == depth and len(low) == len(high) > 1
        if varies and ((high[:-1] < low[1:]).all() or (high[1:] < low[:-1]).all()):
            return True
    return False


def _measures(footprints: Sequence[Footprint]) -> Iterator[tuple[Sequence[Array], Sequence[Array]]]:
    """Bounds on numbers that are the same wherever the element is: each index, and the address."""
    first = footprints[0]
    if all(each.memref is first.memref for each in footprints) and not first.memref.overlaps_itself():
        for axis in range(len(first.low)):
            yield [each.low[axis] for each in footprints], [each.high[axis] for each in footprints]
    addresses = [each.addresses() for each in footprints]
    yield [low for low, _ in addresses], [high for _, high in addresses]
