"""What a lowered elementwise operation may give: its own latitude, around its results at its operands' corners."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from tosaref.accuracy.radii import Ball, is_marked
from tosaref.accuracy.ranges import is_float, widened
from tosaref.dialects.arith.signatures import flags
from tosaref.dialects.math.operations import FUNCTIONS
from tosaref.dialects.tosa.formats import Format
from tosaref.ir import Array, Operation, storage_of
from tosaref.runtime import Kernel, data_of, tainted


def _names(dialect: str, names: str) -> set[str]:
    return {f"{dialect}.{name}" for name in names.split()}


FEW_ULPS = 4
_WHOLE = _names("math", "ceil floor round roundeven trunc")
_APPROXIMATE = (FUNCTIONS.keys() - _WHOLE) | _names("math", "sincos fpowi")
_EXPONENTIAL = _names("math", "exp exp2 powf fpowi sinh cosh")
"""An error in the exponent grows with the logarithm of the result."""
_CANCELLING = _names("math", "sin cos sincos tanh sinh asinh acosh atanh")
"""Their usual expansions subtract numbers near 1, so the error near a root is absolute."""
_PERIODIC = _names("math", "sin cos sincos")
_SUMS, _PRODUCTS = _names("arith", "addf subf"), _names("arith", "mulf divf")
_CHOICES = (
    _WHOLE
    | _names("math", "absf copysign clampf")
    | _names("arith", "cmpf select negf maximumf minimumf maxnumf minnumf extf truncf fptosi fptoui sitofp uitofp")
)
"""These hand on their operands' latitude, and do not compound it."""
_MONOTONE_IN_INTEGERS = _names("arith", "select maxsi minsi extsi sitofp")
_ERRATIC = _names("arith", "remf bitcast")


def has_latitude(op: Operation) -> bool:
    """Whether an elementwise operation has more than one right result for exact operands."""
    return op.name in _APPROXIMATE or bool(flags(op, "fastmath") - {"nnan", "ninf"})


