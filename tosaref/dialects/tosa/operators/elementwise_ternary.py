"""Elementwise ternary operators."""

from __future__ import annotations

from tosaref.dialects.tosa.numerics import chosen
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import broadcast
from tosaref.dialects.tosa.shortcuts import elementwise as fast
from tosaref.dialects.tosa.signatures import EITHER, FLOATS, INTEGERS, WIDE
from tosaref.dialects.tosa.term_rules import elementwise as terms
from tosaref.ir import (
    MOVES,
    Array,
)


@operator(
    "tosa.select",
    "i1 T T -> T",
    {"i1": EITHER} | INTEGERS | WIDE | FLOATS,
    broadcast,
    effect=MOVES,
    shortcuts=[fast.in_blocks],
    terms=terms.select,
)
def select(condition: Array, on_true: Array, on_false: Array) -> Array:
    """SELECT."""
    return chosen(condition, on_true, on_false)
