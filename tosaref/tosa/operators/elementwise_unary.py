"""Elementwise unary operators."""

from __future__ import annotations

import numpy as np

from tosaref.ir import Array, Type
from tosaref.tosa.numerics import width_of
from tosaref.tosa.registry import operator
from tosaref.tosa.shapes import same_shape
from tosaref.tosa.signatures import INT


@operator("tosa.clz", "T -> T", {"i32": INT}, same_shape)
def clz(x: Array, *, out: Type) -> Array:
    """CLZ: the number of zero bits above the highest one bit."""
    width = width_of(out)
    # An f64 holds each half exactly, and its exponent is the half's length in bits.
    high, low = np.divmod(x.astype(np.uint64) & (2**width - 1), 2**32)
    return width - np.where(high, np.frexp(high)[1] + 32, np.frexp(low)[1])
