"""The table of operations that can be generated. A family is a function that adds one legal operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

from tosaref.generate.domains import Domain
from tosaref.generate.programs.builder import Builder, broadcast, quantized_sizes, splat_of
from tosaref.generate.programs.generics import elementwise_generic
from tosaref.generate.programs.graphs import Sizes, Tensor
from tosaref.ir import BF16, F16, F32, I1, I8, I16, I32, QuantizedType, Type

_FIRST_WITH_SHIFT_OPERAND = 20
_INTEGERS = (I8, I16, I32)
_FLOATS = (F32, F16, BF16)
_QUANTIZED = (
    QuantizedType(I8, F32, (1.0,), (0,)),
    QuantizedType(I8, F32, (0.5,), (-3,)),
    QuantizedType(I16, F32, (0.25,), (0,)),
    QuantizedType(I8, F32, (0.5, 0.25), (0, 0), axis=0),
)
_GENTLE_SLOPES = Domain(-(2**14), 2**14 - 1)


def _select(b: Builder, name: str, elements: Sequence[Type]) -> None:
    first = b.subject(elements)
    second = b.partner(first.element, first)
    condition = b.partner(I1, first, second)
    arms = (second, first) if b.choices.boolean() else (first, second)
    b.emit(name, (condition, *arms), first.element, broadcast(condition, *arms))


def _mul(b: Builder, name: str, elements: Sequence[Type]) -> None:
    first = b.subject(elements)
    amount = b.choices.integer(1, 63) if first.element == I32 and b.choices.boolean() else 0
    if 0 < amount < 32:
        # A shifted product must fit an i32, and does if one factor is below the divisor.
        second = b.constant(I32, b.broadcastable(first.shape), Domain(1 - 2**amount, 2**amount - 1))
    else:
        second = b.partner(first.element, first)
    late = first.element == I32 and b.release >= _FIRST_WITH_SHIFT_OPERAND and b.choices.boolean()
    shift = Tensor((1,), I8) if late else splat_of(amount, I8, (1,))
    factors = (second, first) if b.choices.boolean() else (first, second)
    b.emit(name, (*factors, shift), I32 if first.element in _INTEGERS else first.element, broadcast(*factors))


def _table(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    if x.element == I8:
        b.emit(name, (x, b.leaf(I8, (256,))), I8, x.shape)
    else:
        b.emit(name, (x, b.leaf(I16, (513,), _GENTLE_SLOPES)), I32, x.shape)


def _reshape(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    kept = quantized_sizes(x.element)
    shape = kept + _factors(b, prod(x.shape[len(kept) :]))
    b.emit(name, (x, shape), x.element, shape)


def _factors(b: Builder, count: int) -> Sizes:
    """Up to three sizes with this product."""
    sizes = []
    for _ in range(b.choices.integer(0, 2)):
        sizes.append(b.choices.pick([size for size in range(1, count + 1) if count % size == 0]))
        count //= sizes[-1]
    return (*sizes, count) if count > 1 or b.choices.boolean() else tuple(sizes)


@dataclass(frozen=True)
class Family:
    """`elements` are the types that the first operand may have, the simplest first."""

    add: Callable[[Builder, str, Sequence[Type]], None]
    elements: tuple[Type, ...]


FAMILIES = {
    "tosa.select": Family(_select, (*_INTEGERS, I1, *_FLOATS)),
    "tosa.mul": Family(_mul, (I32, I8, I16, *_FLOATS)),
    "tosa.table": Family(_table, (I8, I16)),
    "tosa.reshape": Family(_reshape, (*_INTEGERS, I1, *_FLOATS, *_QUANTIZED)),
    "linalg.generic": Family(elementwise_generic, (*_INTEGERS, *_FLOATS)),
}
