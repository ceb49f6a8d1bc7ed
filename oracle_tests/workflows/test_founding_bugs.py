import json
import shutil

import pytest
from command import FIXTURES, inputs_of, reported, said
from tools import mlir_opt

import tosaref

EXPLANATIONS = {
    "select-broadcast-rank": ("invalid-ir", "linalg.generic", 9, ["() -> ()", "4"]),
    "mul-zero-fold-shape": ("invalid-ir", "tosa.const", 2, ["tensor<1x1xf32>", "tensor<3x5xf32>"]),
    "vectorize-broadcast-shape": ("invalid-ir", "vector.broadcast", 6, ["vector<4x256xf32>", "vector<256xf32>"]),
    "table-i8-offset": ("undefined-behavior", "tensor.extract", 8, ["256"]),
    "table-i8-offset-long-table": ("undefined-behavior", "tensor.extract", 8, ["512"]),
    "reshape-quantized-type-dropped": ("invalid-ir", "func.return", 3, ["tensor<2x3xi8>", "!quant.uniform"]),
}
FOUNDING = [*EXPLANATIONS, "reshape-quantized-fold"]


@pytest.mark.parametrize("name", EXPLANATIONS)
def test_the_report_gives_the_operation_its_line_and_what_disagrees(name):
    verdict, op, line, words = EXPLANATIONS[name]
    report = tosaref.diff(FIXTURES / name / "before.mlir", FIXTURES / name / "after.mlir")
    finding = report.findings[0]
    assert (report.verdict, finding.op, finding.location.line) == (verdict, op, line)
    assert all(word in finding.message for word in words), finding.message


@pytest.mark.parametrize("name", FOUNDING)
def test_the_corrected_output_passes(name):
    folder = FIXTURES / name
    assert said("diff", folder / "before.mlir", folder / "fixed.mlir", *inputs_of(folder))[0] == 0


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("select-broadcast-rank", "invalid-ir"),
        ("table-i8-offset", "undefined-behavior"),
        ("reshape-quantized-fold", "compiler-crash"),
    ],
)
def test_the_release_that_has_the_bug_is_caught(name, verdict):
    case = json.loads((FIXTURES / name / "case.json").read_text())
    report = tosaref.diff(FIXTURES / name / "before.mlir", opt=mlir_opt(case["release"]), pipeline=case["pipeline"])
    assert report.verdict == verdict


def test_replay_finds_every_fixture_as_recorded():
    status, report = reported("replay", FIXTURES)
    assert status == 0, report["findings"]
    assert {row["case"].rpartition("/")[2] for row in report["cases"]} >= set(FOUNDING)


def test_replay_fails_when_a_recorded_bug_is_not_there(tmp_path):
    case = shutil.copytree(FIXTURES / "table-i8-offset", tmp_path / "case")
    shutil.copy(case / "fixed.mlir", case / "after.mlir")
    status, text = said("replay", tmp_path)
    assert status == 1
    assert "after.mlir should be wrong, but is ok" in text


def test_replay_with_a_newer_compiler_shows_that_the_bug_is_fixed():
    folder = FIXTURES / "select-broadcast-rank"
    assert said("replay", folder, "--opt", mlir_opt(15))[0] == 0
    assert "should be wrong, but is ok" in said("replay", folder, "--opt", mlir_opt(16))[1]


def test_a_case_of_a_later_format_is_refused(tmp_path):
    case = shutil.copytree(FIXTURES / "table-i8-offset", tmp_path / "case")
    (case / "case.json").write_text('{"format": 99, "release": 13, "pipeline": "", "kind": "wrong-value"}')
    status, text = said("replay", case)
    assert status != 0
    assert "needs a newer tosaref" in text
