"""Folding and fusion change how often kernels run, and nothing that a user can see."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

import tosaref
from tosaref.dialects import installed
from tosaref.files import functions, programs
from tosaref.ir import MOVES, Dialect, UnpredictableError
from tosaref.runtime import DeclinedError, Fusion
from tosaref.runtime.work import METER

FOLDED = """
func.func @main(%x: tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>) {{
  %a = arith.constant dense<[6, 8]> : tensor<2xi32>
  %b = arith.constant dense<{divisor}> : tensor<2xi32>
  %early = arith.divsi %a, %x : tensor<2xi32>
  %late = arith.divsi %a, %b : tensor<2xi32>
  return %early, %late : tensor<2xi32>, tensor<2xi32>
}}"""
CHAIN = """
func.func @main(%x: i32, %y: i32) -> (i32, i32) {
  %a = arith.divsi %x, %x : i32
  %other = arith.remsi %x, %y : i32
  %b = arith.addi %a, %x : i32
  return %b, %other : i32, i32
}"""


def test_a_folded_result_is_the_users_own_in_each_call():
    program = tosaref.parse(FOLDED.format(divisor=2))
    program.run(np.int32([1, 1]))[1][:] = 0
    assert program.run(np.int32([1, 1]))[1].tolist() == [3, 4]
    assert program.function.machine.constant(program.function.op.body.operations[3].results[0]).tolist() == [3, 4]


@pytest.mark.parametrize(("x", "line"), [(0, 5), (1, 6)])
def test_a_fault_among_constants_comes_in_its_turn(x, line):
    with pytest.raises(UnpredictableError, match="division by zero") as caught:
        tosaref.parse(FOLDED.format(divisor=0)).run(np.int32([x, x]))
    assert caught.value.location.line == line


def test_a_first_run_counts_the_same_work_as_later_ones():
    program, done = tosaref.parse(FOLDED.format(divisor=2)), []
    for _ in range(2):
        before = METER.done
        program.run(np.int32([1, 1]))
        done.append(METER.done - before)
    assert done[0] == done[1] > 0


def test_a_variable_is_not_taken_for_a_constant():
    program = tosaref.parse("""
    ml_program.global private mutable @g(dense<1> : tensor<i32>) : tensor<i32>
    func.func @main(%x: tensor<i32>) -> tensor<i32> {
      ml_program.global_store @g = %x : tensor<i32>
      %g = ml_program.global_load @g : tensor<i32>
      return %g : tensor<i32>
    }""")
    assert [program.run(np.int32(x))[0] for x in (5, 7)] == [5, 7]


def fused(planned):
    """`CHAIN` with a plan that is due after two runs."""
    program = tosaref.parse(CHAIN)
    first = program.function.verified().op.body.operations[0]

    def fuse(chains, machine):
        (chain,) = chains.of(lambda op, machine: True, machine)
        return [Fusion(chain, lambda operands: (), lambda operands: planned, lambda work: 2)]

    first.spec = replace(first.spec, fuse=fuse)
    return program


def wrong(operands):
    return np.int32(99), np.int32(99)


def declining(operands):
    raise DeclinedError


@pytest.mark.parametrize(("planned", "third"), [(wrong, [99, 99]), (declining, [8, 3])])
def test_a_plan_stands_for_its_operations_after_the_plain_runs_unless_it_declines(planned, third):
    program = fused(planned)
    assert [program.run(np.int32(7), np.int32(4)) for _ in range(3)] == [[8, 3], [8, 3], third]


def test_an_observer_sees_no_fusion():
    function = fused(wrong).function
    machine = function.watched(lambda op, kernel: kernel)
    assert [function.run([np.int32(7), np.int32(4)], machine) for _ in range(3)] == [[8, 3]] * 3


@pytest.mark.parametrize(("x", "y", "line"), [(0, 0, 3), (0, 1, 3), (1, 0, 4)])
def test_the_first_fault_in_the_text_is_reported_when_a_plan_declines(x, y, line):
    program = fused(declining)
    for _ in range(2):
        program.run(np.int32(7), np.int32(4))
    with pytest.raises(UnpredictableError) as caught:
        program.run(np.int32(x), np.int32(y))
    assert caught.value.location.line == line


def test_a_plug_in_runs_in_each_call_though_its_operands_are_constant(monkeypatch):
    dialect, tickets = Dialect("toy"), count()
    declare = dialect.operation("toy.next", effect=MOVES, verify=lambda op, machine: None)
    declare(lambda op, machine: lambda x: x + next(tickets))
    registry = installed().extended(dialect)
    for module in (programs, functions):
        monkeypatch.setattr(module, "installed", lambda: registry)
    program = tosaref.parse("""
    func.func @main() -> i32 {
      %c = arith.constant 5 : i32
      %r = "toy.next"(%c) : (i32) -> i32
      return %r : i32
    }""")
    assert [program.run()[0] for _ in range(2)] == [5, 6]


def test_an_unknown_operation_with_a_body_shows_its_constant_operand_in_each_run():
    text = """
    func.func @main(%x: i32) {
      %c = arith.constant 5 : i32
      %r = "some.sink"(%c) ({ "some.end"() : () -> () }) : (i32) -> i32
      return
    }"""
    assert tosaref.diff(tosaref.parse(text), tosaref.parse(text.replace("5", "6"))).verdict == "mismatch"
