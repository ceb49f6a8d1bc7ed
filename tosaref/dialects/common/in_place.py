"""Finds the tensors that a `for` loop can carry in a private buffer, so that no iteration copies them whole.

The operations named here take a `MemRef` in place of that tensor: a reader copies what it reads, and an updater writes
to the buffer and gives it back.
"""

from __future__ import annotations

from tosaref.ir import Block, Operation, TensorType, Value

_READERS = {"tensor.extract_slice", "tensor.dim", "vector.transfer_read"}
_UPDATERS = {"tensor.insert_slice", "tensor.insert", "vector.transfer_write"}
"""The destination of each is operand 1."""
_LOOPS = {"scf.for", "affine.for"}


def updated_in_place(loop: Operation) -> list[int]:
    """The positions of the carried tensors whose old contents nothing can see after an update."""
    return [position for position in range(len(loop.results)) if _is_linear(loop, position)]


def _is_linear(loop: Operation, position: int) -> bool:
    block = loop.body
    value: Value | None = block.arguments[1 + position]
    while value is not None and isinstance(value.type, TensorType) and (uses := _uses(value, block)):
        *reads, (last, operand) = uses
        if any(op.name not in _READERS or index != 0 for op, index in reads):
            return False
        if last is block.operations[-1]:
            return operand == position
        value = _updated(last, operand)
    return False


def _uses(value: Value, block: Block) -> list[tuple[Operation, int]]:
    """Each user in order, with the number of its operand. There are none if a nested region uses the value."""
    uses = []
    for op in block.operations:
        if any(value in inner.operands for inner in op.walk() if inner is not op):
            return []
        uses += [(op, index) for index, operand in enumerate(op.operands) if operand is value]
    return uses


def _updated(op: Operation, operand: int) -> Value | None:
    """The result that takes over the buffer of this operand."""
    if op.name in _UPDATERS and operand == 1:
        return op.results[0]
    position = operand - (len(op.operands) - len(op.results))
    return op.results[position] if op.name in _LOOPS and position >= 0 and _is_linear(op, position) else None
