"""scf, cf, affine and ml_program. Expected values follow from each operation's definition in MLIR's documentation."""

import subprocess

import numpy as np
import pytest
from tools import mlir_opt

import tosaref
from tosaref.ir import IllegalError, UnpredictableError, Value


def function(body):
    return f"""func.func @main(%a: index, %b: index, %s: index, %c: i1, %w: i32, %false: i1) -> index {{
      {body.replace("ADD", "affine.apply affine_map<(x, y) -> (x + y)>")}
      return %r : index
    }}"""


def run(body, a=2, b=9, s=3, c=True, w=-4, before=""):
    arguments = np.int64(a), np.int64(b), np.int64(s), np.bool_(c), np.int32(w), np.False_
    return tosaref.parse(before + function(body)).run(*map(np.asarray, arguments))[0]


FOR = "%r = scf.for %i = %a to %b step %s iter_args(%t = %a) -> index { %n = ADD(%t, %i) scf.yield %n : index }"
IF = "%r = scf.if %c -> index { scf.yield %a : index } else { scf.yield %b : index }"
PARALLEL = """%r = scf.parallel (%i) = (%a) to (%b) step (%s) init (%b) -> index {
  scf.reduce(%i : index) { ^bb0(%x: index, %y: index): %n = ADD(%x, %y) scf.reduce.return %n : index } }"""

