"""`--runner`. The right outputs are MLIR's own lowerings, and the wrong ones are edits of those."""

import subprocess

import pytest
from tools import mlir_opt, tool

import tosaref

BUFFERIZE = "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map}"
LOOPS = f"func.func(tosa-to-linalg),{BUFFERIZE},convert-linalg-to-loops,convert-scf-to-cf"
TO_LLVM = "convert-to-llvm,reconcile-unrealized-casts"
EXP = """func.func @main(%a: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = tosa.exp %a : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}"""
MIXTURE = """!m = memref<?x3xi8, strided<[?, 2], offset: 1>>
func.func @main(%m: !m, %v: vector<2x3xi1>, %w: vector<2x3xi1>, %i: index, %x: i8) -> (vector<2x3xi1>, index, !m) {
  %one = arith.constant 1 : index
  memref.store %x, %m[%one, %one] : !m
  %r = arith.xori %v, %w : vector<2x3xi1>
  return %r, %i, %m : vector<2x3xi1>, index, !m
}"""
PRINTS = """func.func @main(%a: i32, %b: i32) {
  %0 = arith.xori %a, %b : i32
  vector.print %0 : i32
  return
}"""


def lowered(source, passes=TO_LLVM):
    command = [mlir_opt(22), f"--pass-pipeline=builtin.module({passes})"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def judged(source, passes=TO_LLVM, edit=("", ""), **options):
    text = lowered(source, passes)
    assert edit[0] in text
    options = {"runner": tool("mlir-runner-22"), "runs": 24} | options
    return tosaref.diff(tosaref.parse(source), tosaref.parse(text.replace(*edit)), **options)


@pytest.mark.parametrize(
    ("source", "passes"),
    [
        (MIXTURE, TO_LLVM),
        (PRINTS, TO_LLVM),
        (EXP, f"{LOOPS},convert-math-to-llvm"),
        (
            EXP,
            f"{LOOPS},buffer-results-to-out-params{{modify-public-functions}},"
            f"convert-func-to-llvm{{use-bare-ptr-memref-call-conv}},{TO_LLVM}",
        ),
    ],
    ids=["descriptors and packed results", "printing", "mixed dialects", "bare out-parameters"],
)
def test_a_right_lowering_is_ok(source, passes):
    assert judged(source, passes).verdict == "ok"


@pytest.mark.parametrize(
    ("source", "passes", "edit", "verdict"),
    [
        (EXP, f"{LOOPS},{TO_LLVM}", ("llvm.intr.exp(", "llvm.intr.exp2("), "mismatch"),
        (PRINTS, TO_LLVM, ("llvm.xor", "llvm.or"), "mismatch"),
        (PRINTS, TO_LLVM, ("llvm.return", "llvm.intr.trap\n llvm.return"), "undefined-behavior"),
        (PRINTS, TO_LLVM, ("@printI64", "@nowhere"), "unsupported"),
        (PRINTS, TO_LLVM, ("%arg1: i32", "%arg1: i32, %more: i32"), "inconclusive"),
    ],
    ids=["wrong floats", "wrong text", "a crash", "cannot link", "another signature"],
)
def test_an_edited_lowering_is_not_ok(source, passes, edit, verdict, monkeypatch):
    monkeypatch.setattr("tosaref.compare.execution._SHRINKING_TRIES", 1)
    assert judged(source, passes, edit).verdict == verdict


def test_a_buffer_whose_elements_were_packed_is_no_alarm():
    source = """func.func @main(%m: memref<8xi4>) -> i32 {
      %i = arith.constant 3 : index
      %0 = memref.load %m[%i] : memref<8xi4>
      %1 = arith.extui %0 : i4 to i32
      return %1 : i32
    }"""
    packed = """func.func @main(%m: memref<4xi8>) -> i32 {
      %i = arith.constant 1 : index
      %four = arith.constant 4 : i8
      %0 = memref.load %m[%i] : memref<4xi8>
      %1 = arith.shrui %0, %four : i8
      %2 = arith.extui %1 : i8 to i32
      return %2 : i32
    }"""
    report = tosaref.diff(tosaref.parse(source), tosaref.parse(lowered(packed)), runner=tool("mlir-runner-22"))
    assert report.verdict == "inconclusive"
    assert "never i4" in report.findings[0].message
    assert judged(source).verdict == "ok"


def test_without_a_runner_the_message_names_the_option():
    report = judged(PRINTS, runner=None)
    assert report.status == 5
    assert "--runner" in report.findings[0].message
