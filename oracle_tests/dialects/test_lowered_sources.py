"""Float verdicts where the source is not, or not only, TOSA."""

import subprocess

import numpy as np
import pytest
from command import reported, written
from tools import mlir_opt

T, S = "tensor<64xf32>", "tensor<f32>"
RANDOM = np.random.default_rng(5)
X, Y = RANDOM.uniform(-2, 2, (2, 64)).astype(np.float32)
OK, MISMATCH, INCONCLUSIVE = "ok", "mismatch", "inconclusive"


def verdict(folder, before, after, inputs=(X, Y)):
    words = []
    for n, array in enumerate(inputs):
        np.save(folder / f"{n}.npy", array)
        words += ["-i", folder / f"{n}.npy"]
    status, report = reported("diff", *written(folder, before=before, after=after), *words)
    if status == 0:
        return OK
    return INCONCLUSIVE if status == 5 else MISMATCH if '"mismatch"' in str(report).replace("'", '"') else report


def function(body, result=T):
    return f"func.func @main(%x: {T}, %y: {T}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


def mapping(body, x="%x", result="%r"):
    return f"""{result} = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>,
      affine_map<(i) -> (i)>], iterator_types = ["parallel"]}} ins({x}, %y : {T}, {T}) outs(%y : {T}) {{
    ^bb0(%a: f32, %b: f32, %o: f32):
      {body}
      linalg.yield %v : f32
    }} -> {T}"""


def reducing(body, start="0.0", tail="%r = tensor.extract %s[] : tensor<f32>", result="f32"):
    return function(
        f"""%z = arith.constant dense<{start}> : {S}
    %s = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>,
      affine_map<(i) -> ()>], iterator_types = ["reduction"]}} ins(%x, %y : {T}, {T}) outs(%z : {S}) {{
    ^bb0(%a: f32, %b: f32, %o: f32):
      {body}
      linalg.yield %v : f32
    }} -> {S}
    {tail}""",
        result,
    )


def vector_sum(tail="%r = arith.addf %t, %z : f32", result="f32"):
    """The even and the odd elements of `%x` apart, then together."""
    return function(
        f"""%i = arith.constant 0 : index
    %z = arith.constant 0.0 : f32
    %zs = arith.constant dense<0.0> : vector<2xf32>
    %v = vector.transfer_read %x[%i], %z : {T}, vector<64xf32>
    %m = vector.shape_cast %v : vector<64xf32> to vector<32x2xf32>
    %h = vector.multi_reduction <add>, %m, %zs [0] : vector<32x2xf32> to vector<2xf32>
    %t = vector.reduction <add>, %h : vector<2xf32> into f32
    {tail}""",
        result,
    )


ADD, EXP = "%v = arith.addf %a, %o : f32", "%v = math.exp %a : f32"
MUL = "%v = arith.mulf %a, %o : f32"
DOT = "%p = arith.mulf %a, %b : f32\n%v = arith.addf %o, %p : f32"
MUL_ADD = "%p = arith.mulf %a, %b FLAGS : f32\n%v = arith.addf %p, %b FLAGS : f32"
FMA = "%v = math.fma %a, %b, %b : f32"
LEFT = "%p = arith.addf %a, %b FLAGS : f32\n%v = arith.addf %p, %b FLAGS : f32"
RIGHT = "%p = arith.addf %b, %b : f32\n%v = arith.addf %a, %p : f32"
HALVED = "%h = arith.truncf %a : f32 to f16\n%w = arith.extf %h : f16 to f32\n"


def scaled(factor):
    return f"%e = math.exp %a : f32\n%c = arith.constant {factor} : f32\n%v = arith.mulf %e, %c : f32"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("%v = arith.subf %a, %b : f32", "%v = arith.subf %b, %a : f32", MISMATCH),
        ("%v = arith.subf %a, %a : f32", "%p = arith.subf %a, %a : f32\n%v = arith.negf %p : f32", MISMATCH),
        (MUL_ADD.replace("FLAGS", ""), FMA, MISMATCH),
        (MUL_ADD.replace("FLAGS", "fastmath<contract>"), FMA, OK),
        (LEFT.replace("FLAGS", ""), RIGHT, MISMATCH),
        (LEFT.replace("FLAGS", "fastmath<reassoc>"), RIGHT, OK),
        (EXP, scaled("1.0000002"), OK),
        (EXP, scaled("1.0001"), MISMATCH),
        ("%v = math.exp %a fastmath<afn> : f32", scaled("1.0001"), OK),
        (EXP, HALVED + "%v = math.exp %w : f32", MISMATCH),
    ],
)
def test_elementwise_operations_have_only_the_latitude_that_they_state(tmp_path, before, after, expected):
    assert verdict(tmp_path, function(mapping(before)), function(mapping(after))) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (reducing(ADD), vector_sum(), OK),
        (vector_sum(), reducing(ADD), OK),
        (reducing(DOT), reducing("%v = math.fma %a, %b, %o : f32"), OK),
        (reducing(ADD), reducing(ADD, start="0.01"), MISMATCH),
        (vector_sum(), reducing(ADD, start="0.01"), MISMATCH),
        (reducing(DOT), reducing(HALVED + DOT.replace("%a", "%w")), MISMATCH),
        (reducing(MUL, start="1.0"), reducing(MUL, start="1.0000002"), OK),
        (reducing(MUL, start="1.0"), reducing(MUL, start="1.01"), MISMATCH),
    ],
    ids=range(8),
)
def test_a_reduction_may_be_reordered_but_not_changed(tmp_path, before, after, expected):
    assert verdict(tmp_path, before, after) == expected


