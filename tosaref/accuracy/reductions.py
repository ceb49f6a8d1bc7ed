"""Finds the operations that accumulate a lowered reduction, and bounds what another order of its terms may give."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from tosaref.accuracy.latitude import EITHER_SIGN, algebra_of, effect_of, overflowed
from tosaref.accuracy.radii import Ball, is_marked
from tosaref.dialects.arith.accuracy import Algebra
from tosaref.dialects.arith.flags import FastMath
from tosaref.dialects.tosa.formats import Format
from tosaref.ir import Array, Block, Operation, Reduces, Value, widened
from tosaref.runtime import Kernel, data_of, shadowed

_COMBINERS = (Algebra.SUM, Algebra.DIFFERENCE, Algebra.PRODUCT, Algebra.FUSED)
_SIGN_ONLY = 1e-310
"""A zero's radius below this says only that its sign is open."""


@dataclass(frozen=True)
class Accumulator:
    """Operand `position` is the running total of `reduction`, which takes `width` terms in each step."""

    reduction: Operation
    position: int
    width: int


@dataclass
class Tally:
    """A reduction as it runs. Each result has `terms` terms, and all so far are multiples of `grain`."""

    terms: int
    grain: float = np.inf
    cancelled: Array = field(default_factory=lambda: np.zeros(()))
    """For each total that is still exact, at least how far Σ|term| exceeds its magnitude."""

    def cancelled_in(self, shape: tuple[int, ...]) -> Array:
        return self.cancelled if self.cancelled.shape == shape else self.cancelled.max(initial=0)

    def take(self, factors: Sequence[Array]) -> None:
        """Note a term, which is the unrounded product of these."""
        if self.grain:
            grain = min(self.grain, prod(map(_grain, factors)))
            format_ = Format.of(factors[0].dtype)
            # Too fine a grain is given up, since finding it takes time at each step.
            self.grain = grain if grain >= format_.epsilon else 0


def _grain(data: Array) -> float:
    """The greatest power of two, up to 1, of which all finite elements are multiples."""
    sizes = _finite_size(data)
    fractions, exponents = np.frexp(sizes[sizes > 0])
    digits = np.ldexp(fractions, 53).astype(np.int64)
    return float(np.ldexp((digits & -digits).astype(np.float64), exponents - 53).min(initial=1))


def accumulators(module: Operation) -> Iterator[tuple[Operation, Accumulator]]:
    for op in module.walk():
        if isinstance(effect := effect_of(op), Reduces):
            for block, totals in effect.totals(op):
                found = list(_combining(block, totals))
                for inner, position in found:
                    if not effect.in_order or "reassoc" in FastMath.of(inner).fastmath:
                        yield inner, Accumulator(op, position, len(found))


def _combining(block: Block, totals: Sequence[Value]) -> Iterator[tuple[Operation, int]]:
    running = set(totals)
    for op in (inner for top in block.operations for inner in top.walk()):
        if positions := [position for position, value in enumerate(op.operands) if value in running]:
            running.update(op.results)
            if (algebra := algebra_of(op)) in _COMBINERS and (algebra is not Algebra.FUSED or positions[-1] == 2):
                yield op, positions[-1]


def fusible(product: Kernel, tally: Callable[[], Tally]) -> Kernel:
    """A product that is a term of a sum. If it is fused with the addition, it is not rounded and does not overflow."""

    def run(*values: Any) -> Any:
        result = product(*values)
        tally().take(list(map(data_of, values)))
        if not tally().terms or np.isfinite(data_of(result)).all():
            return result
        return Ball.of(result).freed(overflowed(data_of(result), list(map(data_of, values)))).marked()

    return run


