"""Small floats, calls into libm, complex numbers and wide integers. Expected values are worked out from the formats."""

import pytest
from command import said, written


def status(folder, source, compiled):
    before, after = written(folder, before=source, after=compiled)
    return said("diff", before, after)


def function(arguments, result, body):
    return f"func.func @f({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}\n"


@pytest.mark.parametrize(
    ("value", "mode", "type_", "width", "bits"),
    [
        ("100.0", "", "f4E2M1FN", 4, 7),
        ("-2.5", "", "f4E2M1FN", 4, 12),
        ("-2.1", "downward", "f4E2M1FN", 4, 13),
        ("100.0", "upward", "f6E3M2FN", 6, 31),
        ("-1.0", "", "f6E2M3FN", 6, 40),
        ("1000.0", "", "f8E4M3FNUZ", 8, 128),
        ("-0.0", "", "f8E5M2FNUZ", 8, 0),
        ("-1.0e-9", "downward", "f8E4M3B11FNUZ", 8, 129),
        ("1000.0", "", "f8E4M3", 8, 120),
        ("1000.0", "toward_zero", "f8E3M4", 8, 111),
        ("1.75", "", "f8E8M0FNU", 8, 128),
        ("1.75", "toward_zero", "f8E8M0FNU", 8, 127),
        ("0.0", "", "f8E8M0FNU", 8, 0),
    ],
)
def test_narrowing_gives_the_bits_of_the_format(tmp_path, value, mode, type_, width, bits):
    body = f"""%x = arith.constant {value} : f32
        %y = arith.truncf %x {mode} : f32 to {type_}
        %r = arith.bitcast %y : {type_} to i{width}"""
    expected = function("", f"i{width}", f"%r = arith.constant {bits} : i{width}")
    assert status(tmp_path, function("", f"i{width}", body), expected)[0] == 0


@pytest.mark.parametrize(("operation", "expected"), [("mulf", 0), ("divf", 1)])
def test_a_scaling_extension_multiplies(tmp_path, operation, expected):
    arguments = "%x: f4E2M1FN, %s: f8E8M0FNU"
    source = function(arguments, "f32", "%r = arith.scaling_extf %x, %s : f4E2M1FN, f8E8M0FNU to f32")
    body = f"""%a = arith.extf %x : f4E2M1FN to f32
        %b = arith.extf %s : f8E8M0FNU to f32
        %r = arith.{operation} %a, %b : f32"""
    assert status(tmp_path, source, function(arguments, "f32", body))[0] == expected


@pytest.mark.parametrize(("callee", "expected"), [("expf", 0), ("__ocml_exp_f32", 0), ("exp2f", 1)])
def test_a_call_into_libm_is_the_operation(tmp_path, callee, expected):
    call = function("%x: f32", "f32", f"%r = call @{callee}(%x) : (f32) -> f32")
    source = function("%x: f32", "f32", "%r = math.exp %x : f32")
    assert status(tmp_path, source, f"func.func private @{callee}(f32) -> f32\n{call}")[0] == expected


@pytest.mark.parametrize(("combine", "expected"), [("subf", 0), ("addf", 1)])
@pytest.mark.parametrize("part", ["f32", "f64"])
def test_a_complex_product_is_judged_by_its_parts(tmp_path, part, combine, expected):
    c = f"complex<{part}>"
    body = f"""%a = complex.re %z : {c}
        %b = complex.im %z : {c}
        %aa = arith.mulf %a, %a : {part}
        %bb = arith.mulf %b, %b : {part}
        %ab = arith.mulf %a, %b : {part}
        %re = arith.{combine} %aa, %bb : {part}
        %im = arith.addf %ab, %ab : {part}
        %r = complex.create %re, %im : {c}"""
    source = function(f"%z: {c}", c, f"%r = complex.mul %z, %z : {c}")
    assert status(tmp_path, source, function(f"%z: {c}", c, body))[0] == expected


def test_a_matrix_product_takes_complex_constants(tmp_path):
    t = "tensor<2x2xcomplex<f32>>"
    body = f"""%a = arith.constant dense<(1.0, 2.0)> : {t}
        %r = linalg.matmul ins(%a, %a : {t}, {t}) outs(%a : {t}) -> {t}"""
    product = function("", t, f"%r = arith.constant dense<(-5.0, 10.0)> : {t}")
    assert status(tmp_path, function("", t, body), product)[0] == 0


@pytest.mark.parametrize(
    ("operation", "a", "b", "expected"),
    [
        ("muli", 2**70 + 1, 2**70 + 1, 2**71 + 1),
        ("remsi", -(2**100) - 3, 2**90, -3),
        ("divui", -1, 2**64, 2**64 - 1),
        ("shrui", -1, 120, 255),
        ("xori", 2**100, -1, -(2**100) - 1),
        ("maxui", 1, -1, -1),
    ],
)
def test_wide_integers_wrap_at_their_width(tmp_path, operation, a, b, expected):
    body = f"%a = arith.constant {a} : i128\n%b = arith.constant {b} : i128\n%r = arith.{operation} %a, %b : i128"
    folded = function("", "i128", f"%r = arith.constant {expected} : i128")
    assert status(tmp_path, function("", "i128", body), folded)[0] == 0


@pytest.mark.parametrize(("type_", "narrow"), [("i128", "i64"), ("vector<2xi200>", "vector<2xi64>")])
def test_generated_wide_integers_use_their_high_bits(tmp_path, type_, narrow):
    body = f"%n = arith.trunci %x : {type_} to {narrow}\n%r = arith.extsi %n : {narrow} to {type_}"
    source = function(f"%x: {type_}", type_, f"%r = arith.andi %x, %x : {type_}")
    code, text = status(tmp_path, source, function(f"%x: {type_}", type_, body))
    assert code == 1, text
