"""Each format of `tosaref golden` with its real consumer, on a right and on a wrong result."""

import hashlib
import json
import subprocess
from pathlib import Path

import lit_runs
import ml_dtypes
import numpy as np
import pytest
from command import FIXTURES, reported, said, written
from tools import mlir_opt, tool

from tosaref.files.converters import serialized

NETWORK = FIXTURES / "networks/depthwise-int8/model.mlir"
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -1.5, 2.25]
FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


def unary(operator, type_):
    return f"""func.func @main(%x: {type_}) -> {type_} {{
      %0 = tosa.{operator} %x : ({type_}) -> {type_}
      return %0 : {type_}
    }}"""


def identity(type_):
    return f"func.func @main(%x: {type_}) -> {type_} {{ return %x : {type_} }}"


DYNAMIC = """func.func @flat(%x: tensor<?x2x3xi32>, %unused: tensor<i1>)
    -> (tensor<?x6xi32>, tensor<?x6xi32>, tensor<i1>) {
  %shape = tosa.const_shape {values = dense<[-1, 6]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %0 = tosa.reshape %x, %shape : (tensor<?x2x3xi32>, !tosa.shape<2>) -> tensor<?x6xi32>
  %1 = tosa.clz %0 : (tensor<?x6xi32>) -> tensor<?x6xi32>
  return %1, %1, %unused : tensor<?x6xi32>, tensor<?x6xi32>, tensor<i1>
}"""
OLD_QUANTIZED = """!u = tensor<8x!quant.uniform<u8:f32, 0.5:128>>
!s = tensor<8x!quant.uniform<i8:f32, 0.5>>
func.func @main(%x: !u) -> !s {
  %0 = "tosa.rescale"(%x) {input_zp = 128 : i32, output_zp = 0 : i32, multiplier = array<i32: 1073741824>,
    shift = array<i8: 31>, scale32 = true, double_round = false, per_channel = false} : (!u) -> !s
  return %0 : !s
}"""
OLD_BROADCAST = """func.func @main(%x: tensor<4x3xi32>, %y: tensor<3xi32>) -> tensor<4x1xi32> {
  %0 = "tosa.bitwise_xor"(%x, %y) : (tensor<4x3xi32>, tensor<3xi32>) -> tensor<4x3xi32>
  %1 = "tosa.reduce_max"(%0) {axis = 1 : i64} : (tensor<4x3xi32>) -> tensor<4x1xi32>
  return %1 : tensor<4x1xi32>
}"""
UNSIGNED_CAST = """func.func @main(%x: tensor<256xui8>) -> tensor<256xi32> {
  %0 = tosa.cast %x : (tensor<256xui8>) -> tensor<256xi32>
  return %0 : tensor<256xi32>
}"""
BUFFERS = """func.func @main(%x: memref<?xf32>, %y: f32) -> f32 {
  %zero = arith.constant 0 : index
  %0 = memref.load %x[%zero] : memref<?xf32>
  memref.store %y, %x[%zero] : memref<?xf32>
  return %0 : f32
}"""


def golden(folder, program, format_, *options, inputs=()):
    """The golden folder, and the notes."""
    path = program if isinstance(program, Path) else written(folder, program=program)[0]
    for n, array in enumerate(inputs):
        np.save(folder / f"given_{n}.npy", array)
        options += ("-i", folder / f"given_{n}.npy")
    status, report = reported("golden", path, "-o", folder / "golden", "--format", format_, *options)
    assert status == 0, report
    return folder / "golden", "\n".join(report["notes"])


def call(*command, cwd):
    return subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=300, check=False)


def succeed(*command, cwd):
    done = call(*command, cwd=cwd)
    assert done.returncode == 0, (done.stdout + done.stderr)[:3000]
    return done.stdout


def set_folders(folder):
    return [folder, *sorted(folder.glob("set_*"))]


def arm_tool(name):
    return Path(next(iter(pytest.importorskip("tosa_tools").__path__))) / "bin" / name


