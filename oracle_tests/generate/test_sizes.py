"""Generated sizes and indices fit each other, reach the compiler's tiles, and keep to what a user states."""

from itertools import islice

import numpy as np
import pytest

import tosaref
from tosaref.compare.trial import Trial
from tosaref.generate.inputs import Inputs
from tosaref.generate.preconditions import Preconditions
from tosaref.ir import Error

PASTE = """func.func @f(%t: tensor<?x?xi32>, %y: index, %x: index, %h: index, %w: index, %p: tensor<?x?xi32>)
    -> tensor<?x?xi32> {
  %r = tensor.insert_slice %p into %t[%y, %x] [%h, %w] [2, 2] : tensor<?x?xi32> into tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}"""
EXPAND = """func.func @f(%t: tensor<?x?xi32>, %a: index, %b: index) -> tensor<?x?x4x5xi32> {
  %r = tensor.expand_shape %t [[0], [1, 2, 3]] output_shape [%a, %b, 4, 5] : tensor<?x?xi32> into tensor<?x?x4x5xi32>
  return %r : tensor<?x?x4x5xi32>
}"""
MATMUL = """func.func @f(%a: tensor<?x?xi32>, %b: tensor<?x?xi32>, %c: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xi32>, tensor<?x?xi32>) outs(%c : tensor<?x?xi32>) -> tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}"""
FILL = """func.func @f(%m: memref<?xi32>, %low: index, %high: index, %step: index, %v: i32) {
  scf.for %i = %low to %high step %step { memref.store %v, %m[%i] : memref<?xi32> }
  return
}"""
CAST = """func.func @f(%x: tensor<?xi32>, %w: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<41xi32> {
  %r = linalg.conv_1d ins(%x, %w : tensor<?xi32>, tensor<?xi32>) outs(%y : tensor<?xi32>) -> tensor<?xi32>
  %c = tensor.cast %r : tensor<?xi32> to tensor<41xi32>
  return %c : tensor<41xi32>
}"""
VIEW = """func.func @f(%m: memref<?xi8>, %at: index) {
  %v = memref.view %m[%at][] : memref<?xi8> to memref<30x7xi32>
  return
}"""


def identity(type_):
    return tosaref.parse(f"func.func @f(%x: {type_}) -> {type_} {{ return %x : {type_} }}")


def fitting(text):
    function = tosaref.parse(text).function
    stream, found = Inputs(function, 0), []
    for inputs in islice(stream, 64):
        try:
            function.run(inputs)
            found.append(inputs)
        except Error:
            stream.refused()
    return found


@pytest.mark.parametrize(
    ("text", "telling"),
    [
        (PASTE, lambda t, y, x, h, w, p: 0 < y != x > 0 and 1 < h != w > 1),
        (EXPAND, lambda t, a, b: 1 < a != b > 1),
        (MATMUL, lambda a, b, c: len({*a.shape, *b.shape} - {0, 1}) == 3),
        (FILL, lambda m, low, high, step, v: low > 0 and step > 1 and len(range(low, high, step)) > 1),
        (CAST, lambda x, w, y: w.size > 1),
        (VIEW, lambda m, at: at > 0),
    ],
    ids=["slice", "reshape", "matmul", "loop", "late cast", "view"],
)
def test_most_sets_fit_and_some_are_far_from_trivial(text, telling):
    found = fitting(text)
    assert len(found) > 32
    assert any(telling(*inputs) for inputs in found)


def test_sizes_lie_around_the_compiled_functions_constants_and_include_zero():
    after = "func.func @f(%x: tensor<?xi8>) -> tensor<?xi8> { %k = arith.constant 48 : index\n"
    after += "return %x : tensor<?xi8> }"
    stream = Inputs(identity("tensor<?xi8>").function, 0, after=tosaref.parse(after).function)
    assert {0, 47, 48, 49, 96, 97} <= {x.size for (x,) in islice(stream, 40)}


@pytest.mark.parametrize(("element", "low", "high"), [("i32", -7, 300), ("f16", 0.1, 0.3), ("bf16", -0.3, 0.7)])
def test_generated_inputs_keep_to_stated_sizes_and_ranges(element, low, high):
    stated = Preconditions.of({"x": (77, None)}, {0: (low, high)})
    drawn = [x for (x,) in islice(Inputs(identity(f"tensor<?x?x{element}>").function, 0, stated=stated), 40)]
    assert {len(x) for x in drawn} == {77}
    assert len({x.shape for x in drawn}) > 1
    assert all(((low <= x.astype(np.float64)) & (x.astype(np.float64) <= high)).all() for x in drawn)


def test_a_failing_input_is_shrunk_within_what_was_stated():
    type_ = "tensor<?xf32>"
    negated = f"func.func @f(%x: {type_}) -> {type_} {{ %r = arith.negf %x : {type_}\n return %r : {type_} }}"
    report = tosaref.diff(identity("tensor<?xf32>"), tosaref.parse(negated), shape={"x": [5]}, range={"x": (2.5, 2.75)})
    values = report.details["failing_input"]["arguments"][0]["values"]
    assert len(values) == 5
    assert all(2.5 <= value <= 2.75 for value in values)


@pytest.mark.parametrize(
    "options",
    [{"shape": ["x=2x2"]}, {"shape": ["y=2"]}, {"shape": ["x=two"]}, {"range": ["x=9:5"]}, {"range": ["x=200:300"]}],
)
def test_a_statement_that_cannot_hold_is_a_usage_error(options):
    program = identity("tensor<?xi8>")
    assert tosaref.diff(program, program, **options).status == 2


def test_statements_are_recorded_as_flags():
    assert Trial.of(shape={"x": (2, None)}, range={1: (-1, 0.5)}).flags == ["--shape=x=2x?", "--range=1=-1:0.5"]


def counting(type_, low, narrow=None):
    """Counts from 0 to the lesser of %n and 8, or from %n to 8. The bounds may be truncated first."""
    cast = "arith.index_cast" if type_ == "index" else "arith.trunci"
    bounds = f"%a = {cast} {low} : {type_} to {narrow}\n%b = {cast} %end : {type_} to {narrow}" if narrow else ""
    first, last = ("%a", "%b") if narrow else (low, "%end")
    return tosaref.parse(f"""func.func @f(%n: {type_}) -> i8 {{
      %zero = arith.constant 0 : {type_}
      %eight = arith.constant 8 : {type_}
      %step = arith.constant 1 : {narrow or type_}
      %one = arith.constant 1 : i8
      %end = {"arith.minsi %n, %eight" if low == "%zero" else "arith.maxsi %zero, %eight"} : {type_}
      {bounds}
      %r = scf.for %i = {first} to {last} step %step iter_args(%sum = %one) -> i8 : {narrow or type_} {{
        %next = arith.addi %sum, %one : i8
        scf.yield %next : i8
      }}
      return %r : i8
    }}""")


@pytest.mark.parametrize(("type_", "narrow"), [("i64", "i32"), ("index", "i32"), ("i32", "i16")])
@pytest.mark.parametrize("low", ["%zero", "%n"])
def test_an_empty_loop_gets_a_bound_that_is_small_once_it_is_truncated(type_, narrow, low):
    before, after = (counting(type_, low, each).function for each in (None, narrow))
    span = 2 ** int(narrow[1:])
    bounds = [int(n) for (n,) in islice(Inputs(before, 0, after=after), 24)]
    assert any((n < 0) == (low == "%zero") and abs(n) > span // 2 and 1 < n % span < 8 for n in bounds)
