"""One property, over generated programs and real compilers, holds for right lowerings and finds the founding bugs."""

import re
import subprocess
import sys
from collections import Counter
from functools import cache
from itertools import islice, pairwise
from math import prod

import pytest
from agreement import Disagreement, assert_agreement
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from tools import mlir_opt, tool

import tosaref
from tosaref.compilers import Compiler, CompilerError
from tosaref.generate.inputs import Inputs
from tosaref.generate.programs import EvenChoices, RandomChoices, Recipe, spelled
from tosaref.generate.programs.families import FAMILIES
from tosaref.ir import Error, Source, UsageError, shape_of
from tosaref.strategies import inputs, programs
from tosaref.workflows.fuzz import pipelines

LOWER = None
FOLD = "func.func(canonicalize)"
INTEGERS = ["i1", "i8", "i16", "i32"]
FOUNDING = ["select", "mul", "table", "reshape"]
FLOAT_ZERO = re.compile(r"dense<-?0\.0e")
SCHEDULE = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    %v = transform.structured.vectorize_children_and_apply_patterns %f : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
"""


@pytest.fixture(scope="module")
def vectorize(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectorize") / "schedule.mlir"
    path.write_text(SCHEDULE)
    return f"transform-preload-library{{transform-library-paths={path}}},transform-interpreter"


@cache
def compiler(release):
    return Compiler(mlir_opt(release))


@cache
def compiled(release, pipeline, text):
    """The output or the failure. Shrinking asks for the same program many times."""
    try:
        return compiler(release).compile(Source("<generated>", text), compiler(release).passes(pipeline))
    except CompilerError as error:
        return error


def check(release, pipeline, examples=50, mutate=None, only=lambda before: True, **narrowed):
    """Raises the smallest `Disagreement`, or returns the outputs that were compared."""
    compiler(release)
    compared = []

    def is_within_reach(program):
        """Every release has further faults with dynamic sizes, and in lowering quantized or unsigned types."""
        return not re.search(r"\?" if pipeline else r"\?|!quant|ui8", program.source.text)

    @settings(max_examples=examples, phases=[Phase.generate, Phase.shrink], report_multiple_bugs=False)
    @given(programs(release=release, **narrowed).filter(is_within_reach).filter(only), st.data())
    def compiling_keeps_the_meaning(before, data):
        output = compiled(release, pipeline, before.source.text)
        if isinstance(output, CompilerError):
            assume(output.verdict != "declined")
            raise Disagreement(output.verdict, output.message, before)
        after = tosaref.parse(mutate(before.source.text, output) if mutate else output, release=release)
        assert_agreement(before, after, data.draw(inputs(before)))
        compared.append(output)

    compiling_keeps_the_meaning()
    assert len(compared) >= examples
    return compared


def smallest_failure(release, pipeline, **options):
    with pytest.raises(Disagreement) as caught:
        check(release, pipeline, examples=2000, **options)
    return caught.value


def assert_small(failure, name, elements):
    """It has one operation besides constants, and no tensor of data with more elements than this."""
    *others, op, _ = failure.before.function.op.body.operations
    assert op.name == name, failure
    assert {other.name for other in others} <= {"tosa.const", "tosa.const_shape", "tensor.empty"}, failure
    assert prod(shape_of(op.results[0].type)) <= elements, failure


def shifts_only_rank_1_at_run_time(program):
    function = program.function.op
    products = [op for op in function.walk() if op.name == "tosa.mul" and op.operands[2] in function.body.arguments]
    return all(len(shape_of(op.results[0].type)) == 1 for op in products)


def widens_only_products_of_an_argument(program):
    function = program.function.op
    products = [op for op in function.walk() if op.name == "tosa.mul"]
    widening = [op for op in products if op.operands[0].type.element != op.results[0].type.element]
    return all(any(x in function.body.arguments for x in op.operands[:2]) for op in widening)


def folds_without_fault_on_release_22(program):
    """It crashes on folding a reshape of a constant that has a size of -1."""
    inferred = re.search(r"const_shape.*-1", program.source.text) and '"tosa.const"' in program.source.text
    return widens_only_products_of_an_argument(program) and not inferred


def avoids_the_faults_of_release_22(program):
    """Each has an expected failure below. The lowering folds too, so it also turns float x * 0 into 0."""
    text = program.source.text
    by_zero = "tosa.mul" in text and FLOAT_ZERO.search(text)
    return shifts_only_rank_1_at_run_time(program) and folds_without_fault_on_release_22(program) and not by_zero


@pytest.mark.parametrize("ops", [["select"], ["mul"], ["table"], ["reshape"], FOUNDING], ids=str)
def test_release_22_lowers_to_the_same_results(ops):
    outputs = check(22, LOWER, ops=ops, only=avoids_the_faults_of_release_22)
    assert not any(re.search(r"tosa\.(select|mul|table|reshape)", output) for output in outputs)


def test_release_22_folds_integers_to_the_same_results():
    check(22, FOLD, examples=70, ops=FOUNDING, types=[*INTEGERS, "quantized"], only=folds_without_fault_on_release_22)


def test_release_22_vectorizes_to_the_same_results(vectorize):
    outputs = check(22, vectorize, examples=70, ops=["linalg.generic"])
    assert any("vector.broadcast" in output for output in outputs)


def lowers_ranks_only_to_0(program):
    ops = [op for op in program.function.op.walk() if op.name == "tosa.select"]
    return all(len(shape_of(x.type)) in (0, len(shape_of(op.results[0].type))) for op in ops for x in op.operands)


@pytest.mark.parametrize(
    ("release", "pipeline", "op"), [(14, LOWER, "table"), (16, LOWER, "select"), (19, FOLD, "reshape")]
)
def test_a_release_that_fixed_a_founding_bug_gives_the_same_results(release, pipeline, op):
    # Release 16 has another fault: it gives invalid IR for some operands of a lower rank above 0.
    check(release, pipeline, examples=30, ops=[op], only=lowers_ranks_only_to_0)


def test_the_missing_table_offset_is_found_on_release_13():
    failure = smallest_failure(13, LOWER, ops=["table"])
    assert failure.kind in ("values", "undefined-behavior"), failure
    assert failure.before.function.output_types[0].element.width == 8
    assert_small(failure, "tosa.table", 1)


def test_the_select_map_of_the_wrong_rank_is_found_on_release_15():
    failure = smallest_failure(15, LOWER, ops=["select"])
    assert failure.kind == "invalid-ir" and "indexing_map" in failure.detail, failure
    assert_small(failure, "tosa.select", 2)


def test_the_crash_on_reshaping_a_quantized_constant_is_found_on_release_16():
    failure = smallest_failure(16, FOLD, ops=["reshape"])
    assert failure.kind == "compiler-crash", failure
    assert re.search(r"tosa\.const.*!quant\.uniform", failure.before.source.text), failure
    assert_small(failure, "tosa.reshape", 2)


def keep_the_shape_of_the_zero(source, output):
    """Where x * 0 was folded, the constant gets the zero's own attribute."""
    zero = r"dense<0> : tensor<(?:\d+x)*i32>"
    found = re.search(zero, source)
    return re.sub(zero, found[0], output) if found and "tosa.mul" not in output else output


