"""The expected verdicts come from the tables of floating-point behaviour in TOSA 1.0.2, and its rule on flushing."""

import ml_dtypes
import numpy as np
import pytest
from test_accuracy import chain, stepped, verdict

import tosaref
from tosaref.compare.device_outputs import check_outputs
from tosaref.dialects.tosa.accuracy import ulps
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import same_shape
from tosaref.dialects.tosa.signatures import FLOATS
from tosaref.ir import Approximate

ONE, TWO, TINY = "tensor<1xf32>", "tensor<2xf32>", 2.0**-140


@pytest.mark.parametrize(("name", "result"), [("cos", 1), ("exp", 1), ("sigmoid", 0.5), ("tanh", 0), ("sin", 0)])
def test_the_result_for_zero_is_exact_but_not_that_for_its_neighbours(name, result):
    assert verdict(chain(ONE, name), [[0.0]], stepped(result, 1)) == "mismatch"
    assert verdict(chain(ONE, name), [[TINY]], stepped(result, 1)) == "ok"


def test_a_range_that_ends_at_zero_keeps_the_error_of_its_inside():
    assert verdict(chain(ONE, "sin", "abs", "cos"), [[TINY]], stepped(1, -100)) == "ok"


@pytest.mark.parametrize(
    ("names", "x", "result"),
    [
        ("abs", -0.0, 0.0),
        ("ceil", -0.0, -0.0),
        ("floor", -0.0, -0.0),
        ("sin", -0.0, -0.0),
        ("tanh", -0.0, -0.0),
        ("cast", -0.0, -0.0),
        ("exp", -np.inf, 0.0),
        ("rsqrt", np.inf, 0.0),
        ("reciprocal", -np.inf, -0.0),
        ("identity floor identity", -0.0, -0.0),
        ("reciprocal reciprocal", -0.0, -0.0),
    ],
)
def test_the_tables_fix_the_sign_of_a_zero(names, x, result):
    verdicts = [verdict(chain(ONE, *names.split()), [[x]], np.float32([zero])) for zero in (result, -result)]
    assert verdicts == ["ok", "mismatch"]


@pytest.mark.parametrize(("names", "x"), [("ceil", -0.5), ("sub", 1), ("sub floor", 1), ("exp", -1000)])
def test_elsewhere_a_zero_has_either_sign(names, x):
    assert {verdict(chain(ONE, *names.split()), [[x]], np.float32([zero])) for zero in (0.0, -0.0)} == {"ok"}


@pytest.mark.parametrize(("name", "x", "kept"), [("abs", TINY, TINY), ("ceil", TINY, 1), ("exp", -97, np.exp(-97))])
def test_all_subnormals_are_flushed_or_none(name, x, kept):
    results = ([kept, kept], [0, 0], [0, kept])
    assert [verdict(chain(TWO, name), [[x, x]], np.float32(each)) for each in results] == ["ok", "ok", "mismatch"]


def test_a_subnormal_that_is_only_moved_may_stand_beside_a_flushed_one():
    text = f"""func.func @main(%x: {ONE}) -> {TWO} {{
      %0 = tosa.abs %x : ({ONE}) -> {ONE}
      %1 = tosa.concat %0, %x {{axis = 0 : i32}} : ({ONE}, {ONE}) -> {TWO}
      return %1 : {TWO} }}"""
    assert verdict(text, [[TINY]], np.float32([0, TINY])) == "ok"


@pytest.mark.parametrize(
    ("name", "x", "y", "expected"),
    [
        ("add", 0.5, 0.5, "mismatch"),
        ("sub", 1.5, 0.5, "mismatch"),
        ("add", 1, -(2.0**-80), "ok"),
        ("sub", 1, 2.0**-80, "ok"),
    ],
)
def test_a_sum_that_the_type_holds_is_not_rounded(name, x, y, expected):
    """At a higher precision, what lies just below 1 has the floor 0."""
    text = f"""func.func @main(%x: {ONE}, %y: {ONE}) -> {ONE} {{
      %0 = tosa.{name} %x, %y : ({ONE}, {ONE}) -> {ONE}
      %1 = tosa.floor %0 : ({ONE}) -> {ONE}
      return %1 : {ONE} }}"""
    assert verdict(text, [[x], [y]], np.float32([0])) == expected


@pytest.mark.parametrize(("names", "x"), [("sub", 1), ("tanh", 0), ("erf", 0)])
def test_an_exact_zero_is_not_below_zero(names, x):
    assert verdict(chain(ONE, names, "floor"), [[x]], np.float32([-1])) == "mismatch"


def summed(size, element):
    return f"""func.func @main(%x: tensor<{size}x{element}>) -> tensor<1x{element}> {{
      %0 = "tosa.reduce_sum"(%x) {{axis = 0 : i32}} : (tensor<{size}x{element}>) -> tensor<1x{element}>
      return %0 : tensor<1x{element}> }}"""


@pytest.mark.parametrize(("total", "release", "expected"), [(508, 22, "ok"), (256, 22, "mismatch"), (256, 19, "ok")])
def test_bf16_is_summed_in_f32_since_version_1_0(total, release, expected):
    ones, actual = np.ones(512, ml_dtypes.bfloat16), np.array([total], ml_dtypes.bfloat16)
    assert verdict(summed(512, "bf16"), [ones], actual, release=release) == expected


def test_an_element_with_no_bound_is_not_checked_tightly():
    function = tosaref.parse(summed(2, "f16")).function
    report = check_outputs(function, [np.float16([60000, -60000])], [np.float16([7])])
    assert (report.verdict, report.details["tight"]) == ("ok", 0)


def test_an_operator_that_computes_cannot_be_declared_without_a_form():
    with pytest.raises(TypeError, match="must have a Form"):
        operator("tosa.sqrt", "T -> T", FLOATS, same_shape, effect=Approximate(ulps(1)))(lambda x: x)
