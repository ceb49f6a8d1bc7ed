"""Which elements of a buffer may be accessed, and for how long. Expected values follow from MemRefOps.td."""

import numpy as np
import pytest

import tosaref
from tosaref.ir import UnpredictableError

pytestmark = pytest.mark.quick

X = np.arange(4, dtype=np.int32)


def calling(body):
    return tosaref.parse(f"""
    func.func private @f(%outer: memref<i32>, %x: i32) -> memref<i32> {{
      {body}
      memref.store %x, %m[] : memref<i32>
      return %m : memref<i32>
    }}
    func.func @main(%x: i32) -> i32 {{
      %own = memref.alloca() : memref<i32>
      %m = call @f(%own, %x) : (memref<i32>, i32) -> memref<i32>
      %r = memref.load %m[] : memref<i32>
      return %r : i32
    }}""")


def test_a_stack_buffer_dies_when_its_function_returns():
    with pytest.raises(UnpredictableError, match="was on the stack"):
        calling("%m = memref.alloca() : memref<i32>").run(np.int32(7))


@pytest.mark.parametrize("body", ["memref.alloc() : memref<i32>", "memref.cast %outer : memref<i32> to memref<i32>"])
def test_other_buffers_outlive_a_call(body):
    assert calling(f"%m = {body}").run(np.int32(7))[0] == 7


def overhanging(body, type_):
    view = "memref<6xi32, strided<[1], offset: 1>>"
    return tosaref.parse(f"""func.func @main(%m: memref<4xi32>, %i: index) -> {type_} {{
      %v = memref.reinterpret_cast %m to offset: [1], sizes: [6], strides: [1] : memref<4xi32> to {view}
      %nine = arith.constant 9 : i32
      %nines = arith.constant dense<9> : vector<4xi32>
      %on = arith.constant dense<[true, false, true, false]> : vector<4xi1>
      {body.replace("VIEW", view)}
      return %r : {type_}
    }}""")


@pytest.mark.parametrize(
    "body", ["%r = memref.load %v[%i] : VIEW", "memref.store %nine, %v[%i] : VIEW\n%r = arith.constant 3 : i32"]
)
def test_a_view_may_overhang_its_allocation_but_an_access_may_not(body):
    program = overhanging(body, "i32")
    result, buffer = program.run(X, np.int64(2))
    assert (result, buffer[3]) == (3, 9 if "store" in body else 3)
    with pytest.raises(UnpredictableError, match="outside its allocation"):
        program.run(X, np.int64(3))


def test_lanes_that_are_off_may_lie_outside_the_allocation():
    body = """%r = vector.maskedload %v[%i], %on, %nines : VIEW, vector<4xi1>, vector<4xi32> into vector<4xi32>
      vector.maskedstore %v[%i], %on, %nines : VIEW, vector<4xi1>, vector<4xi32>"""
    result, buffer = overhanging(body, "vector<4xi32>").run(X, np.int64(0))
    assert (result.tolist(), buffer.tolist()) == ([1, 9, 3, 9], [0, 9, 2, 9])
