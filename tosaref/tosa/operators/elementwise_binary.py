"""Elementwise binary operators."""

from __future__ import annotations

import numpy as np

from tosaref.ir import I16, I32, Array, FloatType, Shape, Type, dtype_of
from tosaref.tosa.context import error_if, lenient, require
from tosaref.tosa.numerics import checked_add, checked_sub, fits, is_float, reinterpreted, width_of, within
from tosaref.tosa.operator import Floats
from tosaref.tosa.registry import operator
from tosaref.tosa.shapes import Operand, broadcast, check_scalar
from tosaref.tosa.signatures import BF16, EITHER, FLOATS, FP, INT, INT16, INTEGERS


@operator("tosa.add", "T T -> T", {"i32": EITHER} | FLOATS, broadcast, floats=Floats.NATIVE)
def add(x: Array, y: Array, *, out: Type) -> Array:
    """ADD."""
    return x + y if is_float(x) else checked_add(x, y, out)


@operator("tosa.sub", "T T -> T", {"i32": EITHER} | FLOATS, broadcast, floats=Floats.NATIVE)
def sub(x: Array, y: Array, *, out: Type) -> Array:
    """SUB."""
    return x - y if is_float(x) else checked_sub(x, y, out)


def _require_shift(amount: Array, out: Type) -> None:
    most = width_of(out) - 1
    require(within(amount, 0, most), f"the shift must be from 0 to {most}", shift=amount)


@operator("tosa.arithmetic_right_shift", "T T -> T", INTEGERS, broadcast)
def arithmetic_right_shift(x: Array, amount: Array, *, round: bool, out: Type) -> Array:
    """ARITHMETIC_RIGHT_SHIFT. With `round`, the last bit shifted out is added."""
    _require_shift(amount, out)
    x, amount = reinterpreted(x, unsigned=False), reinterpreted(amount, unsigned=False)
    return (x >> amount) + ((x >> (amount - 1)) & (amount > 0)) if round else x >> amount


@operator("tosa.logical_left_shift", "T T -> T", dict.fromkeys(INTEGERS, EITHER), broadcast)
def logical_left_shift(x: Array, amount: Array, *, out: Type) -> Array:
    """LOGICAL_LEFT_SHIFT."""
    _require_shift(amount, out)
    return x << amount


def _mul_rules(x: Operand, y: Operand, shift: Operand, *, out: Type) -> Shape | None:
    check_scalar(shift)
    for factor in (x, y):
        narrows = not isinstance(out, FloatType) and width_of(out) < width_of(factor.element)
        error_if(narrows, f"the result's {out} is narrower than the {factor.element} of {factor.name}")
    return broadcast(x, y)


@operator(
    "tosa.mul",
    "in ~in i8! -> out",
    {"i8 i32": INT, "i16 i32": INT, "i32 i32": EITHER, "f16 f16": FP, "bf16 bf16": BF16, "f32 f32": FP},
    _mul_rules,
    floats=Floats.NATIVE,
)
def mul(x: Array, y: Array, shift: Array, *, out: Type) -> Array:
    """MUL: the low bits of the product or, for i32 with a shift, the product shifted right with rounding."""
    amount = shift.item()
    require(0 <= amount <= 63, "the shift must be from 0 to 63", shift=amount)
    require(amount == 0 or x.dtype == np.int32, "the shift must be 0 unless the operands are i32", shift=amount)
    if is_float(x):
        return x * y
    if amount <= 0 or x.dtype != np.int32:
        return x.astype(dtype_of(out), copy=False) * y.astype(dtype_of(out), copy=False)
    # Adding the half after all but one step of the shift cannot overflow i64.
    product = ((x.astype(np.int64) * y.astype(np.int64) >> (amount - 1)) + 1) >> 1
    require(fits(product, I32), "the shifted product must fit i32", x=x, y=y, product=product)
    return product


def _table_rules(x: Operand, entries: Operand, *, out: Type) -> Shape | None:
    widths = tuple(map(width_of, (x.element, entries.element, out)))
    found = f"{x.element} in a table of {entries.element} to give {out}"
    error_if(widths not in ((8, 8, 8), (16, 16, 32)), f"looks up i8 in i8 for i8, or i16 in i16 for i32, not {found}")
    if (entries.sizes(1)[0] or 0) > 256 and widths[0] == 8:
        lenient("an i8 table of more than 256 entries")
    return x.shape


@operator("tosa.table", "in table! -> out", {"i8 i8 i8": INT, "i16 i16 i32": INT16}, _table_rules)
def table(x: Array, entries: Array) -> Array:
    """TABLE: a direct lookup for i8, linear interpolation for i16."""
    x = reinterpreted(x, unsigned=False)
    if x.dtype == np.int8:
        require(entries.size >= 256, "an i8 table must have 256 entries", entries=entries.size)
        return entries.take(x.astype(np.intp) + 128, mode="clip")

    require(entries.size == 513, "an i16 table must have 513 entries", entries=entries.size)
    index, fraction = (x >> 7).astype(np.intp) + 256, x & 127
    entries = entries.astype(np.int32)
    base = entries.take(index, mode="clip")
    slope = entries.take(index + 1, mode="clip") - base
    require(fits(slope, I16), "the difference of neighbouring table entries must fit i16", x=x, difference=slope)
    return base * 128 + slope * fraction
