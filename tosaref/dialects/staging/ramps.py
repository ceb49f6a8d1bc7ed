"""The integer operations that leave a ramp a ramp. Each gives the exact result, before any wrapping, or None."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tosaref.dialects.staging.forms import ONE, ZERO, Ramp, as_table, compact, largest, varies
from tosaref.dialects.staging.tape import Node

ROOM = 2**63 - 1


def _ramp(value: Any) -> Ramp | None:
    return Ramp(value) if type(value) is Node else value if type(value) is Ramp else None


def _with_constant(value: Any, constant: Any) -> tuple[Ramp, Any] | None:
    ramp = _ramp(value)
    if (
        not ramp
        or varies(constant)
        or (constant.shape and np.broadcast_shapes(ramp.shape, constant.shape) != ramp.shape)
    ):
        return None
    return ramp, constant.astype(np.int64)


def _line(ramp: Ramp) -> Ramp | None:
    """The ramp as a line, over a new node if need be. None if a table can do without one."""
    return ramp if ramp.is_line else None if as_table(ramp) else ramp.translation


def _lines(a: Any, b: Any) -> tuple[Ramp, Ramp, Any] | None:
    """Two lines over one node, and the pivot that serves both."""
    a, b = _ramp(a), _ramp(b)
    if not (a and b and a.base is b.base and a.is_line and b.is_line):
        return None
    if a.step.any() and b.step.any() and (a.pivot != b.pivot).any():
        return None
    return a, b, a.pivot if a.step.any() else b.pivot


def added(a: Any, b: Any) -> Ramp | None:
    if lines := _lines(a, b):
        a, b, pivot = lines
        if a.magnitude + b.magnitude > ROOM:
            return None
        return Ramp(a.base, a.scale + b.scale, a.offset + b.offset, a.step + b.step, pivot)
    if not (pair := _with_constant(a, b) or _with_constant(b, a)):
        return None
    ramp, addend = pair
    if ramp.magnitude + abs(ramp.after) + largest(addend) > ROOM:
        return None
    if ramp.is_line:
        return replace(ramp, offset=ramp.offset + addend)
    return None if addend.shape else replace(ramp, after=ramp.after + int(addend))


def subtracted(a: Any, b: Any) -> Ramp | None:
    if varies(b):
        return added(a, negative) if (negative := multiplied(b, -ONE)) else None
    return added(a, -b.astype(np.int64)) if largest(b) <= ROOM else None


def multiplied(a: Any, b: Any) -> Ramp | None:
    if not (pair := _with_constant(a, b) or _with_constant(b, a)):
        return None
    ramp, factor = _line(pair[0]), pair[1]
    if not ramp or ramp.magnitude * max(largest(factor), 1) > ROOM:
        return None
    scale, offset, step = (each * factor if each.any() else ZERO for each in (ramp.scale, ramp.offset, ramp.step))
    return Ramp(ramp.base, scale, offset, step, ramp.pivot)


def shifted_left(a: Any, b: Any) -> Ramp | None:
    return None if varies(b) or largest(b) > 62 else multiplied(a, ONE << b.astype(np.int64))


def shifted_right(a: Any, b: Any) -> Ramp | None:
    if not (pair := _with_constant(a, b)) or not (line := _line(pair[0])) or line.magnitude > ROOM:
        return None
    return replace(line, shift=pair[1])


def clamped(choose: Any, a: Any, b: Any) -> Ramp | None:
    """`choose` is `max` or `min`."""
    if not (pair := _with_constant(a, b) or _with_constant(b, a)) or pair[1].shape:
        return None
    ramp, limit = pair[0], int(pair[1]) - pair[0].after
    if max(ramp.magnitude, abs(limit)) > ROOM:
        return None
    low, high = before = ramp.clamp or ramp.reach
    clamp = choose(low, limit), choose(high, limit)
    return ramp if clamp == before else replace(ramp, clamp=clamp)


def compared(function: np.ufunc, a: Any, b: Any) -> Ramp | None:
    """A signed comparison, as a step between 0 and 1."""
    pair = _with_constant(a, b)
    if function in (np.equal, np.not_equal) or not pair or not pair[0].is_translation:
        return None
    ramp, limit = pair
    if ramp.magnitude + largest(limit) >= ROOM:
        return None
    pivot = limit - ramp.offset + (function in (np.less_equal, np.greater))
    below = function in (np.less, np.less_equal)
    return Ramp(ramp.base, ZERO, ZERO if below else ONE, ONE if below else -ONE, pivot)


def selected(condition: Any, a: Any, b: Any) -> Ramp | None:
    if not varies(a) and not varies(b):
        if type(condition) is not Ramp or largest(a) + largest(b) > ROOM:
            return None
        rise = multiplied(condition, a.astype(np.int64) - b.astype(np.int64))
        return rise and added(rise, b)
    if not (lines := _lines(a, b)) or not _with_constant(a, condition):
        return None
    a, b, pivot = lines
    scale, offset, step = (
        compact(np.where(condition, x, y)) for x, y in ((a.scale, b.scale), (a.offset, b.offset), (a.step, b.step))
    )
    ramp = Ramp(a.base, scale, offset, step, pivot)
    return ramp if ramp.magnitude <= ROOM else None
