"""The iterations of a parallel loop, with the buffers that they share watched for races."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import count

from tosaref.dialects.common.control import count_of, points
from tosaref.ir import MemRefType, Operation
from tosaref.runtime import Allocation, Machine, MemRef
from tosaref.runtime.races import ParallelLoop

Points = Iterator[tuple[int, ...]]
_OPEN = "parallel loops"
_NUMBERS = count(1)


def iterations(op: Operation, machine: Machine, cost: int) -> Callable[..., AbstractContextManager[Points]]:
    """Prepare a loop: from its ranges, and any buffers of its own that it shares, to its points in row-major order.

    A buffer that an iteration allocates is private to it.
    """
    inner = [user for user in op.walk() if user is not op]
    captured = {value for user in inner for value in user.operands if isinstance(value.type, MemRefType)}
    captured.difference_update(*(user.results for user in inner))
    captured.difference_update(*(block.arguments for user in op.walk() for region in user.regions for block in region))

    def numbered(loop: ParallelLoop, ranges: Sequence[range]) -> Points:
        for point in points(ranges):
            machine.budget.spend(cost)
            loop.now, loop.point = next(_NUMBERS), point
            yield point

    @contextmanager
    def run(ranges: Sequence[range], own: Sequence[MemRef] = ()) -> Iterator[Points]:
        machine.budget.foresee(ranges, cost)
        loop, loops = ParallelLoop(op, next(_NUMBERS)), machine.state.setdefault(_OPEN, {})
        if count_of(ranges) > 1:
            loops[loop] = []
            for memref in (*own, *(machine.values[value] for value in captured)):
                _watch(memref.allocation, loop, loops[loop])
        machine.parallel += 1
        try:
            yield numbered(loop, ranges)
        finally:
            machine.parallel -= 1
            for allocation in loops.pop(loop, ()):
                del allocation.loops[loop]

    return run


def share(memref: MemRef, machine: Machine) -> None:
    """Say that every iteration of the open loops can reach a buffer, though none is given it: a global."""
    for loop, watched in machine.state.get(_OPEN, {}).items():
        _watch(memref.allocation, loop, watched)


def _watch(allocation: Allocation, loop: ParallelLoop, watched: list[Allocation]) -> None:
    if loop not in allocation.loops and not allocation.constant:
        allocation.watch(loop)
        watched.append(allocation)
