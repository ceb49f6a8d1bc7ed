"""GATHER, SCATTER and RESIZE, on terms."""

from __future__ import annotations

import numpy as np

from tosaref.dialects.tosa.term_rules.conditions import fitted, integers_only, refuse_if, require, within
from tosaref.ir import Array, Dense, Type
from tosaref.terms import Terms


def gather(values: Terms, indices: Terms) -> Terms:
    (batches, count, channels), algebra = values.shape, values.algebra
    require(within(indices, 0, count - 1))
    if (known := indices.known()) is not None:
        return values[np.arange(batches)[:, None], np.clip(known.astype(np.int64), 0, count - 1)]
    columns = [algebra.lookup(values[n, :, c], indices[n]) for n, c in np.ndindex(batches, channels)]
    return algebra.rearranged(lambda *ids: np.reshape(ids, (batches, channels, -1)).swapaxes(1, 2), *columns)


def row_gather(values: Terms, indices: Terms, row_count: Terms) -> Terms:
    count = row_count.known()
    refuse_if(count is None, "a row count that comes at run time")
    rows = indices[:, :, None] + values.algebra.constant(np.arange(np.asarray(count).item()))
    return gather(values, rows.reshape((values.shape[0], -1)))


def scatter(values: Terms, indices: Terms, updates: Terms) -> Terms:
    count, width = values.shape[1], indices.shape[1]
    require(within(indices, 0, count - 1), wraps=True)
    for w in range(width):
        index = indices[:, w : w + 1]
        if w:
            require(indices[:, :w].ne(index), wraps=True)
        values = index.eq(np.arange(count))[:, :, None].select(updates[:, w : w + 1], values)
    return values


def resize(
    x: Terms,
    scale: Array,
    offset: Array,
    border: Array,
    *,
    mode: str,
    output_size: tuple[int, ...],
    float_grid: Dense | None,
    out: Type,
) -> Terms:
    refuse_if(float_grid, "a grid of floats")
    axes = zip((1, 2), scale.reshape(2, 2).tolist(), offset.tolist(), border.tolist())
    for axis, (unit, step), start, end in axes:
        size = x.shape[axis]
        count = output_size[axis - 1] if output_size else ((size - 1) * unit - start + end) // step + 1
        pixel, fraction = np.divmod(np.arange(count) * step + start, unit)
        refuse_if(pixel.min() < -1 or pixel.max() >= size, "a sample outside the input")
        if mode == "NEAREST_NEIGHBOR":
            x = _pixels(x, axis, pixel + (2 * fraction >= unit))
        else:
            integers_only(out)
            weight = fraction.reshape(-1, *(1,) * (3 - axis))
            x = _pixels(x, axis, pixel) * (unit - weight) + _pixels(x, axis, pixel + 1) * weight
    return x if mode == "NEAREST_NEIGHBOR" else fitted(x, out)


def _pixels(x: Terms, axis: int, positions: Array) -> Terms:
    return x.moved(lambda a: a.take(positions, axis, mode="clip"))
