"""The tensor, memref and bufferization dialects. Expected values follow from MLIR's dialect documentation."""

import subprocess

import numpy as np
import pytest
from tools import mlir_opt

import tosaref
from tosaref.ir import UnpredictableError, UnsupportedError

X = np.arange(6, dtype=np.int32).reshape(2, 3)
T, M = "tensor<2x3xi32>", "memref<2x3xi32>"
VIEW = "memref<2xi32, strided<[3], offset: ?>>"
BUFFER = f"%m = bufferization.to_buffer %x : {T} to {M}\n"
ALL = (13, 14, 15, 16, 19, 22)


def function(body, result):
    return f"func.func @main(%x: {T}, %i: index, %v: i32) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


def run(text, index=1):
    return tosaref.parse(text).run(X, np.int64(index), np.int32(9))[0].tolist()


CASES = {
    "column": (
        f"%r = tensor.extract_slice %x[0, %i] [2, 1] [1, 1] : {T} to tensor<2xi32>",
        "tensor<2xi32>", [1, 4], ALL,
    ),
    "insert_strided": (
        "%s = tensor.from_elements %v, %v : tensor<2xi32>\n"
        f"%r = tensor.insert_slice %s into %x[%i, 0] [1, 2] [1, 2] : tensor<2xi32> into {T}",
        T, [[0, 1, 2], [9, 4, 9]], ALL,
    ),
    "pad": (
        "%r = tensor.pad %x low[0, %i] high[0, 0] { ^bb0(%a: index, %b: index):\n"
        f"%e = tensor.extract %x[%a, %i] : {T}\n tensor.yield %e : i32 }} : {T} to tensor<2x?xi32>",
        "tensor<2x?xi32>", [[1, 0, 1, 2], [4, 3, 4, 5]], ALL[1:],
    ),
    "expand_without_output_shape": (
        f"%c = tensor.cast %x : {T} to tensor<?x?xi32>\n"
        "%d = tensor.collapse_shape %c [[0, 1]] : tensor<?x?xi32> into tensor<?xi32>\n"
        "%r = tensor.expand_shape %d [[0, 1]] : tensor<?xi32> into tensor<?x2xi32>",
        "tensor<?x2xi32>", [[0, 1], [2, 3], [4, 5]], (14, 15, 16),
    ),
    "store_through_view": (
        f"{BUFFER}%s = memref.subview %m[0, %i] [2, 1] [1, 1] : {M} to {VIEW}\n"
        f"memref.store %v, %s[%i] : {VIEW}\n%r = bufferization.to_tensor %m : {M} to {T}",
        T, [[0, 1, 2], [3, 9, 5]], (22,),
    ),
    "transpose": (
        f"%m = bufferization.to_memref %x : {M}\n"
        f"%t = memref.transpose %m (a, b) -> (b, a) : {M} to memref<3x2xi32, strided<[1, 3]>>\n"
        "%r = bufferization.to_tensor %t : memref<3x2xi32, strided<[1, 3]>>",
        "tensor<3x2xi32>", [[0, 3], [1, 4], [2, 5]], (19,),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_custom_syntax_gives_the_documented_result(name):
    body, result, expected, _ = CASES[name]
    assert run(function(body, result)) == expected


@pytest.mark.parametrize(("name", "release"), [(name, n) for name, case in CASES.items() for n in case[3]])
def test_generic_form_of_each_release_gives_the_same_result(name, release):
    body, result, expected, _ = CASES[name]
    text = function(body, result).removeprefix("func." if release < 15 else "")
    command = [mlir_opt(release), "--mlir-print-op-generic"]
    assert run(subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout) == expected


@pytest.mark.parametrize(
    ("body", "index", "message"),
    [
        (f"%r = tensor.extract %x[%i, %i] : {T}", -1, "out of bounds"),
        (f"{BUFFER}%r = memref.load %m[%i, %i] : {M}", 2, "out of bounds"),
        (f"%e = tensor.empty() : {T}\n%r = tensor.extract %e[%i, %i] : {T}", 1, "uninitialised"),
        (f"%m = memref.alloc() : {M}\n%r = memref.load %m[%i, %i] : {M}", 1, "uninitialised"),
        (f"%m = memref.alloc() : {M}\nmemref.dealloc %m : {M}\n%r = memref.load %m[%i, %i] : {M}", 1, "freed"),
    ],
)
def test_undefined_access_is_reported(body, index, message):
    with pytest.raises(UnpredictableError, match=message):
        run(function(body, "i32"), index)


def test_subview_whose_type_has_the_wrong_stride_is_illegal():
    body = f"{BUFFER}%r = memref.subview %m[0, 0] [2, 1] [1, 1] : {M} to memref<2xi32>"
    assert "layout" in str(tosaref.parse(function(body, "memref<2xi32>")).verify()[0])


def test_argument_is_laid_out_as_its_type_says():
    column_major = "memref<2x3xi32, affine_map<(a, b) -> (a + b * 2)>>"
    row = "memref<3xi32, strided<[2], offset: 1>>"
    body = f"%r = memref.subview %x[1, 0] [1, 3] [1, 1] : {column_major} to {row}"
    assert run(function(body, row).replace(T, column_major)) == [3, 4, 5]


def test_a_reshape_to_a_vast_rank_is_refused_before_its_sizes_are_multiplied():
    program = tosaref.parse("""func.func @f(%x: tensor<*xf32>, %shape: tensor<?xindex>) -> tensor<*xf32> {
      %0 = tensor.reshape %x(%shape) : (tensor<*xf32>, tensor<?xindex>) -> tensor<*xf32>
      return %0 : tensor<*xf32>
    }""")
    with pytest.raises(UnsupportedError, match="1,000 dimensions"):
        program.function.run([np.ones(1, np.float32), np.full(1000, 7)])
