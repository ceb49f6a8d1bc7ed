"""Each verdict is that of mlir-opt 22."""

import pytest

import tosaref
from tosaref.ir import IllegalError, ParseError

MAIN = "func.func @main() { return }"


@pytest.mark.parametrize(
    "text",
    [
        f'"builtin.module"() ({{ ^bb0(%x: i32): {MAIN} }}) : () -> ()',
        f"{MAIN}\n{MAIN}",
        f"{MAIN}\nscf.yield",
        'func.func @main() { "func.return"() ({}) : () -> () }',
        "func.func @main(%x: i32 {name = 1}) { return }",
        'func.func @main() attributes {sym_visibility = "secret"} { return }',
        '"func.func"() ({ ^top: cf.br ^top }) {sym_name = "main", function_type = () -> ()} : () -> ()',
    ],
)
def test_a_malformed_module_or_function_is_illegal(text):
    assert {type(error) for error in tosaref.parse(text).verify()} == {IllegalError}


@pytest.mark.parametrize(
    "text",
    [
        "func.func @main(%x: i32 {tf.name = 1}) attributes {no_inline, num_inputs = 1} { return }",
        MAIN + "func.func @other() { call @main() {no_inline, layer = 3} : () -> ()\nreturn }",
        "func.func @main(%a: i32) { return\n^never: %x = arith.muli %x, %a : i32\ncf.br ^never }",
        "func.func @main(%m: memref<i32, 0>) { %v = memref.load %m[] : memref<i32>\nreturn }",
    ],
)
def test_what_mlir_accepts_is_legal(text):
    assert tosaref.parse(text).verify() == []


def test_a_float_constant_needs_its_decimal_point():
    with pytest.raises(ParseError, match="decimal point"):
        tosaref.parse("func.func @main() { %x = arith.constant 3 : f32\nreturn }")
