"""A body that is a function of one narrow integer runs once on every value, and its lanes are looked up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosaref.dialects.linalg.indexing import tiles
from tosaref.ir import Array, Type, integer_range

LANES_PER_ENTRY = 4
"""Fewer do not repay a table."""
TILE = 2**15
"""`take` widens its indices, and this many stay in the cache."""


def tabulated(
    body: Callable[[list[Any]], Sequence[Array] | None], values: Sequence[Any], types: Sequence[Type]
) -> list[Array] | None:
    """What `body` gives for `values`, or None if a table does not suit. `body` gives None for poison or a fault."""
    varying = [position for position, value in enumerate(values) if value is not None and value.size > 1]
    if len(varying) != 1:
        return None
    position = varying[0]
    keys = values[position]
    count = 256**keys.itemsize
    if keys.dtype.kind != "i" or keys.size < LANES_PER_ENTRY * count:
        return None
    unsigned = f"u{keys.itemsize}"
    every = np.arange(count, dtype=unsigned).view(keys.dtype).clip(*integer_range(types[position]))
    arguments = [value if value is None or value is keys else value.flat[0] for value in values]
    arguments[position] = every
    if (tables := body(arguments)) is None:
        return None
    return [_looked_up(np.broadcast_to(table, count).copy(), keys.view(unsigned)) for table in tables]


def _looked_up(table: Array, keys: Array) -> Array:
    found = np.empty(keys.shape, table.dtype)
    target = found
    in_pairs = keys.itemsize == table.itemsize == 1 and keys.flags.c_contiguous and not keys.size % 2
    if in_pairs and keys.size >= 2 * LANES_PER_ENTRY * 2**16:
        table = table.take(np.arange(2**16, dtype=np.uint16).view(np.uint8)).view(np.uint16)
        keys, target = keys.reshape(-1).view(np.uint16), found.reshape(-1).view(np.uint16)
    for tile in tiles(keys.shape, TILE):
        # Every key has an entry, so nothing wraps. The default mode would copy the result.
        table.take(keys[tile], out=target[tile], mode="wrap")
    return found
