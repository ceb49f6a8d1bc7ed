"""Old spellings of the memref dialect."""

from __future__ import annotations

from tosaref.ir import Operation, Value


def gives_its_operand(op: Operation, release: int) -> None:
    if len(op.operands) == 1 and not op.results:
        op.results = [Value(op.operands[0].type, "", op)]