# Each body, its result for a = 2, b = 9, s = 3, c = true and w = -4, and the first release that has it.
PROGRAMS = {
    "for": (FOR, 2 + 2 + 5 + 8, 13),
    "if": (IF, 2, 13),
    "while": (
        """%r:2 = scf.while (%t = %a, %go = %c) : (index, i1) -> (index, i1) {
             scf.condition(%go) %t, %go : index, i1
           } do { ^bb0(%t: index, %go: i1):
             %n = ADD(%t, %s)
             scf.yield %n, %false : index, i1 }""",
        2 + 3,
        13,
    ),
    "parallel": (PARALLEL, 9 + 2 + 5 + 8, 13),
    "index_switch": (
        "%r = scf.index_switch %s -> index case 3 { scf.yield %b : index } default { scf.yield %a : index }",
        9,
        16,
    ),
    "branches": (
        """cf.assert %c, "holds"
           cf.switch %w : i32, [default: ^end(%a : index), 4: ^end(%a : index), -4: ^on(%s : index)]
           ^on(%t: index): cf.cond_br %c, ^last, ^end(%b : index)
           ^last: cf.br ^end(%t : index)
           ^end(%r: index):""",
        3,
        13,
    ),
    "affine.for": (
        """%r = affine.for %i = max affine_map<()[x] -> (x, 0)>()[%a] to %b step 4 iter_args(%t = %s) -> index {
             %n = ADD(%i, %s)
             affine.yield %n : index }""",
        6 + 3,
        13,
    ),
    "affine.if": (
        """%r = affine.if affine_set<(x, y) : (y - x >= 0, x - 3 == 0)>(%a, %b) -> index { affine.yield %a : index }
           else { affine.yield %b : index }""",
        9,
        13,
    ),
    "affine.min": ("%r = affine.min affine_map<(x)[y] -> (x, y - 8)>(%a)[%b]", 1, 13),
    "delinearize": ("%q, %r = affine.delinearize_index %b into (%b, %a) : index, index", 1, 16),
    "linearize": ("%r = affine.linearize_index [%a, %s, %a] by (7, %b) : index", (2 * 7 + 3) * 9 + 2, 22),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_control_flow_gives_the_defined_result(name):
    body, expected, _ = PROGRAMS[name]
    assert run(body) == expected


def structure(text):
    numbers = {}

    def number(item):
        return numbers.setdefault(item, len(numbers)), isinstance(item, Value) and item.type

    program = tosaref.parse(text)
    assert program.verify() == []
    return [
        (op.name, op.attributes, [number(item) for item in (*op.results, *op.operands, *op.successors)])
        for op in program.module.walk()
        if op.dialect in ("scf", "cf", "affine")
    ]


@pytest.mark.parametrize("release", [13, 14, 15, 16, 19, 22])
def test_custom_and_generic_syntax_of_a_release_read_alike(release):
    bodies = [body for body, _, first in PROGRAMS.values() if first <= release]
    text = "\n".join(function(body).replace("@main", f"@f{n}" if n else "@main") for n, body in enumerate(bodies))
    if release <= 16:
        text = text.replace("reduce(%i : index)", "reduce(%i) : index")
    if release <= 14:
        text = text.replace("func.func", "func").replace(" cf.", " ")
    custom, generic = (
        subprocess.run([mlir_opt(release), *flags], input=text, text=True, stdout=subprocess.PIPE, check=True).stdout
        for flags in ([], ["--mlir-print-op-generic"])
    )
    assert structure(custom) == structure(generic)


@pytest.mark.parametrize(("kind", "expected"), [("mod", 2), ("floordiv", -3), ("ceildiv", -2)])
def test_affine_division_of_a_negative_number_rounds_as_named(kind, expected):
    assert run(f"%r = affine.apply affine_map<(x) -> (x {kind} 3)>(%a)", a=-7) == expected


@pytest.mark.parametrize(("kind", "expected"), [("addi", 2 + 4), ("muli", 2 * 4), ("maxs", 4), ("minu", 2)])
def test_affine_parallel_reduces_between_its_tightest_bounds(kind, expected):
    loop = f'affine.parallel (%i) = (max(%a, 1)) to (min(%b, 6)) step (2) reduce ("{kind}") -> index'
    assert run(f"%r = {loop} {{ affine.yield %i : index }}") == expected


def test_an_unsigned_loop_reads_negative_bounds_as_large():
    assert run(FOR.replace("for", "for unsigned"), a=-4, b=9) == -4


def test_a_step_of_zero_is_undefined():
    with pytest.raises(UnpredictableError, match="not positive"):
        run(FOR, s=0)


def test_a_failed_assertion_gives_its_message():
    with pytest.raises(UnpredictableError, match="holds"):
        run(PROGRAMS["branches"][0], c=False)


def test_a_branch_on_an_uninitialised_global_is_undefined():
    with pytest.raises(UnpredictableError, match="condition is undefined"):
        body = "%u = ml_program.global_load @g : i1\n" + IF.replace("%c", "%u")
        run(body, before="ml_program.global private mutable @g : i1\n")


def test_a_global_holds_what_was_stored_and_must_be_mutable_for_that():
    body = "ml_program.global_store @g = %b : index\n%r = ml_program.global_load @g : index"
    assert run(body, before="ml_program.global private mutable @g(1 : index) : index\n") == 9
    with pytest.raises(IllegalError, match="must be mutable"):
        run(body, before="ml_program.global private @g(1 : index) : index\n")


def test_a_yield_of_the_wrong_type_is_illegal():
    with pytest.raises(IllegalError, match=r"must be \(index\), not \(i32\)"):
        run(IF.replace("%b : index", "%w : i32"))


def test_affine_accesses_follow_their_maps_and_stay_in_bounds():
    text = """func.func @main(%m: memref<4xi32>) { affine.for %i = 0 to 2 {
        %v = affine.load %m[3 - %i] : memref<4xi32>
        affine.store %v, %m[%i] : memref<4xi32> } return }"""
    assert tosaref.parse(text).run(np.arange(4, dtype=np.int32))[0].tolist() == [3, 2, 2, 3]
    with pytest.raises(UnpredictableError, match="out of bounds"):
        tosaref.parse(text.replace("3 - ", "0 - ")).run(np.arange(4, dtype=np.int32))


def test_forall_gathers_the_slices_of_its_threads():
    text = """func.func @main(%x: tensor<1xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
      %r = scf.forall (%i) = (1) to (4) step (2) shared_outs(%o = %y) -> tensor<4xi32> { scf.forall.in_parallel {
        "tensor.parallel_insert_slice"(%x, %o, %i) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>,
          static_offsets = array<i64: -9223372036854775808>, static_sizes = array<i64: 1>,
          static_strides = array<i64: 1>}> : (tensor<1xi32>, tensor<4xi32>, index) -> () } }
      return %r : tensor<4xi32> }"""
    assert tosaref.parse(text).run(np.int32([7]), np.arange(4, dtype=np.int32))[0].tolist() == [0, 7, 2, 7]
