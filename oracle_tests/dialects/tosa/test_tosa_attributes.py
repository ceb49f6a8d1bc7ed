"""Attributes that are unknown, private to an older meaning, or newer than version 1.0."""

import numpy as np
import pytest

import tosaref
from tosaref.ir import IllegalError, UnpredictableError, UnsupportedError
from tosaref.text import text_of
from tosaref.workflows.golden.formats.portable import portable


def program(name, types, attributes="", **options):
    """`types` has each operand's shape and element type, then the result's."""
    *given, result = (f"tensor<{type_}>" for type_ in types.split())
    names = [f"%a{n}" for n in range(len(given))]
    text = f"""func.func @main({", ".join(map(": ".join, zip(names, given)))}) -> {result} {{
      %r = "tosa.{name}"({", ".join(names)}) {attributes} : ({", ".join(given)}) -> {result}
      return %r : {result}
    }}"""
    return tosaref.parse(text, **options)


def test_an_unknown_property_is_unsupported():
    with pytest.raises(UnsupportedError, match="saturate"):
        program("abs", "1xi32 1xi32", "<{saturate = true}>").run(np.int32([1]))


def test_an_attribute_of_another_dialect_changes_nothing():
    assert program("abs", "1xi32 1xi32", "{vendor.layer = 3}").run(np.int32([-1]))[0].tolist() == [1]


def test_text_cannot_ask_for_an_older_meaning():
    with pytest.raises((UnpredictableError, UnsupportedError)):
        program("logical_left_shift", "1xi8 1xi8 1xi8", "{up_to_31 = true}", release=22).run(*np.int8([[1], [20]]))


def test_an_export_does_not_show_an_older_meaning():
    old = program("pow", "1xf32 1xf32 1xf32", release=19)
    operands = np.float32([[-2], [2]])
    assert old.run(*operands)[0].tolist() == [4]
    with pytest.raises(UnpredictableError, match="base must not be negative"):
        tosaref.parse(text_of(portable(old.function)[0]), release=22).run(*operands)


@pytest.mark.parametrize("count", [1, 2**18])
@pytest.mark.parametrize("target", ["i32", "f32"])
def test_a_cast_of_an_unsigned_input_extends_with_zeros(target, count):
    cast = program("cast", f"{count}xi8 {count}x{target}", "<{input_unsigned = true}>")
    assert (cast.run(np.full(count, -1, np.int8))[0] == 255).all()


def test_input_unsigned_is_refused_where_it_has_no_meaning():
    with pytest.raises(IllegalError, match="integer input"):
        program("cast", "1xf32 1xi32", "<{input_unsigned = true}>").run(np.float32([1]))
    with pytest.raises(UnsupportedError, match="newer than this release"):
        program("cast", "1xi8 1xi32", "{input_unsigned = true}", release=22).run(np.int8([1]))


@pytest.mark.parametrize(("left", "right"), [((2, 3), (3, 200)), ((2, 2, 3), (1, 3, 200)), ((4, 1, 2, 3), (5, 3, 2))])
def test_matmul_broadcasts_only_after_release_22(left, right):
    rng, zero = np.random.default_rng(0), np.int8([0])
    a, b = (rng.integers(-128, 128, shape, np.int8) for shape in (left, right))
    wanted = a.astype(np.int32) @ b
    sizes = ["x".join(map(str, x.shape)) for x in (a, b, wanted)]
    types = "{}xi8 {}xi8 1xi8 1xi8 {}xi32".format(*sizes)
    assert np.array_equal(program("matmul", types, release=24).run(a, b, zero, zero)[0], wanted)
    for options in ({"release": 22}, {"release": 24, "strict": True}):
        with pytest.raises(IllegalError):
            program("matmul", types, **options).run(a, b, zero, zero)


def test_the_limits_of_a_clamp_have_its_element_type():
    with pytest.raises(IllegalError, match="must have type f16"):
        program("clamp", "1xf16 1xf16", "{min_val = 0.0 : f32, max_val = 1.0 : f32}").run(np.float16([1]))