CANCELLING = np.array([2.0**24, 1, -(2.0**24), 0] + [0] * 60, np.float32)
"""In order these add up to 0, and with the odd ones apart to 1."""


@pytest.mark.parametrize(
    ("tail", "result", "expected"),
    [
        ("%k = arith.constant 0.5 : f32\n%r = arith.cmpf ogt, %t, %k : f32", "i1", OK),
        ("%k = arith.constant 1.0 : f32\n%r = arith.cmpf oeq, %t, %k : f32", "i1", OK),
        ("%r = arith.fptosi %t : f32 to i32", "i32", OK),
        ("%r = math.floor %t : f32", "f32", OK),
        ("%r = math.exp %t : f32", "f32", INCONCLUSIVE),
        (f"%n = arith.fptosi %t : f32 to i32\n%j = arith.index_cast %n : i32 to index\n"
         f"%r = tensor.extract %y[%j] : {T}", "f32", INCONCLUSIVE),
    ],
)  # fmt: skip
def test_what_flips_inside_the_permitted_error_is_no_mismatch(tmp_path, tail, result, expected):
    before = reducing(ADD, tail=f"%t = tensor.extract %s[] : {S}\n{tail}", result=result)
    assert verdict(tmp_path, before, vector_sum(tail, result), (CANCELLING, Y)) == expected


@pytest.mark.parametrize(("factor", "expected"), [("1.0000002", OK), ("1.001", MISMATCH)])
def test_latitude_passes_from_tosa_to_linalg_and_back(tmp_path, factor, expected):
    def mixed(body):
        first, last = f"%t = tosa.tanh %x : ({T}) -> {T}", f"%r = tosa.add %m, %y : ({T}, {T}) -> {T}"
        return function(f"{first}\n{mapping(body, '%t', '%m')}\n{last}")

    assert verdict(tmp_path, mixed(EXP), mixed(scaled(factor))) == expected


LAYER = """func.func @main(%a: tensor<8x32xf32>, %b: tensor<32x8xf32>, %c: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %m = linalg.matmul ins(%a, %b : tensor<8x32xf32>, tensor<32x8xf32>) outs(%c : tensor<8x8xf32>) -> tensor<8x8xf32>
  %e = tensor.empty() : tensor<8x8xf32>
  %r = linalg.softmax dimension(1) ins(%m : tensor<8x8xf32>) outs(%e : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %r : tensor<8x8xf32>
}"""
SCHEDULE = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %m = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %parts:4 = transform.structured.split_reduction %m {split_factor = 4, insert_split_dimension = 2}
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    %f = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    STEP
    transform.yield
  }
}"""
VECTORIZE = (
    "%v = transform.structured.vectorize_children_and_apply_patterns %f : (!transform.any_op) -> !transform.any_op"
)


@pytest.mark.parametrize(
    ("step", "passes"),
    [("", ""), (VECTORIZE, ""), ("", ",one-shot-bufferize")],
    ids=["split", "vectorized", "bufferized"],
)
def test_real_transforms_are_ok_in_both_directions_and_a_fault_in_them_is_not(tmp_path, step, passes):
    written(tmp_path, schedule=SCHEDULE.replace("STEP", step))
    pipeline = f"transform-preload-library{{transform-library-paths=schedule.mlir}},transform-interpreter{passes}"
    command = [mlir_opt(22), f"--pass-pipeline=builtin.module({pipeline})"]
    after = subprocess.run(command, input=LAYER, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    random = np.random.default_rng(1)
    inputs = [random.uniform(-1, 1, shape).astype(np.float32) for shape in ((8, 32), (32, 8), (8, 8))]
    assert verdict(tmp_path, LAYER, after, inputs) == OK
    assert verdict(tmp_path, after, LAYER, inputs) == OK
    assert verdict(tmp_path, after, LAYER.replace("dimension(1)", "dimension(0)"), inputs) == MISMATCH
