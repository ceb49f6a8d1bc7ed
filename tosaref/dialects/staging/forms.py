"""Functions of one array that are kept in closed form, so that many operations become a few passes over it.

A staged value is a constant, a `Node`, a `Ramp` or a `Table`. Integers are signed, but for i1, which is 0 or 1.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.staging.tape import Node, lanewise, range_of
from tosaref.ir import Array

FURTHEST_KEY = 1024
"""Of a table."""
ROW = 256
"""NumPy is slow on shorter rows, so a constant is written out along the last lanes until it has this many."""
WRITTEN_OUT = 2**13
_INTEGERS = [np.dtype(name) for name in ("i1", "u1", "i2", "i4", "i8")]
ZERO, ONE = np.int64(0), np.int64(1)


@dataclass(frozen=True, eq=False)
class Ramp:
    """`clip((x * scale + offset + step * (x < pivot)) >> shift, *clamp) + after`, for each `x` of `base`.

    The coefficients are int64 that broadcast to the shape of `base`, and `magnitude` is below 2**63.
    """

    base: Node
    scale: Array = ONE
    offset: Array = ZERO
    step: Array = ZERO
    pivot: Array = ZERO
    shift: Array = ZERO
    clamp: tuple[int, int] | None = None
    after: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    @property
    def coefficients(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("scale", "offset", "step", "pivot", "shift")}

    @cached_property
    def is_uniform(self) -> bool:
        return not any(each.shape for each in self.coefficients.values())

    @cached_property
    def is_line(self) -> bool:
        """Whether it is only what stands before the shift."""
        return not (self.clamp or self.after or self.shift.any())

    @property
    def is_translation(self) -> bool:
        return self.is_line and not self.step.any() and bool((self.scale == 1).all())

    @cached_property
    def magnitude(self) -> int:
        """No sum of the terms before the shift exceeds this."""
        return max(largest(self.base), 1) * largest(self.scale) + largest(self.offset) + largest(self.step)

    def unclamped(self, x: Array) -> Array:
        return (x * self.scale + self.offset + self.step * (x < self.pivot)) >> self.shift

    @cached_property
    def reach(self) -> tuple[int, int]:
        """The bounds before the clamp. On each side of the pivot it is monotone."""
        low, high = map(np.int64, self.base.range)
        corners = [np.minimum(np.maximum(x, low), high) for x in (self.pivot - 1, self.pivot) if self.step.any()]
        values = [self.unclamped(x) for x in (low, high, *corners)]
        return min(int(each.min()) for each in values), max(int(each.max()) for each in values)

    @property
    def range(self) -> tuple[int, int]:
        low, high = self.clamp or self.reach
        return low + self.after, high + self.after

    def at(self, x: Array) -> Array:
        value = self.unclamped(x)
        return (value.clip(*self.clamp) if self.clamp else value) + self.after

    @cached_property
    def translation(self) -> Ramp:
        """The same values, as a node plus a constant."""
        if self.is_translation:
            return self
        if self.is_line and not self.step.any():
            return Ramp(computed(np.multiply, self.base, self.scale), offset=self.offset)
        if table := as_table(self):
            return Ramp(table.node)
        ramp = _without_idle_step(self)
        only_shifts = self.base.dtype.kind == "i" and not self.clamp and not self.step.any()
        return (None if only_shifts else _through_floats(ramp)) or _through_integers(ramp)

    @cached_property
    def node(self) -> Node:
        line = self.translation
        return computed(np.add, line.base, line.offset, self.range) if line.offset.any() else line.base


@dataclass(frozen=True, eq=False)
class Table:
    """`entries` has the value for each integer in the range of `base`."""

    base: Node
    entries: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    @cached_property
    def range(self) -> tuple[int, int]:
        return int(self.entries.min()), int(self.entries.max())

    @cached_property
    def node(self) -> Node:
        look_up = partial(np.roll(self.entries, self.base.range[0]).take, mode="wrap")
        keys = self.base if self.base.dtype.kind in "iu" else self.base.cast(np.intp)
        return lanewise(look_up, [keys], self.entries.dtype, self.range if self.entries.dtype.kind in "bi" else None)


def varies(value: Any) -> bool:
    return type(value) in (Node, Ramp, Table)


def node_of(value: Any) -> Any:
    """A node or a constant."""
    return value.node if type(value) in (Ramp, Table) else value


def bounds(value: Any) -> tuple[int, int]:
    return value.range if varies(value) else (int(value.min()), int(value.max()))


def largest(value: Any) -> int:
    return abs(int(value)) if type(value) is np.int64 else max(map(abs, bounds(value)))


def fits(span: tuple[int, int], room: tuple[int, int]) -> bool:
    return room[0] <= span[0] and span[1] <= room[1]


def narrowest(span: tuple[int, int]) -> np.dtype[Any]:
    return next(each for each in _INTEGERS if fits(span, range_of(each)))


def held(value: Any, dtype: Any) -> Any:
    """A node or constant of this dtype, which must hold the values."""
    if type(value) is Table and value.entries.dtype != dtype:
        value = Table(value.base, value.entries.astype(dtype))
    value = node_of(value)
    return value.cast(dtype) if type(value) is Node else value.astype(dtype)


def as_table(value: Any) -> Table | None:
    if type(value) is Table:
        return value
    if type(value) is Node:
        if value.bounds is None and value.dtype.kind not in "bi":
            return None
        value = Ramp(value)
    low, high = value.base.range
    if not value.is_uniform or max(-low, high) > FURTHEST_KEY:
        return None
    return Table(value.base, value.at(np.arange(low, high + 1, dtype=np.int64)))


def compact(constant: Array) -> Array:
    """A constant with size 1 along the axes that it is broadcast on, or a scalar if its elements are one integer."""
    if constant.shape:
        constant = constant[tuple(slice(None if stride else 1) for stride in constant.strides)]
    uniform = constant.size == 1 or (constant.dtype.kind in "bi" and constant.min() == constant.max())
    return constant.flat[0] if uniform else constant


def written_out(constant: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """A constant as NumPy is fastest with it, beside an operand of this shape."""
    constant = np.asarray(compact(constant), dtype)
    count = next((n for n in range(len(shape)) if prod(shape[len(shape) - n :]) >= ROW), len(shape))
    wide = constant.shape[: len(shape) - count] + shape[len(shape) - count :]
    if prod(constant.shape[len(shape) - count :]) == 1 or prod(wide) > WRITTEN_OUT:
        return constant
    return np.broadcast_to(constant, np.broadcast_shapes(wide, constant.shape)).copy()


_ON_INTEGERS: dict[np.ufunc, Any] = {
    np.add: int.__add__,
    np.subtract: int.__sub__,
    np.multiply: int.__mul__,
    np.maximum: max,
    np.minimum: min,
    np.left_shift: int.__lshift__,
    np.right_shift: int.__rshift__,
}


def span_of(function: np.ufunc, a: Any, b: Any) -> tuple[int, int]:
    """The bounds of a function that is monotone in each operand."""
    corners = [_ON_INTEGERS[function](x, y) for x in bounds(a) for y in bounds(b)]
    return min(corners), max(corners)


def computed(function: np.ufunc, a: Any, b: Any, span: tuple[int, int] | None = None) -> Node:
    """A function whose results lie in `span`, in a dtype in which nothing wraps."""
    span = span or span_of(function, a, b)
    theirs = [x.dtype for x in map(node_of, (a, b)) if type(x) is Node and x.dtype.kind == "i"]
    spans = [span, bounds(node_of(a)), bounds(node_of(b))]
    dtype = next(each for each in theirs + _INTEGERS if all(fits(part, range_of(each)) for part in spans))
    return applied(function, [a, b], dtype, dtype, span)


def applied(function: Any, operands: list[Any], dtype: Any, result: Any, span: tuple[int, int] | None = None) -> Node:
    """A function of operands that are all brought to one dtype."""
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    return lanewise(
        function, [held(x, dtype) if varies(x) else written_out(x, shape, dtype) for x in operands], result, span
    )


def _without_idle_step(ramp: Ramp) -> Ramp:
    """The step makes no difference if, with it or without, all that is below the pivot is clamped from below."""
    if not ramp.clamp or not ramp.step.any() or ramp.scale.min() < 0:
        return ramp
    smooth, last = replace(ramp, step=ZERO), np.maximum(ramp.pivot - 1, ramp.base.range[0])
    last = np.minimum(last, ramp.base.range[1])
    return smooth if max(ramp.unclamped(last).max(), smooth.unclamped(last).max()) <= ramp.clamp[0] else ramp


def _through_floats(ramp: Ramp) -> Ramp | None:
    """In f64, counting from the least result so that truncation rounds down.

    Wherever the result is within the clamp, every term is a multiple of `2**-shift` with at most 53 bits, and so is
    exact. A larger product may be rounded, but lies so far outside that it is clamped all the same.
    """
    low, high = ramp.clamp or ramp.reach
    spare = (2 * max(-low, high, 1) + 2 << largest(ramp.shift)) + largest(ramp.offset) + largest(ramp.step)
    if max(2 * spare, largest(ramp.base), largest(ramp.scale), largest(ramp.pivot)) >= 2**53:
        return None
    unit, ends = np.ldexp(1.0, -ramp.shift), (np.array(0.0), np.array(float(high - low)))
    dtype = narrowest((0, high - low))
    coefficients = [ramp.scale * unit, ramp.offset * unit - low]
    coefficients += [ramp.step * unit, ramp.pivot] if ramp.step.any() else []
    clamps = ramp.clamp is not None

    def run(x: Array, scale: Array, offset: Array, step: Array = None, pivot: Array = None) -> Array:
        y = np.array(x, np.float64)
        rise = None if step is None else (y < pivot) * step
        y *= scale
        y += offset
        if rise is not None:
            y += rise
        return (y.clip(*ends, out=y) if clamps else y).astype(dtype)

    operands = [ramp.base, *(written_out(each, ramp.shape, np.float64) for each in coefficients)]
    return Ramp(lanewise(run, operands, dtype, (0, high - low)), offset=np.int64(low + ramp.after))


def _through_integers(ramp: Ramp) -> Ramp:
    value = ramp.base if (ramp.scale == 1).all() else computed(np.multiply, ramp.base, ramp.scale)
    if ramp.step.any():
        below = applied(np.less, [ramp.base, ramp.pivot], np.int64, bool)
        value = computed(np.add, value, computed(np.multiply, below, ramp.step))
    if ramp.offset.any():
        value = computed(np.add, value, ramp.offset)
    if ramp.shift.any():
        value = computed(np.right_shift, value, ramp.shift, ramp.reach)
    if ramp.clamp:
        value = computed(np.minimum, computed(np.maximum, value, np.int64(ramp.clamp[0])), np.int64(ramp.clamp[1]))
    return Ramp(value, offset=np.int64(ramp.after))
