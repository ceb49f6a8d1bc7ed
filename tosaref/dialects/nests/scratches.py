"""Finds the elements that each iteration writes before it reads them, as loop fusion leaves for what it has fused.

No value goes through one from an iteration to the next, so each lane may have its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from tosaref.dialects.nests.tree import Access, Body, CountedLoop
from tosaref.ir import Value, static_shape


@dataclass(frozen=True, eq=False)
class Scratch:
    accesses: Sequence[Access]
    """All that the nest does with a memref. The first is a store, and the others follow it in the same iteration."""
    loops: Sequence[CountedLoop]
    """Those around that store."""


def scratches_of(root: CountedLoop) -> list[Scratch]:
    nodes = list(Body([root]).walk())
    own = {value for node in nodes for value in node.results}
    own.update(value for node in nodes if isinstance(node, CountedLoop) for value in (node.counter, *node.carried))
    groups: dict[object, list[Access]] = {}
    for node in nodes:
        if isinstance(node, Access):
            groups.setdefault(node.place[0], []).append(node)
    homes = dict(_stores([root]))
    return [
        Scratch(group, homes[first])
        for group in groups.values()
        if (first := group[0]) in homes and _is_one_element(group, own)
        if all(each in homes for each in group if each.stores) and set(group) <= set(homes[first][-1].body.walk())
        if not any(loop.parallel for loop in homes[first])
    ]


def _is_one_element(accesses: Sequence[Access], own: set[Value]) -> bool:
    """Whether all that are in bounds have the same element, in every iteration."""
    place, shape = accesses[0].place, static_shape(accesses[0].place[0].type)
    if shape is not None and prod(shape) == 1:
        return True
    return own.isdisjoint(place) and len({(each.formula, *each.place) for each in accesses}) == 1


def _stores(loops: Sequence[CountedLoop]) -> Iterator[tuple[Access, Sequence[CountedLoop]]]:
    """Those under no condition within the last of these loops, each with the loops around it."""
    for node in loops[-1].body.nodes:
        if isinstance(node, CountedLoop):
            yield from _stores([*loops, node])
        elif isinstance(node, Access) and node.stores:
            yield node, loops
