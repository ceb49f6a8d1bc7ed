"""Old spellings of the bufferization dialect, which grew out of memref."""

from __future__ import annotations

from tosaref.ir import I32, DenseArray, Operation, Unit


def no_size_hint(op: Operation, release: int) -> None:
    if isinstance(sizes := op.get("operandSegmentSizes"), tuple) and len(sizes) == 2:
        op.attributes["operandSegmentSizes"] = DenseArray((*sizes, 0), I32)


def stored(op: Operation, release: int) -> None:
    if op.old_name == "memref.tensor_store":
        op.attributes["writable"] = Unit()
