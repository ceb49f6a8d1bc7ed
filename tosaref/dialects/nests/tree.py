"""What a nest does, without its spelling. An operation's declaration gives its node, as `in_nest`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from tosaref.ir import Block, Kernel, Operation, ShapedType, Value, dtype_of
from tosaref.runtime import Machine


class UnfitError(Exception):
    """The nest must run point by point."""


@dataclass(frozen=True, eq=False)
class Step:
    """An operation whose kernel takes lanes."""

    op: Operation

    @property
    def operands(self) -> Sequence[Value]:
        return self.op.operands

    @property
    def results(self) -> Sequence[Value]:
        return self.op.results


@dataclass(frozen=True, eq=False)
class Access(Step):
    """A load, or a store of its first operand. `index` gives the element from the operands after the memref."""

    index: Kernel = lambda *indices: indices
    formula: object = None
    """Equal where `index` is the same function."""

    @property
    def stores(self) -> bool:
        return not self.op.results

    @cached_property
    def place(self) -> Sequence[Value]:
        """The memref, and the operands of `index`."""
        return self.op.operands[self.stores :]


@dataclass(frozen=True, eq=False)
class Renaming:
    """A branch gives values to the arguments of a block."""

    operands: Sequence[Value]
    results: Sequence[Value]


@dataclass(frozen=True, eq=False)
class Body:
    nodes: Sequence[Node]
    yields: Sequence[Value] = ()
    blocks: Sequence[Block] = ()
    """Those that one pass goes through."""

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for body in bodies_of(node):
                yield from body.walk()

    def uses(self) -> Iterator[Value]:
        for node in self.nodes:
            yield from uses_of(node)
        yield from self.yields

    @cached_property
    def last_uses(self) -> dict[Node, list[Value]]:
        """The results that nothing needs after each node."""
        own = {value for node in self.nodes for value in node.results}.difference(self.yields)
        last = {value: node for node in self.nodes for value in uses_of(node) if value in own}
        dead: dict[Node, list[Value]] = {node: [] for node in self.nodes}
        for value, node in last.items():
            dead[node].append(value)
        return dead


@dataclass(frozen=True, eq=False)
class CountedLoop:
    """`span` gives the counter's range from the values of `bounds`."""

    counter: Value
    bounds: Sequence[Value]
    span: Callable[..., range]
    body: Body
    initial: Sequence[Value] = ()
    carried: Sequence[Value] = ()
    results: Sequence[Value] = ()
    """What is carried at the end. One more may follow, for the counter."""
    parallel: bool = False
    """Whether it is a race for two iterations to share an element that one writes."""

    @property
    def operands(self) -> Sequence[Value]:
        return (*self.bounds, *self.initial)


@dataclass(frozen=True, eq=False)
class Choice:
    operands: Sequence[Value]
    holds: Kernel
    """Gives the condition in each lane."""
    arms: Sequence[Body]
    results: Sequence[Value] = ()


Node: TypeAlias = Step | Renaming | CountedLoop | Choice


def bodies_of(node: Node) -> Sequence[Body]:
    return (node.body,) if isinstance(node, CountedLoop) else node.arms if isinstance(node, Choice) else ()


def uses_of(node: Node) -> Iterator[Value]:
    yield from node.operands
    for body in bodies_of(node):
        yield from body.uses()


def expect_scalars(values: Iterable[Value]) -> None:
    """Integers of over 64 bits are Python's, which have no shape."""
    if any(isinstance(value.type, ShapedType) or dtype_of(value.type).hasobject for value in values):
        raise UnfitError


def node_of(op: Operation, machine: Machine) -> Node:
    spec = machine.registry[op.name]
    expect_scalars(op.results)
    if spec.in_nest:
        node: Node = spec.in_nest(op, machine)
        return node
    if not spec.lanewise or spec.made_up or op.regions:
        raise UnfitError
    return Step(op)


def body_of(region: Sequence[Block], machine: Machine) -> Body:
    """Of a region of one block, or of none."""
    if not region:
        return Body(())
    *operations, last = region[0].operations
    if any(block.operations for inner in last.regions for block in inner):
        raise UnfitError
    return Body([node_of(op, machine) for op in operations], last.operands, region)


def access(op: Operation, machine: Machine, index: Kernel = Access.index, formula: object = None) -> Access:
    """The node of a load or a store."""
    expect_scalars(op.results or op.operands[:1])
    return Access(op, index, formula)


def condition_of(machine: Machine) -> Kernel:
    """The `holds` of a choice whose operand is its condition."""
    return lambda condition: machine.defined(condition, "the condition")


def choice(op: Operation, machine: Machine, holds: Kernel | None = None) -> Choice:
    """The node of an `if`."""
    arms = [body_of(region, machine) for region in op.regions]
    return Choice(op.operands, holds or condition_of(machine), arms, op.results)


def for_loop(op: Operation, machine: Machine, span: Callable[..., range]) -> CountedLoop:
    """The node of a loop whose last operands start what it carries, and whose others are for `span`."""
    counter, *carried = op.body.arguments
    end, body = len(op.operands) - len(carried), body_of(op.regions[0], machine)
    return CountedLoop(counter, op.operands[:end], span, body, op.operands[end:], carried, op.results)


def parallel_loops(op: Operation, machine: Machine, spans: Callable[[Sequence[Any]], Sequence[range]]) -> Node:
    """A loop for each dimension of a parallel one. `spans` gives their ranges from its operands."""
    if op.results or not op.body.arguments:
        raise UnfitError

    def along(axis: int) -> Callable[..., range]:
        return lambda *bounds: spans(bounds)[axis]

    body = body_of(op.regions[0], machine)
    for axis, counter in reversed(list(enumerate(op.body.arguments))):
        body = Body([CountedLoop(counter, op.operands, along(axis), body, parallel=True)])
    return body.nodes[0]
