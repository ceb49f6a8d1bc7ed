"""A device is NumPy, in the precision that each test names."""

from itertools import pairwise

import numpy as np
import pytest
from command import reported, said, written

import tosaref

X, W, Z = "tensor<1x4x32xf32>", "tensor<1x32x32xf32>", "tensor<1xf32>"
DEPTH = 8
RANDOM = np.random.default_rng(0)
INPUTS = [RANDOM.normal(size=(1, 4, 32)).astype("f4"), (RANDOM.normal(size=(1, 32, 32)) / 6).astype("f4")]
INTEGERS = """func.func @main(%x: tensor<4xi8>) -> tensor<4xi8> {
  %not = tosa.bitwise_not %x : (tensor<4xi8>) -> tensor<4xi8>
  %back = tosa.reverse %not {axis = 0 : i32} : (tensor<4xi8>) -> tensor<4xi8>
  return %back : tensor<4xi8>
}"""
BYTES = np.int8([-128, 0, 5, 127])


def chain(returned=(DEPTH - 1,)):
    names, types = ["%x", *(f"%l{k}" for k in range(DEPTH))], ", ".join([X] * len(returned))
    lines = [
        f'{new} = tosa.matmul {old}, %w, %z, %z : ({X}, {W}, {Z}, {Z}) -> {X} loc("dense/{k}")'
        for k, (old, new) in enumerate(pairwise(names))
    ]
    zero = f'%z = "tosa.const"() {{values = dense<0.0> : {Z}}} : () -> {Z}'
    last = f"return {', '.join(f'%l{k}' for k in returned)} : {types}"
    return "\n".join([f"func.func @main(%x: {X}, %w: {W}) -> ({types}) {{", zero, *lines, last, "}"])


def device(faulty=None, dtype="f4"):
    (x, w), layers = (each.astype(dtype).astype("f4") for each in INPUTS), {}
    for k in range(DEPTH):
        x = layers[f"l{k}"] = (x @ w * np.float32(1.05 if k == faulty else 1)).astype(dtype).astype("f4")
    return layers


def checked(dumps, layers=None, **options):
    return tosaref.check(tosaref.parse(chain()), INPUTS, [dumps["l7"]], layers or dumps, **options)


def test_right_layers_pass_and_use_a_part_of_their_bounds():
    report = checked(device())
    assert report.verdict == "ok"
    assert [0 < layer["share"] < 1 for layer in report.json()["layers"]] == [True] * DEPTH


def test_only_the_faulty_layer_is_blamed():
    report = checked(device(5))
    assert str(report).startswith("mismatch: %l5 ")
    assert [layer["name"] for layer in report.json()["layers"] if layer["verdict"] != "ok"] == ["%l5"]


def test_a_subset_under_the_models_names_blames_the_next_given_layer():
    dumps = device(4)
    report = checked(dumps, {f"dense/{k}": dumps[f"l{k}"] for k in (5, 3, 1)})
    assert str(report).startswith("mismatch: dense/5 (%l5) ")


@pytest.mark.parametrize(("faulty", "start"), [(None, "ok"), (6, "mismatch: result 6 ")])
def test_outputs_count_as_layers(faulty, start):
    report = tosaref.check(tosaref.parse(chain(range(DEPTH))), INPUTS, list(device(faulty).values()))
    assert str(report).startswith(start)


def test_a_layer_may_be_handed_on_with_more_precision_than_is_shown():
    program = tosaref.parse(f"""func.func @main(%a: {Z}, %b: {Z}) -> {Z} {{
      %sum = tosa.add %a, %b : ({Z}, {Z}) -> {Z}
      %rest = tosa.sub %sum, %a : ({Z}, {Z}) -> {Z}
      return %rest : {Z}
    }}""")
    one, tiny = np.float32([1]), np.float32([2**-26])
    assert tosaref.check(program, [one, tiny], [tiny], {"sum": one}).status != 1
    assert tosaref.check(program, [one, tiny], [tiny * 64], {"sum": one}).status == 1


