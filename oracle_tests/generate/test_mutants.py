"""Mutants of a small program, which `mlir-opt` must mostly accept."""

from functools import cache

from tools import mlir_opt

from tosaref.compilers import Compiler
from tosaref.compilers.batches import MARKER, modules_in
from tosaref.compilers.opt import GENERIC
from tosaref.dialects import installed
from tosaref.generate.mutants import mutant_of, runnable
from tosaref.generate.mutants.numbers import other_options
from tosaref.generate.programs import RandomChoices
from tosaref.ir import Source
from tosaref.text import parse_parts, text_of

LOOP = """func.func @f(%i: index, %x: f32) {
  %m = memref.alloc() : memref<128x4xf32>
  %one = arith.constant 1.0 : f32
  affine.for %k = 0 to 128 {
    %v = vector.transfer_read %m[%k, %i], %one : memref<128x4xf32>, vector<4xf32>
    %s = vector.reduction <add>, %v : vector<4xf32> into f32
    %d = arith.subf %s, %x : f32
    affine.store %d, %m[%k, 1] : memref<128x4xf32>
  }
  memref.dealloc %m : memref<128x4xf32>
  return
}"""
MATMUL = """func.func @f(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %c = linalg.matmul ins(%a, %b : tensor<2x2xf32>, tensor<2x2xf32>) outs(%a : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %c : tensor<2x2xf32>
}"""


@cache
def module_of(text):
    generic = Compiler(mlir_opt(22)).compile(Source("", text), [], [GENERIC])
    return parse_parts(Source("", generic), 50, installed())[0]


def mutants(module, count):
    choices = RandomChoices(0)
    return list(filter(None, (mutant_of(module, "f", choices) for _ in range(count))))


def test_each_kind_of_change_gives_valid_programs_and_leaves_the_original_alone():
    module, _ = runnable(module_of(LOOP), "f")
    before, made = text_of(module), mutants(module, 250)
    tagged = (each.text.replace('"f"', f'"f{n}"') for n, each in enumerate(made))
    output = Compiler(mlir_opt(22)).call(["--split-input-file"], MARKER.join(tagged)).out
    steps = " / ".join(step for n, each in enumerate(made) if f"@f{n}(" in output for step in each.steps)
    for kind in ("value of", "f32 to", "in_bounds", "kind of", "size 4", "map of", "swapped", "subf to", "a mask"):
        assert kind in steps
    assert len(modules_in(output)) > len(made) / 2 and text_of(module) == before


def test_a_test_that_shows_nothing_gets_small_buffers_from_its_caller():
    text = text_of(runnable(module_of(LOOP), "f")[0])
    assert "(index, f32, memref<32x4xf32>) -> ()" in text and "128" not in text and "alloc" not in text


def test_the_body_of_a_named_operation_keeps_to_its_name():
    for mutant in mutants(module_of(MATMUL), 100):
        assert mutant.text.count('"arith.mul') == mutant.text.count('"arith.add') == 1
        assert "xi1>" not in mutant.text  # On i1, a matmul is made of `andi` and `ori`.


def test_no_two_parallel_iterations_of_a_mutant_write_one_element():
    outputs = set()
    for mutant in mutants(module_of(MATMUL), 150):
        module = parse_parts(Source("", mutant.text), 50, installed())[0]
        outputs |= {str(op.get("indexing_maps")[2]) for op in module.walk() if op.name == "linalg.matmul"}
    assert outputs == {f"affine_map<(d0, d1, d2) -> ({dims})>" for dims in ("d0, d1", "d1, d0")}


def test_a_mutant_has_no_maps_that_were_cached_for_other_strides():
    pooling = """func.func @f(%x: tensor<1x9x1xi8>, %w: tensor<2xi8>, %o: tensor<1x2x1xi8>) {
      %r = linalg.pooling_nwc_sum {strides = dense<2> : tensor<1xi64>}
        ins(%x, %w : tensor<1x9x1xi8>, tensor<2xi8>) outs(%o : tensor<1x2x1xi8>) -> tensor<1x2x1xi8>
      return
    }"""
    assert "memoized" in text_of(module_of(pooling))
    assert {"memoized" in mutant.text for mutant in mutants(module_of(pooling), 10)} == {False}


def test_only_options_that_tune_a_pass_change():
    choices, pipeline = RandomChoices(0), "--a='tile-sizes=4,8 check-validity=1 index-bitwidth=32'"
    others = {other_options(pipeline, choices) for _ in range(30)}
    assert len(others) > 5 and all(other.endswith(" check-validity=1 index-bitwidth=32'") for other in others)
