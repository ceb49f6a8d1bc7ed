"""Finds the operations that accumulate a lowered reduction, and bounds what another order of its terms may give."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tosaref.accuracy.latitude import overflowed
from tosaref.accuracy.radii import Ball, is_marked
from tosaref.accuracy.ranges import widened
from tosaref.dialects.arith.signatures import flags
from tosaref.dialects.tosa.formats import Format
from tosaref.ir import Array, Block, Operation, Value
from tosaref.runtime import Kernel, data_of, tainted

COMBINERS = {"arith.addf", "arith.subf", "arith.mulf", "math.fma"}


@dataclass(frozen=True)
class Accumulator:
    """Operand `position` is the running total of `reduction`, which takes `width` terms in each step."""

    reduction: Operation
    position: int
    width: int


def accumulators(module: Operation) -> Iterator[tuple[Operation, Accumulator]]:
    for op in module.walk():
        for block, totals in _totals(op):
            found = list(_combining(block, totals))
            for inner, position in found:
                if op.name != "scf.for" or "reassoc" in flags(inner, "fastmath"):
                    yield inner, Accumulator(op, position, len(found))


def _totals(op: Operation) -> Iterator[tuple[Block, Sequence[Value]]]:
    """Each block that may be a step of a reduction, with the arguments that hold its running totals."""
    if op.dialect == "linalg" and op.regions and op.regions[0]:
        yield op.body, op.body.arguments[-len(op.body.operations[-1].operands) :]
    elif op.name == "scf.for":
        yield op.body, op.body.arguments[1:]
    elif op.name == "scf.parallel":
        for inner in op.body.operations:
            if inner.name == "scf.reduce":
                yield from ((region[0], region[0].arguments[:1]) for region in inner.regions)


def _combining(block: Block, totals: Sequence[Value]) -> Iterator[tuple[Operation, int]]:
    running = set(totals)
    for op in (inner for top in block.operations for inner in top.walk()):
        if positions := [position for position, value in enumerate(op.operands) if value in running]:
            running.update(op.results)
            if op.name in COMBINERS and (op.name != "math.fma" or positions[-1] == 2):
                yield op, positions[-1]


def trips(loop: Operation, values: Sequence[Any]) -> int:
    """The iterations of an `scf.for` or `scf.parallel` with these operands."""
    rank = 1 if loop.name == "scf.for" else len(loop.body.arguments)
    starts, ends, steps = ([int(data_of(x)) for x in values[n * rank : (n + 1) * rank]] for n in range(3))
    return prod(max(0, -((start - end) // max(step, 1))) for start, end, step in zip(starts, ends, steps))


def fusible(product: Kernel, terms: Callable[[], int]) -> Kernel:
    """A product that is a term of a sum. If it is fused with the addition, it does not overflow by itself."""

    def run(*values: Any) -> Any:
        result = product(*values)
        if not terms() or np.isfinite(data_of(result)).all():
            return result
        return Ball.of(result).freed(overflowed(data_of(result), list(map(data_of, values)))).marked()

    return run


def summing(kernel: Kernel, pointwise: Kernel, position: int, terms: Callable[[], int]) -> Kernel:
    """One addition of a sum of `terms()` terms, or of none if this is no reduction.

    With u for half an epsilon, the loop's order is off by at most u·Σ|partial sum|, and any other by n·u·Σ|term|, where
    the initial value is a term too. That value is at most any partial sum plus the other terms, so the two orders
    differ by at most 2u·Σ|partial sum| + 2n·u·Σ|other term|, and each step can add its own share.
    """

    def run(*values: Any) -> Any:
        if not (count := terms()):
            return pointwise(*values)
        operands = list(map(Ball.of, values))
        result = Ball.of(kernel(*(tainted(x.data, x.poison) for x in operands)))
        total, *factors = operands[position], *operands[:position], *operands[position + 1 :]
        format_, weight = Format.of(result.data.dtype), count + 1
        sizes = [_finite_size(x.data) for x in factors]
        size = prod(size + x.radius for size, x in zip(sizes, factors))
        inherited = factors[0].radius if len(factors) == 1 else size - prod(sizes)
        partial = _finite_size(total.data)
        own = format_.epsilon * (partial + weight * size + format_.normal_min)
        radius = total.radius * (1 + format_.epsilon) + inherited + own
        # Some order may overflow once the magnitudes add up to the largest number.
        free = ~(radius < format_.normal_max / 4 * min(weight * format_.epsilon, 4)) | (
            partial > format_.normal_max / 2
        )
        free = free | overflowed(result.data, [x.data for x in operands])
        nan, compound = total.nan, total.compound
        for x in factors:
            nan, compound = nan | x.nan, compound | x.compound | ((x.radius > 0) & (x.radius < np.inf))
        return Ball(result.data, radius, nan, compound, result.poison).freed(free).marked()

    return run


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
