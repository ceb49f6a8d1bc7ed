import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from command import FIXTURES, reported, written
from planted import faulty_compiler, moody_compiler
from tools import mlir_opt

import tosaref
from tosaref.compare.comparison import Compilation, compare
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.compilers.opt import Exit
from tosaref.text import text_of
from tosaref.workflows.reduce.cuts import bypassed
from tosaref.workflows.reduce.drafts import Draft
from tosaref.workflows.reduce.reduction import reduce

HAYSTACK = FIXTURES / "haystacks" / "resize" / "before.mlir"
PERSON_DETECT = FIXTURES.parent.parent / "shared" / "cases" / "models" / "person_detect_int8"
NETWORKS = [FIXTURES / "networks" / "depthwise-int8", *filter(Path.is_dir, [PERSON_DETECT])]


def operators(folder):
    return re.findall(r'= "?(tosa\.(?!const)\w+)', (folder / "before.mlir").read_text())


def test_a_haystack_shrinks_to_its_needle_and_a_report(tmp_path):
    folder = tmp_path / "case"
    status, _ = reported("reduce", HAYSTACK, "--opt", mlir_opt(22), "-o", folder)
    assert status == 1
    assert operators(folder) == ["tosa.resize"]
    assert np.load(folder / "input_0.npy").size <= 4
    assert json.loads((folder / "case.json").read_text())["pipeline"] == "builtin.module(func.func(tosa-to-linalg))"
    assert reported("replay", folder, "--opt", mlir_opt(22))[0] == 0
    report = (folder / "report.md").read_text()
    for part in ((folder / "before.mlir").read_text(), "LLVM version 22", "--pass-pipeline=", "actual 0", "`RESIZE`"):
        assert part in report


def test_the_failure_stays_the_same_when_a_simpler_one_is_in_reach(tmp_path):
    t = "tensor<8xi32>"
    [source] = written(
        tmp_path,
        before=f"""func.func @main(%a: {t}, %b: {t}) -> ({t}, {t}) {{
          %0 = tosa.bitwise_and %a, %b : ({t}, {t}) -> {t}
          %1 = tosa.bitwise_or %a, %b : ({t}, {t}) -> {t}
          return %1, %0 : {t}, {t}
        }}""",
    )
    tool = faulty_compiler(tmp_path, mlir_opt(22), "tosa-to-linalg", "arith.(andi|ori)", "arith.xori")
    assert reported("reduce", source, "--opt", tool, "-o", tmp_path / "case")[0] == 1
    assert operators(tmp_path / "case") == ["tosa.bitwise_or"]


CHAIN = """func.func @main(%a: i32, %b: i32) -> (i32, i32) {
  %0 = arith.addi %a, %b : i32
  %1 = arith.muli %0, %b : i32
  %2 = arith.xori %1, %a : i32
  %3 = arith.andi %2, %0 : i32
  return %3, %1 : i32, i32
}"""
CRASHING = """
parts = text.split('// -----')
for part in parts if 'cse' in str(sys.argv) else ():
    if 'muli' in part or (FICKLE and len(parts) > 1): os.abort()
    print('Total Execution Time', file=sys.stderr, flush=True)
"""


@pytest.mark.parametrize("fickle", [False, True], ids=["as-alone", "in-every-batch"])
def test_a_crash_is_reduced_to_what_crashes_alone(tmp_path, fickle):
    compiler = Compiler(str(moody_compiler(tmp_path, mlir_opt(22), CRASHING.replace("FICKLE", str(fickle)))))
    passes = compiler.passes("cse")
    failed = compare(tosaref.parse(CHAIN), Compilation(compiler, passes), Trial())
    reduced = reduce(failed, compiler, passes, Trial())
    assert reduced.comparison.report.verdict == "compiler-crash"
    assert re.findall(r"arith\.(?!constant)(\w+)", reduced.comparison.before.source.text) == ["muli"]


def test_a_fault_in_a_dead_value_is_reported_as_a_plain_program(tmp_path):
    [source] = written(tmp_path, before=CHAIN.replace("return %3, %1", "return %a, %b"))
    tool = faulty_compiler(tmp_path, mlir_opt(22), "cse", "arith.andi", "arith.ori")
    assert reported("reduce", source, "--opt", tool, "--pipeline", "cse", "-o", tmp_path / "case")[0] == 1
    text = (tmp_path / "case" / "before.mlir").read_text()
    assert "arith.andi" in text and "tosaref" not in text


