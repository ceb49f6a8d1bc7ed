"""The search for failing inputs: its budget, its reach, and what it makes of a failure."""

import json
import shlex
from itertools import count, islice, product

import numpy as np
import pytest
from command import reported, said, written

import tosaref
from tosaref.compare.outputs import Judgement
from tosaref.compare.search import Search, search
from tosaref.compare.shrinker import shrunk
from tosaref.generate.inputs import Inputs
from tosaref.ir import Finding


def function(arguments, result, *lines):
    """A function of `%a`, `%b` and so on that returns `%r`."""
    signature = ", ".join(f"%{name}: {type_}" for name, type_ in zip("abc", arguments))
    return "\n".join([f"func.func @main({signature}) -> {result} {{", *lines, f"return %r : {result}", "}"])


def unary(name, type_, attributes=""):
    return function([type_], type_, f"%r = tosa.{name} %a {attributes} : ({type_}) -> {type_}")


def binary(name, type_, attributes=""):
    return function([type_] * 2, type_, f"%r = tosa.{name} %a, %b {attributes} : ({type_}, {type_}) -> {type_}")


def clamp(type_, element, low, high):
    return unary("clamp", type_, f"{{min_val = {low} : {element}, max_val = {high} : {element}}}")


def scaled(factor):
    type_ = "tensor<4xf32>"
    return function(
        [type_], type_, f"%k = arith.constant dense<{factor}> : {type_}", f"%r = arith.mulf %a, %k : {type_}"
    )


def compared(before, after, **options):
    return tosaref.diff(tosaref.parse(before), tosaref.parse(after), **options)


def failing(report):
    return [argument["values"] for argument in report.json()["failing_input"]["arguments"]]


FLOATS = "tensor<4xf32>"
MAXIMUM, MAXIMUM_IGNORING_NAN = binary("maximum", FLOATS), binary("maximum", FLOATS, "{nan_mode = IGNORE}")


def test_runs_is_how_many_input_sets_are_tried(tmp_path):
    status, report = reported("diff", *written(tmp_path, before=MAXIMUM, after=MAXIMUM), "--runs", 7)
    assert (status, report["inputs"]) == (0, {"tried": 7, "skipped": 0, "undecided": 0})


def test_time_ends_the_search_before_runs_does():
    assert compared(MAXIMUM, MAXIMUM, runs=1000, time=1e-9).json()["inputs"]["tried"] == 1


def test_a_slow_machine_gives_the_same_report(monkeypatch):
    usual, ticks = compared(MAXIMUM, MAXIMUM).json(), count()
    for clock in ("thread_time", "process_time", "monotonic", "perf_counter"):
        monkeypatch.setattr(f"time.{clock}", lambda: next(ticks))
    assert compared(MAXIMUM, MAXIMUM).json() == usual


@pytest.mark.parametrize("flag", ["--time", "--rtol", "--atol", "--runs", "--timeout"])
@pytest.mark.parametrize("value", ["nan", "inf", "-1"])
def test_an_option_refuses_what_is_no_amount(tmp_path, flag, value):
    status, text = said("diff", *written(tmp_path, before=MAXIMUM, after=MAXIMUM), f"{flag}={value}")
    assert status == 2
    assert flag in text


@pytest.mark.parametrize("options", [{"runs": 0}, {"time": 0}, {"rtol": np.nan}, {"atol": np.inf}, {"seed": -1}])
def test_a_keyword_refuses_what_is_no_amount(options):
    assert compared(MAXIMUM, MAXIMUM, **options).verdict == "usage"


def test_finite_leaves_out_a_fault_that_needs_nan():
    assert compared(MAXIMUM, MAXIMUM_IGNORING_NAN).verdict == "mismatch"
    assert compared(MAXIMUM, MAXIMUM_IGNORING_NAN, finite=True, runs=200).verdict == "ok"


def test_a_saved_case_keeps_its_tolerance(tmp_path):
    paths, case = written(tmp_path, before=scaled(0.5), after=scaled(0.25)), tmp_path / "case"
    assert said("diff", *paths, "--rtol", 0.01, "--atol", 1e-30, "-o", case)[0] == 1
    record = json.loads((case / "case.json").read_text())
    assert record["flags"] == ["--rtol=0.01", "--atol=1e-30"]
    (case / "fixed.mlir").write_text(scaled(0.501))
    for flags, status in [(record["flags"], 0), (["--rtol", "0.01"], 0), ([], 1), (["--rtol=nan"], 2), (["--rtol"], 2)]:
        (case / "case.json").write_text(json.dumps({**record, "flags": flags}))
        assert said("replay", case)[0] == status, flags


