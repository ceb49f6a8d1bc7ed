"""RESCALE by table, or by the quickest arithmetic that is exact for the values at hand."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from tosaref.dialects.tosa.blocks import BLOCK, row_length
from tosaref.dialects.tosa.numerics import peak
from tosaref.dialects.tosa.scaling import Bound, bound_of
from tosaref.dialects.tosa.shortcut import shortcut
from tosaref.dialects.tosa.shortcuts.elementwise import Plain, blockwise, tabulated
from tosaref.dialects.tosa.shortcuts.scales import Addends, scale_of
from tosaref.ir import Array, Type, dtype_of


@lru_cache(128)
def _scaler(
    factors: tuple[bytes, bytes], zeros: tuple[int, int], bits: int, length: int, mode: tuple[bool, str, Bound, Type]
) -> Callable[[Array], Array] | None:
    """For values whose magnitudes have so many bits."""
    multiplier, shift = np.frombuffer(factors[0], np.int32 if mode[0] else np.int16), np.frombuffer(factors[1], np.int8)
    scale = scale_of(multiplier, shift, zeros[1], *mode)
    addends = Addends(*(np.full(shift.size, number) for number in (-zeros[0], -(1 << bits), 1 << bits)))
    return scale.applied(addends, length, dtype_of(mode[3])) if scale and scale.reach(addends) else None


@shortcut(least=BLOCK)
def rescale_by_table(x: Array, multiplier: Array, *constants: Array, plain: Plain) -> Array | None:
    if x.itemsize > 1 or multiplier.size > 1:
        return None
    return tabulated(lambda every: plain(every, multiplier, *constants), x)


@shortcut(least=256)
def rescale_by_range(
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
    kinds = {x.dtype.kind, input_zp.dtype.kind, output_zp.dtype.kind, result.kind}
    signed = kinds == {"i"} and not (input_unsigned or output_unsigned)
    if not signed or (bits := peak(x).bit_length()) > 48:
        return None
    length, mode = row_length(x.shape), (scale32, rounding_mode, bound_of(any_value, quarter_range), out)
    factors, zeros = (multiplier.tobytes(), shift.tobytes()), (input_zp.item(), output_zp.item())
    # Few sizes of range make few scalers, and f64 holds the product of 21 bits and a multiplier.
    scale = _scaler(factors, zeros, 16 if bits <= 16 else 21 if bits <= 21 else 48, length, mode)
    if not scale:
        return None
    rows, step = x.reshape(-1, length), max(BLOCK // length, 1)
    if len(rows) <= step:
        return scale(rows).reshape(x.shape)
    whole = np.empty(x.shape, result)
    for start in range(0, len(rows), step):
        whole.reshape(rows.shape)[start : start + step] = scale(rows[start : start + step])
    return whole


@shortcut(least=4 * BLOCK)
def rescale_in_blocks(x: Array, *constants: Array, plain: Plain, result: np.dtype[Any]) -> Array | None:
    """A block holds whole rows, which start at channel 0."""
    return blockwise(lambda block: plain(block, *constants), result, x) if x.shape[-1] <= BLOCK else None


RESCALE = (rescale_by_table, rescale_by_range, rescale_in_blocks)
