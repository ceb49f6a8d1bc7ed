"""Whole float programs. What is permitted comes from the specification's "Operator sequence precision requirement"."""

import re
import subprocess

import numpy as np
import pytest
from tools import mlir_opt

import tosaref

T, ROW = "tensor<1x16x16xf32>", "tensor<1x16x1xf32>"
ATTENTION = f"""
func.func @main(%q: {T}, %k: {T}, %v: {T}) -> {T} {{
  %zero = "tosa.const"() <{{values = dense<0.0> : tensor<1xf32>}}> : () -> tensor<1xf32>
  %shift = "tosa.const"() <{{values = dense<0> : tensor<1xi8>}}> : () -> tensor<1xi8>
  %scores = tosa.matmul %q, %k, %zero, %zero : ({T}, {T}, tensor<1xf32>, tensor<1xf32>) -> {T}
  %top = tosa.reduce_max %scores {{axis = 2 : i32}} : ({T}) -> {ROW}
  %centred = tosa.sub %scores, %top : ({T}, {ROW}) -> {T}
  %raised = tosa.exp %centred : ({T}) -> {T}
  %total = tosa.reduce_sum %raised {{axis = 2 : i32}} : ({T}) -> {ROW}
  %inverse = tosa.reciprocal %total : ({ROW}) -> {ROW}
  %weights = tosa.mul %raised, %inverse, %shift : ({T}, {ROW}, tensor<1xi8>) -> {T}
  %mixed = tosa.matmul %weights, %v, %zero, %zero : ({T}, {T}, tensor<1xf32>, tensor<1xf32>) -> {T}
  %bent = tosa.tanh %mixed : ({T}) -> {T}
  %out = tosa.add %bent, %q : ({T}, {T}) -> {T}
  return %out : {T}
}}
"""
LOWER = "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor"
V = "tensor<4096xf32>"


def normal(count, *shape):
    return list(np.random.default_rng(0).standard_normal((count, *shape), np.float32))


def lowered(passes=LOWER):
    command = [mlir_opt(22), f"--pass-pipeline=builtin.module(func.func({passes}))"]
    return subprocess.run(command, input=ATTENTION, capture_output=True, text=True, check=True).stdout


def judged(before, after, inputs):
    return tosaref.diff(tosaref.parse(before), tosaref.parse(after), inputs)


def narrowed(text, name):
    """The first `name` with its result rounded through f16."""
    detour = r"%wide = \2\n%narrow = arith.truncf %wide : f32 to f16\n\1 = arith.extf %narrow : f16 to f32"
    return re.sub(rf"(%\w+) = ({re.escape(name)} .*)", detour, text, count=1)


@pytest.mark.parametrize("more", ["", ",linalg-fuse-elementwise-ops", ",linalg-generalize-named-ops,canonicalize,cse"])
def test_a_correct_lowering_of_attention_is_ok_and_tight(more):
    report = judged(ATTENTION, lowered(LOWER + more), normal(3, 1, 16, 16))
    assert report.verdict == "ok"
    assert report.details["tight"] > 0.9


@pytest.mark.parametrize(
    ("name", "source"),
    [("arith.subf", "tosa.sub"), ("math.exp", "tosa.exp"), ("arith.mulf", "tosa.mul"), ("math.tanh", "tosa.tanh")],
)
def test_one_operation_at_half_precision_is_named_with_its_counterpart(name, source):
    inputs, after = normal(3, 1, 16, 16), narrowed(lowered(), name)
    [finding] = judged(ATTENTION, after, inputs).findings
    assert (finding.kind, finding.source.name, finding.op) == ("mismatch", source, "linalg.generic")


def multiply_add(last="", result=V):
    return f"""func.func @main(%a: {V}, %b: {V}, %c: {V}) -> {result} {{
      %shift = "tosa.const"() <{{values = dense<0> : tensor<1xi8>}}> : () -> tensor<1xi8>
      %p = tosa.mul %a, %b, %shift : ({V}, {V}, tensor<1xi8>) -> {V}
      %s = tosa.add %p, %c : ({V}, {V}) -> {V}
      %r = {last or "tosa.identity"} %s : ({V}) -> {result}
      return %r : {result}
    }}"""


def fused(last="arith.addf %s, %none"):
    return f"""func.func @main(%a: {V}, %b: {V}, %c: {V}) -> {V} {{
      %none = arith.constant dense<0.0> : {V}
      %s = math.fma %a, %b, %c : {V}
      %r = {last} : {V}
      return %r : {V}
    }}"""


def test_a_fused_multiply_add_is_ok_even_where_the_sum_cancels():
    a, b = normal(2, 4096)
    inputs = [a, b, -(a * b)]
    assert tosaref.parse(fused()).run(*inputs)[0].any()
    assert judged(multiply_add(), fused(), inputs).verdict == "ok"


def test_a_floor_that_flips_inside_the_permitted_error_is_no_mismatch():
    a, b, c = normal(3, 4096)
    c[:100] = -(a * b)[:100]
    before, after = multiply_add("tosa.floor"), fused("math.floor %s")
    assert (tosaref.parse(before).run(a, b, c)[0] != tosaref.parse(after).run(a, b, c)[0]).any()
    assert judged(before, after, [a, b, c]).verdict == "ok"


def test_a_ceiling_for_a_floor_is_a_mismatch():
    assert judged(multiply_add("tosa.floor"), fused("math.ceil %s"), normal(3, 4096)).verdict == "mismatch"


def test_a_fold_to_the_exact_answer_is_ok_where_the_range_is_vague():
    type_ = "tensor<2xf32>"
    head = f"func.func @main(%x: {type_}) -> {type_} {{"
    before = f"""{head}
      %0 = tosa.exp %x : ({type_}) -> {type_}
      %1 = tosa.log %0 : ({type_}) -> {type_}
      return %1 : {type_} }}"""
    assert judged(before, f"{head} return %x : {type_} }}", [np.float32([1e-9, 3e-8])]).verdict == "ok"
