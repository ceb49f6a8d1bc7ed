"""Old spellings of the cf dialect, which was part of std up to release 14."""

from __future__ import annotations

from tosaref.ir import I32, Dense, DenseArray, IntegerType, Operation, element_of, shape_of


def _integers(op: Operation, name: str) -> list[int] | None:
    dense = op.attributes.get(name)
    if isinstance(dense, Dense) and len(shape_of(dense.type) or ()) == 1:
        return list(map(int, dense.listed())) if isinstance(element_of(dense.type), IntegerType) else None
    return None


def case_segments(op: Operation, release: int) -> None:
    """Release 13 gives the offset of each case's operands, and 14 and 15 give their sizes as a tensor."""
    sizes = _integers(op, "case_operand_segments")
    if (offsets := _integers(op, "case_operand_offsets")) is not None:
        del op.attributes["case_operand_offsets"]
        sizes = [end - start for start, end in zip(offsets, [*offsets[1:], len(op.segments(3)[2])])]
    if sizes is not None:
        op.attributes["case_operand_segments"] = DenseArray(tuple(sizes), I32)
    elif release == 13 and len(op.successors) == 1:
        op.attributes.setdefault("case_operand_segments", DenseArray((), I32))
