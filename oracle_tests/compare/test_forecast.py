"""Many input sets in one pass give what they give one by one: values, poison, errors, and a search's whole report."""

from itertools import islice

import numpy as np
import pytest
from command import reported, written
from tools import mlir_opt

from tosaref.compare.forecast import Forecast
from tosaref.compilers import Compiler
from tosaref.compilers.batches import compile_each
from tosaref.files import parse
from tosaref.generate import values
from tosaref.generate.inputs import Inputs
from tosaref.generate.kernels import Kernels
from tosaref.generate.programs import RandomChoices, Recipe, spelled
from tosaref.ir import Error
from tosaref.ir.parts import in_parts
from tosaref.runtime import Shadowed, data_of
from tosaref.runtime.stacked_machine import StackedMachine, elements_held
from tosaref.runtime.stacking import member

PROGRAMS = 70
STYLES = (values.realistic, values.small, values.positive, values.sprinkled)


def graphs():
    return [spelled(Recipe(22).graph(RandomChoices(seed)), 22) for seed in range(PROGRAMS)]


def lowered():
    compiler = Compiler(mlir_opt(22))
    return [text for text in compile_each(compiler, graphs(), compiler.passes(None)) if isinstance(text, str)]


def kernels():
    return [Kernels(22).function(RandomChoices(seed), "main") for seed in range(PROGRAMS)]


def mixtures():
    """Stacks that meet scalars, shared values, indices, poison and regions. `T` is a square of the stack's length."""
    bodies = (
        "%c = arith.cmpi slt, %s, %one : i32\n%r = arith.select %c, %x, %k : T",
        "%r = arith.shli %k, %x : T",
        "%r = linalg.fill ins(%s : i32) outs(%k : T) -> T",
        "%r = linalg.matmul ins(%k, %x : T, T) outs(%k : T) -> T",
        "%r = linalg.map ins(%x : T) outs(%k : T) (%a: i32, %o: i32) {\n%i = linalg.index 1 : index\n"
        "%n = arith.index_cast %i : index to i32\n%b = arith.addi %a, %n : i32\nlinalg.yield %b : i32 }",
        "%r = linalg.map ins(%k : T) outs(%k : T) (%a: i32, %o: i32) {\n"
        "%b = arith.addi %a, %s : i32\nlinalg.yield %b : i32 }",
        "%p = tensor.extract_slice %x[0, 0] [3, 4] [1, 1] : T to tensor<3x4xi32>\n%r = tensor.pad %p low[1, 0] "
        "high[0, 0] { ^bb0(%i: index, %j: index): tensor.yield %s : i32 } : tensor<3x4xi32> to T",
        *(
            f"%v = vector.transfer_read %x[%i{read}, %i0], %s {map_} : T, vector<4x4xi32>\n"
            f"%r = vector.transfer_write %v, %k[%i0, %i{write}] : vector<4x4xi32>, T"
            for read, write in ((0, 0), (1, 0), (0, 1))
            for map_ in ("", "{permutation_map = affine_map<(a, b) -> (b, a)>}")
        ),
    )
    head = f"""func.func @main(%x: T, %s: i32) -> T {{
      %k = arith.constant dense<{np.arange(16).reshape(4, 4).tolist()}> : T
      %one = arith.constant 1 : i32
      %i0 = arith.constant 0 : index
      %i1 = arith.constant 1 : index"""
    return [f"{head}\n{body}\nreturn %r : T\n}}".replace("T", "tensor<4x4xi32>") for body in bodies]


def bits(value):
    """All NaNs are alike, and so is all that is undefined."""
    data = in_parts(np.asarray(data_of(value)))
    undefined = np.asarray(value.shadow != 0) if type(value) is Shadowed else np.zeros(value.shape, bool)
    return data.dtype, undefined.tolist(), repr(data[~undefined].tolist())


def attempt(run, inputs):
    try:
        return run(inputs)
    except Error:
        return None


