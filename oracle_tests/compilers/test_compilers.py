import json
import sys

import numpy as np
import pytest
from command import FIXTURES, reported, said, written
from tools import mlir_opt

from tosaref.compilers.pipelines import parse_pipeline, pipeline_text

T = "tensor<4xi32>"
ABS = f'func.func @main(%x: {T}) -> {T} {{\n %y = "tosa.abs"(%x) : ({T}) -> {T}\n return %y : {T}\n}}\n'


def fake_compiler(folder, body):
    """A tool of release 22 that does `body` when it is given passes, and else copies its input."""
    path = folder / "fake opt"
    path.write_text(
        f"#!{sys.executable}\nimport os, sys, time\n"
        "if '--version' in sys.argv: sys.exit(print('LLVM version 22.1.0'))\n"
        "text = sys.stdin.read()\n"
        f"if any('pass-pipeline' in word for word in sys.argv):\n    {body}\n"
        "elif 'garbage' in text: sys.exit('error: expected operation name')\n"
        "print(text)\n"
    )
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("pass", "inconclusive"),
        ("text = text.replace('abs', 'bitwise_not')", "mismatch"),
        ("sys.exit('error: failed to legalize')", "declined"),
        ("'--verify-each=false' in sys.argv or sys.exit('error: op is malformed')", "invalid-ir"),
        ("text = 'garbage'", "invalid-ir"),
        ("time.sleep(600)", "inconclusive"),
    ],
)
def test_each_way_that_a_compiler_ends_has_its_verdict(tmp_path, body, verdict):
    [before] = written(tmp_path, before=ABS)
    timeout = 2 if "sleep" in body else 100
    report = reported("diff", before, "--opt", fake_compiler(tmp_path, body), "--timeout", timeout)[1]
    assert report["verdict"] == verdict


def test_a_crash_leaves_a_case_that_reproduces_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    [before] = written(tmp_path, before=ABS)
    tool = fake_compiler(tmp_path, "os.abort()")
    report = reported("diff", before, "--opt", tool, "--pipeline", "cse")[1]
    assert report["verdict"] == "compiler-crash"
    assert reported("replay", report["case"], "--opt", tool)[1]["cases"][0]["verdict"] == "compiler-crash"


def test_a_saved_failure_replays(tmp_path):
    folder = FIXTURES / "table-i8-offset"
    assert said("diff", folder / "before.mlir", folder / "after.mlir", "-o", tmp_path / "case")[0] == 1
    assert json.loads((tmp_path / "case/case.json").read_text())["format"] == 1
    assert np.load(tmp_path / "case/input_1.npy").shape == (256,)
    assert said("replay", tmp_path)[0] == 0


@pytest.mark.parametrize(
    ("release", "text"),
    [
        (13, "cse,func(a{x=1,2 y={z}},b)"),
        (14, "cse,builtin.func(a{x=1,2 y={z}},b)"),
        (15, "cse,func.func(a{x=1,2 y={z}},b)"),
        (22, "builtin.module(cse,func.func(a{x=1,2 y={z}},b))"),
    ],
)
def test_a_pipeline_is_spelled_for_the_release(release, text):
    assert pipeline_text(parse_pipeline("builtin.module( cse, func.func(a{x=1,2 y={z}} , b) )"), release) == text
    assert parse_pipeline(text) == parse_pipeline("cse,func(a{x=1,2 y={z}},b)")


@pytest.mark.parametrize("pipeline", ["func.func(no-such-pass)", "func.func(cse", "cse{no-such-option=1}"])
def test_a_bad_pipeline_is_bad_usage(tmp_path, pipeline):
    assert said("diff", *written(tmp_path, before=ABS), "--opt", mlir_opt(22), "--pipeline", pipeline)[0] == 2


@pytest.mark.parametrize("release", [13, 14, 15, 16, 19, 22])
def test_the_default_pipeline_lowers_dead_values_on_every_release(tmp_path, release):
    keyword = "func" if release < 15 else "func.func"
    text = f'{keyword} @main(%x: {T}) {{\n %y = "tosa.abs"(%x) : ({T}) -> {T}\n return\n}}'
    status, report = reported("diff", *written(tmp_path, before=text), "--opt", mlir_opt(release))
    assert (status, report["inputs"]["tried"] > 1) == (0, True), report


MEMREF = "memref<4xi32>"
INTO = f"""func.func @main(%x: {MEMREF}, %out: {MEMREF}) {{
  %t = bufferization.to_tensor %x restrict : {MEMREF} to {T}
  %y = math.absi %t : {T}
  STORE
  return
}}"""


def test_an_out_parameter_stands_for_a_result_and_must_be_written(tmp_path):
    store = f"bufferization.materialize_in_destination %y in writable %out : ({T}, {MEMREF}) -> ()"
    before, right, idle = written(tmp_path, a=ABS, b=INTO.replace("STORE", store), c=INTO.replace("STORE", ""))
    assert said("diff", before, right)[0] == 0
    status, text = said("diff", before, idle)
    assert (status, "never written" in text) == (1, True)


def test_another_element_type_is_wrong_unless_types_are_ignored(tmp_path):
    text = "func.func @main(%x: T) -> T {\n %y = tosa.bitwise_not %x : (T) -> T\n return %y : T\n}"
    paths = written(tmp_path, before=text.replace("T", "tensor<2xui8>"), after=text.replace("T", "tensor<2xi8>"))
    assert reported("diff", *paths)[1]["verdict"] == "mismatch"
    assert said("diff", *paths, "--ignore-types")[0] == 0