def summing(kernel: Kernel, pointwise: Kernel, position: int, tally: Callable[[], Tally], width: int) -> Kernel:
    """One of the `width` additions in a step of a sum, which has no terms if this is no reduction.

    With u for half an epsilon, the loop's order is off by at most u·Σ|partial sum|, and any other by n·u·Σ|term|, where
    the initial value is a term too. That value is at most any partial sum plus the other terms, so the two orders
    differ by at most 2u·Σ|partial sum| + 2n·u·Σ|other term|, and each step can add its own share.

    Terms add up exactly in every order, while the type holds each multiple of their grain up to Σ|term|.
    Their share falls due at the first step that is not exact.
    """

    def run(*values: Any) -> Any:
        if not (count := tally().terms * width):
            return pointwise(*values)
        operands = list(map(Ball.of, values))
        result = Ball.of(kernel(*(shadowed(x.data, x.poison) for x in operands)))
        total, *factors = operands[position], *operands[:position], *operands[position + 1 :]
        format_, weight = Format.of(result.data.dtype), count + 1
        sizes = [_finite_size(x.data) for x in factors]
        size = prod(size + x.radius for size, x in zip(sizes, factors))
        inherited = factors[0].radius if len(factors) == 1 else size - prod(sizes)
        partial = _finite_size(total.data)
        own = format_.epsilon * (partial + weight * size + format_.normal_min)
        tally().take([x.data for x in factors])
        settled = _is_settled(total)
        cancelled = tally().cancelled_in(np.shape(result.data))
        due = settled * format_.epsilon * weight * (partial + cancelled)
        radius = total.radius * (1 + format_.epsilon) + inherited + own + due
        if tally().grain:
            tally().take([np.where(settled, total.data, 0).astype(total.data.dtype)])
            reach = partial + prod(sizes)
            exact = settled & np.isfinite(result.data) & ((reach + cancelled) * format_.epsilon < 2 * tally().grain)
            for x in factors:
                exact = exact & _is_settled(x)
            tally().cancelled = cancelled + np.where(exact, reach - _finite_size(result.data), 0)
            radius = np.where(exact, (reach == 0) * EITHER_SIGN, radius)
        # Some order may overflow once the magnitudes add up to the largest number.
        free = ~(radius < format_.normal_max / 4 * min(weight * format_.epsilon, 4)) | (
            partial > format_.normal_max / 2
        )
        free = free | overflowed(result.data, [x.data for x in operands])
        nan, compound = total.nan, total.compound
        for x in factors:
            nan, compound = nan | x.nan, compound | x.compound | ((x.radius > _SIGN_ONLY) & (x.radius < np.inf))
        return Ball(result.data, radius, nan, compound, result.poison).freed(free).marked()

    return run


def _is_settled(ball: Ball) -> Array:
    return (ball.radius == 0) | ((ball.radius < _SIGN_ONLY) & (ball.data == 0))


def _finite_size(data: Array) -> Array:
    size = np.abs(widened(data))
    return np.where(size < np.inf, size, 0)


def multiplying(pointwise: Kernel, position: int, terms: Callable[[], int]) -> Kernel:
    """One multiplication of a product. Its lanes' factors above and below 1 are multiplied apart, as an order may."""
    steps = 0
    large: Array = np.ones(())
    small: Array = large

    def run(*values: Any) -> Any:
        nonlocal steps, large, small
        if not (count := terms()):
            return pointwise(*values)
        sizes = [_finite_size(data_of(value)) for value in values]
        if not 0 < steps < count or not is_marked(values[position]) or large.shape != np.broadcast(*sizes).shape:
            steps, large = 0, np.ones(np.broadcast(*sizes).shape)
            small = large
        for size in sizes if not steps else [sizes[1 - position]]:
            size = np.where(size > 0, size, 1)
            large, small = large * np.maximum(size, 1), small * np.minimum(size, 1)
        steps += 1
        ball = Ball.of(pointwise(*values))
        format_ = Format.of(ball.data.dtype)
        radius = ball.radius + 2 * format_.spacing(_finite_size(ball.data))
        free = (large > format_.normal_max / 2) | (small < format_.normal_min * 2)
        compound = Ball.of(values[position]).compound | Ball.of(values[1 - position]).uncertain
        return ball._replace(radius=radius, compound=compound).freed(free).marked()

    return run
