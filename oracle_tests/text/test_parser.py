import subprocess

import ml_dtypes
import numpy as np
import pytest
from command import FIXTURES
from tools import mlir_opt

import tosaref
from tosaref.dialects import installed
from tosaref.ir import Source
from tosaref.text import parse_parts


def constant(attribute, type_, tail=""):
    body = f"%0 = arith.constant {attribute} : {type_}\n return %0 : {type_}"
    return f"func.func @main() -> {type_} {{\n {body}\n}}\n{tail}"


RESOURCE = '{-# dialect_resources: { builtin: { w: "0x040000000100000002000000" } } #-}'
CONSTANTS = [
    ("dense<7>", "tensor<2xi32>", np.int32([7, 7]), ""),
    ("dense<[[1, -2], [0x10, 4]]>", "tensor<2x2xi16>", np.int16([[1, -2], [16, 4]]), ""),
    ("dense<[255, 128]>", "tensor<2xi8>", np.int8([-1, -128]), ""),
    ("dense<[true, false]>", "tensor<2xi1>", np.array([True, False]), ""),
    ('dense<"0x0501">', "tensor<9xi1>", np.array([1, 0, 1, 0, 0, 0, 0, 0, 1], bool), ""),
    ('dense<"0x0F07">', "tensor<2xi4>", np.int8([-1, 7]), ""),
    ('dense<"0xFEFFFFFFFFFF010000000000">', "tensor<2xi48>", np.int64([-2, 1]), ""),
    ('dense<"0x0000803F">', "tensor<3xf32>", np.float32([1, 1, 1]), ""),
    ("dense<[0xFF800000, -0.0, 1.5e-3]>", "tensor<3xf32>", np.float32([-np.inf, -0.0, 1.5e-3]), ""),
    ("dense<[0x3FC0, 2.0]>", "tensor<2xbf16>", np.array([1.5, 2], ml_dtypes.bfloat16), ""),
    ("dense<[448.0, -0.5]>", "tensor<2xf8E4M3FN>", np.array([448, -0.5], ml_dtypes.float8_e4m3fn), ""),
    ("dense<>", "tensor<0x3xf32>", np.zeros((0, 3), np.float32), ""),
    ("sparse<[[0, 1], [1, 0]], [5, 6]>", "tensor<2x2xi32>", np.int32([[0, 5], [6, 0]]), ""),
    ("dense_resource<w>", "tensor<2xi32>", np.int32([1, 2]), RESOURCE),
]


@pytest.mark.parametrize(("attribute", "type_", "expected", "tail"), CONSTANTS)
@pytest.mark.quick
def test_every_spelling_of_a_constant_is_read_and_printed(attribute, type_, expected, tail):
    program = tosaref.parse(constant(attribute, type_, tail))
    for found in (program.run()[0], tosaref.parse(str(program)).run()[0]):
        assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize(
    ("text", "line", "column", "words"),
    [
        (constant("dense<[1, 2, 3]>", "tensor<2xi32>"), 2, 27, "shape [3]"),
        (constant("dense<[[1], [2, 3]]>", "tensor<2x2xi32>"), 2, 27, "differ in length"),
        (constant("dense<300>", "tensor<2xi8>"), 2, 27, "does not fit"),
        (constant('dense<"0x010203">', "tensor<2xi16>"), 2, 27, "3 bytes"),
        ("func.func @main() -> i32 {\n  return %x : i32\n}", 2, 10, "%x is not defined"),
        ("func.func @main(%x: tensor<2xq8>) {\n}", 1, 30, "expected a type"),
        ("func.func @main(%x: !t) {\n}", 1, 21, "alias !t"),
        ("func.func @main() {\n  return\n", 2, 9, "cut short"),
    ],
)
@pytest.mark.quick
def test_an_error_gives_its_line_its_column_and_the_text(text, line, column, words):
    with pytest.raises(tosaref.Error) as caught:
        tosaref.parse(text)
    assert str(caught.value).startswith(f"<text>:{line}:{column}: ")
    assert words in caught.value.message
    assert text.splitlines()[line - 1] in str(caught.value)


@pytest.mark.parametrize(
    ("given", "element", "printed"),
    [
        ("0x3DCCCCCD", "f32", "0.1"),
        ("2.147483648e9", "f32", "2147483600.0"),
        ("0x00000001", "f32", "1.0e-45"),
        ("0x15AE43FD", "f32", "7.038530691851209e-26"),  # By way of a double, 7.038531e-26 rounds to the next f32.
        ("0x2E66", "f16", "0.1"),
        ("0x3DCD", "bf16", "0.100097656"),
        ("-0.0", "f8E5M2", "-0.0"),
        ("0.30000000000000004", "f64", "0.30000000000000004"),
    ],
)
@pytest.mark.quick
def test_a_float_is_printed_in_few_digits_that_give_its_bits(given, element, printed):
    program = tosaref.parse(constant(f"dense<{given}>", f"tensor<2x{element}>"))
    assert f"dense<{printed}>" in str(program)
    assert tosaref.parse(str(program)).run()[0].tobytes() == program.run()[0].tobytes()


@pytest.mark.quick
def test_aliases_and_locations_are_resolved():
    program = tosaref.parse(
        """
        !q = tensor<2x!quant.uniform<u8<0:200>:f32:0, {0.5:3, 2.5e-1}>>
        func.func @main(%x: !q loc("x")) -> !q {
          return %x : !q loc(#outer)
        }
        #file = loc("model.py":3:4)
        #outer = loc("layer"(#file))
        """
    )
    assert 'loc("layer"("model.py":3:4))' in str(program)
    assert "!quant.uniform<u8<0:200>:f32:0, {5.0e-01:3,2.5e-01}>" in str(program)
    assert program.run([1, 200])[0].dtype == np.uint8


