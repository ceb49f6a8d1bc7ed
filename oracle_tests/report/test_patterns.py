"""Faults are planted in known places, and the report must name those and no others."""

import numpy as np
import pytest
from command import FIXTURES, reported, said, written

from tosaref.report.patterns import patterns

pytestmark = pytest.mark.quick

IMAGE = (2, 9, 10, 8)


def noise(shape, seed=0, dtype=np.int8):
    return np.random.default_rng(seed).integers(-100, 100, shape).astype(dtype)


def marked(shape, *indices):
    mask = np.zeros(shape, bool)
    for index in indices:
        mask[index] = True
    return mask


def places(wrong, **inputs):
    expected = noise(wrong.shape)
    actual = np.where(wrong, expected ^ (noise(wrong.shape, 1) | 1), expected)
    return [(each.kind, each.text) for each in patterns(wrong, expected, actual, inputs)]


@pytest.mark.parametrize(
    ("wrong", "kind", "words"),
    [
        (~marked(IMAGE, np.s_[:, 1:-1, 1:-1]), "border", "axes 1 and 2, 1 wide: all sides (all 544 there)"),
        (marked(IMAGE, np.s_[:, -2:], np.s_[:, :, -2:]), "border", "2 wide: bottom and right"),
        (marked(IMAGE, np.s_[:, :, 0], np.s_[:, :, -1]), "border", "1 wide: left and right"),
        (~marked((1, 3, 9, 9), np.s_[:, :, 1:-1, 1:-1]), "border", "axes 2 and 3, 1 wide: all sides"),
        (marked(IMAGE, np.s_[..., 5]), "index", "index 5 of axis 3, the channel"),
        (marked(IMAGE, 1), "index", "index 1 of axis 0, the batch"),
        (marked((12, 12), 4), "index", "index 4 of axis 0, the row"),
        (marked((6, 19), np.s_[:, 16:]), "tail", "the last 3 of the 19 indices of axis 1"),
        (marked(150, np.s_[128:]).reshape(3, 5, 10), "tail", "the last 22 of the 150 indices in row-major order"),
        (marked(64, np.s_[3::4]), "stride", "4n + 3 of axis 0"),
        (marked(64, np.s_[20:36]), "range", "indices 20 to 35 of axis 0"),
    ],
)
def test_a_place_is_named_once(wrong, kind, words):
    [(found, text)] = places(wrong)
    assert found == kind and words in text


def test_two_places_are_named_where_both_narrow_it_down():
    texts = " ".join(text for _, text in places(marked(IMAGE, np.s_[1, :, :, 2])))
    assert "index 1 of axis 0" in texts and "index 2 of axis 3" in texts


def test_one_element_outside_a_place_rules_it_out():
    assert places(marked(IMAGE, np.s_[..., 5]))
    assert not any("index 5 of" in text for _, text in places(marked(IMAGE, np.s_[..., 5], (0, 4, 4, 0))))


@pytest.mark.parametrize(
    ("dtype", "special", "words"),
    [(np.int8, 0, "zero"), (np.int8, -128, "-128, the least int8"), (np.float32, np.nan, "NaN"), (np.int8, 101, "101")],
)
def test_a_special_input_is_named(dtype, special, words):
    wrong = np.random.default_rng(3).random((16, 16)) < 0.1
    x = np.where(wrong, special, noise(wrong.shape, 2) | 1).astype(dtype)
    assert places(wrong, x=x) == [("value", f"only where x is {words} (all {wrong.sum()} there)")]


def test_a_threshold_on_an_input_is_named():
    x = np.random.default_rng(0).permutation(256).astype(np.uint8)
    assert places(x >= 128, x=x) == [("value", "only where x is 128 or more (all 128 there)")]


def test_a_row_of_the_one_value_that_goes_wrong_is_no_fault_of_the_row():
    wrong = marked((16, 16), 3)
    expected = np.where(wrong, 101, noise(wrong.shape))
    assert "index" not in [each.kind for each in patterns(wrong, expected, expected + wrong, {})]


INTEGERS, FLOATS = np.arange(-40, 60, 3, dtype=np.int8), np.linspace(-3, 5, 40, dtype=np.float32)


