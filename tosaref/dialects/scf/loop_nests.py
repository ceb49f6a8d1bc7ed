"""Runs a perfect nest of `scf.for` that ends in one `memref.store` over many of its points at once.

A loop whose variable is an index of the store gives each iteration elements of its own. If no iteration reads
another's, those loops are lanes. The others are taken in order, so a reduction keeps its order and its rounding.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tosaref.dialects.common.control import count_of, countable, points
from tosaref.ir import INDEX, Attributes, Operation, ShapedType
from tosaref.runtime import Machine, Shadowed
from tosaref.runtime.budget import steps_over_lanes

FEWEST_LANES = 8
"""Below this, arithmetic on scalars is faster."""
MOST_LANES = 2**20
"""Above this the outermost loop runs in order, which bounds the memory that the body's values take."""


class Counted(Attributes):
    """Of `scf.for` and `scf.parallel`."""

    unsignedCmp: bool = False
    without_effect = ("mapping", "loop_annotation")


def over_lanes(outermost: Operation, machine: Machine) -> Callable[[], bool] | None:
    """If the nest has the form, a function that runs it, or else does nothing and gives False."""
    loops = [outermost]
    while len(inner := loops[-1].body.operations[:-1]) == 1 and inner[0].name == "scf.for":
        loops.append(inner[0])
    variables = [loop.body.arguments[0] for loop in loops]
    if not _is_box(loops) or not _only_stores_last(inner, machine):
        return None
    target, *indices = inner[-1].operands[1:]
    lanes = [axis for axis, variable in enumerate(variables) if variable in indices]
    steps = [axis for axis in range(len(loops)) if axis not in lanes]
    others = {op.operands[0] for op in inner if op.name == "memref.load" and op.operands != [target, *indices]}
    if not lanes or target in others or any(value.owner in inner for value in (target, *others)):
        return None
    body = machine.block(loops[-1].body)

    def run() -> bool:
        values = machine.values
        bounds = [[values[bound] for bound in loop.operands] for loop in loops]
        if any(Shadowed in map(type, triple) or triple[2] <= 0 or triple[1] <= triple[0] for triple in bounds):
            return False
        ranges = [countable(range(*map(int, triple))) for triple in bounds]
        count = count_of([ranges[axis] for axis in lanes])
        written = values[target]
        shared = any(np.may_share_memory(values[other].data, written.data) for other in others)
        if not FEWEST_LANES <= count <= MOST_LANES or shared or written.overlaps_itself():
            return False
        for axis, lane in zip(lanes, np.ix_(*(ranges[axis] for axis in lanes))):
            values[variables[axis]] = lane
        for depth, loop in enumerate(loops):
            machine.coverage.passes[loop.body] += count_of(ranges[: depth + 1])
        cost = steps_over_lanes(len(inner), count)
        machine.budget.foresee([ranges[axis] for axis in steps], cost)
        for point in points([ranges[axis] for axis in steps]):
            machine.budget.spend(cost)
            machine.budget.charge(cost)
            for axis, index in zip(steps, point):
                values[variables[axis]] = np.int64(index)
            body(values[variables[-1]])
        return True

    return run


def _is_box(loops: Sequence[Operation]) -> bool:
    """Whether the loops carry nothing, and count signed indices between bounds that are known before the nest."""
    variables = {loop.body.arguments[0] for loop in loops}
    return all(
        not loop.results
        and loop.operands[0].type == INDEX
        and not Counted.of(loop).unsignedCmp
        and variables.isdisjoint(loop.operands)
        for loop in loops
    )


def _only_stores_last(body: Sequence[Operation], machine: Machine) -> bool:
    return (
        bool(body)
        and body[-1].name == "memref.store"
        and not isinstance(body[-1].operands[0].type, ShapedType)
        and all(machine.registry[op.name].lanewise and not op.regions for op in body[:-1])
        and not any(isinstance(result.type, ShapedType) for op in body for result in op.results)
    )
