"""`golden` and `check --golden`. The formats have tests of their own."""

import hashlib
import json

import numpy as np
import pytest
from command import FIXTURES, reported, said, written
from native import run_natively
from tools import mlir_opt

from tosaref.compilers import Compiler
from tosaref.ir import Source
from tosaref.workflows.golden.runs import Runs

SOFTMAX = FIXTURES / "golden" / "softmax.mlir"
TABLE = FIXTURES / "table-i8-offset" / "before.mlir"


def unary(body, type_="tensor<8xi8>", result=None):
    result = result or type_
    return f"func.func @main(%x: {type_}) -> {result} {{\n%y = {body}\nreturn %y : {result}\n}}"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def made(program, folder, *options):
    status, report = reported("golden", program, "-o", folder, *options)
    assert status == 0, report
    return json.loads((folder / "manifest.json").read_text())


def verdict(folder, array, *options):
    np.save(path := folder.parent / "actual.npy", array)
    return reported("check", "--golden", folder, "--actual", path, *options)[1]["verdict"]


@pytest.mark.parametrize("type_", ["tensor<3x3xi8>", "tensor<3x3xf32>"])
def test_sets_that_run_in_one_pass_are_those_that_run_one_by_one(tmp_path, monkeypatch, type_):
    body = f"""tosa.identity %x : ({type_}) -> {type_}
      %z = tosa.transpose %y {{perms = array<i32: 1, 0>}} : ({type_}) -> {type_}"""
    (program,) = written(tmp_path, a=unary(body, type_).replace("return %y", "return %z"))
    run, passes = Runs._run, []
    monkeypatch.setattr(Runs, "_run", lambda *given: passes.append(run(*given)))
    made(program, tmp_path / "together", "--count", 30)
    assert passes
    monkeypatch.setattr(Runs, "foresee", lambda *given: None)
    made(program, tmp_path / "alone", "--count", 30)
    assert contents(tmp_path / "together") == contents(tmp_path / "alone")


def test_a_seed_decides_every_byte(tmp_path):
    for name, seed in (("a", 3), ("b", 3), ("c", 4)):
        made(SOFTMAX, tmp_path / name, "--count", 8, "--seed", seed, "--trace")
    first, again, other = (contents(tmp_path / name) for name in "abc")
    assert first == again and first["input_0.npy"] != other["input_0.npy"]
    assert "set_7/trace/index.json" in first


def test_given_inputs_give_the_values_of_the_specification(tmp_path):
    x, table = np.array([-128, -1, 0, 1, 5, 127]), np.arange(127, -129, -1)
    np.save(tmp_path / "x.npy", x), np.save(tmp_path / "t.npy", table)
    manifest = made(TABLE, tmp_path / "g", "-i", tmp_path / "x.npy", "-i", tmp_path / "t.npy")
    assert np.load(tmp_path / "g" / "expected_0.npy").tolist() == table[x + 128].tolist()
    assert manifest["seed"] is None and manifest["program"]["sha256"] == hashlib.sha256(TABLE.read_bytes()).hexdigest()
    assert verdict(tmp_path / "g", table[x + 128]) == "ok"
    assert verdict(tmp_path / "g", table[x + 128] ^ (x == 5)) == "mismatch"


def test_the_manifest_has_the_quantization(tmp_path):
    type_ = "tensor<2x!quant.uniform<i8:f32:0, {0.5:-3, 0.25:1}>>"
    [program] = written(tmp_path, p=unary(f"tosa.identity %x : ({type_}) -> {type_}", type_))
    [port] = made(program, tmp_path / "g")["inputs"]
    assert port["quantization"] == {"scales": [0.5, 0.25], "zero_points": [-3, 1], "axis": 0}
    assert verdict(tmp_path / "g", np.load(tmp_path / "g" / "input_0.npy")) == "ok"


def test_every_set_keeps_the_program_defined(tmp_path):
    type_ = "tensor<64xi32>"
    [program] = written(tmp_path, p=unary(f"tosa.add %x, %x : ({type_}, {type_}) -> {type_}", type_))
    sets = made(program, tmp_path / "g", "--count", 7)["sets"]
    for entry in sets:
        x, y = (np.load(tmp_path / "g" / file) for file in (*entry["inputs"], entry["outputs"][0]["expected"]))
        assert (2 * x.astype(np.int64) == y).all()
    assert "edges, tamed" in [entry["style"] for entry in sets]


