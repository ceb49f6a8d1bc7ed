"""Expected values follow the vector dialect's documentation and LLVM's `llvm.vector.insert`."""

import numpy as np
import pytest
from command import reported, said, written


def returning(type_, body, arguments="", attributes=""):
    return f"func.func @main({arguments}) -> {type_} {attributes} {{\n{body}\nreturn %r : {type_}\n}}"


ROW = "vector<[4]xindex>"
STEP = f"%s = vector.step : {ROW}\n"
NINES = "%n = arith.constant dense<9> : {0}\n%r = vector.scalable.insert %n, %s[2] : {0} into "


@pytest.mark.parametrize(
    ("type_", "body", "expected"),
    [
        ("index", "%r = vector.vscale", 2),
        (ROW, STEP + NINES.format("vector<2xindex>") + ROW, [0, 1, 9, 9, 4, 5, 6, 7]),
        (ROW, STEP + NINES.format("vector<[2]xindex>") + ROW, [0, 1, 2, 3, 9, 9, 9, 9]),
        ("vector<[1]xindex>", f"{STEP}%r = vector.scalable.extract %s[1] : vector<[1]xindex> from {ROW}", [2, 3]),
        ("vector<2x[1]xi1>", "%r = vector.constant_mask [1, 1] : vector<2x[1]xi1>", [[1, 1], [0, 0]]),
        (
            "vector<1x[2]xi1>",
            "%m = vector.constant_mask [1, 2] : vector<2x[2]xi1>\n%r = vector.extract_strided_slice %m "
            "{offsets = [0, 0], sizes = [1, 2], strides = [1, 1]} : vector<2x[2]xi1> to vector<1x[2]xi1>",
            [[1, 1, 1, 1]],
        ),
    ],
)
def test_scalable_sizes_and_positions_grow_with_vscale(tmp_path, type_, body, expected):
    [path] = written(tmp_path, program=returning(type_, body))
    status, text = said("run", path, "--vscale", 2, "-o", tmp_path / "out")
    assert status == 0 and "vscale 2" in text, text
    assert np.load(tmp_path / "out/output_0.npy").tolist() == expected


@pytest.mark.parametrize(
    "body",
    [
        "%r = vector.constant_mask [2] : vector<[4]xi1>",
        "%r = arith.constant dense<[true, false, true, true]> : vector<[4]xi1>",
        "%m = vector.constant_mask [4] : vector<4xi1>\n%r = vector.shape_cast %m : vector<4xi1> to vector<[4]xi1>",
    ],
)
def test_what_holds_only_for_fixed_sizes_is_illegal(tmp_path, body):
    [path] = written(tmp_path, program=returning("vector<[4]xi1>", body))
    assert said("verify", path)[1].startswith("source-error")


def test_a_scalable_read_that_fits_only_the_least_vector_is_not_in_bounds(tmp_path):
    read = (
        "%c = arith.constant 0 : index\n%p = arith.constant 0 : i8\n"
        "%r = vector.transfer_read %m[%c], %p {in_bounds = [IN]} : memref<2xi8>, vector<[2]xi8>"
    )
    text = returning("vector<[2]xi8>", read, "%m: memref<2xi8>")
    paths = written(tmp_path, before=text.replace("IN", "false"), after=text.replace("IN", "true"))
    status, report = reported("diff", *paths, "--runs", 2)
    assert (status, report["verdict"]) == (1, "undefined-behavior")
    assert {finding["vscale"] for finding in report["findings"]} == {2}


def test_a_fault_at_a_larger_vscale_is_named_and_saved(tmp_path):
    mask = "vector<[4]xi1>"
    whole = f"%m = vector.constant_mask [4] : {mask}\n"
    four = f"%c = arith.constant 4 : index\n%m = vector.create_mask %c : {mask}\n"
    use = f"%r = arith.andi %m, %x : {mask}"
    ranged = "attributes {vscale_range = #llvm.vscale_range<minRange = 1 : i32, maxRange = 1 : i32>}"
    before, after, narrow = written(
        tmp_path,
        before=returning(mask, whole + use, f"%x: {mask}"),
        after=returning(mask, four + use, f"%x: {mask}"),
        narrow=returning(mask, whole + use, f"%x: {mask}", ranged),
    )
    status, text = said("diff", before, after, "-o", tmp_path / "case")
    assert status == 1 and "with vscale 2" in text, text
    assert said("replay", tmp_path / "case")[0] == 0
    status, text = said("diff", before, before, "--runs", 2)
    assert status == 0 and "vscale 1, 2, 4, 16" in text, text
    assert said("diff", narrow, after)[0] == 0


@pytest.mark.parametrize(("most", "expected"), [(2, 0), (4, 1)])
def test_a_bound_holds_only_in_its_range_of_vscale(tmp_path, most, expected):
    bound = f'"test.reify_bound"(%v) {{scalable, vscale_min = 2, vscale_max = {most}}} : (index) -> index'
    before = returning("index", f"%v = vector.vscale\n%r = {bound}")
    after = returning("index", "%r = arith.constant 2 : index")
    status, text = said("diff", *written(tmp_path, before=before, after=after))
    assert status == expected, text
