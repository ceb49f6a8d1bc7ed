"""The vector dialect. Expected values are worked out from its documentation."""

import numpy as np
import pytest

import tosaref
from tosaref.ir import UnpredictableError

pytestmark = pytest.mark.quick

X = np.arange(6, dtype=np.int32).reshape(2, 3)
SWAP = "permutation_map = affine_map<(i, j) -> (j, i)>"
READ = "%x = vector.transfer_read %t[%c0, %c0], %pad : tensor<2x3xi32>, vector<2x3xi32>\n"


def program(body, type_):
    return tosaref.parse(f"""func.func @main(%t: tensor<2x3xi32>) -> {type_} {{
      %c0 = "arith.constant"() {{value = 0 : index}} : () -> index
      %c1 = "arith.constant"() {{value = 1 : index}} : () -> index
      %c2 = "arith.constant"() {{value = 2 : index}} : () -> index
      %minus = "arith.constant"() {{value = -1 : index}} : () -> index
      %pad = "arith.constant"() {{value = 9 : i32}} : () -> i32
      {body} {type_}
      return %r : {type_}
    }}""")


@pytest.mark.parametrize(
    ("body", "type_", "expected"),
    [
        ("%r = vector.transfer_read %t[%c1, %c1], %pad : tensor<2x3xi32>,", "vector<3xi32>", [4, 5, 9]),
        (
            "%m = vector.create_mask %c1, %c2 : vector<2x3xi1>\n"
            f"%r = vector.transfer_read %t[%c0, %c0], %pad, %m {{{SWAP}}} : tensor<2x3xi32>,",
            "vector<3x2xi32>",
            [[0, 9], [1, 9], [9, 9]],
        ),
        (
            "%v = vector.broadcast %pad : i32 to vector<4xi32>\n"
            "%r = vector.transfer_write %v, %t[%c0, %c1] : vector<4xi32>,",
            "tensor<2x3xi32>",
            [[0, 9, 9], [3, 4, 5]],
        ),
        (
            READ + "%a = vector.broadcast %pad : i32 to vector<2xi32>\n"
            "%m = vector.constant_mask [2, 2] : vector<2x3xi1>\n"
            "%r = vector.mask %m { vector.multi_reduction <add>, %x, %a [1] : vector<2x3xi32> to vector<2xi32> }"
            " : vector<2x3xi1> ->",
            "vector<2xi32>",
            [10, 16],
        ),
        (
            READ + "%a = vector.broadcast %pad : i32 to vector<2xi32>\n"
            "%r = vector.contract {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i, k)>,"
            'affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]} %x, %x, %a'
            " : vector<2x3xi32>, vector<2x3xi32> into",
            "vector<2xi32>",
            [14, 59],
        ),
        (READ + "%r = vector.shuffle %x, %x [3, 0] : vector<2x3xi32>,", "vector<2x3xi32>", [[3, 4, 5], [0, 1, 2]]),
        (
            '%v = "arith.constant"() {value = dense<[513]> : vector<1xi16>} : () -> vector<1xi16>\n'
            "%r = vector.bitcast %v : vector<1xi16> to",
            "vector<2xi8>",
            [1, 2],
        ),
    ],
)
def test_operations_give_the_documented_result(body, type_, expected):
    assert program(body, type_).run(X)[0].tolist() == expected


@pytest.mark.parametrize(("at", "promise", "index"), [("%c1", "true", "0, 3"), ("%minus", "false", "0, -1")])
def test_a_read_that_may_not_leave_its_tensor_names_the_index(at, promise, index):
    body = f"%r = vector.transfer_read %t[%c0, {at}], %pad {{in_bounds = [{promise}]}} : tensor<2x3xi32>,"
    with pytest.raises(UnpredictableError, match=rf"\[{index}\].*\[2, 3\]"):
        program(body, "vector<3xi32>").run(X)


def test_a_broadcast_cannot_lower_the_rank():
    (error,) = program(READ + "%r = vector.broadcast %x : vector<2x3xi32> to", "vector<3xi32>").verify()
    assert "cannot broadcast vector<2x3xi32> to vector<3xi32>" in str(error)


def test_an_empty_mask_may_pass_a_scalar_through():
    body = """%x = tensor.extract %t[%c1, %c1] : tensor<2x3xi32>
      %m = vector.create_mask %c0 : vector<1xi1>
      %r = vector.mask %m, %pad { vector.yield %x : i32 } : vector<1xi1> ->"""
    assert program(body, "i32").run(X)[0] == 9
