"""Transformed programs, the two fast paths of loops, and the budget that stops them."""

import io
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from tools import mlir_opt

import tosaref
from tosaref.cli import main
from tosaref.ir import InconclusiveError, UnpredictableError

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "transformed.py"))
TO_LINALG = "func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor,canonicalize)"


@pytest.fixture(scope="module")
def convolution(tmp_path_factory):
    """A folder with a padded convolution whose sizes no tile divides."""
    folder, rng = tmp_path_factory.mktemp("convolution"), np.random.default_rng(0)
    weights, bias = rng.integers(-128, 128, (10, 3, 3, 2)).tolist(), rng.integers(-999, 999, 10).tolist()
    (folder / "model.mlir").write_text(f"""
    func.func @main(%x: tensor<1x6x5x2xi8>) -> tensor<1x6x5x10xi32> {{
      %w = "tosa.const"() <{{values = dense<{weights}> : tensor<10x3x3x2xi8>}}> : () -> tensor<10x3x3x2xi8>
      %b = "tosa.const"() <{{values = dense<{bias}> : tensor<10xi32>}}> : () -> tensor<10xi32>
      %xz = "tosa.const"() <{{values = dense<-77> : tensor<1xi8>}}> : () -> tensor<1xi8>
      %wz = "tosa.const"() <{{values = dense<0> : tensor<1xi8>}}> : () -> tensor<1xi8>
      %y = tosa.conv2d %x, %w, %b, %xz, %wz
        {{acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}}
        : (tensor<1x6x5x2xi8>, tensor<10x3x3x2xi8>, tensor<10xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x6x5x10xi32>
      return %y : tensor<1x6x5x10xi32>
    }}""")
    np.save(folder / "input_0.npy", rng.integers(-128, 128, (1, 6, 5, 2), np.int8))
    lowering = BENCHMARK["Variant"]([], (TO_LINALG,))
    BENCHMARK["transform"](mlir_opt(22), lowering, folder / "model.mlir", folder / "lowered.mlir")
    return folder


@pytest.mark.parametrize("name", BENCHMARK["VARIANTS"])
def test_a_transformed_convolution_is_ok_unless_its_zero_point_is_changed(convolution, name):
    result = convolution / f"{name}.mlir"
    BENCHMARK["transform"](mlir_opt(22), BENCHMARK["VARIANTS"][name], convolution / "lowered.mlir", result)
    text = result.read_text()
    if name == "pack-tile-vectorize-bufferize":
        assert all(word in text for word in ("scf.for", "x3x4xi32", "vector.contract", "memref.alloc"))
    assert BENCHMARK["judged"](convolution, result)[0] == "ok"
    result.write_text(text.replace("-77", "-76"))
    assert BENCHMARK["judged"](convolution, result)[0].startswith("mismatch")


def function(signature, body):
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 16, 17))
    return f"func.func @main{signature} {{\n{constants}\n%far = arith.constant {2**60} : index\n{body}\n}}"


ROW = np.arange(1, 17, dtype=np.int32)
READ = "%old = tensor.extract_slice %t[%i] [1] [1] : T to tensor<1xi32>"


@pytest.mark.parametrize(("before", "after"), [(READ, ""), ("", READ)], ids=["read-before", "read-after"])
def test_an_update_of_a_carried_tensor_leaves_earlier_values_as_they_were(before, after):
    body = f"""
      %zero = arith.constant dense<0> : tensor<1xi32>
      %r:2 = scf.for %i = %c0 to %c16 step %c1 iter_args(%t = %x, %seen = %x) -> (T, T) {{
        {before}
        %new = tensor.insert_slice %zero into %t[%i] [1] [1] : tensor<1xi32> into T
        {after}
        %more = tensor.insert_slice %old into %seen[%i] [1] [1] : tensor<1xi32> into T
        scf.yield %new, %more : T, T
      }}
      return %r#0, %r#1, %x : T, T, T"""
    text = function("(%x: T) -> (T, T, T)", body).replace("T", "tensor<16xi32>")
    cleared, seen, argument = tosaref.parse(text).run(ROW.copy())
    assert not cleared.any() and seen.tolist() == argument.tolist() == ROW.tolist()


