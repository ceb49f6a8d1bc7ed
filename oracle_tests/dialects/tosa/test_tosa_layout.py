"""Data layout, scatter, gather, shapes, control flow, variables and custom operators. Values are worked by hand."""

import subprocess

import numpy as np
import pytest
from tools import mlir_opt

import tosaref

X = np.array([[1, 2, 3], [4, 5, 6]], np.int32)


def function(arguments, body, result, head=""):
    return f"{head}\nfunc.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


def shape(name, *entries):
    n = len(entries)
    return (
        f"%{name} = tosa.const_shape {{values = dense<{list(entries)}> : tensor<{n}xindex>}} : () -> !tosa.shape<{n}>\n"
    )


def const(name, value, type_, key="values"):
    return f'%{name} = "tosa.const"() {{{key} = dense<{value}> : {type_}}} : () -> {type_}\n'


def on_x(body, result="tensor<?x?xi32>", head="", **options):
    text = function("%x: T", body, result, head).replace("T,", "tensor<2x3xi32>,").replace("T)", "tensor<2x3xi32>)")
    return tosaref.parse(text.replace("-> R", f"-> {result}"), **options)


def failure(program, *inputs):
    with pytest.raises(tosaref.Error) as caught:
        program.run(*inputs)
    return caught.value


PAD = const("c", 9, "tensor<1xi32>") + "%r = tosa.pad %x, %p, %c : (T, !tosa.shape<4>, tensor<1xi32>) -> R"
TILE = "%r = tosa.tile %x, %m : (T, !tosa.shape<2>) -> R"
OLD_PADDING = const("p", [[0, 0], [1, 0]], "tensor<2x2xi32>", "value")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%r = tosa.concat %x, %x {axis = 0 : i32} : (T, T) -> R", [[1, 2, 3], [4, 5, 6]] * 2),
        ("%r = tosa.reverse %x {axis = 1 : i32} : (T) -> R", [[3, 2, 1], [6, 5, 4]]),
        ("%r = tosa.transpose %x {perms = array<i32: 1, 0>} : (T) -> R", [[1, 4], [2, 5], [3, 6]]),
        (shape("p", 1, 0, 0, 1) + PAD, [[9, 9, 9, 9], [1, 2, 3, 9], [4, 5, 6, 9]]),
        (shape("m", 1, 2) + TILE, [[1, 2, 3] * 2, [4, 5, 6] * 2]),
        ('%r = "tosa.tile"(%x) {multiples = [1, 2]} : (T) -> R', [[1, 2, 3] * 2, [4, 5, 6] * 2]),
        (OLD_PADDING + '%r = "tosa.pad"(%x, %p) : (T, tensor<2x2xi32>) -> R', [[0, 1, 2, 3], [0, 4, 5, 6]]),
        (
            OLD_PADDING + '%r = "tosa.pad"(%x, %p) {quantization_info = #tosa.pad_quant<input_zp = -7>}'
            ": (T, tensor<2x2xi32>) -> R",
            [[-7, 1, 2, 3], [-7, 4, 5, 6]],
        ),
        (
            OLD_PADDING + const("c", 8, "tensor<i32>", "value") + "%q = tosa.add %p, %p : (tensor<2x2xi32>, "
            "tensor<2x2xi32>) -> tensor<2x2xi32>\n%r = tosa.pad %x, %q, %c : (T, tensor<2x2xi32>, tensor<i32>) -> R",
            [[8, 8, 1, 2, 3], [8, 8, 4, 5, 6]],
        ),
        (
            const("p", [1, 0], "tensor<2xi64>", "value") + "%r = tosa.transpose %x, %p : (T, tensor<2xi64>) -> R",
            [[1, 4], [2, 5], [3, 6]],
        ),
    ],
)
def test_elements_move_as_specified_in_every_spelling(body, expected):
    assert on_x(body).run(X)[0].tolist() == expected


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("%r = tosa.concat %x, %x {axis = 2 : i32} : (T, T) -> R", "axis 2"),
        ("%r = tosa.reverse %x {axis = -1 : i32} : (T) -> R", "axis -1"),
        ("%r = tosa.transpose %x {perms = array<i32: 1, 1>} : (T) -> R", "once"),
        (shape("p", 0, 0, -1, 1) + PAD, "at least 0"),
        (shape("m", 0, 2) + TILE, "at least 1"),
        ("%r = tosa.variable_read @v : tensor<?x?xi32>", "not declared"),
    ],
)
def test_verification_reports_a_broken_rule(body, words):
    [error] = on_x(body).verify()
    assert error.verdict == "source-error"
    assert words in error.message


