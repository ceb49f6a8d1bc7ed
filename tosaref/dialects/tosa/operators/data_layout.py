"""Data layout operators."""

from __future__ import annotations

from math import prod

import numpy as np

from tosaref.dialects.tosa import measures, uses
from tosaref.dialects.tosa.context import error_if, lenient
from tosaref.dialects.tosa.history import layout as history
from tosaref.dialects.tosa.plans import plan
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import Operand, Size, at_least, check_axis, check_scalar, common, derived, spelled
from tosaref.dialects.tosa.signatures import INT16, MOVABLE, WIDE
from tosaref.dialects.tosa.stacking import with_new_axis
from tosaref.ir import (
    MOVES,
    Array,
    Shape,
    Type,
    UnsupportedError,
    shape_of,
)
from tosaref.runtime.stacking import by_reshaping

INFERRED = -1
"""MLIR's size for whatever is left."""


def _count(shape: Shape | None) -> Size:
    return None if shape is None or None in shape else prod(size or 0 for size in shape)


def _sizes(x: Operand, rank: int) -> Shape:
    """The shape of an operand that cannot be a scalar. `rank` stands in for its own, if that is unknown."""
    error_if(x.shape == (), f"{x.name} must have rank 1 or more")
    return (None,) * rank if x.shape is None else x.shape


def _concat_rules(*inputs: Operand, axis: int) -> Shape | None:
    for x in inputs:
        check_axis(x, axis)
    rank = common("the ranks of the inputs", *(len(x.shape) for x in inputs if x.shape is not None))
    if rank is None:
        return None
    return tuple(
        derived(lambda *parts: sum(parts), *sizes) if n == axis else common(f"the sizes along axis {n}", *sizes)
        for n, sizes in enumerate(zip(*(x.sizes(rank) for x in inputs)))
    )


@operator(
    "tosa.concat",
    "T* -> T",
    MOVABLE | WIDE | {"i16": INT16},
    _concat_rules,
    stacked=with_new_axis,
    effect=MOVES,
    operands={0: uses.CARRIED},
    limits=[measures.lists],
)
def concat(*inputs: Array, axis: int) -> Array:
    """CONCAT."""
    return np.concatenate(inputs, axis)


def _pad_rules(x: Operand, padding: Operand, pad_const: Operand) -> Shape:
    sizes = _sizes(x, len(padding.entries()) // 2)
    amounts = padding.entries(2 * len(sizes))
    at_least(0, padding=amounts)
    check_scalar(pad_const)
    return tuple(derived(lambda *parts: sum(parts), *parts) for parts in zip(sizes, amounts[::2], amounts[1::2]))


@operator("tosa.pad", "T shape! T! -> T", MOVABLE | WIDE, _pad_rules, effect=MOVES, history=history.PAD)
def pad(x: Array, padding: Array, pad_const: Array) -> Array:
    """PAD."""
    spans = list(zip(padding[::2].tolist(), x.shape, padding[1::2].tolist()))
    whole = np.full([sum(span) for span in spans], pad_const.reshape(()), np.result_type(x, pad_const))
    whole[tuple(slice(before, before + size) for before, size, _ in spans)] = x
    return whole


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


@operator(
    "tosa.reshape",
    "T shape! -> T",
    MOVABLE | WIDE,
    _reshape_rules,
    stacked=by_reshaping,
    effect=MOVES,
    operands={0: uses.CARRIED, 1: uses.RESULT_SIZES},
    history=history.RESHAPE,
    planners=[plan.reshape],
)
def reshape(x: Array, new_shape: Array) -> Array:
    """RESHAPE."""
    return x.reshape(new_shape.tolist())


def _reverse_rules(x: Operand, *, axis: int) -> Shape | None:
    check_axis(x, axis)
    return x.shape


@operator(
    "tosa.reverse",
    "T -> T",
    MOVABLE | WIDE,
    _reverse_rules,
    stacked=with_new_axis,
    effect=MOVES,
    operands={0: uses.CARRIED},
)
def reverse(x: Array, *, axis: int) -> Array:
    """REVERSE."""
    return np.flip(x, axis)


def _slice_rules(x: Operand, start: Operand, size: Operand) -> Shape:
    starts = start.entries(len(_sizes(x, len(start.entries()))))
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


@operator(
    "tosa.slice",
    "T shape! shape! -> T",
    MOVABLE | WIDE,
    _slice_rules,
    effect=MOVES,
    operands={0: uses.CARRIED, 2: uses.RESULT_SIZES},
    history=history.SLICE,
)
def slice_(x: Array, start: Array, size: Array) -> Array:
    """SLICE."""
    spans = zip(start.tolist(), size.tolist())
    return x[tuple(slice(first, None if count == INFERRED else first + count) for first, count in spans)]


def _multiples(sizes: Shape, multiples: Shape, declared: Type) -> Shape:
    """The multiples, with each -1 replaced by what the result type calls for."""
    wanted = shape_of(declared) or (None,) * len(sizes)
    error_if(len(wanted) != len(sizes), f"x has rank {len(sizes)}, but the result type is {declared}")
    found = []
    for size, multiple, total in zip(sizes, multiples, wanted):
        if multiple == INFERRED:
            lenient("a multiple of -1")
            if total is None:
                raise UnsupportedError("a multiple of -1 has no meaning where the result's size is dynamic too")
            multiple = max(total // size, 1) if size else None
        found.append(multiple)
    return tuple(found)


def _tile_rules(x: Operand, multiples: Operand, *, declared: Type) -> Shape:
    sizes = _sizes(x, len(multiples.entries()))
    counts = _multiples(sizes, multiples.entries(len(sizes)), declared)
    at_least(1, multiples=counts)
    return tuple(0 if size == 0 else derived(int.__mul__, size, count) for size, count in zip(sizes, counts))


@operator(
    "tosa.tile",
    "T shape! -> T",
    MOVABLE | WIDE,
    _tile_rules,
    effect=MOVES,
    operands={0: uses.CARRIED},
    history=history.TILE,
)
def tile(x: Array, multiples: Array, *, declared: Type) -> Array:
    """TILE."""
    return np.tile(x, [count or 1 for count in _multiples(x.shape, tuple(multiples.tolist()), declared)])


def _transpose_rules(x: Operand, *, perms: tuple[int, ...]) -> Shape:
    sizes = _sizes(x, len(perms))
    each_once = sorted(perms) == list(range(len(sizes)))
    error_if(not each_once, f"perms must name each of the {len(sizes)} axes of x once, but is {spelled(perms)}")
    return tuple(sizes[axis] for axis in perms)


@operator(
    "tosa.transpose",
    "T -> T",
    MOVABLE | WIDE,
    _transpose_rules,
    effect=MOVES,
    operands={0: uses.CARRIED},
    history=history.TRANSPOSE,
)
def transpose(x: Array, *, perms: tuple[int, ...]) -> Array:
    """TRANSPOSE."""
    return x.transpose(perms)