def test_a_zero_folded_with_its_unbroadcast_shape_is_found():
    failure = smallest_failure(22, FOLD, ops=["mul"], types=["i32"], mutate=keep_the_shape_of_the_zero)
    assert failure.kind == "invalid-ir" and "tosa.const" in failure.detail, failure
    assert_small(failure, "tosa.mul", 2)


def broadcast_to_the_last_operand(source, output):
    """An operation whose last operand was broadcast is done in that operand's own shape."""
    for wide, narrow, small, large in re.findall(r"(%\w+) = vector.broadcast (%\w+) : (vector\S+) to (\S+)", output):
        output = re.sub(
            rf"%(\w+) = (arith\.\w+) (%\w+), {wide} : {large}",
            rf"%first\1 = vector.broadcast \3 : {large} to {small}\n"
            rf"%narrow\1 = \2 %first\1, {narrow} : {small}\n"
            rf"%\1 = vector.broadcast %narrow\1 : {small} to {large}",
            output,
        )
    return output


def test_a_broadcast_to_the_wrong_vector_shape_is_found(vectorize):
    failure = smallest_failure(22, vectorize, ops=["linalg.generic"], mutate=broadcast_to_the_last_operand)
    assert failure.kind == "invalid-ir" and "vector.broadcast" in failure.detail, failure
    # The broadcast and its use may stand in one operation or in two, and shrinking cannot merge two.
    body = [op for op in failure.before.function.op.body.operations[:-1] if op.name != "tensor.empty"]
    assert [op.name for op in body] in (["linalg.generic"], ["linalg.generic"] * 2), failure
    assert all(prod(shape_of(op.results[0].type)) <= 4 for op in body), failure


