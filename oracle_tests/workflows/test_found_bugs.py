"""The bugs on file stay found, and each that counts has its evidence."""

import json

import pytest
from command import FIXTURES, said
from tools import mlir_opt

BUGS = FIXTURES / "bugs"
CASES = {path.parent: json.loads(path.read_bytes()) for path in sorted(BUGS.glob("*/case.json"))}
SILENT = [folder for folder, case in CASES.items() if case["kind"] in ("wrong-value", "undefined-behavior")]
COUNTED = [folder for folder in SILENT if "excluded" not in CASES[folder].get("record", ())]


@pytest.mark.parametrize("folder", COUNTED, ids=lambda folder: folder.name)
def test_a_bug_that_counts_has_its_evidence(folder):
    case = CASES[folder]
    record = case["record"]
    cells = [case["summary"], case["culprit"], *(record[key] for key in ("cause", "rule", "confirmed", "tracker"))]
    assert all(cell and not set(cell) & set("|\n") for cell in cells)
    assert record["newest"] >= case["release"]
    assert record["area"]
    assert record["queries"]
    assert record["tracker"].startswith("No report")


@pytest.mark.parametrize("folder", COUNTED, ids=lambda folder: folder.name)
def test_a_bug_that_counts_has_a_test_that_executes_it(folder):
    commands = [line for line in (folder / "test.mlir").read_text().splitlines() if line.startswith("// RUN:")]
    assert any("mlir-runner" in command or "iree-run-module" in command for command in commands)


def test_each_recorded_output_is_judged_wrong():
    status, text = said("replay", BUGS)
    assert status == 0, text
    assert text.count("mismatch") >= 25


def test_release_22_still_has_its_bugs():
    # A crash may come from corrupted memory, and then depends on the machine.
    cases = [folder for folder, case in CASES.items() if case["release"] == 22 and case["kind"] != "crash"]
    status, text = said("replay", *cases, "--opt", mlir_opt(22))
    assert status == 0, text
    assert f"all {len(cases)} verdicts" in text
