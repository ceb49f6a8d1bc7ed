"""The float formats, and which special values each has. Bit counts do not tell: compare f8E4M3 with f8E4M3FN."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

FLOAT_DTYPES: dict[str, np.dtype[Any]] = {
    "f16": np.dtype(np.float16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "f8E4M3": np.dtype(ml_dtypes.float8_e4m3),
    "f8E3M4": np.dtype(ml_dtypes.float8_e3m4),
    "f8E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "f8E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "f8E4M3B11FNUZ": np.dtype(ml_dtypes.float8_e4m3b11fnuz),
    "f8E8M0FNU": np.dtype(ml_dtypes.float8_e8m0fnu),
    "f6E2M3FN": np.dtype(ml_dtypes.float6_e2m3fn),
    "f6E3M2FN": np.dtype(ml_dtypes.float6_e3m2fn),
    "f4E2M1FN": np.dtype(ml_dtypes.float4_e2m1fn),
}


class Encoding(NamedTuple):
    width: int
    """A format of under 8 bits is held in the low bits of a byte, whose other bits must be zero."""
    has_infinity: bool
    has_nan: bool
    has_negative_zero: bool
    has_sign: bool
    """The one without, f8E8M0FNU, holds only powers of two, and so no zero either."""


@cache
def encoding_of(dtype: np.dtype[Any]) -> Encoding:
    with np.errstate(all="ignore"):
        infinity, nan, zero, one = np.array([np.inf, np.nan, -0.0, -1.0], np.float32).astype(dtype).astype(float)
    present = np.isinf(infinity), np.isnan(nan), zero == 0 and np.signbit(zero), one < 0
    return Encoding(int(ml_dtypes.finfo(dtype).bits), *map(bool, present))


def from_bits(bits: Any, dtype: np.dtype[Any]) -> Any:
    """The floats that the low bits of these integers spell."""
    unsigned = np.dtype(f"u{dtype.itemsize}")
    return np.asarray(np.asarray(bits).astype(unsigned) & unsigned.type(2 ** encoding_of(dtype).width - 1)).view(dtype)


def nearest(x: Any, dtype: np.dtype[Any]) -> Any:
    """`x.astype(dtype)`, but as APFloat rounds where only powers of two exist: zero gives the least of them."""
    if encoding_of(dtype).has_sign:
        return x.astype(dtype)
    fraction, exponent = np.frexp(np.maximum(x, 2.0**-127))
    codes = np.minimum(exponent + 126 + (fraction >= 0.75), 255)
    return from_bits(np.where(np.isfinite(x) & (x >= 0), codes, 255), dtype)[()]
