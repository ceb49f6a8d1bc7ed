"""A graph of NumPy calls, and the function that makes them in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from operator import methodcaller
from typing import Any

import numpy as np

from tosaref.dialects.linalg.indexing import cut, tiles
from tosaref.ir import Array, Kernel
from tosaref.runtime import Planned
from tosaref.runtime.constants import frozen
from tosaref.runtime.registers import Registers

TILE = 2**15
"""Lanes whose intermediate values stay in the cache."""


@dataclass(eq=False)
class Node:
    """An array that each run computes. Integers may be held in any dtype that has all of their values."""

    function: Kernel | None
    operands: Sequence[Any]
    """Nodes and constants."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    bounds: tuple[int, int] | None = None
    """Of integers, where more is known than the dtype tells."""
    leads: Sequence[int | None] | None = None
    """If each lane is computed apart: how many axes of each operand come before its lanes. None takes it whole."""
    casts: dict[np.dtype[Any], Node] = field(default_factory=dict)

    @property
    def range(self) -> tuple[int, int]:
        return self.bounds or range_of(self.dtype)

    def cast(self, dtype: Any) -> Node:
        """The same integers in another dtype, which holds them."""
        dtype = np.dtype(dtype)
        if dtype != self.dtype and dtype not in self.casts:
            self.casts[dtype] = lanewise(methodcaller("astype", dtype), [self], dtype, self.range)
        return self.casts.get(dtype, self)


def range_of(dtype: np.dtype[Any]) -> tuple[int, int]:
    count = 2 if dtype.kind == "b" else 256**dtype.itemsize
    return (-count // 2, count // 2 - 1) if dtype.kind == "i" else (0, count - 1)


def lanewise(function: Kernel, operands: Sequence[Any], dtype: Any, bounds: tuple[int, int] | None = None) -> Node:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    return Node(function, operands, shape, np.dtype(dtype), bounds, [0] * len(operands))


def recorded(inputs: Sequence[Node], outputs: Sequence[Any], checks: Sequence[Node]) -> Planned:
    """A function from the inputs to a list of the outputs. It also makes the `checks` that no output needs."""
    order = _ordered([*outputs, *checks], inputs)
    users: dict[Node, list[Node]] = {node: [] for node in order}
    for node in order:
        for operand in node.operands:
            if type(operand) is Node and operand in users:
                users[operand].append(node)
    wanted = {output for output in outputs if type(output) is Node}
    heads: dict[Node, Node] = {}
    for node in reversed(order):
        theirs = {heads[user] for user in users[node]}
        inside = len(theirs) == 1 and node not in wanted and all(_share_tiles(node, user) for user in users[node])
        heads[node] = theirs.pop() if inside else node
    groups: dict[Node, list[Node]] = {node: [] for node in order if heads[node] is node}
    for node in order:
        groups[heads[node]].append(node)
    return _program(inputs, list(map(_step, groups.values())), outputs)


def _step(group: Sequence[Node]) -> tuple[Node, Any, Sequence[Any]]:
    head = group[-1]
    only_casts = len(group) == 1 and type(head.function) is methodcaller
    return (head, *_tiled(group)) if _is_large(head) and not only_casts else (head, head.function, head.operands)


def _ordered(roots: Sequence[Any], inputs: Sequence[Node]) -> list[Node]:
    """The nodes that the roots need, each after its operands."""
    seen, order = set(inputs), []
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif type(node) is Node and node not in seen:
            seen.add(node)
            stack += [(node, True), *((operand, False) for operand in reversed(node.operands))]
    return order


def _is_large(node: Node) -> bool:
    return node.leads is not None and prod(node.shape) > 2 * TILE


def _share_tiles(node: Node, user: Node) -> bool:
    leads = [lead for operand, lead in zip(user.operands, user.leads or ()) if operand is node]
    return _is_large(node) and node.shape == user.shape and set(leads) == {0}


def _tiled(group: Sequence[Node]) -> tuple[Kernel, list[Any]]:
    """A function that takes a tile at a time through all of these nodes, and its operands."""
    head, members = group[-1], set(group)
    outside: dict[tuple[int, int | None], tuple[Any, Node]] = {}

    def local(operand: Any, lead: int | None) -> Any:
        if (operand in members) if type(operand) is Node else not operand.shape:
            return operand
        return outside.setdefault((id(operand), lead), (operand, Node(None, (), (), operand.dtype)))[1]

    steps = [(node, node.function, list(map(local, node.operands, node.leads or ()))) for node in group]
    on_tile = _program([stand_in for _, stand_in in outside.values()], steps, [head])
    before = [None if lead is None else (slice(None),) * lead for _, lead in outside]

    def run(*arrays: Array) -> Array:
        whole = np.empty(head.shape, head.dtype)
        for tile in tiles(head.shape, TILE):
            whole[tile] = on_tile([x if skip is None else cut(x, skip + tile) for x, skip in zip(arrays, before)])[0]
        return whole

    return run, [operand for operand, _ in outside.values()]


def _program(
    inputs: Sequence[Node], steps: Sequence[tuple[Node, Any, Sequence[Any]]], outputs: Sequence[Any]
) -> Planned:
    registers = Registers()
    places = {node: registers.register() for node in inputs}

    def place(operand: Any) -> int:
        # A constant is frozen, since a kernel may give an operand as its result.
        return places[operand] if type(operand) is Node else registers.register(frozen(operand))

    for node, function, operands in steps:
        places[node] = registers.step(function, *map(place, operands))
    return registers.program(list(map(place, inputs)), list(map(place, outputs)))