@pytest.mark.xfail(raises=Disagreement, reason="release 22 folds float x * 0 to 0, also for NaN and infinity")
def test_release_22_folds_float_products_to_the_same_results():
    failure = smallest_failure(22, FOLD, ops=["mul"], types=["f32"])
    assert failure.kind == "values" and FLOAT_ZERO.search(failure.before.source.text), failure
    assert_small(failure, "tosa.mul", 2)
    raise failure


@pytest.mark.xfail(
    raises=Disagreement, reason="release 22 cannot lower a mul with a run-time shift unless its rank is 1"
)
def test_release_22_lowers_every_integer_product():
    failure = smallest_failure(22, LOWER, ops=["mul"], types=["i32"])
    assert failure.kind in ("compiler-crash", "invalid-ir") and not shifts_only_rank_1_at_run_time(failure.before), (
        failure
    )
    assert_small(failure, "tosa.mul", 1)
    raise failure


WIDENING = """
func.func @main() -> tensor<i32> {
  %x = "tosa.const"() {values = dense<-128> : tensor<i8>} : () -> tensor<i8>
  %shift = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %0 = "tosa.mul"(%x, %x, %shift) : (tensor<i8>, tensor<i8>, tensor<1xi8>) -> tensor<i32>
  return %0 : tensor<i32>
}
"""


@pytest.mark.xfail(raises=Disagreement, reason="release 22 folds -128 * -128, from i8 to i32, to 0")
def test_release_22_folds_a_widening_product_of_constants():
    assert_agreement(tosaref.parse(WIDENING), tosaref.parse(compiled(22, FOLD, WIDENING)), [])


@pytest.mark.parametrize("release", [13, 14, 15, 16, 19, 22])
def test_seeded_programs_are_legal_to_the_release_and_to_tosaref(release):
    recipe = Recipe(release, FAMILIES)
    graphs = [recipe.graph(RandomChoices(seed)) for seed in range(200)]
    graphs += [recipe.motif(RandomChoices(seed)) for seed in range(100)]
    # What a release cannot lower is too rare to come by chance.
    narrowed = [Recipe(release, [name]) for name, _ in recipe.rows] * 2
    graphs += [one.graph(RandomChoices(seed), 2) for seed, one in enumerate(narrowed)]
    text = "".join(spelled(graph, release, f"f{number}") for number, graph in enumerate(graphs))
    wanted = {name for name, family in FAMILIES.items() if family.since <= release < family.until} - {"tosa.variable"}
    assert {node.name for graph in graphs for node in graph.nodes} == wanted
    assert tosaref.parse(text, release=release).verify() == []
    compiler(release).compile(Source("<generated>", text), [])


@cache
def sample(ops=None, strict=False, count=600):
    recipe = Recipe(22, ops, strict=strict)
    return [recipe.graph(RandomChoices(seed)) for seed in range(count)]


def is_mostly_defined(graph):
    function, defined = tosaref.parse(spelled(graph, 22), release=22).function, []
    for arrays in islice(Inputs(function, seed=0), 6):
        try:
            function.run(arrays)
            defined.append(True)
        except Error:
            defined.append(False)
    return 2 * sum(defined) > len(defined)


@pytest.mark.parametrize("mark", [r"%arg\d+: tensor<[\dx]*\?", r"!quant", r"@main\(\)", r"xi64>", r"<(\d+x){6}"])
def test_dynamic_quantized_constant_i64_and_rank_6_programs_are_generated_and_mostly_defined(mark):
    graphs = [graph for graph in sample() if re.search(mark, spelled(graph, 22))][:40]
    assert len(graphs) >= 10
    assert sum(map(is_mostly_defined, graphs)) >= 0.8 * len(graphs)


def test_strict_programs_keep_to_the_specification():
    text = "".join(spelled(graph, 22, f"f{n}") for n, graph in enumerate(sample(strict=True, count=200)))
    assert not re.search(r"\?|!quant|ui8", text)
    assert tosaref.parse(text, strict=True).verify() == []


