"""Widens what is permitted, for a device that computes in a narrower float type or whose integers may be off."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tosaref.accuracy.ranges import Range, flushed
from tosaref.dialects.tosa.formats import Format
from tosaref.ir import FLOAT_DTYPES, Array, FloatType, Type, dtype_of, integer_range, storage_of

PRECISIONS = {name: Format.of(FLOAT_DTYPES[name]) for name in ("f16", "bf16")}


def held_in(value: Any, type_: Type, precision: Format | None) -> Any:
    """`value`, with all that it may become in that format: rounded either way, flushed or overflowed."""
    if not precision or not isinstance(storage_of(type_), FloatType):
        return value
    own = Format.of(dtype_of(type_))
    if own.limited_to(precision) == own:
        return value
    exact = Range.of(value)
    with np.errstate(all="ignore"):
        low, high = -_raised(-exact.low, precision), _raised(exact.high, precision)
    wider = flushed(replace(exact, low=low, high=high), precision)
    return wider if type(value) is Range or wider.uncertain.any() else value


def _raised(high: Array, format_: Format) -> Array:
    step = format_.spacing(high)
    return np.where(high > format_.normal_max, np.inf, np.maximum(np.ceil(high / step) * step, high))


def within_steps(permitted: Range, type_: Type, steps: int) -> Range:
    """With each integer free to be off by `steps`. Truth values stay as they are."""
    if not steps or permitted.floating or dtype_of(type_).kind == "b":
        return permitted
    least, greatest = integer_range(type_)
    steps, dtype = min(steps, greatest), dtype_of(type_)
    low = np.maximum(permitted.low.astype(dtype), least + steps) - steps
    return replace(permitted, low=low, high=np.minimum(permitted.high.astype(dtype), greatest - steps) + steps)
