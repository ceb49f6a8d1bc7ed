"""`-i` and `--actual` with `.npz` files and names."""

from pathlib import Path
from zipfile import ZipFile

import ml_dtypes
import numpy as np
import pytest
from command import said

PROGRAM = """
func.func @main(%a: tensor<2xi32> {tf_saved_model.index_path = ["left"]},
                %b: tensor<2xi32> {ml_program.identifier = "right"})
    -> (tensor<2xi32> {tosa.tensor_name = "difference"}, tensor<2xi32>)
    attributes {tf.entry_function = {inputs = "input_1,serving/x=y:0", outputs = "d,same"}} {
  %0 = tosa.sub %a, %b : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  return %0, %a : tensor<2xi32>, tensor<2xi32>
}
"""
A, B = np.int32([10, 20]), np.int32([1, 2])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.mlir").write_text(PROGRAM)
    for name, array in {"a": A, "b": B, "b=a": A, "d": A - B}.items():
        np.save(name, array)


def flags(words, flag="-i"):
    return [part for word in words.split() for part in (flag, word)]


def difference(words):
    status, text = said("run", "p.mlir", *flags(words), "-o", "out")
    assert status == 0, text
    return np.load("out/output_0.npy").tolist()


def refusal(words):
    status, text = said("run", "p.mlir", *flags(words))
    assert status == 2
    return text


@pytest.mark.parametrize(
    "words",
    [
        "%b=b.npy a=./a.npy",
        "1=b.npy 0=a.npy",
        "right=b.npy left=a.npy",
        "serving/x=y:0=b.npy input_1=a.npy",
        "b=b.npy a.npy",
        "b.npy a=b=a.npy",
    ],
)
def test_inputs_go_by_name_and_the_rest_in_order(words):
    assert difference(words) == [9, 18]


def test_a_file_whose_name_has_an_equals_sign_is_that_file():
    assert difference("b=a.npy b.npy") == [9, 18]


@pytest.mark.parametrize("keys", ["b a", "right %a", "arr_1 arr_0", "input_1 input_0", "b input_1"])
def test_an_archive_goes_by_names_or_numbers(keys):
    np.savez_compressed("all", **dict(zip(keys.split(), (B, A))))
    assert difference("all.npz") == [9, 18]


def test_numbers_in_an_archive_are_not_sorted_as_text():
    arguments = ", ".join(f"%x{n}: tensor<i32>" for n in range(11))
    Path("p.mlir").write_text(f"func.func @main({arguments}) -> tensor<i32> {{ return %x2 : tensor<i32> }}")
    np.savez("all", *range(11))
    assert difference("all.npz") == 2


def test_an_archive_keeps_bf16():
    Path("p.mlir").write_text("func.func @main(%x: tensor<1xbf16>) -> tensor<1xbf16> { return %x : tensor<1xbf16> }")
    np.savez("all", x=np.array([1.5], ml_dtypes.bfloat16))
    assert difference("all.npz") == [b"\xc0\x3f"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("c=a.npy b.npy", "no such input; the function has input 0 (%a, left, input_1)"),
        ("2=a.npy b.npy", "no such input"),
        ("a=a.npy left=b.npy", "is given twice: as a.npy and as b.npy"),
        ("a=a.npy", "nothing is given for input 1 (%b"),
        ("a=a.npy b.npy d.npy", "no input is left for d.npy"),
        ("a.npy", "takes 2 inputs"),
        ("a=lost.npy b.npy", "lost.npy: No such file"),
        ("a=both.npz b.npy", "holds 2 arrays"),
    ],
)
def test_a_wrong_set_of_inputs_names_its_fault(words, cause):
    np.savez("both", A, B)
    assert cause in refusal(words)


def test_a_name_of_two_arguments_is_refused():
    Path("p.mlir").write_text(PROGRAM.replace('"right"', '"left"'))
    assert "more than one input" in refusal("left=a.npy b.npy")


def test_a_bad_archive_names_its_fault():
    np.savez("pickled", np.array([1, None]), B)
    np.savez("wide", A, [1, 2, 3])
    Path("cut.npz").write_bytes(Path("wide.npz").read_bytes()[:99])
    with ZipFile("other.zip", "w") as archive:
        archive.writestr("notes.txt", "text")
    assert "plain numbers" in refusal("pickled.npz")
    assert "wide.npz[arr_1] (input 1) has the shape [3]" in refusal("wide.npz")
    assert "not a whole .npz" in refusal("cut.npz")
    assert "notes.txt is no array" in refusal("other.zip")


def test_diff_takes_named_inputs():
    Path("q.mlir").write_text(PROGRAM.replace("tosa.sub", "tosa.add"))
    np.savez("zero", b=0 * B, a=A)
    assert said("diff", "p.mlir", "q.mlir", "-i", "zero.npz")[0] == 0
    assert said("diff", "p.mlir", "q.mlir", *flags("a=b.npy b=a.npy"))[0] == 1


@pytest.mark.parametrize(
    ("words", "status"),
    [("right.npz", 0), ("swapped.npz", 1), ("same=a.npy difference=d.npy", 0), ("same=a.npy", 2)],
)
def test_actual_outputs_go_the_same_ways(words, status):
    np.savez("right", output_1=A, output_0=A - B)
    np.savez("swapped", A, A - B)
    assert said("check", "p.mlir", *flags("a.npy b.npy"), *flags(words, "--actual"))[0] == status