VALUES, INDICES, UPDATES = "tensor<2x3x1xi32>", "tensor<2x2xi32>", "tensor<2x2x1xi32>"
GATHER = function(
    f"%v: {VALUES}, %i: {INDICES}", f"%r = tosa.gather %v, %i : ({VALUES}, {INDICES}) -> {UPDATES}", UPDATES
)
SCATTER = function(
    f"%v: {VALUES}, %i: {INDICES}, %u: {UPDATES}",
    f"%r = tosa.scatter %v, %i, %u : ({VALUES}, {INDICES}, {UPDATES}) -> {VALUES}",
    VALUES,
)
NEW = np.array([[[10], [20]], [[30], [40]]])


def test_gather_and_scatter_index_each_batch_by_itself():
    indices = np.array([[2, 0], [1, 2]])
    assert tosaref.parse(GATHER).run(X[..., None], indices)[0][..., 0].tolist() == [[3, 1], [5, 6]]
    assert tosaref.parse(SCATTER).run(X[..., None], indices, NEW)[0][..., 0].tolist() == [[20, 2, 10], [4, 30, 40]]


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_is_unpredictable(index):
    error = failure(tosaref.parse(GATHER), X[..., None], np.array([[0, 0], [index, 0]]))
    assert error.verdict == "source-unpredictable"
    assert "[1, 0]" in error.message


def test_scatter_must_not_write_twice():
    inputs = X[..., None], np.array([[0, 1], [2, 2]]), NEW
    assert "[1, 1]" in failure(tosaref.parse(SCATTER), *inputs).message
    assert tosaref.parse(SCATTER, allow_unpredictable=True).run(*inputs)[0][1, :, 0].tolist() == [4, 5, 40]


def on_shapes(name, *operands):
    names = "ab"[: len(operands)]
    body = "".join(shape(n, *entries) for n, entries in zip(names, operands))
    types = ", ".join(["!tosa.shape<2>"] * len(names))
    body += f"%r = tosa.{name}_shape {', '.join('%' + n for n in names)} : ({types}) -> !tosa.shape<2>"
    return tosaref.parse(function("", body, "!tosa.shape<2>"))


@pytest.mark.parametrize(
    ("name", "expected"),
    {"add": [9, 12], "sub": [5, 4], "mul": [14, 32], "div_floor": [3, 2], "div_ceil": [4, 2], "mod": [1, 0]}.items(),
)
def test_shape_arithmetic(name, expected):
    assert on_shapes(name, (7, 8), (2, 4)).run()[0].tolist() == expected


@pytest.mark.parametrize(("name", "expected"), {"exp2": [128, 256], "log2_floor": [2, 3], "log2_ceil": [3, 3]}.items())
def test_shape_powers_and_logarithms(name, expected):
    assert on_shapes(name, (7, 8)).run()[0].tolist() == expected


@pytest.mark.parametrize(("name", "right"), [("mod", (0, 1)), ("mul", (2**62, 1))])
def test_shape_division_by_zero_and_overflow_are_unpredictable(name, right):
    assert failure(on_shapes(name, (7, 8), right)).verdict == "source-unpredictable"


def test_a_shape_computed_at_run_time_reshapes_and_is_asserted():
    body = const("one", 1, "tensor<1xi32>") + """
        %a = tosa.dim %x {axis = 0 : i32} : (T) -> !tosa.shape<1>
        %b = tosa.dim %x {axis = 1 : i32} : (T) -> !tosa.shape<1>
        %s = tosa.concat_shape %b, %a : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<2>
        %t = tosa.slice_shape %s, %one, %one : (!tosa.shape<2>, tensor<1xi32>, tensor<1xi32>) -> !tosa.shape<1>
        tosa.assert_equal_shape %t, %a {allow_broadcast = false} : (!tosa.shape<1>, !tosa.shape<1>) -> ()
        %r = tosa.reshape %x, %s : (T, !tosa.shape<2>) -> R"""  # fmt: skip
    assert on_x(body).run(X)[0].tolist() == [[1, 2], [3, 4], [5, 6]]
    assert failure(on_x(body.replace("%t, %a", "%t, %b")), X).verdict == "source-error"


