"""Bisecting and reducing within a transform schedule. Each fault is a real one of release 22."""

import json
import re

import numpy as np
import pytest
from command import FIXTURES, reported, written
from tools import mlir_opt

import tosaref
from tosaref.compilers import Compiler
from tosaref.compilers.opt import GENERIC
from tosaref.compilers.pipelines import Pass
from tosaref.ir import Source
from tosaref.workflows.fuzz.ledger import recorded_cause
from tosaref.workflows.fuzz.parcels import packed
from tosaref.workflows.fuzz.targets import Target
from tosaref.workflows.fuzz.triage import triage
from tosaref.workflows.reduce.drafts import Draft
from tosaref.workflows.reduce.schedule_cuts import keeps_promises

OP = "!transform.any_op"
PRELOADING = "transform-preload-library{transform-library-paths=steps.mlir},transform-interpreter"


def payload(size, body):
    t = f"tensor<{size}xi32>"
    return f"""func.func @main(%a: {t}) -> {t} {{
  %r = linalg.map ins(%a : {t}) outs(%a : {t}) (%x: i32, %o: i32) {{
    %y = {body} %x, %x : i32
    linalg.yield %y : i32
  }}
  return %r : {t}
}}
"""


def library(*sequences):
    return "module attributes {transform.with_named_sequence} {\n" + "\n".join(sequences) + "\n}\n"


def main(*steps):
    head = f"transform.named_sequence @__transform_main(%root: {OP} {{transform.readonly}}) {{"
    return "\n".join([head, *steps, "transform.yield", "}"])


def match(result, name):
    return f'{result} = transform.structured.match ops{{["{name}"]}} in %root : ({OP}) -> {OP}'


def include(result, name, handle):
    return f"{result} = transform.include @{name} failures(propagate) ({handle}) : ({OP}) -> {OP}"


def sequence(name, *steps):
    head = f"transform.named_sequence @{name}(%op: {OP} {{transform.consumed}}) -> {OP} {{"
    return "\n".join([head, *steps, f"transform.yield %t : {OP}", "}"])


TILE = f"%t, %l = transform.structured.tile_using_for %op tile_sizes [4] : ({OP}) -> ({OP}, {OP})"
VECTORIZE = f"transform.structured.vectorize %t vector_sizes [4] : {OP}"
# The lanes that are off divide by poison.
NESTED = library(
    sequence("tile", TILE),
    sequence("lower", include("%t", "tile", "%op")),
    f"transform.named_sequence @finish(%t: {OP} {{transform.consumed}}) {{\n{VECTORIZE}\ntransform.yield\n}}",
    main(
        match("%none", "linalg.matmul"),
        include("%idle", "lower", "%none"),
        match("%map", "linalg.map"),
        include("%tiled", "lower", "%map"),
        f"transform.include @finish failures(propagate) (%tiled) : ({OP}) -> ()",
        match("%f", "func.func"),
        f"transform.apply_cse to %f : {OP}",
    ),
)


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.arange(1, 7, dtype=np.int32))
    return tmp_path


@pytest.mark.parametrize("preloaded", [False, True])
def test_bisect_names_a_step_in_an_included_sequence_by_its_place(folder, preloaded):
    text = payload(6, "arith.divui") + ("" if preloaded else NESTED)
    written(folder, before=text, steps=NESTED)
    pipeline = PRELOADING if preloaded else "cse,transform-interpreter"
    status, report = reported("bisect", "before.mlir", "--opt", mlir_opt(22), "--pipeline", pipeline, "-i", "a.npy")
    assert (status, report["pass"], report["step"]) == (1, "transform-interpreter", "transform.structured.vectorize")
    place = f"steps.mlir:{line_of(NESTED, VECTORIZE)}:1" if preloaded else f"before.mlir:{line_of(text, VECTORIZE)}:1"
    assert report["steps"] == [{"op": report["step"], "location": place, "sequences": ["__transform_main", "finish"]}]
    assert report["pattern"] is None


def test_bisect_names_the_set_of_patterns_and_the_pattern(folder):
    case, sets = FIXTURES / "bugs" / "transfer-write-mask-order", ("lower_scan", "transfer_permutation_patterns")
    listed = [f"transform.apply_patterns.vector.{name}" for name in (*sets, "lower_bitcast")]
    steps = main(match("%f", "func.func"), "transform.apply_patterns to %f {", *listed, f"}} : {OP}")
    written(folder, steps=library(steps))
    _, report = reported("bisect", case / "before.mlir", "--opt", mlir_opt(22), "--pipeline", PRELOADING)
    assert (report["step"], report["pattern"]) == (listed[1], "TransferWriteNonPermutationLowering")


def test_triage_leaves_one_file_with_the_needed_steps_and_blames_the_step(folder):
    written(folder, before=payload(1, "arith.divui"), steps=NESTED)
    np.save("input_0.npy", np.ones(1, np.int32))
    case = {"release": 22, "kind": "undefined-behavior", "pipeline": PRELOADING}
    (folder / "case.json").write_text(json.dumps(case))
    triaged = triage(Target(mlir_opt(22), Compiler(mlir_opt(22)).version, 60), packed(folder), 300)
    assert triaged.cause.step == "transform.structured.vectorize"
    assert "steps.mlir" not in triaged.parcel
    left = re.findall(r"transform\.(structured\.\w+|include|apply_\w+)", triaged.parcel["before.mlir"].decode())
    assert left == ["structured.match", "structured.vectorize"]


@pytest.mark.parametrize(("size", "may_go"), [("?", False), (3, True)])
def test_tiling_goes_only_where_the_compiler_checks_that_the_vectors_cover_the_loop(size, may_go):
    compiler, passes, both = Compiler(mlir_opt(22)), [Pass("transform-interpreter")], []
    for steps in ([match("%t", "linalg.map"), VECTORIZE], [match("%op", "linalg.map"), TILE, VECTORIZE]):
        source = Source("before.mlir", payload(size, "arith.divui") + library(main(*steps)))
        before, after = (tosaref.parse(compiler.compile(source, run, [GENERIC])) for run in ([], passes))
        both += [Draft(before.parts[0], "main", [], passes, before.settings, 22), after]
    assert keeps_promises(*both) == may_go


def test_a_recorded_cause_that_names_no_step_is_found_again(tmp_path):
    cause = {"verdict": "mismatch", "pattern": "", "sign": "", "operators": [], "traits": []}
    for step, kept in (("transform-interpreter", False), ("transform.structured.vectorize", True)):
        (tmp_path / "case.json").write_text(json.dumps({"compiler": "22", "cause": cause | {"step": step}}))
        assert bool(recorded_cause(tmp_path, "22")) == kept
