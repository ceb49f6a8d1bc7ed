"""IEEE 754 fixes neither the sign nor the payload of a NaN that an invalid operation gives."""

import numpy as np
import pytest

import tosaref
from tosaref.files import parse

BITS = "%r = arith.bitcast %n : f32 to i32"
SIGN = """%one = arith.constant 1.0 : f32
  %s = math.copysign %one, %n : f32
  %r = arith.fptosi %s : f32 to i32"""
LANES = """%v = vector.broadcast %n : f32 to vector<1xf32>
  %w = vector.bitcast %v : vector<1xf32> to vector<1xi32>
  %r = vector.extract %w[0] : i32 from vector<1xi32>"""
QUOTIENT = "%n = arith.divf %x, %x : f32"


def verdict(making, showing, nan, x=0.0):
    before, after = (
        parse(f"func.func @main(%x: f32) -> i32 {{\n  {first}\n  {showing}\n  return %r : i32\n}}")
        for first in (making, f"%n = arith.constant {nan} : f32")
    )
    return tosaref.diff(before, after, inputs=[np.float32(x)]).verdict


@pytest.mark.parametrize("showing", [BITS, SIGN, LANES], ids=["bitcast", "copysign", "vector"])
def test_a_computed_nan_may_have_either_sign(showing):
    assert {verdict(QUOTIENT, showing, nan) for nan in ("0x7FC00000", "0xFFC00000")} == {"ok", "inconclusive"}


def test_a_constant_nan_keeps_its_bits():
    assert verdict("%n = arith.constant 0x7FC00000 : f32", BITS, "0xFFC00000") == "mismatch"


def test_the_bits_of_a_number_still_count():
    assert verdict(QUOTIENT, BITS, "0x7FC00000", x=2.0) == "mismatch"