def test_arms_test_has_the_models_own_names_and_version_1_0(tmp_path):
    model = arm_tool("tosa_reference_model")
    program = """func.func @main(%x: tensor<4xi32> {tosa.tensor_name = "a/b:0"}) -> (tensor<4xi32> {onnx.name = "y"}) {
      %0 = tosa.bitwise_not %x : (tensor<4xi32>) -> tensor<4xi32>
      return %0 : tensor<4xi32>
    }"""
    folder, _ = golden(tmp_path, program, "arm")
    description = json.loads((folder / "desc.json").read_text())
    assert (description["ifm_name"], description["ofm_name"]) == (["a/b:0"], ["y"])
    succeed(model, "--test_desc", "desc.json", cwd=folder)
    assert arm_accepts(folder)
    assert 'fbs_version = "1.0.0"' in succeed(arm_tool("tosa-translate"), "--deserialize", "test.tosa", cwd=folder)


def test_a_flatbuffer_is_known_by_its_file_and_an_older_folder_of_one_still_opens(tmp_path):
    arm_tool("tosa-translate")
    (model := tmp_path / "model.tosa").write_bytes(serialized(identity("tensor<3xi8>")))
    folder, _ = golden(tmp_path, model, "npy")
    record = json.loads((folder / "manifest.json").read_text())
    assert record["program"] == {"name": "model.tosa", "sha256": hashlib.sha256(model.read_bytes()).hexdigest()}
    record["program"] = {"name": "model.tosa as text>", "sha256": "0" * 64}
    (folder / "manifest.json").write_text(json.dumps(record))
    status, report = reported("check", model, "--golden", folder, "--actual", folder / "expected_0.npy")
    assert status == 0 and "holds no hash" in report["notes"][0]


def arm_accepts(folder, n=0):
    name = json.loads((folder / "desc.json").read_text())["ofm_name"][n]
    command = [arm_tool("tosa_verify"), "--test_desc", "desc.json", "--ofm_name", name]
    command += ["--imp_result_file", f"result_{n}.npy", "--ref_result_file", f"reference_{n}.npy"]
    command += ["--bnd_result_file", f"bound_{n}.npy"] * (folder / f"bound_{n}.npy").exists()
    return call(*command, cwd=folder).returncode == 0


@pytest.mark.parametrize(
    "program",
    [NETWORK, DYNAMIC, OLD_QUANTIZED, OLD_BROADCAST],
    ids=["network", "dynamic", "old-quantized", "old-broadcast"],
)
def test_arms_model_runs_each_set_and_its_checker_finds_one_wrong_integer(tmp_path, program):
    model = arm_tool("tosa_reference_model")
    folders = set_folders(golden(tmp_path, program, "arm", "--count", 2)[0])
    assert len(folders) == 2
    for folder in folders:
        succeed(model, "--test_desc", "desc.json", cwd=folder)
        for n, name in enumerate(json.loads((folder / "desc.json").read_text())["ofm_file"]):
            assert np.load(folder / name).tobytes() == np.load(folder / f"expected_{n}.npy").tobytes()
            assert arm_accepts(folder, n)
        result = np.load(folder / "result_0.npy")
        result.flat[-1] ^= 1
        np.save(folder / "result_0.npy", result)
        assert not arm_accepts(folder)


@pytest.mark.parametrize("element", FLOATS)
def test_arms_checker_holds_floats_to_their_bounds(tmp_path, element):
    model, dtype = arm_tool("tosa_reference_model"), FLOATS[element]
    folder, _ = golden(tmp_path, unary("exp", f"tensor<6x{element}>"), "arm", inputs=[np.array(SPECIAL)])
    succeed(model, "--test_desc", "desc.json", cwd=folder)
    assert arm_accepts(folder)
    right = np.load(folder / "result_0.npy").view(dtype)
    # EXP's rule gives exp(2.25) a relative error of under 8 epsilons.
    step = float(ml_dtypes.finfo(dtype).eps) * float(right[5])
    for index, value, accepted in [(5, right[5] + step, True), (5, right[5] + 20 * step, False), (0, 1, False)]:
        result = right.copy()
        result[index] = value
        np.save(folder / "result_0.npy", result)
        assert arm_accepts(folder) == accepted


def test_a_graph_that_arms_model_refuses_comes_with_a_note(tmp_path):
    model = arm_tool("tosa_reference_model")
    folder, notes = golden(tmp_path, unary("cast", "tensor<4xi8>"), "arm")
    assert call(model, "--test_desc", "desc.json", cwd=folder).returncode
    assert "outside TOSA: tosa.cast" in notes


