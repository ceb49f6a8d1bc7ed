"""Changed signatures, dead values, and the operations with which MLIR tests its analyses."""

import pytest

from tosaref.compare.comparison import compare
from tosaref.compare.dead_values import with_dead_values
from tosaref.compare.outputs import Criteria
from tosaref.compare.trial import Trial
from tosaref.files import Program
from tosaref.ir import Source
from tosaref.runtime import Settings


def function(arguments, results, body):
    return f"func.func @f({arguments}) -> ({results}) {{\n{body}\n}}"


def verdict(before, after, **criteria):
    programs = (Program(Source("text", text), Settings()) for text in (before, after))
    return compare(*programs, Trial(criteria=Criteria(**criteria))).report.verdict


def identity(type_):
    return function(f"%x: {type_}", type_, f"return %x : {type_}")


@pytest.mark.parametrize(("half", "expected"), [(0, "ok"), (1, "mismatch")])
def test_the_low_half_of_a_split_integer_comes_first(half, expected):
    before = function("%x: i64", "i32", "%r = arith.trunci %x : i64 to i32\nreturn %r : i32")
    after = function(
        "%x: vector<2xi32>", "i32", f"%r = vector.extract %x[{half}] : i32 from vector<2xi32>\nreturn %r : i32"
    )
    assert verdict(before, after, any_signature=True) == expected


@pytest.mark.parametrize(
    ("was", "now", "expected"),
    [
        ("i64", "vector<2xi32>", "ok"),
        ("vector<2x3xf32>", "vector<6xf32>", "ok"),
        ("ui8", "i8", "ok"),
        ("i4", "i8", "inconclusive"),
        ("tensor<4xi8>", "tensor<2xi8>", "inconclusive"),
    ],
)
def test_a_changed_signature_is_a_fault_only_by_default(was, now, expected):
    assert verdict(identity(was), identity(now), any_signature=True) == expected
    assert verdict(identity(was), identity(now)) == "mismatch"


@pytest.mark.parametrize(("index", "expected"), [(1, "ok"), (0, "mismatch")])
def test_a_dropped_result_must_be_in_an_argument(index, expected):
    before = "%i = arith.constant 1 : index\n%r = tensor.insert %v into %b[%i] : tensor<2xi8>\nreturn %r : tensor<2xi8>"
    after = f"%i = arith.constant {index} : index\nmemref.store %v, %b[%i] : memref<2xi8>\nreturn"
    arguments = "%a: {0}<2xi8>, %b: {0}<2xi8>, %v: i8"
    programs = (
        function(arguments.format("tensor"), "tensor<2xi8>", before),
        function(arguments.format("memref"), "", after),
    )
    assert verdict(*programs) == expected


def made_live(text):
    return with_dead_values(Source("text", text)).text


def test_a_dead_value_beside_a_result_is_compared():
    old, new = (function("%x: i8", "i8", f"%d = arith.{op} %x, %x : i8\nreturn %x : i8") for op in ("addi", "muli"))
    assert verdict(made_live(old), made_live(new)) == "mismatch"


def test_an_undefined_dead_value_is_no_fault_of_the_source():
    text = made_live(function("%x: i8", "", "%p = ub.poison : i8\n%d = arith.addi %x, %p : i8\nreturn"))
    assert verdict(text, text) == "ok"


def bounded(claim):
    source = "%x = test.with_bounds {smin = -3 : i8, smax = 5 : i8, umin = 0 : i8, umax = 255 : i8} : i8"
    return function("", "i8", f'{source}\n%r = "test.reflect_bounds"(%x) {claim} : (i8) -> i8\nreturn %r : i8')


@pytest.mark.parametrize(("low", "high", "right"), [(-3, 5, True), (-9, 9, True), (-2, 5, False), (-3, 4, False)])
def test_reflected_bounds_must_hold_every_value(low, high, right):
    found = verdict(bounded(""), bounded(f"{{smin = {low} : si8, smax = {high} : si8}}"))
    assert found == ("ok" if right else "undefined-behavior")


@pytest.mark.parametrize(
    ("kind", "bound", "expected"),
    [("LB", 2, "ok"), ("LB", 3, "mismatch"), ("UB", 9, "ok"), ("UB", 7, "mismatch"), ("EQ", 2, "mismatch")],
)
def test_any_right_bound_may_be_reified(kind, bound, expected):
    source = "%x = test.value_with_bounds {min = 2 : index, max = 7 : index}"
    reified = f'%r = "test.reify_bound"(%x) {{type = "{kind}"}} : (index) -> index'
    before = function("", "index", f"{source}\n{reified}\nreturn %r : index")
    assert verdict(before, function("", "index", f"%r = arith.constant {bound} : index\nreturn %r : index")) == expected


