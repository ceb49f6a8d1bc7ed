"""Where vector operations give poison. Expected values follow from VectorOps.td and LLVM's language reference."""

import numpy as np
import pytest

import tosaref
from tosaref.ir import InconclusiveError, UnpredictableError

pytestmark = pytest.mark.quick

MAPS = "[affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>]"


def masked(operation):
    return tosaref.parse(f"""func.func @main(%x: vector<3xf32>) -> f32 {{
      %one = arith.constant 1.0 : f32
      %m = vector.constant_mask [2] : vector<3xi1>
      %r = vector.mask %m {{ {operation} }} : vector<3xi1> -> f32
      return %r : f32
    }}""")


@pytest.mark.parametrize(("flag", "banned"), [("nnan", np.nan), ("ninf", np.inf), ("fast", np.nan)])
@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        ("vector.reduction <add>, %x fastmath<FLAG> : vector<3xf32> into f32", 5),
        ("vector.reduction <minnumf>, %x fastmath<FLAG> : vector<3xf32> into f32", 2),
        ("vector.reduction <maximumf>, %x fastmath<FLAG> : vector<3xf32> into f32", 3),
        ("vector.multi_reduction <mul>, %x, %one fastmath<FLAG> [0] : vector<3xf32> to f32", 6),
        (
            f'vector.contract {{indexing_maps = {MAPS}, iterator_types = ["reduction"],'
            " fastmath = #arith.fastmath<FLAG>} %x, %x, %one : vector<3xf32>, vector<3xf32> into f32",
            14,
        ),
    ],
)
def test_fastmath_flags_bind_just_the_lanes_that_are_on(operation, expected, flag, banned):
    program = masked(operation.replace("FLAG", flag))
    assert program.run(np.float32([2, 3, banned]))[0] == expected
    with pytest.raises(UnpredictableError):
        program.run(np.float32([2, banned, 3]))


@pytest.mark.parametrize(
    ("rest", "byte", "error"),
    [("%fresh", 0, InconclusiveError), ("%fresh", 1, UnpredictableError), ("%poison", 0, UnpredictableError)],
)
def test_poison_spreads_through_a_bitcast_but_uninitialised_bits_do_not(rest, byte, error):
    program = tosaref.parse(f"""func.func @main(%x: i8) -> i16 {{
      %c0 = arith.constant 0 : index
      %m = memref.alloc() : memref<4xi8>
      %fresh = vector.load %m[%c0] : memref<4xi8>, vector<4xi8>
      %poison = ub.poison : vector<4xi8>
      %v = vector.insert %x, {rest}[0] : i8 into vector<4xi8>
      %wide = vector.bitcast %v : vector<4xi8> to vector<2xi16>
      %r = vector.extract %wide[{byte}] : i16 from vector<2xi16>
      return %r : i16
    }}""")
    with pytest.raises(error):
        program.run(np.int8(1))


def test_a_scatter_is_undefined_where_two_live_lanes_meet():
    program = tosaref.parse("""func.func @main(%b: memref<3xi8>, %m: vector<3xi1>) {
      %zero = arith.constant 0 : index
      %offsets = arith.constant dense<[2, 2, 0]> : vector<3xi32>
      %v = arith.constant dense<[7, 8, 9]> : vector<3xi8>
      vector.scatter %b[%zero][%offsets], %m, %v : memref<3xi8>, vector<3xi32>, vector<3xi1>, vector<3xi8>
      return
    }""")
    assert program.run(np.zeros(3), [True, False, True])[0].tolist() == [9, 0, 7]
    with pytest.raises(UnpredictableError, match="same offset"):
        program.run(np.zeros(3), [True, True, True])


@pytest.mark.parametrize("row", [-5, 3])
def test_a_load_past_the_end_of_a_row_needs_that_row_to_exist(row):
    program = tosaref.parse("""func.func @main(%m: memref<3x2xi8>, %row: index) {
      %end = arith.constant 2 : index
      %v = vector.load %m[%row, %end] : memref<3x2xi8>, vector<2xi8>
      return
    }""")
    program.run(np.zeros((3, 2), np.int8), np.int64(2))
    with pytest.raises(UnpredictableError, match="out of bounds"):
        program.run(np.zeros((3, 2), np.int8), np.int64(row))


def test_a_poison_index_is_a_fault_only_if_a_lane_is_on():
    program = tosaref.parse("""func.func @main(%m: memref<2xi8>, %on: vector<2xi1>, %v: vector<2xi8>) -> vector<2xi8> {
      %i = ub.poison : index
      vector.maskedstore %m[%i], %on, %v : memref<2xi8>, vector<2xi1>, vector<2xi8>
      %r = vector.maskedload %m[%i], %on, %v : memref<2xi8>, vector<2xi1>, vector<2xi8> into vector<2xi8>
      return %r : vector<2xi8>
    }""")
    found = program.run(np.int8([1, 2]), np.array([False, False]), np.int8([3, 4]))
    assert [x.tolist() for x in found] == [[3, 4], [1, 2]]
    with pytest.raises(UnpredictableError, match="index"):
        program.run(np.int8([1, 2]), np.array([False, True]), np.int8([3, 4]))
