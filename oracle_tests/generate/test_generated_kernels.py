"""Generated linalg and vector programs are legal, and the pipelines drawn for them run. MLIR is the judge of both."""

import re
from dataclasses import replace

import pytest
from hypothesis import Phase, find, settings
from tools import mlir_opt

import tosaref
from tosaref import strategies
from tosaref.compilers.opt import Compiler, CompilerError
from tosaref.files import parse
from tosaref.generate.kernels import OPS, Kernels
from tosaref.generate.programs import RandomChoices
from tosaref.ir import Source, UsageError
from tosaref.workflows.fuzz import bufferization, pipelines, schedules

RELEASES = (13, 14, 15, 16, 19, 22)
MATMUL = """func.func @main(%a: tensor<3x5xi32>, %b: tensor<5x2xi32>, %c: tensor<3x2xi32>) -> tensor<3x2xi32> {
  %0 = linalg.matmul ins(%a, %b : tensor<3x5xi32>, tensor<5x2xi32>) outs(%c : tensor<3x2xi32>) -> tensor<3x2xi32>
  return %0 : tensor<3x2xi32>
}"""
FILL = """func.func @main(%a: tensor<4xi32>, %b: tensor<4xi32>, %x: i32) -> tensor<i32> {
  %0 = tensor.empty() : tensor<i32>
  %1 = linalg.fill ins(%x : i32) outs(%0 : tensor<i32>) -> tensor<i32>
  %2 = linalg.dot ins(%a, %b : tensor<4xi32>, tensor<4xi32>) outs(%1 : tensor<i32>) -> tensor<i32>
  return %2 : tensor<i32>
}"""


def functions(kernels, count):
    return [kernels.function(RandomChoices(seed), f"f{seed}") for seed in range(count)]


def compiled(compiler, plan, text, folder):
    path = folder / pipelines.SCHEDULE
    path.write_text(plan.schedule or "")
    passes = [replace(step, options=step.options.replace(pipelines.SCHEDULE, str(path))) for step in plan.passes]
    return compiler.compile(Source("before.mlir", text), passes)


def scheduled(step, text, folder, seed=0):
    part = schedules.on_operations(step, RandomChoices(seed), 22)
    return compiled(Compiler(mlir_opt(22)), pipelines.scheduled(22, [part]), text, folder)


@pytest.mark.parametrize("release", RELEASES)
def test_mlir_verifies_every_operation_that_is_offered(release):
    kernels = Kernels(release)
    texts = functions(kernels, 400)
    for name in kernels.ops:
        alone = Kernels(release, [name]).function(RandomChoices(0), name.replace(".", "_"))
        assert name in alone or release == 13, alone
        texts.append(alone)
    done = Compiler(mlir_opt(release)).call([], "".join(texts))
    assert done.status == 0, done.err[:2000]


@pytest.mark.parametrize("release", (13, 16, 22, 24))
def test_kernels_are_defined_on_their_inputs(release):
    for seed in range(40):
        program = parse(Kernels(release).function(RandomChoices(seed)), release=release)
        report = tosaref.diff(program, program, runs=2)
        assert report.verdict == "ok", f"{report}\n{program.source.text}"


@pytest.mark.parametrize("form", [r"tensor<[\dx]*\?", r"outs\([^)]*memref<", r"strided<", r"xbf16>", r"scf\.for"])
def test_each_form_of_kernel_is_generated_and_defined(form):
    texts = [text for text in functions(Kernels(22), 500) if re.search(form, text)]
    assert len(texts) >= 3
    for text in texts[:3]:
        assert tosaref.diff(parse(text), parse(text), runs=2).verdict == "ok", text


def test_a_dynamic_size_survives_canonicalization():
    text = "".join(functions(Kernels(22, ["linalg.transpose"]), 30))
    assert re.search(r"linalg\.transpose ins\([^)]*\?", Compiler(mlir_opt(22)).call(["--canonicalize"], text).out)


@pytest.mark.parametrize("release", (19, 22))
def test_bufferization_keeps_the_results_of_updates(release):
    compiler, kernels = Compiler(mlir_opt(release)), Kernels(release, ["tensor.insert"], ["i32"])
    compared = 0
    for seed in range(7):
        text, passes = kernels.function(RandomChoices(seed)), bufferization.drawn(RandomChoices(seed), compiler)
        try:
            output = compiler.compile(Source("before.mlir", text), passes)
        except CompilerError as error:
            # The programs are made to conflict, and MLIR may refuse one that it cannot resolve.
            assert error.verdict == "declined" and "cannot avoid RaW conflict" in error.message
            continue
        assert "memref" in output
        assert tosaref.diff(parse(text), parse(output, release=release), runs=3).verdict == "ok", passes
        compared += 1
    assert compared >= 5


