"""The expected verdicts come from the "Precision Requirements" of each operator in the specification."""

import numpy as np
import pytest
from command import reported, written
from hypothesis import given, settings
from hypothesis import strategies as st

import tosaref
from tosaref.accuracy.enclosure import Enclosure
from tosaref.compare.device_outputs import check_outputs
from tosaref.strategies import inputs, programs


def chain(type_, *names, arguments=1):
    """Each operator takes the previous result, and a binary one the last argument too."""
    lines, last = [], "%a0"
    for number, name in enumerate(names):
        operands = [last, f"%a{arguments - 1}"] if name in ("add", "sub", "pow") else [last]
        last = f"%{number}"
        lines.append(f"{last} = tosa.{name} {', '.join(operands)} : ({', '.join([type_] * len(operands))}) -> {type_}")
    parameters = ", ".join(f"%a{n}: {type_}" for n in range(arguments))
    return f"func.func @main({parameters}) -> {type_} {{\n" + "\n".join(lines) + f"\nreturn {last} : {type_}\n}}"


def verdict(text, given, actual, **options):
    function = tosaref.parse(text, **options).function
    return check_outputs(function, function.inputs(given), [np.asarray(actual)]).verdict


def stepped(value, ulps):
    return (np.float32([value]).view(np.int32) + ulps).view(np.float32)


@pytest.mark.parametrize(
    ("name", "x", "exact", "last_permitted"),
    [
        ("abs", -1.5, 1.5, 0),
        ("add", 0.75, 1.5, 0),
        ("reciprocal", 0.25, 4, 1),
        ("rsqrt", 0.25, 2, 2),
        ("exp", 2.0**-100, 1, 3),
        ("erf", 10, 1, 5),
        ("sigmoid", 2.0**-100, 0.5, 2),
    ],
)
@pytest.mark.quick
def test_an_operator_may_be_off_by_its_bound_and_no_more(name, x, exact, last_permitted):
    text = chain("tensor<1xf32>", name)
    assert verdict(text, [[x]], stepped(exact, last_permitted)) == "ok"
    assert verdict(text, [[x]], stepped(exact, last_permitted + 1)) == "mismatch"


@pytest.mark.parametrize(
    ("name", "x", "actual", "expected"),
    [
        ("exp", -np.inf, 1e-30, "mismatch"),
        ("log", -1, 0, "mismatch"),
        ("log", 0, -3e38, "mismatch"),
        ("reciprocal", -0.0, np.inf, "mismatch"),
        ("abs", np.nan, np.nan, "ok"),
        ("abs", 2.0**-140, 0, "ok"),
        ("ceil", 2.0**-140, 0, "ok"),
        ("ceil", 2.0**-126, 0, "mismatch"),
    ],
)
def test_special_values_and_subnormals(name, x, actual, expected):
    assert verdict(chain("tensor<1xf32>", name), [[x]], np.float32([actual])) == expected


def test_an_intermediate_result_may_keep_a_higher_precision():
    text = chain("tensor<1xf16>", "add", "sub", arguments=2)
    assert verdict(text, [[1], [2048]], np.float16([1])) == "ok"
    assert verdict(text, [[1], [2048]], np.float16([8])) == "mismatch"


def test_a_sum_may_be_taken_in_any_order():
    text = """func.func @main(%x: tensor<3xf16>) -> tensor<1xf16> {
      %0 = tosa.reduce_sum %x {axis = 0 : i32} : (tensor<3xf16>) -> tensor<1xf16>
      return %0 : tensor<1xf16>
    }"""
    verdicts = [verdict(text, [[2048, 1, 1]], np.float16([total])) for total in (2042, 2044, 2048, 2056, 2058)]
    assert verdicts == ["mismatch", "ok", "ok", "ok", "mismatch"]


def test_only_the_old_versions_let_a_tie_go_either_way():
    text = """func.func @main(%x: tensor<2xf32>) -> tensor<2xi8> {
      %0 = "tosa.cast"(%x) : (tensor<2xf32>) -> tensor<2xi8>
      return %0 : tensor<2xi8>
    }"""
    assert verdict(text, [[2.5, 2.25]], np.int8([3, 2]), release=16) == "ok"
    assert verdict(text, [[2.5, 2.25]], np.int8([3, 3]), release=16) == "mismatch"
    assert verdict(text, [[2.5, 2.25]], np.int8([3, 2]), release=22) == "mismatch"


