"""Images cut into bands of rows, each widened only while it is in the cache."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tosaref.dialects.tosa.blocks import BLOCK, blocks
from tosaref.dialects.tosa.windows import Pad2d, Pair, padded
from tosaref.ir import Array


def bands(
    x: Array, fill: int, dtype: np.dtype[Any], result: np.dtype[Any], spans: Pair, stride: Pair, pad: Pad2d
) -> tuple[Array, Iterator[tuple[Array, Array]]]:
    """An empty result for windows of these spans, and its pieces: a padded band and the rows that it gives.

    A band fits the cache once it is widened to `dtype`. The rows are a view of the result with the axes: batch, row,
    and pixels and channels together.
    """
    batch, height, width, channels = x.shape
    rows = (height + pad[0] + pad[1] - spans[0]) // stride[0] + 1
    columns = (width + pad[2] + pad[3] - spans[1]) // stride[1] + 1
    whole = np.empty((batch, rows, columns, channels), result)
    # Bands overlap by a window, so they are at least as high as one.
    step = max(8 * BLOCK // (dtype.itemsize * (width + pad[2] + pad[3]) * channels), spans[0]) // stride[0] + 1

    def pieces() -> Iterator[tuple[Array, Array]]:
        into = whole.reshape(batch, rows, -1)
        for (some,) in blocks((batch,), step // (rows + spans[0] // stride[0])):
            for first in range(0, rows, step):
                top = first * stride[0] - pad[0]
                bottom = (min(first + step, rows) - 1) * stride[0] - pad[0] + spans[0]
                inside = x[some, max(top, 0) : max(bottom, 0)]
                above = min(bottom, 0) - min(top, 0)
                edges = (above, bottom - top - above - inside.shape[1], *pad[2:])
                yield padded(inside, edges, x.dtype, fill), into[some, first : first + step]

    return whole, pieces()
