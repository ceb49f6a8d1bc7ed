"""Float formats, and the results that an error bound permits in one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from tosaref.ir import Array
from tosaref.ir.float_formats import encoding_of

Interval: TypeAlias = tuple[Array, Array]
"""The least and the greatest permitted value of each element. Both are NaN where only NaN is permitted."""

_ALMOST_HALF = 0.49
_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class Format:
    fraction: int
    normal_min: float
    normal_max: float
    bits: int
    has_infinity: bool

    @staticmethod
    @cache
    def of(dtype: np.dtype[Any]) -> Format:
        info, (width, has_infinity, *_) = ml_dtypes.finfo(dtype), encoding_of(dtype)
        return Format(int(info.nmant), float(info.smallest_normal), float(info.max), width, has_infinity)

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction

    @property
    def may_flush(self) -> bool:
        """Whether subnormals may become zero. The fp8 formats must keep them."""
        return self.bits > 8

    def limited_to(self, other: Format | None) -> Format:
        """The format of what both can hold."""
        if other is None:
            return self
        span = max(self.normal_min, other.normal_min), min(self.normal_max, other.normal_max)
        return Format(min(self.fraction, other.fraction), *span, min(self.bits, other.bits), self.has_infinity)

    def spacing(self, x: Array) -> Array:
        """The distance between the values of this format around f64 numbers."""
        exponents = np.frexp(np.clip(np.abs(x), self.normal_min, _LARGEST))[1]
        return np.ldexp(self.epsilon / 2, exponents)

    def ulp(self, x: Array) -> Array:
        """`tosa_reference_ulp`, which is 0 for zero, infinity and NaN."""
        return np.where(np.isfinite(x) & (x != 0), self.spacing(x), 0)

    def error(self, magnitude: Array, factor: Array, least: float | Array = 0, root: int = 1) -> Array:
        """`calcAbsErrorBound`: `factor` epsilons of the magnitude, and at least `least` epsilons."""
        return self.epsilon ** (1 / root) * np.maximum(np.maximum(np.abs(magnitude), self.normal_min) * factor, least)

    def around(self, reference: Array, below: Array, above: Array | None = None) -> Interval:
        """What `tosa_reference_check_fp_bnd` accepts, but for the flushing of a subnormal result.

        An operator may hand on its result at a higher precision ("Operator sequence precision requirement"), so the
        interval also holds the numbers that round to an accepted value. It holds no other value of this format.
        """
        above = below if above is None else above
        if self.bits == 64:
            # The reference is itself rounded to this format.
            below, above = below + self.ulp(reference), above + self.ulp(reference)
        free = ~np.isfinite(below + above) & ~np.isnan(reference)
        low, high = -self._raised(below - reference), self._raised(reference + above)
        return np.where(free, -np.inf, low), np.where(free, np.inf, high)

    def _raised(self, high: Array) -> Array:
        step = self.spacing(high)
        return np.where(high > self.normal_max, np.inf, np.maximum(high, (np.floor(high / step) + _ALMOST_HALF) * step))
