import ml_dtypes
import numpy as np
import pytest
from command import reported, said, written

import tosaref

pytestmark = pytest.mark.quick


def unary(body, type_="tensor<4xi32>", name="main", result=None):
    result = result or type_
    return f"func.func @{name}(%x: {type_}) -> {result} {{\n  %y = {body}\n  return %y : {result}\n}}\n"


T = "tensor<4xi32>"
DOUBLE = f"tosa.add %x, %x : ({T}, {T}) -> {T}"
SUM = f"arith.addi %x, %x : {T}"
PRODUCT = f"arith.muli %x, %x : {T}"


def saved(folder, array):
    np.save(folder / "x.npy", array)
    return folder / "x.npy"


def test_run_writes_each_output(tmp_path):
    [program] = written(tmp_path, program=unary(DOUBLE))
    assert said("run", program, "-i", saved(tmp_path, np.arange(4)), "-o", tmp_path / "out")[0] == 0
    output = np.load(tmp_path / "out/output_0.npy")
    assert (output.dtype, output.tolist()) == (np.int32, [0, 2, 4, 6])


def test_run_generates_the_same_inputs_for_the_same_seed(tmp_path):
    [program] = written(tmp_path, program=unary(DOUBLE))
    assert said("run", program, "--seed", 1) == said("run", program, "--seed", 1) != said("run", program, "--seed", 2)


@pytest.mark.parametrize(
    ("element", "dtype", "stored"),
    [
        ("bf16", ml_dtypes.bfloat16, "<V2"),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn, "<V1"),
        ("f8E5M2", ml_dtypes.float8_e5m2, "|u1"),
    ],
)
def test_small_floats_go_through_files_in_the_encoding_of_arms_tools(tmp_path, element, dtype, stored):
    type_ = f"tensor<2x{element}>"
    [program] = written(tmp_path, program=unary(f"tosa.identity %x : ({type_}) -> {type_}", type_))
    said("run", program, "-i", saved(tmp_path, np.float32([1.5, -2])), "-o", tmp_path / "a")
    said("run", program, "-i", tmp_path / "a/output_0.npy", "-o", tmp_path / "b")
    data = (tmp_path / "b/output_0.npy").read_bytes()
    assert f"'{stored}'".encode() in data
    assert data.endswith(np.array([1.5, -2], dtype).tobytes())


def test_a_mismatch_shows_both_operations_the_elements_and_the_command(tmp_path):
    before, after = written(tmp_path, before=unary(DOUBLE), after=unary(PRODUCT))
    status, text = said("diff", before, after, "-i", saved(tmp_path, [0, 1, 2, 3]))
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert status == 1
    assert lines[:3] == [
        "mismatch: result 0 differs in 2 of 4 elements",
        f"from tosa.add {before}:2:8",
        f"in arith.muli {after}:2:8",
    ]
    assert {"index %x expected actual", "[1] 1 2 1", "[3] 3 6 9"} <= set(lines)
    assert lines[-1].startswith(f"again: tosaref diff {before} {after} -i")


def test_inputs_on_which_the_source_is_undefined_are_skipped_and_counted(tmp_path):
    status, report = reported("diff", *written(tmp_path, before=unary(DOUBLE), after=unary(SUM)))
    assert status == 0
    assert 0 < report["inputs"]["skipped"] < report["inputs"]["tried"]


def test_given_inputs_on_which_the_source_is_undefined_are_status_4(tmp_path):
    paths = written(tmp_path, before=unary(DOUBLE), after=unary(SUM))
    status, report = reported("diff", *paths, "-i", saved(tmp_path, [0, 2**30, 0, 0]))
    assert (status, report["verdict"]) == (4, "source-unpredictable")


def test_an_illegal_source_is_reported_before_inputs_are_read(tmp_path):
    [program] = written(
        tmp_path, program=unary(f"tosa.add %x, %x : ({T}, {T}) -> tensor<5xi32>", result="tensor<5xi32>")
    )
    assert said("run", program, "-i", tmp_path / "missing.npy")[0] == 3
    assert said("verify", program)[0] == 3


def test_every_public_function_of_every_part_is_compared(tmp_path):
    before = unary(DOUBLE, name="f") + "// -----\n" + unary(DOUBLE, name="f") + unary(DOUBLE, name="g")
    after = unary(SUM, name="f") + "// -----\n" + unary(SUM, name="f") + unary(PRODUCT, name="g")
    paths = written(tmp_path, before=before, after=after)
    status, report = reported("diff", *paths)
    assert (status, [finding["message"][:3] for finding in report["findings"]]) == (1, ["@g:"])
    assert said("diff", *paths, "--entry", "f")[0] == 0


def test_nothing_to_compare_is_not_ok(tmp_path):
    [program] = written(tmp_path, program="func.func private @main(i32) -> i32")
    assert reported("diff", program, program)[1]["verdict"] == "unsupported"


def test_a_usage_error_is_one_json_object_too():
    status, report = reported("diff", "--no-such-flag")
    assert (status, report["verdict"]) == (2, "usage")


def test_the_python_report_prints_as_the_command_does(tmp_path):
    before, after = written(tmp_path, before=unary(DOUBLE), after=unary(PRODUCT))
    report = tosaref.diff(tosaref.load(before), tosaref.load(after))
    assert report.verdict == "mismatch"
    assert said("diff", before, after)[1].startswith(str(report))
