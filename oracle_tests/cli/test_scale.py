"""Programs that are deep, long or made of many functions."""

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from command import FIXTURES, inputs_of, reported, written

import tosaref
from tosaref.text import text_of

DEPTH = tosaref.Limits().nesting
T = "tensor<2xf32>"
X = np.array([1, -2], np.float32)
HEAD = f"""func.func @main(%x: {T}) -> {T} {{
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%yes = arith.constant true
%cond = arith.constant dense<true> : tensor<i1>
"""
LEVELS = {
    "scf.for": (
        "%r = scf.for %i{n} = %c0 to %c1 step %c1 iter_args(%a{n} = %x) -> {T} {{",
        "scf.yield %r : {T} }}",
    ),
    "scf.if": ("%r = scf.if %yes -> {T} {{", "scf.yield %r : {T} }} else {{ scf.yield %x : {T} }}"),
    "affine.for": ("%r = affine.for %i{n} = 0 to 1 iter_args(%a{n} = %x) -> {T} {{", "affine.yield %r : {T} }}"),
    "tosa.cond_if": (
        '%r = "tosa.cond_if"(%cond) ({{',
        "tosa.yield %r : {T} }}, {{ tosa.yield %x : {T} }}) : (tensor<i1>) -> {T}",
    ),
}


def nested(kind, depth, operator="add"):
    """x + x, inside so many regions."""
    opening, closing = ([text.format(n=n, T=T) for n in range(depth)] for text in LEVELS[kind])
    core = f"%r = tosa.{operator} %x, %x : ({T}, {T}) -> {T}"
    return "\n".join([HEAD, *opening, core, *closing, f"return %r : {T} }}"])


def calling(depth, operator="add"):
    """x + x, at the end of a chain of so many functions."""
    bodies = [f"func.call @f{n + 1}(%x) : ({T}) -> {T}" for n in range(depth - 1)]
    bodies.append(f"tosa.{operator} %x, %x : ({T}, {T}) -> {T}")
    names = ["@main", *(f"private @f{n}" for n in range(1, depth))]
    return "\n".join(f"func.func {f}(%x: {T}) -> {T} {{ %r = {b} return %r : {T} }}" for f, b in zip(names, bodies))


def deepest(kind, operator="add"):
    """The function's body and the brackets of types and attributes take a few of the levels."""
    return calling(DEPTH, operator) if kind == "calls" else nested(kind, DEPTH - 5, operator)


@pytest.mark.parametrize("kind", [*LEVELS, "calls"])
def test_a_program_at_the_nesting_limit_is_printed_verified_run_and_judged(kind):
    settings = sys.getrecursionlimit(), gc.isenabled(), gc.get_threshold()
    program = tosaref.parse(str(tosaref.parse(deepest(kind))))
    assert program.verify() == []
    np.testing.assert_array_equal(program.run(X)[0], X + X)
    assert tosaref.diff(program, program, runs=2).verdict == "ok"
    assert tosaref.diff(program, tosaref.parse(deepest(kind, "sub")), [X]).verdict == "mismatch"
    assert (sys.getrecursionlimit(), gc.isenabled(), gc.get_threshold()) == settings


def test_a_region_counts_once_in_the_generic_form_too():
    module = tosaref.parse(nested("scf.if", 100)).parts[0]
    program = tosaref.parse(text_of(module), limits=tosaref.Limits(nesting=110))
    np.testing.assert_array_equal(program.run(X)[0], X + X)


@pytest.mark.parametrize("text", [nested("scf.if", 2 * DEPTH), calling(2 * DEPTH)], ids=["regions", "calls"])
def test_the_nesting_limit_can_be_raised(tmp_path, text):
    (path,) = written(tmp_path, deep=text)
    status, report = reported("run", path)
    assert status == 2
    assert "--max-nesting" in report["findings"][0]["message"]
    assert reported("run", path, "--max-nesting", 3 * DEPTH)[0] == 0


