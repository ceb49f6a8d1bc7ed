"""Generated programs give the same results in tosaref and in Arm's reference model."""

import math
import re
from collections import Counter
from zlib import crc32

import ml_dtypes
import numpy as np
import pytest
from arm import Model, RefusedError
from tools import mlir_opt

import tosaref
from tosaref.compare.device_outputs import check_outputs
from tosaref.generate import values
from tosaref.generate.inputs import Inputs
from tosaref.generate.programs import RandomChoices, Recipe, spelled
from tosaref.generate.programs.families import FAMILIES
from tosaref.generate.programs.graphs import Tensor
from tosaref.ir import FloatType, UnpredictableError

OPERATORS = [name for name, _ in Recipe(22, strict=True).rows]
STYLES = (values.realistic, values.positive, values.small, values.edges, values.uniform)
TRANSFORMS = {"tosa.fft2d", "tosa.rfft2d"}
SUMS = {*TRANSFORMS, *(name for name in OPERATORS if re.search("conv|matmul|avg|sum|product|resize|while", name))}
"""Their results depend on the precision of intermediate values, most of all where those overflow."""
MODERATE = 16
PROGRAMS_FOR_EACH_TYPE = 4


@pytest.fixture(scope="module")
def arm():
    mlir_opt(22)
    model = Model()
    yield model
    model.close()


def largest_float(graph, inputs):
    constants = [x.contents for node in graph.nodes for x in node.operands if isinstance(x, Tensor)]
    floats = [x for x in (*constants, *inputs) if x is not None and x.dtype.kind not in "bi"]
    return np.max([0, *(np.abs(x.astype(np.float64)).max() for x in floats)])


def assert_same_results(arm, graph, seed):
    """Counts the input sets that were compared, and those that were left out."""
    text, names = spelled(graph, 22), {node.name for node in graph.nodes}
    program = tosaref.parse(text, strict=True)
    serialized, stream, counts = arm.serialized(text), Inputs(program.function, seed), Counter()
    for number, style in enumerate(STYLES if stream.sources else STYLES[:1]):
        inputs = stream.in_style(style, number)
        largest = largest_float(graph, inputs)
        try:
            ours = program.run(*inputs)
        except UnpredictableError:
            ours = None
        # The model's transforms of infinities break the accuracy rule; a test below shows it.
        if ours is None or (names & TRANSFORMS and not np.isfinite(largest)):
            counts["left out"] += 1
            continue
        try:
            theirs = arm.run(serialized, inputs, like=ours, odd_widths=bool(re.search(r"i48?>", text)))
            report = check_outputs(program.function, inputs, theirs)
            assert report.verdict == "ok", str(report)
            if "INEXACT_ROUND" not in text and (largest <= MODERATE or not names & SUMS):
                assert_close(ours, theirs, power="tosa.pow" in names)
        except (AssertionError, RefusedError) as error:
            error.add_note(f"{text}\ninputs: {inputs}")
            raise
        counts["compared"] += 1
    return counts


def assert_close(ours, theirs, power=False):
    """Without tosaref's accuracy rules: integers are equal. Sums cancel, so the largest float sets the scale."""
    for actual, expected in zip(ours, theirs, strict=True):
        if actual.dtype.kind in "bi":
            np.testing.assert_array_equal(actual, expected)
            continue
        info, wide = ml_dtypes.finfo(actual.dtype), expected.astype(np.float64)
        scale = np.abs(wide[np.isfinite(wide)]).max(initial=1)
        ulps = 2 if actual.itemsize == 1 else 16
        # POW may be computed as exp(y * log(x)), and the specification allows it 2 * |y * log(x)| further ULP.
        ulps += 2 * np.log(scale) * power
        np.testing.assert_allclose(actual.astype(np.float64), wide, rtol=0, atol=ulps * float(info.eps) * scale)


def programs_of(name):
    for element in FAMILIES[name].elements:
        recipe = Recipe(22, [name], [str(element)], strict=True)
        for number in range(PROGRAMS_FOR_EACH_TYPE):
            seed = crc32(f"{name} {element} {number}".encode())
            yield recipe.graph(RandomChoices(seed), most_operations=1), seed


def assert_mostly_compared(arm, programs):
    counts = sum((assert_same_results(arm, graph, seed) for graph, seed in programs), Counter())
    assert counts["compared"] > counts["left out"], counts


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_agrees_with_arms_model_in_each_of_its_types(arm, name):
    assert_mostly_compared(arm, programs_of(name))


def is_exact(graph):
    floats = any(isinstance(result.element, FloatType) for node in graph.nodes for result in node.results)
    return not floats and "INEXACT_ROUND" not in spelled(graph, 22)


def test_chains_of_integer_operators_agree_with_arms_model(arm):
    recipe = Recipe(22, types=["i1", "i8", "i16", "i32"], strict=True)
    graphs = ((recipe.graph(RandomChoices(seed)), seed) for seed in range(500))
    assert_mostly_compared(arm, [(graph, seed) for graph, seed in graphs if len(graph.nodes) > 1 and is_exact(graph)])


def single(name, operands, result, attributes=""):
    """A program of one operation. An operand is a type, for an argument, or a constant's value and type."""
    types = [f"tensor<{x if isinstance(x, str) else x[1]}>" for x in operands]
    results = ", ".join(f"tensor<{type_}>" for type_ in result.split())
    arguments = ", ".join(f"%x{n}: {types[n]}" for n, x in enumerate(operands) if isinstance(x, str))
    constants = "".join(
        f'%x{n} = "tosa.const"() {{values = dense<{x[0]}> : {types[n]}}} : () -> {types[n]}\n'
        for n, x in enumerate(operands)
        if not isinstance(x, str)
    )
    uses = ", ".join(f"%x{n}" for n in range(len(operands)))
    made = ", ".join(f"%y{n}" for n in range(len(result.split())))
    return f"""func.func @main({arguments}) -> ({results}) {{
    {constants}{made} = "tosa.{name}"({uses}) {{{attributes}}} : ({", ".join(types)}) -> ({results})
    return {made} : {results}
    }}"""


