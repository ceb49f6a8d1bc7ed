"""`vector.print`. What it prints is no output of the program, so it may be poison."""

from __future__ import annotations

from tosaref.ir import Operation
from tosaref.lowered.registry import operation
from tosaref.lowered.shaped import expect_operands
from tosaref.lowered.vector.rules import vector_or_scalar
from tosaref.runtime import Kernel, Machine


def _verify_print(op: Operation, machine: Machine) -> None:
    expect_operands(op, 0, 0, most=1)
    for operand in op.operands:
        vector_or_scalar(operand, "what is printed")


@operation("vector.print", verify=_verify_print)
def _print(op: Operation, machine: Machine) -> Kernel:
    machine.note("vector.print is skipped: what it prints is not compared")
    return lambda *printed: None
