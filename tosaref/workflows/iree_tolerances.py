"""Bounds on outputs as the tolerances of `iree-run-module`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tosaref.ir import Array
from tosaref.workflows.bounds import Expected

_WITH_THRESHOLD = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
_RELATIVE = (0.0, *(2.0**-n for n in range(52, 0, -1)))
_MARGIN = 1 + 2.0**-20
"""IREE reads its tolerances as f32, and computes with them in f32."""


@dataclass(frozen=True)
class Tolerances:
    """`flags` have no dashes. They may be over twice as wide as some bounds, or refuse a value that is permitted."""

    flags: list[str]
    looser: bool
    stricter: bool


def tolerances_for(outputs: Sequence[Expected]) -> Tolerances:
    """IREE takes `|actual - expected| <= atol + rtol * |expected|`, with one rtol, and an atol for each float type.

    Of the tolerances that hold every finite range, these are the narrowest in the geometric mean.
    """
    rows: dict[str, list[Array]] = {}
    stricter = False
    for output in outputs:
        if not (bounds := output.bounds):
            continue
        with np.errstate(all="ignore"):
            value = output.value.astype(np.float64)
            reach = np.maximum(value - bounds.low, bounds.high - value)
            single = np.where(np.isnan(value), np.isnan(bounds.low), (bounds.low == bounds.high) & ~bounds.nan)
        name = _WITH_THRESHOLD.get(output.value.dtype.name)
        held = np.isfinite(reach) & (name is not None)
        stricter |= (~single & (~held | bounds.nan)).any()
        if name:
            rows.setdefault(name, []).append(np.stack([np.abs(value[held]), reach[held]]))
    columns = {name: np.concatenate(parts, axis=1) for name, parts in rows.items()}

    def absolute(rtol: float) -> dict[str, float]:
        return {name: float(np.max(reach - rtol * size, initial=0)) for name, (size, reach) in columns.items()}

    def width(rtol: float) -> float:
        tiny = np.finfo(np.float64).tiny
        return sum(np.log(atol + rtol * columns[name][0] + tiny).sum() for name, atol in absolute(rtol).items())

    if not columns:
        return Tolerances([], False, bool(stricter))
    rtol = min(_RELATIVE, key=width)
    flags = [f"expected_{name}_threshold={_above(atol)}" for name, atol in absolute(rtol).items()]
    looser = any((atol + rtol * columns[n][0] > 2 * columns[n][1]).any() for n, atol in absolute(rtol).items())
    return Tolerances([*flags, f"expected_rtol={_above(rtol)}"], looser, bool(stricter))


def _above(tolerance: float) -> str:
    return f"{max(tolerance * _MARGIN, float(np.finfo(np.float32).smallest_subnormal)) if tolerance else 0:.9g}"
