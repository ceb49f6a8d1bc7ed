"""Elementwise operators: tabulated for narrow operands, and otherwise a block at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tosaref.dialects.tosa.blocks import BLOCK, blocks
from tosaref.dialects.tosa.context import require
from tosaref.dialects.tosa.numerics import fits, holding, is_float, peak, width_of
from tosaref.dialects.tosa.shortcut import shortcut
from tosaref.ir import I16, I32, Array, FloatType, Type, integer_range

Plain: TypeAlias = Callable[..., Array]


def blockwise(function: Plain, result: np.dtype[Any], *operands: Array) -> Array:
    """An elementwise function of operands that broadcast, with no temporary larger than a block."""
    whole = np.empty(np.broadcast_shapes(*(x.shape for x in operands)), result)
    spread = [x if x.size == 1 else np.broadcast_to(x, whole.shape) for x in operands]
    for index in blocks(whole.shape, BLOCK):
        whole[index] = function(*(x if x.size == 1 else x[index] for x in spread))
    return whole


def _gathered(table: Array, keys: Array, into: Array) -> None:
    for start in range(0, keys.size, BLOCK):
        # Every key is in range. Of the modes, `wrap` is the fastest and needs no buffer.
        table.take(keys[start : start + BLOCK].astype(np.intp), out=into[start : start + BLOCK], mode="wrap")


def _translated(table: Array, keys: Array, into: Array) -> None:
    """From bytes to bytes, Python needs no wide indices."""
    entries = table.tobytes()
    for start in range(0, keys.size, 2 * BLOCK):
        block = slice(start, start + 2 * BLOCK)
        into[block] = np.frombuffer(bytearray(keys[block].data).translate(entries), into.dtype)


def looked_up(table: Array, keys: Array) -> Array:
    """The entries of a flat table at keys that are all in range."""
    bytewise = keys.size >= BLOCK // 8 and keys.itemsize == table.itemsize == 1 and table.size == 256
    if keys.size <= BLOCK and not bytewise:
        return table.take(keys, mode="wrap")
    whole = np.empty(keys.shape, table.dtype)
    (_translated if bytewise else _gathered)(table, keys.ravel(), whole.reshape(-1))
    return whole


def tabulated(function: Plain, x: Array) -> Array | None:
    """An elementwise function of one operand, through its table for every bit pattern, if that is much smaller."""
    if x.itemsize > 2 or x.size < 4 << 8 * x.itemsize:
        return None
    bits = np.dtype(f"u{x.itemsize}")
    return looked_up(function(np.arange(1 << 8 * x.itemsize, dtype=bits).view(x.dtype)).reshape(-1), x.view(bits))


@shortcut(least=BLOCK)
def narrow_floats_by_table(x: Array, *constants: Array, plain: Plain) -> Array | None:
    return tabulated(lambda every: plain(every, *constants), x) if is_float(x) else None


@shortcut(least=BLOCK // 4)
def table_of_interpolations(x: Array, entries: Array) -> Array | None:
    """For i16, all 128 steps between each pair of entries are worked out first."""
    if x.itemsize != 2 or entries.size != 513:
        return None
    entries = entries.astype(np.int32)[:, None]
    slopes = entries[1:] - entries[:-1]
    if fits(slopes, I16) is not True:
        return None
    # By bit pattern, the negative numbers come last.
    table = np.roll(slopes, 256) * np.arange(128, dtype=np.int32)
    table += np.roll(entries[:-1], 256) * 128
    whole = np.empty(x.shape, np.int32)
    _gathered(table.reshape(-1), x.ravel().view(np.uint16), whole.reshape(-1))
    return whole


@shortcut(least=BLOCK // 8)
def narrow_integers_by_table(x: Array, *constants: Array, plain: Plain) -> Array | None:
    return None if is_float(x) else tabulated(lambda every: plain(every, *constants), x)


@shortcut(least=2 * BLOCK)
def table_in_blocks(x: Array, entries: Array, *, plain: Plain, result: np.dtype[Any]) -> Array | None:
    return blockwise(lambda block: plain(block, entries), result, x) if x.size > BLOCK else None


@shortcut(least=BLOCK // 8)
def mul_with_shift(x: Array, y: Array, shift: Array, *, as_scale: bool, result: np.dtype[Any]) -> Array | None:
    """In i32 where the operands are small enough. Up to a shift of 62, adding the half cannot overflow i64."""
    amount = shift.item()
    if as_scale or not 0 < amount <= 62 or not x.dtype == y.dtype == result == np.int32:
        return None
    half = 1 << (amount - 1)

    def shifted(x: Array, y: Array) -> Array:
        bound = peak(x) * peak(y) + half
        product = np.multiply(x, y, dtype=holding(bound))
        product += half
        product >>= amount
        require(bound >> amount < 2**31 or fits(product, I32), "the shifted product must fit i32")
        return product

    return blockwise(shifted, result, x, y)


@shortcut(least=BLOCK // 8)
def intdiv_in_floats(x: Array, y: Array, *, out: Type, result: np.dtype[Any]) -> Array | None:
    """An f64 quotient of i32s is too close to the true one to cross an integer, and a conversion truncates."""

    def quotient(x: Array, y: Array) -> Array:
        exact = x / y
        require(bool(exact.min() >= -(2**31) and exact.max() < 2**31), "the quotient must exist and fit i32")
        return exact

    return blockwise(quotient, result, x, y) if out == I32 and x.dtype == y.dtype == np.int32 else None


@shortcut(least=BLOCK // 8)
def clz_by_exponent(x: Array, *, out: Type, result: np.dtype[Any]) -> Array | None:
    """The exponent field of an f64 is 1022 more than its length in bits. The half gives 0 a length of 0."""

    def zeros(x: Array) -> Array:
        return 1022 + 32 - ((x.view(np.uint32) + 0.5).view(np.int64) >> 52)

    return blockwise(zeros, result, x) if out == I32 and x.dtype == np.int32 else None


@shortcut(least=BLOCK // 8)
def cast_from_f32(x: Array, *, out: Type, result: np.dtype[Any]) -> Array | None:
    """To integers, by clipping in a float type that holds their limits."""
    if x.dtype != np.float32 or isinstance(out, FloatType) or not 1 < width_of(out) <= 32:
        return None
    carrier = np.float32 if width_of(out) <= 16 else np.float64
    low, high = map(carrier, integer_range(out))

    def saturated(x: Array) -> Array:
        require(not np.isnan(x.max()), "a NaN cannot be cast to an integer")
        return np.rint(x).clip(low, high)

    return blockwise(saturated, result, x)


@shortcut(least=2 * BLOCK)
def cast_in_blocks(x: Array, *, input_unsigned: bool, plain: Plain, out: Type, result: np.dtype[Any]) -> Array | None:
    if result == np.float32 and x.dtype.kind in "iu" and x.itemsize <= 4 and not input_unsigned:
        return x.astype(result)
    return blockwise(plain, result, x) if is_float(x) or isinstance(out, FloatType) else None


@shortcut(least=2 * BLOCK)
def in_blocks(*operands: Array, plain: Plain, result: np.dtype[Any]) -> Array:
    return blockwise(plain, result, *operands)


@shortcut(least=2 * BLOCK)
def floats_in_blocks(*operands: Array, plain: Plain, result: np.dtype[Any]) -> Array | None:
    return blockwise(plain, result, *operands) if is_float(operands[0]) else None


@shortcut(least=2 * BLOCK)
def narrow_floats_in_blocks(*operands: Array, plain: Plain, result: np.dtype[Any]) -> Array | None:
    return blockwise(plain, result, *operands) if is_float(operands[0]) and operands[0].itemsize < 4 else None


@shortcut(least=4 * BLOCK)
def integers_in_blocks(*operands: Array, plain: Plain, result: np.dtype[Any]) -> Array | None:
    return None if is_float(operands[0]) else blockwise(plain, result, *operands)


FUNCTION = (narrow_floats_by_table, in_blocks)
SIMPLE_UNARY = (narrow_floats_by_table, narrow_floats_in_blocks)
"""For what NumPy does to f32 in one pass."""
SIMPLE_BINARY = (narrow_floats_in_blocks,)
CHECKED = (integers_in_blocks,)
"""For what takes several passes over integers."""
NEGATE = (*SIMPLE_UNARY, narrow_integers_by_table, *CHECKED)
CAST = (narrow_floats_by_table, cast_from_f32, cast_in_blocks)
TABLE = (table_of_interpolations, narrow_integers_by_table, table_in_blocks)
