"""Elementwise operators, reductions and casts at their edges, and their meanings in older versions."""

import subprocess

import numpy as np
import pytest
from tools import mlir_opt

import tosaref
from tosaref.ir import IllegalError, UnpredictableError

NAN, INF = np.nan, np.inf
MIN, MAX = -(2**31), 2**31 - 1
DTYPES = {"i1": bool, "i8": "i1", "ui8": "u1", "i16": "i2", "i32": "i4", "i64": "i8", "f32": "f4", "f64": "f8"}
AXIS = "axis = 0 : i32"
IGNORE = "nan_mode = #tosa.nan_mode<IGNORE>"


def source(name, types, result, attributes=""):
    names = [f"%a{n}" for n in range(len(types))]
    return f"""func.func @main({", ".join(f"{n}: {t}" for n, t in zip(names, types))}) -> {result} {{
      %r = "tosa.{name}"({", ".join(names)}) {{{attributes}}} : ({", ".join(types)}) -> {result}
      return %r : {result}
    }}"""


def run(name, types, *operands, attributes="", **options):
    """`types` has the element type of each operand, then that of the result; a single one stands for all."""
    *elements, out = types.split() if " " in types else [types] * (len(operands) + 1)
    arrays = [np.asarray(x, DTYPES[element]) for x, element in zip(operands, elements)]
    size = 1 if name.startswith("reduce") else len(arrays[0])
    tensors = [f"tensor<{len(x)}x{element}>" for x, element in zip(arrays, elements)]
    return tosaref.parse(source(name, tensors, f"tensor<{size}x{out}>", attributes), **options).run(*arrays)[0]


def same(actual, expected):
    np.testing.assert_array_equal(actual, np.array(expected, actual.dtype))


@pytest.mark.parametrize(
    ("name", "types", "operands", "expected"),
    [
        ("intdiv", "i32", ([7, -7, 7, -7, MIN], [2, 2, -2, -2, 3]), [3, -3, -3, 3, -715827882]),
        ("logical_right_shift", "i8", ([-1, -128], [1, 7]), [127, 1]),
        ("negate", "i8", ([-128, 127, 5], [3], [-10]), [121, -128, -12]),
        ("negate", "i16", ([-32768], [0], [0]), [32767]),
        ("maximum", "f32", ([NAN, 1, -INF], [1, NAN, 2]), [NAN, NAN, 2]),
        ("equal", "f32 f32 i1", ([NAN, 0.0], [NAN, -0.0]), [False, True]),
        ("rsqrt", "f32", ([-0.0, 4, -1, INF],), [-INF, 0.5, NAN, 0]),
        ("sigmoid", "f32", ([-INF, 0, INF, NAN],), [0, 0.5, 1, NAN]),
        ("cast", "f32 i8", ([0.5, 1.5, -2.5, 127.5, -INF],), [0, 2, -2, 127, -128]),
        ("cast", "f32 i32", ([2.0**31, -3e9],), [MAX, MIN]),
        ("cast", "f64 i64", ([2.0**63, -INF, 2.0**62],), [2**63 - 1, -(2**63), 2**62]),
        ("cast", "i32 i8", ([300, -129],), [44, 127]),
        ("cast", "i32 i1", ([256, 0],), [True, False]),
        ("cast", "ui8 i32", ([255],), [255]),
    ],
)
def test_edge_values_follow_the_specification(name, types, operands, expected):
    same(run(name, types, *operands), expected)