class Pointwise:
    """Runs an elementwise operation on values with radii."""

    def __init__(self, op: Operation, kernel: Kernel) -> None:
        self.name, self.kernel, self.flags = op.name, kernel, flags(op, "fastmath")
        self.types = [storage_of(value.type) for value in op.operands]
        self.count, self.exact = len(op.results), not has_latitude(op)
        self.turns = (0.0, -0.0, 1.0, -1.0) if op.name in _APPROXIMATE else () if op.name in _SUMS else (0.0, -0.0)

    def __call__(self, *values: Any) -> Any:
        deciding = values[:1] if self.name == "arith.select" else values
        if self.exact and not any(map(is_marked, deciding)):
            return self.kernel(*values)
        operands = list(map(Ball.of, values))
        corners = list(product(*self._corners(operands)))
        trials = [self._results(operands, corner) for corner in corners]
        results = [self._result(operands, outcomes).marked() for outcomes in zip(*trials)]
        return results[0] if self.count == 1 else results

    def _results(self, operands: Sequence[Ball], corner: Sequence[Array]) -> Sequence[Any]:
        results = self.kernel(*(tainted(data, ball.poison) for data, ball in zip(corner, operands)))
        return [results] if self.count == 1 else list(results)

    def _corners(self, operands: Sequence[Ball]) -> list[list[Array]]:
        """For each operand, its data and then the values between which the operation is monotone."""
        ends = [ball.ends(type_) if ball.uncertain.any() else None for ball, type_ in zip(operands, self.types)]
        turns: Sequence[Any] = self.turns
        if self.name == "arith.cmpf":
            turns = [np.maximum(*(pair[0] if pair else widened(ball.data) for pair, ball in zip(ends, operands)))]
        corners = []
        for ball, pair in zip(operands, ends):
            points = list(pair or ())
            if pair and is_float(ball.data):
                low, high = pair
                insides = ((turn, (low <= turn) & (turn <= high) & (low < high)) for turn in turns)
                points += [np.where(inside, turn, low) for turn, inside in insides if inside.any()]
                points += [np.where(ball.nan, np.nan, low)] if ball.nan.any() else []
                points = [np.where(ball.uncertain, point, widened(ball.data)) for point in points]
            corners.append([ball.data, *(np.asarray(point).astype(ball.data.dtype)[()] for point in points)])
        return corners

    def _result(self, operands: Sequence[Ball], outcomes: Sequence[Any]) -> Ball:
        centre, seen = Ball.of(outcomes[0]), [widened(data_of(outcome)) for outcome in outcomes]
        low, high, floating = reduce(np.fmin, seen), reduce(np.fmax, seen), is_float(centre.data)
        ball = Ball.spanning(centre.data, low, high, _anywhere([np.isnan(x) for x in seen]))
        unknown = _anywhere([*(Ball.of(outcome).poison != 0 for outcome in outcomes), self._irregular(operands, seen)])
        compounds = floating and self.name not in _CHOICES
        compound = _anywhere([x.compound | (x.uncertain & compounds) for x in operands])
        if floating and not self.exact:
            ball = self._with_latitude(ball, operands)
        return ball.freed(unknown)._replace(compound=compound | unknown, poison=centre.poison)

    def _irregular(self, operands: Sequence[Ball], seen: Sequence[Array]) -> Array:
        """Where the corners need not hold the extremes. Those of an integer of radius 1 are all its values."""
        first, last = operands[0], operands[-1]
        if self.name in _ERRATIC:
            return _anywhere([x.uncertain for x in operands])
        if self.name == "math.powf":
            return last.uncertain & (widened(first.data) < first.radius)
        if self.name == "math.tan" and len(seen) > 1:
            return (first.radius > 1) | (seen[1] > seen[2])
        if self.name in _MONOTONE_IN_INTEGERS:
            return np.False_
        return _anywhere([x.radius >= 2 for x in operands if not is_float(x.data)])

    def _with_latitude(self, ball: Ball, operands: Sequence[Ball]) -> Ball:
        format_, centre = Format.of(ball.data.dtype), widened(ball.data)
        size, sizes = np.abs(centre) + ball.radius, [np.abs(widened(x.data)) + x.radius for x in operands]
        ulps: Array = 0.0
        free = np.False_
        if self.name in _APPROXIMATE:
            ulps = format_.epsilon**-0.5 * FEW_ULPS if "afn" in self.flags else FEW_ULPS
            if self.name in _EXPONENTIAL:
                ulps = ulps + 2 * np.abs(np.log(np.clip(size, format_.normal_min, format_.normal_max)))
            if self.name in _CANCELLING or ("afn" in self.flags and self.name.startswith("math.log")):
                size = np.maximum(size, 0.5)
        elif self.name in _SUMS and "reassoc" in self.flags:
            ulps, size = FEW_ULPS, sizes[0] + sizes[1]
            free = _anywhere([np.isfinite(x) & (x > format_.normal_max / 4) for x in sizes])
        elif self.name in _PRODUCTS and self.flags & {"reassoc", "arcp" if self.name == "arith.divf" else "reassoc"}:
            # In another order, factors this far from 1 may overflow or underflow on the way.
            ulps = FEW_ULPS
            far = [(x > format_.normal_max**0.5) | (x < format_.normal_min**0.5) for x in sizes]
            free = _anywhere([wide & np.isfinite(x) & (x > 0) for wide, x in zip(far, sizes)])
        elif self.name in ("arith.mulf", "math.fma", "arith.truncf") and self.flags & {"contract", "reassoc"}:
            ulps, size = 1, size + (sizes[0] * sizes[1] if self.name == "math.fma" else 0)
            free = overflowed(ball.data, [x.data for x in operands])
        slack = np.where(np.isfinite(centre), ulps * format_.spacing(size), 0)
        if self.name in _PERIODIC:
            slack = slack + np.minimum(operands[0].radius, 2)
        if "nsz" in self.flags:
            slack = np.maximum(slack, (centre == 0) * format_.spacing(np.float64(0)))
        return ball._replace(radius=ball.radius + slack).freed(free)


def overflowed(result: Array, operands: Sequence[Array]) -> Array:
    return reduce(np.logical_and, map(np.isfinite, operands), ~np.isfinite(result))


def _anywhere(masks: Sequence[Array]) -> Array:
    return reduce(np.logical_or, masks, np.False_)
