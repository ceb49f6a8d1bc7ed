"""RESCALE by table, or in f64, which NumPy multiplies and rounds faster than it multiplies and shifts i64."""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.ir import Array, Type, integer_range
from tosaref.tosa.blocks import BLOCK, along_row, row_length
from tosaref.tosa.numerics import peak
from tosaref.tosa.scaling import Bound
from tosaref.tosa.shortcut import shortcut
from tosaref.tosa.shortcuts.elementwise import Plain, blockwise, tabulated

_EXACT = 2**52 - 2**30
"""Below this, a product and both rounding terms sum exactly; or the shift is so great that the result is 0 anyway."""


@shortcut("tosa.rescale", least=BLOCK)
def rescale_by_table(x: Array, multiplier: Array, *constants: Array, plain: Plain) -> Array | None:
    if x.itemsize > 1 or multiplier.size > 1:
        return None
    return tabulated(lambda every: plain(every, multiplier, *constants), x)


@shortcut("tosa.rescale", least=100)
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
    scale_bound: Bound,
    out: Type,
    result: np.dtype[Any],
) -> Array | None:
    signed = x.dtype.kind == result.kind == "i" and not (input_unsigned or output_unsigned)
    if not signed or result.itemsize > 4 or (output_zp.item() and result.itemsize == 4):
        return None
    zero, multipliers, shifts = input_zp.item(), multiplier.tolist(), shift.tolist()
    bits = 31 if scale32 else 15
    if min(multipliers) < 0 or max(multipliers) >> bits or min(shifts) < 2 or max(shifts) > 62:
        return None
    # Under this limit every version's rule on the value holds, and the scaled value is within 2**30 of 0.
    largest = peak(x) + abs(zero)
    limit = min(1 << (min(shifts) + 30 - bits - (scale_bound == "QUARTER")), 2**31)
    if largest >= limit or largest * max(multipliers) >= _EXACT:
        return None

    length, unit = row_length(x.shape), np.ldexp(1.0, -shift.astype(np.int32))
    factor = along_row(multiplier * unit, length)
    twice = rounding_mode == "DOUBLE_ROUND" and max(shifts) > 31
    nudge = along_row(np.where(shift > 31, unit * 2**30, 0), length).view(np.uint64) if twice else None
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
    whole += output_zp.item()
    return whole


@shortcut("tosa.rescale", least=4 * BLOCK)
def rescale_in_blocks(x: Array, *constants: Array, plain: Plain, result: np.dtype[Any]) -> Array | None:
    """A block holds whole rows, which start at channel 0."""
    return blockwise(lambda block: plain(block, *constants), result, x) if x.shape[-1] <= BLOCK else None