@pytest.mark.parametrize(("limit", "word"), [(127, "saturated"), (5, "constant")])
def test_an_output_that_tests_nothing_is_warned_of(tmp_path, limit, word):
    clamp = f"tosa.clamp %x {{min_val = {limit} : i8, max_val = {limit} : i8}} : (tensor<8xi8>) -> tensor<8xi8>"
    status, text = said("golden", *written(tmp_path, p=unary(clamp)), "-o", tmp_path / "g")
    assert status == 0 and f"warning: result 0 is {word}" in text
    assert made(SOFTMAX, tmp_path / "fine")["warnings"] == []


def test_what_the_compiled_program_gives_is_inside_the_bounds_of_every_style(tmp_path):
    compiler, folder = Compiler(mlir_opt(22)), tmp_path / "g"
    lowered = compiler.compile(Source("p", SOFTMAX.read_text()), compiler.passes(None))
    for number, entry in enumerate(made(SOFTMAX, folder, "--count", 7)["sets"]):
        [actual] = run_natively(lowered, [np.load(folder / entry["inputs"][0])])
        assert verdict(folder, actual, "--set", number) == "ok", entry["style"]


def test_a_folder_of_format_1_tells_f32_from_f16(tmp_path):
    folder = FIXTURES / "golden" / "format-1"
    x = np.exp(np.load(folder / "input_0.npy"))
    right = x / x.sum(1, keepdims=True)
    np.save(tmp_path / "right.npy", right), np.save(tmp_path / "narrow.npy", right.astype(np.float16))
    assert said("check", SOFTMAX, "--golden", folder, "--actual", tmp_path / "right.npy")[0] == 0
    narrow = ["check", "--golden", folder, "--actual", tmp_path / "narrow.npy"]
    assert [said(*narrow)[0], said(*narrow, "--rtol", 1e-3)[0], said(*narrow, "--set", 2)[0]] == [1, 0, 2]


def test_bounds_that_mean_little_give_no_ok(tmp_path):
    type_ = "tensor<16xf32>"
    steps = "".join(
        f"%a{n} = tosa.add %v{n}, %v{n} : ({type_}, {type_}) -> {type_}\n"
        f"%v{n + 1} = tosa.sub %a{n}, %again : ({type_}, {type_}) -> {type_}\n"
        for n in range(30)
    )
    text = f"func.func @main(%x: {type_}) -> {type_} {{\n%v0 = tosa.exp %x : ({type_}) -> {type_}\n"
    text += f"%again = tosa.exp %x : ({type_}) -> {type_}\n"
    [program] = written(tmp_path, p=f"{text}{steps}return %v30 : {type_}\n}}")
    assert "too wide" in made(program, tmp_path / "g")["warnings"][0]
    expected = np.load(tmp_path / "g" / "expected_0.npy")
    assert verdict(tmp_path / "g", expected * np.float32(1.5)) == "inconclusive"
    assert said("golden", program, "-o", tmp_path / "c", "--format", "c")[0] == 5 and not (tmp_path / "c").exists()
    made(program, tmp_path / "t", "--rtol", 1e-3)
    assert [verdict(tmp_path / "t", expected * np.float32(factor)) for factor in (1.0005, 1.5)] == ["ok", "mismatch"]


def test_a_folder_is_overwritten_only_by_force_and_keeps_what_the_user_added(tmp_path):
    folder = tmp_path / "g"
    made(SOFTMAX, folder, "--count", 2)
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    status, text = said("golden", TABLE, "-o", folder)
    assert status == 2 and "--force" in text and contents(folder) == before
    made(TABLE, folder, "--force")
    vectors = {".tosaref.json", "manifest.json", "input_0.npy", "input_1.npy", "expected_0.npy"}
    assert set(contents(folder)) == {"notes.txt", *vectors}