CHOICE = """func.func @main(%c: tensor<i1>, %x: tensor<i32>) -> tensor<i32> {
  %r = "tosa.cond_if"(%c, %x) ({
  ^bb0(%a: tensor<i32>):
    %s = "tosa.add"(%a, %a) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tosa.yield"(%s) : (tensor<i32>) -> ()
  }, {
  ^bb0(%a: tensor<i32>):
    "tosa.yield"(%a) : (tensor<i32>) -> ()
  }) : (tensor<i1>, tensor<i32>) -> tensor<i32>
  return %r : tensor<i32>
}"""
DOUBLING = """func.func @main(%x: tensor<i32>, %end: tensor<i32>) -> tensor<i32> {
  %r = tosa.while_loop (%a = %x) : (tensor<i32>) -> tensor<i32> {
    %c = arith.cmpi slt, %a, %end : tensor<i32>
    tosa.yield %c : tensor<i1>
  } do {
  ^bb0(%a: tensor<i32>):
    %s = tosa.add %a, %a : (tensor<i32>, tensor<i32>) -> tensor<i32>
    tosa.yield %s : tensor<i32>
  }
  return %r : tensor<i32>
}"""


@pytest.mark.parametrize("release", [15, 22])
def test_cond_if_runs_one_branch(release):
    text = subprocess.run([mlir_opt(release)], input=CHOICE, text=True, capture_output=True, check=True).stdout
    assert tosaref.parse(text).run(np.array(True), np.array(3)) == [6]
    assert tosaref.parse(text).run(np.array(False), np.array(2**30)) == [2**30]


def test_a_branch_must_take_the_inputs():
    [error] = tosaref.parse(
        CHOICE.replace("^bb0(%a: tensor<i32>)", "^bb0(%a: tensor<i32>, %b: tensor<i32>)", 1)
    ).verify()
    assert "then graph" in error.message


def test_while_loop_tests_before_each_iteration():
    assert tosaref.parse(DOUBLING).run(np.array(3), np.array(20)) == [24]
    assert tosaref.parse(DOUBLING).run(np.array(3), np.array(3)) == [3]


def test_a_loop_that_never_ends_is_stopped():
    program = tosaref.parse(DOUBLING, limits=tosaref.Limits(loop_steps=10_000))
    assert failure(program, np.array(0), np.array(1)).verdict == "inconclusive"


@pytest.mark.parametrize("release", [19, 22])
@pytest.mark.parametrize("flags", [[], ["--mlir-print-op-generic"]])
def test_each_run_starts_from_the_initial_value_of_a_variable(release, flags):
    body = """%a = tosa.variable_read @v : tensor<i32>
        %b = tosa.add %a, %x : (tensor<i32>, tensor<i32>) -> tensor<i32>
        tosa.variable_write @v, %b : tensor<i32>
        %r = tosa.variable_read @v : tensor<i32>""".replace("variable_", "variable." if release < 21 else "variable_")
    text = function("%x: tensor<i32>", body, "tensor<i32>", "tosa.variable @v = dense<5> : tensor<i32>")
    text = subprocess.run([mlir_opt(release), *flags], input=text, text=True, capture_output=True, check=True).stdout
    program = tosaref.parse(text)
    assert program.run(np.array(2)) == program.run(np.array(2)) == [7]


def test_reading_a_variable_that_was_never_written_is_unpredictable():
    program = on_x("%r = tosa.variable_read @v : tensor<2xf32>", "tensor<2xf32>", "tosa.variable @v : tensor<2xf32>")
    assert failure(program, X).verdict == "source-unpredictable"


def custom(name):
    attributes = f'domain_name = "tests", operator_name = "{name}", implementation_attrs = "10"'
    return on_x(f"%r = tosa.custom %x {{{attributes}}} : (T) -> R", "tensor<2x3xi32>")


def test_a_custom_operator_is_unsupported_until_it_is_registered():
    assert failure(custom("scale"), X).verdict == "unsupported"
    tosaref.register_custom("tests", "scale", lambda x, implementation_attrs: x * int(implementation_attrs))
    assert custom("scale").run(X)[0].tolist() == [[10, 20, 30], [40, 50, 60]]


@pytest.mark.parametrize("wrong", [lambda x: x.T, lambda x: x / 2, lambda x: (x, x), lambda x: None])
def test_the_results_of_a_custom_function_are_held_to_the_declared_types(wrong):
    tosaref.register_custom("tests", "wrong", wrong)
    assert failure(custom("wrong"), X).verdict == "usage"
