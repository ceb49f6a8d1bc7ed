"""Each fast path of the lowered evaluator, held bit for bit to a plain twin."""

import contextlib
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lowered_programs import random_values, shaped
from test_linalg_generic import nests, place, program

import tosaref
from tosaref.dialects.linalg.shortcuts import contraction, in_order, planning
from tosaref.dialects.linalg.shortcuts import lanes as lanewise
from tosaref.ir import UnpredictableError

seeds = pytest.mark.parametrize("seed", range(12))
floats = pytest.mark.parametrize("t", ["f16", "f32", "f64"])


def assert_same_bits(actual, expected, any_nan=False):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if any_nan:  # IEEE 754 does not say which of two NaNs a sum keeps.
        actual, expected = (np.where(np.isnan(x), np.nan, x) for x in (actual, expected))
    np.testing.assert_array_equal(*(x.view(f"u{x.itemsize}") for x in (actual, expected)))


def normal(rng, t, shape):
    return rng.normal(size=shape).astype(f"float{t[1:]}")


def small_blocks(rng):
    """Sometimes, so that small arrays are cut into several."""
    stack = contextlib.ExitStack()
    if rng.random() < 0.5:
        stack.enter_context(patch.multiple(contraction, PANEL=200, TILE=50, ROWS=7, FEW_LANES=6))
        stack.enter_context(patch.multiple(in_order, PANEL=200, FEW_LANES=6, STRIP=3))
    return stack


def multiply_add(kind, t):
    return f"%p = arith.mul{kind} %a, %b : {t}\n%s = arith.add{kind} %o, %p : {t}\nlinalg.yield %s : {t}"


@seeds
@floats
@pytest.mark.parametrize("start", ["fill", "rows", "columns", "any"])
def test_matmul_rounds_each_product_and_adds_in_loop_order(seed, t, start):
    rng = np.random.default_rng([seed, len(start), int(t[1:])])
    batch, (m, k, n) = rng.choice([1, 1, 3]), rng.choice([1, 2, 5, 16, 67, 150, 300], 3)
    a, b = normal(rng, t, (batch, m, k)), normal(rng, t, (batch, k, n))
    a.flat[rng.integers(a.size, size=seed % 3)] = rng.choice([np.inf, np.nan, -0.0])
    varying = {"fill": (1, 1, 1), "rows": (batch, m, 1), "columns": (1, 1, n), "any": (batch, m, n)}[start]
    total = np.broadcast_to(normal(rng, t, varying), (batch, m, n)).copy()
    stored, map_ = (b.mT.copy(), "d0, d2, d3") if seed % 2 else (b, "d0, d3, d2")
    types = [shaped(x.shape, t) for x in (a, stored, total)]
    matmul = program("pppr", ["d0, d1, d3", map_, "d0, d1, d2"], types, multiply_add("f", t))
    with small_blocks(rng):
        actual = matmul.run(a, stored, total)[0]
    with np.errstate(invalid="ignore"):
        for step in range(k):
            total = total + a[:, :, step, None] * b[:, None, step]
    assert_same_bits(actual, total, any_nan=True)


def test_a_sum_of_negative_zeros_is_negative():
    ones, zeros = np.ones((40, 40), np.float32), np.full((40, 40), -0.0, np.float32)
    matmul = program("ppr", ["d0, d2", "d2, d1", "d0, d1"], ["tensor<40x40xf32>"] * 3, multiply_add("f", "f32"))
    assert_same_bits(matmul.run(ones, zeros, zeros)[0], zeros)


def test_an_einsum_that_fuses_is_not_used():
    einsum = np.einsum

    def fusing(subscripts, a, b, out=None):
        return einsum(subscripts, a.astype(float), b.astype(float)).astype(a.dtype)

    a, b = normal(np.random.default_rng(0), "f32", (2, 1, 20, 20))
    expected = sum(a[:, :, step, None] * b[:, None, step] for step in range(20))
    with (
        patch.object(np, "einsum", fusing),
        patch.object(in_order, "_einsum_rounds", in_order._einsum_rounds.__wrapped__),
    ):
        assert_same_bits(in_order.add_products(np.zeros_like(a), a, b), expected)


@seeds
@pytest.mark.parametrize("t", ["i8", "i32", "f32"])
def test_a_depthwise_filter_gives_what_its_loops_give(seed, t):
    rng = np.random.default_rng(seed)
    width, channels, taps, stride = rng.integers(1, [200, 40, 8, 3])
    shapes = [((width - 1) * stride + taps, channels), (taps, channels), (width, channels)]
    x, weights, total = (normal(rng, t, s) if t == "f32" else random_values(rng, t, s) for s in shapes)
    maps = [f"d0 * {stride} + d2, d1", "d2, d1", "d0, d1"]
    with small_blocks(rng):
        actual = program("ppr", maps, [shaped(s, t) for s in shapes], multiply_add(t[0], t)).run(x, weights, total)[0]
    for tap in range(taps):
        total = total + x[tap::stride][:width] * weights[tap]
    assert_same_bits(actual, total)


