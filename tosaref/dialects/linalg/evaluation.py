"""Runs a nest as MLIR defines it: at each point, in order, load the elements, run the body and store its results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from tosaref.dialects.linalg.indexing import grid, locator, points
from tosaref.dialects.linalg.nest import Nest
from tosaref.runtime import Machine, MemRef, Shadowed, rearranged
from tosaref.runtime.budget import steps_of, steps_over_lanes

INDICES = "linalg.index"
"""The key in `Machine.state` of the indices of the innermost running nest."""
STEPS_PER_OPERAND = 2
"""What it costs to find and fetch an element."""
_WORK_PER_ACCESS = 4
_WORK_PER_SHADOWED_ELEMENT = 12
"""An operation that meets a shadow takes NumPy's slow way, even on scalars."""


class Evaluation:
    def __init__(self, nest: Nest, machine: Machine) -> None:
        self.nest, self.machine = nest, machine
        block = nest.op.body
        used = {value for top in block.operations for op in top.walk() for value in op.operands}
        self.body = machine.block(block)
        self.cost = steps_of(block) + STEPS_PER_OPERAND * len(block.arguments)
        self.reads = [argument in used for argument in block.arguments]

    def outputs(self, sizes: Sequence[int], operands: Sequence[Any], lanes: Sequence[int] = ()) -> Sequence[Any]:
        """The outputs after loops of these sizes. A loop among `lanes` takes all of its indices at once."""
        inputs = self.nest.inputs
        buffers = [
            MemRef.holding(value) if position >= inputs and type(value) is not MemRef else value
            for position, value in enumerate(operands)
        ]
        locators = [locator(map_, value.shape) for map_, value in zip(self.nest.maps, operands)]
        shape = [sizes[loop] for loop in lanes]
        for _, indices in self.steps(sizes, lanes):
            places = [locate(indices) for locate in locators]
            elements = [_load(*access) if read else None for access, read in zip(zip(buffers, places), self.reads)]
            shadows = sum(type(element) is Shadowed for element in elements)
            self.machine.budget.charge(_WORK_PER_ACCESS * len(places) + _WORK_PER_SHADOWED_ELEMENT * shadows)
            for buffer, place, value in zip(buffers[inputs:], places[inputs:], self.body(*elements)):
                _store(buffer, place, value, shape)
        return [old if old is new else new.read() for old, new in zip(operands[inputs:], buffers[inputs:])]

    def steps(
        self, sizes: Sequence[int], lanes: Sequence[int], indexed: bool = True
    ) -> Iterator[tuple[tuple[int, ...], list[Any]]]:
        """Each step in order, with the indices of all loops if they are wanted."""
        steps = [loop for loop in range(len(sizes)) if loop not in lanes]
        indices = self.machine.state[INDICES] = grid(sizes, lanes) if indexed else []
        cost = steps_over_lanes(self.cost, prod(sizes[loop] for loop in lanes))
        self.machine.budget.foresee([range(sizes[loop]) for loop in steps], cost)
        for point in points([sizes[loop] for loop in steps]):
            self.machine.budget.spend(cost)
            self.machine.budget.charge(cost)
            if indexed:
                for loop, index in zip(steps, point):
                    indices[loop] = np.int64(index)
            yield point, indices


def _load(operand: Any, place: tuple[Any, ...]) -> Any:
    if type(operand) is MemRef:
        return operand.read(place)
    return rearranged(itemgetter(place), operand) if place else operand


def _store(buffer: MemRef, place: tuple[Any, ...], value: Any, lanes: Sequence[int]) -> None:
    if lanes:
        place = tuple(np.broadcast_to(index, lanes) for index in place)
        value = value if place else rearranged(lambda a: a.reshape(()), value)
    buffer.write(value, place)
