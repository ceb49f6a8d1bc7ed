"""An `ok` is called proved only if no input of the given sizes can make the two programs differ."""

import json
from dataclasses import replace

import pytest
from command import said, written

from tosaref.compare.proof import attempt

NEEDLE = 123_456_789


def scalar(body):
    return f"func.func @main(%x: i32) -> i32 {{\n%two = arith.constant 2 : i32\n{body}\nreturn %r : i32\n}}"


DOUBLED = scalar("%r = arith.muli %x, %two : i32")
ADDED = scalar("%r = arith.addi %x, %x : i32")
# The needle is no constant of the program: 3 * x is the one below for just one x, since 3 is odd.
SPOILED = scalar(f"""%d = arith.addi %x, %x : i32
%t = arith.addi %d, %x : i32
%n = arith.constant {3 * NEEDLE} : i32
%hit = arith.cmpi eq, %t, %n : i32
%r = arith.select %hit, %x, %d : i32""")


def diffed(tmp_path, before, after, *flags):
    status, text = said("diff", *written(tmp_path, before=before, after=after), "--runs=1", "--json", *flags)
    return status, json.loads(text)


@pytest.mark.parametrize("flags", [(), ("--prove",)])
def test_a_right_rewrite_is_proved(tmp_path, flags):
    status, report = diffed(tmp_path, DOUBLED, ADDED, *flags)
    assert (status, report["proved"]) == (0, True)


def test_the_one_failing_input_is_found(tmp_path):
    status, report = diffed(tmp_path, DOUBLED, SPOILED)
    assert (status, report["proved"]) == (1, False)
    assert report["failing_input"]["arguments"][0]["values"] == [NEEDLE]


def test_a_range_is_an_assumption(tmp_path):
    assert diffed(tmp_path, DOUBLED, SPOILED, "--prove", f"--range=x=0:{NEEDLE - 1}")[1]["proved"]
    assert diffed(tmp_path, DOUBLED, SPOILED, "--prove", f"--range=x=0:{NEEDLE}")[0] == 1


def test_new_poison_is_no_refinement(tmp_path):
    unwrapped = scalar("%r = arith.addi %x, %x overflow<nsw> : i32")
    assert diffed(tmp_path, DOUBLED, unwrapped, "--prove")[0] == 1
    assert diffed(tmp_path, unwrapped, DOUBLED, "--prove")[1]["proved"]


def test_a_source_that_is_never_defined_proves_nothing(tmp_path):
    never = scalar("%z = arith.subi %x, %x : i32\n%r = arith.divsi %x, %z : i32")
    status, report = diffed(tmp_path, never, ADDED, "--prove")
    assert (status, report["proved"]) == (5, False)


def test_a_range_in_which_every_input_fails_a_require_proves_nothing(tmp_path):
    t = "tensor<1xi32>"
    program = f"func.func @main(%x: {t}) -> {t} {{\n%r = tosa.add %x, %x : ({t}, {t}) -> {t}\nreturn %r : {t}\n}}"
    assert diffed(tmp_path, program, program, "--prove", "--range=x=0:9")[1]["proved"]
    status, report = diffed(tmp_path, program, program, "--prove", f"--range=x={2**30}:{2**30 + 9}")
    assert status != 0
    assert not report["proved"]


def copying(type_):
    return f"""func.func @main(%a: {type_}, %b: {type_}) {{
    %i = arith.constant 0 : index
    %x = memref.load %a[%i] : {type_}
    memref.store %x, %b[%i] : {type_}
    return\n}}"""


COUNTER = 'memref.global "private" @n : memref<i32> = dense<0>\n' + scalar("""%n = memref.get_global @n : memref<i32>
%r = memref.load %n[] : memref<i32>
memref.store %x, %n[] : memref<i32>""")


