"""Each verdict here is that of mlir-opt 22."""

import pytest

import tosaref
from tosaref.ir import IllegalError

pytestmark = pytest.mark.quick

ROWS = "memref<4x2xf32, strided<[4, 1]>>"
SUBVIEW = "memref.subview %m[1] [2] [1] : $ to memref<2xf32, strided<[@], offset: 1>>"


def faults(source, operation, release=22):
    text = f"func.func @main(%m: {source}, %i: index) {{ %r = {operation.replace('$', source)}\n return }}"
    return [type(error) for error in tosaref.parse(text, release=release).verify()]


@pytest.mark.parametrize(
    ("source", "operation", "right", "wrong"),
    [
        ("memref<4xf32>", "memref.cast %m : $ to memref<?xf32, @>", "0", "1"),
        ("memref<*xf32>", "memref.cast %m : $ to memref<@xf32>", "?", "*"),
        ("memref<4xf32>", "memref.memory_space_cast %m : $ to memref<@xf32, 1>", "4", "?"),
        ("memref<4xf32>", "memref.assume_alignment %m, @ : $", "16", "12"),
        ("memref<4xf32>", "memref.alloc() : memref<4xf32, strided<[@]>>", "2", "?"),
        ("memref<4xf32>", SUBVIEW, "1", "?"),
        ("memref<4xf32>", "memref.subview %m[0] [@] [1] : $ to memref<@xf32, strided<[1]>>", "4", "5"),
        ("memref<4xf32>", "memref.reinterpret_cast %m to offset: [0], sizes: [@], strides: [1] : $ to $", "4", "%i"),
        ("memref<4xf32>", "memref.transpose %m (i) -> (i) : $ to memref<@xf32>", "4", "?"),
        ("memref<2x2xf32>", "memref.collapse_shape %m [[0, 1]] : $ into memref<4xf32@>", "", ", strided<[?]>"),
        (ROWS, "memref.collapse_shape %m [[0], [1]] : $ into memref<4x2xf32, strided<[@, 1]>>", "4", "?"),
        (
            ROWS,
            "memref.expand_shape %m [[0, 1], [2]] output_shape [2, 2, 2] : $ into "
            "memref<2x2x2xf32, strided<[@, 4, 1]>>",
            "8",
            "?",
        ),
        ("memref<4xf32, strided<[2]>>", "vector.load %m[%i] : $, vector<@xf32>", "1", "2"),
        ("memref<4xf32>", "vector.load %m[%i] {alignment = @} : $, vector<2xf32>", "8", "6"),
    ],
)
def test_what_mlir_rejects_is_illegal(source, operation, right, wrong):
    assert faults(source, operation.replace("@", right)) == []
    assert faults(source, operation.replace("@", wrong)) == [IllegalError]


@pytest.mark.parametrize(("release", "expected"), [(19, []), (22, [IllegalError]), (None, [IllegalError])])
def test_a_view_out_of_bounds_is_legal_only_if_a_release_that_accepts_it_is_named(release, expected):
    beyond = "memref.subview %m[0] [5] [1] : $ to memref<5xf32, strided<[1]>>"
    assert faults("memref<4xf32>", beyond, release) == expected


def test_a_loosely_typed_view_is_taken_for_an_older_release_unless_one_is_named():
    assert faults("memref<4xf32>", SUBVIEW.replace("@", "?"), release=None) == []
