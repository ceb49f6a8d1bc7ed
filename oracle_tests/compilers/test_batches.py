"""How many calls a crash costs. The compiler is a stand-in that echoes each part, and dies on one with `crash`."""

import re

import pytest

from tosaref.compilers import Compiler
from tosaref.compilers.batches import MARKER, compile_each, refusals
from tosaref.compilers.opt import Exit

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