@pytest.mark.parametrize(("out", "bits"), [("f32", 24), ("bf16", 8)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_cast_from_i64_rounds_once(out, bits, sign):
    tie, above = 2**60 + 2 ** (60 - bits), 2**60 + 2 ** (61 - bits)
    result = run("cast", f"i64 {out}", [sign * (tie + step) for step in (-1, 0, 1)])
    assert result.astype(np.float64).tolist() == [sign * 2**60, sign * 2**60, sign * above]


@pytest.mark.parametrize(
    ("name", "types", "operands", "rule"),
    [
        ("intdiv", "i32", ([1], [0]), "divisor"),
        ("intdiv", "i32", ([MIN], [-1]), "quotient"),
        ("abs", "i32", ([MIN],), "absolute value"),
        ("negate", "i32", ([MIN], [0], [0]), "negated value"),
        ("logical_right_shift", "i8", ([1], [8]), "from 0 to 7"),
        ("pow", "f32", ([-1], [2]), "negative"),
        ("pow", "f32", ([0], [0]), "positive"),
        ("pow", "f32", ([2], [INF]), "finite"),
        ("cast", "f32 i32", ([NAN],), "NaN"),
    ],
)
def test_a_failed_require_is_unpredictable(name, types, operands, rule):
    with pytest.raises(UnpredictableError, match=rule):
        run(name, types, *operands)


def test_only_i8_negates_about_a_zero_point():
    with pytest.raises(IllegalError, match="must be 0 for i16"):
        run("negate", "i16", [1], [1], [0])


def test_a_signalling_nan_is_ignored_like_a_quiet_one():
    x = np.array([0x7F800001, 0x40000000], np.uint32).view(np.float32)
    same(run("maximum", "f32", x, x[::-1], attributes=IGNORE), [2, 2])
    same(run("minimum", "f32", x, x[::-1], attributes=IGNORE), [2, 2])
    same(run("reduce_min", "f32", x, attributes=f"{AXIS}, {IGNORE}"), [2])


@pytest.mark.parametrize("options", [{"allow_unpredictable": True}, {"release": 19}])
def test_a_negative_base_has_its_natural_power(options):
    same(run("pow", "f32", [-2, -2, -INF], [3, 0.5, 0.5], **options), [-8, NAN, INF])


def test_maximum_passes_nan_on_from_version_0_30():
    same(run("maximum", "f32", [NAN, 1], [1, NAN], release=14), [1, NAN])
    same(run("maximum", "f32", [NAN, 1], [1, NAN], release=15), [NAN, NAN])
    same(run("reduce_max", "f32", [9, NAN, 1, 2], attributes=AXIS, release=14), [2])


def test_logical_shifts_went_up_to_31_in_every_width():
    same(run("logical_left_shift", "i8", [-1], [20], release=19), [0])
    same(run("logical_right_shift", "i8", [-1], [20], release=19), [0])


@pytest.mark.parametrize(("release", "most"), [(13, MAX), (15, 255), (16, 511)])
def test_each_version_has_its_own_bound_on_a_rescaled_value(release, most):
    attributes = (
        "input_zp = 0 : i32, output_zp = 0 : i32, multiplier = [1024 : i32], shift = [10 : i32], "
        "scale32 = true, double_round = false, per_channel = false"
    )
    same(run("rescale", "i32", [most], attributes=attributes, release=release), [most])
    with pytest.raises(UnpredictableError):
        beyond = attributes.replace("1024", "1025")
        run("rescale", "i32", [min(most + 1, MAX)], attributes=beyond, release=release)


def test_a_shifted_product_had_the_rules_of_a_scaling():
    same(run("mul", "i32", [7, -7], [3], attributes="shift = 2 : i32", release=14), [5, -5])
    same(run("mul", "i32", [7], [-3], attributes="shift = 2 : i32", release=15), [-5])
    with pytest.raises(UnpredictableError, match="multiplier"):
        run("mul", "i32", [7], [-3], attributes="shift = 2 : i32", release=14)


def test_retired_spellings_keep_their_meaning():
    same(run("div", "i32", [-7], [2]), [-3])
    same(run("int_div", "i32", [-7], [2]), [-3])
    same(run("reduce_prod", "f32", [2, 3], attributes=AXIS), [6])
    same(run("reluN", "i32", [-1, 3, 9], attributes="max_int = 6 : i64, max_fp = 0.0 : f32"), [0, 3, 6])
    info = "quantization_info = #tosa.unary_quant<input_zp = 3, output_zp = -10>"
    same(run("negate", "i8", [5], attributes=info), [-12])


@pytest.mark.parametrize("mode", ["SINGLE_ROUND", "DOUBLE_ROUND"])
def test_apply_scale_agrees_with_its_lowering(mode):
    random, count = np.random.default_rng(0), 4096
    shift = random.integers(mode == "DOUBLE_ROUND", 64, count)
    value = random.integers(MIN, MAX, count) >> np.where(shift, np.maximum(32 - shift, 0), 0)
    operands = value.astype(np.int32), random.integers(MIN + 1, MAX, count).astype(np.int32), shift.astype(np.int8)
    wide, narrow = f"vector<{count}xi32>", f"vector<{count}xi8>"
    text = source("apply_scale", [wide, wide, narrow], wide, f"rounding_mode = #tosa.rounding_mode<{mode}>")
    command = [mlir_opt(22), "--tosa-to-arith=include-apply-rescale=true", "--mlir-print-op-generic"]
    lowered = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert "tosa." not in lowered
    same(tosaref.parse(text).run(*operands)[0], tosaref.parse(lowered).run(*operands)[0])


@pytest.mark.parametrize(("type_", "mode"), [("vector", "DOUBLE_ROUND"), ("tensor", "SINGLE_ROUND")])
def test_an_apply_scale_that_cannot_stand_for_mul_needs_a_shift(type_, mode):
    wide, narrow = f"{type_}<1xi32>", f"{type_}<1xi8>"
    text = source("apply_scale", [wide, wide, narrow], wide, f"rounding_mode = #tosa.rounding_mode<{mode}>")
    with pytest.raises(UnpredictableError, match="shift"):
        tosaref.parse(text).run(np.int32([1]), np.int32([1]), np.int8([0]))


def test_apply_scale_is_undefined_where_its_rounded_product_leaves_64_bits():
    program = tosaref.parse("""func.func @main(%x: i48, %m: i32, %s: i8) -> i32 {
      %y = "tosa.apply_scale"(%x, %m, %s) {double_round = false} : (i48, i32, i8) -> i32
      return %y : i32
    }""")
    same(program.run(np.int64(2**32), np.int32(2**30), np.int8(40))[0], 2**22)
    with pytest.raises(UnpredictableError):
        program.run(np.int64(2**32), np.int32(MAX), np.int8(40))


@pytest.mark.parametrize(("multiplier", "shift", "rule"), [(1, 64, "shift"), (MAX, 2, "must fit i32")])
def test_a_bad_apply_scale_is_a_fault_only_where_it_is_used(multiplier, shift, rule):
    program = tosaref.parse("""func.func @main(%use: i1, %x: i32, %m: i32, %s: i8) -> i32 {
      %y = "tosa.apply_scale"(%x, %m, %s) {double_round = false} : (i32, i32, i8) -> i32
      %r = "arith.select"(%use, %y, %x) : (i1, i32, i32) -> i32
      return %r : i32
    }""")
    operands = np.int32(100), np.int32(multiplier), np.int8(shift)
    same(program.run(np.False_, *operands)[0], 100)
    with pytest.raises(UnpredictableError, match=rule):
        program.run(np.True_, *operands)


def test_mul_is_unpredictable_where_its_rounded_product_leaves_64_bits():
    program = tosaref.parse(source("mul", ["tensor<1xi32>", "tensor<1xi32>", "tensor<1xi8>"], "tensor<1xi32>", ""))
    same(program.run(np.int32([MIN]), np.int32([MIN + 1]), np.int8([63]))[0], [0])
    with pytest.raises(UnpredictableError, match="i64"):
        program.run(np.int32([MIN]), np.int32([MIN]), np.int8([63]))
