"""The operators of integer networks, against the specification's formulas in Python's unbounded integers."""

import numpy as np
import pytest

import tosaref
from tosaref.dialects.tosa.numerics import rounded
from tosaref.ir import BF16, IllegalError, UnpredictableError

pytestmark = pytest.mark.quick


def program(name, operands, result, attributes="", **settings):
    types = [f"tensor<{type_}>" for type_ in operands]
    names = [f"%a{n}" for n in range(len(types))]
    text = f"""func.func @main({", ".join(map(": ".join, zip(names, types)))}) -> tensor<{result}> {{
      %r = tosa.{name} {", ".join(names)} {attributes} : ({", ".join(types)}) -> tensor<{result}>
      return %r : tensor<{result}>
    }}"""
    return tosaref.parse(text, **settings)


def i8(*values):
    return np.array(values, np.int8)


def i32(*values):
    return np.array(values, np.int32)


def test_rescale_in_blocks_matches_apply_scale_32():
    rng = np.random.default_rng(0)
    x = rng.integers(-(2**20), 2**20, (7000, 3), np.int32)
    multiplier, shift = rng.integers(2**30, 2**31, 3, np.int32), i8(31, 32, 40)
    flags = "scale32(true) rounding_mode<DOUBLE_ROUND> per_channel(true) input_unsigned(false) output_unsigned(false)"
    p = program("rescale", ["7000x3xi32", "3xi32", "3xi8", "1xi32", "1xi32"], "7000x3xi32", flags)
    v, m, s = (array.astype(object) for array in (x, multiplier, shift))
    expected = (v * m + (1 << (s - 1)) + (shift > 31) * np.where(x < 0, -(2**30), 2**30)) >> s
    assert p.run(x, multiplier, shift, i32(0), i32(0))[0].tolist() == expected.tolist()


@pytest.mark.parametrize("channels", [2, 3000])
@pytest.mark.parametrize("name", ["conv2d", "depthwise_conv2d"])
def test_convolution_is_exact_beyond_the_mantissa_of_f32(name, channels):
    rng = np.random.default_rng(1)
    dense = name == "conv2d"
    x = rng.integers(100, 128, (1, 4, 5, channels), np.int8)
    w = rng.integers(100, 128, (3, 2, 2, channels) if dense else (2, 2, channels, 2), np.int8)
    whole, centred = np.pad(x.astype(int) + 128, [(0, 0), (1, 0), (0, 0), (0, 0)]), w.astype(int) + 7
    rule = "ijc,oijc->o" if dense else "ijc,ijcm->cm"
    rows = [[whole[0, y : y + 3 : 2, c : c + 2] for c in (0, 3)] for y in range(3)]
    expected = np.array([[[np.einsum(rule, window, centred).ravel() + 5 for window in row] for row in rows]])
    x_type, w_type, result = ("x".join(map(str, array.shape)) for array in (x, w, expected))
    attributes = "pad([1, 0, 0, 0]) stride([1, 3]) dilation([2, 1]) acc_type(i32)"
    p = program(name, [f"{x_type}xi8", f"{w_type}xi8", "1xi32", "1xi8", "1xi8"], f"{result}xi32", attributes)
    assert np.array_equal(p.run(x, w, i32(5), i8(-128), i8(-7))[0], expected)


@pytest.mark.parametrize("cancel_early", [False, True])
def test_a_partial_sum_must_fit_although_the_total_does(cancel_early):
    n = 300_000
    w = (np.tile(i8(127, -127), n // 2) if cancel_early else np.repeat(i8(127, -127), n // 2)).reshape(1, 1, 1, n)
    attributes = "pad([0, 0, 0, 0]) stride([1, 1]) dilation([1, 1]) acc_type(i32)"
    p = program("conv2d", [f"1x1x1x{n}xi8"] * 2 + ["1xi32", "1xi8", "1xi8"], "1x1x1x1xi32", attributes)
    arguments = (np.full_like(w, 127), w, i32(0), i8(0), i8(0))
    if cancel_early:
        assert p.run(*arguments)[0].item() == 0
    else:
        with pytest.raises(UnpredictableError, match="partial sum"):
            p.run(*arguments)


def test_a_failed_require_names_the_element_or_wraps_on_request():
    arguments = (i32(1, 2**31 - 1), i32(1))
    with pytest.raises(UnpredictableError, match=r"element \[1\].*2147483647"):
        program("add", ["2xi32", "1xi32"], "2xi32").run(*arguments)
    p = program("add", ["2xi32", "1xi32"], "2xi32", allow_unpredictable=True)
    assert p.run(*arguments)[0].tolist() == [2, -(2**31)]
    assert any("REQUIRE" in note for note in p.notes)


def test_dynamic_sizes_meet_the_shape_rules_at_run_time():
    p = program("sub", ["?xi32", "?xi32"], "?xi32")
    assert p.run(i32(5, 7), i32(1))[0].tolist() == [4, 6]
    with pytest.raises(IllegalError, match="do not broadcast"):
        p.run(i32(1, 2), i32(1, 2, 3))


@pytest.mark.parametrize("types", [("2xi64", "2xi64"), ("1x2xf32", "2xf32"), ("?xf32", "2xf32")])
def test_leniencies_are_errors_only_when_strict(types):
    assert not program("add", types, types[0]).verify()
    assert isinstance(program("add", types, types[0], strict=True).verify()[0], IllegalError)


def test_rounding_to_bf16_happens_once():
    just_above_a_tie = 1 + 2.0**-8 + 2.0**-40
    assert float(rounded(np.array(just_above_a_tie), BF16)) == 1 + 2.0**-7


def test_old_rescale_takes_its_sign_from_the_type():
    attributes = (
        "{input_zp = 128 : i32, output_zp = 0 : i32, multiplier = [1073741824 : i32], shift = [30 : i32], "
        "scale32 = true, double_round = false, per_channel = false}"
    )
    p = program("rescale", ["3xui8"], "3xi8", attributes)
    assert p.run(np.array([0, 128, 255], np.uint8))[0].tolist() == [-128, 0, 127]


@pytest.mark.parametrize(("name", "weight"), [("conv2d", (1, 1, 2, 1)), ("depthwise_conv2d", (1, 2, 1, 1))])
def test_padding_is_not_multiplied_by_an_infinite_weight(name, weight):
    attributes = "pad([0, 0, 1, 0]) stride([1, 1]) dilation([1, 1]) acc_type(f32)"
    types = ["1x1x2x1xf32", "x".join(map(str, weight)) + "xf32", "1xf32", "1xf32", "1xf32"]
    x, w, zero = np.float32([3, 5]).reshape(1, 1, 2, 1), np.float32([np.inf, 2]).reshape(weight), np.float32([0])
    assert program(name, types, "1x1x2x1xf32", attributes).run(x, w, zero, zero, zero)[0].ravel().tolist() == [
        6,
        np.inf,
    ]