@pytest.mark.parametrize(("texts", "least"), [(graphs, 23), (lowered, 23), (kernels, 23), (mixtures, 13)])
def test_a_stack_gives_each_set_its_own_outputs_and_fails_if_one_does(texts, least):
    agreed = 0
    for seed, text in enumerate(texts()):
        function = parse(text).function
        positions = range(len(function.signature.inputs))
        if function.errors or not positions or elements_held(function.op, positions) is None:
            continue
        stream = Inputs(function, seed)
        sets = [stream.in_style(style, n) for n, style in enumerate(STYLES)]
        alone = [attempt(function.evaluate, inputs) for inputs in sets]
        machine = StackedMachine(function.machine, function.op, positions, len(sets))
        together = attempt(machine.outputs, [np.stack(column) for column in zip(*sets)])
        assert (together is None) == any(outputs is None for outputs in alone), text
        for n, outputs in enumerate(alone if together else ()):
            assert [bits(member(stack, n)) for stack in together] == list(map(bits, outputs)), text
        agreed += bool(together)
    assert agreed >= least


def function(type_, *steps):
    body = "\n".join(f"{step} : {type_}" for step in steps)
    return f"func.func @main(%x: {type_}, %y: {type_}) -> {type_} {{\n{body}\nreturn %r : {type_}\n}}"


def summed(*steps):
    """With a reduction, which keeps wide runs from finding a rare fault early."""
    body = "\n".join(f"{step} : vector<2xi16>" for step in steps)
    return f"""func.func @main(%x: vector<2xi16>, %y: vector<2xi16>) -> i16 {{
      {body}
      %sum = vector.reduction <xor>, %r : vector<2xi16> into i16
      return %sum : i16
    }}"""


RARE = (
    "%key = arith.constant dense<90>",
    "%mask = arith.constant dense<255>",
    "%mixed = arith.xori %x, %y",
    "%low = arith.andi %mixed, %mask",
    "%d = arith.subi %low, %key",
)
PLAIN = summed("%r = arith.addi %x, %y")
DIVIDING = summed(*RARE, "%q = arith.divui %x, %d", "%r = arith.addi %x, %y")
ONE = ("%one = arith.constant dense<1>", "%m = arith.minui %d, %one", "%z = arith.muli %y, %m")
PAIRS = {
    "all agree": ("ok", function("tensor<3xf32>", "%r = arith.addf %x, %y"), None),
    "every possible set": ("ok", function("i4", "%r = arith.muli %x, %y"), None),
    "aimed sets": ("ok", PLAIN, None),
    "a late refusal": ("ok", DIVIDING, PLAIN),
    "late undefined behaviour": ("undefined-behavior", PLAIN, DIVIDING),
    "a late wrong value": ("mismatch", PLAIN, summed(*RARE, *ONE, "%r = arith.addi %x, %z")),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_search_reports_the_same_with_and_without_a_forecast(tmp_path, monkeypatch, name):
    verdict, before, after = PAIRS[name]
    files, look, passes = written(tmp_path, a=before, b=after or before), Forecast._look_ahead, []
    monkeypatch.setattr(Forecast, "_look_ahead", lambda *given: passes.append(1) or look(*given))
    together = reported("diff", *files)
    assert passes
    assert together[1]["verdict"] == verdict
    monkeypatch.setattr(Forecast, "agreed", lambda *given: None)
    assert reported("diff", *files) == together


@pytest.mark.parametrize("text", [PLAIN, function("tensor<3xi32>", "%r = arith.addi %x, %y")])
@pytest.mark.parametrize("refused", range(30, 36))
def test_drawing_ahead_does_not_change_what_follows_a_refusal(text, refused):
    def sets(ahead):
        stream = Inputs(parse(text).function, 0, after=parse(text.replace("addi", "subi")).function)
        for number, inputs in enumerate(islice(stream, 90)):
            if number == 25:
                stream.ahead(ahead)
            if refused <= number < refused + 20:
                stream.refused()
            yield [array.tolist() for array in inputs]

    assert list(sets(40)) == list(sets(0))
