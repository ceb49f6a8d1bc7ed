"""Campaigns on lit tests, against a real `mlir-opt` in a wrapper that plants faults."""

import json
import pickle

import pytest
from command import reported, said
from planted import faulty_compiler, moody_compiler
from tools import mlir_opt

from tosaref.compilers import Compiler
from tosaref.files.case_folder import Case
from tosaref.workflows.fuzz.corpus import Corpus
from tosaref.workflows.fuzz.mutant_hunt import hunt_mutants
from tosaref.workflows.fuzz.parcels import unpacked
from tosaref.workflows.fuzz.targets import Target
from tosaref.workflows.fuzz.triage import triage

RUN = "// RUN: mlir-opt %s --pass-pipeline='builtin.module(func.func(cse))' -split-input-file | FileCheck %s\n"
TWICE = """func.func @twice(%x: i32, %y: i32) -> i32 {
  %a = arith.addi %x, %y : i32
  %b = arith.addi %x, %y : i32
  %c = arith.muli %a, %b : i32
  return %c : i32
}
"""
TILING = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.copy"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [2]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}
"""
COPY = """func.func @copy(%x: tensor<4096xi8>, %y: tensor<4096xi8>) {
  %dead = linalg.copy ins(%x : tensor<4096xi8>) outs(%y : tensor<4096xi8>) -> tensor<4096xi8>
  return
}
"""


@pytest.fixture(autouse=True)
def one_batch(monkeypatch):
    monkeypatch.setattr("tosaref.workflows.fuzz.mutant_hunt._BATCHES", 1)


def job(tool, folder, text):
    """The target, and a sample as it reaches a worker."""
    (test := folder / "test.mlir").write_text(text)
    compiler = Compiler(str(tool))
    target = Target(str(tool), compiler.version, 60)
    return target, pickle.loads(pickle.dumps(Corpus([test], target, compiler, folder / "found").sample(0, 0, ())))


def origin(parcel):
    return json.loads(parcel["case.json"])["origin"]


def test_a_fault_one_step_aside_from_a_test_is_found_and_reduced(tmp_path):
    tool = faulty_compiler(tmp_path, mlir_opt(22), "cse", "arith.(andi|ori|xori|m..[su]i|div.i|rem.i)", "arith.addi")
    target, sample = job(tool, tmp_path, RUN + TWICE)
    catch = hunt_mutants(target, sample, 0, 0, 100)
    assert not catch.barren and catch.verdicts["ok"]
    parcel = next(suspect.parcel for suspect in catch.suspects if suspect.verdict == "mismatch")
    assert origin(parcel)["test"].endswith("test.mlir:2: @twice") and origin(parcel)["mutations"]
    triaged = triage(target, parcel, 100, received=True)
    assert triaged.cause.step == "cse" and len(triaged.cause.operators) == 1
    assert origin(triaged.parcel) == origin(parcel)


def test_a_function_that_fails_as_it_is_is_reported_once_and_not_mutated(tmp_path):
    tool = faulty_compiler(tmp_path, mlir_opt(22), "cse", "arith.muli", "arith.subi")
    (tmp_path / "test.mlir").write_text(RUN + TWICE)
    command = ["fuzz", "--opt", tool, "--corpus", tmp_path, "--time", 60, "-o", tmp_path / "found"]
    for _ in range(2):  # The second run resumes, and does not take the case folder for a test.
        status, report = reported(*command)
        assert (status, report["programs"]["tried"], len(report["cases"])) == (1, 1, 1)
    (case,) = (tmp_path / "found").glob("*/case.json")
    assert json.loads(case.read_text())["origin"]["mutations"] == []
    assert said("replay", case.parent)[0] == 0


def test_a_worker_needs_no_file_of_the_corpus_and_a_right_compiler_passes(tmp_path):
    (library := tmp_path / "library.mlir").write_text(TILING)
    run = "// RUN: mlir-opt %s -transform-preload-library=transform-library-paths=%S/library.mlir"
    run += " -transform-interpreter\n"
    target, sample = job(mlir_opt(22), tmp_path, run + COPY)
    library.unlink()
    catch = hunt_mutants(target, sample, 0, 0, 100)
    assert catch.verdicts["ok"] > 10 and not (catch.suspects or catch.oddities or catch.barren)


def test_a_crash_on_one_mutant_costs_no_other_its_verdict(tmp_path):
    mood = "if '--pass-pipeline' in str(sys.argv) and 'constant' in text: os.abort()\n"
    target, sample = job(moody_compiler(tmp_path, mlir_opt(22), mood), tmp_path, RUN + TWICE)
    catch = hunt_mutants(target, sample, 0, 0, 100)
    assert catch.verdicts["ok"] > 10 and catch.suspects
    for suspect in catch.suspects:
        with unpacked(suspect.parcel) as folder:
            assert Case.read(folder).kind == "crash" and "constant" in (folder / "before.mlir").read_text()


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (TWICE, [], "give --pipeline"),
        (f"// RUN: mlir-opt %s --no-such-pass\n{TWICE}", [], "--no-such-pass is not a pass"),
        (RUN + TWICE, ["--ops", "add"], "with --corpus nothing is"),
    ],
)
def test_a_corpus_that_cannot_be_used_is_refused_with_the_cause(tmp_path, text, options, words):
    (test := tmp_path / "test.mlir").write_text(text)
    status, output = said("fuzz", "--opt", mlir_opt(22), "--corpus", test, "--time", 9, "-o", tmp_path / "o", *options)
    assert status == 2 and words in output and not (tmp_path / "o").exists()
