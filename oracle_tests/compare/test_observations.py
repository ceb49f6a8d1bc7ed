"""Calls to the outside and state are behaviour. Each pair is right or wrong by MLIR's language reference."""

import pytest
from command import reported, said, written

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(4))


def program(body, arguments="", top="", result=""):
    end = f"return %r : {result}" if result else "return"
    return f"{top}\nfunc.func @main({arguments}) -> ({result}) {{\n{CONSTANTS}\n{body}\n{end}\n}}"


@pytest.fixture
def diff(tmp_path):
    def run(before, after, *options, **parts):
        texts = [text if "@main" in text else program(text, **parts) for text in (before, after)]
        return said("diff", *written(tmp_path, before=texts[0], after=texts[1]), "--runs", 12, *options)

    return run


def use(value, type_="index"):
    return f'"test.use"({value}) : ({type_}) -> ()\n'


def nest(outer, inner, body):
    return f"scf.for {outer} = %c0 to %c2 step %c1 {{ scf.for {inner} = %c0 to %c2 step %c1 {{ {body} }} }}"


def test_the_first_wrong_argument_of_a_sink_is_reported_with_its_place(diff):
    status, text = diff(use("%c0") + use("%c1") + use("%c2"), use("%c0") + use("%c2") + use("%c3"))
    assert status == 1 and "observation 2 (test.use)" in text and "after.mlir:8" in text
    assert "observation 3" not in text


@pytest.mark.parametrize(("after", "word"), [("", "missing"), (use("%c0") * 2, "extra")])
def test_a_sink_is_neither_dropped_nor_repeated(diff, after, word):
    status, text = diff(use("%c0"), after)
    assert status == 1 and word in text


@pytest.mark.parametrize(("name", "passed", "status"), [("foo", "%x", 0), ("foo", "%c1", 1), ("test", "%c1", 5)])
def test_the_region_of_a_sink_runs_and_its_terminator_is_a_sink(diff, name, passed, status):
    def scope(value):
        return f'"{name}.scope"() ({{ ^bb0(%x: index): "foo.end"({value}) : (index) -> () }}) : () -> ()'

    assert diff(scope("%x"), scope(passed))[0] == status


@pytest.mark.parametrize(("returned", "status"), [("%n", 0), ("%k", 1)])
def test_a_loop_that_polls_for_an_input_gets_it(diff, returned, status):
    before = """%k = arith.constant 7 : i32
    %r = scf.while : () -> i32 {
      %v = "test.poll"() : () -> i32
      %go = arith.cmpi ne, %v, %n : i32
      scf.condition(%go) %v : i32
    } do { ^bb0(%w: i32): scf.yield }"""
    after = before.replace("%r =", "%s =") + f"\n%r = arith.ori {returned}, {returned} : i32"
    assert diff(before, after, "--range=%n=1000:2000", arguments="%n: i32", result="i32")[0] == status


def test_an_interchange_only_reorders_sinks(diff):
    body = use("%i, %j", "index, index")
    status, text = diff(nest("%i", "%j", body), nest("%j", "%i", body))
    assert status == 1 and "another order" in text


@pytest.mark.parametrize(("passed", "status"), [("%i, %j", 0), ("%i, %i", 1)])
def test_a_parallel_loop_has_no_order(diff, passed, status):
    def body(values):
        return '%x = "some_def"() : () -> f32\n' + use(f"%x, {values}", "f32, index, index")

    before = f"scf.parallel (%i, %j) = (%c0, %c0) to (%c2, %c2) step (%c1, %c1) {{ {body('%i, %j')} }}"
    assert diff(before, nest("%j", "%i", body(passed)))[0] == status


@pytest.mark.parametrize(("bound", "status"), [("%n", 0), ("%c2", 1)])
def test_what_a_sink_returns_is_an_input(diff, bound, status):
    def loop(end):
        return f'%n = "some_def"() : () -> index\nscf.for %i = %c0 to {end} step %c1 {{ {use("%i")} }}'

    assert diff(loop("%n"), loop(bound))[0] == status


def test_a_failure_that_needs_an_answer_replays(diff, tmp_path):
    def body(last):
        return f'%x = "some_def"() : () -> index\n%r = arith.{last} %x, %a : index'

    assert diff(body("addi"), body("ori"), "-o", tmp_path / "case", arguments="%a: index", result="index")[0] == 1
    status, text = said("replay", tmp_path / "case")
    assert status == 0 and "mismatch" in text


def test_a_callee_may_write_to_a_memref(diff):
    load, call = "%r = memref.load %m[] : memref<i32>\n", "func.call @f(%m) : (memref<i32>) -> ()\n"
    parts = {"arguments": "%m: memref<i32>", "top": "func.func private @f(memref<i32>)", "result": "i32"}
    assert diff(call + load, call + load, **parts)[0] == 0
    assert diff(call + load, load + call, **parts)[0] == 1


