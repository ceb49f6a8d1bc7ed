"""Runs a body over many points at once.

The loops whose iterations cannot affect each other are *lanes*. The other loops are *steps*, taken in order.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from tosaref.dialects.linalg.evaluation import INDICES, Evaluation
from tosaref.dialects.linalg.indexing import cut, grid
from tosaref.dialects.linalg.nest import index_operations
from tosaref.dialects.linalg.shortcuts.accumulation import recognise
from tosaref.dialects.linalg.shortcuts.planning import Plan, narrowed
from tosaref.dialects.linalg.shortcuts.tabulation import tabulated
from tosaref.dialects.linalg.shortcuts.tiling import assembled, if_defined
from tosaref.ir import AffineMap, Array, Dim, MemRefType, ShapedType
from tosaref.runtime import MemRef, Shadowed, rearranged
from tosaref.runtime.races import UNWATCHED

TERMS_PER_STEP = 2**15
"""Of a sum that runs over whole arrays."""
TILE = 2**16
"""Lanes whose intermediate values stay in the cache."""


class Lanes:
    def __init__(self, plain: Evaluation) -> None:
        nest, machine = plain.nest, plain.machine
        self.plain, self.nest, self.machine, self.body = plain, nest, machine, plain.body
        inner = [op for top in nest.op.body.operations for op in top.walk()]
        self.shaped = [isinstance(value.type, ShapedType) for value in nest.op.operands]
        self.covered = [_covers(map_) for map_ in nest.maps]
        self.parallel = [loop for loop, parallel in enumerate(nest.parallel) if parallel]
        written = [map_.results for map_ in nest.maps[nest.inputs :]]
        self.colliding = [loop for loop in self.parallel if any(Dim(loop) not in results for results in written)]
        self.indexed = any(index_operations(nest.op.body))
        self.lanewise = all(
            machine.registry[op.name].lanewise
            and not (op.operands and any(isinstance(value.type, ShapedType) for value in op.results))
            for op in inner
        )
        # An observer is promised whole arrays, and a single operation of arith has no intermediate values.
        self.tileable = machine.observer is None and (len(inner) > 2 or inner[0].dialect == "math")
        self.tabulable = self.tileable and not self.indexed and len(inner) > 2
        self.writes_buffers = any(isinstance(value.type, MemRefType) for value in nest.outputs)
        self.captured = {value for op in inner for value in op.operands if isinstance(value.type, MemRefType)}
        self.accumulation = None if machine.stepwise else recognise(nest, machine)

    def outputs(self, plan: Plan, operands: Sequence[Any]) -> Sequence[Any] | None:
        """What `Evaluation.outputs` gives, or None if the points must be taken one by one."""
        entangled = self.writes_buffers and self._entangled(plan, operands)
        if any(plan.sizes[loop] > 1 for loop in (self.parallel if entangled else self.colliding)):
            self.machine.state[UNWATCHED] = self.nest.op
        if entangled or not self.lanewise:
            return None
        if plan.placements is None or (lanes := self._as_values(plan, operands)) is None:
            return self.plain.outputs(plan.sizes, operands, plan.lanes)
        outputs = [rearranged(*pair) for pair in zip(plan.placements, lanes)]
        for position, output in enumerate(operands[self.nest.inputs :]):
            if type(output) is MemRef:
                output.write(outputs[position])
                outputs[position] = output
        return outputs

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
                    same = (other.data.ctypes.data, other.strides) == (output.data.ctypes.data, output.strides)
                    if plan.steps or not same or maps[other_position] != maps[position]:
                        return True
        return False

    def _as_values(self, plan: Plan, operands: Sequence[Any]) -> Sequence[Any] | None:
        """The lanes of each output, or None if only loads at every step keep within memory."""
        values: list[Any] = [
            None if not read else value.read(... if whole else None) if type(value) is MemRef else value
            for value, read, whole in zip(operands, self.plain.reads, self.covered)
        ]
        if not plan.steps:
            return self._mapped(plan, self._viewed(plan, values))
        return self._reduced_in_pieces(plan, values) or (None if plan.room else self._reduced(plan, values))

    def _viewed(self, plan: Plan, values: Sequence[Any]) -> list[Any]:
        return [
            rearranged(view, value) if shaped and value is not None else value
            for value, view, shaped in zip(values, plan.views, self.shaped)
        ]

    def _mapped(self, plan: Plan, views: Sequence[Any]) -> Sequence[Any]:
        """A nest with no steps."""
        indices = grid(plan.sizes, plan.lanes) if self.indexed else []
        large = self.tileable and prod(plan.sizes) > TILE and Shadowed not in map(type, views)
        if large and (quick := self._from_table(views) or self._in_tiles(plan, views, indices)):
            return quick
        self.machine.state[INDICES] = indices
        results: Sequence[Any] = self.body(*views)
        return results

    def _from_table(self, views: Sequence[Any]) -> list[Array] | None:
        types = [value.type for value in self.nest.op.body.arguments]
        return tabulated(lambda row: if_defined(self.body, *row), views, types) if self.tabulable else None

    def _in_tiles(self, plan: Plan, views: Sequence[Any], indices: Sequence[Array]) -> list[Array] | None:
        def on_tile(tile: Sequence[slice]) -> Any:
            self.machine.state[INDICES] = [cut(index, tile) for index in indices]
            return self.body(*(cut(view, tile) if view is not None and view.shape else view for view in views))

        return assembled(tuple(plan.sizes), TILE, on_tile)

    def _reduced(self, plan: Plan, values: Sequence[Any]) -> Sequence[Any]:
        """A nest with steps."""
        counts = tuple(plan.sizes[loop] for loop in plan.steps)
        if self.accumulation:
            self.machine.budget.spend(prod(plan.sizes) // TERMS_PER_STEP)
            if (total := self.accumulation.run(values, plan.views, counts)) is not None:
                return [total]
        return self._carried(plan, self._viewed(plan, values), counts)

    def _reduced_in_pieces(self, plan: Plan, values: Sequence[Any]) -> list[Array] | None:
        """Take all the steps for some of the lanes at a time, if there are many."""
        # An accumulation makes its own tiles, and runs none of the kernels that an observer sees.
        piece = plan.room or (0 if self.accumulation else TILE)
        observed = self.machine.observer is not None and not self.accumulation
        shape = tuple(plan.sizes[loop] for loop in plan.lanes)
        if observed or self.indexed or not 0 < piece < prod(shape):
            return None
        return assembled(shape, piece, lambda tile: self._reduced(narrowed(plan, self.nest, tile), values))

    def _carried(self, plan: Plan, values: list[Any], counts: tuple[int, ...]) -> Sequence[Any]:
        """Carry the outputs from step to step as values, in place of stores and loads."""
        inputs, depth, moving = self.nest.inputs, len(counts), []
        for position, view in enumerate(values):
            if view is not None and self.shaped[position]:
                values[position] = rearranged(itemgetter((0,) * depth), view)
                if prod(view.shape[:depth]) > 1:
                    moving.append((position, rearranged(lambda a: np.broadcast_to(a, counts + a.shape[depth:]), view)))
        for point, _ in self.plain.steps(plan.sizes, plan.lanes, self.indexed):
            for position, view in moving:
                values[position] = view[point] if type(view) is np.ndarray else rearranged(itemgetter(point), view)
            values[inputs:] = self.body(*values)
        return values[inputs:]


def _overlap(a: MemRef, b: Any) -> bool:
    return type(b) is MemRef and np.shares_memory(a.data, b.data)


def _covers(map_: AffineMap) -> bool:
    """Whether the loops visit every element of an operand."""
    return all(isinstance(expr, Dim) for expr in map_.results) and len(set(map_.results)) == len(map_.results)
