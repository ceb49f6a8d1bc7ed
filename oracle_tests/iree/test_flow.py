"""IREE's dialects up to its flow phase. Expected values come from `iree-run-module`."""

import subprocess

import numpy as np
import pytest
from command import said
from tools import tool

import tosaref

CPU = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=vmvx"]
X = np.array([[5, -2, 7, 1], [0, 9, -4, 3], [8, 6, -1, 2]], np.int32)
T, ROW = "tensor<3x4xi32>", "tensor<4xi32>"
MINUS = "{ ^bb0(%a: i32, %b: i32):\n %s = arith.subi %a, %b : i32\n iree_linalg_ext.yield %s : i32 }"
MORE = "{ ^bb0(%a: i32, %b: i32):\n %s = arith.cmpi sgt, %a, %b : i32\n iree_linalg_ext.yield %s : i1 }"
OPERATIONS = f"""
util.global private @row : {ROW}
util.initializer {{
  %0 = util.unfoldable_constant dense<[1, 2, 3, 4]> : {ROW}
  util.global.store %0, @row : {ROW}
  util.return
}}
util.func public @main(%x: {T}) -> ({T}, {T}, {T}, {ROW}, {T}, {ROW}, {T}, {T}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %row = util.global.load @row : {ROW}
  %i = arith.constant dense<[2, 0, 2]> : tensor<3xi32>
  %e = flow.tensor.empty : {T}
  %0 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
      ins(%x, %i : {T}, tensor<3xi32>) outs(%x : {T}) {MINUS} -> {T}
  %1 = iree_linalg_ext.gather dimension_map = [0] ins(%x, %i : {T}, tensor<3xi32>) outs(%e : {T}) -> {T}
  %2:2 = iree_linalg_ext.scan dimension(0) inclusive(false) ins(%x : {T}) outs(%e, %row : {T}, {ROW})
      {MINUS} -> {T}, {ROW}
  %3 = iree_linalg_ext.sort dimension(1) ins(%x : {T}) outs(%e : {T}) {MORE} -> {T}
  %4:2 = iree_linalg_ext.arg_compare dimension(0) ins(%x : {T}) outs(%row, %row : {ROW}, {ROW})
      {MORE} -> {ROW}, {ROW}
  %part = flow.tensor.slice %x[%c2, %c0 for %c1, %c4] : {T} -> tensor<1x4xi32>
  %5 = flow.tensor.update %part, %x[%c1, %c0] : tensor<1x4xi32> -> %x as {T}
  %one = flow.tensor.load %x[%c1, %c2] : {T}
  %6 = flow.tensor.splat %one : {T}
  util.return %0, %1, %2#0, %2#1, %3, %4#1, %5, %6 : {T}, {T}, {T}, {ROW}, {T}, {ROW}, {T}, {T}
}}
"""
MODEL = """
func.func @main(%x: tensor<?x4xi32>, %unused: tensor<2xui8>) -> tensor<?x4xi32> {
  %0 = "tosa.abs"(%x) : (tensor<?x4xi32>) -> tensor<?x4xi32>
  %1 = "tosa.bitwise_xor"(%0, %x) : (tensor<?x4xi32>, tensor<?x4xi32>) -> tensor<?x4xi32>
  return %1 : tensor<?x4xi32>
}
"""
DOUBLES = """
func.func @main(%x: tensor<4xf64>, %y: tensor<4xf64>) -> tensor<4xf64> {
  %0 = arith.mulf %x, %y : tensor<4xf64>
  return %0 : tensor<4xf64>
}
"""


def compiled(folder, text, *flags):
    """The source, the output and the log."""
    source, output, log = folder / "model.mlir", folder / "out", folder / "log"
    source.write_text(text)
    command = [tool("iree-compile"), source, *CPU, *flags, "--mlir-disable-threading", "-o", output]
    log.write_bytes(subprocess.run(command, check=True, capture_output=True).stderr)
    return source, output, log


def test_operations_give_what_iree_gives(tmp_path):
    source, module, _ = compiled(tmp_path, OPERATIONS)
    ours = tosaref.load(source).run(X)
    np.save(tmp_path / "x.npy", X)
    outputs = [tmp_path / f"{n}.npy" for n in range(len(ours))]
    flags = [f"--module={module}", "--function=main", f"--input=@{tmp_path / 'x.npy'}"]
    subprocess.run([tool("iree-run-module"), *flags, *(f"--output=@{path}" for path in outputs)], check=True)
    assert [value.tolist() for value in ours] == [np.load(path).tolist() for path in outputs]


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [(MODEL, "arith.xori", "arith.ori"), (DOUBLES, "arith.mulf", "arith.addf")],
    ids=["signs", "f64"],
)
def test_deliberate_changes_of_type_are_no_alarm_and_hide_no_later_fault(tmp_path, text, right, wrong):
    flags = "--compile-to=flow", "--mlir-print-ir-after-all", "--mlir-print-ir-after-change"
    source, _, log = compiled(tmp_path, text, *flags)
    assert said("bisect", source, "--log", log, "--runs", 4)[0] == 0
    head, name, tail = log.read_text().partition("iree-flow-outline-dispatch-regions")
    log.write_text(head + name + tail.replace(right, wrong))
    status, report = said("bisect", source, "--log", log, "--runs", 4)[:2]
    assert status == 1
    assert name in report
