"""Reads counted loops out of blocks and branches, and out of `while` loops.

Such a loop has a header that only tests `counter < bound`, and one way back to it, which adds a step to the counter.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tosaref.dialects.arith.flags import IntegerComparison, Overflow
from tosaref.dialects.common.control import countable
from tosaref.dialects.nests.tree import (
    Body,
    Choice,
    CountedLoop,
    Node,
    Renaming,
    UnfitError,
    bodies_of,
    body_of,
    condition_of,
    expect_scalars,
    node_of,
)
from tosaref.ir import INDEX, Block, IntegerType, Operation, Role, Value
from tosaref.runtime import Machine

_DEEPEST = 32
"""Loops and conditions within each other. It also ends the reading of a graph that is no nest."""


class Edge(NamedTuple):
    """The `in_nest` of a branch gives one of these, or two for a condition: where it goes if true, and if false."""

    target: Block
    arguments: Sequence[Value]


_MENTIONS: WeakKeyDictionary[Machine, Counter[Value | Block]] = WeakKeyDictionary()


def _mentions(machine: Machine) -> Counter[Value | Block]:
    """How often each value is used, and each block is branched to."""
    if machine not in _MENTIONS:
        operations = list(machine.module.walk())
        _MENTIONS[machine] = Counter(value for op in operations for value in op.operands)
        _MENTIONS[machine].update(block for op in operations for block in op.successors)
    return _MENTIONS[machine]


def is_header(block: Block) -> bool:
    if len(block.operations) != 2:
        return False
    test, branch = block.operations
    compares = test.spec and test.spec.attributes is IntegerComparison and branch.operands[:1] == test.results
    return bool(compares and test.operands[0] in block.arguments and IntegerComparison.of(test).predicate == "slt")


def _counted(header: Block, names: Sequence[Value], initial: Sequence[Value], body: Body) -> CountedLoop:
    """The loop in whose body the header's arguments have these names. Its results are these too, the counter last."""
    tested, bound = header.operations[0].operands
    position = header.arguments.index(tested)
    counter, increment = names[position], body.yields[position].owner
    if not increment or not increment.spec or increment.spec.ufunc is not np.add or counter not in increment.operands:
        raise UnfitError
    step = increment.operands[increment.operands[0] is counter]
    own = {*header.arguments, *names, *(value for node in body.walk() for value in node.results)}
    if step in own or bound in own or not own.issuperset(increment.results):
        raise UnfitError
    expect_scalars(names)
    width = counter.type.width if isinstance(counter.type, IntegerType) else 64
    if counter.type != INDEX and not 1 < width <= 64:
        raise UnfitError

    unsigned = "nuw" in Overflow.of(increment).overflowFlags

    def span(lower: Any, upper: Any, step: Any) -> range:
        # Passing zero is an unsigned overflow.
        if step <= 0 or (unsigned and lower < 0):
            raise UnfitError
        return countable(range(int(lower), int(upper), int(step)), 2 ** (width - 1))

    def others(values: Sequence[Value]) -> list[Value]:
        return [*values[:position], *values[position + 1 :]]

    body, carried = Body(body.nodes, others(body.yields), [header, *body.blocks]), others(names)
    bounds = (initial[position], bound, step)
    return CountedLoop(counter, bounds, span, body, others(initial), carried, [*carried, counter])


def while_loop(op: Operation, machine: Machine) -> CountedLoop:
    """The node of a loop whose first region is a header that passes its arguments to the second."""
    header, after = op.regions[0][0], op.regions[1][0]
    if not is_header(header) or header.operations[1].operands[1:] != header.arguments:
        raise UnfitError
    loop = _counted(header, after.arguments, op.operands, body_of(op.regions[1], machine))
    return replace(loop, results=[op.results[after.arguments.index(value)] for value in loop.results])


@dataclass(frozen=True)
class _Reader:
    machine: Machine
    depth: int = 0

    def edges(self, block: Block) -> Sequence[Edge]:
        last = block.operations[-1]
        spec = self.machine.registry[last.name]
        if spec.role is not Role.BRANCH or not spec.in_nest or self.depth > _DEEPEST:
            raise UnfitError
        edges: Sequence[Edge] = spec.in_nest(last, self.machine)
        return edges

    def loop(self, entry: Edge) -> tuple[CountedLoop, Edge]:
        """The loop that an edge enters, and the edge that leaves it."""
        header, edges = entry.target, self.edges(entry.target)
        if len(edges) != 2 or _mentions(self.machine)[header.operations[0].results[0]] != 1:
            raise UnfitError
        body, end = self.path(edges[0], header)
        if end is not header:
            raise UnfitError
        return _counted(header, header.arguments, entry.arguments, body), edges[1]

    def path(self, edge: Edge, header: Block) -> tuple[Body, Block]:
        """What runs from an edge until it is back at `header` or joins another path, and the block that it ends at."""
        inner, ways_in = _Reader(self.machine, self.depth + 1), _mentions(self.machine)
        nodes: list[Node] = []
        blocks: list[Block] = []
        while (block := edge.target) is not header:
            if ways_in[block] == 2 and is_header(block):
                loop, edge = inner.loop(edge)
                nodes.append(loop)
            elif ways_in[block] == 1:
                expect_scalars(block.arguments)
                nodes += [Renaming(edge.arguments, block.arguments)] if block.arguments else []
                edge = inner.through(block, header, nodes, blocks)
            else:
                break
        return Body(nodes, edge.arguments, blocks), block

    def through(self, block: Block, header: Block, nodes: list[Node], blocks: list[Block]) -> Edge:
        """Add a block, and any that the arms of its condition join at. Gives the edge that leads on."""
        while True:
            nodes += [node_of(op, self.machine) for op in block.operations[:-1]]
            blocks.append(block)
            if len(edges := self.edges(block)) == 1:
                return edges[0]
            (then, join), (otherwise, other) = (self.path(edge, header) for edge in edges)
            if join is not other or join is header or _mentions(self.machine)[join] != 2:
                raise UnfitError
            expect_scalars(join.arguments)
            condition = block.operations[-1].operands[:1]
            nodes.append(Choice(condition, condition_of(self.machine), (then, otherwise), join.arguments))
            block = join


def entered(branch: Operation, entry: Edge, machine: Machine) -> CountedLoop:
    """The loop that an edge of a branch enters from outside."""
    if _mentions(machine)[entry.target] != 2:
        raise UnfitError
    loop, _ = _Reader(machine).loop(entry)
    bodies = [body for node in Body([loop]).walk() for body in bodies_of(node)]
    if any(block.operations[-1] is branch for body in bodies for block in body.blocks):
        raise UnfitError
    return loop
