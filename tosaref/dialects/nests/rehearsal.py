"""Goes through a nest's bounds and addresses alone, to find which loops must run in order, and what it all costs.

It changes nothing, and no observer sees it. Both arms of a condition are taken to run in every lane.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import Any, TypeAlias

import numpy as np

from tosaref.dialects.common.control import count_of
from tosaref.dialects.nests.folds import Fold
from tosaref.dialects.nests.footprints import Footprint, apart
from tosaref.dialects.nests.lanes import Course, Frame, RaggedError, course_of, expect_uniform, width_of
from tosaref.dialects.nests.scratches import Scratch
from tosaref.dialects.nests.tree import Access, Body, Choice, CountedLoop, Node, Renaming, Step, UnfitError
from tosaref.ir import Kernel, Operation, Value
from tosaref.runtime import Shadowed
from tosaref.runtime.budget import STEPS_PER_ARRAY_OPERATION, steps_over_lanes

Footprints: TypeAlias = dict[Access, Footprint]

STEPS_PER_TURN = 20
"""For cutting a loop's next lanes and checking them."""


class OrderError(Exception):
    """A loop that took several iterations at once may not."""

    def __init__(self, loop: CountedLoop) -> None:
        self.loop = loop


class Rehearsal:
    def __init__(
        self,
        nodes: Sequence[Node],
        folds: dict[Value, Fold],
        scratches: Sequence[Scratch],
        values: Frame,
        kernel: Callable[[Operation], Kernel],
        limit: int,
    ) -> None:
        self._values, self._kernel, self._limit, self._folds = values, kernel, limit, folds
        self._cells = {fold.cell[1]: fold for fold in folds.values() if fold.cell}
        accesses = {node: values[node.place[0]] for node in nodes if isinstance(node, Access)}
        written = {memref.allocation for node, memref in accesses.items() if node.stores}
        self._watched = {node for node, memref in accesses.items() if memref.allocation in written}
        # Arguments that overlap at a distance are allocations of their own.
        pairs = product(written, {memref.allocation for memref in accesses.values()})
        tangled = any(a is not b and np.may_share_memory(a.data, b.data) for a, b in pairs)
        if tangled or any(accesses[node].overhangs for node in self._watched):
            raise UnfitError
        self._needed = self._addressing(nodes)
        arms = (arm for node in nodes if isinstance(node, Choice) for arm in node.arms)
        self._conditional = {node for arm in arms for node in arm.walk()}
        # To a parallel loop around the nest, a load that is only rehearsed would be a read like any other.
        if any(accesses[node].allocation.loops for node in accesses.keys() & self._needed & self._conditional):
            raise UnfitError
        counts = Counter(memref.allocation for memref in accesses.values())
        self.private = {
            node: scratch
            for scratch in scratches
            if counts[allocation := accesses[scratch.accesses[0]].allocation] == len(scratch.accesses)
            if not allocation.loops
            for node in scratch.accesses
        }
        """The accesses to scratches that neither another view nor a parallel loop around the nest can see."""
        self.scattered: set[Fold] = set()
        """Those whose lanes share totals in another way than along axes."""
        self._open: list[CountedLoop] = []
        self._shape: tuple[int, ...] = ()
        self._in_order: set[CountedLoop] = set()
        self.cost = self.plain_cost = 0
        """In steps: over lanes, and point by point."""

    def _addressing(self, nodes: Sequence[Node]) -> set[Node]:
        """The nodes that bounds, and the places in written buffers, are computed by."""
        values: set[Value] = set()
        needed: set[Node] = set()
        for node in reversed(nodes):
            if isinstance(node, CountedLoop):
                if not values.isdisjoint((*node.carried, *node.results[: len(node.carried)])):
                    raise UnfitError
                values.update(node.bounds)
            elif not values.isdisjoint(node.results):
                if isinstance(node, Choice) or node in self._watched:
                    raise UnfitError
                needed.add(node)
                values.update(node.operands)
            elif isinstance(node, Access) and node in self._watched:
                values.update(node.place)
        return needed

    def settle(self, root: CountedLoop, in_order: set[CountedLoop]) -> Footprints:
        """Add to `in_order` until the other loops are independent. Gives what the nest touches in written buffers."""
        self._in_order = in_order
        while True:
            self._open, self._shape, self.cost, self.plain_cost = [], (), 0, 0
            try:
                return self._loop(root)
            except OrderError as error:
                in_order.add(error.loop)

    def _body(self, body: Body) -> Footprints:
        values, count = self._values, prod(self._shape)
        found: Footprints = {}
        self.cost += steps_over_lanes(len(body.nodes) + 1, count)
        self.plain_cost += (len(body.nodes) + 1) * count
        for node in body.nodes:
            if isinstance(node, CountedLoop):
                found |= self._loop(node)
            elif isinstance(node, Choice):
                for arm in node.arms:
                    found |= self._body(arm)
            elif isinstance(node, Access) and node in self._watched:
                found[node] = self._footprint(node)
            elif node in self._needed:
                values.update(zip(node.results, self._results(node)))
        return found

    def _results(self, node: Step | Renaming) -> Sequence[Any]:
        operands = self._values.of(node.operands)
        if isinstance(node, Renaming):
            return operands
        results = self._kernel(node.op)(*operands)
        return [results] if len(node.results) == 1 else results

    def _known(self, values: Sequence[Value]) -> list[Any]:
        known = self._values.of(values)
        if Shadowed in map(type, known):
            raise UnfitError
        return known

    def _footprint(self, node: Access) -> Footprint:
        memref, *operands = self._known(node.place)
        index = [np.asarray(each, np.int64) for each in node.index(*operands)]
        if node in self.private and prod(memref.shape) == 1:
            index = [np.zeros((), np.int64) for _ in index]
        if node in self._cells and not self._cells[node].at_once:
            own = prod(np.broadcast_shapes(*(each.shape for each in index)))
            if scratch := self.private.get(node):
                own = prod(count for loop, count in zip(reversed(self._open), self._shape) if loop in scratch.loops)
            self.cost += STEPS_PER_ARRAY_OPERATION * (prod(self._shape) // own - 1)
        return Footprint(memref, index, index)

    def _course(self, loop: CountedLoop) -> Course:
        bounds = self._known(loop.bounds)
        try:
            # Under a condition, a run will know the bounds of some lanes only.
            return course_of(loop, list(map(expect_uniform, bounds)) if loop in self._conditional else bounds)
        except RaggedError as error:
            raise OrderError(self._open[error.axis]) from None

    def _loop(self, loop: CountedLoop) -> Footprints:
        course, width = self._course(loop), width_of(loop, self._shape, self._in_order)
        turns, before, plain_before = -(-count_of([course.span]) // width), self.cost, self.plain_cost
        if turns > self._limit:
            raise UnfitError
        found: Footprints = {}
        for turn, (count, counter) in enumerate(course.turns(width, len(self._shape)), 1):
            self._values[loop.counter] = counter
            inner = self._together(loop, count) if count > 1 else self._body(loop.body)
            if loop.parallel and _races(found, inner):
                raise UnfitError
            found |= {node: found[node] | each if node in found else each for node, each in inner.items()}
            cost = self.cost - before
            without_lanes = not self._shape and width == 1 < turns and cost >= self.plain_cost - plain_before
            if without_lanes or before + cost * turns // turn > self._limit:
                raise UnfitError
        if len(loop.results) > len(loop.carried):
            self._values[loop.results[-1]] = course.end
        return found

    def _together(self, loop: CountedLoop, count: int) -> Footprints:
        """Some iterations of a loop, along a new axis."""
        outer, self._shape = self._shape, (count, *self._shape)
        self._open.append(loop)
        found, depth = self._body(loop.body), len(self._shape)
        self._open.pop()
        self._shape = outer
        for store in found:
            if store.stores and not self._is_independent(loop, store, found, depth):
                raise UnfitError if loop.parallel else OrderError(loop)
        ordered = sum(not self._folds[new].at_once for new in loop.body.yields)
        self.cost += STEPS_PER_TURN + STEPS_PER_ARRAY_OPERATION * count * ordered
        return {node: each.without(depth) for node, each in found.items()}

    def _is_independent(self, loop: CountedLoop, store: Access, found: Footprints, depth: int) -> bool:
        if store in self.private and loop in self.private[store].loops:
            return True
        written = found[store]
        near = {node: each for node, each in found.items() if each.meets(written)}
        if (varies := written.varies(depth)) and apart(list(near.values()), depth):
            return True
        fold = self._cells.get(store)
        # To a parallel loop, each value of a total may be a race.
        racing = loop.parallel or written.memref.allocation.loops
        if not fold or racing or set(near) != set(fold.cell or ()):
            return False
        if fold.at_once and varies:
            self.scattered.add(fold)
        # If a loop further in takes several turns, its terms would come between those of this one.
        return bool(fold.at_once) or not (varies or written.repeated)


def _races(earlier: Footprints, later: Footprints) -> bool:
    """Whether two turns of a parallel loop may share an element that one of them writes."""
    pairs = ((a, b) for first, a in earlier.items() for second, b in later.items() if first.stores or second.stores)
    return not all(a.avoids(b) for a, b in pairs)
