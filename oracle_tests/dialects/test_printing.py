"""`vector.print` and the runner's library."""

import re

import pytest
from command import reported, said, written
from native import printed_natively
from tools import mlir_opt

LOWERING = "builtin.module(func.func(convert-vector-to-scf))"
INTERFACE = "attributes {llvm.emit_c_interface}"


def main(body, *declarations):
    return "\n".join([*(f"func.func private {line}" for line in declarations), "func.func @main() {", body, "return }"])


def printing(*constants):
    return "\n".join(
        f"%v{n} = arith.constant {constant}\nvector.print %v{n} : {constant.split(' : ')[1]}"
        for n, constant in enumerate(constants)
    )


def calling(name, shape, element, *contents, result=""):
    """A call with one unranked tensor for each of `contents`, and the callee's declaration."""
    type_, unranked = f"tensor<{shape}{element}>", f"tensor<*x{element}>"
    names = [f"%{name}{shape}_{n}" for n in range(len(contents))]
    signature = f"({', '.join([unranked] * len(names))}) -> ({result})"
    lines = [
        f"{value}c = arith.constant dense<{dense}> : {type_}\n{value} = tensor.cast {value}c : {type_} to {unranked}"
        for value, dense in zip(names, contents)
    ]
    call = f"func.call @{name}({', '.join(names)}) : {signature}"
    lines.append(f"%{name} = {call}\nvector.print %{name} : {result}" if result else call)
    return "\n".join(lines), f"@{name}{signature} {INTERFACE}"


def calls(*pairs):
    return main("\n".join(body for body, _ in pairs), *dict.fromkeys(declaration for _, declaration in pairs))


VECTORS = main(
    printing(
        "dense<[true, false]> : vector<2xi1>",
        "dense<[[-1, 3], [7, -8]]> : vector<2x2xi4>",
        "-1 : index",
        "-9223372036854775808 : i64",
        "dense<[0xFFC00000, 0x7FC00000, -0.0, 1.0e10, 0xFF800000, 1.0e-5, 1234567.0]> : vector<7xf32>",
        "dense<[0xFE00, 0.1]> : vector<2xf16>",
        "dense<1.5> : vector<bf16>",
        "0.1 : f64",
    )
    + "".join(f"\nvector.print %v7 : f64 punctuation <{mark}>" for mark in ("open", "comma", "no_punctuation", "close"))
    + '\nvector.print str "a\\tb"\nvector.print punctuation <newline>'
)
TENSORS = calls(
    calling("printMemrefF32", "2x1x3x", "f32", "[[[1.5, 2.0, 3.0]], [[4.0, 5.0, -6.0e9]]]"),
    calling("printMemrefF32", "", "f32", "2.5"),
    calling("printMemrefI32", "3x2x2x", "i32", "-7"),
    calling("printMemrefI8", "2x", "i8", "[65, 66]"),
    calling("printMemrefInd", "1x", "index", "-2"),
    calling("printMemrefBF16", "2x", "bf16", "0.1"),
    calling("printMemrefShapeI64", "4x5x", "i64", "0"),
    calling("verifyMemRefI32", "3x", "i32", "[1, 2, 3]", "[1, 0, 0]", result="i64"),
    calling(
        "verifyMemRefF32", "4x", "f32", "[1.0, 1.0, 1.0, 0.0]", "[1.0000005, 1.00001, 0x7F800000, 0.0]", result="i64"
    ),
)
VIEW = main(
    """%m = memref.alloc() : memref<8xf32>
    %x = arith.constant 0.25 : f32
    linalg.fill ins(%x : f32) outs(%m : memref<8xf32>)
    %part = memref.subview %m[1] [3] [2] : memref<8xf32> to memref<3xf32, strided<[2], offset: 1>>
    call @printMemref1dF32(%part) : (memref<3xf32, strided<[2], offset: 1>>) -> ()
    %n = arith.constant -1 : i64
    call @printU64(%n) : (i64) -> ()
    call @printComma() : () -> ()
    call @printF32(%x) : (f32) -> ()
    %time = call @rtclock() : () -> f64
    call @printFlops(%time) : (f64) -> ()""",
    f"@printMemref1dF32(memref<3xf32, strided<[2], offset: 1>>) {INTERFACE}",
    *("@printU64(i64)", "@printComma()", "@printF32(f32)", "@rtclock() -> f64", "@printFlops(f64)"),
)


@pytest.mark.parametrize("text", [VECTORS, TENSORS, VIEW], ids=["vectors", "tensors", "view"])
def test_run_prints_what_the_runner_prints(text, tmp_path):
    status, report = reported("run", *written(tmp_path, program=text))
    assert status == 0, report
    assert re.sub(r"0x\w+", "", report["printed"]) == re.sub(r"0x\w+", "", printed_natively(text))


def test_what_was_printed_comes_before_the_report_of_a_failure(tmp_path):
    text = main(printing("0 : i32") + "\n%q = arith.divsi %v0, %v0 : i32\nvector.print %q : i32")
    status, output = said("run", *written(tmp_path, program=text))
    assert status == 4
    assert output.startswith("0\n\nsource-unpredictable")


def test_an_undefined_element_is_printed_as_a_question_mark(tmp_path):
    text = main("%p = ub.poison : vector<2xi32>\nvector.print %p : vector<2xi32>")
    assert reported("run", *written(tmp_path, program=text))[1]["printed"] == "( ?, ? )\n"


def test_a_print_lowered_to_loops_of_scalar_prints_is_the_same_behaviour(tmp_path):
    status, output = said("diff", *written(tmp_path, program=VECTORS), "--opt", mlir_opt(22), "--pipeline", LOWERING)
    assert status == 0, output


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (VECTORS, "[7, -8]", "[7, -7]"),
        (VECTORS, "1234567.0", "1234567.125"),
        (VECTORS, "<comma>", "<newline>"),
        (VECTORS, "a\\tb", "ab"),
        (TENSORS, "5.0, -6.0e9", "5.5, -6.0e9"),
        (TENSORS, "4x5xi64", "5x4xi64"),
        (TENSORS, "[1, 0, 0]", "[1, 2, 0]"),
    ],
    ids=["integer", "beyond the digits shown", "punctuation", "string", "element", "shape", "count"],
)
def test_another_printout_is_a_mismatch(text, old, new, tmp_path):
    status, report = reported("diff", *written(tmp_path, before=text, after=text.replace(old, new)))
    assert (status, report["verdict"]) == (1, "mismatch")


def test_where_a_printed_buffer_lies_is_no_behaviour(tmp_path):
    moved = VIEW.replace("%m[1]", "%m[2]").replace("offset: 1", "offset: 2")
    assert said("diff", *written(tmp_path, before=VIEW, after=moved))[0] == 0


@pytest.mark.parametrize(("printed", "status"), [("2.7182820", 0), ("2.7182817", 0), ("2.72", 1)])
def test_a_printed_float_may_be_rounded_as_its_operation_permits(printed, status, tmp_path):
    type_ = "vector<2xf32>"
    before = main(f"%x = arith.constant dense<1.0> : {type_}\n%e = math.exp %x : {type_}\nvector.print %e : {type_}")
    after = main(printing(f"dense<{printed}> : {type_}"))
    assert said("diff", *written(tmp_path, before=before, after=after))[0] == status
