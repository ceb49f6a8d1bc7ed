"""Reductions, data layout, scatter and gather, and data nodes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tosaref.generate.programs.builder import (
    WITH_AXES,
    Builder,
    Family,
    limits_of,
    quantized_sizes,
    splat_of,
    with_size,
)
from tosaref.generate.programs.elements import (
    DRAFT_1_1,
    FLOATS,
    FP8,
    I4,
    INTEGERS,
    MOVABLE,
    PER_AXIS,
    QUANTIZED,
    VERSION_1,
)
from tosaref.generate.programs.graphs import Sizes
from tosaref.ir import I1, I8, I32, I48, I64, DenseArray, Domain, Type, storage_of

_FIRST_WITH_PAD_VALUE = 14
_LOOSE = (I64, *QUANTIZED)
_IDENTITY = 8
"""One in this many operations is given parameters with which it does nothing."""


def _reduce(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, WITH_AXES)
    axis, attributes = b.axis(x)
    if name in ("tosa.reduce_max", "tosa.reduce_min"):
        attributes |= b.nan_mode()
    b.emit(name, (x,), x.element, with_size(x.shape, axis, 1), **attributes)


def _concat(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, WITH_AXES)
    axis, attributes = b.axis(x)
    parts = [b.operand(x.element, with_size(x.shape, axis, b.size())) for _ in range(b.choices.integer(0, 2))]
    parts.insert(b.choices.integer(0, len(parts)), x)
    b.emit(name, parts, x.element, with_size(x.shape, axis, sum(part.shape[axis] for part in parts)), **attributes)


def _pad(b: Builder, name: str, elements: Sequence[Type]) -> None:
    image = b.one_in(2)
    x = b.subject(elements, (4,) if image else WITH_AXES)
    padding = tuple(b.choices.pick((0, 0, 1, 2)) for _ in range(2 * len(x.shape)))
    if b.one_in(_IDENTITY):
        padding = (0,) * len(padding)
    elif image:
        padding = (0, 0, *padding[2:6], 0, 0)
    shape = tuple(map(sum, zip(padding[::2], x.shape, padding[1::2])))
    if b.release < _FIRST_WITH_PAD_VALUE or (b.release < VERSION_1 and b.one_in(3)):
        point = b.zero_point(x.element) if storage_of(x.element) == I8 else splat_of(0, x.element, (1,))
        b.emit(name, (x, padding, point), x.element, shape, implicit=True)
        return
    # The least value is the one that a max_pool2d would ignore.
    least = x.element != I1 and b.one_in(4)
    value = splat_of(limits_of(x.element)[0], x.element, (1,)) if least else b.constant(x.element, (1,))
    b.emit(name, (x, padding, b.parameter(value)), x.element, shape)


def _reshape(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    kept = quantized_sizes(x.element)
    shape = x.shape if b.one_in(_IDENTITY) else kept + _factors(b, prod(x.shape[len(kept) :]))
    if not kept and b.one_in(4):
        sizes = [size for size in x.shape if size > 1]
        for _ in range(b.choices.integer(0, max(b.highest_rank - len(sizes), 0))):
            sizes.insert(b.choices.integer(0, len(sizes)), 1)
        shape = tuple(sizes)
    inferred = shape and not b.strict and b.one_in(8)
    b.emit(
        name, (x, with_size(shape, b.choices.integer(0, len(shape) - 1), -1) if inferred else shape), x.element, shape
    )


def _factors(b: Builder, count: int) -> Sizes:
    """A few sizes with this product."""
    sizes = []
    for _ in range(b.choices.integer(0, b.highest_rank - 2)):
        sizes.append(b.choices.pick([size for size in range(1, count + 1) if count % size == 0]))
        count //= sizes[-1]
    return (*sizes, count) if count > 1 or b.choices.boolean() else tuple(sizes)


def _reverse(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, WITH_AXES)
    b.emit(name, (x,), x.element, x.shape, **b.axis(x)[1])


def _slice(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, WITH_AXES)
    start = tuple(b.choices.integer(0, size - 1) for size in x.shape)
    shape = tuple(size - first - b.choices.integer(0, size - first - 1) for size, first in zip(x.shape, start))
    if b.one_in(2):
        cut = b.choices.integer(0, len(shape))
        start = tuple(first if axis == cut else 0 for axis, first in enumerate(start))
        shape = tuple(shape[axis] if axis == cut else size for axis, size in enumerate(x.shape))
    sizes = shape
    if not b.strict and b.release >= VERSION_1 and b.one_in(6):
        # In MLIR, -1 is all that is left of the axis.
        sizes = tuple(-1 if first + size == whole else size for first, size, whole in zip(start, shape, x.shape))
    b.emit(name, (x, start, sizes), x.element, shape)


def _tile(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, WITH_AXES)
    multiples = (1,) * len(x.shape) if b.one_in(_IDENTITY) else tuple(b.choices.pick((1, 1, 2, 3)) for _ in x.shape)
    b.emit(name, (x, multiples), x.element, tuple(map(prod, zip(x.shape, multiples))))


def _transpose(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, WITH_AXES)
    axes = list(range(len(x.shape)))
    perms = tuple(axes.pop(b.choices.integer(0, len(axes) - 1)) for _ in x.shape)
    b.emit(name, (x,), x.element, tuple(x.shape[axis] for axis in perms), perms=DenseArray(perms, I32))


def _gather(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, (3,))
    batch, rows, channels = x.shape
    indices = b.leaf(b.index_type(), (batch, b.size()), Domain(0, rows - 1))
    b.emit(name, (x, indices), x.element, (*indices.shape, channels))


def _row_gather(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, (3,))
    batch, rows, channels = x.shape
    count = b.choices.integer(1, rows)
    indices = b.leaf(I32, (batch, b.size()), Domain(0, rows - count))
    b.emit(name, (x, indices, splat_of(count, I32, (1,))), x.element, (batch, indices.shape[1] * count, channels))


def _scatter(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, (3,))
    batch, rows, channels = x.shape
    indices = b.leaf(b.index_type(), (batch, b.choices.integer(1, rows)), Domain(0, rows - 1, distinct=True))
    b.emit(name, (x, indices, b.operand(x.element, (*indices.shape, channels))), x.element, x.shape)


def _identity(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    b.emit(name, (x,), x.element, x.shape)


def _const(b: Builder, name: str, elements: Sequence[Type]) -> None:
    constant = b.constant(b.choices.pick(elements), b.shape())
    b.emit(name, (), constant.element, constant.shape, values=constant)


FAMILIES = {
    "tosa.reshape": Family(_reshape, MOVABLE, loose=(*_LOOSE, PER_AXIS)),
    "tosa.concat": Family(_concat, MOVABLE, loose=_LOOSE),
    "tosa.pad": Family(_pad, MOVABLE, loose=_LOOSE),
    "tosa.reverse": Family(_reverse, MOVABLE, loose=_LOOSE),
    "tosa.slice": Family(_slice, MOVABLE, loose=_LOOSE),
    "tosa.tile": Family(_tile, MOVABLE, loose=_LOOSE),
    "tosa.transpose": Family(_transpose, MOVABLE, loose=_LOOSE),
    "tosa.gather": Family(_gather, (*INTEGERS, *FLOATS, *FP8), loose=_LOOSE),
    "tosa.scatter": Family(_scatter, (*INTEGERS, *FLOATS, *FP8), loose=(I64,)),
    "tosa.row_gather": Family(_row_gather, MOVABLE, since=DRAFT_1_1),
    **dict.fromkeys(("tosa.reduce_all", "tosa.reduce_any"), Family(_reduce, (I1,))),
    **dict.fromkeys(("tosa.reduce_max", "tosa.reduce_min"), Family(_reduce, (*INTEGERS, *FLOATS), loose=_LOOSE)),
    "tosa.reduce_product": Family(_reduce, FLOATS),
    "tosa.reduce_sum": Family(_reduce, (I32, *FLOATS), loose=(I64,)),
    "tosa.identity": Family(_identity, (*MOVABLE, I4, I48), loose=_LOOSE),
    "tosa.const": Family(_const, (*MOVABLE, I4, I48), loose=_LOOSE),
}
