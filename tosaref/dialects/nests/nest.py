"""The fast path of a loop: rehearse, and run over lanes if that pays. After a fault, all is undone.

The plain loop then meets the fault at its own place, so messages never depend on this path.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from math import inf
from typing import Any

from tosaref.dialects.common.control import count_of
from tosaref.dialects.nests.branches import Edge, entered, is_header
from tosaref.dialects.nests.execution import Execution
from tosaref.dialects.nests.folds import folds_of
from tosaref.dialects.nests.footprints import Footprint
from tosaref.dialects.nests.lanes import Frame
from tosaref.dialects.nests.rehearsal import Rehearsal
from tosaref.dialects.nests.scratches import scratches_of
from tosaref.dialects.nests.tree import Body, Choice, CountedLoop, Node, UnfitError, bodies_of, node_of
from tosaref.ir import Array, Block, Error, Kernel, Operation, Prepare, Value
from tosaref.runtime import Jump, Machine, Shadowed
from tosaref.runtime.collector import building
from tosaref.runtime.coverage import is_comparison

LEAST_GAIN = 150
"""The steps that a nest must save, to repay its rehearsal."""
_SHORT = "blocks of short nests"
"""A key in `Machine.state`. The loops within a nest that is too short need not be asked."""


@dataclass
class _Record:
    """How a nest has fared in this run."""

    in_order: set[CountedLoop]
    declined: int = 0
    """How many times in a row. It is tried less and less often."""


@dataclass(eq=False)
class Nest:
    read: Callable[[], Node]
    """Gives the outermost loop. It may raise `UnfitError`."""
    entry: Block
    machine: Machine
    _kernels: dict[Operation, Kernel] = field(default_factory=dict)

    @cached_property
    def _root(self) -> CountedLoop | None:
        try:
            with building():
                root = self.read()
        except (UnfitError, Error):
            return None
        assert isinstance(root, CountedLoop)
        self._nodes = list(Body([root]).walk())
        # An observer must see what an `if` or a loop gives, and every value of a total.
        if self.machine.observer and any(isinstance(n, Choice) or getattr(n, "carried", ()) for n in self._nodes):
            return None
        self._folds = {} if self.machine.observer else folds_of(root)
        self._scratches = [] if self.machine.observer else scratches_of(root)
        self._sequences = {
            node
            for node in self._nodes
            if isinstance(node, CountedLoop) and not all(self._carries(node, n) for n in range(len(node.carried)))
        }
        self._unobserved = cache(self._prepared)
        blocks = (block for node in self._nodes for body in bodies_of(node) for block in body.blocks)
        self._inner = set(blocks) - {self.entry}
        return root

    def announce(self) -> bool:
        """Whether it is a nest. If so, coverage learns of its blocks and loops."""
        if self._root is None:
            return False
        coverage = self.machine.coverage
        for node in self._nodes:
            coverage.blocks.update((block, None) for body in bodies_of(node) for block in body.blocks)
            if isinstance(node, CountedLoop) and not node.parallel:
                coverage.loops.add(node.body.blocks[-1])
        return True

    def _carries(self, loop: CountedLoop, position: int) -> bool:
        """Whether what a loop carries there is a total."""
        fold = self._folds.get(loop.body.yields[position])
        return fold is not None and fold.step.operands[fold.position] is loop.carried[position]

    def _prepared(self, op: Operation) -> Kernel:
        prepare = self.machine.registry[op.name].prepare
        assert prepare
        return prepare(op, self.machine)

    def _kernel(self, op: Operation) -> Kernel:
        if op not in self._kernels:
            kernel = self.machine.kernel(op)
            self._kernels[op] = self.machine.coverage.probed(op, kernel) if is_comparison(op) else kernel
        return self._kernels[op]

    def run(self, given: Iterable[tuple[Value, Any]], wanted: Sequence[Value]) -> list[Any] | None:
        """Results of the outermost loop, or None if nothing was done. `given` has its operands."""
        if self.entry in self.machine.state.get(_SHORT, ()) or (root := self._root) is None:
            return None
        if self not in self.machine.state:
            self.machine.state[self] = _Record(set(self._sequences))
        record, results = self.machine.state[self], None
        if record.declined.bit_count() <= 1:
            values = Frame(self.machine.values)
            values.update(given)
            results = self._attempt(root, values, record.in_order)
        record.declined = record.declined + 1 if results is None else 0
        return None if results is None else [results[root.results.index(value)] for value in wanted]

    def _attempt(self, root: CountedLoop, values: Frame, in_order: set[CountedLoop]) -> Sequence[Any] | None:
        budget, short = self.machine.budget, self.machine.state.setdefault(_SHORT, set())
        try:
            if _most_steps(root, values) < 2 * LEAST_GAIN:
                short.update(self._inner)
                return None
            short.difference_update(self._inner)
            left = budget.limit - budget.spent
            rehearsal = Rehearsal(self._nodes, self._folds, self._scratches, values, self._unobserved, left)
            footprints = rehearsal.settle(root, in_order)
        except (UnfitError, Error):
            return None
        if rehearsal.plain_cost - rehearsal.cost < LEAST_GAIN:
            return None
        budget.charge(rehearsal.cost + LEAST_GAIN)
        saved = [(part, part.copy()) for node, each in footprints.items() if node.stores for part in _changeable(each)]
        execution = Execution(self._folds, values, self._kernel, in_order, rehearsal.scattered, rehearsal.private)
        try:
            results = execution.loop(root)
        except (UnfitError, Error):
            for part, contents in saved:
                part[...] = contents
            return None
        budget.spend(rehearsal.cost)
        self.machine.coverage.passes.update(execution.passes)
        return results


def _most_steps(loop: CountedLoop, values: Frame) -> float:
    """What the plain loop takes at most. A loop whose bounds are not known yet is taken to be long."""
    try:
        bounds = values.of(loop.bounds)
    except KeyError:
        return inf
    if any(type(bound) is Shadowed or bound.ndim for bound in bounds):
        return inf
    trips = count_of([loop.span(*bounds)])
    return trips and trips * _most_steps_in(loop.body, values)


def _most_steps_in(body: Body, values: Frame) -> float:
    return 1 + sum(
        _most_steps(node, values)
        if isinstance(node, CountedLoop)
        else 1 + sum(_most_steps_in(arm, values) for arm in bodies_of(node))
        for node in body.nodes
    )


def _changeable(footprint: Footprint) -> list[Array]:
    """The parts of an allocation that a store may change, with the marks of the parallel loops around the nest."""
    allocation = footprint.memref.allocation
    width, extent = allocation.data.itemsize, footprint.extent
    part = slice(max(extent.start, 0) // width, max(extent.stop, 0) // width)
    return [flat[part] for flat in (allocation.data, allocation.shadow, *allocation.loops.values())]


def with_lanes(prepare: Prepare) -> Prepare:
    """Gives a loop that has `in_nest` its fast path. If that may serve, the plain one is prepared on demand."""

    def prepare_both(op: Operation, machine: Machine) -> Kernel:
        nest, single = Nest(lambda: node_of(op, machine), op.regions[0][0], machine), len(op.results) == 1
        if not nest.announce():
            return prepare(op, machine)
        plain = cache(lambda: prepare(op, machine))
        if machine.observer:
            plain()

        def run(*operands: Any) -> Any:
            results = nest.run(zip(op.operands, operands), op.results)
            return plain()(*operands) if results is None else results[0] if single else results

        return run

    return prepare_both


def jump_along(edge: Edge, branch: Operation, machine: Machine) -> Callable[[Sequence[Any]], Jump]:
    """From an edge's arguments to its jump. If it enters a nest, that runs first, and the header then only leaves."""
    target = edge.target
    goes_back = any(value.owner and {*value.owner.operands} & {*target.arguments} for value in edge.arguments)
    if goes_back or not is_header(target):
        return partial(Jump, target)
    nest = Nest(lambda: entered(branch, edge, machine), target, machine)
    return lambda arguments: Jump(target, nest.run(zip(edge.arguments, arguments), target.arguments) or arguments)
