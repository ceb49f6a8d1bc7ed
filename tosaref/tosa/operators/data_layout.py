"""Data layout operators."""

from __future__ import annotations

from math import prod

from tosaref.ir import Array, Shape
from tosaref.tosa.context import error_if, lenient
from tosaref.tosa.operator import Floats
from tosaref.tosa.registry import operator
from tosaref.tosa.shapes import Operand, Size, at_least, spelled
from tosaref.tosa.signatures import MOVABLE

INFERRED = -1
"""MLIR's size for whatever is left."""


def _count(shape: Shape | None) -> Size:
    return None if shape is None or None in shape else prod(size or 0 for size in shape)


def _reshape_rules(x: Operand, shape: Operand) -> Shape:
    sizes = shape.entries()
    at_least(INFERRED, shape=sizes)
    error_if(sizes.count(INFERRED) > 1, f"only one size can be -1, but the new shape is {spelled(sizes)}")
    count, given = _count(x.shape), _count(tuple(size for size in sizes if size != INFERRED))
    rest = None
    if INFERRED in sizes:
        lenient("a size of -1")
    if count is not None and given is not None:
        possible = given > 0 and count % given == 0 if INFERRED in sizes else count == given
        error_if(not possible, f"the {count} elements of shape {spelled(x.shape)} cannot take shape {spelled(sizes)}")
        rest = count // max(given, 1)
    return tuple(rest if size == INFERRED else size for size in sizes)


@operator("tosa.reshape", "T shape! -> T", MOVABLE, _reshape_rules, floats=Floats.MOVED)
def reshape(x: Array, shape: Array) -> Array:
    """RESHAPE."""
    return x.reshape(shape.tolist())


def _slice_rules(x: Operand, start: Operand, size: Operand) -> Shape:
    error_if(x.shape == (), "x must have rank 1 or more")
    starts = start.entries(None if x.shape is None else len(x.shape))
    sizes = size.entries(len(starts))
    at_least(0, start=starts)
    result = []
    for axis, (whole, first, count) in enumerate(zip(x.sizes(len(starts)), starts, sizes)):
        if count == INFERRED:
            lenient("a size of -1")
            count = None if whole is None or first is None else whole - first
        error_if(count is not None and count < 1, f"the size along axis {axis} must be at least 1, but is {count}")
        beyond = whole is not None and (first or 0) + (count or 1) > whole
        error_if(beyond, f"start {spelled(starts)} and size {spelled(sizes)} reach outside shape {spelled(x.shape)}")
        result.append(count)
    return tuple(result)


@operator("tosa.slice", "T shape! shape! -> T", MOVABLE, _slice_rules, floats=Floats.MOVED)
def slice_(x: Array, start: Array, size: Array) -> Array:
    """SLICE."""
    spans = zip(start.tolist(), size.tolist())
    return x[tuple(slice(first, None if count == INFERRED else first + count) for first, count in spans)]