@pytest.mark.parametrize(("type_", "runs", "total"), [("tensor<1xi8>", None, 256), ("tensor<3xi1>", 99, 8)])
def test_a_small_domain_is_tried_whole(type_, runs, total):
    report = compared(unary("identity", type_), unary("identity", type_), runs=runs)
    assert f"all {total} possible input sets" in str(report)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_domain_that_is_cut_short_begins_with_its_edges(seed):
    stream = Inputs(tosaref.parse(unary("identity", "tensor<1xi8>")).function, seed)
    assert {a.item() for (a,) in islice(stream, 6)} >= {-128, 127, 0, -1, 1}


def test_a_small_domain_that_is_cut_short_varies_every_argument():
    stream = Inputs(tosaref.parse(binary("bitwise_and", "tensor<1xi8>")).function, 0, runs=2**16)
    assert {(a.item(), b.item()) for a, b in islice(stream, 16)} >= set(product([-128, 127, 0], repeat=2))


def test_enough_runs_cover_every_pair_of_bytes():
    stream = Inputs(tosaref.parse(binary("bitwise_and", "tensor<1xi8>")).function, 0, runs=2**16)
    assert len({(a.item(), b.item()) for a, b in stream}) == 2**16


@pytest.mark.parametrize("seed", range(8))
def test_a_row_of_nan_then_minus_infinity_comes_early(seed):
    stream = Inputs(tosaref.parse(unary("abs", "tensor<2x2xf32>")).function, seed)
    assert any(np.isnan(x[0, 0]) and x[0, 1] == -np.inf for [x] in islice(stream, 20))


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_at_one_of_the_programs_constants_is_found(seed):
    def compare(predicate):
        constant = "%k = arith.constant 123456789 : i32"
        return function(["i32"], "i1", constant, f"%r = arith.cmpi {predicate}, %a, %k : i32")

    assert failing(compared(compare("slt"), compare("sle"), seed=seed)) == [[123456789]]


def test_some_early_input_stays_near_the_zero_point():
    type_ = "tensor<64xi8>"
    point = '%z = "tosa.const"() <{values = dense<83> : tensor<1xi8>}> : () -> tensor<1xi8>'
    negate = f"%r = tosa.negate %a, %z, %z : ({type_}, tensor<1xi8>, tensor<1xi8>) -> {type_}"
    stream = Inputs(tosaref.parse(function([type_], type_, point, negate)).function, 0)
    assert any(np.abs(x.astype(int) - 83).max() < 10 for [x] in islice(stream, 3))


@pytest.mark.parametrize(
    "text",
    [
        binary("add", "tensor<64xi32>"),
        binary("pow", "tensor<64xf32>"),
        binary("intdiv", "tensor<64xi32>"),
        binary("logical_left_shift", "tensor<64xi32>"),
        function(
            ["tensor<64xi32>"],
            "tensor<1xi32>",
            "%r = tosa.reduce_sum %a {axis = 0 : i32} : (tensor<64xi32>) -> tensor<1xi32>",
        ),
    ],
    ids=["add", "pow", "intdiv", "shift", "sum"],
)
def test_most_inputs_keep_the_source_defined(text):
    assert compared(text, text, runs=300).json()["inputs"]["skipped"] < 150


def test_a_base_may_be_negative_where_that_is_allowed():
    text = function([FLOATS] * 2, FLOATS, f'%r = "tosa.pow"(%a, %b) : ({FLOATS}, {FLOATS}) -> {FLOATS}')
    for release, lenient, negative in [(16, False, True), (22, False, False), (22, True, True)]:
        stream = Inputs(tosaref.parse(text, release=release, allow_unpredictable=lenient).function, 0)
        assert any((base < 0).any() for base, _ in islice(stream, 10)) == negative


@pytest.mark.parametrize("command", ["diff", "golden"])
def test_a_source_that_always_fails_a_require_is_told_of_the_flag_that_helps(tmp_path, command):
    text = function(
        [FLOATS],
        FLOATS,
        f'%base = "tosa.const"() {{values = dense<-2.0> : {FLOATS}}} : () -> {FLOATS}',
        f"%r = tosa.pow %base, %a : ({FLOATS}, {FLOATS}) -> {FLOATS}",
    )
    [path] = written(tmp_path, model=text)
    arguments = {"diff": [path, path, "--runs", 4], "golden": [path, "-o", tmp_path / "golden"]}[command]
    status, report = reported(command, *arguments)
    assert (status, report["verdict"]) == (5, "inconclusive")
    assert "--allow-unpredictable" in report["findings"][0]["message"]
    assert reported(command, *arguments, "--allow-unpredictable")[0] == 0


