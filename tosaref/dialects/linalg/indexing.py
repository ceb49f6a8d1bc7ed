"""Indexing maps: the sizes of the loops, their bounds, and views of operands with one axis for each loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.affine.maps import evaluator
from tosaref.ir import (
    AffineExpr,
    AffineMap,
    Array,
    Binary,
    Dim,
    Error,
    Misfit,
    Shape,
    UnpredictableError,
    leaves,
    outside,
)
from tosaref.runtime import Machine

_POINTS_AT_ONCE = 2**20


class Linear(NamedTuple):
    """`offset` plus each loop's index times its factor."""

    offset: int
    factors: dict[int, int]


def linear(expr: AffineExpr) -> Linear | None:
    """The expression as a weighted sum, unless it divides."""
    if isinstance(expr, int):
        return Linear(expr, {})
    if isinstance(expr, Dim):
        return Linear(0, {expr.position: 1})
    if not isinstance(expr, Binary) or not (left := linear(expr.left)) or not (right := linear(expr.right)):
        return None
    if expr.kind == "+":
        factors = {
            loop: left.factors.get(loop, 0) + right.factors.get(loop, 0) for loop in left.factors | right.factors
        }
        return Linear(left.offset + right.offset, factors)
    if expr.kind == "*" and not (left.factors and right.factors):
        scaled, factor = (left, right.offset) if left.factors else (right, left.offset)
        return Linear(scaled.offset * factor, {loop: step * factor for loop, step in scaled.factors.items()})
    return None


def divides(map_: AffineMap) -> bool:
    return not all(map(linear, map_.results))


def loops_of(map_: AffineMap) -> set[int]:
    """The loops that a map mentions."""
    return {leaf.position for expr in map_.results for leaf in leaves(expr) if isinstance(leaf, Dim)}


def loop_sizes(maps: Sequence[AffineMap], shapes: Sequence[Shape], fault: type[Error]) -> list[Any]:
    """The size of each loop, or None where the shapes leave it open. Raises `fault` if the operands do not fit."""
    sizes: list[Any] = [None] * maps[0].dims
    sources: dict[int, str] = {}
    axes = [
        (expr, size, f"dimension {axis} of operand {position}")
        for position, (map_, shape) in enumerate(zip(maps, shapes))
        for axis, (expr, size) in enumerate(zip(map_.results, shape))
        if size is not None
    ]
    misfits: dict[str, Misfit] = {}
    for expr, size, place in axes:
        if isinstance(expr, Dim):
            if (first := sizes[expr.position]) is None:
                sizes[expr.position], sources[expr.position] = size, place
            elif first != size:
                complaint = f"loop {expr} has size {first} in {sources[expr.position]}, but {size} in {place}"
                misfits[complaint] = Misfit(size, first, exact=True)
    for expr, size, place in () if 0 in sizes or None in sizes else axes:
        if not isinstance(expr, Dim) and (form := linear(expr)):
            spans = [factor * (sizes[loop] - 1) for loop, factor in form.factors.items()]
            low = form.offset + sum(span for span in spans if span < 0)
            high = form.offset + sum(span for span in spans if span > 0)
            if low < 0 or high >= size:
                complaint = f"the index {expr} runs from {low} to {high}, but {place} has size {size}"
                misfits[complaint] = outside([low, high], [size, size])[-1]
    if misfits:
        raise fault(next(iter(misfits))).about(misfits.values())
    return sizes


def grid(sizes: Sequence[int], loops: Sequence[int]) -> list[Any]:
    """For each of `loops`, its indices along an axis of its own; 0 for the other loops."""
    indices: list[Any] = [np.int64(0)] * len(sizes)
    for axis, loop in enumerate(loops):
        indices[loop] = np.arange(sizes[loop]).reshape([-1 if other == axis else 1 for other in range(len(loops))])
    return indices


