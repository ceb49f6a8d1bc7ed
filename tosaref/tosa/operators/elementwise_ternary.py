"""Elementwise ternary operators."""

from __future__ import annotations

from tosaref.ir import Array
from tosaref.tosa.numerics import chosen
from tosaref.tosa.operator import Floats
from tosaref.tosa.registry import operator
from tosaref.tosa.shapes import broadcast
from tosaref.tosa.signatures import EITHER, FLOATS, INTEGERS


@operator("tosa.select", "i1 T T -> T", {"i1": EITHER} | INTEGERS | FLOATS, broadcast, floats=Floats.MOVED)
def select(condition: Array, on_true: Array, on_false: Array) -> Array:
    """SELECT."""
    return chosen(condition, on_true, on_false)
