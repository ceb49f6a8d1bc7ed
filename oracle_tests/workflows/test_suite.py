"""`tosaref suite`. What a script means is as in lit's TestRunner.py."""

import json
from collections import deque
from functools import partial
from os import _exit
from pathlib import Path
from time import sleep
from xml.etree import ElementTree

import numpy as np
import pytest
from command import reported, said
from tools import mlir_opt

import tosaref
from tosaref.workflows.suite.pool import Job, work_off
from tosaref.workflows.suite.runs import Run, runs_of


def read(script, path=Path("test.mlir")):
    text = "".join(f"// {line}\n" for line in script.split("\n"))
    return [run.passes if isinstance(run, Run) else f"unused: {run.reason}" for run in runs_of(path, text, "my-tool")]


@pytest.mark.parametrize(
    ("script", "passes"),
    [
        ("RUN: mlir-opt %s -a \\\nRUN:  -b='x=1 y=2' -verify-diagnostics | FileCheck %s", ["-a '-b=x=1 y=2'"]),
        ("RUN: iree-opt -a < %s 2>&1 | foo-opt -b - | FileCheck %s", ["-a | -b"]),
        (
            "RUN: my-tool %s -a -o %t && my-tool %t -b > %t.2\nRUN: cat %t.2 | my-tool -c",
            ["-a", "-a | -b", "-a | -b | -c"],
        ),
        (
            "DEFINE: %{f} = -a\nDEFINE: %{go} = mlir-opt %s %{f}\nRUN: %{go}\nREDEFINE: %{f} = -b\nRUN: %{go}",
            ["-a", "-b"],
        ),
        ("RUN: not mlir-opt %s %if asserts %{ -a %} %else %{ -b=%(line+1) %}", ["-b=2"]),
        ("RUN: mlir-opt %s -a\nEND.\nRUN: mlir-opt %s -b", ["-a"]),
    ],
)
def test_a_script_is_read_as_lit_does(script, passes):
    assert read(script) == passes


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("RUN: sed s/a/b/ %s | mlir-opt -a", "comes from sed"),
        ("RUN: mlir-opt %s -a=file=/etc/x", "outside"),
        ("RUN: mlir-opt %s -a=file=../x", "outside"),
        ("RUN: mlir-opt %s --load-pass-plugin=%S/x.so", "may not choose"),
        ("RUN: mlir-opt %s -a=%mine", "%mine"),
        ("XFAIL: *\nRUN: mlir-opt %s", "XFAIL"),
        ("RUN: mlir-opt %s \\", "backslash"),
    ],
)
def test_a_line_that_cannot_be_used_says_why(script, reason):
    (found,) = read(script)
    assert found.startswith("unused") and reason in found


def test_a_piece_of_a_split_file_keeps_its_lines():
    text = "// RUN: split-file %s %t && mlir-opt %t/b.mlir\n//--- a.mlir\none\n//--- b.mlir\ntwo\n"
    (run,) = runs_of(Path("test.mlir"), text, "mlir-opt")
    assert (run.text, run.first_line) == ("two\n", 5)


def test_a_job_that_hangs_or_dies_costs_no_other():
    got = []
    works = [(partial(sleep, 600), 0.1), (partial(_exit, 1), 600), (partial(abs, -3), 600)]
    work_off(deque(Job(work, got.append, lambda e: got.append(e.verdict), limit) for work, limit in works), 1)
    assert got == ["inconclusive", "inconclusive", 3]


# Release 22 folds index -> i8 -> index away: https://github.com/llvm/llvm-project/issues/90296
TEST = """// RUN: mlir-opt %s -split-input-file -verify-diagnostics \\
// RUN:   -transform-preload-library='transform-library-paths=%p/library.mlir' \\
// RUN:   -transform-interpreter -sccp -canonicalize
func.func @same(%x: i32) -> i32 {
  return %x : i32
}
// -----
func.func @refused(%x: i32) -> i64 {
  // expected-error @+1 {{type}}
  return %x : i32
}
// -----
module @inner {
  func.func @byte(%wide: index) {
    %0 = arith.index_cast %wide : index to i8
    %1 = arith.index_cast %0 : i8 to index
    return
  }
}
// -----
func.func private @fitted(%x: i32) -> i32 {
  %0 = arith.addi %x, %x : i32
  return %0 : i32
}
func.func @caller() -> i32 {
  %0 = arith.constant 2 : i32
  %1 = call @fitted(%0) : (i32) -> i32
  return %1 : i32
}
"""
LIBRARY = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    transform.print %root : !transform.any_op
    transform.yield
  }
}"""


def test_each_function_gets_a_verdict_and_a_known_failure_does_not_count(tmp_path):
    (tmp_path / "test.mlir").write_text(TEST)
    (tmp_path / "library.mlir").write_text(LIBRARY)
    command = "suite", tmp_path / "test.mlir", "--opt", mlir_opt(22), "--jobs", 1
    status, report = reported(*command, "--junit", tmp_path / "junit.xml", "-o", tmp_path / "cases")
    assert [(each["name"], each["line"], each["changed"], each["verdict"]) for each in report["functions"]] == [
        ("same", 4, False, "ok"),
        ("refused", 8, False, "declined"),
        ("byte", 14, True, "mismatch"),
        ("fitted", 21, True, "ok"),
        ("caller", 25, True, "ok"),
    ]
    assert status == 1
    (failure,) = ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")
    assert "test.mlir:16" in failure.text and "%wide" in failure.text
    assert said("replay", tmp_path / "cases", "--opt", mlir_opt(22))[0] == 0
    (tmp_path / "known.json").write_text(json.dumps(report))
    (tmp_path / "test.mlir").write_text(f"\n{TEST}")
    assert said(*command, "--known", tmp_path / "known.json")[0] == 0


def test_a_crash_of_the_tool_costs_its_function_alone(tmp_path):
    tool = tmp_path / "crashing-opt"
    tool.write_text(
        f'#!/bin/sh\ntext=$(cat)\ncase "$*^$text" in *-cse*^*fatal*) kill -SEGV $$;; esac\n'
        f'printf "%s\\n" "$text" | {mlir_opt(22)} "$@"\n'
    )
    tool.chmod(0o755)
    functions = (f"func.func @{name}() {{\n  return\n}}\n" for name in ("fine", "fatal"))
    (tmp_path / "test.mlir").write_text(f"// RUN: mlir-opt %s -cse\n{''.join(functions)}")
    _, report = reported("suite", tmp_path, "--opt", tool, "--jobs", 1)
    assert [each["verdict"] for each in report["functions"]] == ["ok", "compiler-crash"]


def test_output_that_the_tool_cannot_read_is_invalid_and_costs_its_function_alone(tmp_path):
    """Release 22 folds the comparison to a constant of dynamic shape."""
    (tmp_path / "test.mlir").write_text("""// RUN: mlir-opt %s -canonicalize