def locator(map_: AffineMap, shape: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """A function from the loops' indices to a NumPy index. It checks the bounds that `loop_sizes` cannot."""
    evaluate = evaluator(map_)
    unchecked = [axis for axis, expr in enumerate(map_.results) if not linear(expr)]

    def locate(indices: Sequence[Any]) -> tuple[Any, ...]:
        index = tuple(evaluate(*indices))
        for axis in unchecked:
            for reached in (np.min(index[axis]), np.max(index[axis])):
                if not 0 <= reached < shape[axis]:
                    raise UnpredictableError(
                        f"the index {map_.results[axis]} reaches {reached} in a dimension of size {shape[axis]}"
                    ).about(outside([reached], [shape[axis]]))
        return index

    return locate


def covers(map_: AffineMap, sizes: Sequence[int], shape: tuple[int, ...]) -> bool:
    """Whether loops of these sizes reach every element."""
    loops = sorted(loops_of(map_))
    if len(loops) == len(shape) and all(isinstance(expr, Dim) for expr in map_.results):
        return True
    extents = tuple(sizes[loop] for loop in loops)
    if prod(extents) < prod(shape):
        return False
    reached, locate, indices = np.zeros(shape, bool), locator(map_, shape), grid(sizes, loops)
    for tile in tiles(extents, _POINTS_AT_ONCE):
        reached[locate([cut(index, tile) for index in indices])] = True
    return bool(reached.all())


def viewer(map_: AffineMap, sizes: Sequence[int], order: Sequence[int], machine: Machine) -> Callable[[Array], Array]:
    """A function that gives an operand one axis for each loop in `order`, of size 1 where it does not vary.

    Unless the map divides, the result is a view, so a window takes no memory. `loop_sizes` has checked the bounds.
    """
    used = loops_of(map_)
    shape = [sizes[loop] if loop in used else 1 for loop in order]
    picked = [expr.position for expr in map_.results if isinstance(expr, Dim)]
    if len(picked) == len(used) and all(isinstance(expr, Dim | int) for expr in map_.results):
        axes = [picked.index(loop) for loop in order if loop in used]
        if len(picked) == len(map_.results):
            return lambda array: np.asarray(array).transpose(axes).reshape(shape)
        fixed = (*(expr if isinstance(expr, int) else slice(None) for expr in map_.results), ...)
        return lambda array: array[fixed].transpose(axes).reshape(shape)

    forms = [form for expr in map_.results if (form := linear(expr))]
    if len(forms) < len(map_.results):

        def gather(array: Array) -> Array:
            machine.reserve(shape, array.dtype)
            return array[locator(map_, array.shape)(grid(sizes, order))].reshape(shape)

        return gather

    offsets = [form.offset for form in forms]
    corner = tuple(slice(offset, None) for offset in offsets)
    factors = [[form.factors.get(loop, 0) if sizes[loop] > 1 else 0 for form in forms] for loop in order]

    def window(array: Array) -> Array:
        strides = [sum(map(mul, row, array.strides)) for row in factors]
        # Neither the buffer protocol nor the array interface can describe the types of ml_dtypes.
        raw = array.view(f"V{array.itemsize}") if array.dtype.isbuiltin == 2 else array
        if array.flags.c_contiguous and array.size:
            return np.ndarray(shape, array.dtype, raw, sum(map(mul, offsets, array.strides)), strides)
        return np.lib.stride_tricks.as_strided(raw[corner], shape, strides, writeable=False).view(array.dtype)

    return window


def spread(array: Array, shape: tuple[int, ...]) -> Array:
    """`np.broadcast_to`, which is slow even where it has nothing to do."""
    return np.asarray(array) if array.shape == shape else np.broadcast_to(array, shape)


def tile_gatherer(
    map_: AffineMap, sizes: Sequence[int], order: Sequence[int], tile: Sequence[slice]
) -> Callable[[Array], Array]:
    """A function that copies one tile of what `viewer` gives."""
    indices, used = [cut(index, tile) for index in grid(sizes, order)], loops_of(map_)
    shape = [indices[loop].size if loop in used else 1 for loop in order]
    return lambda array: array[locator(map_, array.shape)(indices)].reshape(shape)


@lru_cache(maxsize=256)
def tiles(shape: tuple[int, ...], limit: int) -> tuple[tuple[slice, ...], ...]:
    """Slices that cut an array into row-major pieces of at most `limit` elements."""
    steps = tile_shape(shape, limit)
    return tuple(product(*([slice(at, at + step) for at in range(0, size, step)] for size, step in zip(shape, steps))))


def tile_shape(shape: Sequence[int], limit: int) -> list[int]:
    """The shape of the largest of `tiles`."""
    return [max(1, min(size, limit // prod(shape[axis + 1 :]))) for axis, size in enumerate(shape)]


def cut(array: Array, tile: Sequence[slice]) -> Array:
    """The part of `array` in a tile of its leading axes, along which it may be broadcast."""
    return array[(*(part if size > 1 else slice(None) for part, size in zip(tile, array.shape)), ...)]


def points(sizes: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """The points of an iteration space, in loop order. Unlike `product` of ranges, a long loop takes no memory."""
    if not sizes:
        yield ()
        return
    for outer in points(sizes[:-1]):
        for index in range(sizes[-1]):
            yield (*outer, index)