def test_every_operation_is_offered_on_some_release():
    assert {name for release in RELEASES for name in Kernels(release).ops} == set(OPS)


def test_types_limit_the_data():
    text = "".join(functions(Kernels(22, ["linalg.transpose", "vector.broadcast"], ["f16"]), 30))
    assert set(re.findall(r"[x<]([if]\d+)>", text)) <= {"f16", "i1"} and "xf16>" in text


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((22, ["linalg.nothing"]), "cannot generate linalg.nothing"),
        ((22, None, ["i7"]), "cannot generate i7"),
        ((22, ["linalg.exp"], ["i8"]), "none of the operations"),
        ((13, ["linalg.map"]), "on release 13"),
        ((12,), "the oldest is 13"),
    ],
)
def test_a_request_that_nothing_fits_is_refused(arguments, complaint):
    with pytest.raises(UsageError, match=complaint):
        Kernels(*arguments)


@pytest.mark.parametrize("name", ["tosa.add", "linalg.matmul", "vector.transpose"])
def test_a_mixed_strategy_gives_each_kind_and_shrinks_to_one_operation(name):
    programs = strategies.programs(ops=["add", "linalg.matmul", "vector.transpose"], types=["i32"])
    seeded = settings(derandomize=True, database=None, phases=[Phase.generate, Phase.shrink])
    found = find(programs, lambda p: name in p.source.text, settings=seeded)
    assert re.findall(r'= "?(\w+\.\w+)', found.source.text) == [name]


@pytest.mark.parametrize("release", RELEASES)
def test_mlir_runs_the_pipelines_that_are_drawn(release, tmp_path):
    compiler = Compiler(mlir_opt(release))
    assert pipelines.dialects(compiler) == ["tosa", "linalg", "vector"]
    text = f"{'func.func' if release >= 15 else 'func'} @main() {{\n  return\n}}"
    plans = {pipelines.drawn(RandomChoices(n), compiler, d) for d in pipelines.dialects(compiler) for n in range(6)}
    assert len(plans) > 6
    for plan in plans:
        assert "@main" in compiled(compiler, plan, text, tmp_path)


@pytest.mark.parametrize("release", (19, 22))
def test_mlir_reads_every_schedule(release):
    choices, sets = RandomChoices(0), schedules.TENSOR_PATTERNS | schedules.VECTOR_PATTERNS
    parts = [schedules.on_operations(step, choices, release) for step in schedules.STEPS]
    parts += [schedules.patterns({name: first}, choices, release) for name, first in sets.items() if release >= first]
    done = Compiler(mlir_opt(release)).call([], schedules.script(parts, release))
    assert done.status == 0, done.err[:2000]


@pytest.mark.parametrize(
    ("step", "sign"),
    [
        ("tile", "scf.for"),
        ("vectorize", "vector.multi_reduction"),
        ("masked", "vector.mask"),
        ("interchange", "generic"),
        ("split", "tensor.insert_slice"),
    ],
)
def test_a_schedule_transforms_a_matmul_and_keeps_its_results(step, sign, tmp_path):
    output = scheduled(step, MATMUL, tmp_path)
    assert sign in output
    assert tosaref.diff(parse(MATMUL), parse(output)).verdict == "ok"


def test_an_accumulator_is_not_fused_into_the_tiles_of_a_reduction(tmp_path):
    assert "scf.for" not in scheduled("fuse", FILL, tmp_path)


def test_vector_attributes_without_braces_mean_the_same():
    """The first spelling is what iree-opt prints, on LLVM 24."""
    text = """func.func @main(%a: vector<2x3xi32>, %b: vector<3xi32>) -> vector<1x3xi32> {
      %0, %1 = vector.scan <add>, %a, %b «reduction_dim = 0, inclusive = false» : vector<2x3xi32>, vector<3xi32>
      %2 = vector.insert_strided_slice %1, %0 «offsets = [0, 0], strides = [1]» : vector<3xi32> into vector<2x3xi32>
      %3 = vector.extract_strided_slice %2 «offsets = [1], sizes = [1], strides = [1]»
        : vector<2x3xi32> to vector<1x3xi32>
      return %3 : vector<1x3xi32>
    }"""
    new, old = re.sub("[«»]", "", text), text.replace("«", "{").replace("»", "}")
    assert tosaref.diff(parse(old, release=22), parse(new, release=24)).verdict == "ok"
