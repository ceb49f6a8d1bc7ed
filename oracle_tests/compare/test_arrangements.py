"""Memref arguments are laid out as their types allow, and overlap on request."""

import shlex

import pytest
from command import inputs_of, said, written

STRIDED = "memref<4x4xi32, strided<[?, ?], offset: ?>>"
ROWS = "memref<2x2xi32, strided<[?, 1]>>"


def function(arguments, body):
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(6))
    return f"func.func @main({arguments}) -> i32 {{\n{constants}\n{body}\nreturn %r : i32\n}}"


def flat(type_):
    return f"%f = memref.reinterpret_cast %m to offset: [0], sizes: [6], strides: [1] : {type_} to memref<6xi32>\n"


LOAD = function(f"%m: {STRIDED}", f"%r = memref.load %m[%c1, %c1] : {STRIDED}")
FLAT_LOAD = function(f"%m: {STRIDED}", flat(STRIDED) + "%r = memref.load %f[%c5] : memref<6xi32>")


def forwarding(stored, loaded, promise=""):
    """A source that loads from %p after a store to %q, and a compilation that loads before it."""
    arguments = f"%p: memref<2xi32> {promise}, %q: memref<2xi32>, %x: i32"
    store = f"memref.store %x, %q[%c{stored}] : memref<2xi32>\n"
    load = f"%r = memref.load %p[%c{loaded}] : memref<2xi32>\n"
    return {"before": function(arguments, store + load), "after": function(arguments, load + store)}


def test_a_compilation_that_ignores_dynamic_strides_is_wrong(tmp_path):
    status, text = said("diff", *written(tmp_path, before=LOAD, after=FLAT_LOAD))
    assert status == 1
    assert "when %m has strided<[5, 1], offset: 3>" in text


def test_a_source_that_needs_a_dense_layout_is_judged_only_on_that(tmp_path):
    cast = f"%d = memref.cast %m : {STRIDED} to memref<4x4xi32>\n%r = memref.load %d[%c1, %c1] : memref<4x4xi32>"
    assert (
        said("diff", *written(tmp_path, before=function(f"%m: {STRIDED}", cast), after=FLAT_LOAD), "--runs=9")[0] == 0
    )


def test_a_write_between_the_rows_is_wrong(tmp_path):
    load = f"%r = memref.load %m[%c1, %c0] : {ROWS}\n"
    before = function(f"%m: {ROWS}", load)
    stray = flat(ROWS).replace("6", "3") + "memref.store %r, %f[%c2] : memref<3xi32>"
    status, text = said("diff", *written(tmp_path, before=before, after=function(f"%m: {ROWS}", load + stray)))
    assert status == 1
    assert "padding" in text


@pytest.mark.parametrize(
    ("stored", "loaded", "overlap"),
    [
        (0, 0, "%p and %q are one buffer"),
        (0, 1, "%q starts 1 element after %p"),
        (1, 0, "%p starts 1 element after %q"),
    ],
)
def test_arguments_overlap_only_on_request(tmp_path, stored, loaded, overlap):
    paths = written(tmp_path, **forwarding(stored, loaded))
    status, text = said("diff", *paths, "--runs=9")
    assert (status, "assumed not to alias" in text) == (0, True)
    status, text = said("diff", *paths, "--alias")
    assert (status, overlap in text, "assumed" in text) == (1, True, False)


def test_a_structured_operation_sees_its_own_writes_through_a_shifted_argument(tmp_path):
    start, end = "func.func @main(%a: memref<8xi32>, %b: memref<8xi32>) {\n", "\nreturn\n}"
    whole = "linalg.copy ins(%a : memref<8xi32>) outs(%b : memref<8xi32>)"
    loop = "affine.for %i = 0 to 8 { %v = affine.load %a[%i] : memref<8xi32> affine.store %v, %b[%i] : memref<8xi32> }"
    paths = written(tmp_path, before=start + whole + end, after=start + loop + end)
    assert said("diff", *paths, "--alias", "--runs=4")[0] == 0


def test_an_argument_marked_noalias_stays_alone(tmp_path):
    assert said("diff", *written(tmp_path, **forwarding(0, 0, "{llvm.noalias}")), "--alias", "--runs=9")[0] == 0


@pytest.mark.parametrize(("texts", "flags"), [(forwarding(0, 1), ["--alias"]), ({"a": LOAD, "b": FLAT_LOAD}, [])])
def test_a_failing_placement_shows_again(tmp_path, texts, flags):
    paths, case = written(tmp_path, **texts), tmp_path / "case"
    _, text = said("diff", *paths, *flags, "-o", case)
    assert said(*shlex.split(text.rpartition("again: ")[2])[1:])[0] == 1
    assert said("diff", *paths, *flags, *inputs_of(case))[0] == 1
    assert "mismatch" in said("replay", case)[1]
