"""Memrefs of vectors. Expected values follow the vector dialect's documentation."""

import numpy as np
import pytest

import tosaref

ROWS = "memref<2xvector<2xi32>>"


def result(type_, body):
    text = f"""func.func @main() -> {type_} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %pad = arith.constant dense<[8, 9]> : vector<2xi32>
      %v = arith.constant dense<[[1, 2], [3, 4]]> : vector<2x2xi32>
      %m = memref.alloc() : {ROWS}
      vector.transfer_write %v, %m[%c0] : vector<2x2xi32>, {ROWS}
      {body}
      return %r : {type_}
    }}"""
    return tosaref.parse(text).run()[0].tolist()


def test_a_transfer_moves_whole_elements_and_pads_with_one():
    read = f"%r = vector.transfer_read %m[%c1], %pad : {ROWS}, vector<2x2xi32>"
    assert result("vector<2x2xi32>", read) == [[3, 4], [8, 9]]


@pytest.mark.parametrize(("index", "expected"), [("%c0", [1, 2]), ("%c1", [8, 9])])
def test_a_load_or_store_moves_one_element(index, expected):
    body = f"vector.store %pad, %m[%c1] : {ROWS}, vector<2xi32>\n%r = vector.load %m[{index}] : {ROWS}, vector<2xi32>"
    assert result("vector<2xi32>", body) == expected


def test_a_cast_from_rank_0_gives_the_one_lane():
    body = "%z = arith.constant dense<7> : vector<i32>\n"
    body += "%r = builtin.unrealized_conversion_cast %z : vector<i32> to vector<1xi32>"
    assert result("vector<1xi32>", body) == [7]


def test_a_copy_moves_every_element():
    body = f"%n = memref.alloc() : {ROWS}\nmemref.copy %m, %n : {ROWS} to {ROWS}\n%r = memref.load %n[%c1] : {ROWS}"
    assert result("vector<2xi32>", body) == [3, 4]


def moved(index):
    """Loads the last element of an argument, and stores it at `index`."""
    return f"""func.func @main(%m: memref<?xvector<2xi32>>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.dim %m, %c0 : memref<?xvector<2xi32>>
      %last = arith.subi %n, %c1 : index
      %v = memref.load %m[%last] : memref<?xvector<2xi32>>
      memref.store %v, %m[{index}] : memref<?xvector<2xi32>>
      return
    }}"""


def test_an_argument_has_the_dimensions_of_its_vectors_after_its_own():
    rows = np.arange(6, dtype=np.int32).reshape(3, 2)
    assert tosaref.parse(moved("%c0")).run(rows)[0].tolist() == [[4, 5], [2, 3], [4, 5]]


@pytest.mark.parametrize(("index", "verdict"), [("%c0", "ok"), ("%last", "mismatch")])
def test_arguments_of_vectors_are_generated_and_compared(index, verdict):
    assert tosaref.diff(tosaref.parse(moved("%c0")), tosaref.parse(moved(index))).verdict == verdict
