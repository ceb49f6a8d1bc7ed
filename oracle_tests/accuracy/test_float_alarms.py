"""Compilations in which a witness can be taken for another operator's, and faults that could hide behind one."""

import ml_dtypes
import numpy as np
import pytest
from command import FIXTURES, reported

import tosaref

HALF = "tensor<4xf16>"


def verdict(signature, before, after, *inputs):
    programs = (tosaref.parse(f"func.func @main{signature} {{\n{body}\n}}") for body in (before, after))
    return tosaref.diff(*programs, list(inputs)).verdict


def zero(element):
    return f'%zero = "tosa.const"() <{{values = dense<0.0> : tensor<1x{element}>}}> : () -> tensor<1x{element}>'


@pytest.mark.parametrize("folder", sorted((FIXTURES / "lookalikes").iterdir()), ids=lambda folder: folder.name)
def test_a_right_compilation_with_a_misleading_witness_is_ok(folder):
    """Each is a generated program, compiled by release 22. Its name says what misleads."""
    inputs = [f"-i{folder}/input_{n}.npy" for n, _ in enumerate(folder.glob("input_*.npy"))]
    status, report = reported("diff", folder / "before.mlir", folder / "after.mlir", *inputs)
    assert (status, report["verdict"]) == (0, "ok")


def test_a_rounded_value_can_be_reshaped_to_a_scalar():
    one, scalar = "tensor<1xf16>", "tensor<f16>"
    before = f"""%none = tosa.const_shape {{values = dense<> : tensor<0xindex>}} : () -> !tosa.shape<0>
    %s = tosa.reduce_sum %x {{axis = 0 : i32}} : ({HALF}) -> {one}
    %out = tosa.reshape %s, %none : ({one}, !tosa.shape<0>) -> {scalar}
    return %out : {scalar}"""
    after = f"%out = arith.constant dense<{{}}> : {scalar}\nreturn %out : {scalar}"
    # Added in order in f16, each 1 is lost; the exact sum is 2050.
    x = np.array([2048, 1, 1, 0], np.float16)
    verdicts = [verdict(f"(%x: {HALF}) -> {scalar}", before, after.format(total), x) for total in (2048.0, 2100.0)]
    assert verdicts == ["ok", "mismatch"]


def test_a_named_product_is_held_to_its_own_rule_after_a_coarse_operator():
    row, column, result = "tensor<4x1x3xbf16>", "tensor<4x3x1xbf16>", "tensor<4x1x1xf32>"
    before = f"""{zero("bf16")}
    %s = tosa.sigmoid %x : ({row}) -> {row}
    %out = tosa.matmul %s, %w, %zero, %zero : ({row}, {column}, tensor<1xbf16>, tensor<1xbf16>) -> {result}
    return %out : {result}"""
    after = f"""%s = tosa.sigmoid %x : ({row}) -> {row}
    %init = arith.constant dense<START> : {result}
    %out = linalg.batch_matmul ins(%s, %w : {row}, {column}) outs(%init : {result}) -> {result}
    return %out : {result}"""
    x, w = np.zeros((4, 1, 3), ml_dtypes.bfloat16), np.ones((4, 3, 1), ml_dtypes.bfloat16)
    signature = f"(%x: {row}, %w: {column}) -> {result}"
    verdicts = [verdict(signature, before, after.replace("START", s), x, w) for s in ("0.0", "0.001")]
    assert verdicts == ["ok", "mismatch"]