@pytest.mark.parametrize(("mark", "status"), [("attributes {llvm.readnone}", 0), ("", 1)])
def test_only_pure_calls_may_be_merged(diff, mark, status):
    def body(*names):
        calls = "".join(f"{name} = func.call @f(%a) : (i32) -> i32\n" for name in names)
        return f"{calls}%r = arith.addi {names[0]}, {names[-1]} : i32"

    parts = {"arguments": "%a: i32", "top": f"func.func private @f(i32) -> i32 {mark}", "result": "i32"}
    assert diff(body("%x", "%y"), body("%x"), **parts)[0] == status


@pytest.mark.parametrize(("operands", "status"), [("%a, %b, %c", 0), ("%a, %c, %b", 1)])
def test_a_shown_float_has_the_latitude_of_an_output(diff, operands, status):
    before = "%p = arith.mulf %a, %b fastmath<contract> : f32\n%s = arith.addf %p, %c fastmath<contract> : f32\n"
    after = f"%s = math.fma {operands} : f32\n"
    shown, arguments = use("%s", "f32"), "%a: f32, %b: f32, %c: f32"
    assert diff(before + shown, after + shown, "--runs", 60, arguments=arguments)[0] == status


@pytest.mark.parametrize("shown", [True, False])
@pytest.mark.parametrize(("fill", "status"), [("%c1, %c3", 0), ("%c2, %c3", 1)])
def test_an_undefined_element_permits_anything_and_the_others_are_compared(diff, shown, fill, status):
    type_ = "tensor<2xindex>"
    before = f"%e = tensor.empty() : {type_}\n%r = tensor.insert %c1 into %e[%c0] : {type_}\n"
    after, end = f"%r = tensor.from_elements {fill} : {type_}\n", use("%r", type_) * shown
    assert diff(before + end, after + end, result="" if shown else type_)[0] == status


def test_a_tensor_argument_of_a_call_may_become_a_memref(diff):
    def calling(type_):
        return program(f"func.call @f(%t) : ({type_}) -> ()", f"%t: {type_}", f"func.func private @f({type_})")

    assert diff(calling("tensor<3xi8>"), calling("memref<3xi8>"))[0] == 0


@pytest.mark.parametrize("name", ["gpu.thread_id", "iree_gpu.thing", "test.increment", "npu.lowered_away"])
def test_an_operation_with_a_meaning_of_its_own_is_unsupported(diff, name):
    status, text = diff(f'%r = "{name}"() : () -> index', "%r = arith.constant 77 : index", result="index")
    assert status == 5 and name in text


@pytest.mark.parametrize("command", ["run", "verify"])
def test_only_a_comparison_makes_up_answers(tmp_path, command):
    [path] = written(tmp_path, p=program('%r = "some_def"() : () -> index', result="index"))
    assert reported(command, path)[1]["verdict"] == "unsupported"


@pytest.mark.parametrize(
    ("visibility", "read", "status"), [("public", False, 1), ("private", False, 0), ("private", True, 1)]
)
def test_a_lost_store_shows_in_a_public_global_or_a_second_call(diff, visibility, read, status):
    start = "%g = memref.get_global @g : memref<i32>\n" + "%r = memref.load %g[] : memref<i32>\n" * read
    top = f'memref.global "{visibility}" @g : memref<i32> = dense<0>'
    before = start + "memref.store %a, %g[] : memref<i32>"
    assert diff(before, start, arguments="%a: i32", top=top, result="i32" * read)[0] == status


def test_a_function_that_shows_nothing_still_runs(diff):
    make, free = "%m = memref.alloc() : memref<index>\n", "memref.dealloc %m : memref<index>\n"
    store = "memref.store %c0, %m[] : memref<index>\n"
    assert diff(make + store + free, make + free + store)[0] == 1
    status, text = diff(make + store + free, "")
    assert status == 0 and "shows nothing" in text


def long_nest(trips, call):
    loops = f"affine.for %i = 0 to {trips} {{ affine.for %j = 0 to 20 {{ {call} }} }}"
    return program(loops, top="func.func private @ask(index) -> i32")


@pytest.mark.parametrize("call", ['"test.ask"(%j) : (index) -> i32', "func.call @ask(%j) : (index) -> i32"])
@pytest.mark.parametrize(("trips", "words"), [(7, "ok"), (9, "stopped a loop that needs more than")])
def test_a_loop_whose_calls_would_pass_the_budget_is_stopped_early(diff, call, trips, words):
    text = long_nest(trips, f"%x = {call}")
    assert words in diff(text, text.replace("%x", "%y"), "--max-steps", 10_000)[1]