def test_a_use_at_another_type_is_parsed_and_then_reported():
    program = tosaref.parse('func.func @main(%x: i8) -> i32 {\n "func.return"(%x) : (i32) -> ()\n}')
    assert [error.message for error in program.verify()] == ["uses %x as i32, but it is defined as i8"]


def test_all_unknown_operations_are_listed_whatever_their_syntax():
    program = tosaref.parse(
        """
        func.func @main(%x: i32) -> i32 {
          %a = acme.loop %x while (%i = %x) {
            acme.next %i
          } : i32
          %b = "acme.twice"(%a) : (i32) -> i32
          return %b : i32
        }
        """
    )
    assert [(error.verdict, error.message) for error in program.verify()] == [
        ("unsupported", "tosaref lacks these operations: acme.loop, acme.twice")
    ]


def test_mlir_reads_the_printed_text_as_it_reads_the_original():
    def generic(text, *options):
        command = [mlir_opt(22), "--mlir-print-op-generic", *options]
        return subprocess.run(command, input=text, capture_output=True, text=True).stdout

    texts = [path.read_text() for path in sorted(FIXTURES.rglob("*.mlir")) if "transform." not in path.read_text()]
    texts += [constant(attribute, type_) for attribute, type_, _, tail in CONSTANTS[:-2]]
    readable = {text: form for text in dict.fromkeys(texts) if (form := generic(text))}
    assert len(readable) > len(CONSTANTS)
    marker = "// next program"
    for originals in (readable, readable.values()):
        printed = f"\n{marker}\n".join(str(tosaref.parse(text)) for text in originals)
        forms = generic(printed, f"--split-input-file={marker}", f"--output-split-marker={marker}").split(marker)
        for form, wanted in zip(forms, readable.values(), strict=True):
            assert form.strip() == wanted.strip()


GENERIC = """
#id = affine_map<(d0) -> (d0)>
#traits = {indexing_maps = [#id], iterator_types = ["parallel"]}
func.func @f(%a: tensor<2xf32>, %b: f32) -> tensor<2xf32> {
  %0 = linalg.generic #traits {x.mark} outs(%a : tensor<2xf32>) {
  ^bb0(%out: f32):
    linalg.yield %b : f32
  } -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
"""
RARE = [
    GENERIC,
    "#a = #x.y<1> : i32\nfunc.func private @f() attributes {x.a = [#a, #x.b : i32]}",
    "#a-b = 1 : i32\n!t-1 = i32\nfunc.func private @f(!t-1) attributes {x.a = #a-b}",
    "#0 = 1 : i32\n!0 = i32\nfunc.func private @f(!0) attributes {x.a = #0, x.b = !x.a-b}",
    "func.func private @f(tensor<4xf32, #x.y<1> : i32>, tensor<9223372036854775807xi32>)",
    'func.func private @f() attributes {x.a = dense<["a>b", "c"]> : tensor<2x!x.s>}',
    "func.func @f(%a: tensor<4xf32>) {\n %0 = shape.shape_of %a : tensor<4xf32> ->\n !shape.shape\n return\n}",
    '!t = () -> ()\nfunc.func @f() {\n "x.y"() : !t\n return\n}',
    "func.func private @f()\n{-# #-}",
]


@pytest.mark.parametrize("text", RARE)
def test_rare_spellings_that_mlir_accepts_are_parsed(text):
    (module,) = parse_parts(Source("rare.mlir", text), 50, installed())
    assert [op.attributes["sym_name"] for op in module.regions[0][0].operations] == ["f"]


def test_a_second_dictionary_on_a_generic_is_kept():
    assert "x.mark" in str(tosaref.parse(GENERIC))


def test_a_comment_within_a_constant_is_passed_over():
    assert tosaref.parse(constant("dense<[1, // 3 > 2\n 2]>", "tensor<2xi32>")).run()[0].tolist() == [1, 2]


def test_a_type_that_names_an_alias_is_read_afresh_in_each_program():
    for element, dtype in (("i8", np.int8), ("f32", np.float32)):
        program = tosaref.parse(f"!e = {element}\n{constant('dense<0x0>', 'tensor<2x!e>')}")
        assert program.run()[0].dtype == dtype


def test_a_map_that_one_program_has_read_still_meets_the_next_ones_limit_on_nesting():
    text = "#map = affine_map<(d0) -> (((((((((d0)))))))))>\n" + constant("1", "i8")
    assert tosaref.parse(text).run() == [1]
    with pytest.raises(tosaref.Error, match="nests deeper"):
        tosaref.parse(text, limits=tosaref.Limits(nesting=6))


def test_a_quantized_constant_of_vast_storage_is_no_internal_error():
    type_ = "tensor<1x!quant.uniform<i99:f32, 1.0>>"
    text = f'func.func @main() -> {type_} {{\n%0 = "tosa.const"() <{{values = dense<3> : {type_}}}> : () -> {type_}\n'
    assert [error.verdict for error in tosaref.parse(f"{text}return %0 : {type_}\n}}").verify()] == ["unsupported"]


def test_mlir_reads_a_printed_parallel_reduction_with_symbols_and_extremes():
    text = """func.func @main(%n: index, %m: index, %x: i32) -> i32 {
      %r = affine.parallel (%i, %j) = (max(%m, 1), 0) to (symbol(%n) * 2, min(%m + 3, symbol(%n))) step (2, 1)
          reduce ("addi") -> i32 {
        affine.yield %x : i32
      }
      return %r : i32
    }"""
    printed, original = (
        subprocess.check_output([mlir_opt(22)], input=each, text=True) for each in (str(tosaref.parse(text)), text)
    )
    assert printed == original
