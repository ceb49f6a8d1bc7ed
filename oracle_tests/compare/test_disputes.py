"""Where MLIR's documentation and its passes disagree, a difference is no evidence."""

import re
import subprocess

import numpy as np
import pytest
from tools import mlir_opt

import tosaref
from tosaref.files import parse

GRID = np.arange(12, dtype=np.int32).reshape(3, 4)
LANES = "vector<3xi32>"
PROLOGUE = f"""%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %on = arith.constant dense<true> : vector<3xi1>
  %v = arith.constant dense<[-1, -2, -3]> : {LANES}"""
ACCESSES = {
    "load": "%r = vector.load {place} : {type}, " + LANES,
    "maskedload": "%r = vector.maskedload {place}, %on, %v : {type}, vector<3xi1>, " + f"{LANES} into {LANES}",
    "expandload": "%r = vector.expandload {place}, %on, %v : {type}, vector<3xi1>, " + f"{LANES} into {LANES}",
    "store": "vector.store %v, {place} : {type}, " + LANES,
    "maskedstore": "vector.maskedstore {place}, %on, %v : {type}, vector<3xi1>, " + LANES,
    "compressstore": "vector.compressstore {place}, %on, %v : {type}, vector<3xi1>, " + LANES,
}


def on_grid(body, result=LANES):
    last = "%r" if "%r =" in body else "%v"
    head = f"func.func @main(%m: memref<3x4xi32>, %i: index) -> {result}"
    return parse(f"{head} {{\n  {PROLOGUE}\n  {body}\n  return {last} : {result}\n}}")


def flat(access):
    collapse = "%f = memref.collapse_shape %m [[0, 1]] : memref<3x4xi32> into memref<12xi32>\n"
    return on_grid(collapse + ACCESSES[access].format(place="%f[%i]", type="memref<12xi32>"))


def in_row(access, row="%c0"):
    return on_grid(ACCESSES[access].format(place=f"%m[{row}, %i]", type="memref<3x4xi32>"))


def verdict(before, after, index):
    return tosaref.diff(before, after, inputs=[GRID, np.int64(index)]).verdict


@pytest.mark.parametrize("access", ACCESSES)
def test_an_access_past_its_row_is_a_fault_only_if_its_address_is_wrong_too(access):
    assert verdict(flat(access), in_row(access), 1) == "ok"
    assert verdict(flat(access), in_row(access), 3) == "inconclusive"
    assert verdict(flat(access), in_row(access), 9) == "inconclusive"
    assert verdict(flat(access), in_row(access, "%c1"), 3) == "undefined-behavior"
    assert verdict(flat(access), in_row(access, "%c1"), 9) == "undefined-behavior"


def test_a_row_does_not_go_on_across_a_gap():
    part = "memref<3x2xi32, strided<[4, 1]>>"
    view = f"%s = memref.subview %m[0, 0] [3, 2] [1, 1] : memref<3x4xi32> to {part}\n"
    after = on_grid(view + ACCESSES["store"].format(place="%s[%c0, %i]", type=part))
    assert verdict(flat("store"), after, 0) == "undefined-behavior"


def test_inputs_that_agree_do_not_outweigh_a_disputed_difference():
    report = tosaref.diff(flat("store"), in_row("store"), runs=100)
    assert (report.verdict, report.findings[0].cause) == ("inconclusive", "disputed")


def test_a_gather_that_leaves_its_row_accuses_no_compiler():
    gather = on_grid(f"""%o = arith.constant dense<[0, 1, 2]> : {LANES}
  %r = vector.gather %m[%c0, %i] [%o], %on, %v : memref<3x4xi32>, {LANES}, vector<3xi1>, {LANES} into {LANES}""")
    assert verdict(gather, in_row("maskedload"), 3) == "inconclusive"
    assert verdict(gather, in_row("maskedload", "%c1"), 3) == "inconclusive"
    assert verdict(gather, in_row("maskedload", "%c1"), 1) == "mismatch"


def test_a_load_with_lanes_out_of_bounds_excuses_undefined_behaviour_but_no_wrong_value():
    load = f"%l = vector.load %m[%c1, %i] : memref<3x4xi32>, {LANES}\n%r = vector.extract %l[0] : i32 from {LANES}"
    scalar = "%r = memref.load %m[{}, %i] : memref<3x4xi32>"
    before, right, wrong = (on_grid(body, "i32") for body in (load, scalar.format("%c1"), scalar.format("%c0")))
    assert [verdict(before, right, index) for index in (3, 4)] == ["ok", "inconclusive"]
    assert verdict(before, wrong, 3) == "mismatch"


def indexing(body):
    return parse(f"func.func @main(%x: i8) -> index {{\n%i = arith.index_castui %x : i8 to index\n{body}\n}}")


@pytest.mark.parametrize(("basis", "expected"), [("4, 8", "ok"), ("5, 8", "mismatch"), ("8", "mismatch")])
def test_a_pass_may_assume_the_outer_bound_of_a_linearized_index(basis, expected):
    before = indexing(f"%r = affine.linearize_index [%i, %i] by ({basis}) : index\nreturn %r : index")
    after = indexing("%r = affine.apply affine_map<(d0) -> ((d0 mod 4) * 9)>(%i)\nreturn %r : index")
    assert tosaref.diff(before, after).verdict == expected


