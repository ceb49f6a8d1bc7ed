"""Lanes taken a tile at a time. Poison and faults need whole arrays, so on either the attempt is given up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.dialects.linalg.indexing import tiles
from tosaref.ir import Array, UnpredictableError
from tosaref.runtime import Kernel, Shadowed


def assembled(shape: tuple[int, ...], limit: int, on_tile: Kernel) -> list[Array] | None:
    """The outputs that `on_tile` gives a tile of at a time, unless one has poison or a fault."""
    outputs: list[Array] = []
    for tile in tiles(shape, limit):
        if (parts := if_defined(on_tile, tile)) is None:
            return None
        outputs = outputs or [np.empty(shape, part.dtype) for part in parts]
        for output, part in zip(outputs, parts):
            output[tile] = part
    return outputs


def if_defined(compute: Kernel, *arguments: Any) -> Sequence[Array] | None:
    try:
        results: Sequence[Any] = compute(*arguments)
    except UnpredictableError:
        return None
    return None if Shadowed in map(type, results) else results
