"""Programs in the formats of neighbouring tools, which make the files here, and on standard input."""

import io
import json
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from command import reported, said, written
from tools import mlir_opt

import tosaref

SUB = """
func.func @main(%a: tensor<3xi32>, %b: tensor<3xi32>) -> tensor<3xi32> {
  %0 = "tosa.sub"(%a, %b) : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  return %0 : tensor<3xi32>
}
"""
ADD = SUB.replace("tosa.sub", "tosa.add")
A, B, DIFFERENCE = np.int32([10, 20, 30]), np.int32([1, 2, 3]), [9, 18, 27]


def output_of(*command, text=""):
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


def bytecode(text, *flags, release=22):
    return output_of(mlir_opt(release), "--emit-bytecode", *flags, text=text)


def arm(name):
    pytest.importorskip("tosa_tools")
    return Path(sys.executable).parent / name


def flatbuffer(path, text, how="--serialize", *flags):
    output_of(arm("tosa-translate"), how, *flags, "-o", path, text=text)
    return path


def described(folder, graph="test.tosa"):
    """A test that lists its inputs in another order than the graph does."""
    np.save(folder / "a.npy", A)
    np.save(folder / "b.npy", B)
    inputs = {"ifm_name": ["TosaInput_1", "TosaInput_0"], "ifm_file": ["b.npy", "a.npy"]}
    outputs = {"ofm_name": ["TosaOutput_0"], "ofm_file": ["out.npy"]}
    (folder / "desc.json").write_text(json.dumps({"tosa_file": graph, **inputs, **outputs}))
    return folder


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """Legal and illegal tests from Arm's generator."""
    folder = tmp_path_factory.mktemp("arm")
    common = ["--tosa-version", "1.0.2", "-o", folder, "--no-special-tests", "--filter"]
    for flags in (
        ["exp$", "--target-dtype", "bf16", "fp32", "--target-shape", "2,3"],
        ["sub$", "--target-dtype", "int32", "--target-rank", "0"],
        ["sub$", "--target-dtype", "int32", "--target-shape", "2,3", "--test-type", "negative"],
    ):
        output_of(arm("tosa_verif_build_tests"), *common, *flags)
    return folder


@pytest.mark.parametrize("release", [16, 19, 22])
def test_bytecode_is_known_by_its_content(tmp_path, release):
    (tmp_path / "model.mlir").write_bytes(bytecode(SUB, release=release))
    assert tosaref.load(tmp_path / "model.mlir").run(A, B)[0].tolist() == DIFFERENCE


def test_bytecode_is_read_by_the_release_that_wrote_it(tmp_path):
    text = SUB.replace('"tosa.sub"(%a, %b)', '"tosa.mul"(%a, %b) {shift = 0 : i8}')
    (tmp_path / "old.mlirbc").write_bytes(bytecode(text, release=19))
    assert tosaref.load(tmp_path / "old.mlirbc").run(A, B)[0].tolist() == [10, 40, 90]


def test_invalid_bytecode_is_judged_like_its_text(tmp_path):
    unverified = ("--mlir-very-unsafe-disable-verifier-on-parsing", "--verify-each=false")
    bad = tmp_path / "bad.mlirbc"
    bad.write_bytes(
        bytecode(SUB.replace("%b: tensor<3", "%b: tensor<2").replace(", tensor<3", ", tensor<2"), *unverified)
    )
    assert reported("verify", bad)[1]["verdict"] == "source-error"
    assert reported("diff", *written(tmp_path, before=SUB), bad)[1]["verdict"] == "invalid-ir"


def test_a_cut_file_is_bad_usage_with_the_converters_complaint(tmp_path):
    (tmp_path / "cut.mlirbc").write_bytes(bytecode(SUB)[:60])
    (tmp_path / "cut.tosa").write_bytes(flatbuffer(tmp_path / "whole.tosa", SUB).read_bytes()[:60])
    for name, converter in (("cut.mlirbc", "mlir-opt-22: "), ("cut.tosa", "cut off or damaged")):
        status, text = said("run", tmp_path / name)
        assert status == 2 and converter in text


def test_without_a_converter_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    (tmp_path / "model").write_bytes(b"ML\xefR\r")
    status, text = said("run", tmp_path / "model")
    assert status == 2 and "mlir-N-tools" in text


def test_a_flatbuffer_needs_no_translator(tmp_path, monkeypatch):
    graph = flatbuffer(tmp_path / "test.tosa", SUB)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert tosaref.load(graph).run(A, B)[0].tolist() == DIFFERENCE


def test_a_comment_that_starts_like_a_flatbuffer_is_text(tmp_path):
    assert said("verify", *written(tmp_path, model="//  TOSA" + SUB))[0] == 0


@pytest.mark.parametrize("name", ["", "desc.json"])
def test_an_arm_test_brings_its_inputs_by_name(tmp_path, name):
    flatbuffer(tmp_path / "test.tosa", SUB)
    test = described(tmp_path) / name
    assert said("run", test, "-o", tmp_path / "out")[0] == 0
    assert np.load(tmp_path / "out/output_0.npy").tolist() == DIFFERENCE
    assert said("run", "-i", tmp_path / "b.npy", "-i", tmp_path / "a.npy", test, "-o", tmp_path / "other")[0] == 0
    assert np.load(tmp_path / "other/output_0.npy").tolist() == [-9, -18, -27]


def test_a_graph_may_be_in_json(tmp_path):
    schema = Path(next(iter(pytest.importorskip("tosa_tools").__path__))) / "bin/tosa.fbs"
    flatbuffer(tmp_path / "test.json", SUB, "--serialize-json", f"--tosa-flatbuffer-schema={schema}")
    assert tosaref.load(described(tmp_path, "test.json")).run(A, B)[0].tolist() == DIFFERENCE


