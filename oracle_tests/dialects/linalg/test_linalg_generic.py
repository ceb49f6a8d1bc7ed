"""linalg.generic, held to the loop nest that defines it."""

import itertools
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tosaref
from tosaref.dialects.linalg.shortcuts import contraction
from tosaref.dialects.linalg.shortcuts import lanes as lanewise
from tosaref.ir import IllegalError, UnpredictableError


def shaped(shape, element, kind="tensor"):
    return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"


def generic(loops, maps, operands, body):
    """`loops` is like "prr", and `operands` maps names to types. The last is the output, `%o` in the body."""
    dims = ", ".join(f"d{n}" for n in range(len(loops)))
    maps = ", ".join(f"affine_map<({dims}) -> ({results})>" for results in maps)
    kinds = ", ".join('"parallel"' if loop == "p" else '"reduction"' for loop in loops)
    *ins, (out, out_type) = operands
    arguments = ", ".join(
        f"%{name}: {type_.rstrip('>').split(',')[0].replace('<', 'x').split('x')[-1]}"
        for name, (_, type_) in zip([*"ab"[: len(ins)], "o"], operands)
    )
    return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
      ins({", ".join(name for name, _ in ins)} : {", ".join(type_ for _, type_ in ins)}) outs({out} : {out_type}) {{
      ^bb0({arguments}):
        {body}
      }} {f"-> {out_type}" if out_type.startswith("tensor") else ""}"""


def program(loops, maps, types, body):
    operands = [(f"%x{n}", type_) for n, type_ in enumerate(types)]
    arguments = ", ".join(f"{name}: {type_}" for name, type_ in operands)
    op = generic(loops, maps, operands, body)
    if types[-1].startswith("memref"):
        return tosaref.parse(f"func.func @main({arguments}) {{\n{op}\nreturn\n}}")
    return tosaref.parse(f"func.func @main({arguments}) -> {types[-1]} {{\n%r = {op}\nreturn %r : {types[-1]}\n}}")


def place(results, point):
    text = results.replace("floordiv", "//").replace("mod", "%")
    return eval(f"({text},)" if text else "()", {f"d{n}": index for n, index in enumerate(point)})


@st.composite
def nests(draw, odd_outputs):
    """The sizes of the loops, the maps of two inputs and an output, and their shapes."""
    sizes = draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))
    loop = st.integers(0, len(sizes) - 1)
    forms = st.sampled_from(
        ["d{0} + d{1}", "d{0} * 2 + d{1} * 3 + 1", "4 - d{0}", "d{0} floordiv 2", "d{0} mod 2", "0"]
    )
    extra = st.lists(st.builds(str.format, forms, loop, loop), max_size=1)
    picks = [draw(st.lists(loop, max_size=4, unique=not odd_outputs)) for _ in range(3)]
    picks[draw(st.integers(0, 1))] += [n for n in range(len(sizes)) if not any(n in pick for pick in picks)]
    results = [[f"d{n}" for n in pick] for pick in picks]
    for each in results[: 2 + odd_outputs]:
        each += draw(extra)
    maps = [", ".join(each) for each in results]
    space = list(itertools.product(*map(range, sizes)))
    shapes = [tuple(max(axis) + 1 for axis in zip(*(place(map_, point) for point in space))) for map_ in maps]
    return "".join("p" if n in picks[2] else "r" for n in range(len(sizes))), space, maps, shapes


@settings(max_examples=200)
@given(nests(odd_outputs=True), st.sampled_from(["tensor", "memref"]))
def test_any_maps_give_what_the_loops_give(nest, kind):
    loops, space, maps, shapes = nest
    body = f"""%i = linalg.index {len(loops) - 1} : index
      %0 = arith.index_cast %i : index to i64
      %1 = arith.subi %a, %o : i64
      %2 = arith.xori %1, %b : i64
      %3 = arith.addi %2, %0 : i64
      linalg.yield %3 : i64"""
    a, b, out = (np.array(np.random.default_rng(n).integers(0, 99, shape)) for n, shape in enumerate(shapes))
    actual = program(loops, maps, [shaped(shape, "i64", kind) for shape in shapes], body).run(a, b, out.copy())[-1]
    for point in space:
        i, j, k = (place(map_, point) for map_ in maps)
        out[k] = ((a[i] - out[k]) ^ b[j]) + point[-1]
    np.testing.assert_array_equal(actual, out)


@settings(max_examples=400)
@given(
    nests(odd_outputs=False),
    st.sampled_from([(8, 32), (8, 16), (4, 12), (16, 32), (16, 48), (32, 64), "f16", "f32", "f64"]),
    st.sampled_from(["product", "add", "mul"]),
    st.fixed_dictionaries({name: st.sampled_from([1, 6, 999]) for name in ("TILE", "PANEL", "FEW_LANES", "NARROW")}),
)
def test_fast_accumulations_equal_the_plain_path(nest, types, form, thresholds):
    loops, _, maps, shapes = nest
    random = np.random.default_rng(0)
    if isinstance(types, str):
        narrow = wide = types
        inputs = [np.array(random.normal(size=shape), f"float{types[1:]}") for shape in shapes]
        body, x, y = "", "%a", "%b"
    else:
        narrow, wide = (f"i{width}" for width in types)
        widths = (types[0], *types)
        inputs = [np.array(random.integers(-(2 ** (w - 1)), 2 ** (w - 1), shape)) for w, shape in zip(widths, shapes)]
        body = f"%x = arith.extsi %a : {narrow} to {wide}\n%y = arith.extui %b : {narrow} to {wide}\n"
        x, y = "%x", "%y"
    if form == "product":
        body, x, form = f"{body}%p = arith.mul{wide[0]} {x}, {y} : {wide}\n", "%p", "add"
    body += f"%s = arith.{form}{wide[0]} %o, {x} : {wide}\nlinalg.yield %s : {wide}"
    operands = [shaped(shape, element) for shape, element in zip(shapes, (narrow, narrow, wide))]
    # The thresholds only choose among the strategies, which small arrays would not all reach.
    with patch.multiple(contraction, **thresholds):
        fast = program(loops, maps, operands, body).run(*inputs)[0]
    with patch.object(lanewise, "recognise", return_value=None):
        plain = program(loops, maps, operands, body).run(*inputs)[0]
    assert fast.tobytes() == plain.tobytes()


def test_many_lanes_keep_their_indices_and_their_poison():
    body = """%i = linalg.index 0 : index
      %0 = arith.index_cast %i : index to i32
      %1 = arith.shli %0, %a : i32
      linalg.yield %1 : i32"""
    shift = program("pp", ["d0, d1", "d1, d0"], ["tensor<300x301xi32>", "tensor<301x300xi32>"], body)
    amounts, out = np.random.default_rng(0).integers(0, 9, (300, 301), np.int32), np.zeros((301, 300), np.int32)
    np.testing.assert_array_equal(shift.run(amounts, out)[0].T, np.arange(300)[:, None] << amounts)
    amounts[290, 5] = 32
    with pytest.raises(UnpredictableError, match=r"element \[5, 290\].*poison"):
        shift.run(amounts, out)


def dot(count, narrow, wide):
    vector = f"tensor<{count}x{narrow}>"
    return tosaref.parse(f"""func.func @main(%a: {vector}, %b: {vector}, %o: tensor<{wide}>) -> tensor<{wide}> {{
      %0 = linalg.dot ins(%a, %b : {vector}, {vector}) outs(%o : tensor<{wide}>) -> tensor<{wide}>
      return %0 : tensor<{wide}>
    }}""")


@pytest.mark.parametrize("count", [1040, 1041, 140_001])
def test_integer_sums_are_exact_past_the_mantissa_and_wrap(count):
    a = np.full(count, 127, np.int8)
    assert dot(count, "i8", "i32").run(a, a, np.int32(0))[0] == (127 * 127 * count + 2**31) % 2**32 - 2**31


def test_float_sums_keep_loop_order_and_their_own_type():
    ones = np.ones(3000, np.float16)
    assert dot(3000, "f16", "f16").run(ones, ones, np.float16(0))[0] == 2048


COPY = "linalg.yield %a : i32"
ADD = "%0 = arith.addi %a, %o : i32\nlinalg.yield %0 : i32"


def test_overlapping_memrefs_see_earlier_stores():
    head, tail = "memref<3xi32, strided<[1]>>", "memref<3xi32, strided<[1], offset: 1>>"
    running_sum = tosaref.parse(f"""func.func @main(%m: memref<4xi32>) {{
      %h = memref.subview %m[0] [3] [1] : memref<4xi32> to {head}
      %t = memref.subview %m[1] [3] [1] : memref<4xi32> to {tail}
      {generic("p", ["d0", "d0"], [("%h", head), ("%t", tail)], ADD)}
      return
    }}""")
    assert running_sum.run(np.int32([1, 2, 3, 4]))[0].tolist() == [1, 3, 6, 10]


def test_a_transpose_in_place_overwrites_what_it_has_yet_to_read():
    op = generic("pp", ["d1, d0", "d0, d1"], [("%m", "memref<2x2xi32>")] * 2, COPY)
    transpose = tosaref.parse(f"func.func @main(%m: memref<2x2xi32>) {{\n{op}\nreturn\n}}")
    assert transpose.run(np.int32([[1, 2], [3, 4]]))[0].tolist() == [[1, 3], [3, 4]]


def into_empty(loops, maps, source, body):
    return tosaref.parse(f"""func.func @main(%x: {source}) -> tensor<2xi32> {{
      %e = tensor.empty() : tensor<2xi32>
      %r = {generic(loops, maps, [("%x", source), ("%e", "tensor<2xi32>")], body)}
      return %r : tensor<2xi32>
    }}""")


def test_an_uninitialised_output_matters_only_where_it_survives():
    assert into_empty("p", ["d0", "d0"], "tensor<2xi32>", COPY).run(np.int32([1, 2]))[0].tolist() == [1, 2]
    with pytest.raises(UnpredictableError, match="uninitialised"):
        into_empty("pr", ["d0, d1", "d0"], "tensor<2x3xi32>", ADD).run(np.ones((2, 3), np.int32))
    with pytest.raises(UnpredictableError, match=r"element \[1\].*uninitialised"):
        into_empty("p", ["d0", "d0 * 2"], "tensor<1xi32>", COPY).run(np.int32([1]))


def test_overflow_flags_in_a_reduction_make_poison():
    total = program("r", ["d0", ""], ["tensor<2xi32>", "tensor<i32>"], ADD.replace(" : ", " overflow<nsw> : ", 1))
    with pytest.raises(UnpredictableError, match="poison"):
        total.run(np.int32([2**31 - 1, 1]), np.int32(0))


def test_an_empty_loop_leaves_the_output_alone():
    total = program("r", ["d0", ""], ["tensor<?xi32>", "tensor<i32>"], ADD)
    assert total.run(np.int32([]), np.int32(7))[0] == 7


@pytest.mark.parametrize(
    ("maps", "source", "body", "message"),
    [
        (["d0, 0", "d0"], "tensor<2xi32>", COPY, "gives 2 indices, but the operand has rank 1"),
        (["d0", "d0"], "tensor<3xi32>", COPY, "loop d0 has size 3 in dimension 0 of operand 0, but 2"),
        (["d0 + 1", "d0"], "tensor<2xi32>", COPY, "runs from 1 to 2"),
        (["0 - d0", "d0"], "tensor<2xi32>", COPY, "runs from -1 to 0"),
        (["0", "0"], "tensor<2xi32>", COPY, "no operand gives the size of loop d0"),
        (["d0", "d0"], "tensor<2xi8>", "linalg.yield %a : i8", r"yields \(i8\), but its outputs hold \(i32\)"),
        (["d0", "d0"], "tensor<2xi32>", f"%i = linalg.index 1 : index\n{COPY}", "asks for loop 1 of 1"),
    ],
)
def test_malformed_generics_are_illegal(maps, source, body, message):
    with pytest.raises(IllegalError, match=message):
        raise program("p", maps, [source, "tensor<2xi32>"], body).verify()[0]


@pytest.mark.parametrize(
    ("index", "message"), [("d0", "has size 1"), ("d0 * 2", "runs from 0 to 2"), ("(d0 + 1) floordiv 2", "reaches 1")]
)
def test_dynamic_sizes_that_do_not_fit_are_undefined(index, message):
    copy = program("p", [index, "d0"], ["tensor<?xi32>"] * 2, COPY)
    with pytest.raises(UnpredictableError, match=message):
        copy.run(np.int32([1]), np.int32([0, 0]))