@pytest.mark.parametrize(("bound", "expected"), [(-5, "ok"), (1, "mismatch")])
def test_a_bound_that_is_passed_to_a_sink_is_judged_too(bound, expected):
    use = '"test.some_use"(%r) : (index) -> ()\nreturn'
    reified = '%x = arith.constant 0 : index\n%r = "test.reify_bound"(%x) {type = "LB"} : (index) -> index'
    programs = (function("", "", f"{start}\n{use}") for start in (reified, f"%r = arith.constant {bound} : index"))
    assert verdict(*programs) == expected


def test_an_index_may_be_as_narrow_as_the_halves_of_a_split_integer():
    before = function("%x: i64", "index", "%r = arith.index_cast %x : i64 to index\nreturn %r : index")
    low = "%l = vector.extract %x[0] : i32 from vector<2xi32>\n%r = arith.index_cast %l : i32 to index"
    after = function("%x: vector<2xi32>", "index", f"{low}\nreturn %r : index")
    assert verdict(before, after, any_signature=True) in ("ok", "inconclusive")


def test_a_bound_need_not_hold_where_an_index_overflows():
    start = "%c = arith.constant 1 : index\n%y = arith.addi %x, %c : index"
    before = f'{start}\n%r = "test.reify_bound"(%y) {{type = "LB"}} : (index) -> index\nreturn %r : index'
    assert verdict(function("%x: index", "index", before), identity("index")) == "ok"


def test_integers_of_over_64_bits_are_split_too():
    before = function("%x: i256", "i128", "%r = arith.trunci %x : i256 to i128\nreturn %r : i128")
    low = "%r = vector.extract %x[0] : i128 from vector<2xi128>\nreturn %r : i128"
    assert verdict(before, function("%x: vector<2xi128>", "i128", low), any_signature=True) == "ok"


def storing(type_, place):
    return function(f"%m: {type_}, %v: i8", "", f"affine.store %v, %m[{place}] : {type_}\nreturn")


@pytest.mark.parametrize(
    ("was", "place", "now", "right", "wrong"),
    [
        ("6xi8, affine_map<(i) -> (i floordiv 4, i mod 4)>", "4", "2x4xi8", "1, 0", "0, 1"),
        ("2x2xi8, affine_map<(i, j) -> (j, i)>", "0, 1", "2x2xi8", "1, 0", "0, 1"),
        ("2x2xi8, strided<[4, 1], offset: 1>", "1, 0", "7xi8", "5", "2"),
        ("2x3xi8", "1, 0", "6xi8", "3", "1"),
    ],
)
def test_a_normalized_memref_holds_each_element_where_the_layout_put_it(was, place, now, right, wrong):
    before = storing(f"memref<{was}>", place)
    found = [verdict(before, storing(f"memref<{now}>", each), any_signature=True) for each in (right, wrong)]
    assert found == ["ok", "mismatch"]


@pytest.mark.parametrize(("shift", "expected"), [(4, "ok"), (0, "mismatch")])
def test_packed_elements_fill_a_word_from_its_low_bits(shift, expected):
    before = function("%m: memref<2x2xi4>", "i4", "%r = affine.load %m[1, 1] : memref<2x2xi4>\nreturn %r : i4")
    body = f"""%w = affine.load %m[1] : memref<2xi8>
        %n = arith.constant {shift} : i8
        %s = arith.shrui %w, %n : i8
        %r = arith.trunci %s : i8 to i4
        return %r : i4"""
    assert verdict(before, function("%m: memref<2xi8>", "i4", body), any_signature=True) == expected


def test_the_spare_bits_of_a_packed_word_may_be_uninitialised():
    store = "%m = memref.alloc() : memref<2xi4>\naffine.store %v, %m[0] : memref<2xi4>\nreturn %m : memref<2xi4>"
    packed = """%m = memref.alloc() : memref<1xi8>
        %w = affine.load %m[0] : memref<1xi8>
        %high = arith.constant -16 : i8
        %kept = arith.andi %w, %high : i8
        %low = arith.extui %v : i4 to i8
        %both = arith.ori %kept, %low : i8
        affine.store %both, %m[0] : memref<1xi8>
        return %m : memref<1xi8>"""
    programs = function("%v: i4", "memref<2xi4>", store), function("%v: i4", "memref<1xi8>", packed)
    assert verdict(*programs, any_signature=True) == "ok"


def test_a_sink_answers_alike_where_only_the_compiled_function_calls_it_in_parallel():
    ask, type_ = '%v = "test.source"() : () -> index', "tensor<3xindex>"
    generate = f"%r = tensor.generate {{\n^bb0(%i: index):\n{ask}\ntensor.yield %v : index\n}} : {type_}"
    body = f"(%o: index) {{\n{ask}\nlinalg.yield %v : index\n}}"
    mapped = f"%e = tensor.empty() : {type_}\n%r = linalg.map outs(%e : {type_}) {body}"
    assert verdict(*(function("", type_, f"{each}\nreturn %r : {type_}") for each in (generate, mapped))) == "ok"
