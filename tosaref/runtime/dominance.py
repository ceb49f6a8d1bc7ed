"""The dominator tree of a region, by the iteration of Cooper, Harvey and Kennedy."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tosaref.ir import Block, Region


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """For each block that can be reached from the entry, those that it immediately dominates."""
    order = _reverse_postorder(region[0])
    numbers = {block: n for n, block in enumerate(order)}
    predecessors: list[list[int]] = [[] for _ in order]
    for n, block in enumerate(order):
        for successor in _successors(block):
            predecessors[numbers[successor]].append(n)
    parents = {0: 0}

    def common(a: int, b: int) -> int:
        while a != b:
            a, b = (parents[a], b) if a > b else (a, parents[b])
        return a

    previous: dict[int, int] = {}
    while parents != previous:
        previous = dict(parents)
        for n in range(1, len(order)):
            parents[n] = reduce(common, (other for other in predecessors[n] if other in parents))
    tree: dict[Block, list[Block]] = {block: [] for block in order}
    for n in range(1, len(order)):
        tree[order[parents[n]]].append(order[n])
    return tree


def _successors(block: Block) -> Sequence[Block]:
    return block.operations[-1].successors if block.operations else ()


def _reverse_postorder(entry: Block) -> list[Block]:
    order, seen, path = [], {entry}, [(entry, iter(_successors(entry)))]
    while path:
        if fresh := next((block for block in path[-1][1] if block not in seen), None):
            seen.add(fresh)
            path.append((fresh, iter(_successors(fresh))))
        else:
            order.append(path.pop()[0])
    return order[::-1]
