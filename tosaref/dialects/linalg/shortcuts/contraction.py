"""Fast reductions and sums of products that give exactly what the loops give.

Each function updates `total`, which has an axis for each lane. Its operands have an axis for each step, then one for
each lane, of size 1 where they do not vary. Integers wrap, so their order is free; floats keep the order of the steps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from tosaref.dialects.linalg.indexing import cut, points, spread, tiles
from tosaref.dialects.linalg.shortcuts.in_order import FEW_LANES, PANEL, add_products, fold_rows
from tosaref.ir import Array
from tosaref.runtime import Machine

TILE = 2**15
"""Lanes that are updated together, so that they stay in the cache from step to step."""
ROWS = 256
"""Rows of a panel that repay a pass over the other matrix."""
FEW_STEPS = 32
"""Up to this many, a call into NumPy for each is as fast as any rearrangement."""
NARROW = 4
"""Matrices with fewer columns than this do not repay the copy."""
EXACT_UP_TO = ((2**24, np.float32), (2**53, np.float64))
"""Each float type holds every integer up to its bound."""


def fold(combine: np.ufunc, total: Array, terms: Array, steps: tuple[int, ...]) -> None:
    """`total = combine(total, term)` at each step."""
    terms = spread(terms, steps + total.shape)
    any_order = total.dtype.kind != "f" or combine in (np.maximum, np.minimum)
    if any_order and prod(steps) > min(total.size, FEW_STEPS):
        combine(total, combine.reduce(terms, axis=tuple(range(len(steps))), dtype=total.dtype), out=total)
    elif total.size >= FEW_LANES and (prod(steps) <= FEW_STEPS or terms.strides[-1] == terms.itemsize):
        for point in points(steps):
            combine(total, terms[point], out=total)
    else:
        for lanes in tiles(total.shape, max(16, PANEL // prod(steps))):
            part = cut(total, lanes)
            for tile in tiles(steps, PANEL // part.size):
                rows = terms[tile + lanes].reshape(-1, part.size)
                part[...] = fold_rows(combine, part.ravel(), rows).reshape(part.shape)


def contract(
    total: Array,
    factors: Sequence[Array],
    viewers: Sequence[Callable[[Array], Array]],
    steps: tuple[int, ...],
    machine: Machine,
) -> None:
    """`total += a * b` at each step, where `viewers` make `a` and `b` of `factors`."""
    depth = len(steps)
    a, b = (view(factor) for view, factor in zip(viewers, factors))
    pairs = list(zip(a.shape[depth:], b.shape[depth:]))
    columns = min(prod([y for x, y in pairs if x == 1]), prod([x for x, y in pairs if y == 1]))
    batched = max(map(min, pairs), default=1) > 1
    if columns < NARROW and total.size >= max(FEW_LANES, prod(steps)) and (batched or prod(steps) <= FEW_STEPS):
        _by_steps(total, a, b, steps)
        return
    if total.dtype.kind == "i":
        # No partial sum exceeds this bound in whatever order BLAS adds, so none is rounded.
        bound = prod(steps) * prod(max(-int(factor.min()), int(factor.max()), 1) for factor in factors)
        carrier = next((dtype for limit, dtype in EXACT_UP_TO if bound <= limit), np.int64)
        a, b = (view(factor.astype(carrier)) for view, factor in zip(viewers, factors))
    if prod(a.shape[depth:]) < prod(b.shape[depth:]):
        a, b = b, a
    machine.reserve(steps + b.shape[depth:], b.dtype)
    _by_matrices(total, a, b, steps, _add_exact if total.dtype.kind == "i" else add_products)


def _by_steps(total: Array, a: Array, b: Array, steps: tuple[int, ...]) -> None:
    depth = len(steps)
    a, b = (_repeated(spread(x, steps + x.shape[depth:]), total.shape) for x in (a, b))
    every = (slice(None),) * depth
    for tile in tiles(total.shape, TILE):
        part, left, right = cut(total, tile), cut(a, every + tile), cut(b, every + tile)
        products = np.empty_like(part)
        for point in points(steps):
            np.add(part, np.multiply(left[point], right[point], out=products), out=part)


def _repeated(x: Array, lanes: tuple[int, ...]) -> Array:
    """A small operand, such as a depthwise filter, written out along the last lanes. NumPy is slow on short rows."""
    count = next((n for n in range(len(lanes)) if prod(lanes[len(lanes) - n :]) >= ROWS), len(lanes))
    shape = x.shape[: x.ndim - count] + lanes[len(lanes) - count :]
    return spread(x, shape).copy() if x.size < prod(shape) <= PANEL else x


def _by_matrices(
    total: Array, a: Array, b: Array, steps: tuple[int, ...], add: Callable[[Array, Array, Array], Array]
) -> None:
    """Copy all of `b`, and `a` a panel at a time, into batches of matrices."""
    depth, inner = len(steps), prod(steps)
    varies = [(a.shape[depth + lane] > 1, b.shape[depth + lane] > 1) for lane in range(total.ndim)]
    batch = [lane for lane, (in_a, in_b) in enumerate(varies) if in_a and in_b]
    rows = [lane for lane, (_, in_b) in enumerate(varies) if not in_b]
    columns = [lane for lane, (in_a, in_b) in enumerate(varies) if in_b and not in_a]
    step_axes = list(range(depth))

    def arranged(x: Array, before: list[int], after: list[int]) -> Array:
        shape = steps + tuple(size if lane in before + after else 1 for lane, size in enumerate(total.shape))
        rest = [lane for lane in range(total.ndim) if lane not in before + after]
        axes = [depth + lane for lane in before] + step_axes + [depth + lane for lane in after + rest]
        return spread(x, shape).transpose(axes)

    target = total.transpose(batch + rows + columns)
    outer = target.shape[: len(batch) + len(rows)]
    width = prod(target.shape[len(outer) :])
    left = arranged(a, batch + rows, [])
    right = arranged(b, batch, columns).reshape(*outer[: len(batch)], inner, width)
    height = max(min(PANEL // inner, 4 * TILE // width), min(ROWS, 4 * PANEL // inner), 16)
    for tile in tiles(outer, height):
        part = cut(target, tile)
        matrices = right[tile[: len(batch)]].reshape(-1, inner, width)
        panel = left[tile].reshape(len(matrices), -1, inner)
        part[...] = add(part.reshape(len(matrices), -1, width), panel, matrices).reshape(part.shape)


def _add_exact(total: Array, a: Array, b: Array) -> Array:
    sums = np.matmul(a, b)
    return total + sums.astype(np.int32 if sums.dtype == np.float32 else np.int64).astype(total.dtype, copy=False)