def test_nesting_beyond_the_stack_is_a_usage_error(tmp_path):
    endless = calling(2).replace(f"tosa.add %x, %x : ({T}, {T})", f"func.call @f1(%x) : ({T})")
    limit = sys.getrecursionlimit()
    for path in written(tmp_path, regions=nested("scf.if", 10_000), calls=endless):
        status, report = reported("run", path, "--max-nesting", 10**9)
        assert status == 2
        assert "stack" in report["findings"][0]["message"]
    assert sys.getrecursionlimit() == limit


def test_values_are_freed_after_their_last_use():
    x, type_, length = np.ones(250_000, np.float32), "tensor<250000xf32>", 100
    steps = "\n".join(f"%{n + 1} = tosa.add %{n}, %0 : ({type_}, {type_}) -> {type_}" for n in range(length))
    program = tosaref.parse(f"func.func @main(%0: {type_}) -> {type_} {{ {steps} return %{length} : {type_} }}")
    tracemalloc.start()
    try:
        (result,) = program.run(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result == length + 1).all()
    assert peak < 20 * x.nbytes


def test_each_caller_of_an_illegal_function_is_illegal():
    callers = "\n".join(calling(2).splitlines()[0].replace("@main", name) for name in ("@a", "@b"))
    callee = calling(2).splitlines()[1].replace("tosa.add", "tosa.bitwise_and")
    program = tosaref.parse(f"{callers}\n{callee}")
    report = tosaref.diff(program, program)
    assert [(f.kind, f.message[:3]) for f in report.findings] == [("source-error", "@a:"), ("source-error", "@b:")]
    assert len(program.verify()) == 1


@pytest.mark.parametrize(
    ("element", "constant"),
    [
        ("f128", "values(dense<1.0> : tensor<4xf128>)"),
        ("!vendor.int8", '{values = dense<"0x01020304"> : tensor<4x!vendor.int8>}'),
        ("f80", "{values = dense<1.0> : tensor<4xf80>}"),
    ],
)
def test_an_element_type_without_values_is_unsupported(tmp_path, element, constant):
    type_ = f"tensor<4x{element}>"
    text = f"func.func @main() -> {type_} {{ %0 = tosa.const {constant} : () -> {type_} return %0 : {type_} }}"
    status, report = reported("run", *written(tmp_path, program=text))
    assert (status, report["verdict"]) == (5, "unsupported")
    assert element in report["findings"][0]["message"]


def test_a_diff_on_given_inputs_imports_no_slow_package():
    case = FIXTURES / "table-i8-offset"
    arguments = ["diff", case / "before.mlir", case / "fixed.mlir", *inputs_of(case)]
    command = [sys.executable, "-X", "importtime", "-m", "tosaref", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"hypothesis", "scipy", "tqdm", "tabulate", "matplotlib", "dask"}


def reached(edges, without=None):
    seen, pending = set(), [0]
    while pending:
        if (block := pending.pop()) not in seen and block != without:
            seen.add(block)
            pending += edges[block]
    return seen


def test_a_value_is_visible_in_the_blocks_that_cannot_be_reached_without_its_own():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(300):
        edges = rng.integers(1, 7, (7, 2)).tolist()
        definer, user = rng.permutation(7)[:2].tolist()
        blocks = [
            f"^b{n}:\n" * (n > 0)
            + "%v = arith.constant 1 : i32\n" * (n == definer)
            + "%w = arith.addi %v, %v : i32\n" * (n == user)
            + f"cf.cond_br %c, ^b{yes}, ^b{no}\n"
            for n, (yes, no) in enumerate(edges)
        ]
        legal = not tosaref.parse(f"func.func @main(%c: i1) {{\n{''.join(blocks)}}}").verify()
        assert legal == (user not in reached(edges, without=definer)), (edges, definer, user)
        outcomes.add(legal)
    assert outcomes == {True, False}