@pytest.mark.parametrize(
    ("expected", "actual", "text"),
    [
        (INTEGERS, INTEGERS + 1, "all too high by one"),
        (INTEGERS, INTEGERS - 7, "all too low by 7"),
        (INTEGERS, INTEGERS + np.resize(np.int8([1, -1]), INTEGERS.size), "all off by one, up or down"),
        (INTEGERS, -INTEGERS, "all of the wrong sign"),
        (INTEGERS, INTEGERS * 2, "all 2 times the expected value"),
        (INTEGERS, np.where(INTEGERS < 0, -128, 127).astype(np.int8), "all saturated, at -128 or 127"),
        (INTEGERS, INTEGERS * 0, "all 0"),
        (INTEGERS, INTEGERS[::-1], "the right values in the wrong places"),
        (INTEGERS.astype(np.int64) + 2**62, INTEGERS.astype(np.int64) + 2**62 + 1, "all too high by one"),
        (FLOATS, FLOATS + np.float32(0.25), "all too high by 0.25"),
        (FLOATS, FLOATS * np.float32(1.001), "all 1.001 times the expected value"),
        (FLOATS, FLOATS * np.nan, "all NaN"),
        (FLOATS, FLOATS.astype(np.float16).astype(np.float32), "all rounded to f16"),
    ],
)
def test_the_way_in_which_values_are_wrong_is_named(expected, actual, text):
    assert [each.text for each in patterns(expected != actual, expected, actual, {})] == [text]


def test_few_elements_make_no_pattern():
    x = np.int8([[-1, -2, -3], [4, 5, 6]])
    assert patterns(x < 0, x, x + (x < 0), {"x": x}) == []


def test_one_error_repeated_is_no_rule():
    assert patterns(np.ones(100, bool), np.full(100, 5), np.full(100, -5), {}) == []


def test_faults_at_random_make_no_pattern():
    random, claims = np.random.default_rng(0), []
    for _ in range(1000):
        shape, dtype = random.integers(1, 9, random.integers(1, 5)), random.choice([np.int8, np.float32])
        x, expected = (random.normal(0, 30, shape).astype(dtype) for _ in range(2))
        wrong = random.random(shape) < 10 ** random.uniform(-2, 0)
        actual = np.where(wrong, expected + random.normal(0, 10, shape), expected).astype(dtype)
        claims += patterns(expected != actual, expected, actual, {"x": x})
    assert claims == []


def unary(name):
    type_ = "tensor<16x16xi32>"
    return f"func.func @main(%x: {type_}) -> {type_} {{\n%0 = {name} %x : ({type_}) -> {type_}\nreturn %0 : {type_}\n}}"


def test_check_gives_the_pattern_beside_the_message(tmp_path):
    [program], x = written(tmp_path, model=unary("tosa.abs")), noise((16, 16), dtype=np.int32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", x)
    command = "check", program, "-i", tmp_path / "x.npy", "--actual", tmp_path / "y.npy"
    [finding] = reported(*command)[1]["findings"]
    assert finding["patterns"] == [
        {"kind": "value", "text": f"only where %x is negative (all {(x < 0).sum()} there)", "unshrunk": False},
        {"kind": "sign", "text": "all of the wrong sign", "unshrunk": False},
    ]
    assert "negative" not in finding["message"]
    assert "pattern: the wrong elements are\n  only where %x is negative" in said(*command)[1]


def test_the_pattern_of_a_search_is_that_of_the_input_before_shrinking(tmp_path):
    paths = written(tmp_path, before=unary("tosa.abs"), after=unary("tosa.identity"))
    finding = reported("diff", *paths)[1]["findings"][0]
    assert "in 1 of 256" in finding["message"]
    assert "%x is negative" in finding["patterns"][0]["text"] and finding["patterns"][0]["unshrunk"]
    assert "pattern: before the input was shrunk" in said("diff", *paths)[1]


def test_wrong_padding_is_a_border_though_it_has_one_value():
    case = FIXTURES / "patterns"
    finding = reported("diff", case / "before.mlir", case / "after.mlir")[1]["findings"][0]
    assert [each["kind"] for each in finding["patterns"]] == ["border"]


def test_a_float_operator_that_drops_nan_is_wrong_only_at_nan(tmp_path):
    before = unary("tosa.abs").replace("i32", "f32")
    type_ = "tensor<16x16xf32>"
    dropping = f"%z = arith.constant dense<0.0> : {type_}\n%a = math.absf %x : {type_}\n"
    dropping += f"%0 = arith.maxnumf %a, %z : {type_}"
    paths = written(tmp_path, before=before, after=before.replace(before.splitlines()[1], dropping))
    np.save(tmp_path / "x.npy", np.where(noise((16, 16)) > 80, np.nan, noise((16, 16), 1)).astype(np.float32))
    finding = reported("diff", *paths, "-i", tmp_path / "x.npy")[1]["findings"][0]
    assert "%x is NaN" in finding["patterns"][0]["text"]
