"""A case's `test.mlir` under real lit: it fails on the faulty compiler, and passes on a right one."""

import re
from pathlib import Path

import numpy as np
import pytest
from command import FIXTURES, said, written
from lit_runs import lit
from planted import faulty_compiler
from tools import mlir_opt, tool

import tosaref
from tosaref.compare.comparison import Compilation, compare
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.files.case_folder import Case
from tosaref.runtime import Settings
from tosaref.workflows.lit.case_test import case_test
from tosaref.workflows.reduce.bug_report import write_case
from tosaref.workflows.replay import Replay, judged_case

BUFFERIZE = "one-shot-bufferize{bufferize-function-boundaries},cse"
TENSORS = """// RUN: false
func.func @main(%a: tensor<?xf32>, %v: vector<2xi1>) -> (tensor<?xf32>, vector<2xi1>, tensor<2xi8>) {
  %0 = linalg.map { arith.addf } ins(%a, %a : tensor<?xf32>, tensor<?xf32>) outs(%a : tensor<?xf32>) // CHECK: no
  %undefined = tensor.empty() : tensor<2xi8>
  return %0, %v, %undefined : tensor<?xf32>, vector<2xi1>, tensor<2xi8>
}"""
OVERLAPPING = """func.func @main(%a: memref<2xi16, strided<[2], offset: ?>>, %b: memref<2xi16>) {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i16
  memref.store %seven, %b[%c0] : memref<2xi16>
  %0 = memref.load %a[%c0] : memref<2xi16, strided<[2], offset: ?>>
  vector.print %0 : i16
  return
}"""
SWAP = r"( *memref.store.*\n)( *%0 = memref.load.*\n)", r"\2\1"
LOAD = """func.func @unreached(%x: i32) {
  "test.sink"(%x) : (i32) -> ()
  return
}
func.func @main(%a: memref<?xi32>) {
  %c1 = arith.constant 1 : index
  %0 = memref.load %a[%c1] : memref<?xi32>
  memref.store %0, %a[%c1] : memref<?xi32>
  return
}"""
EXTERNAL = """func.func private @use(i32)
func.func @main(%a: i32) {
  %0 = arith.addi %a, %a : i32
  call @use(%0) : (i32) -> ()
  return
}"""
PAIR = [np.array([1, 2], np.int16)] * 2


@pytest.mark.parametrize(
    ("program", "pipeline", "fault", "options", "sign"),
    [
        (TENSORS, BUFFERIZE, ("addf", "mulf"), {"inputs": [np.float32([np.nan, 3]), np.ones(2, bool)]}, "is 9, not 6"),
        (OVERLAPPING, "cse", SWAP, {"inputs": PAIR, "alias": True}, "CHECK-NEXT{LITERAL}: 7"),
        (LOAD, "cse", ("constant 1", "constant 2"), {"inputs": [np.int32([1, 2])]}, "out-of-bounds access"),
        (EXTERNAL, "cse", ("addi", "muli"), {"inputs": [np.int32(3)]}, "executed command: not FileCheck"),
    ],
    ids=["bufferized", "overlapping", "out-of-bounds", "cannot-be-executed"],
)
def test_it_fails_on_the_faulty_compiler_and_passes_on_a_right_one(tmp_path, program, pipeline, fault, options, sign):
    faulty = faulty_compiler(tmp_path, mlir_opt(22), "cse", *fault)
    compiler = Compiler(str(faulty))
    passes = compiler.passes(pipeline)
    comparison = compare(tosaref.parse(program), Compilation(compiler, passes), Trial.of(**options))
    test = case_test(comparison, compiler, passes)
    outcome = lit(test, [tmp_path])
    assert not outcome.passed and sign in outcome.log, outcome.log
    faulty.unlink()
    faulty.symlink_to(mlir_opt(22))
    outcome = lit(test, [tmp_path])
    assert outcome.passed, outcome.log


def written_again(name, folder, opt="mlir-opt-22"):
    """The test and the report of a fixture."""
    home, compiler = FIXTURES / "bugs" / name, Compiler(tool(opt))
    case = Case.read(home)
    comparison = judged_case(home, case, Replay(Settings(), compiler), None)
    write_case(folder, comparison, compiler.within(home), compiler.passes(case.pipeline), Trial(), case.other)
    return (folder / "test.mlir").read_text(), (folder / "report.md").read_text()


def without_passes(test):
    return re.sub(r"(-opt %s) --pass-pipeline=.* >", r"\1 >", test)


def iree_test(name):
    tool("iree-run-module")
    home, compiler = FIXTURES / "bugs" / name, Compiler(tool("iree-opt"))
    case = Case.read(home)
    comparison = judged_case(home, case, Replay(Settings(), compiler), None)
    return case_test(comparison, compiler, compiler.passes(case.pipeline))


def test_irees_own_tools_show_a_fault_in_a_pass_that_iree_compile_runs_too():
    test = iree_test("iree-softmax-transposed")
    assert "mlir-opt" not in test and "mlir-runner" not in test
    assert lit(test).complaint == "element at index 1 (0.5) does not match the expected (0.119203)"
    assert lit(without_passes(test)).passed


def test_a_scalar_from_iree_is_checked_as_printed():
    test = iree_test("iree-narrow-loop-bound")
    assert "CHECK{LITERAL}: result[0]: i64=-4294967291" in test and "--expected_output" not in test


def test_what_iree_cannot_run_goes_to_the_tools_of_mlir():
    test = iree_test("iree-normalize-forall-step")
    assert test.startswith("// IREE's own tools do not serve") and "// RUN: mlir-runner" in test


def test_release_19_executes_it_with_its_own_tools(tmp_path):
    test, _ = written_again("unroll-jam-initial-value", tmp_path, "mlir-opt-19")
    tools = [Path(tool("mlir-cpu-runner-19")).resolve().parent]
    assert "mlir-runner" not in test
    assert lit(test, tools).complaint == "output 0 is 210, not 110"
    assert lit(without_passes(test), tools).passed


@pytest.mark.parametrize("name", ["reshape-fold-crash", "transfer-write-mask-order"])
def test_a_refusal_mends_a_crash_or_invalid_ir(tmp_path, name):
    test, _ = written_again(name, tmp_path / "case")
    assert lit(test).failed_command
    refusing = Path(tmp_path, "mlir-opt")
    refusing.write_text("#!/bin/sh\necho 'x.mlir:1:1: error: not handled' >&2\nexit 1\n")
    refusing.chmod(0o755)
    assert lit(test, [tmp_path]).passed


def test_the_report_needs_no_tosaref(tmp_path):
    test, report = written_again("multi-reduction-unit-mask", tmp_path / "case")
    assert report.startswith("# `canonicalize` (`ElideUnitDimsInMultiDimReduction`): wrong result for ")
    assert test in report
    assert "[`vector.multi_reduction`](https://mlir.llvm.org/docs/Dialects/Vector/)" in report
    assert report.count("tosaref") == 1


def test_a_suite_saves_a_test_with_each_failure(tmp_path):
    program = (FIXTURES / "bugs" / "multi-reduction-unit-mask" / "before.mlir").read_text()
    (path,) = written(tmp_path, unit=f"// RUN: mlir-opt %s -canonicalize | FileCheck %s\n{program}")
    assert said("suite", path, "--opt", mlir_opt(22), "--jobs", 1, "-o", tmp_path / "cases")[0] == 1
    (test,) = tmp_path.glob("cases/*/test.mlir")
    assert lit(test.read_text()).complaint.startswith("output 0")