def test_a_full_disk_leaves_the_old_folder_whole(tmp_path, monkeypatch):
    made(SOFTMAX, tmp_path / "old")
    before = contents(tmp_path)

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("tosaref.workflows.golden.manifest.write_manifest", full)
    for folder in ("old", "new"):
        status, text = said("golden", TABLE, "-o", tmp_path / folder, "--force")
        assert status == 2 and "No space" in text
    assert contents(tmp_path) == before and not (tmp_path / "new").exists()


def test_another_program_or_a_damaged_folder_is_bad_usage(tmp_path):
    folder = tmp_path / "g"
    made(SOFTMAX, folder)
    check = ["check", "--golden", folder, "--actual", folder / "expected_0.npy"]
    (tmp_path / "crlf.mlir").write_bytes(SOFTMAX.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert said(*check, tmp_path / "crlf.mlir")[0] == 0
    assert "hashes differ" in said(*check, TABLE)[1]
    (folder / "low_0.npy").unlink()
    assert "low_0.npy" in said(*check)[1]
    for text, cause in (("{", "not a whole golden manifest"), ('{"format": 2}', "needs a newer tosaref")):
        (folder / "manifest.json").write_text(text)
        status, message = said(*check)
        assert status == 2 and cause in message


NAMED = """func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32>
    attributes {tf.entry_function = {inputs = "image:0", outputs = "scores"}} {
  %y = "tosa.abs"(%x) : (tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}"""


def generated(tmp_path, text, stem, *options):
    (tmp_path / "model.mlir").write_text(text)
    made(tmp_path / "model.mlir", tmp_path / "g", "--count", 7, *options)
    return [np.load(path) for path in (tmp_path / "g").rglob(f"{stem}_0.npy")]


def test_all_sets_have_one_size_with_a_batch_of_1(tmp_path):
    [shape] = {array.shape for array in generated(tmp_path, NAMED, "input")}
    assert shape[0] == 1


def test_a_first_size_that_cannot_be_1_is_still_the_same_in_all_sets(tmp_path):
    text = unary("tensor.cast %x : tensor<?xi8> to tensor<5xi8>", "tensor<?xi8>", "tensor<5xi8>")
    assert {array.shape for array in generated(tmp_path, text, "input")} == {(5,)}


def test_shape_and_range_go_by_the_models_own_names(tmp_path):
    arrays = generated(tmp_path, NAMED, "input", "--shape", "image:0=3x9", "--range", "image:0=0:255")
    assert all(array.shape == (3, 9) and 0 <= array.min() <= array.max() <= 255 for array in arrays)


def test_the_manifest_and_the_tests_have_the_models_own_names(tmp_path):
    generated(tmp_path, NAMED, "input", "--format", "c", "--format", "mlir")
    manifest = json.loads((tmp_path / "g" / "manifest.json").read_text())
    assert [port["name"] for port in manifest["inputs"] + manifest["outputs"]] == ["image:0", "scores"]
    assert '"scores"' in (tmp_path / "g" / "golden.h").read_text()
    assert "output 0 (scores)" in (tmp_path / "g" / "test.mlir").read_text()


def test_no_set_is_all_nan_where_one_infinity_spoils_the_output(tmp_path):
    body = '"tosa.reduce_sum"(%x) {axis = 1 : i32} : (tensor<2x500xf32>) -> tensor<2x1xf32>'
    arrays = generated(tmp_path, unary(body, "tensor<2x500xf32>", "tensor<2x1xf32>"), "expected")
    assert len(arrays) == 7 and not any(np.isnan(array).all() for array in arrays)


def test_a_style_that_gives_nan_however_tame_gives_way_to_another(tmp_path):
    text = """func.func @main(%x: tensor<64xf32>) -> tensor<1xf32> {
      %0 = tosa.exp %x : (tensor<64xf32>) -> tensor<64xf32>
      %1 = tosa.sub %0, %0 : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
      %2 = tosa.reduce_sum %1 {axis = 0 : i32} : (tensor<64xf32>) -> tensor<1xf32>
      return %2 : tensor<1xf32>
    }"""
    assert not np.isnan(generated(tmp_path, text, "expected")).any()