def test_arms_checker_takes_either_side_of_an_inexact_tie(tmp_path):
    model = arm_tool("tosa_reference_model")
    program = """func.func @main(%x: tensor<1xi32>) -> tensor<1xi8> {
      %m = "tosa.const"() {values = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
      %s = "tosa.const"() {values = dense<31> : tensor<1xi8>} : () -> tensor<1xi8>
      %i = "tosa.const"() {values = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
      %o = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
      %0 = tosa.rescale %x, %m, %s, %i, %o {input_unsigned = false, output_unsigned = false, per_channel = false,
        rounding_mode = INEXACT_ROUND, scale32 = true}
        : (tensor<1xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1xi8>
      return %0 : tensor<1xi8>
    }"""
    folder, _ = golden(tmp_path, program, "arm", inputs=[np.array([5])])
    succeed(model, "--test_desc", "desc.json", cwd=folder)
    assert arm_accepts(folder)
    for value in range(1, 5):
        np.save(folder / "result_0.npy", np.int8([value]))
        assert arm_accepts(folder) == (value in (2, 3))


@pytest.mark.parametrize(
    ("format_", "program", "cause"),
    [
        ("arm", unary("abs", "tensor<4xf64>"), "no encoding of f64"),
        ("arm", BUFFERS, "only operations of TOSA"),
        ("arm", UNSIGNED_CAST, "its meaning changes"),
        ("mlir", UNSIGNED_CAST, "its meaning changes"),
        ("npy", identity("tensor<4xi128>"), "cannot hold an output of tensor<4xi128>"),
        ("mlir", identity("tensor<4xf8E5M2>"), "cannot hold f8E5M2"),
        ("mlir", identity("memref<4xi32, 1>"), "cannot pass memref<4xi32, 1>"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_with_its_cause(tmp_path, format_, program, cause):
    (path,) = written(tmp_path, program=program)
    status, text = said("golden", path, "-o", tmp_path / "golden", "--format", format_)
    assert (status, cause in text, (tmp_path / "golden").exists()) == (5, True, False), text


def lit(folder):
    return lit_runs.lit((folder / "test.mlir").read_text()).log


def replace_in(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("program", "old", "new"),
    [
        (NETWORK, "max_val = 100 : i8", "max_val = -100 : i8"),
        (DYNAMIC, "tosa.clz", "tosa.bitwise_not"),
        (OLD_QUANTIZED, "dense<31>", "dense<30>"),
        (BUFFERS, '"memref.store"', '// "memref.store"'),
    ],
    ids=["network", "dynamic", "old-quantized", "buffers"],
)
def test_the_mlir_test_passes_under_lit_until_the_program_is_changed(tmp_path, program, old, new):
    folder, notes = golden(tmp_path, program, "mlir", "--count", 2)
    assert "MLIR 22" in notes
    assert "PASS: case" in (output := lit(folder)), output[:3000]
    replace_in(folder / "test.mlir", old, new)
    assert "error: SET" in lit(folder)


@pytest.mark.parametrize("element", [*FLOATS, "f64"])
def test_the_mlir_test_holds_floats_to_their_bounds(tmp_path, element):
    folder, _ = golden(tmp_path, unary("exp", f"tensor<6x{element}>"), "mlir", inputs=[np.array(SPECIAL)])
    assert "PASS: case" in (output := lit(folder)), output[:3000]
    # The two agree on NaN and +inf only.
    replace_in(folder / "test.mlir", "tosa.exp", "tosa.log")
    assert "wrong elements = 4" in lit(folder)


def test_names_in_the_program_are_no_directives_to_lit_or_filecheck(tmp_path):
    program = """func.func @"RUN: false SET0: a"(%RUN: tensor<2xi8>) -> tensor<2xi8> {
      %0 = tosa.bitwise_not %RUN {vendor.note = "SET0: absent"} : (tensor<2xi8>) -> tensor<2xi8>
      return %0 : tensor<2xi8>
    }"""
    folder, _ = golden(tmp_path, program, "mlir")
    assert "PASS: case" in (output := lit(folder)), output[:3000]


JUDGE = r"""#include <stdio.h>
#include "golden.h"
int main(void) {
  static unsigned char actual[1 << 20];
  const golden_tensor *expected = &golden_sets[0].outputs[0];
  size_t first = 0, wrong;
  FILE *file = fopen("actual.bin", "rb");
  if (fread(actual, expected->element_size, expected->count, file) != expected->count) return 1;
  wrong = golden_compare(expected, actual, &first);
  printf("%zu %zu", wrong, first);
  return 0;
}
"""
C99, CPP = ("gcc", "-std=c99", "-O2", "-ffast-math"), ("g++", "-std=c++11", "-xc++")


def compile_c(folder, text, compiler=C99):
    (folder / "main.c").write_text(text)
    warnings = ["-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Werror"]
    succeed(tool(compiler[0]), *compiler[1:], *warnings, "main.c", "-o", "main", cwd=folder)


def judged_in_c(folder, actual):
    """The number of wrong elements, and the first."""
    (folder / "actual.bin").write_bytes(actual.tobytes())
    return tuple(map(int, succeed(folder / "main", cwd=folder).split()))


@pytest.mark.parametrize("compiler", [C99, CPP], ids=["c", "c++"])
@pytest.mark.parametrize(("element", "dtype"), [*FLOATS.items(), ("f64", np.float64)])
def test_the_header_holds_floats_to_their_bounds(tmp_path, element, dtype, compiler):
    folder, _ = golden(tmp_path, unary("exp", f"tensor<6x{element}>"), "c", inputs=[np.array(SPECIAL)])
    compile_c(folder, JUDGE, compiler)
    right, eps = np.exp(SPECIAL), float(ml_dtypes.finfo(dtype).eps)
    assert judged_in_c(folder, (right * [1, 1, 1, 1, 1 - eps, 1 + eps]).astype(dtype)) == (0, 0)
    assert judged_in_c(folder, (right * [1, 1, 1, 1, 1 - 20 * eps, 1 + 20 * eps]).astype(dtype)) == (2, 4)
    assert judged_in_c(folder, np.array([1, -np.inf, np.nan, -1, *right[4:]]).astype(dtype)) == (4, 0)


@pytest.mark.parametrize(
    ("element", "dtype"), [("f8E4M3FN", ml_dtypes.float8_e4m3fn), ("f8E5M2", ml_dtypes.float8_e5m2)]
)
def test_the_header_tells_every_fp8_value_from_its_neighbour(tmp_path, element, dtype):
    bits = np.arange(256, dtype=np.uint8)
    values = bits.view(dtype).astype(np.float64)
    folder, _ = golden(tmp_path, identity(f"tensor<256x{element}>"), "c", inputs=[values])
    compile_c(folder, JUDGE)
    assert judged_in_c(folder, bits) == (0, 0)
    assert judged_in_c(folder, bits ^ 1)[0] == np.count_nonzero(~(np.isnan(values) & np.isnan(values[bits ^ 1])))


@pytest.mark.parametrize(
    ("element", "dtype"),
    [("i1", bool), ("i8", "i1"), ("i16", "i2"), ("i32", "i4"), ("i64", "i8"), ("ui8", "u1"), ("ui64", "u8")],
)
def test_the_header_holds_integers_exactly(tmp_path, element, dtype):
    values = np.array([0, 1] if dtype is bool else [np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    folder, _ = golden(tmp_path, identity(f"tensor<2x{element}>"), "c", inputs=[values])
    compile_c(folder, JUDGE)
    assert judged_in_c(folder, values) == (0, 0)
    assert judged_in_c(folder, values ^ np.array([0, 1], dtype)) == (1, 1)


@pytest.mark.parametrize("compiler", [C99, CPP], ids=["c", "c++"])
def test_the_header_has_shapes_and_quantization_also_of_scalars_and_empty_tensors(tmp_path, compiler):
    program = """!q = tensor<3x2x!quant.uniform<i8:f32:1, {0.5:-3, 0.25:4}>>
    func.func @"*/ ??/"(%x: !q, %y: tensor<f32>, %z: tensor<0x4xi8>) -> (!q, tensor<f32>, tensor<0x4xi8>) {
      return %x, %y, %z : !q, tensor<f32>, tensor<0x4xi8>
    }"""
    inputs = [np.arange(6).reshape(3, 2), np.float32(0.1), np.zeros((0, 4))]
    folder, _ = golden(tmp_path, program, "c", inputs=inputs)
    main = r"""#include <stdio.h>
    #include "golden.h"
    int main(void) {
      const golden_tensor *x = golden_sets[0].inputs, *y = x + 1, *z = golden_sets[0].outputs + 2;
      printf("%s %s %zu %zu %d %g %d %d", x->name, x->element, x->shape[0], x->scale_count, x->axis, x->scales[1],
             (int)x->zero_points[0], ((const int8_t *)x->data)[5]);
      printf(" %zu %.9g %zu %zu", y->rank, *(const float *)y->data, z->shape[1], golden_compare(z, NULL, NULL));
      return 0;
    }
    """
    compile_c(folder, main, compiler)
    assert succeed(folder / "main", cwd=folder) == "%x i8 3 2 1 0.25 -3 5 0 0.100000001 4 0"


def iree_module(folder, text):
    generic = succeed(mlir_opt(22), written(folder, compiled=text)[0], "--mlir-print-op-generic", cwd=folder)
    target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    target += ["--iree-llvmcpu-target-cpu=generic", "--iree-input-demote-f64-to-f32=false"]
    succeed(tool("iree-compile"), written(folder, generic=generic)[0], *target, "-o", "model.vmfb", cwd=folder)
    return folder / "model.vmfb"


def iree(module, folder):
    done = call(tool("iree-run-module"), f"--module={module}", "--flagfile=iree.flags", cwd=folder)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "program", [NETWORK, DYNAMIC, identity("tensor<3xui8>")], ids=["network", "dynamic", "unsigned"]
)
def test_iree_runs_each_set_and_finds_one_wrong_integer(tmp_path, program):
    module = iree_module(tmp_path, program.read_text() if isinstance(program, Path) else program)
    for folder in set_folders(golden(tmp_path, program, "raw", "--count", 2)[0]):
        assert "[SUCCESS]" in (output := iree(module, folder)), output[:3000]
        expected = bytearray((folder / "expected_0.bin").read_bytes())
        expected[0] ^= 1
        (folder / "expected_0.bin").write_bytes(expected)
        assert "[FAILED]" in iree(module, folder)


def test_irees_tolerance_comes_from_the_bounds_and_not_from_its_default(tmp_path):
    program = """func.func @main(%x: tensor<6xf32> {onnx.name = "a:0"}) -> tensor<6xf32> {
      %c = "tosa.const"() {values = dense<0.1> : tensor<1xf32>} : () -> tensor<1xf32>
      %0 = tosa.add %x, %c : (tensor<6xf32>, tensor<1xf32>) -> tensor<6xf32>
      return %0 : tensor<6xf32>
    }"""
    folder, _ = golden(tmp_path, program, "raw", inputs=[np.array(SPECIAL)])
    assert (folder / "input_0.bin").read_bytes() == np.array(SPECIAL, "<f4").tobytes()
    assert "# input_0.bin: 'a:0'" in (folder / "iree.flags").read_text()
    assert "[SUCCESS]" in iree(iree_module(tmp_path, program), folder)
    assert "[FAILED]" in iree(iree_module(tmp_path, program.replace("0.1", "0.10001")), folder)


def test_a_type_that_iree_packs_gets_its_files_and_a_note_but_no_flags(tmp_path):
    folder, notes = golden(tmp_path, identity("tensor<2xi48>"), "raw", inputs=[np.array([-2, 2**40])])
    assert (folder / "expected_0.bin").read_bytes() == np.array([-2, 2**40], "<i8").tobytes()
    assert "does not read tensor<2xi48>" in notes
    assert not (folder / "iree.flags").exists()


def test_iree_saves_bf16_as_raw_data_when_its_flags_compare_nothing(tmp_path):
    program = """func.func @main(%x: tensor<4xbf16>, %y: tensor<4xbf16>) -> tensor<4xbf16> {
      %0 = tosa.exp %x : (tensor<4xbf16>) -> tensor<4xbf16>
      %other = tosa.exp %y : (tensor<4xbf16>) -> tensor<4xbf16>
      %1 = tosa.sub %0, %other : (tensor<4xbf16>, tensor<4xbf16>) -> tensor<4xbf16>
      %2 = tosa.tanh %1 : (tensor<4xbf16>) -> tensor<4xbf16>
      return %2 : tensor<4xbf16>
    }"""
    folder, notes = golden(tmp_path, program, "raw", inputs=[np.float32([6, 7, 8, 9])] * 2)
    assert "compares nothing" in notes and "IREE 3.12" in notes
    iree(iree_module(tmp_path, program), folder)
    assert (folder / "output_0.bin").stat().st_size == 8
