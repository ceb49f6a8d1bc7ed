"""Faults of reductions that random values hide are found within the first few input sets."""

import numpy as np
import pytest
from command import said, written


def maximum(kept):
    return f"""func.func @main(%x: tensor<4097xi32>) -> tensor<1xi32> {{
      %start = tosa.const_shape {{values = dense<{kept.start}> : tensor<1xindex>}} : () -> !tosa.shape<1>
      %size = tosa.const_shape {{values = dense<{len(kept)}> : tensor<1xindex>}} : () -> !tosa.shape<1>
      %s = tosa.slice %x, %start, %size : (tensor<4097xi32>, !tosa.shape<1>, !tosa.shape<1>) -> tensor<{len(kept)}xi32>
      %r = tosa.reduce_max %s {{axis = 0 : i32}} : (tensor<{len(kept)}xi32>) -> tensor<1xi32>
      return %r : tensor<1xi32>
    }}"""


def product(total, length, weights=None):
    """A row times a matrix, summed in the type `total` and given in 32 bits."""
    a, b, c = f"tensor<1x{length}xi8>", f"tensor<{length}x2xi8>", f"tensor<1x2x{total}>"
    result = "tensor<1x2xi32>"
    return f"""func.func @main(%a: {a}{"" if weights else f", %b: {b}"}) -> {result} {{
      {f"%b = arith.constant dense<{weights}> : {b}" if weights else ""}
      %z = arith.constant dense<0> : {c}
      %s = linalg.matmul ins(%a, %b : {a}, {b}) outs(%z : {c}) -> {c}
      {f"return %s : {result}" if total == "i32" else f"%r = arith.extsi %s : {c} to {result} return %r : {result}"}
    }}"""


def status(folder, before, after, runs):
    return said("diff", *written(folder, before=before, after=after), f"--runs={runs}")[0]


@pytest.mark.parametrize("kept", [range(4096), range(1, 4097)])
def test_an_element_left_out_of_a_maximum_is_found(tmp_path, kept):
    assert status(tmp_path, maximum(range(4097)), maximum(kept), 12) == 1


@pytest.mark.parametrize("seed", range(3))
def test_an_accumulator_too_narrow_for_constant_weights_is_found_at_once(tmp_path, seed):
    weights = np.random.default_rng(seed).choice([-3, 3], (96, 2)).tolist()
    assert status(tmp_path, product("i32", 96, weights), product("i16", 96, weights), 2) == 1


def test_an_accumulator_too_narrow_for_two_arguments_is_found(tmp_path):
    assert status(tmp_path, product("i32", 1024), product("i24", 1024), 8) == 1


def test_a_right_compilation_passes_the_aimed_inputs(tmp_path):
    weights = np.random.default_rng(0).choice([-2, 2], (96, 2)).tolist()
    assert status(tmp_path, product("i32", 96, weights), product("i16", 96, weights), 120) == 0
