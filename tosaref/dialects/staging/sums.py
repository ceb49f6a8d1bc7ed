"""Stages reductions and sums of products of integers. The results are exact: they have not wrapped."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from operator import methodcaller
from typing import Any

import numpy as np

from tosaref.dialects.linalg.indexing import points, spread
from tosaref.dialects.linalg.shortcuts.contraction import EXACT_UP_TO, FEW_STEPS
from tosaref.dialects.linalg.shortcuts.in_order import FEW_LANES
from tosaref.dialects.staging import ramps
from tosaref.dialects.staging.forms import Ramp, bounds, compact, fits, held, largest, narrowest, node_of, varies
from tosaref.dialects.staging.tape import TILE, Node, range_of
from tosaref.dialects.staging.views import Move, moved, unshaped
from tosaref.ir import Array, Kernel
from tosaref.runtime import DeclinedError

MOST_COPIED = 2**20
"""Elements of windows that a product may copy at once."""


def folded(combine: np.ufunc, terms: Any, view: Move, steps: tuple[int, ...]) -> Node:
    count = prod(steps) if combine is np.add else 1
    low, high = (count * end for end in bounds(terms))
    span, node = (min(low, low // count), max(high, high // count)), node_of(terms)
    dtypes = [each for each in map(np.dtype, (node.dtype, "i2", "i4", "i8")) if each.kind != "f"]
    dtype = next((each for each in dtypes if fits(span, range_of(each))), None)
    if dtype is None or combine not in (np.add, np.maximum, np.minimum):
        raise DeclinedError
    windows = moved(node.cast(dtype), _at_every_step(view, steps))
    lanes = windows.shape[len(steps) :]
    function: Kernel = partial(combine.reduce, axis=tuple(range(len(steps))), dtype=dtype)
    if prod(lanes) >= FEW_LANES and prod(steps) <= FEW_STEPS:
        function = partial(_step_by_step, combine, list(points(steps)))
    return Node(function, [windows], lanes, dtype, (low, high), [len(steps)])


def _step_by_step(combine: np.ufunc, steps: Sequence[tuple[int, ...]], windows: Array) -> Array:
    total = windows[steps[0]].copy()
    for point in steps[1:]:
        combine(total, windows[point], out=total)
    return total


def _at_every_step(view: Move, steps: tuple[int, ...]) -> Move:
    return lambda x: spread(viewed := view(x), steps + viewed.shape[len(steps) :])


def contracted(factors: Sequence[Any], views: Sequence[Move], steps: tuple[int, ...], room: list[int]) -> Any:
    """The sums of products, in floats that hold every partial sum. Widened constants take their bytes from `room`."""
    sides = [(factor, _at_every_step(view, steps)) for factor, view in zip(factors, views)]
    (a, left), (b, right) = sorted(sides, key=lambda side: (not varies(side[0]), -_size(*side)))
    if not varies(a) or _size(b, right) > max(MOST_COPIED, prod(b.shape)):
        raise DeclinedError
    offset = np.int64(0)
    if varies(b):
        most = prod(steps) * max(largest(a), 1) * max(largest(b), 1)
        span = -most, most
    else:
        line = a.translation if type(a) is Ramp else None
        a, zero = (line.base, line.offset) if line and not line.offset.shape else (a, offset)
        span, most, sums = _weighed(a, zero, right(b), len(steps))
        offset = compact(sums * zero)
    carrier = next((dtype for limit, dtype in EXACT_UP_TO if most <= limit), None)
    if carrier is None:
        raise DeclinedError
    widened = varies(b) or _size(b, right) * np.dtype(carrier).itemsize <= room[0]
    b = held(b, carrier if widened else narrowest(bounds(b)))
    total, kept = _product(held(a, carrier), left, b, right, len(steps), span)
    room[0] -= kept * widened
    return Ramp(total, offset=offset)


def _size(factor: Any, view: Move) -> int:
    return int(view(np.empty(factor.shape, np.uint8)).size)


def _weighed(a: Any, zero: Array, weights: Array, depth: int) -> tuple[tuple[int, int], int, Array]:
    """The bounds of the sums, the largest partial sum, and the sum of the weights for each lane."""
    (low, high), axes = bounds(a), tuple(range(depth))
    if prod(weights.shape[:depth]) * max(largest(weights), 1) * (largest(a) + largest(zero) + 1) > ramps.ROOM:
        raise DeclinedError
    plus, minus = (keep(weights, 0).sum(axes, dtype=np.int64) for keep in (np.maximum, np.minimum))
    low, high = min(low, 0), max(high, 0)
    span = int((plus * low + minus * high).min()), int((plus * high + minus * low).max())
    return span, max(-span[0], span[1], largest(a), largest(weights)), plus + minus


def _product(a: Node, left: Move, b: Any, right: Move, depth: int, span: tuple[int, int]) -> tuple[Node, int]:
    """The node, and the bytes that it keeps."""
    first, second = (view(np.empty(x.shape, np.uint8)).shape for x, view in ((a, left), (b, right)))
    steps, lanes = first[:depth], np.broadcast_shapes(first[depth:], second[depth:])
    kinds = [(x > 1, y > 1) for x, y in zip(first[depth:], second[depth:])]
    batch, rows, columns = (
        [lane for lane, kind in enumerate(kinds) if kind == wanted]
        for wanted in ((True, True), (True, False), (False, True))
    )
    copied = min(prod(lanes), 2 * TILE) // prod(lanes[n] for n in columns) * prod(steps)
    if copied > MOST_COPIED or depth > FEW_STEPS // 2:
        raise DeclinedError
    grouped = bool(batch) and not columns and len(batch + rows) > 1 and prod(steps) <= 4 * FEW_STEPS
    order = sorted(batch + rows) if grouped else batch + rows + columns
    order = [lane for lane in range(len(lanes)) if lane not in order] + order
    shape, along, across = tuple(lanes[n] for n in order), [depth + n for n in order], list(range(depth))
    if grouped:
        x = moved(a, lambda x: left(x).transpose(across + along))
        y = _copied(b, lambda x: spread(y := right(x).transpose(across + along), y.shape[:-2] + shape[-2:]))
        function, leads = _lane_products(depth), [depth, depth]
    else:
        count = len(order) - len(rows + columns)
        x = moved(a, lambda x: left(x).transpose(along + across))
        y = _copied(b, lambda x: right(x).transpose(along[:count] + across + along[count:]))
        if prod(lanes) > 2 * TILE or batch:
            later = [*range(count), *range(count + depth, depth + len(shape)), *range(count, count + depth)]
            y = _transposed(y, later)
            function, leads = partial(_matrix_products, count, depth), [0, 0]
        else:
            inner = prod(steps)
            x, y = unshaped(x), moved(y, lambda x: x.reshape(inner, -1))
            function, leads = lambda x, y: x.reshape(-1, inner).dot(y).reshape(shape), None
    wide = y if y.dtype == a.dtype else Node(methodcaller("astype", a.dtype), [y], y.shape, a.dtype)
    node = Node(function, [x, wide], shape, a.dtype, span, leads)
    return moved(node, lambda x: x.transpose(np.argsort(order))), 0 if varies(y) else y.nbytes


def _copied(value: Any, move: Move) -> Any:
    view = moved(value, move)
    return Node(np.ascontiguousarray, [view], view.shape, view.dtype) if varies(view) else view.copy()


def _transposed(value: Any, axes: list[int]) -> Any:
    return moved(value, lambda x: x.transpose(axes))


def _lane_products(depth: int) -> Kernel:
    """For a depthwise filter. The last two lanes become one, so that the innermost loop is long."""
    steps = "abcdefghijklmnop"[:depth]
    formula = f"{steps}...,{steps}...->..."

    def run(a: Array, b: Array) -> Array:
        rows = np.einsum(formula, a.reshape(*a.shape[:-2], -1), b.reshape(*b.shape[:-2], -1))
        return rows.reshape(a.shape[depth:])

    return run


def _matrix_products(batched: int, depth: int, a: Array, b: Array) -> Array:
    """Both have the lanes, of which the first are `batched`, and then the steps."""
    count, inner = prod(a.shape[:batched]), prod(a.shape[-depth:])
    sums = np.matmul(a.reshape(count, -1, inner), b.reshape(count, -1, inner).mT)
    return sums.reshape(tuple(map(max, a.shape[:-depth], b.shape[:-depth])))
