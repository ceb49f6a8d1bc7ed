"""The values of a nest while it runs, and how a loop's iterations are cut into lanes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tosaref.dialects.nests.tree import CountedLoop
from tosaref.ir import Value, dtype_of

MOST_LANES = 2**16
"""Bounds the memory that a body's values take, and keeps them in the cache. Outer loops take their share first."""


class Frame(dict[Value, Any]):
    """The values that the nest defines, in front of those of its function, which it leaves as they are."""

    def __init__(self, outer: dict[Value, Any]) -> None:
        super().__init__()
        self._outer = outer

    def __missing__(self, value: Value) -> Any:
        return self._outer[value]

    def of(self, values: Sequence[Value]) -> list[Any]:
        return [self[value] for value in values]


def counters(loop: CountedLoop, span: range, width: int, depth: int) -> Iterator[Any]:
    """The counter for each `width` iterations: an array with a new axis before the `depth` open ones, or a scalar."""
    dtype = dtype_of(loop.counter.type)
    for start in range(0, len(span), width):
        part = span[start : start + width]
        if len(part) == 1:
            yield dtype.type(part[0])
        else:
            yield (np.arange(len(part)) * part.step + part.start).astype(dtype).reshape(-1, *[1] * depth)


def end_of(loop: CountedLoop, span: range) -> Any:
    """The counter after the last iteration."""
    return dtype_of(loop.counter.type).type(span.start + len(span) * span.step)
