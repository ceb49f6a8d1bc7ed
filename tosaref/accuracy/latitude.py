"""What a lowered elementwise operation may give: its own latitude, around its results at its operands' corners."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from tosaref.accuracy.radii import Ball, is_marked
from tosaref.dialects.arith.accuracy import FEW_ULPS, Algebra, AnyRounding, Breaks, EitherZero, Rule, Ulps, Variation
from tosaref.dialects.arith.flags import FastMath
from tosaref.dialects.tosa.formats import Format
from tosaref.ir import Approximate, Array, Effect, Exact, InconclusiveError, Operation, is_float, storage_of, widened
from tosaref.ir.parts import part_type
from tosaref.runtime import Kernel, data_of, shadowed

EITHER_SIGN = 5e-324
"""The radius of a zero whose sign is open."""
PROMISES = frozenset({"nnan", "ninf"})
"""The fast-math flags that give no latitude."""
_GENERAL = Variation()


def effect_of(op: Operation) -> Effect | None:
    return op.spec.effect if op.spec else None


def variation_of(op: Operation) -> Variation | None:
    """None unless the operation computes element by element."""
    if not op.spec or not op.operands or not isinstance(effect := op.spec.effect, Exact | Approximate):
        return None
    if isinstance(effect.form, Variation):
        return effect.form
    general = isinstance(effect.rule, Rule) if isinstance(effect, Approximate) else op.spec.lanewise
    return _GENERAL if general else None


def algebra_of(op: Operation) -> Algebra | None:
    return form.algebra if (form := variation_of(op)) else None


def has_latitude(op: Operation) -> bool:
    """Whether a lowered operation has more than one right result for exact operands."""
    approximate = isinstance(effect_of(op), Approximate)
    if not variation_of(op):
        return approximate and op.dialect != "tosa"
    return approximate or bool(FastMath.of(op).fastmath - PROMISES)


class Pointwise:
    """Runs an elementwise operation on values with radii. `withheld` are flags of which no compiler can make use."""

    def __init__(self, op: Operation, kernel: Kernel, withheld: frozenset[str] = frozenset()) -> None:
        self.op, self.kernel, self.flags = op, kernel, FastMath.of(op).fastmath - PROMISES - withheld
        self.rule = effect.rule if isinstance(effect := effect_of(op), Approximate) else None
        self.form = variation_of(op) or _GENERAL
        self.types = [storage_of(value.type) for value in op.operands]
        self.count, self.exact = len(op.results), self.rule is None and not self.flags

    def __call__(self, *values: Any) -> Any:
        deciding = values[:1] if self.form.selects else values
        if self.exact and not any(map(is_marked, deciding)):
            return self.kernel(*values)
        if any(part_type(value.type) for value in (*self.op.operands, *self.op.results)):
            raise InconclusiveError("tosaref cannot follow rounding into complex numbers or wide integers")
        operands = list(map(Ball.of, values))
        if "nsz" in self.flags:
            operands = [_unsigned(x, x.data == 0) if is_float(x.data) else x for x in operands]
        corners = list(product(*self._corners(operands)))
        trials = [self._results(operands, corner) for corner in corners]
        results = [self._result(operands, outcomes).marked() for outcomes in zip(*trials)]
        return results[0] if self.count == 1 else results

    def _results(self, operands: Sequence[Ball], corner: Sequence[Array]) -> Sequence[Any]:
        results = self.kernel(*(shadowed(data, ball.poison) for data, ball in zip(corner, operands)))
        return [results] if self.count == 1 else list(results)

    def _corners(self, operands: Sequence[Ball]) -> list[list[Array]]:
        """For each operand, its data and then the values between which the operation is monotone."""
        ends = [ball.ends(type_) if ball.uncertain.any() else None for ball, type_ in zip(operands, self.types)]
        turns: Sequence[Any] = self.form.turns
        if self.form.compares:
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
        compounds = floating and self.form.compounds
        compound = _anywhere([x.compound | (x.uncertain & compounds) for x in operands])
        if floating:
            ball = _unsigned(ball, _anywhere([np.signbit(x) != np.signbit(seen[0]) for x in seen[1:]]))
            ball = ball if self.exact else self._with_latitude(ball, operands)
        elif isinstance(self.rule, AnyRounding):
            # A radius also takes in the integer on the far side, so lying within it proves nothing.
            inexact = self.rule.inexact(self.op)(*(x.data for x in operands)) | operands[0].uncertain
            ball, compound = ball._replace(radius=ball.radius + inexact), compound | inexact
        return ball.freed(unknown)._replace(compound=compound | unknown, poison=centre.poison)

    def _irregular(self, operands: Sequence[Ball], seen: Sequence[Array]) -> Array:
        """Where the corners need not hold the extremes. Those of an integer of radius 1 are all its values."""
        first, last = operands[0], operands[-1]
        match self.form.breaks:
            case Breaks.EVERYWHERE:
                return _anywhere([x.uncertain for x in operands])
            case Breaks.AT_NEGATIVE_BASES:
                return last.uncertain & (widened(first.data) < first.radius)
            case Breaks.AT_POLES if len(seen) > 1:
                return (first.radius > 1) | (seen[1] > seen[2])
            case Breaks.BETWEEN_INTEGERS:
                return _anywhere([x.radius >= 2 for x in operands if not is_float(x.data)])
        return np.False_

    def _with_latitude(self, ball: Ball, operands: Sequence[Ball]) -> Ball:
        format_, centre = Format.of(ball.data.dtype), widened(ball.data)
        size, free = np.abs(centre) + ball.radius, np.False_
        if isinstance(self.rule, Ulps):
            ulps, size = self._approximated(self.rule, format_, size)
        else:
            ulps, size, free = self._rearranged(ball, operands, format_, size)
        slack = np.where(np.isfinite(centre), ulps * format_.spacing(size), 0)
        if self.form.periodic:
            slack = slack + np.minimum(operands[0].radius, 2)
        ball = ball._replace(radius=ball.radius + slack).freed(free)
        if "nsz" in self.flags:
            return _unsigned(ball, np.True_)
        return _unsigned(ball, _opposite_zeros(*operands)) if isinstance(self.rule, EitherZero) else ball

    def _approximated(self, rule: Ulps, format_: Format, size: Array) -> tuple[Array, Array]:
        """How many ulps a function may be off, and of what magnitude."""
        fast = "afn" in self.flags
        ulps = rule.count * (format_.epsilon**-0.5 if fast else 1)
        if rule.exponential:
            ulps = ulps + 2 * np.abs(np.log(np.clip(size, format_.normal_min, format_.normal_max)))
        return ulps, np.maximum(size, 0.5) if rule.cancelling or (fast and rule.cancelling_if_fast) else size

    def _rearranged(
        self, ball: Ball, operands: Sequence[Ball], format_: Format, size: Array
    ) -> tuple[int, Array, Array]:
        """The same for what the fast-math flags permit, and where they permit anything."""
        algebra, sizes = self.form.algebra, [np.abs(widened(x.data)) + x.radius for x in operands]
        reordered, inverted = "reassoc" in self.flags, "arcp" in self.flags and algebra is Algebra.QUOTIENT
        if reordered and algebra in (Algebra.SUM, Algebra.DIFFERENCE):
            free = _anywhere([np.isfinite(x) & (x > format_.normal_max / 4) for x in sizes])
            return FEW_ULPS, sizes[0] + sizes[1], free
        if inverted or (reordered and algebra in (Algebra.PRODUCT, Algebra.QUOTIENT)):
            # In another order, factors this far from 1 may overflow or underflow on the way.
            far = [(x > format_.normal_max**0.5) | (x < format_.normal_min**0.5) for x in sizes]
            return FEW_ULPS, size, _anywhere([wide & np.isfinite(x) & (x > 0) for wide, x in zip(far, sizes)])
        if (reordered or "contract" in self.flags) and algebra in (Algebra.PRODUCT, Algebra.FUSED, Algebra.NARROWING):
            size = size + (sizes[0] * sizes[1] if algebra is Algebra.FUSED else 0)
            return 1, size, overflowed(ball.data, [x.data for x in operands])
        return 0, size, np.False_


def _unsigned(ball: Ball, where: Array) -> Ball:
    """With either sign permitted for the zeros among these elements."""
    return ball._replace(radius=np.maximum(ball.radius, (where & (ball.data == 0)) * EITHER_SIGN))


def _opposite_zeros(a: Ball, b: Ball) -> Array:
    zeros = (np.abs(widened(a.data)) <= a.radius) & (np.abs(widened(b.data)) <= b.radius)
    return zeros & (a.uncertain | b.uncertain | (np.signbit(a.data) != np.signbit(b.data)))


def overflowed(result: Array, operands: Sequence[Array]) -> Array:
    return reduce(np.logical_and, map(np.isfinite, operands), ~np.isfinite(result))


def _anywhere(masks: Sequence[Array]) -> Array:
    return reduce(np.logical_or, masks, np.False_)