@pytest.mark.parametrize("basis", ["4, 256", "256, 4"])
def test_a_disjoint_bound_may_be_assumed_in_other_uses_of_the_index(basis):
    before = indexing(f"%r = affine.linearize_index disjoint [%i, %i] by ({basis}) : index\nreturn %i : index")
    after = indexing("%r = affine.apply affine_map<(d0) -> (d0 mod 4)>(%i)\nreturn %r : index")
    assert tosaref.diff(before, after).verdict == "ok"


@pytest.mark.parametrize(("steps", "expected"), [(1, "inconclusive"), (2, "ok")])
def test_the_accumulator_of_a_scan_of_one_step_is_open(steps, expected):
    row, one = f"tensor<{steps}xi32>", "tensor<i32>"
    scan = f"""%o, %r = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : {row}) outs(%x, %a : {row}, {one}) {{
    ^bb0(%p: i32, %q: i32):
      iree_linalg_ext.yield %q : i32
    }} -> {row}, {one}"""
    last = f"%r = tensor.extract_slice %x[{steps - 1}] [1] [1] : {row} to {one}"
    before, after = (
        parse(f"func.func @main(%x: {row}, %a: {one}) -> {one} {{\n{body}\nreturn %r : {one}\n}}")
        for body in (scan, last)
    )
    assert tosaref.diff(before, after, runs=8).verdict == expected


def test_a_constant_past_its_outer_bound_is_seen_in_every_run():
    before = indexing("""%c = arith.constant 9 : index
  %r = affine.linearize_index [%c, %c] by (4, 16) : index
  return %r : index""")
    assert tosaref.diff(before, indexing("return %i : index")).verdict != "mismatch"


IMAGE, FILTER, OUT = "tensor<1x4x4x2xf32>", "tensor<1x3x3x2xf32>", "tensor<1x2x2x1xf32>"
CONVOLUTION = f"""func.func @main(%x: {IMAGE}, %w: {FILTER}, %o: {OUT}) -> {OUT} {{
  %r = linalg.conv_2d_nhwc_fhwc ins(%x, %w : {IMAGE}, {FILTER}) outs(%o : {OUT}) -> {OUT}
  return %r : {OUT}
}}
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: !transform.any_op {{transform.readonly}}) {{
    %0 = transform.structured.match ops{{["linalg.conv_2d_nhwc_fhwc"]}} in %root
      : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.winograd_conv2d %0 {{fmr = 0 : i32}} : (!transform.any_op) -> !transform.any_op
    transform.yield
  }}
}}"""


def test_winograds_rounding_is_no_fault_but_a_gross_error_is():
    options = {"opt": mlir_opt(22), "pipeline": "--transform-interpreter"}
    assert tosaref.diff(parse(CONVOLUTION), **options, runs=12).verdict == "inconclusive"
    command = [mlir_opt(22), "--transform-interpreter"]
    compiled = subprocess.run(command, input=CONVOLUTION, capture_output=True, text=True, check=True).stdout
    wrong = re.sub(r"return (%\w+) : (.*)", r"%n = arith.negf \1 : \2\nreturn %n : \2", compiled)
    assert tosaref.diff(parse(CONVOLUTION), parse(wrong)).verdict == "mismatch"


def scattering(index, size, operation="addi"):
    """Adds a 2x2 argument into a vector."""
    maps = f"[affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ({index})>]"
    return parse(f"""func.func @main(%a: tensor<2x2xi32>, %init: tensor<{size}xi32>) -> tensor<{size}xi32> {{
  %0 = linalg.generic {{indexing_maps = {maps}, iterator_types = ["reduction", "reduction"]}}
      ins(%a : tensor<2x2xi32>) outs(%init : tensor<{size}xi32>) {{
  ^bb0(%in: i32, %out: i32):
    %s = arith.{operation} %out, %in : i32
    linalg.yield %s : i32
  }} -> tensor<{size}xi32>
  return %0 : tensor<{size}xi32>
}}""")


@pytest.mark.parametrize(
    ("index", "size", "expected"),
    [
        ("i + j", "3", "mismatch"),
        ("i * 2 + j", "4", "mismatch"),
        ("0", "1", "mismatch"),
        ("(i + j) floordiv 2", "2", "mismatch"),
        ("i + j", "4", "inconclusive"),
        ("i * 2", "3", "inconclusive"),
        ("1", "2", "inconclusive"),
        ("i, i", "2x2", "inconclusive"),
    ],
)
def test_a_generic_accuses_a_compiler_only_if_it_writes_its_whole_output(index, size, expected):
    source = scattering(index, size)
    assert tosaref.diff(source, scattering(index, size, "subi"), runs=4).verdict == expected
    assert tosaref.diff(source, source, runs=4).verdict == "ok"


def test_a_pass_may_take_a_diagonal_for_the_whole_output():
    text = scattering("i, i", "2x2").source.text.replace("reduction", "parallel").replace("(i, j)>, a", "(j, i)>, a")
    report = tosaref.diff(parse(text), opt=mlir_opt(22), pipeline="linalg-fold-unit-extent-dims", runs=4)
    assert (report.verdict, report.findings[0].cause) == ("inconclusive", "disputed")
