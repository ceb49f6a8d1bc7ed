"""How many calls a crash costs. The compiler is a stand-in that echoes each part, and dies on one with `crash`."""

import pytest

from tosaref.compilers import Compiler
from tosaref.compilers.batches import MARKER, compile_each
from tosaref.compilers.opt import Exit

COUNT = 64


class Echo(Compiler):
    def __init__(self, times):
        super().__init__("true")
        self.times, self.calls = times, 0

    def call(self, flags, text):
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