def test_a_right_compilation_writes_nothing(tmp_path):
    status, _ = reported("reduce", HAYSTACK, "--opt", mlir_opt(22), "--pipeline", "cse", "-o", tmp_path / "case")
    assert status == 0
    assert not (tmp_path / "case").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_best_case_so_far(tmp_path, number):
    """The compiler hangs once it is given a program that has been cut down."""
    hang = (
        "if 0 < len(text) < 3000 and 'pass-pipeline' in sys.argv[1]:\n"
        "    if os.path.exists('once'): open('hung', 'w').close(); time.sleep(600)\n"
        "    open('once', 'w').close()\n"
    )
    tool = moody_compiler(tmp_path, mlir_opt(22), hang)
    command = [sys.executable, "-m", "tosaref", "reduce", HAYSTACK, "--opt", tool, "-o", "case", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "hung").exists() and process.poll() is None:
            time.sleep(0.05)
        os.kill(process.pid, number)
        report = json.load(process.stdout)
    assert (process.returncode, report["finished"]) == (1, False)
    assert operators(tmp_path / "case") == ["tosa.resize"]
    assert reported("replay", tmp_path / "case")[0] == 0


@pytest.mark.parametrize("network", NETWORKS, ids=lambda folder: folder.name)
def test_both_commands_find_a_fault_planted_in_a_network(tmp_path, network):
    """The sum of an average pool is planted with a maximum."""
    sums = ("linalg.pooling_nhwc_sum", "linalg.pooling_nhwc_max")
    tool = faulty_compiler(tmp_path, mlir_opt(22), "tosa-to-linalg-named", *sums)
    arguments = [network / "model.mlir", "--opt", tool, "-i", network / "input_0.npy"]
    status, report = reported("bisect", *arguments)
    assert (status, report["pass"]) == (1, "tosa-to-linalg-named")
    assert report["findings"][-1]["source"]["op"] == "tosa.avg_pool2d"
    assert reported("reduce", *arguments, "-o", tmp_path / "case")[0] == 1
    assert operators(tmp_path / "case") == ["tosa.avg_pool2d"]


def test_the_body_of_a_named_operation_is_left_as_its_name_says():
    type_ = "tensor<2xi32>"
    product = f"linalg.mul ins(%a, %b : {type_}, {type_}) outs(%a : {type_}) -> {type_}"
    text = f"func.func @main(%a: {type_}, %b: {type_}) -> {type_} {{\n%y = {product}\nreturn %y : {type_}\n}}"
    program = tosaref.parse(Compiler(mlir_opt(22)).reread(text))
    draft = Draft(program.parts[0], "main", [np.int32([2, 3])] * 2, [], program.settings, program.release)
    assert "arith.muli" in draft.text
    assert {("linalg.mul" in other.text, "arith.muli" in other.text) for other in bypassed(draft)} == {(False, False)}


def test_a_loop_keeps_a_trip_since_hoisting_out_of_an_idle_one_is_another_bug(tmp_path):
    case = FIXTURES / "bugs" / "affine-hoist-aliased-load"
    assert reported("reduce", case, "--opt", mlir_opt(22), "-o", tmp_path / "case")[0] == 1
    text = (tmp_path / "case" / "before.mlir").read_text()
    assert "affine.load" in text
    assert "0 to 0" not in text


def test_loops_and_conditions_around_a_fault_go(tmp_path, monkeypatch):
    [source] = written(
        tmp_path,
        before="""func.func @main(%m: memref<4xi32>, %a: i32) -> i32 {
          %k = arith.constant 77 : i32
          %r = affine.for %i = 0 to 3 iter_args(%x = %a) -> i32 {
            %unused = affine.if affine_set<(d0) : (d0 - 1 >= 0)>(%i) -> i32 {
              %o = arith.ori %x, %k : i32
              affine.store %o, %m[(%i * 3) mod 4] : memref<4xi32>
              affine.yield %o : i32
            } else {
              affine.yield %k : i32
            }
            %next = arith.addi %x, %k overflow<nsw> : i32
            affine.yield %next : i32
          }
          return %r : i32
        }""",
    )

    def faulty(self, flags, text, trace=True):
        """It only prints its input, so that the many calls cost nothing."""
        printed = text_of(tosaref.parse(text).parts[0]) if text else ""
        return Exit(0, printed.replace("arith.ori", "arith.xori") if "cse" in str(flags) else printed, "")

    monkeypatch.setattr(Compiler, "call", faulty)
    assert reported("reduce", source, "--opt", sys.executable, "--pipeline", "cse", "-o", tmp_path / "case")[0] == 1
    left = set(re.findall(r"\b(?:arith|affine)\.\w+", (tmp_path / "case" / "before.mlir").read_text()))
    assert left - {"arith.constant", "affine.store"} == {"arith.ori"}