def test_the_flag_is_not_suggested_where_it_cannot_help():
    text = function(["i32"], "i32", "%zero = arith.constant 0 : i32", "%r = arith.divsi %a, %zero : i32")
    [finding] = compared(text, text, runs=4).findings
    assert "give some with -i. The first" in finding.message


def test_dynamic_sizes_agree_and_broadcast():
    stream = Inputs(tosaref.parse(binary("add", "tensor<?x?xf32>")).function, 0)
    shapes = {(a.shape, b.shape) for a, b in islice(stream, 64)}
    assert any(a == b and 1 < a[0] < a[1] for a, b in shapes)
    assert any(a[0] == 1 < b[0] and a[1] == b[1] for a, b in shapes)


@pytest.mark.parametrize(("runs", "period", "convincing"), [(9, 3, False), (8, 2, True), (60, 3, True)])
def test_few_comparisons_among_many_undecided_are_not_ok(runs, period, convincing):
    numbers = count()

    def judge(inputs):
        return Judgement([Finding("inconclusive", "too wide")] if next(numbers) % period else [])

    outcome = search(tosaref.parse(MAXIMUM).function, judge, Search(runs=runs))
    assert [finding.kind for finding in outcome.findings] == ([] if convincing else ["inconclusive"])


def test_the_failing_input_is_shrunk_printed_and_saved(tmp_path):
    type_ = "tensor<?x100xi8>"
    paths = written(tmp_path, before=clamp(type_, "i8", -128, 50), after=clamp(type_, "i8", -128, 40))
    status, text = said("diff", *paths, "-o", tmp_path / "case")
    saved = np.load(tmp_path / "case" / "input_0.npy")
    assert (status, saved.shape, saved[saved != 0].tolist()) == (1, (1, 100), [41])
    assert f"%a = 1x100 elements, all 0 but [0, {saved.argmax()}] = 41" in text


def test_json_gives_nan_as_text():
    a, b = failing(compared(MAXIMUM, MAXIMUM_IGNORING_NAN))
    assert sorted(map(str, a + b)) == ["0.0"] * 7 + ["nan"]


@pytest.mark.parametrize("element", ["bf16", "f16", "f8E4M3FN", "f8E5M2", "i1", "i48", "ui8"])
def test_inputs_of_every_type_shrink_and_print(element):
    type_ = f"tensor<2x3x{element}>"
    report = compared(unary("identity", type_), unary("reverse", type_, "{axis = 1 : i32}"))
    assert sorted(failing(report)[0]) == [0, 0, 0, 0, 0, 1]
    assert "%a = [[" in str(report)


def test_shrinking_keeps_the_source_defined():
    type_ = "tensor<4xi32>"
    report = compared(binary("intdiv", type_), binary("sub", type_))
    assert failing(report) == [[0] * 4, [1] * 4]


def test_shrinking_keeps_to_its_budget_and_leaves_its_argument_alone():
    given, calls = np.arange(2, 1002, dtype=np.int32), []
    source = tosaref.parse(unary("abs", "tensor<1000xi32>")).function
    [result] = shrunk(source, [given], lambda inputs: calls.append(inputs) or inputs[0][700] == 702, 9)
    assert (len(calls), result[700], given.min()) == (9, 702, 2)
    assert np.count_nonzero(result) < 200


def test_shrinking_can_be_switched_off():
    wrong = Judgement([Finding("mismatch", "")])
    source = tosaref.parse(MAXIMUM).function
    assert not search(source, lambda inputs: wrong, Search()).inputs[0].any()
    assert search(source, lambda inputs: wrong, Search(shrink=False)).inputs[0].all()


def test_the_again_line_shows_the_same_failure_without_a_clock(tmp_path):
    paths = written(tmp_path, before=MAXIMUM, after=MAXIMUM_IGNORING_NAN)
    arguments = [*paths, "--time", 30, "--seed", 3, "-o", tmp_path / "case"]
    first = said("diff", *arguments)[1]
    again = shlex.split(first.splitlines()[-1].removeprefix("again: tosaref"))
    status, second = said(*again)
    assert not {"--time", "-o"} & set(again)
    assert status == 1
    assert second.partition("again:")[0].strip() == first.partition("note: the failure is saved")[0].strip()


def test_five_brief_sets_often_have_a_row_of_minus_infinity_and_always_the_largest_values():
    function, largest = tosaref.parse(unary("abs", "tensor<4x2xf16>")).function, 65504
    streams = [[x for (x,) in islice(Inputs(function, seed, brief=True), 5)] for seed in range(30)]
    assert sum(any((x == -np.inf).all(1).any() for x in sets) for sets in streams) >= 10
    assert all(any((np.abs(x) == largest).all() for x in sets) for sets in streams)
