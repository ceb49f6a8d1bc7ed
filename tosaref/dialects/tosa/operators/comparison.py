"""Comparison operators. Any comparison with a NaN is false."""

from __future__ import annotations

from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.operator import Floats
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import broadcast
from tosaref.dialects.tosa.shortcuts import elementwise as fast
from tosaref.dialects.tosa.signatures import FLOATS, INT, NO_PROFILE, WIDE
from tosaref.dialects.tosa.term_rules import elementwise as terms
from tosaref.ir import (
    Array,
    Exact,
)

ORDERED = {"i32": INT} | WIDE | FLOATS


@operator(
    "tosa.equal",
    "T T -> i1",
    ORDERED | {"i1": NO_PROFILE},
    broadcast,
    effect=Exact(Form.EQUALITY),
    floats=Floats.NATIVE,
    shortcuts=fast.SIMPLE_BINARY,
    terms=terms.equal,
)
def equal(x: Array, y: Array) -> Array:
    """EQUAL."""
    return x == y


@operator(
    "tosa.greater",
    "T T -> i1",
    ORDERED,
    broadcast,
    effect=Exact(Form.MONOTONE),
    floats=Floats.NATIVE,
    shortcuts=fast.SIMPLE_BINARY,
    terms=terms.greater,
)
def greater(x: Array, y: Array) -> Array:
    """GREATER."""
    return x > y


@operator(
    "tosa.greater_equal",
    "T T -> i1",
    ORDERED,
    broadcast,
    effect=Exact(Form.MONOTONE),
    floats=Floats.NATIVE,
    shortcuts=fast.SIMPLE_BINARY,
    terms=terms.greater_equal,
)
def greater_equal(x: Array, y: Array) -> Array:
    """GREATER_EQUAL."""
    return x >= y
