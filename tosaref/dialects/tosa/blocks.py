"""Cutting work into pieces that stay in the cache."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import TypeAlias

import numpy as np

from tosaref.ir import Array

Index: TypeAlias = tuple[int | slice, ...]

BLOCK = 2**15
"""Elements of a working array, such that a few of them fit the cache."""
RUN = 512
"""Elements along a last axis that make up for what NumPy spends to start on it."""

# glibc returns freed memory to the system once it is twice the largest allocation freed so far, of up to 32 MB, and
# each block's temporaries would then fault their pages in anew. This allocation is never touched, so it costs nothing.
np.empty(30 << 20, np.uint8)


def blocks(shape: tuple[int, ...], count: int) -> Iterator[Index]:
    """Indices that cut an array of this shape into pieces of at most `count` positions, or of one."""
    if prod(shape) <= count:
        yield (slice(None),)
        return
    count = max(count, 1)
    axis = next(axis for axis in range(len(shape)) if prod(shape[axis + 1 :]) <= count)
    step = count // prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, start + step))


def row_length(shape: tuple[int, ...]) -> int:
    """The elements of as many last axes as make a long run, and at least of the last."""
    length = shape[-1]
    for size in shape[-2::-1]:
        if length >= RUN or length * size > BLOCK:
            break
        length *= size
    return length


def along_row(channels: Array, length: int) -> Array:
    """A value for each channel, repeated to the length of a row. A lone value needs no repeating."""
    return channels if channels.size in (1, length) else channels[None].repeat(length // channels.size, 0).reshape(-1)