@pytest.mark.parametrize(("precision", "dtype"), [("f16", "f2"), ("bf16", "bfloat16")])
def test_a_narrow_device_needs_its_precision_stated(precision, dtype):
    assert str(checked(device(dtype=dtype))).startswith("mismatch: %l0 ")
    assert checked(device(dtype=dtype), precision=precision).verdict == "ok"


def test_a_stated_precision_does_not_hide_a_fault():
    assert str(checked(device(3, "f2"), precision="f16")).startswith("mismatch: %l3 ")


def test_diff_permits_a_compilation_to_f16_only_if_that_is_stated():
    half, start = Z.replace("f32", "f16"), f"func.func @main(%a: {Z}) -> {Z} {{"
    before = tosaref.parse(f"{start} %r = tosa.abs %a : ({Z}) -> {Z} return %r : {Z} }}")
    after = tosaref.parse(f"""{start} %h = tosa.cast %a : ({Z}) -> {half} %b = tosa.abs %h : ({half}) -> {half}
      %r = tosa.cast %b : ({half}) -> {Z} return %r : {Z} }}""")
    assert tosaref.diff(before, after, [np.float32([0.1])]).verdict == "mismatch"
    assert tosaref.diff(before, after, [np.float32([0.1])], precision="f16").verdict == "ok"


@pytest.mark.parametrize(("off", "steps", "status"), [(0, 0, 0), (1, 0, 1), (1, 1, 0), (2, 1, 1), (255, 1, 1)])
def test_an_integer_layer_may_be_off_by_the_stated_steps(off, steps, status):
    layer = np.int8([127 - off, -1, -6, -128])
    report = tosaref.check(tosaref.parse(INTEGERS), [BYTES], [layer[::-1]], {"not": layer}, steps=steps)
    assert (report.status, [finding.output for finding in report.findings]) == (status, ["%not"] * status)


def test_golden_stores_the_steps_and_a_tolerance_points_to_them(tmp_path):
    [model] = written(tmp_path, model=INTEGERS)
    for name, array in {"x": BYTES, "one": [-127, -6, -1, 127], "two": [-126, -6, -1, 127]}.items():
        np.save(tmp_path / name, array)
    assert said("golden", model, "-i", tmp_path / "x.npy", "-o", tmp_path / "g", "--steps", 1)[0] == 0
    stored = ("check", "--golden", tmp_path / "g", "--actual")
    assert [said(*stored, tmp_path / name)[0] for name in ("one.npy", "two.npy")] == [0, 1]
    status, text = said("check", model, "-i", tmp_path / "x.npy", "--actual", tmp_path / "one.npy", "--atol", 1)
    assert status == 1
    assert "--steps" in text


def test_a_trace_folder_gives_the_layers_and_the_inputs(tmp_path):
    [model] = written(tmp_path, model=chain())
    said("run", model, "--seed", 3, "--trace", tmp_path / "t", "-o", tmp_path / "t")
    command = ("check", model, "--actual", tmp_path / "t/output_0.npy", "--layers", tmp_path / "t")
    assert reported(*command)[0] == 0
    np.save(tmp_path / "t/l2.npy", np.zeros((1, 4, 32), "f4"))
    assert reported(*command)[1]["findings"][0]["output"] == "%l2"


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"dense/33": np.zeros(1)}, "no tensor named 'dense/33' (is it dense/3?)"),
        ({"l1": np.zeros((1, 32, 4))}, "another layout, so try transpose(0, 2, 1)"),
        ({"l1": np.zeros((1, 4, 31))}, "has the shape [1, 4, 31], but the program's is [1, 4, 32]"),
        ({"x": np.zeros((1, 4, 32))}, "is an input, and differs"),
    ],
)
def test_a_dump_that_does_not_fit_is_bad_usage(layers, message):
    report = checked(device(), layers)
    assert report.status == 2
    assert message in str(report)


def test_a_report_gives_the_size_and_place_of_the_largest_error():
    actual = device()["l7"]
    actual[0, 2, 9] += 0.25
    largest = tosaref.check(tosaref.parse(chain()), INPUTS, actual).json()["largest_error"]
    assert largest == {"name": "result 0", "index": [0, 2, 9], "error": pytest.approx(0.25, abs=1e-4)}