func.func @fine(%x: i8) -> i1 {
  %same = arith.cmpi sle, %x, %x : i8
  return %same : i1
}
func.func @dynamic(%x: tensor<2x?xi8>) -> tensor<2x?xi1> {
  %same = arith.cmpi sle, %x, %x : tensor<2x?xi8>
  return %same : tensor<2x?xi1>
}""")
    status, report = reported("suite", tmp_path / "test.mlir", "--opt", mlir_opt(22), "--jobs", 1, "-o", tmp_path / "o")
    assert (status, [each["verdict"] for each in report["functions"]]) == (1, ["ok", "invalid-ir"])
    assert said("replay", tmp_path / "o", "--opt", mlir_opt(22))[0] == 0


def test_a_case_keeps_the_flags_of_its_line_and_can_be_reduced(tmp_path):
    script = TEST.split("func.func")[0].replace("-sccp", "-allow-unregistered-dialect")
    (tmp_path / "test.mlir").write_text(
        f"""{script}func.func @byte(%wide: index) -> (index, index) {{
          %0 = arith.index_cast %wide : index to i8
          %1 = arith.index_cast %0 : i8 to index
          %2 = arith.muli %wide, %wide : index
          "my.use"(%2) : (index) -> ()
          return %1, %2 : index, index
        }}"""
    )
    (tmp_path / "library.mlir").write_text(LIBRARY.replace("transform.print %root : !transform.any_op", ""))
    opt, case, small = ("--opt", mlir_opt(22)), tmp_path / "cases/test_byte", tmp_path / "small"
    assert said("suite", tmp_path / "test.mlir", *opt, "--jobs", 1, "-o", case.parent)[0] == 1
    (tmp_path / "library.mlir").unlink()
    assert said("reduce", case, *opt, "-o", small)[0] == 1
    assert "muli" not in (small / "before.mlir").read_text()
    assert said("replay", case, small, *opt)[0] == 0

    record = json.loads((case / "case.json").read_text())
    record["opt_flags"].append(f"--log-actions-to={tmp_path / 'log'}")
    (case / "case.json").write_text(json.dumps(record))
    assert said("replay", case, *opt)[0] == said("reduce", case, *opt, "-o", tmp_path / "other")[0] == 2
    assert not (tmp_path / "log").exists()


def test_a_huge_product_is_refused_by_its_work_and_not_by_the_clock(tmp_path):
    (tmp_path / "test.mlir").write_text(
        """// RUN: mlir-opt %s -linalg-generalize-named-ops
        func.func @huge() -> T {
          %0 = arith.constant dense<1.0> : T
          %1 = linalg.matmul ins(%0, %0 : T, T) outs(%0 : T) -> T
          return %1 : T
        }""".replace(" T", " tensor<4096x4096xf32>")
    )
    _, report = reported("suite", tmp_path, "--opt", mlir_opt(22), "--jobs", 1)
    assert "more than its share" in report["functions"][0]["message"]


def test_the_functions_of_iree_are_functions():
    program = tosaref.parse("""
      util.func private @twice(%x: i32) -> i32 {
        %0 = arith.addi %x, %x : i32
        util.return %0 : i32
      }
      util.func public @main(%x: i32) -> i32 {
        %0 = util.call @twice(%x) : (i32) -> i32
        util.return %0 : i32
      }""")
    assert program.run(np.int32(3))[0] == 6


def test_a_pipe_is_judged_up_to_the_call_that_the_tool_refuses(tmp_path):
    (tmp_path / "test.mlir").write_text("""// RUN: mlir-opt %s -canonicalize | mlir-opt -cse=no-such-option
    func.func @f() -> i32 {
      %0 = ub.poison : i8
      %1 = arith.extsi %0 : i8 to i32
      return %1 : i32
    }""")
    _, report = reported("suite", tmp_path, "--opt", mlir_opt(22), "--jobs", 1)
    (function,), (unused,) = report["functions"], report["unused"]
    assert (function["passes"], function["changed"], function["verdict"]) == ("-canonicalize", True, "ok")
    assert "only undefined behaviour" in function["message"]
    assert "no-such-option" in unused["reason"]
