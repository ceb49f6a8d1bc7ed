"""Findings are data, and the command and the library give the same ones."""

import copy

import numpy as np
import pytest
from command import reported, written

import tosaref
from tosaref.compare.trial import Trial
from tosaref.compilers import CompilerError
from tosaref.files.case_folder import Case
from tosaref.ir import Finding
from tosaref.report import Report
from tosaref.workflows.fuzz.causes import Cause
from tosaref.workflows.reduce.symptoms import sign_of


def function(body, result="tensor<3xi32>", name="main"):
    return f"func.func @{name}(%x: tensor<3xi32>) -> {result} {{\n  %r = {body}\n  return %r : {result}\n}}\n"


DOUBLED = "arith.addi %x, %x : tensor<3xi32>"
SQUARED = "arith.muli %x, %x : tensor<3xi32>"
AFTERS = {
    None: function(DOUBLED),
    "values": function(SQUARED),
    "poison": function("tensor.empty() : tensor<3xi32>"),
    "shape": function("tensor.empty() : tensor<4xi32>", "tensor<4xi32>"),
    "type": function("arith.extsi %x : tensor<3xi32> to tensor<3xi64>", "tensor<3xi64>"),
}


@pytest.mark.parametrize(("cause", "after"), AFTERS.items(), ids=map(str, AFTERS))
def test_the_command_and_the_library_give_one_report(cause, after, tmp_path):
    paths = written(tmp_path, before=function(DOUBLED), after=after)
    report = tosaref.diff(*paths, seed=3, runs=5)
    assert reported("diff", *paths, "--seed", 3, "--runs", 5) == (report.status, report.json())
    assert {finding.cause for finding in report.findings} == {cause} - {None}


def test_a_pipeline_without_a_compiler_is_refused():
    program = tosaref.parse(function(DOUBLED))
    assert tosaref.diff(program, program, pipeline="canonicalize").verdict == "usage"


def test_a_finding_names_its_output_and_element():
    programs = (tosaref.parse(function(body)) for body in (DOUBLED, SQUARED))
    finding = tosaref.diff(*programs, [np.array([0, 5, 2], np.int32)]).findings[0]
    assert (finding.function, finding.output, finding.element, finding.op) == ("main", "result 0", (1,), "arith.muli")


def test_the_message_names_the_function_among_several():
    programs = (tosaref.parse(function(DOUBLED, name="f") + function(body, name="g")) for body in (DOUBLED, SQUARED))
    finding = tosaref.diff(*programs, runs=5).findings[0]
    assert finding.function == "g"
    assert finding.message.startswith("@g: result 0 differs")


def test_a_case_records_the_options_that_it_needs():
    trial = Trial.of(finite=True, rtol=0.0, atol=0.5)
    assert trial.flags == ["--finite", "--rtol=0.0", "--atol=0.5"]
    assert Trial.of_case(Case("", None, None, flags=trial.flags), None, 0) == trial


@pytest.mark.parametrize(
    ("stored", "error"),
    [
        (
            "the output of mlir opt fails its own verifier tosa.add op is wrong",
            CompilerError("invalid-ir", "", "", complaint="'tosa.add' op is wrong"),
        ),
        (
            "mlir-opt-22 crashed (Aborted) LLVM ERROR no such thing",
            CompilerError("compiler-crash", "", "LLVM ERROR: no such thing", complaint="Aborted"),
        ),
    ],
)
def test_a_cause_that_the_first_release_stored_is_recognised(stored, error):
    record = {"verdict": error.verdict, "step": "cse", "pattern": "", "operators": ["tosa.add"], "traits": []}
    sign = sign_of(copy.deepcopy(Report.of([Finding.of(error)])))
    assert Cause.read(record | {"sign": stored}) == Cause(error.verdict, "cse", "", sign, ("tosa.add",), ())


def test_the_instances_of_a_linalg_pattern_template_are_one_cause():
    def cause(pattern):
        return Cause("mismatch", "rank-reduce", pattern, "", ("arith.extui", "linalg.matmul"), ("unsigned",))

    first = cause("RankReduceMatmul<mlir::linalg::MatmulOp, mlir::linalg::VecmatOp>")
    assert first.explains(cause("RankReduceMatmul<mlir::linalg::MatmulOp, mlir::linalg::MatvecOp>"))
    assert not first.explains(cause("Other<mlir::linalg::MatmulOp, mlir::linalg::VecmatOp>"))


def test_the_named_products_of_linalg_are_one_operator_to_a_cause():
    def cause(name):
        return Cause("mismatch", "vectorize", "", "", ("arith.extui", name), ("unsigned",))

    assert cause("linalg.matmul").explains(cause("linalg.batch_matvec"))
    assert not cause("linalg.matmul").explains(cause("linalg.conv_1d"))


def test_complaints_about_one_operation_from_one_pattern_are_one_bug():
    def cause(sign, pattern="Slice"):
        return Cause("invalid-ir", "canonicalize", pattern, sign, ("vector.broadcast",), ())

    sizes, offsets = "vector.extract op expected sizes", "vector.extract op expected offsets"
    assert cause(sizes).explains(cause(offsets))
    assert not cause(sizes).explains(cause("vector.broadcast op expected sizes"))
    assert not cause(sizes, "").explains(cause(offsets, ""))
