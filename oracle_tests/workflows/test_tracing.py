"""`run --trace` and `run --value`."""

import json

import numpy as np
import pytest
from command import reported, written

pytestmark = pytest.mark.quick

PROGRAM = """
func.func private @twice(%a: T) -> T {
  %0 = tosa.add %a, %a : (T, T) -> T
  return %0 : T
}
func.func @main(%x: T, %end: T) -> T {
  %0 = tosa.while_loop (%a = %x) : (T) -> T {
    %1 = arith.cmpi slt, %a, %end : T
    tosa.yield %1 : tensor<i1>
  } do {
  ^bb0(%a: T):
    %1 = func.call @twice(%a) : (T) -> T
    tosa.yield %1 : T
  }
  %1 = tosa.sub %0, %x : (T, T) -> T
  %Sum = tosa.add %1, %0 : (T, T) -> T
  %sum = tosa.add %Sum, %x : (T, T) -> T
  return %sum : T
}""".replace("T", "tensor<i32>")
OVERFLOWING = 1, 2**30  # %0 is 2**30 and %Sum is 2**31 - 1, so %sum overflows.


@pytest.fixture
def run(tmp_path):
    def call(inputs, *options, text=PROGRAM):
        words = []
        for n, number in enumerate(inputs):
            np.save(tmp_path / f"in{n}.npy", np.int32(number))
            words += ["-i", tmp_path / f"in{n}.npy"]
        return reported("run", *written(tmp_path, program=text), *words, *options)

    return call


def trace(folder):
    index = json.loads((folder / "index.json").read_text())
    return index, {entry["name"]: np.load(folder / entry["file"]).item() for entry in index["values"]}


def test_a_trace_has_the_last_value_of_each_tensor_in_a_file_of_its_own(run, tmp_path):
    assert run((3, 20), "--trace", tmp_path / "t")[0] == 0
    index, values = trace(tmp_path / "t")
    inner = {"%1~2": False, "%1~3": 24, "@twice/%0": 24}
    assert values == {"%x": 3, "%end": 20, "%0": 24, "%1": 21, "%Sum": 45, "%sum": 48, **inner}
    assert len({path.name.lower() for path in (tmp_path / "t").glob("*.npy")}) == len(values)
    [entry] = [entry for entry in index["values"] if entry["name"] == "@twice/%0"]
    assert (index["format"], entry["op"], entry["count"], entry["max"]) == (1, "tosa.add", 3, "24")
    assert entry["location"].endswith("program.mlir:3:8")


def test_a_failed_run_leaves_its_trace_in_place_of_the_earlier_one(run, tmp_path):
    run((3, 20), "--trace", tmp_path / "t")
    np.save(tmp_path / "t/mine.npy", 0)
    assert run(OVERFLOWING, "--trace", tmp_path / "t")[0] == 4
    index, values = trace(tmp_path / "t")
    assert (index["failure"]["kind"], values["%Sum"]) == ("source-unpredictable", 2**31 - 1)
    assert "%sum" not in values
    assert {path.name for path in (tmp_path / "t").glob("*.npy")} == {"mine.npy", *(e["file"] for e in index["values"])}


def test_an_index_that_is_not_a_trace_is_kept(run, tmp_path):
    (tmp_path / "index.json").write_text("{}")
    assert run((3, 20), "--trace", tmp_path)[0] == 2
    assert (tmp_path / "index.json").read_text() == "{}"


@pytest.mark.parametrize("text", [PROGRAM, PROGRAM.replace("%sum = tosa.add", "%sum = tosa.unheard_of")])
def test_a_value_is_given_though_a_later_operation_fails(run, tmp_path, text):
    assert run(OVERFLOWING, "--value", "%Sum", "-o", tmp_path / "o", text=text)[0] == 0
    assert [np.load(path) for path in (tmp_path / "o").glob("*.npy")] == [2**31 - 1]


def test_a_value_in_a_loop_that_fails_is_its_last(run):
    status, report = run((1, 2**31 - 1), "--value", "@twice/%0")
    assert (status, report["outputs"][0]["max"]) == (0, str(2**30))
    assert any("REQUIRE" in note for note in report["notes"])


@pytest.mark.parametrize(
    ("inputs", "name", "status"), [(OVERFLOWING, "%sum", 4), ((3, 3), "%1~3", 5), ((3, 3), "%9", 2)]
)
def test_a_value_that_is_not_computed_is_not_ok(run, inputs, name, status):
    assert run(inputs, "--value", name)[0] == status
