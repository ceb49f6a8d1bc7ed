"""Expected values follow from SCFOps.td."""

import numpy as np
import pytest

import tosaref
from tosaref.ir import UnpredictableError

FOR = "%r = scf.for SIGN %i = %l to %u step %s iter_args(%t = %zero) -> i32 : i8 { ADD scf.yield %n : i32 }"
PARALLEL = """%r = scf.parallel SIGN (%i) = (%l) to (%u) step (%s) init (%zero) -> i32 {
  scf.reduce(%one : i32) { ^bb0(%t: i32, %y: i32): ADD scf.reduce.return %n : i32 } }"""


def trips(loop, sign, *bounds):
    type_, dtype = ("i8", np.int8) if loop is FOR else ("index", np.int64)
    text = f"""func.func @main(%l: {type_}, %u: {type_}, %s: {type_}) -> i32 {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      {loop.replace("SIGN", sign).replace("ADD", "%n = arith.addi %t, %one : i32")}
      return %r : i32 }}"""
    return tosaref.parse(text).run(*(np.asarray(bound, dtype) for bound in bounds))[0]


@pytest.mark.parametrize("loop", [FOR, PARALLEL])
def test_an_unsigned_loop_reads_a_negative_bound_as_a_large_one(loop):
    assert (trips(loop, "", -2, 3, 1), trips(loop, "unsigned", -2, 3, 1)) == (5, 0)


@pytest.mark.parametrize("loop", [FOR, PARALLEL])
def test_a_loop_with_no_trips_still_needs_a_positive_step(loop):
    with pytest.raises(UnpredictableError, match="not positive"):
        trips(loop, "", 3, 3, 0)


def test_the_last_increment_must_fit_the_counter():
    assert (trips(FOR, "", 27, 120, 50), trips(FOR, "unsigned", 28, 120, 50)) == (2, 2)
    with pytest.raises(UnpredictableError, match="overflows"):
        trips(FOR, "", 28, 120, 50)
