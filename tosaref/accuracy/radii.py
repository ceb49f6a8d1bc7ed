"""Gives each element of a lowered value a radius of permitted error.

The radius is a shadow, whose handle is called a *mark*. Its table has a row for every `Mark` with a radius of 18
fraction bits. The rows are computed, since a stored table would grow with each step of a reduction.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tosaref.accuracy.ranges import Range
from tosaref.dialects.tosa.formats import Format
from tosaref.ir import Array, InconclusiveError, Type, dtype_of, integer_range, is_float, storage_of, widened
from tosaref.runtime import Shadowed, data_of, shadowed
from tosaref.runtime.shadows import HANDLE, RADII

_STRIDE = 2**34
"""The table has every so-manyth f64 that is not negative."""
_RADII = 2**63 // _STRIDE
_EITHER_ZERO = 5e-324


class Mark(NamedTuple):
    """What a handle of the kind `RADII` stands for, as in a `Ball`. The first row is that of an exact element."""

    radius: Array
    nan: Array
    compound: Array

    @staticmethod
    def of(handles: Array) -> Mark:
        rows = RADII.rows(handles)
        part = rows // _RADII
        return Mark(((rows - part * _RADII) * _STRIDE).view(np.float64), part >= 2, (part == 1) | (part == 3))

    def handles(self) -> Array:
        """Those of the least radii in the table that are no less than these."""
        steps = (np.abs(self.radius, dtype=np.float64).view(np.int64) + (_STRIDE - 1)) // _STRIDE
        return RADII.handles((2 * self.nan + self.compound) * _RADII + steps)


class Ball(NamedTuple):
    """Values within `radius` of `data`, or NaN where `nan` is set. An infinite radius permits every number.

    `compound` marks width that has passed through more than one operation. `poison` has the true causes.
    """

    data: Array
    radius: Array = np.float64(0)
    nan: Array = np.False_
    compound: Array = np.False_
    poison: Array = HANDLE.type(0)

    @staticmethod
    def of(value: Any) -> Ball:
        if not is_marked(value):
            return Ball(value.data, poison=value.shadow) if type(value) is Shadowed else Ball(value)
        return Ball(value.data, *Mark.of(value.shadow), value.shadow * ~RADII.holds(value.shadow))

    @staticmethod
    def spanning(data: Array, low: Array, high: Array, nan: Array) -> Ball:
        """The ball around `data` that holds a range. Its ends are NaN where only NaN is permitted."""
        centre = widened(data)
        if not is_float(data):
            # The differences wrap, but as unsigned numbers they are right.
            start, middle, end = (np.asarray(x).astype(np.uint64) for x in (low, data, high))
            return Ball(data, np.maximum(middle - start, end - middle).astype(np.float64))
        below, above = (np.where(end == centre, 0, np.abs(end - centre)) for end in (low, high))
        radius = np.where(np.isnan(centre), np.where(np.isnan(low), 0, np.inf), np.maximum(below, above))
        return Ball(data, np.where(np.isnan(radius), np.inf, radius), nan & ~np.isnan(centre))

    @property
    def uncertain(self) -> Array:
        return (self.radius > 0) | self.nan

    def freed(self, where: Array) -> Ball:
        """With any value permitted at these elements."""
        if not where.any():
            return self
        return self._replace(radius=np.where(where, np.inf, self.radius), nan=self.nan | (where & is_float(self.data)))

    def ends(self, type_: Type) -> tuple[Array, Array]:
        """The least and greatest permitted values: f64 for floats, else of the data's own dtype."""
        if is_float(self.data):
            centre, free, largest = widened(self.data), np.isinf(self.radius), Format.of(self.data.dtype).normal_max
            low, high = centre - self.radius, centre + self.radius
            return np.where(free | (low < -largest), -np.inf, low), np.where(free | (high > largest), np.inf, high)
        if self.data.dtype.kind == "b":
            return self.data & (self.radius < 1), self.data | (self.radius >= 1)
        least, greatest = (np.array(end, self.data.dtype).astype(np.uint64) for end in integer_range(type_))
        middle = np.asarray(self.data).astype(np.uint64)
        reach = np.where(self.radius < 2.0**63, np.minimum(self.radius, 2.0**63).astype(np.uint64), ~np.uint64(0))
        low, high = middle - np.minimum(reach, middle - least), middle + np.minimum(reach, greatest - middle)
        return low.astype(self.data.dtype), high.astype(self.data.dtype)

    def marked(self) -> Any:
        """As a value of the lowered evaluator."""
        marks = Mark(self.radius, self.nan, self.compound).handles() * self.uncertain
        return shadowed(self.data, np.where(self.poison != 0, self.poison, marks)[()])


def is_marked(value: Any) -> bool:
    return type(value) is Shadowed and bool(RADII.holds(value.shadow).any())


def as_marks(permitted: Range, type_: Type) -> Any:
    """A TOSA operator's result, for lowered operations."""
    data = permitted.centre.astype(dtype_of(type_))
    ball = Ball.spanning(data, permitted.low, permitted.high, permitted.nan)
    if permitted.floating:
        ball = ball._replace(radius=np.maximum(ball.radius, (data == 0) * _EITHER_ZERO))
    return ball._replace(compound=permitted.vague).marked()


def as_range(value: Any, type_: Type, vagueness: float) -> Any:
    """A lowered operation's result as a `Range`, if it has radii."""
    if not is_marked(value):
        return value
    ball = Ball.of(value)
    if ball.poison.any():
        raise InconclusiveError("a partly undefined value holds elements that rounding may change")
    with np.errstate(all="ignore"):
        centre = widened(data_of(value))
        low, high = map(np.asarray, ball.ends(storage_of(type_)))
        nan = ball.nan | np.isnan(centre)
        vague = ball.compound & Range(low, high, centre, nan).wider_than(vagueness)
    return Range(low, high, centre, nan, vague, depth=1)
