"""Atomics, DMA and other ways to reach a buffer. Expected values follow from MemRefOps.td and AffineOps.td."""

import numpy as np
import pytest

import tosaref
from tosaref.ir import InconclusiveError, UnpredictableError

pytestmark = pytest.mark.quick


def run(body, type_="i32"):
    """`body` finds 0 to 7 in %m, and gives %r."""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(9))
    program = tosaref.parse(f"""
    memref.global "private" @m : memref<8xi32> = dense<[0, 1, 2, 3, 4, 5, 6, 7]>
    func.func @main(%x: i32) -> {type_} {{
      {constants}
      %m = memref.get_global @m : memref<8xi32>
      {body}
      return %r : {type_}
    }}""")
    return np.asarray(program.run(np.int32(5))[0]).tolist()


@pytest.mark.parametrize(("kind", "expected"), [("addi", 22), ("assign", 5), ("maxu", 5), ("mins", 2), ("ori", 7)])
def test_atomic_updates_do_not_race(kind, expected):
    body = f"""
    affine.parallel (%i) = (0) to (4) {{
      %old = memref.atomic_rmw {kind} %x, %m[%c2] : (i32, memref<8xi32>) -> i32
    }}
    %r = memref.load %m[%c2] : memref<8xi32>"""
    assert run(body) == expected


def test_a_generic_update_gives_the_old_element():
    body = """
    %old = memref.generic_atomic_rmw %m[%c3] : memref<8xi32> {
    ^bb0(%v: i32):
      %new = arith.muli %v, %x : i32
      memref.atomic_yield %new : i32
    }
    %now = memref.load %m[%c3] : memref<8xi32>
    %r = arith.subi %now, %old : i32"""
    assert run(body) == 12


def transfer(start, wait):
    return f"""
    %d = memref.alloc() : memref<4xi32, 1>
    %t = memref.alloc() : memref<1xi32>
    memref.prefetch %m[%c0], read, locality<3>, data : memref<8xi32>
    affine.prefetch %m[1], write, locality<0>, instr : memref<8xi32>
    {start}, %c4, %c2 : memref<8xi32>, memref<4xi32, 1>, memref<1xi32>
    {wait and f"{wait} %t[%c0], %c4 : memref<1xi32>"}
    %r = affine.vector_load %d[0] : memref<4xi32, 1>, vector<4xi32>"""


STARTS = {
    "memref": "memref.dma_start %m[%c1], %d[%c0], %c4, %t[%c0]",
    "affine": "affine.dma_start %m[%c0 + 1], %d[0], %t[0], %c4",
}


@pytest.mark.parametrize("dialect", STARTS)
def test_a_transfer_strides_in_the_slower_space_and_ends_at_its_wait(dialect):
    assert run(transfer(STARTS[dialect], f"{dialect}.dma_wait"), "vector<4xi32>") == [1, 2, 5, 6]
    with pytest.raises(UnpredictableError, match="unfinished transfer"):
        run(transfer(STARTS[dialect], ""), "vector<4xi32>")


def test_realloc_keeps_the_contents_and_frees_the_source():
    body = """
    %a = memref.alloc() : memref<8xi32>
    memref.copy %m, %a : memref<8xi32> to memref<8xi32>
    %b = memref.realloc %a(%c4) : memref<8xi32> to memref<?xi32>
    %r = memref.load """
    assert run(body + "%b[%c3] : memref<?xi32>") == 3
    with pytest.raises(UnpredictableError, match="was freed"):
        run(body + "%a[%c3] : memref<8xi32>")


@pytest.mark.parametrize("layout", ["strided<[?], offset: ?>", "affine_map<(i)[o, s] -> (i * s + o)>"])
def test_the_symbols_of_a_layout_give_its_offset_and_stride(layout):
    body = f"""
    %a = memref.alloc()[%c2, %c3] : memref<4xi32, {layout}>
    %b, %o, %n, %s = memref.extract_strided_metadata %a : memref<4xi32, {layout}> -> memref<i32>, index, index, index
    %r = affine.apply affine_map<(o, s) -> (o * 10 + s)>(%o, %s)"""
    assert run(body, "index") == 23


def test_a_cast_turns_a_buffer_into_a_tensor():
    body = "%r = builtin.unrealized_conversion_cast %m : memref<8xi32> to tensor<8xi32>"
    assert run(body, "tensor<8xi32>") == list(range(8))


def nibble(shift, between="ori"):
    return f"""
    %a = memref.alloc() : memref<i8>
    %low = arith.constant 15 : i8
    %high = arith.constant 80 : i8
    %by = arith.constant {shift} : i8
    %0 = memref.atomic_rmw andi %low, %a[] : (i8, memref<i8>) -> i8
    %1 = memref.atomic_rmw {between} %high, %a[] : (i8, memref<i8>) -> i8
    %2 = memref.load %a[] : memref<i8>
    %3 = arith.shrsi %2, %by : i8
    %4 = arith.trunci %3 : i8 to i4
    %r = arith.extui %4 : i4 to i32"""


def test_only_the_stored_bits_of_an_uninitialised_byte_are_defined():
    assert run(nibble(4)) == 5
    with pytest.raises(UnpredictableError, match="uninitialised"):
        run(nibble(0))
    with pytest.raises(InconclusiveError):
        run(nibble(4, "addi"))
