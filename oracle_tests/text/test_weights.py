"""The readers for large files agree with the plain ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import tosaref
from tosaref.files import sources
from tosaref.ir import F16, F32, I1, I8, I48, TensorType
from tosaref.text import constants, weights

LITERALS = {
    F32: ["1.5", "-2.0e-3", "0x7F800000", "1.0e+60", "-0.0"],
    F16: ["0.1", "6.6e+04", "0x7E00"],
    I8: ["-128", "255", "7", "0x7F"],
    I48: ["-140737488355328", "281474976710655", "3"],
    I1: ["true", "false", "1"],
}


def plainly(text, type_):
    try:
        literals, shape = constants.nested(text)
        return constants.from_literals(literals, type_).reshape(shape) if shape == type_.shape else None
    except ValueError:
        return None


@given(st.data(), st.sampled_from(list(LITERALS)), array_shapes(max_dims=4, max_side=3), st.integers(1, 40))
def test_a_list_read_in_pieces_is_the_same_and_a_damaged_one_is_not_taken(data, element, shape, piece):
    chosen = [data.draw(st.sampled_from(LITERALS[element])) for _ in range(np.prod(shape))]
    text, type_ = str(np.reshape(chosen, shape).tolist()).replace("'", ""), TensorType(shape, element)
    texts = [text, text.replace(" ", "\r\n\t")]
    for _ in range(20):
        at = data.draw(st.integers(0, len(text) - 1))
        added = data.draw(st.sampled_from(["", ",", "[", "]", "[]", "][", " ", "256", "x"]))
        texts.append(text[:at] + added + text[at + data.draw(st.integers(0, 2)) :])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(weights, "PIECE", piece)
        for number, each in enumerate(texts):
            quick, plain = weights.long_list(each, 0, len(each), type_, shape), plainly(each, type_)
            assert quick is not None or number > 1
            assert quick is None or (plain is not None and quick.tobytes() == plain.tobytes())


def test_a_long_list_takes_no_integer_for_a_float():
    assert weights.long_list("[1.5, 5]", 0, 8, TensorType((2,), F32), (2,)) is None


def test_a_large_file_with_wide_characters_is_held_as_ascii(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LARGE", 0)
    path, text = tmp_path / "p.mlir", '// Größe 😀\nfunc.func @"形状"(%x: i8) -> i8 {\n  return %x : i8\n}'
    path.write_bytes(text.encode("utf-8-sig"))
    program = tosaref.load(path, entry="形状")
    assert program.source.text.isascii() and program.run(np.int8(3)) == [3]
    path.write_bytes(b"// ok\n// Gr\xf6\xdfe\n")
    with pytest.raises(tosaref.Error, match="byte 11"):
        tosaref.load(path)
