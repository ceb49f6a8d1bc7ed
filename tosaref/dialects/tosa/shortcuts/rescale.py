"""RESCALE by table, or in f64, which NumPy multiplies and rounds faster than it multiplies and shifts i64."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.tosa.blocks import BLOCK, along_row, row_length
from tosaref.dialects.tosa.numerics import peak
from tosaref.dialects.tosa.scaling import Bound, bound_of
from tosaref.dialects.tosa.shortcut import shortcut
from tosaref.dialects.tosa.shortcuts.elementwise import Plain, blockwise, tabulated
from tosaref.ir import Array, Type, integer_range

_EXACT = 2**52 - 2**30
"""Below this, a product and both rounding terms sum exactly; or the shift is so great that the result is 0 anyway."""


class Factors(NamedTuple):
    """For each element of a row."""

    factor: Array
    nudge: Array | None
    """The bits of what a double rounding adds to a positive value."""
    limit: int
    """Below this magnitude f64 is exact, every version's rule holds, and the scaled value is within 2**30 of 0."""


@lru_cache(128)
def _factors(
    multipliers: bytes, shifts: bytes, length: int, scale32: bool, rounding_mode: str, bound: Bound
) -> Factors | None:
    multiplier, shift = np.frombuffer(multipliers, np.int32 if scale32 else np.int16), np.frombuffer(shifts, np.int8)
    least, most = int(shift.min()), int(shift.max())
    if multiplier.min() < 0 or least < 2 or most > 62:
        return None
    legal = 1 << (least + (-1 if scale32 else 15) - (bound == "QUARTER"))
    unit, nudge = np.ldexp(1.0, -shift.astype(np.int32)), None
    if rounding_mode == "DOUBLE_ROUND" and most > 31:
        nudge = along_row(np.where(shift > 31, unit * 2**30, 0), length).view(np.uint64)
    return Factors(along_row(multiplier * unit, length), nudge, min(legal, 2**31, _EXACT // (peak(multiplier) + 1)))


@shortcut(least=BLOCK)
def rescale_by_table(x: Array, multiplier: Array, *constants: Array, plain: Plain) -> Array | None:
    if x.itemsize > 1 or multiplier.size > 1:
        return None
    return tabulated(lambda every: plain(every, multiplier, *constants), x)


@shortcut(least=64)
def rescale_in_floats(
    x: Array,
    multiplier: Array,
    shift: Array,
    input_zp: Array,
    output_zp: Array,
    *,
    scale32: bool,
    rounding_mode: str,
    input_unsigned: bool,
    output_unsigned: bool,
    any_value: bool,
    quarter_range: bool,
    out: Type,
    result: np.dtype[Any],
) -> Array | None:
    signed = x.dtype.kind == result.kind == "i" and not (input_unsigned or output_unsigned)
    if not signed or result.itemsize > 4 or (output_zp.item() and result.itemsize == 4):
        return None
    zero, length = input_zp.item(), row_length(x.shape)
    factors = _factors(
        multiplier.tobytes(), shift.tobytes(), length, scale32, rounding_mode, bound_of(any_value, quarter_range)
    )
    if not factors or peak(x) + abs(zero) >= factors.limit:
        return None

    factor, nudge, _ = factors
    low, high = (np.int32(end - output_zp.item()) for end in integer_range(out))
    whole = np.empty(x.shape, result)
    rows, into, step = x.reshape(-1, length), whole.reshape(-1, length), max(BLOCK // length, 1)
    for start in range(0, len(rows), step):
        scaled = rows[start : start + step].astype(np.float64)
        if zero:
            scaled -= zero
        scaled *= factor
        if nudge is not None:
            # The nudge takes the sign bit of the value.
            signs = scaled.view(np.uint64) & np.uint64(1 << 63)
            signs |= nudge
            scaled += signs.view(np.float64)
        scaled += 0.5
        nearest = np.floor(scaled, out=scaled).astype(np.int32)
        into[start : start + step] = nearest if result.itemsize == 4 else nearest.clip(low, high, out=nearest)
    if output_zp.item():
        whole += output_zp.item()
    return whole


@shortcut(least=4 * BLOCK)
def rescale_in_blocks(x: Array, *constants: Array, plain: Plain, result: np.dtype[Any]) -> Array | None:
    """A block holds whole rows, which start at channel 0."""
    return blockwise(lambda block: plain(block, *constants), result, x) if x.shape[-1] <= BLOCK else None


RESCALE = (rescale_by_table, rescale_in_floats, rescale_in_blocks)