def test_check_takes_the_outputs_of_arms_model(tmp_path):
    flatbuffer(tmp_path / "test.tosa", SUB)
    output_of(arm("tosa_reference_model"), "--test_desc", described(tmp_path) / "desc.json")
    assert said("check", tmp_path, "--actual", tmp_path)[0] == 0
    np.save(tmp_path / "out.npy", A)
    assert said("check", tmp_path, "--actual", tmp_path)[0] == 1


def test_an_arm_test_goes_through_a_compiler(tmp_path):
    flatbuffer(tmp_path / "test.tosa", SUB)
    status, text = said("diff", described(tmp_path), "--opt", mlir_opt(22))
    assert status == 0 and "on the given inputs" in text
    assert said("bisect", tmp_path, "--opt", mlir_opt(22))[0] == 0
    assert said("diff", tmp_path, *written(tmp_path, after=ADD))[0] == 1


def test_golden_takes_the_inputs_of_an_arm_test_unless_asked_to_generate(tmp_path):
    flatbuffer(tmp_path / "test.tosa", SUB)
    own, more = tmp_path / "own", tmp_path / "more"
    assert said("golden", described(tmp_path), "-o", own)[0] == 0
    assert np.load(own / "expected_0.npy").tolist() == DIFFERENCE
    assert said("check", tmp_path, "--golden", own, "--actual", own / "expected_0.npy")[0] == 0
    assert "2 sets" in said("golden", tmp_path, "--count", 2, "-o", more)[1]


def test_a_failing_arm_test_reduces_to_a_case(tmp_path):
    flatbuffer(tmp_path / "test.tosa", SUB)
    faulty = tmp_path / "faulty-opt"
    faulty.write_text(f'#!/bin/bash\nset -o pipefail\n{mlir_opt(22)} "$@" | sed s/arith.subi/arith.addi/\n')
    faulty.chmod(0o755)
    assert said("reduce", described(tmp_path), "--opt", faulty, "-o", tmp_path / "case")[0] == 1
    assert "tosa.sub" in (tmp_path / "case/before.mlir").read_text()
    assert said("replay", tmp_path / "case")[0] == 0


@pytest.mark.parametrize("fault", ["DimensionMismatch", "WrongInputList"])
def test_an_illegal_graph_is_a_source_error_before_and_invalid_after(generated, tmp_path, fault):
    test = min(generated.glob(f"sub/*{fault}*"))
    assert reported("run", test)[1]["verdict"] == "source-error"
    assert reported("diff", *written(tmp_path, before=SUB), test)[1]["verdict"] == "invalid-ir"


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        (None, "is a folder"),
        ("{", "is not JSON"),
        ("[]", "tosa_file"),
        ('{"tosa_file": "x.tosa", "ifm_name": ["a"]}', "ifm_file"),
        ('{"tosa_file": "x.tosa"}', "x.tosa: No such file"),
    ],
)
def test_a_bad_description_names_its_fault(tmp_path, description, cause):
    if description:
        (tmp_path / "desc.json").write_text(description)
    status, text = said("run", tmp_path)
    assert status == 2 and cause in text


def test_arms_runner_passes_tosaref(generated, tmp_path):
    tests = list(generated.glob("*/*"))
    assert {"ERRORIF" in test.name for test in tests} == {True, False}
    flags = ["--sut-module", "tosaref.conformance", "--xunit-file", tmp_path / "result.xml"]
    output_of(arm("tosa_verif_run_tests"), *flags, "-t", *tests)
    cases = ElementTree.parse(tmp_path / "result.xml").findall(".//testcase[@classname='tosaref.conformance']")
    assert len(cases) == len(tests)
    assert [(case.get("name"), fault.text) for case in cases for fault in case] == []


def test_standard_input_may_be_a_string(tmp_path, monkeypatch):
    [before] = written(tmp_path, before=SUB)
    monkeypatch.setattr(sys, "stdin", io.StringIO("\ufeff" + SUB))
    assert said("diff", before, "-")[0] == 0
    monkeypatch.setattr(sys, "stdin", io.StringIO(ADD))
    status, text = said("diff", before, "-")
    assert status == 1 and "<stdin>:3" in text
    again = text.partition("again: ")[2].splitlines()[0]
    assert "standard input" in again
    monkeypatch.setattr(sys, "stdin", io.StringIO(ADD))
    assert said(*shlex.split(again, comments=True)[1:])[0] == 1


def test_bytecode_comes_through_a_pipe(tmp_path):
    command = [sys.executable, "-m", "tosaref", "diff", *written(tmp_path, before=SUB), "-"]
    assert subprocess.run(command, input=bytecode(ADD), capture_output=True, check=False).stdout.startswith(b"mismatch")


def test_a_compiler_that_pipes_nothing_is_not_ok(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    status, text = said("diff", *written(tmp_path, before=SUB), "-")
    assert status == 2 and "<stdin> is empty" in text


@pytest.mark.parametrize("words", [("diff", "-", "-"), ("bisect", "-", "--log", "-")])
def test_standard_input_is_read_once(words):
    status, text = said(*words)
    assert status == 2 and "only one file can be -" in text


def test_a_log_comes_from_standard_input(tmp_path, monkeypatch):
    [before] = written(tmp_path, before=SUB)
    pipeline = "--pass-pipeline=builtin.module(func.func(tosa-to-linalg))"
    command = [mlir_opt(22), before, pipeline, "--mlir-print-ir-after-all"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    for text, status in ((log, 0), (log.replace("arith.subi", "arith.addi"), 1)):
        monkeypatch.setattr(sys, "stdin", io.StringIO(text))
        assert said("bisect", before, "--log", "-")[0] == status
