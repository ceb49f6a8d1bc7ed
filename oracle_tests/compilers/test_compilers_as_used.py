"""A compiler runs as its users run it, and only what it did is held against it."""

import json
import subprocess

import pytest
from command import reported, said, written
from tools import mlir_opt

import tosaref
from tosaref.testing import assert_case_preserved

T = "tensor<4xi32>"
PASSES = "--cse --tosa-to-linalg"


def function(op="tosa.abs", name="main", result=T):
    body = f'%y = "{op}"(%x) : ({T}) -> {result}\n return %y : {result}'
    return f"func.func @{name}(%x: {T}) -> {result} {{\n {body}\n}}\n"


def wrapper(folder, line):
    """Release 22, after `line`, which may change the program in `$text`."""
    path = folder / "wrapped-opt"
    path.write_text(
        f'#!/bin/sh\ncase $1 in --version|--help) exec {mlir_opt(22)} "$1";; esac\ntext=$(cat)\n{line}\n'
        f'printf "%s\\n" "$text" | {mlir_opt(22)} "$@"\n'
    )
    path.chmod(0o755)
    return path


@pytest.fixture
def faulty(tmp_path):
    """Its `tosa-to-linalg` takes `abs` for `bitwise_not`, and crashes on `clz`."""
    fault = 'case $text in *tosa.clz*) kill -SEGV $$;; esac; text=$(echo "$text" | sed s/tosa.abs/tosa.bitwise_not/)'
    return wrapper(tmp_path, f'case "$*" in *tosa-to-linalg*) {fault};; esac')