@seeds
@floats
@pytest.mark.parametrize("name", ["addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"])
def test_a_float_reduction_gives_what_its_steps_give(seed, t, name):
    rng = np.random.default_rng([seed, int(t[1:])])
    lanes, steps = rng.choice([1, 2, 7, 40, 200], 2)
    x, total = normal(rng, t, (lanes, steps)), normal(rng, t, lanes)
    if seed % 3 == 1:  # The extreme is a zero, and few zeros have the sign that wins.
        sign = -1 if "max" in name else 1
        x, total = (np.where(abs(v) < 1, 0 * (v + 0.9), abs(v)) * sign for v in (x, total))
    elif seed % 3 == 2:
        x.flat[rng.integers(x.size, size=2)] = np.nan, np.inf
    x, map_ = (x.T.copy(), "d1, d0") if seed % 2 else (x, "d0, d1")
    body = f"%s = arith.{name} %a, %o : {t}\nlinalg.yield %s : {t}"
    text = "pr", [map_, "d0"], [shaped(x.shape, t), shaped(total.shape, t)], body
    with small_blocks(rng):
        actual = program(*text).run(x, total)[0]
    with patch.object(lanewise, "recognise", return_value=None):
        assert_same_bits(actual, program(*text).run(x, total)[0], any_nan=name in ("addf", "mulf"))


def lookup(shape, key, entry, entries, offset):
    """`table[key + offset] + addend`, transposed."""
    x, table, y = shaped(shape, key), shaped([entries], entry), shaped(shape[::-1], entry)
    return tosaref.parse(f"""func.func @main(%x: {x}, %table: {table}, %addend: tensor<{entry}>) -> {y} {{
      %e = tensor.empty() : {y}
      %y = linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps =
          [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (j, i)>]}}
          ins(%x, %addend : {x}, tensor<{entry}>) outs(%e : {y}) {{
        ^bb0(%a: {key}, %b: {entry}, %o: {entry}):
          %offset = arith.constant {offset} : index
          %0 = arith.index_cast %a : {key} to index
          %1 = arith.addi %0, %offset : index
          %2 = tensor.extract %table[%1] : {table}
          %3 = arith.addi %2, %b : {entry}
          linalg.yield %3 : {entry}
      }} -> {y}
      return %y : {y}
    }}""")


@pytest.mark.parametrize("shape", [(300, 301), (731, 730), (731, 731)])
@pytest.mark.parametrize("entry", ["i8", "i32"])
@pytest.mark.parametrize("width", [4, 8, 12, 16])
def test_a_function_of_one_narrow_integer_is_right_in_every_lane(shape, entry, width):
    rng, half = np.random.default_rng(width), 2 ** (width - 1)
    x, table = rng.integers(-half, half, shape), random_values(rng, entry, (2 * half,))
    actual = lookup(shape, f"i{width}", entry, 2 * half, half).run(x, table, table[0])[0]
    assert_same_bits(actual, (table[x + half] + table[0]).T)


def test_only_a_value_that_occurs_can_be_out_of_bounds():
    x, table = np.random.default_rng(0).integers(0, 100, (300, 301)), np.arange(100, dtype=np.int32)
    short = lookup(x.shape, "i8", "i32", 100, 0)
    assert_same_bits(short.run(x, table, np.int32(0))[0], table[x].T)
    x[200, 7] = -1
    with pytest.raises(UnpredictableError, match=r"index \[-1\] is out of bounds"):
        short.run(x, table, np.int32(0))


def test_only_a_value_that_occurs_can_make_poison():
    body = "%1 = arith.constant 1 : i8\n%s = arith.shli %1, %a : i8\nlinalg.yield %s : i8"
    power = program("p", ["d0", "d0"], ["tensor<70000xi8>"] * 2, body)
    x = np.random.default_rng(0).integers(0, 8, 70000, np.int8)
    assert_same_bits(power.run(x, x)[0], 1 << x)
    x[69000] = 8
    with pytest.raises(UnpredictableError, match=r"element \[69000\].*poison"):
        power.run(x, x)


