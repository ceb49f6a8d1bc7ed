"""Bits, `.bin` files, Arm's JSON and the files of ml_dtypes, for the commands and the library alike."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command import said

import tosaref

ONE_AND_MINUS_TWO = [
    ("bf16", np.array([0x3F80, 0xC000], "<u2")),
    ("bf16", np.array([0x3F80, 0xC000], ">u2")),
    ("bf16", np.int16([1, -2])),
    ("bf16", np.array([1, -2], ml_dtypes.bfloat16)),
    ("f8E4M3FN", np.uint8([0x38, 0xC0])),
    ("f8E5M2", np.uint8([0x3C, 0xC0])),
    ("f8E5M2", np.array([1, -2], ml_dtypes.float8_e5m2)),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def identity(type_):
    Path("p.mlir").write_text(
        f"func.func @main(%a: tensor<{type_}>) -> tensor<{type_}> {{ return %a : tensor<{type_}> }}"
    )
    return tosaref.load("p.mlir")


def output(file):
    status, text = said("run", "p.mlir", "-i", file, "-o", "out")
    assert status == 0, text
    return np.load("out/output_0.npy").tolist()


@pytest.mark.parametrize(("element", "array"), ONE_AND_MINUS_TWO)
def test_the_library_and_the_commands_read_an_array_alike(element, array):
    program = identity(f"2x{element}")
    assert program.run(array)[0].astype(float).tolist() == [1, -2]
    np.save("values", np.float32([1, -2]))
    np.save("x", array)
    np.savez_compressed("x", array)
    for given, actual in [("x.npy", "values.npy"), ("x.npz", "values.npy"), ("values.npy", "x.npy")]:
        assert said("check", "p.mlir", "-i", given, "--actual", actual)[0] == 0


@pytest.mark.parametrize(
    ("element", "dtype"), [("f16", "u2"), ("bf16", "u1"), ("f8E5M2", "u2"), ("i8", ml_dtypes.int4)]
)
def test_other_integers_are_values(element, dtype):
    assert identity(f"2x{element}").run(np.array([1, 2], dtype))[0].astype(float).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("type_", "data", "values"),
    [
        ("2x1xi16", b"PK\xfe\xff", [[0x4B50], [-2]]),
        ("?x2xi8", b"\1\2\3\xff", [[1, 2], [3, -1]]),
        ("f32", b"\0\0\x80\x3f", 1),
        ("2xi1", b"\1\0", [True, False]),
    ],
)
def test_raw_data_is_little_endian_and_row_major(type_, data, values):
    identity(type_)
    Path("x.bin").write_bytes(data)
    assert output("x.bin") == values
    assert said("check", "p.mlir", "-i", "x.bin", "--actual", "x.bin")[0] == 0


@pytest.mark.parametrize("element", ["f32", "bf16", "f8E5M2"])
def test_whole_floats_of_every_type_are_shown_as_floats(element):
    identity(f"2x{element}")
    np.save("x", np.float32([1, -2]))
    assert "1.0 -2.0" in said("run", "p.mlir", "-i", "x.npy")[1]


def test_a_golden_folder_gives_raw_outputs_their_shape():
    identity("?x?xi8")
    np.save("x", np.int8([[1, 2, 3], [4, 5, 6]]))
    assert said("golden", "p.mlir", "-i", "x.npy", "-o", "g")[0] == 0
    for data, status in [(b"\1\2\3\4\5\6", 0), (b"\1\2\3\4\5\7", 1), (b"\1\2\3", 2)]:
        Path("y.bin").write_bytes(data)
        assert said("check", "--golden", "g", "--actual", "y.bin")[0] == status


def test_json_stands_for_a_missing_npy_in_one_of_arms_tests():
    identity("2xf32")
    Path("desc.json").write_text(json.dumps({"tosa_file": "p.mlir", "ifm_name": ["a"], "ifm_file": ["x.npy"]}))
    Path("x.json").write_text('{"type": "bfloat16", "data": [1.5, -Infinity]}', encoding="utf-8-sig")
    assert output("desc.json") == output("x.json") == [1.5, -np.inf]
    np.save("x", np.float32([3, 4]))
    assert output("desc.json") == [3, 4]


@pytest.mark.parametrize(
    ("type_", "file", "data", "cause"),
    [
        ("2xi16", "x.bin", b"abc", "has 3 bytes, but tensor<2xi16> takes 4"),
        ("?xi16", "x.bin", b"abc", "a multiple of 2"),
        ("?x?xi8", "x.bin", b"ab", "give a .npy file"),
        ("1xi1", "x.bin", b"\2", "holds 2 at [0]"),
        ("1xi8", "x.json", b'{"type": "int8", "data": [300]}', "holds 300 at [0]"),
        ("1xi8", "x.json", b'{"type": "object", "data": [1]}', "plain numbers"),
        ("1xi8", "x.json", b'{"data": [1]}', "no 'type'"),
        ("1xi8", "x.json", b"[1", "JSON of Arm's suite"),
    ],
)
def test_data_that_does_not_fit_is_refused_with_its_cause(type_, file, data, cause):
    identity(type_)
    Path(file).write_bytes(data)
    status, text = said("run", "p.mlir", "-i", file)
    assert (status, cause in text) == (2, True), text
