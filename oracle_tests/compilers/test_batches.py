"""Many programs in one call. `Echo` is a stand-in compiler that echoes each part, and dies on one with `crash`."""

import re

import pytest
from tools import mlir_opt

from tosaref import process
from tosaref.compilers import Compiler
from tosaref.compilers.batches import MARKER, compile_each, refusals, sketches
from tosaref.compilers.opt import Exit
from tosaref.compilers.pipelines import parse_pipeline
from tosaref.workflows.fuzz.pipelines import nested

COUNT = 64


class Echo(Compiler):
    def __init__(self, times):
        super().__init__("true")
        self.times, self.calls = times, 0

    def call(self, flags, text, trace=True):
        self.calls += 1
        for finished, part in enumerate(text.split(MARKER)):
            if "crash" in part:
                return Exit(-11, "", "Total Execution Time\n" * finished * self.times)
        return Exit(0, text, "")


@pytest.mark.parametrize("culprit", [0, 1, COUNT - 1])
@pytest.mark.parametrize(("times", "most_calls"), [(True, 3), (False, 20)])
def test_a_crash_costs_few_calls_wherever_it_is(culprit, times, most_calls):
    texts = [f"func.func @main() {{\n  {'crash' if n == culprit else n}\n}}\n" for n in range(COUNT)]
    compiler = Echo(times)
    outputs = compile_each(compiler, texts, [])
    assert outputs.pop(culprit).verdict == "compiler-crash"
    assert outputs == texts[:culprit] + texts[culprit + 1 :]
    assert compiler.calls <= most_calls


class Reader(Echo):
    """Like MLIR, it refuses a part that defines an alias twice, or uses one that it does not define."""

    def call(self, flags, text, trace=True):
        self.calls += 1
        parts = text.split(MARKER)
        good = [
            part for part in parts if sorted(re.findall(r"(#\w+) =", part)) == sorted(re.findall(r"use (#\w+)", part))
        ]
        good = [part for part in good if len(set(re.findall(r"#\w+", part))) == part.count(" = ")]
        return Exit(int(good != parts), "".join(good), "")


MODULE = "module {\n  @main use #map\n}\n"


def test_outputs_whose_aliases_have_one_name_are_read_in_one_call():
    compiler = Reader(False)
    assert refusals(compiler, dict.fromkeys(range(3), "#map = 1\n" + MODULE)) == {}
    assert compiler.calls == 1


def test_an_output_cannot_borrow_the_alias_of_another():
    assert list(refusals(Reader(False), {3: "#map = 1\n" + MODULE, 7: MODULE})) == [7]


def test_a_sketch_ends_at_the_first_crash():
    texts = [f"module {{\n  {word}\n}}\n" for word in ("a", "b", "crash", "c")]
    first, second, crash = sketches(Echo(True), texts, [])
    assert (first, second, crash.verdict) == (None, None, "compiler-crash")


def test_a_tool_that_does_not_say_where_each_part_ends_gives_no_sketch():
    assert sketches(Echo(False), [MODULE] * 2, []) == []


def scalar(name, release=22):
    keyword, dialect = "func.func" if release >= 15 else "func", "arith." if release >= 14 else ""
    body = f"%y = {dialect}{name} %x, %x : i32\n  %z = {dialect}{name} %x, %x : i32\n  return %y, %z : i32, i32"
    return f"{keyword} @main(%x: i32) -> (i32, i32) {{\n  {body}\n}}\n"


def test_a_sketch_tells_each_part_its_own_complaint():
    good, bad, last = sketches(Compiler(mlir_opt(22)), list(map(scalar, ("addi", "addf", "muli"))), [])
    assert "arith.addi" in good and "arith.muli" in last
    assert "arith.addf" in bad.complaint


@pytest.mark.parametrize("release", [13, 14, 15, 16, 19, 22])
def test_passes_reach_programs_that_share_a_module(release, monkeypatch):
    compiler, passes = Compiler(mlir_opt(release)), parse_pipeline("func.func(cse)")
    assert compiler.release == release
    calls = counted_calls(monkeypatch)
    outputs = compile_each(compiler, [scalar(name, release) for name in ("addi", "muli")], passes, nested(passes))
    assert [re.findall("addi|muli", output) for output in outputs] == [["addi"], ["muli"]]
    assert len(calls) == 1


def test_a_program_that_is_refused_in_a_shared_module_keeps_its_own_fate():
    passes, texts = parse_pipeline("func.func(cse)"), list(map(scalar, ("addi", "addf", "muli", "andi")))
    outputs = compile_each(Compiler(mlir_opt(22)), texts, passes, nested(passes))
    assert outputs.pop(1).verdict == "declined"
    assert [re.findall(r"arith\.(\w+)", output) for output in outputs] == [["addi"], ["muli"], ["andi"]]


def test_a_compiler_that_remembers_makes_no_call_twice(monkeypatch):
    compiler, calls = Compiler("cat").remembering(), counted_calls(monkeypatch)
    assert [compiler.call([], text).out for text in "abab"] == list("abab")
    assert len(calls) == 2


def counted_calls(monkeypatch):
    calls, run = [], process.run
    monkeypatch.setattr(process, "run", lambda *given: calls.append(given) or run(*given))
    return calls
