"""`vector.print`. What it prints is no output of the program, so it may be poison."""

from __future__ import annotations

from tosaref.dialects.common.shaped import expect_operands
from tosaref.dialects.vector import DIALECT, syntax
from tosaref.dialects.vector.rules import vector_or_scalar
from tosaref.ir import (
    MOVES,
    Attributes,
    Operation,
)
from tosaref.runtime import Kernel, Machine


class Printed(Attributes):
    without_effect = ("punctuation", "stringLiteral")


def _verify_print(op: Operation, machine: Machine) -> None:
    expect_operands(op, 0, 0, most=1)
    for operand in op.operands:
        vector_or_scalar(operand, "what is printed")


@DIALECT.operation("vector.print", effect=MOVES, verify=_verify_print, syntax=syntax.PRINT, attributes=Printed)
def _print(op: Operation, machine: Machine) -> Kernel:
    machine.note("vector.print is skipped: what it prints is not compared")
    return lambda *printed: None
