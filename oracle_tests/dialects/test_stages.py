"""The output of every pass from TOSA to branches keeps the program's meaning, on each release and in both syntaxes."""

import numpy as np
import pytest
from tools import mlir_opt

import tosaref
from tosaref.compare.comparison import compare
from tosaref.compare.outputs import Criteria
from tosaref.compare.refinement import Pair
from tosaref.compare.search import Search
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.pipelines import lowering, parse_pipeline
from tosaref.generate.programs import RandomChoices, Recipe, spelled
from tosaref.ir import Source
from tosaref.report import Report

OPS = ["sub", "maximum", "concat", "reverse", "transpose", "gather", "reduce_sum", "argmax", "matmul", "conv2d"]
BY_DIALECT = "func.func(linalg-bufferize,{}tensor-bufferize),func-bufferize,func.func(finalizing-bufferize)"
ONE_SHOT = "one-shot-bufferize{bufferize-function-boundaries}"
BUFFERIZE = {
    13: "tensor-constant-bufferize," + BY_DIALECT.format("std-bufferize,"),
    14: "arith-bufferize," + BY_DIALECT.format("std-bufferize,"),
    15: "func.func(linalg-init-tensor-to-alloc-tensor),arith-bufferize," + BY_DIALECT.format(""),
    16: "empty-tensor-to-alloc-tensor,one-shot-bufferize{bufferize-function-boundaries allow-return-allocs}",
    19: ONE_SHOT,
    22: ONE_SHOT,
}


def lowerable_function(compiler, op, passes):
    """Each release refuses some legal programs."""
    recipe = Recipe(compiler.release, [op], ["i8", "i32"], strict=True)
    for seed in range(20):
        text = spelled(recipe.graph(RandomChoices(seed), 1), compiler.release, op)
        try:
            compiler.compile(Source(op, text), passes)
        except CompilerError:
            continue
        return text
    pytest.fail(f"{compiler.name} lowers no {op}")


@pytest.mark.parametrize("release", BUFFERIZE)
def test_every_stage_keeps_the_meaning(release):
    compiler = Compiler(mlir_opt(release))
    optimize = "func.func(linalg-fuse-elementwise-ops,canonicalize)"
    to_buffers = [*lowering(release), *parse_pipeline(f"{optimize},{BUFFERIZE[release]}")]
    before = tosaref.parse("".join(lowerable_function(compiler, op, to_buffers) for op in OPS), release=release)

    def judged(text, passes):
        for step in passes:
            previous, text = text, compiler.compile(Source(step.name, text), [step])
            for syntax in () if text == previous else (text, compiler.reread(text)):
                after = tosaref.parse(syntax, release=release)
                report = compare(before, after, Trial(search=Search(runs=2))).report
                assert report.verdict == "ok", f"after {step.name}: {report}"
        return text

    buffers = judged(before.source.text, to_buffers)
    for passes, expected in {
        f"convert-linalg-to-loops,convert-scf-to-{'cf' if release >= 15 else 'std'}": "cond_br",
        "convert-linalg-to-parallel-loops": "scf.parallel",
        "convert-linalg-to-affine-loops": "affine.for",
    }.items():
        assert expected in judged(buffers, parse_pipeline(f"func.func({passes})"))


def test_release_24_writes_attributes_outside_the_dictionary():
    program = tosaref.parse("""
      memref.global "private" constant @g : memref<4xi32> = dense<[1, 2, 3, 4]> alignment = 64
      func.func private @twice(%t: tensor<2xi32>) -> tensor<2xi32> {
        %e = bufferization.alloc_tensor() <{memory_space = 0 : i64}> : tensor<2xi32>
        %0 = linalg.elementwise <add> ins(%t, %t : tensor<2xi32>, tensor<2xi32>) outs(%e : tensor<2xi32>)
          -> tensor<2xi32>
        return %0 : tensor<2xi32>
      }
      func.func @main() -> (tensor<2xi32>, i32) {
        %c0 = arith.constant 0 : index
        %g = memref.get_global @g : memref<4xi32>
        %m = memref.alloc() alignment = 64 : memref<2xi32>
        %v = vector.load %g[%c0] alignment = 4 nontemporal = true : memref<4xi32>, vector<4xi32>
        %s = vector.extract_strided_slice %v offsets = [1], sizes = [2], strides = [1] : vector<4xi32> to vector<2xi32>
        vector.store %s, %m[%c0] alignment = 4 : memref<2xi32>, vector<2xi32>
        %x = memref.load %m[%c0] alignment(4) nontemporal(true) : memref<2xi32>
        %t = bufferization.to_tensor %m restrict : memref<2xi32> to tensor<2xi32>
        %0 = call @twice(%t) <no_inline> : (tensor<2xi32>) -> tensor<2xi32>
        return %0, %x : tensor<2xi32>, i32
      }""")
    assert [output.tolist() for output in program.run()] == [[4, 6], 2]


def test_only_release_13_inserts_a_static_tensor_as_a_slice_of_dynamic_size():
    text = """
      func.func @main(%part: tensor<2xi8>, %whole: tensor<3xi8>, %n: index) -> tensor<3xi8> {
        %0 = tensor.insert_slice %part into %whole[1] [%n] [1] : tensor<2xi8> into tensor<3xi8>
        return %0 : tensor<3xi8>
      }"""
    (result,) = tosaref.parse(text, release=13).run(np.int8([7, 8]), np.int8([1, 2, 3]), np.int64(2))
    assert result.tolist() == [1, 7, 8]
    assert "cannot have the type" in tosaref.parse(text, release=14).verify()[0].message


@pytest.mark.parametrize(("release", "verdict"), [(13, "ok"), (14, "ok"), (15, "mismatch")])
@pytest.mark.parametrize("lowered_by", [13, 14])
def test_max_pool2d_may_drop_a_nan_before_version_0_30(lowered_by, release, verdict):
    """Release 13 compares, as the pseudocode does. Release 14 passes the NaN on, which every version permits."""
    text = """
      func @main(%x: tensor<1x1x2x1xf32>) -> tensor<1x1x1x1xf32> {
        %0 = "tosa.max_pool2d"(%x) {pad = [0, 0, 0, 0], stride = [1, 1], kernel = [1, 2]}
          : (tensor<1x1x2x1xf32>) -> tensor<1x1x1x1xf32>
        return %0 : tensor<1x1x1x1xf32>
      }"""
    before = tosaref.parse(text, release=release)
    after = Compiler(mlir_opt(lowered_by)).compile(before.source, lowering(lowered_by))
    pair = Pair(before.function, tosaref.parse(after, release=lowered_by).function, Criteria())
    findings = pair.judge([np.float32([np.nan, 1]).reshape(1, 1, 2, 1)]).findings
    assert Report.of(findings).verdict == (verdict if lowered_by == 13 else "ok")