def test_an_operator_comes_between_a_transpose_and_its_inverse():
    def is_sandwich(first, middle, last):
        if [node.name for node in (first, middle, last)] != ["tosa.transpose", "tosa.abs", "tosa.transpose"]:
            return False
        there, back = (node.attributes["perms"].values for node in (first, last))
        chained = all(b.operands == a.results for a, b in pairwise((first, middle, last)))
        return chained and there != back and [there[axis] for axis in back] == sorted(there)

    assert any(is_sandwich(*graph.nodes[:3]) for graph in sample(("transpose", "abs")) if len(graph.nodes) > 2)


def test_a_motif_opens_with_its_subject_and_may_clamp_to_ranges_that_are_apart():
    recipe = Recipe(22, types=["f32"])
    motifs = [recipe.motif(RandomChoices(seed), ["tosa.clamp"]).nodes for seed in range(60)]
    assert {nodes[0].name for nodes in motifs} == {"tosa.clamp"}
    pairs = [nodes[:2] for nodes in motifs if len(nodes) > 1 and nodes[1].name == "tosa.clamp"]
    assert any(b.attributes["min_val"].value > a.attributes["max_val"].value for a, b in pairs)


@pytest.mark.parametrize("seed", [0, 1, -5])
def test_even_choices_take_each_way_about_as_often(seed):
    ways = Counter((each.integer(0, 4), each.integer(1, 10)) for each in (EvenChoices(seed, n) for n in range(200)))
    assert len(ways) == 50 and all(2 <= count <= 6 for count in ways.values())


def test_a_pad_with_the_zero_point_comes_before_a_convolution():
    pairs = [pair for graph in sample(("pad", "conv2d")) for pair in pairwise(graph.nodes)]
    assert any(a.name == "tosa.pad" and b.name == "tosa.conv2d" and b.operands[3] is a.operands[2] for a, b in pairs)


def test_a_slice_to_the_end_may_have_a_size_of_minus_1():
    nodes = [node for graph in sample(("slice",), count=200) for node in graph.nodes if -1 in node.operands[2]]
    assert len(nodes) >= 10
    for node in nodes:
        x, start, sizes = node.operands
        rest = tuple(whole - first if size == -1 else size for whole, first, size in zip(x.shape, start, sizes))
        assert node.results[0].shape == rest


def test_a_dynamic_size_is_broadcast_with_a_static_one():
    pairs = [node.operands for graph in sample(("add",)) for node in graph.nodes]
    assert any(y.shape[axis] > 1 for x, y in pairs for axis in x.dynamic - y.dynamic if x.shape[axis] == 1)


def test_iree_gets_its_own_lowering_of_tosa_and_the_passes_that_it_has_of_mlir():
    iree = Compiler(tool("iree-opt"))
    plans = [pipelines.drawn(RandomChoices(seed), iree, "tosa") for seed in range(100)]
    names = {step.name for plan in plans for step in plan.passes}
    assert names >= {"iree-tosa-input-transformation-pipeline", "tosa-to-linalg", "transform-interpreter"}
    assert names <= set(iree.flags)


def test_a_clamp_can_span_its_whole_type():
    nodes = [node for graph in sample(("clamp",), count=200) for node in graph.nodes]
    limits = {(node.attributes["min_val"].value, node.attributes["max_val"].value) for node in nodes}
    assert {(-128, 127), (-32768, 32767), (-65504, 65504), (float("-inf"), float("inf"))} <= limits


def test_seeded_programs_are_the_same_in_a_process_without_hypothesis():
    script = (
        "import sys; from tosaref.generate.programs import *\n"
        "print(spelled(Recipe(22, {'mul', 'table', 'select'}).graph(RandomChoices(7)), 22))\n"
        "print('hypothesis' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed == f"{spelled(Recipe(22, ['select', 'mul', 'table']).graph(RandomChoices(7)), 22)}\nFalse\n"


@pytest.mark.parametrize(
    "options", [{"ops": ["frobnicate"]}, {"types": ["i7"]}, {"ops": ["table"], "types": ["f32"]}, {"release": 12}]
)
def test_asking_for_programs_that_cannot_be_made_is_an_error(options):
    with pytest.raises(UsageError):
        programs(**options)