@pytest.fixture
def before(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return written(tmp_path, before=function())[0]


def judged(before, tool, *arguments, command="diff"):
    return reported(command, before, "--opt", tool, "--runs", 3, *arguments)[1]


@pytest.mark.parametrize("command", ["diff", "reduce"])
@pytest.mark.parametrize("place", ["opt", "pipeline"])
def test_a_failure_of_passes_given_as_flags_is_saved_and_replays(tmp_path, before, faulty, command, place):
    words = [f"{faulty} {PASSES}"] if place == "opt" else [faulty, f"--pipeline={PASSES}"]
    judged(before, *words, "-o", tmp_path / "case", command=command)
    assert json.loads((tmp_path / "case/case.json").read_text())["pipeline"].count("tosa-to-linalg") == 1
    for tool, verdict in ((faulty, "mismatch"), (mlir_opt(22), "ok")):
        assert reported("replay", tmp_path / "case", "--opt", tool)[1]["cases"][0]["verdict"] == verdict


def test_bisect_names_a_pass_given_as_a_flag(before, faulty):
    assert judged(before, f"{faulty} -cse -tosa-to-linalg -canonicalize", command="bisect")["pass"] == "tosa-to-linalg"


def test_fuzz_refuses_passes_that_would_never_run(tmp_path):
    tool = f"{mlir_opt(22)} --pass-pipeline=func.fun(cse)"
    status, text = said("fuzz", "--opt", tool, "--time", 1, "-o", tmp_path / "found")
    assert status == 2 and "func.fun " in text


@pytest.mark.parametrize(
    "held",
    [
        '%s{-# external_resources: { mlir_reproducer: { pipeline: "builtin.module(cse)", verify_each: true } } #-}',
        "// configuration: -pass-pipeline='cse' -verify-each\n%s",
    ],
)
def test_a_reproducer_runs_its_own_pipeline_unless_one_is_given(before, faulty, held):
    before.write_text(held % function())
    assert judged(before, faulty)["verdict"] == "ok"
    assert judged(before, faulty, f"--pipeline={PASSES}")["verdict"] == "mismatch"


@pytest.mark.parametrize("command", ["diff", "bisect"])
@pytest.mark.parametrize("pipeline", ["func.fun(cse)", "cse,util.func(canonicalize)", "module(module(func.func(cse)))"])
def test_an_anchor_that_matches_nothing_is_not_ok(before, command, pipeline):
    report = judged(before, mlir_opt(22), "--pipeline", pipeline, command=command)
    assert report["verdict"] == "inconclusive" and "never ran" in report["findings"][0]["message"]


def test_a_default_pipeline_that_leaves_the_tosa_is_not_ok(tmp_path, before):
    report = judged(before, wrapper(tmp_path, "set -- --mlir-print-op-generic"))
    assert report["verdict"] == "inconclusive" and "tosa.abs stayed" in report["findings"][0]["message"]


@pytest.mark.parametrize(("pipeline", "noted"), [("--cse", True), (PASSES, False)])
def test_a_compiler_that_changed_nothing_is_noted(before, pipeline, noted):
    report = tosaref.diff(before, opt=mlir_opt(22), pipeline=pipeline, runs=3)
    assert report.verdict == "ok" and any("changed nothing" in note for note in report.notes) == noted


@pytest.mark.parametrize(
    "pipeline",
    [
        "func.func(symbol-dce)",
        "func.func(tosa-to-linalg-pipeline)",
        "tosa-to-linalg",
        "cse{nope=1}",
        "canonicalize{max-iterations=abc}",
        "--canonicalize=max-iterations=abc",
        "--cse --no-such-flag",
        "--cse --pass-pipeline=cse",
    ],
)
def test_a_command_line_that_the_tool_refuses_is_bad_usage(before, pipeline):
    assert judged(before, mlir_opt(22), f"--pipeline={pipeline}")["verdict"] == "usage"


@pytest.mark.parametrize(
    "flags",
    ["--emit-bytecode", "--mlir-print-debuginfo --mlir-pretty-debuginfo", "-o out.mlir -verify-diagnostics"],
)
def test_flags_that_say_how_to_print_do_not_change_the_verdict(before, flags):
    assert judged(before, f"{mlir_opt(22)} {flags}")["verdict"] == "ok"


def test_a_wrapper_that_writes_bytecode_is_not_at_fault(tmp_path, before):
    assert judged(before, wrapper(tmp_path, 'set -- "$@" --emit-bytecode'))["verdict"] == "usage"


BAD_PARTS = {
    "usage": "func.func @bad( {\n",
    "source-error": function(name="bad", result="tensor<5xi32>"),
    "compiler-crash": function("tosa.clz", "bad"),
}


@pytest.mark.parametrize("kind", BAD_PARTS)
def test_one_bad_part_does_not_hide_another(before, faulty, kind):
    before.write_text(f"{BAD_PARTS[kind]}// -----\n{function(name='wrong')}")
    assert {finding["kind"] for finding in judged(before, faulty)["findings"]} == {kind, "mismatch"}
    assert judged(before, faulty, command="bisect")["pass"] == "tosa-to-linalg-named"


@pytest.mark.parametrize("kind", ["usage", "source-error"])
def test_reduce_finds_the_wrong_part_beside_a_bad_one(tmp_path, before, faulty, kind):
    before.write_text(f"{BAD_PARTS[kind]}// -----\n{function(name='wrong')}")
    judged(before, faulty, f"--pipeline={PASSES}", "-o", tmp_path / "case", command="reduce")
    assert "tosa.abs" in (tmp_path / "case/before.mlir").read_text()


@pytest.mark.parametrize("command", ["diff", "bisect"])
def test_a_part_that_cannot_be_read_leaves_no_ok(before, command):
    before.write_text(f"{function()}// -----\n{BAD_PARTS['usage']}")
    assert judged(before, mlir_opt(22), command=command)["verdict"] == "usage"


@pytest.mark.parametrize(
    ("line", "words", "status"),
    [
        ("", [], 0),
        ("kill -SEGV $$", [], 1),
        ("kill -KILL $$", [], 125),
        ("exit 127", [], 125),
        ("", ["-i", "mistyped.npy"], 128),
        ("", ["--no-such-option"], 128),
        ("", ["--entry", "mistyped"], 128),
    ],
)
def test_git_skips_a_broken_build_and_stops_at_a_mistake(tmp_path, before, line, words, status):
    assert said("bisect", before, "--opt", wrapper(tmp_path, line), "--pipeline", "cse", "--git", *words)[0] == status


@pytest.mark.parametrize("place", ["{outside}", "../outside", "'{outside}'", "inside"])
def test_a_received_case_writes_nothing(tmp_path, before, faulty, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    judged(before, faulty, "-o", case := tmp_path / "case")
    record = json.loads((case / "case.json").read_text())
    pipeline = f"snapshot-op-locations{{filename={place.format(outside=tmp_path / 'outside')}}}"
    (case / "case.json").write_text(json.dumps({**record, "pipeline": pipeline}))
    files = set(tmp_path.rglob("*"))
    verdict = reported("replay", case, "--opt", mlir_opt(22))[1]["cases"][0]["verdict"]
    assert verdict == ("ok" if place == "inside" else "usage") and set(tmp_path.rglob("*")) == files


def test_a_pipeline_that_a_test_gives_for_a_case_is_trusted(tmp_path, before, faulty):
    judged(before, faulty, "-o", tmp_path / "case")
    flags = f"--allow-unregistered-dialect --snapshot-op-locations=filename={tmp_path / 'snapshot'}"
    assert_case_preserved(tmp_path / "case", opt=mlir_opt(22), pipeline=flags)
    assert (tmp_path / "snapshot").exists()


def test_the_tool_under_test_is_the_first_to_read_bytecode(tmp_path, before, monkeypatch):
    tool, bytecode = mlir_opt(22), tmp_path / "before.mlirbc"
    subprocess.run([tool, before, "--emit-bytecode", "-o", bytecode], check=True)
    monkeypatch.setattr("tosaref.files.converters._optimizers", lambda _: [])
    assert judged(bytecode, tool)["verdict"] == "ok"


def test_the_library_reads_after_with_the_entry_of_before(tmp_path):
    first = function(name="first")
    before, after = written(tmp_path, a=first + function(name="second"), b=first + function("tosa.clz", "second"))
    verdicts = [tosaref.diff(tosaref.load(before, entry=name), after, runs=3).verdict for name in ("first", "second")]
    assert verdicts == ["ok", "mismatch"]
