"""Runs a nest.

The loops whose iterations cannot affect each other are *lanes*: the body runs over all of them at once. The other
loops are *steps*, taken in order. With no lanes, this is the loop nest as MLIR defines it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from tosaref.dialects.common.control import types_of
from tosaref.dialects.linalg.accumulation import recognise
from tosaref.dialects.linalg.indexing import cut, grid, locator, points, tiles
from tosaref.dialects.linalg.nest import Nest, index_operations
from tosaref.dialects.linalg.planning import Plan, narrowed, planned
from tosaref.dialects.linalg.tabulation import tabulated
from tosaref.ir import Array, MemRefType, ShapedType, UnpredictableError
from tosaref.runtime import Kernel, Machine, MemRef, Poisoned, rearranged
from tosaref.runtime.budget import steps_of, steps_over_lanes

INDICES = "linalg.index"
"""The key in `Machine.state` of the indices of the innermost running nest."""
TERMS = "linalg.terms"
"""The key of the size of its reduction loops, or of 0 if it has none. Only a stepwise machine has it."""

PLANS_KEPT = 64
STEPS_PER_OPERAND = 2
"""What it costs to find and fetch an element."""
TERMS_PER_STEP = 2**15
"""Of a sum that runs over whole arrays."""
TILE = 2**16
"""Lanes whose intermediate values stay in the cache."""


class Evaluation:
    def __init__(self, nest: Nest, machine: Machine) -> None:
        self.nest, self.machine = nest, machine
        block = nest.op.body
        inner = [op for top in block.operations for op in top.walk()]
        used = {value for op in inner for value in op.operands}
        self.body = machine.block(block)
        self.cost = steps_of(block) + STEPS_PER_OPERAND * len(block.arguments)
        self.reads = [argument in used for argument in block.arguments]
        self.shaped = [isinstance(value.type, ShapedType) for value in nest.op.operands]
        self.indexed = any(index_operations(block))
        self.lanewise = all(
            machine.registry[op.name].lanewise
            and not (op.operands and any(isinstance(value.type, ShapedType) for value in op.results))
            for op in inner
        )
        # An observer is promised whole arrays, and a single operation of arith has no intermediate values.
        self.tileable = machine.observer is None and (len(inner) > 2 or inner[0].dialect == "math")
        self.tabulable = self.tileable and not self.indexed and len(inner) > 2
        self.writes_buffers = any(isinstance(value.type, MemRefType) for value in nest.outputs)
        self.captured = [value for value in used if isinstance(value.type, MemRefType)]
        self.accumulation = None if machine.stepwise else recognise(nest, machine)
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def run(self, *operands: Any) -> Any:
        shapes = tuple(value.shape for value in operands)
        plan = self._plans.get(shapes) or self._plan(shapes)
        outer = self.machine.state.get(INDICES)
        if self.machine.stepwise:
            reduced = [size for size, parallel in zip(plan.sizes, self.nest.parallel) if not parallel]
            self.machine.state[TERMS] = prod(reduced) if reduced else 0
        if 0 in plan.sizes:
            outputs: Sequence[Any] = operands[self.nest.inputs :]
        elif not self.lanewise or (self.writes_buffers and self._entangled(plan, operands)):
            outputs = self._in_memory(plan.sizes, [], operands)
        elif plan.placements is None or (lanes := self._as_values(plan, operands)) is None:
            outputs = self._in_memory(plan.sizes, plan.lanes, operands)
        else:
            outputs = [rearranged(*pair) for pair in zip(plan.placements, lanes)]
            for position, output in enumerate(operands[self.nest.inputs :]):
                if type(output) is MemRef:
                    output.write(outputs[position])
                    outputs[position] = output
        self.machine.state[INDICES] = outer
        results = [output for output in outputs if type(output) is not MemRef]
        return results[0] if len(results) == 1 else results

    def _plan(self, shapes: tuple[tuple[int, ...], ...]) -> Plan:
        if len(self._plans) >= PLANS_KEPT:
            self._plans.clear()
        plan = self._plans[shapes] = planned(self.nest, shapes, self.machine)
        return plan

    def _entangled(self, plan: Plan, operands: Sequence[Any]) -> bool:
        """Whether one point can see, through a buffer that is written, what another did."""
        maps = self.nest.maps
        captured = [self.machine.values.get(value) for value in self.captured]
        for position in range(self.nest.inputs, len(operands)):
            output = operands[position]
            if type(output) is not MemRef:
                continue
            if output.overlaps_itself() or any(_overlap(output, other) for other in captured):
                return True
            for other_position, other in enumerate(operands):
                if other_position != position and _overlap(output, other):
                    same = (other.offset, other.strides) == (output.offset, output.strides)
                    if plan.steps or not same or maps[other_position] != maps[position]:
                        return True
        return False

    def _as_values(self, plan: Plan, operands: Sequence[Any]) -> Sequence[Any] | None:
        """The lanes of each output, or None if only loads at every step keep within memory."""
        values: list[Any] = [
            None if not read else value.read() if type(value) is MemRef else value
            for value, read in zip(operands, self.reads)
        ]
        if not plan.steps:
            return self._in_lanes(plan, values)
        # An accumulation makes its own tiles, and runs none of the kernels that an observer sees.
        piece = plan.room or (0 if self.accumulation else TILE)
        divisible = piece and (self.accumulation or self.machine.observer is None) and not self.indexed
        if divisible and (pieces := self._in_pieces(plan, values, piece)):
            return pieces
        return None if plan.room else self._in_lanes(plan, values)

    def _in_pieces(self, plan: Plan, values: Sequence[Any], piece: int) -> list[Array] | None:
        """Take all the steps for some of the lanes at a time, if there are many and all turns out defined."""
        shape = tuple(plan.sizes[loop] for loop in plan.lanes)
        if prod(shape) <= piece:
            return None
        return _assembled(shape, piece, lambda tile: self._in_lanes(narrowed(plan, self.nest, tile), list(values)))

    def _in_lanes(self, plan: Plan, values: list[Any]) -> Sequence[Any]:
        """Carry the outputs from step to step as values."""
        inputs, depth = self.nest.inputs, len(plan.steps)
        counts = tuple(plan.sizes[loop] for loop in plan.steps)
        if self.accumulation and depth:
            self.machine.budget.spend(prod(plan.sizes) // TERMS_PER_STEP)
            total = self.accumulation.run(values, plan.views, counts)
            if total is not None:
                return [total]
        viewed = [position for position, value in enumerate(values) if value is not None and self.shaped[position]]
        for position in viewed:
            values[position] = rearranged(plan.views[position], values[position])
        if not depth:
            indices = grid(plan.sizes, plan.lanes) if self.indexed else []
            if self.tileable and prod(plan.sizes) > TILE and (quick := self._in_cache(plan, values, indices)):
                return quick
            self.machine.state[INDICES] = indices
            results: Sequence[Any] = self.body(*values)
            return results

        moving = []
        for position in viewed:
            view = values[position]
            values[position] = rearranged(itemgetter((0,) * depth), view)
            if prod(view.shape[:depth]) > 1:
                moving.append((position, rearranged(lambda a: np.broadcast_to(a, counts + a.shape[depth:]), view)))
        for point, _ in self._steps(plan.sizes, plan.lanes, self.indexed):
            for position, view in moving:
                values[position] = view[point] if type(view) is np.ndarray else rearranged(itemgetter(point), view)
            values[inputs:] = self.body(*values)
        return values[inputs:]

    def _in_cache(self, plan: Plan, values: Sequence[Any], indices: Sequence[Array]) -> list[Array] | None:
        """Run the body on a table, or a tile at a time. Gives None on poison or a fault, which need whole arrays."""
        if any(type(value) is Poisoned for value in values):
            return None
        types = types_of(self.nest.op.body.arguments)
        if self.tabulable and (found := tabulated(lambda row: _if_defined(self.body, *row), values, types)):
            return found

        def on_tile(tile: Sequence[slice]) -> Any:
            self.machine.state[INDICES] = [cut(index, tile) for index in indices]
            return self.body(*(cut(value, tile) if value is not None and value.shape else value for value in values))

        return _assembled(tuple(plan.sizes), TILE, on_tile)

    def _in_memory(self, sizes: list[int], lanes: list[int], operands: Sequence[Any]) -> Sequence[Any]:
        """Load and store at every step."""
        inputs = self.nest.inputs
        buffers = [
            MemRef.holding(value) if position >= inputs and type(value) is not MemRef else value
            for position, value in enumerate(operands)
        ]
        locators = [locator(map_, value.shape) for map_, value in zip(self.nest.maps, operands)]
        shape = [sizes[loop] for loop in lanes]
        for _, indices in self._steps(sizes, lanes, True):
            places = [locate(indices) for locate in locators]
            arguments = [
                None if not read else value.read(place) if type(value) is MemRef else _element(value, place)
                for value, place, read in zip(buffers, places, self.reads)
            ]
            for buffer, place, value in zip(buffers[inputs:], places[inputs:], self.body(*arguments)):
                if lanes:
                    place = tuple(np.broadcast_to(index, shape) for index in place)
                    value = value if place else rearranged(lambda a: a.reshape(()), value)
                buffer.write(value, place)
        return [old if old is new else new.read() for old, new in zip(operands[inputs:], buffers[inputs:])]

    def _steps(self, sizes: list[int], lanes: list[int], indexed: bool) -> Iterator[tuple[tuple[int, ...], list[Any]]]:
        """Each step in order, with the indices of all loops if they are wanted."""
        steps = [loop for loop in range(len(sizes)) if loop not in lanes]
        indices = self.machine.state[INDICES] = grid(sizes, lanes) if indexed else []
        cost = steps_over_lanes(self.cost, prod(sizes[loop] for loop in lanes))
        self.machine.budget.foresee([range(sizes[loop]) for loop in steps], cost)
        for point in points([sizes[loop] for loop in steps]):
            self.machine.budget.spend(cost)
            if indexed:
                for loop, index in zip(steps, point):
                    indices[loop] = np.int64(index)
            yield point, indices


def _assembled(shape: tuple[int, ...], limit: int, on_tile: Kernel) -> list[Array] | None:
    """The outputs that `on_tile` gives a tile of at a time, unless one has poison or a fault."""
    outputs: list[Array] = []
    for tile in tiles(shape, limit):
        if (parts := _if_defined(on_tile, tile)) is None:
            return None
        outputs = outputs or [np.empty(shape, part.dtype) for part in parts]
        for output, part in zip(outputs, parts):
            output[tile] = part
    return outputs


def _if_defined(compute: Kernel, *arguments: Any) -> Sequence[Array] | None:
    try:
        results: Sequence[Any] = compute(*arguments)
    except UnpredictableError:
        return None
    return None if Poisoned in map(type, results) else results


def _element(value: Any, place: tuple[Any, ...]) -> Any:
    return rearranged(itemgetter(place), value) if place else value


def _overlap(a: MemRef, b: Any) -> bool:
    return type(b) is MemRef and a.allocation is b.allocation and np.shares_memory(a.data, b.data)
