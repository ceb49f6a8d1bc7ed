"""Old spellings of the scf dialect."""

from __future__ import annotations

from tosaref.ir import DYNAMIC, I32, DenseArray, Operation, Value


def ends_with_yield(op: Operation) -> int | None:
    operations = op.regions[0][0].operations if op.regions and op.regions[0] else []
    return 17 if operations and operations[-1].name == "scf.yield" and not operations[-1].operands else None


def merge_reductions(op: Operation, release: int) -> None:
    """Up to release 17, each result has an scf.reduce of its own, anywhere in the body."""
    if not ends_with_yield(op):
        return
    *operations, last = op.body.operations
    reductions = [inner for inner in operations if inner.name == "scf.reduce"]
    merged = Operation.build(
        "scf.reduce",
        [value for reduction in reductions for value in reduction.operands],
        regions=[region for reduction in reductions for region in reduction.regions],
        location=(reductions[0] if reductions else last).location,
    )
    merged.fault = next((reduction.fault for reduction in reductions if reduction.fault), None)
    op.body.operations = [*(inner for inner in operations if inner.name != "scf.reduce"), merged]


def thread_counts(op: Operation, release: int) -> None:
    """scf.foreach_thread has only upper bounds."""
    if op.old_name != "scf.foreach_thread":
        return
    if "operandSegmentSizes" in op.attributes:
        rank = len(op.segments(2)[0])
    else:
        rank = len(op.operands)
        _share_destinations(op)
    op.attributes.update(
        operandSegmentSizes=DenseArray((0, rank, 0, len(op.operands) - rank), I32),
        staticLowerBound=DenseArray((0,) * rank),
        staticUpperBound=DenseArray((DYNAMIC,) * rank),
        staticStep=DenseArray((1,) * rank),
    )


def _share_destinations(op: Operation) -> None:
    """On release 15, each insertion names a tensor from outside the loop, and makes one result."""
    for last in op.body.operations[-1:]:
        for insert in last.body.operations:
            if len(insert.operands) > 1:
                destination = insert.operands[1]
                insert.operands[1] = Value(destination.type, destination.name)
                op.operands.append(destination)
                op.body.arguments.append(insert.operands[1])
