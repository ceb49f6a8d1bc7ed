"""What linalg, tensor and bufferization allow, held to MLIR 22's verifiers and documentation."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
from tools import mlir_opt

import tosaref
from tosaref.ir import IllegalError, UnpredictableError

COPY = "linalg.copy ins(%a : {a}) outs(%b : {b}) -> {b}"
FILL = "linalg.fill ins(%a : {a}) outs(%b : {b}) -> {b}"
TRANSPOSE = "linalg.transpose ins(%a : {a}) outs(%b : {b}) permutation = [1, 0]"
BROADCAST = "linalg.broadcast ins(%a : {a}) outs(%b : {b}) dimensions = [0]"
REDUCE = "linalg.reduce {{ arith.addi }} ins(%a : {a}) outs(%b : {b}) dimensions = "
POOL = "linalg.pooling_nwc_%s ins(%%a, %%w : {a}, tensor<2xi32>) outs(%%b : {b}) -> {b}"
PACK = "linalg.pack %a padding_value(%k : i32) inner_dims_pos = [0] inner_tiles = [4] into %b : {a} -> {b}"
UNPACK = "linalg.unpack %a inner_dims_pos = [0] inner_tiles = [4] into %b : {a} -> {b}"
MATMUL = (
    "linalg.%s indexing_maps = [affine_map<(m, n, k) -> (%s)>, affine_map<(m, n, k) -> (k, n)>, "
    "affine_map<(m, n, k) -> (m, n)>] ins(%%a, %%a : {a}, {a}) outs(%%b : {b}) -> {b}"
)
PAD = "tensor.pad %a low[1] high[0] {{ ^bb0(%i: index): tensor.yield %k : i32 }} : {a} to {b}"
SQUARE = "tensor<2x2xi32>"

# An operation, the types of %a and of %b (which is the result's too), and whether release 22 accepts it.
CASES = [
    ("linalg.add ins(%a, %k : {a}, i32) outs(%b : {b}) -> {b}", SQUARE, SQUARE, True),
    (COPY, "tensor<i32>", SQUARE, True),
    (COPY, "tensor<2xf16>", "tensor<2xbf16>", False),
    (FILL, "f32", "tensor<2xf16>", False),
    (FILL, "tensor<i32>", SQUARE, False),
    (TRANSPOSE, "tensor<2x?xi32>", "tensor<?x2xi32>", True),
    (TRANSPOSE, "tensor<2x?xi32>", SQUARE, False),
    (BROADCAST, "tensor<?xi32>", SQUARE, False),
    (REDUCE + "[0]", SQUARE, "tensor<?xi32>", False),
    (REDUCE + "[1, 0]", SQUARE, "tensor<i32>", False),
    (POOL % "max_unsigned", "tensor<1x2x1xi32>", "tensor<1x1x1xi32>", True),
    (POOL % "max_unsigned", "tensor<1x2x1xf32>", "tensor<1x1x1xf32>", False),
    (POOL % "sum {{strides = dense<0> : tensor<1xi64>}}", "tensor<1x2x1xi32>", "tensor<1x1x1xi32>", False),
    (POOL % "sum {{strides = dense<1> : tensor<1xi32>}}", "tensor<1x2x1xi32>", "tensor<1x1x1xi32>", False),
    (MATMUL % ("matmul", "k, m"), SQUARE, SQUARE, True),
    (MATMUL % ("matmul", "n, k"), SQUARE, SQUARE, False),
    (MATMUL % ("contract", "n, k"), SQUARE, SQUARE, True),
    (MATMUL % ("contract", "m, n"), SQUARE, SQUARE, False),
    (PACK, "tensor<5xi32>", "tensor<2x4xi32>", True),
    (PACK, "tensor<4xi32>", "tensor<2x4xi32>", False),
    (PACK, "tensor<5xi32>", "tensor<2x?xi32>", False),
    (UNPACK, "tensor<2x4xi32>", "tensor<4xi32>", False),
    (UNPACK.replace("[4]", "[%n]"), "tensor<2x?xi32>", "tensor<8xi32>", True),
    (UNPACK.replace("[4]", "[%n]"), "tensor<2x4xi32>", "tensor<8xi32>", False),
    (PAD, "tensor<?xi32>", "tensor<3xi32>", True),
    (PAD, "tensor<2xi32>", "tensor<?xi32>", False),
    ("tensor.collapse_shape %a [[0, 1]] : {a} into {b}", SQUARE, "tensor<?xi32>", False),
    ("tensor.extract_slice %a[1] [2] [1] : {a} to {b}", "tensor<2xi32>", "tensor<2xi32>", False),
    ("bufferization.to_tensor %a : {a} to {b}", "memref<2xi32>", "tensor<?xi32>", False),
    ("bufferization.materialize_in_destination %a in writable %b : ({a}, {b}) -> {b}", SQUARE, SQUARE, False),
]


def program(operation, a, b):
    head = f"func.func @main(%a: {a}, %b: {b}, %k: i32, %w: tensor<2xi32>) -> {b}"
    return f"{head} {{\n  %n = arith.constant 4 : index\n  %r = {operation.format(a=a, b=b)}\n  return %r : {b}\n}}\n"


def run(operation, a, b, *inputs, release=22):
    return tosaref.parse(program(operation, a, b), release=release).run(*inputs, np.int32(7), np.zeros(2, np.int32))[0]


@pytest.mark.parametrize(("operation", "a", "b", "legal"), CASES)
def test_verification_agrees_with_release_22(operation, a, b, legal):
    errors = tosaref.parse(program(operation, a, b), release=22).verify()
    assert [type(error) for error in errors] == ([] if legal else [IllegalError])


def test_mlir_opt_accepts_just_the_legal_cases():
    text = "// -----\n".join(program(*case[:3]).replace("@main", f"@case{n}") for n, case in enumerate(CASES))
    done = subprocess.run([mlir_opt(22), "--split-input-file"], input=text, text=True, capture_output=True, check=False)
    assert [f"@case{n}(" in done.stdout for n in range(len(CASES))] == [case[3] for case in CASES]


def test_a_named_operation_broadcasts_a_scalar():
    square = np.array([[1, 2], [3, 4]], np.int32)
    assert run(*CASES[0][:3], square, square).tolist() == [[8, 9], [10, 11]]


def test_a_copy_between_floats_of_one_width_rounds_to_nearest_even():
    halves, output = np.array([1 + 2**-8, 1 + 3 * 2**-8], np.float16), np.zeros(2, ml_dtypes.bfloat16)
    assert run(COPY, "tensor<2xf16>", "tensor<2xbf16>", halves, output, release=24).tolist() == [1, 1 + 2**-6]


def test_spare_tiles_are_undefined_from_release_22():
    arguments = (PACK, "tensor<?xi32>", "tensor<?x4xi32>", np.ones(1, np.int32), np.zeros((2, 4), np.int32))
    assert run(*arguments, release=21).tolist() == [[1, 7, 7, 7], [7, 7, 7, 7]]
    with pytest.raises(UnpredictableError):
        run(*arguments)


def test_an_empty_slice_is_bounded_along_each_axis():
    types = ("tensor.extract_slice %a[2, 0] [0, 4] [1, 1] : {a} to {b}", "tensor<?x?xi32>", "tensor<0x4xi32>")
    empty = np.zeros((0, 4), np.int32)
    assert run(*types, np.zeros((2, 4), np.int32), empty).shape == (0, 4)
    for shape in ((2, 3), (1, 4)):
        with pytest.raises(UnpredictableError):
            run(*types, np.zeros(shape, np.int32), empty)


def test_a_fill_with_a_vector_element_is_no_cast():
    text = """func.func @f(%v: vector<2xf32>, %m: memref<3xvector<2xf32>>) {
      linalg.fill ins(%v : vector<2xf32>) outs(%m : memref<3xvector<2xf32>>)
      return
    }"""
    assert not any(isinstance(error, IllegalError) for error in tosaref.parse(text, release=22).function.errors)