@pytest.mark.parametrize("seed", range(60))
def test_an_extract_over_many_lanes_reads_each_lane_s_own_element(seed):
    """Each index comes from an operand that varies along some of the loops."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(11, 15, 3)
    source = normal(rng, "f32", (rng.integers(1, 9), sizes[2] + (seed % 5 == 0)))
    loops = [np.flatnonzero(rng.random(3) < 0.6), np.flatnonzero(rng.random(3) < 0.6) if seed % 3 else [2]]
    rows, columns = (rng.integers(size, size=sizes[picked]) for size, picked in zip(source.shape, loops))
    if seed % 2 and columns.ndim == 1:
        columns = np.arange(columns.size) % source.shape[1]
    maps = ", ".join(f"affine_map<(d0, d1, d2) -> ({', '.join(f'd{n}' for n in p)})>" for p in [*loops, range(3)])
    s, i, j, y = (
        shaped(source.shape, "f32"),
        shaped(rows.shape, "index"),
        shaped(columns.shape, "index"),
        shaped(sizes, "f32"),
    )
    gather = tosaref.parse(f"""func.func @main(%s: {s}, %i: {i}, %j: {j}) -> {y} {{
      %e = tensor.empty() : {y}
      %y = linalg.generic {{iterator_types = ["parallel", "parallel", "parallel"], indexing_maps = [{maps}]}}
          ins(%i, %j : {i}, {j}) outs(%e : {y}) {{
        ^bb0(%a: index, %b: index, %o: f32):
          %0 = tensor.extract %s[%a, %b] : {s}
          linalg.yield %0 : f32
      }} -> {y}
      return %y : {y}
    }}""")
    points = [np.array(point) for point in np.ndindex(*sizes)]
    expected = [source[rows[tuple(point[loops[0]])], columns[tuple(point[loops[1]])]] for point in points]
    assert_same_bits(gather.run(source, np.array(rows), np.array(columns))[0], np.reshape(expected, sizes))


@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize("t", ["i1", "i8", "i48", "f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("maps", [("d0, d1", "d1"), ("d1", "d0, d1"), ("d0, d1", ""), ("d0, d1", "d0, d1")])
def test_a_select_over_many_lanes_keeps_the_bits_of_its_arm(share, t, maps):
    rng, shapes = np.random.default_rng(0), {"d0, d1": (70, 71), "d1": (71,), "": ()}
    condition = rng.random(shapes[maps[0]]) < share
    a, b = (random_values(rng, t, shape, 0.3) for shape in (shapes[maps[1]], (70, 71)))
    types = [shaped(condition.shape, "i1"), shaped(a.shape, t), shaped(b.shape, t)]
    select = program("pp", [*maps, "d0, d1"], types, f"%s = arith.select %a, %b, %o : {t}\nlinalg.yield %s : {t}")
    assert_same_bits(select.run(condition, a, b)[0], np.where(condition, a, b))


@pytest.mark.parametrize("gathered", [0, 2**20])
def test_a_map_that_divides_reads_the_same_at_once_and_in_pieces(gathered):
    rng = np.random.default_rng(0)
    x, weights, total = (normal(rng, "f32", shape) for shape in ((8, 8), (9,), (36,)))
    maps = ["d0 floordiv 6 + d1 floordiv 3, d0 mod 6 + d1 mod 3", "d1", "d0"]
    convolution = program("pr", maps, [shaped(v.shape, "f32") for v in (x, weights, total)], multiply_add("f", "f32"))
    with patch.object(planning, "GATHERED", gathered):
        actual = convolution.run(x, weights, total)[0]
    for tap, (i, j) in enumerate(np.ndindex(3, 3)):
        total = total + x[i : i + 6, j : j + 6].ravel() * weights[tap]
    assert_same_bits(actual, total)


@settings(max_examples=200)
@given(nests(odd_outputs=False), st.sampled_from([1, 3, 7]), st.sampled_from(["addi", "subi"]))
def test_lanes_in_pieces_give_what_the_loops_give(nest, piece, name):
    loops, space, maps, shapes = nest
    body = f"%p = arith.muli %a, %b : i64\n%s = arith.{name} %p, %o : i64\nlinalg.yield %s : i64"
    a, b, out = (np.array(np.random.default_rng(n).integers(0, 99, shape)) for n, shape in enumerate(shapes))
    with patch.object(lanewise, "TILE", piece), patch.object(planning, "_room", return_value=piece - 1 or None):
        actual = program(loops, maps, [shaped(shape, "i64") for shape in shapes], body).run(a, b, out)[0]
    for point in space:
        i, j, k = (place(map_, point) for map_ in maps)
        out[k] = a[i] * b[j] + (out[k] if name == "addi" else -out[k])
    np.testing.assert_array_equal(actual, out)


@pytest.mark.parametrize("map_", ["d0, d1", "d0, d1 floordiv 20"])
def test_poison_in_a_late_piece_is_named_by_its_place_in_the_whole(map_):
    columns = 40 if "floordiv" in map_ else 2
    types = ["tensor<70000x2xi8>", f"tensor<{columns}xi8>", "tensor<70000xi8>"]
    body = "%s = arith.addi %a, %o overflow<nsw> : i8\nlinalg.yield %s : i8"
    x = np.zeros((70000, 2), np.int8)
    x[69000] = 100
    with pytest.raises(UnpredictableError, match=r"element \[69000\].*overflow"):
        program("pr", [map_, "d1", "d0"], types, body).run(x, np.zeros(columns, np.int8), np.zeros(70000, np.int8))
