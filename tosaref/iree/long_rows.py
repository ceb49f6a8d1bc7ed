"""Lets a vector run on past the end of a row, as it does once lowered to LLVM.

MLIR leaves that to the target, and its folding of `memref.collapse_shape` into loads and stores counts on it.
"""

from __future__ import annotations

from dataclasses import replace

from tosaref.iree import DIALECT
from tosaref.plugin import (
    MOVES,
    Kernel,
    Machine,
    MemRefType,
    Operation,
    Strided,
    element_of,
    expect,
    expect_counts,
    shape_of,
)

_LENGTHEN = "iree.lengthen_rows"
_BASES = {"vector.load": 0, "vector.store": 1}


def with_long_rows(op: Operation) -> list[Operation]:
    """The operation, after a longer view of its buffer if its vectors do not divide a row."""
    position = _BASES.get(op.name)
    if position is None or len(op.operands) <= position:
        return [op]
    base, lanes = op.operands[position], shape_of((op.results or op.operands)[0].type) or ()
    *outer, row = shape_of(base.type) or (None,)
    if not (isinstance(base.type, MemRefType) and outer and row and len(lanes) == 1 and lanes[0] and row % lanes[0]):
        return [op]
    type_ = replace(base.type, shape=(*outer, row + lanes[0] - 1), layout=Strided((*[None] * len(outer), 1), None))
    view = Operation.build(_LENGTHEN, [base], [type_], location=op.location)
    op.operands[position] = view.results[0]
    return [view, op]


def _verify(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    old, new = op.operands[0].type, op.results[0].type
    buffers = isinstance(old, MemRefType) and isinstance(new, MemRefType) and element_of(old) == element_of(new)
    expect(buffers and (shape_of(new) or (None,))[-1], f"cannot see {old} as {new}")


@DIALECT.operation(_LENGTHEN, effect=MOVES, verify=_verify)
def _lengthen(op: Operation, machine: Machine) -> Kernel:
    row = (shape_of(op.results[0].type) or ())[-1]
    return lambda buffer: buffer.viewed(buffer.offset, (*buffer.shape[:-1], row), buffer.strides)
