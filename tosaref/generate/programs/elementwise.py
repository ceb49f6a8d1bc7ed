"""Activation functions, elementwise operators and comparisons."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tosaref.generate.programs.builder import Builder, Family, broadcast, limits_of, splat_of
from tosaref.generate.programs.elements import FLOATS, INTEGERS, QUANTIZED, QUANTIZED_I8, U8
from tosaref.generate.programs.graphs import Setting, Tensor
from tosaref.ir import I1, I8, I16, I32, I64, Domain, Number, Type, dtype_of, storage_of

_FIRST_WITH_SHIFT_OPERAND = 20
_NUMBERS = (I32, *FLOATS)
_LONG = (I64,)
_GENTLE_SLOPES = Domain(-(2**14), 2**14 - 1)


def _unary(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    b.emit(name, (x,), x.element, x.shape)


def _negate(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    b.emit(name, (x, b.zero_point(x.element), b.zero_point(x.element)), x.element, x.shape)


def _clamp(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    storage = storage_of(x.element)
    drawn = [np.asarray(b.constant(storage, ()).contents).item() for _ in range(2)]
    if b.one_in(2):
        least, most = (-np.inf, np.inf) if storage in FLOATS and b.choices.boolean() else limits_of(storage)
        drawn = b.choices.pick(([least, most], [least, most], [0, most], [0, 6], [least, drawn[0]], [drawn[0], most]))
    low, high = (Number(limit, storage) for limit in sorted(0.0 if np.isnan(limit) else limit for limit in drawn))
    b.emit(name, (x,), x.element, x.shape, min_val=low, max_val=high, **b.nan_mode())


def _pair(b: Builder, elements: Sequence[Type]) -> tuple[Tensor, Tensor]:
    first = b.subject(elements)
    second = first if b.one_in(12) else b.partner(first.element, first)
    return (second, first) if b.choices.boolean() else (first, second)


def _binary(b: Builder, name: str, elements: Sequence[Type]) -> None:
    pair = _pair(b, elements)
    b.emit(name, pair, pair[0].element, broadcast(*pair))


def _extremum(b: Builder, name: str, elements: Sequence[Type]) -> None:
    pair = _pair(b, elements)
    b.emit(name, pair, pair[0].element, broadcast(*pair), **b.nan_mode())


def _comparison(b: Builder, name: str, elements: Sequence[Type]) -> None:
    pair = _pair(b, elements)
    b.emit(name, pair, I1, broadcast(*pair))


def _shift(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    amount = b.leaf(x.element, b.broadcastable(x.shape), Domain(0, 8 * dtype_of(x.element).itemsize - 1))
    rounding: dict[str, Setting] = {"round": b.choices.boolean()} if name == "tosa.arithmetic_right_shift" else {}
    b.emit(name, (x, amount), x.element, broadcast(x, amount), **rounding)


def _intdiv(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    divisor = b.leaf(x.element, b.broadcastable(x.shape), Domain(nonzero=True))
    b.emit(name, (x, divisor), x.element, broadcast(x, divisor))


def _pow(b: Builder, name: str, elements: Sequence[Type]) -> None:
    """The base must not be negative: it is a positive constant, or that is left to the inputs."""
    x = b.subject(elements)
    if b.one_in(4):
        base, exponent = x, splat_of(b.choices.pick((2, 0.5, -1, -0.5, 3)), x.element, b.broadcastable(x.shape))
    elif b.choices.boolean():
        base, exponent = b.constant(x.element, b.broadcastable(x.shape), Domain(2**-8, 2**8)), x
    else:
        base, exponent = x, b.leaf(x.element, b.broadcastable(x.shape), Domain(-8, 8))
    b.emit(name, (base, exponent), x.element, broadcast(base, exponent))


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
        shape = b.broadcastable(first.shape)
        # The fixed-point 1 is what a folder takes for the identity.
        one = amount < 31 and b.one_in(4)
        second = (
            splat_of(2**amount, I32, shape) if one else b.constant(I32, shape, Domain(1 - 2**amount, 2**amount - 1))
        )
    else:
        second = b.partner(first.element, first)
    late = (
        first.element == I32
        and b.release >= _FIRST_WITH_SHIFT_OPERAND
        and b.choices.boolean()
        and b.daring
        and not b.baked
    )
    shift = Tensor((1,), I8) if late else splat_of(amount, I8, (1,))
    factors = (second, first) if b.choices.boolean() else (first, second)
    b.emit(name, (*factors, shift), I32 if first.element in INTEGERS else first.element, broadcast(*factors))


def _table(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    if storage_of(x.element) == I8:
        b.emit(name, (x, b.leaf(x.element, (256,))), x.element, x.shape)
    else:
        b.emit(name, (x, b.leaf(I16, (513,), _GENTLE_SLOPES)), I32, x.shape)


FAMILIES = {
    "tosa.select": Family(_select, (*INTEGERS, I1, *FLOATS), loose=(I64, *QUANTIZED)),
    "tosa.mul": Family(_mul, (I32, I8, I16, *FLOATS), loose=_LONG),
    "tosa.table": Family(_table, (I8, I16), loose=QUANTIZED),
    **dict.fromkeys(("tosa.add", "tosa.sub"), Family(_binary, _NUMBERS, loose=_LONG)),
    **{f"tosa.bitwise_{name}": Family(_binary, INTEGERS, loose=_LONG) for name in ("and", "or", "xor")},
    **{f"tosa.logical_{name}": Family(_binary, (I1,)) for name in ("and", "or", "xor")},
    **{
        f"tosa.{name}_shift": Family(_shift, INTEGERS, loose=_LONG)
        for name in ("logical_left", "logical_right", "arithmetic_right")
    },
    **dict.fromkeys(("tosa.maximum", "tosa.minimum"), Family(_extremum, _NUMBERS, loose=_LONG)),
    **dict.fromkeys(("tosa.equal", "tosa.greater", "tosa.greater_equal"), Family(_comparison, _NUMBERS, loose=_LONG)),
    "tosa.intdiv": Family(_intdiv, (I32,), loose=_LONG),
    "tosa.pow": Family(_pow, FLOATS),
    "tosa.abs": Family(_unary, _NUMBERS, loose=_LONG),
    "tosa.bitwise_not": Family(_unary, INTEGERS, loose=_LONG),
    "tosa.logical_not": Family(_unary, (I1,)),
    "tosa.clz": Family(_unary, (I32,), loose=_LONG),
    "tosa.negate": Family(_negate, (*INTEGERS, *FLOATS), loose=(I64, *QUANTIZED_I8)),
    **{f"tosa.{name}": Family(_unary, FLOATS) for name in ("ceil", "floor", "exp", "log", "reciprocal", "rsqrt")},
    **dict.fromkeys(("tosa.sin", "tosa.cos"), Family(_unary, FLOATS, since=19)),
    **dict.fromkeys(("tosa.sigmoid", "tosa.tanh"), Family(_unary, FLOATS)),
    "tosa.erf": Family(_unary, FLOATS, since=17),
    "tosa.clamp": Family(_clamp, (I8, I16, *FLOATS), loose=(I32, I64, U8, *QUANTIZED)),
}