def test_a_range_that_has_grown_meaningless_gives_way_to_the_spread():
    text = chain("tensor<1xf32>", *["add", "sin"] * 12)
    [expected] = tosaref.parse(text).run([0.125])
    assert verdict(text, [[0.125]], expected) == "ok"
    assert verdict(text, [[0.125]], stepped(expected[0], 100)) == "ok"
    assert verdict(text, [[0.125]], expected * np.float32(0.9)) == "mismatch"


@pytest.mark.quick
def test_check_names_the_worst_element_and_its_bound(tmp_path):
    [program] = written(tmp_path, program=chain("tensor<3xf32>", "reciprocal"))
    np.save(tmp_path / "x.npy", np.float32([1, 1, 1]))
    np.save(tmp_path / "y.npy", np.concatenate([stepped(1, 4), stepped(1, 0), stepped(1, 8)]))
    arguments = ("check", program, "-i", tmp_path / "x.npy", "--actual", tmp_path / "y.npy")
    status, report = reported(*arguments)
    [output] = report["outputs"]
    assert (status, output["wrong"], output["worst"]["index"], output["worst"]["error"]) == (1, 2, [2], 2**-20)
    assert 2**-23 <= output["worst"]["bound"] < 2**-22
    assert reported(*arguments, "--rtol", 1e-5)[0] == 0


@settings(max_examples=300)
@given(st.data())
def test_the_enclosure_holds_the_reference_result(data):
    program = tosaref.parse(str(data.draw(programs(types=["f16", "bf16", "f32", "i1", "i32"]))))
    values = program.function.inputs(data.draw(inputs(program)))
    try:
        outputs, ranges = program.run(*values), Enclosure(program.function).run(values)
    except tosaref.Error as error:
        assert error.verdict in ("source-unpredictable", "source-error", "inconclusive")
        return
    for output, permitted, type_ in zip(outputs, ranges, program.function.output_types):
        assert permitted.accepts(output, type_).all()


@pytest.mark.parametrize(
    ("x", "actual", "expected"),
    [
        ([np.inf, np.inf], [np.inf, np.nan], "ok"),
        ([np.inf, np.inf], [np.inf, np.inf], "mismatch"),
        ([np.nan, 1], [np.inf, np.nan], "mismatch"),
    ],
)
def test_an_fft_must_give_nan_for_a_nan_and_for_opposite_infinities(x, actual, expected):
    text = """func.func @main(%x: tensor<1x1x2xf32>) -> tensor<1x1x2xf32> {
      %re, %im = tosa.rfft2d %x : (tensor<1x1x2xf32>) -> (tensor<1x1x2xf32>, tensor<1x1x2xf32>)
      return %re : tensor<1x1x2xf32>
    }"""
    assert verdict(text, [np.float32([[x]])], np.float32([[actual]])) == expected


@pytest.mark.parametrize("spec", ["1.0", "1.1"])
@pytest.mark.parametrize(("element", "earliest"), [("bf16", 511), ("f16", 513), ("f32", 513)])
def test_a_nearest_pixel_may_be_the_pseudocodes_or_the_references(element, earliest, spec):
    """In f64, 513/1025 is the first distance of a half or more. In bf16, 511 is 512 and 1025 is 1024."""
    given, result = f"tensor<1x2x1x1x{element}>", f"tensor<1x1026x1x1x{element}>"
    text = f"""func.func @main(%x: {given}) -> {result} {{
  %s = tosa.const_shape {{values = dense<[1025, 1, 1, 1]> : tensor<4xindex>}} : () -> !tosa.shape<4>
  %z = tosa.const_shape {{values = dense<0> : tensor<2xindex>}} : () -> !tosa.shape<2>
  %0 = tosa.resize %x, %s, %z, %z {{mode = NEAREST_NEIGHBOR}}
    : ({given}, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> {result}
  return %0 : {result}
}}"""
    x = np.float32([0, 1]).reshape(1, 2, 1, 1)
    (reference,) = tosaref.parse(text).run(x)

    def switching_at(first):
        actual = (np.arange(1026) >= first).astype(reference.dtype).reshape(reference.shape)
        return verdict(text, [x], actual, spec=spec)

    assert [switching_at(n) for n in (earliest - 1, earliest, 513, 514)] == ["mismatch", "ok", "ok", "mismatch"]