ZERO = (0, "1xi8")
WINDOW = "pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>"
CONVOLUTION = f"{WINDOW}, dilation = array<i64: 1, 1>"
INEXACT = (
    "scale32 = true, per_channel = false, input_unsigned = false, output_unsigned = false, "
    "rounding_mode = #tosa.rounding_mode<INEXACT_ROUND>"
)
MISSED_REQUIRES = {
    "bias overflow": (
        single(
            "conv2d",
            ["1x1x1x1xi8", (1, "1x1x1x1xi8"), (2**31 - 1, "1xi32"), ZERO, ZERO],
            "1x1x1x1xi32",
            f"{CONVOLUTION}, acc_type = i32",
        ),
        np.full((1, 1, 1, 1), 1, np.int8),
    ),
    "matmul overflow": (
        single("matmul", ["1x1x40000xi8", (127, "1x40000x1xi8"), (-128, "1xi8"), (-128, "1xi8")], "1x1x1xi32"),
        np.full((1, 1, 40000), 127, np.int8),
    ),
    "shifted i16 product": (single("mul", [(4, "1xi16"), (4, "1xi16"), "1xi8"], "1xi32"), np.full(1, 1, np.int8)),
    "value beyond an inexact scale's range": (
        single("rescale", ["1xi8", (2**30, "1xi32"), (2, "1xi8"), ZERO, ZERO], "1xi8", INEXACT),
        np.full(1, 2, np.int8),
    ),
    "NaN to an integer": (single("cast", ["1xf32"], "1xi32"), np.full(1, np.nan, np.float32)),
}


@pytest.mark.parametrize(("text", "x"), MISSED_REQUIRES.values(), ids=MISSED_REQUIRES)
def test_tosaref_finds_a_failed_require_that_the_model_misses(arm, text, x):
    assert arm.through_binding(arm.serialized(text), [x])
    with pytest.raises(UnpredictableError):
        tosaref.parse(text).run(x)


def test_division_by_zero_kills_the_model_and_it_starts_again(arm):
    text = single("intdiv", [(7, "1xi32"), "1xi32"], "1xi32")
    with pytest.raises(UnpredictableError):
        tosaref.parse(text).run(np.full(1, 0, np.int32))
    with pytest.raises(RefusedError, match="died"):
        arm.through_binding(arm.serialized(text), [np.full(1, 0, np.int32)])
    assert arm.through_binding(arm.serialized(text), [np.full(1, 2, np.int32)]) == [3]


def test_the_models_transform_of_an_infinity_differs_by_the_sign_of_its_sine_of_pi(arm):
    text = single("fft2d", ["1x1x2xf32", "1x1x2xf32"], "1x1x2xf32 1x1x2xf32", "inverse = false")
    program, x = tosaref.parse(text), np.array([[[0, np.inf]]], np.float32)
    ours = program.run(x, x)
    theirs = arm.run(arm.serialized(text), [x, x], like=ours)
    assert math.isnan(math.inf * math.cos(math.pi) + math.inf * math.sin(math.pi)) and np.isnan(ours[0][0, 0, 1])
    assert theirs[0][0, 0, 1] == -np.inf
    assert check_outputs(program.function, [x, x], theirs).verdict == "ok"


PERMITTED_DIFFERENCES = {
    "inexact tie": (
        single("rescale", ["1xi8", (2**30, "1xi32"), (31, "1xi8"), ZERO, ZERO], "1xi8", INEXACT),
        np.int8([5]),
        3,
        2,
    ),
    "rounded sum": (
        single("reduce_sum", ["3xf32"], "1xf32", "axis = 0 : i32"),
        np.float32([2**24, 1, 1]),
        2**24 + 2,
        2**24,
    ),
    "overflowing mean": (
        single(
            "avg_pool2d",
            ["1x1x2x1xf16", *[(0.0, "1xf16")] * 2],
            "1x1x1x1xf16",
            f"{WINDOW}, kernel = array<i64: 1, 2>, acc_type = f16",
        ),
        np.full((1, 1, 2, 1), 60000, np.float16),
        60000,
        np.inf,
    ),
}


@pytest.mark.parametrize(("text", "x", "exact", "models"), PERMITTED_DIFFERENCES.values(), ids=PERMITTED_DIFFERENCES)
def test_where_the_specification_leaves_room_the_models_other_result_is_accepted(arm, text, x, exact, models):
    program = tosaref.parse(text)
    ours = program.run(x)
    theirs = arm.run(arm.serialized(text), [x], like=ours)
    assert (ours[0].item(), theirs[0].item()) == (exact, models)
    assert check_outputs(program.function, [x], theirs).verdict == "ok"


def test_an_infinite_mean_is_wrong_where_the_accumulator_holds_the_sum():
    text, x, _, _ = PERMITTED_DIFFERENCES["overflowing mean"]
    program = tosaref.parse(text.replace("acc_type = f16", "acc_type = f32"))
    assert check_outputs(program.function, [x], [np.full((1, 1, 1, 1), np.inf, np.float16)]).verdict == "mismatch"


def test_the_models_tools_zero_an_i4_constant_that_holds_minus_8(arm):
    text = single("identity", [([3, 3, -8, 3], "4xi4")], "4xi4")
    assert tosaref.parse(text).run()[0].tolist() == [3, 3, -8, 3]
    assert arm.through_files(arm.serialized(text), [], 1)[0].tolist() == [0, 0, 0, 0]
