"""Generated scalar programs and loop nests are legal, and the pipelines drawn for them run. MLIR judges both."""

import pytest
from tools import mlir_opt

import tosaref
from tosaref.compilers.opt import Compiler
from tosaref.files import parse
from tosaref.generate.loops import DIALECTS, OPS, Loops
from tosaref.generate.programs import RandomChoices
from tosaref.ir import UsageError
from tosaref.workflows.fuzz import loop_pipelines, schedules
from tosaref.workflows.fuzz.causes import steps_of
from tosaref.workflows.fuzz.targets import Supply, Target

SUM = """func.func @main(%x: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %0 = scf.for %i = %c0 to %c7 step %c1 iter_args(%a = %x) -> index {
    %1 = arith.xori %a, %i : index
    scf.yield %1 : index
  }
  return %0 : index
}"""


@pytest.mark.parametrize("release", (19, 22))
def test_mlir_verifies_every_operation_that_is_offered(release):
    texts = []
    for dialect in DIALECTS:
        loops = Loops(release, dialect)
        texts += [loops.function(RandomChoices(seed), f"{dialect}{seed}") for seed in range(100)]
        for name in loops.ops:
            texts.append(Loops(release, dialect, [name]).function(RandomChoices(0), name.replace(".", "_")))
            assert name in texts[-1]
    done = Compiler(mlir_opt(release)).call([], "".join(texts))
    assert done.status == 0, done.err[:2000]


@pytest.mark.parametrize("dialect", ("affine", "scf"))
def test_nests_stay_in_bounds_and_have_no_races(dialect):
    for seed in range(25):
        program = parse(Loops(22, dialect).function(RandomChoices(seed)))
        report = tosaref.diff(program, program, runs=2)
        assert report.verdict == "ok", f"{report}\n{program.source.text}"


def test_every_operation_is_offered():
    assert {name for dialect in DIALECTS for name in Loops(22, dialect).ops} == set(OPS)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((22, "arith", ["arith.nothing"]), "cannot generate arith.nothing"),
        ((22, "scf", None, ["quantized"]), "cannot generate quantized"),
        ((22, "arith", ["arith.addf"], ["i8"]), "none of the operations"),
        ((16, "affine"), "the oldest is 19"),
    ],
)
def test_a_request_that_nothing_fits_is_refused(arguments, complaint):
    with pytest.raises(UsageError, match=complaint):
        Loops(*arguments)


@pytest.mark.parametrize("release", (19, 22))
def test_mlir_accepts_the_passes_that_are_drawn(release):
    compiler = Compiler(mlir_opt(release))
    plans = [loop_pipelines.drawn(RandomChoices(n), compiler, dialect) for dialect in DIALECTS for n in range(2000)]
    passes = list({step: None for plan in plans if not plan.schedule for step in plan.passes})
    done = compiler.call(compiler.arguments(passes), "func.func @main() {\n  return\n}")
    assert len(passes) > 50 and done.status == 0, done.err[:2000]


def test_a_schedule_reaches_the_loops():
    step = loop_pipelines.on_loops(loop_pipelines.STEPS[1], 22)
    text = schedules.script([step], 22).replace("{\n", "{\n" + SUM + "\n", 1)
    assert Compiler(mlir_opt(22)).call(["--transform-interpreter"], text).out.count("arith.xori") == 4


def test_a_campaign_on_one_loop_generates_it():
    compiler = Compiler(mlir_opt(22))
    supply = Supply(Target(compiler.tool, compiler.version, 10, ops=("scf.while",)), compiler)
    batch = supply.batch(RandomChoices(0), RandomChoices(1), 5)
    assert all("scf.while" in text for text in batch.texts)


def test_an_unsigned_loop_can_be_compared_with_its_while_form():
    text = SUM.replace("scf.for", "scf.for unsigned")
    output = Compiler(mlir_opt(22)).call(["--scf-for-to-while"], text).out
    assert "unsignedCmp" in output and tosaref.diff(parse(text), parse(output), runs=2).verdict == "ok"


def test_a_loop_without_results_is_among_the_operators_of_a_cause():
    text = "func.func @main(%n: index) {\n  affine.for %i = 0 to %n {}\n  return\n}"
    assert [op.name for op in steps_of(parse(text).function.op)] == ["affine.for"]
