"""`vector.print`."""

from __future__ import annotations

from typing import Any, Literal

from tosaref.dialects.common.printout import PUNCTUATION, show_text, show_vector
from tosaref.dialects.common.shaped import expect_operands
from tosaref.dialects.vector import DIALECT, syntax
from tosaref.dialects.vector.rules import vector_or_scalar
from tosaref.ir import INDEX, MOVES, Attributes, IntegerType, Operation, VectorType, element_of
from tosaref.runtime import Kernel, Machine, expect, rearranged


class Printed(Attributes):
    punctuation: Literal["no_punctuation", "newline", "comma", "open", "close"] = "newline"
    stringLiteral: str | None = None


def _verify_print(op: Operation, machine: Machine) -> None:
    expect_operands(op, 0, 0, most=1)
    printed = Printed.of(op)
    alone = not op.operands and printed.punctuation == "newline"
    expect(printed.stringLiteral is None or alone, "a string is printed with neither a value nor punctuation")
    for operand in op.operands:
        vector_or_scalar(operand, "what is printed")


@DIALECT.operation("vector.print", effect=MOVES, verify=_verify_print, syntax=syntax.PRINT, attributes=Printed)
def _print(op: Operation, machine: Machine) -> Kernel:
    printed = Printed.of(op)
    end = PUNCTUATION[printed.punctuation] if printed.stringLiteral is None else printed.stringLiteral
    if not op.operands:
        return lambda: show_text(machine, op, end)
    type_ = op.operands[0].type
    element = element_of(type_)
    unsigned = element == INDEX or (isinstance(element, IntegerType) and element.sign == "u")
    # A vector of rank 0 has brackets too.
    shape = type_.shape or (1,) if isinstance(type_, VectorType) else ()

    def run(value: Any) -> None:
        show_vector(machine, op, rearranged(lambda array: array.reshape(shape), value), unsigned)
        show_text(machine, op, end)

    return run