def test_carried_tensors_that_change_places_stay_apart():
    body = """
      %r:2 = scf.for %i = %c0 to %c16 step %c1 iter_args(%a = %x, %b = %x) -> (T, T) {
        %zero = arith.constant 0 : i32
        %new = tensor.insert %zero into %a[%i] : T
        scf.yield %b, %new : T, T
      }
      return %r#0, %r#1 : T, T"""
    even, odd = tosaref.parse(function("(%x: T) -> (T, T)", body).replace("T", "tensor<16xi32>")).run(ROW)
    assert even.tolist() == (ROW * (ROW % 2 == 0)).tolist() and odd.tolist() == (ROW * (ROW % 2)).tolist()


def running_sum(source, end="%c16"):
    body = f"""
      %alias = memref.subview %m[0] [16] [1] : M to M
      scf.for %i = %c1 to {end} step %c1 {{
        %j = arith.subi %i, %c1 : index
        %a = memref.load {source}[%j] : M
        %b = memref.load %m[%i] : M
        %sum = arith.addi %a, %b : i32
        memref.store %sum, %m[%i] : M
      }}
      return"""
    return tosaref.parse(function("(%m: M, %other: M)", body).replace("M", "memref<16xi32>"))


@pytest.mark.parametrize("source", ["%m", "%alias"])
def test_an_iteration_sees_what_the_last_one_stored(source):
    assert running_sum(source).run(ROW, ROW)[0].tolist() == np.cumsum(ROW).tolist()


def test_independent_iterations_are_held_to_the_bounds():
    assert running_sum("%other").run(ROW, ROW)[0].tolist() == (2 * ROW - 1).tolist()
    with pytest.raises(UnpredictableError, match=r"index \[16\] is out of bounds"):
        running_sum("%other", "%c17").run(ROW, ROW)


def test_a_float_reduction_in_a_nest_keeps_the_order_of_its_loop():
    body = """
      scf.for %k = %c0 to %c16 step %c1 { scf.for %i = %c0 to %c16 step %c1 {
        %a = memref.load %m[%k, %i] : memref<16x16xf16>
        %b = memref.load %total[%i] : memref<16xf16>
        %sum = arith.addf %a, %b : f16
        memref.store %sum, %total[%i] : memref<16xf16>
      } }
      return"""
    x = np.random.default_rng(0).normal(0, 100, (16, 16)).astype(np.float16)
    program = tosaref.parse(function("(%m: memref<16x16xf16>, %total: memref<16xf16>)", body))
    assert program.run(x, np.zeros(16, np.float16))[1].tolist() == np.add.accumulate(x)[-1].tolist()


ENDLESS = function(
    "(%x: tensor<16xi32>) -> tensor<16xi32>",
    """%r = scf.for %i = %c0 to %far step %c1 iter_args(%t = %x) -> tensor<16xi32> {
         %next = arith.addi %t, %x : tensor<16xi32>
         scf.yield %next : tensor<16xi32>
       }
       return %r : tensor<16xi32>""",
)
POINT_BY_POINT = function(
    "(%x: tensor<16xi32>) -> tensor<16xi32>",
    """%many = arith.constant dense<true> : tensor<99999xi1>
       %r = linalg.generic {indexing_maps = [affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
                            iterator_types = ["parallel", "reduction"]}
         ins(%many : tensor<99999xi1>) outs(%x : tensor<16xi32>) {
       ^bb0(%c: i1, %out: i32):
         %v = scf.if %c -> i32 { scf.yield %out : i32 } else { scf.yield %out : i32 }
         linalg.yield %v : i32
       } -> tensor<16xi32>
       return %r : tensor<16xi32>""",
)


@pytest.mark.parametrize("after", [ENDLESS, POINT_BY_POINT], ids=["loop", "linalg"])
def test_too_long_a_nest_is_inconclusive_and_states_the_budget(after, tmp_path, capsys):
    identity = function("(%x: tensor<16xi32>) -> tensor<16xi32>", "return %x : tensor<16xi32>")
    paths = [tmp_path / "before.mlir", tmp_path / "after.mlir"]
    for path, text in zip(paths, (identity, after)):
        path.write_text(text)
    assert main(["diff", *map(str, paths), "--max-steps", "20000", "--json"]) == 5
    report = json.loads(capsys.readouterr().out)
    assert report["verdict"] == "inconclusive" and "20,000 loop steps; raise it with --max-steps" in str(report)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_shown_on_a_terminal_only(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr("tosaref.runtime.budget.STEPS_BETWEEN_UPDATES", 1000)
    with pytest.raises(InconclusiveError):
        tosaref.parse(ENDLESS, limits=tosaref.Limits(loop_steps=600_000)).run(ROW)
    assert "loop budget" in stream.getvalue() if terminal else not stream.getvalue()
