"""The values of a nest while it runs, and how a loop's iterations are cut into lanes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.common.control import count_of
from tosaref.dialects.nests.tree import CountedLoop
from tosaref.ir import Array, Value, dtype_of

MOST_LANES = 2**16
"""Bounds the memory that a body's values take, and keeps them in the cache. Outer loops take their share first."""
_MOST_TILES = 2**10
"""Lanes whose ranges are worked out one by one."""


class Frame(dict[Value, Any]):
    """The values that the nest defines, in front of those of its function, which it leaves as they are."""

    def __init__(self, outer: dict[Value, Any]) -> None:
        super().__init__()
        self._outer = outer

    def __missing__(self, value: Value) -> Any:
        return self._outer[value]

    def of(self, values: Sequence[Value]) -> list[Any]:
        return [self[value] for value in values]


@dataclass(frozen=True)
class Course:
    """A loop's iterations. In a tile, each lane starts at a place of its own, which `shift` adds to `span`."""

    loop: CountedLoop
    span: range
    shift: Array | None = None

    def turns(self, width: int, depth: int) -> Iterator[tuple[int, Any]]:
        """For each `width` iterations, their number and the counter. Several get an axis before the `depth` open."""
        for start in range(0, len(self.span), width):
            part = self.span[start : start + width]
            steps = np.arange(len(part)).reshape(-1, *[1] * depth) * part.step if len(part) > 1 else np.int64(0)
            yield len(part), self._held(steps + part.start)

    @property
    def end(self) -> Any:
        """The counter after the last iteration."""
        return self._held(np.int64(self.span.start + len(self.span) * self.span.step))

    def _held(self, counter: Array) -> Any:
        shifted = counter if self.shift is None else counter + self.shift
        return shifted.astype(dtype_of(self.loop.counter.type), copy=False)


class RaggedError(Exception):
    """A loop's step or number of iterations differs between the lanes along an axis, counted from the outermost."""

    def __init__(self, axis: int) -> None:
        self.axis = axis


def expect_uniform(x: Array) -> Any:
    """The one value that all lanes have."""
    for axis in range(x.ndim):
        if (x != x.take([0], -1 - axis)).any():
            raise RaggedError(axis)
    return x.flat[0] if x.ndim else x


def course_of(loop: CountedLoop, bounds: Sequence[Array]) -> Course:
    if not any(bound.ndim for bound in bounds) or (points := np.broadcast(*bounds, 0)).size > _MOST_TILES:
        return Course(loop, loop.span(*map(expect_uniform, bounds)))
    spans = [loop.span(*point[:-1]) for point in points]
    table = np.array([(span.start, span.step, min(count_of([span]), 2**62)) for span in spans], np.int64)
    starts, steps, trips = table.T.reshape(3, *points.shape)
    expect_uniform(steps)
    expect_uniform(trips)
    shift = starts - spans[0].start
    return Course(loop, spans[0], shift if shift.any() else None)


def width_of(loop: CountedLoop, shape: Sequence[int], in_order: set[CountedLoop]) -> int:
    """How many iterations a loop takes at once, within lanes of this shape."""
    return 1 if loop in in_order else max(1, MOST_LANES // prod(shape))
