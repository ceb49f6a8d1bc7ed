"""Old spellings of the memref dialect."""

from __future__ import annotations

from tosaref.ir import Operation, Value
from tosaref.ir.legacy_history import renamed, upgrade

renamed(13, {"linalg.collapse_shape": "memref.collapse_shape", "linalg.expand_shape": "memref.expand_shape"})


@upgrade("memref.assume_alignment")
def _gives_its_operand(op: Operation, release: int) -> None:
    if len(op.operands) == 1 and not op.results:
        op.results = [Value(op.operands[0].type, "", op)]
