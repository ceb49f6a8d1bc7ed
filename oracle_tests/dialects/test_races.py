"""Races in parallel loops, which the documentation of `scf.parallel` and `parallel_insert_slice` leaves undefined."""

import pytest
from command import reported, written

LOOPS = ["scf.parallel (%i) = (%c0) to (%c4) step (%c1)", "scf.forall (%i) in (4)", "affine.parallel (%i) = (0) to (4)"]
ROW = "memref<4xi32>"
ADD = "%x = memref.load {0} : memref<4xi32>\n%y = arith.addi %x, %one : i32\nmemref.store %y, {0} : memref<4xi32>"
OWN = f"memref.store %one, %m[%i] : {ROW}"
MASKED = f"""%lanes = vector.step : vector<4xindex>
    %at = vector.broadcast %i : index to vector<4xindex>
    %mask = arith.cmpi PREDICATE, %lanes, %at : vector<4xindex>
    %v = vector.transfer_read %m[%c0], %one, %mask : {ROW}, vector<4xi32>
    {OWN}"""
BYTES = f"""%view = memref.view %bytes[%c0][] : memref<16xi8> to {ROW}
    %byte = memref.load %bytes[%c1] : memref<16xi8>
    memref.store %one, %view[%i] : {ROW}"""
RACES = {
    "sum": ADD.format("%m[%c0]"),
    "read before another's write": f"%x = memref.load %m[%c1] : {ROW}\n{OWN}",
    "read after another's write": f"{OWN}\n%x = memref.load %m[%c0] : {ROW}",
    "other values": f"%x = arith.index_cast %i : index to i32\nmemref.store %x, %m[%c0] : {ROW}",
    "global": f"%g = memref.get_global @g : {ROW}\n" + ADD.format("%g[%c0]"),
    "linalg": f"%p = memref.alloca() : {ROW}\n{OWN}\nlinalg.copy ins(%m : {ROW}) outs(%p : {ROW})",
    "outer loop": "scf.forall (%j) in (4) {\n" + ADD.format("%m[%j]") + "}",
    "lanes that are on": MASKED.replace("PREDICATE", "ule"),
    "bytes": BYTES,
}
NO_RACES = {
    "own element": ADD.format("%m[%i]"),
    "equal values": f"memref.store %one, %m[%c0] : {ROW}\n%x = memref.load %m[%c0] : {ROW}",
    "private": f"%p = memref.alloc() : {ROW}\nmemref.copy %m, %p : {ROW} to {ROW}\n" + ADD.format("%p[%c0]"),
    "lanes that are off": MASKED.replace("PREDICATE", "eq"),
    "bytes": BYTES.replace("%byte = ", "// "),
}


def program(loop, body):
    """The loop runs twice, and its second run does not race with its first."""
    return f"""memref.global @g : {ROW} = dense<0>
    func.func @main() -> {ROW} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %m = memref.alloc() : {ROW}
      %bytes = memref.alloc() : memref<16xi8>
      linalg.fill ins(%zero : i32) outs(%m : {ROW})
      affine.for %again = 0 to 2 {{ {loop} {{ {body} }} }}
      return %m : {ROW}
    }}"""


def outcome(folder, text):
    status, report = reported("run", *written(folder, program=text))
    return status, [finding["cause"] for finding in report["findings"]]


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("name", RACES)
def test_a_race_is_undefined_behaviour(loop, name, tmp_path):
    assert outcome(tmp_path, program(loop, RACES[name])) == (4, ["race"])


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("name", NO_RACES)
def test_iterations_that_cannot_disturb_each_other_do_not_race(loop, name, tmp_path):
    assert outcome(tmp_path, program(loop, NO_RACES[name])) == (0, [])


@pytest.mark.parametrize(("size", "wanted"), [(1, (0, [])), (2, (4, ["race"]))])
def test_inserted_slices_race_if_they_overlap(size, wanted, tmp_path):
    text = f"""func.func @main() -> tensor<3xindex> {{
      %t = arith.constant dense<9> : tensor<3xindex>
      %r = scf.forall (%i) in (2) shared_outs(%out = %t) -> tensor<3xindex> {{
        %part = tensor.splat %i : tensor<{size}xindex>
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %part into %out[%i] [{size}] [1] : tensor<{size}xindex> into tensor<3xindex>
        }}
      }}
      return %r : tensor<3xindex>
    }}"""
    assert outcome(tmp_path, text) == wanted


def test_a_race_is_a_fault_only_in_the_compiled_program(tmp_path):
    ordered, racy = (program(loop, RACES["sum"]) for loop in ("affine.for %i = 0 to 4", LOOPS[2]))
    ordered, racy = written(tmp_path, ordered=ordered, racy=racy)
    assert reported("diff", ordered, racy)[0] == 1
    assert reported("diff", racy, ordered)[0] == 4


@pytest.mark.parametrize(("iterator", "status"), [("reduction", 1), ("parallel", 4)])
def test_a_race_that_linalg_asked_for_is_not_the_compiler_s(iterator, status, tmp_path):
    total = f"""linalg.generic {{indexing_maps = [affine_map<(d) -> (d)>, affine_map<(d) -> ()>],
                                 iterator_types = ["{iterator}"]}} ins(%g : {ROW}) outs(%first : memref<i32>) {{
      ^bb0(%x: i32, %total: i32):
        %y = arith.addi %total, %one : i32
        linalg.yield %y : i32
    }}"""
    views = f"%g = memref.get_global @g : {ROW}\n%first = memref.subview %m[0] [1] [1] : {ROW} to memref<i32>\n"
    before, after = program("affine.for %i = 0 to 1", views + total), program(LOOPS[0], RACES["sum"])
    assert reported("diff", *written(tmp_path, before=before, after=after))[0] == status