@pytest.mark.parametrize(
    ("program", "flags", "why"),
    [
        (COUNTER, (), "state"),
        (copying("memref<2xi32>"), ("--alias",), "overlap"),
        (copying("memref<2xi32, strided<[?], offset: ?>>"), (), "layouts"),
    ],
)
def test_state_aliasing_and_layouts_are_never_proved(tmp_path, program, flags, why):
    status, report = diffed(tmp_path, program, program, "--prove", *flags)
    assert (status, report["proved"]) == (5, False)
    assert why in report["findings"][0]["message"]


def test_a_proof_needs_every_size_to_be_given(tmp_path):
    type_ = "tensor<?xi8>"
    program = f"func.func @main(%x: {type_}) -> {type_} {{\n%r = arith.addi %x, %x : {type_}\nreturn %r : {type_}\n}}"
    assert diffed(tmp_path, program, program, "--prove")[0] == 5
    assert diffed(tmp_path, program, program, "--prove", "--shape=x=3")[1]["proved"]


@pytest.mark.parametrize(
    "body",
    [
        "vector.print %x : i32\n%r = arith.addi %x, %x : i32",
        "%f = arith.sitofp %x : i32 to f32\n%s = math.sin %f : f32\n%r = arith.bitcast %s : f32 to i32",
    ],
)
def test_what_is_not_modelled_is_tested_only(tmp_path, body):
    status, report = diffed(tmp_path, scalar(body), scalar(body))
    assert (status, report["proved"]) == (0, False)
    assert any(note.startswith("tested only: ") and "failed" not in note for note in report["notes"])
    assert diffed(tmp_path, scalar(body), scalar(body), "--prove")[0] == 5


def layers(middle):
    t = "tensor<8xi32>"
    return f"""func.func @main(%x: tensor<8xi8>) -> {t} {{
    %wide = arith.extsi %x : tensor<8xi8> to {t}
    %square = arith.muli %wide, %wide : {t}
    {middle}
    %r = arith.xori %m, %wide : {t}
    return %r : {t}\n}}"""


def unless_square_is(number):
    """Adds 1 more where the square is `number`."""
    return layers(f"""%n = arith.constant dense<{number}> : tensor<8xi32>
    %hit = arith.cmpi eq, %square, %n : tensor<8xi32>
    %one = arith.extui %hit : tensor<8xi1> to tensor<8xi32>
    %sum = arith.addi %square, %wide : tensor<8xi32>
    %m = arith.addi %sum, %one : tensor<8xi32>""")


PLAIN = layers("%m = arith.addi %square, %wide : tensor<8xi32>")


def test_a_piece_that_differs_is_worked_back_to_an_input(tmp_path):
    status, report = diffed(tmp_path, PLAIN, unless_square_is(77**2), "--prove")
    assert status == 1
    assert 77 in map(abs, report["failing_input"]["arguments"][0]["values"])


def test_a_piece_that_differs_only_on_impossible_operands_is_proved_whole(tmp_path):
    assert diffed(tmp_path, PLAIN, unless_square_is(77**2 + 1), "--prove")[1]["proved"]


def hashed(last):
    t = "tensor<2xi64>"
    return f"""func.func @main(%x: {t}) -> {t} {{
    %square = arith.muli %x, %x : {t}
    %mixed = arith.xori %square, %x : {t}
    %hash = arith.muli %mixed, %square : {t}
    {last}
    return %r : {t}\n}}"""


def test_a_piece_that_differs_on_no_known_input_is_not_ok(tmp_path, monkeypatch):
    monkeypatch.setattr(attempt, "_SMALL", replace(attempt._SMALL, climb=20_000))
    plain = hashed("%r = arith.addi %hash, %x : tensor<2xi64>")
    spoiled = hashed("""%n = arith.constant dense<1234567890123456784> : tensor<2xi64>
    %hit = arith.cmpi eq, %hash, %n : tensor<2xi64>
    %sum = arith.addi %hash, %x : tensor<2xi64>
    %r = arith.select %hit, %x, %sum : tensor<2xi1>, tensor<2xi64>""")
    status, report = diffed(tmp_path, plain, spoiled)
    assert (status, report["proved"]) == (5, False)
    assert "%hash" in report["findings"][0]["message"]
