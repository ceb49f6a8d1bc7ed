"""A question without the ids of its terms, so that many elements ask the same one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tosaref.terms.evaluation import Step
from tosaref.terms.graph import Graph, Node, Op

_MOST_TO_CUT = 4096


class Form(NamedTuple):
    """Are there values of its variables for which all the `goals` hold?"""

    steps: tuple[Step, ...]
    goals: tuple[int, ...]

    @property
    def variables(self) -> list[Step]:
        return [step for step in self.steps if step.op is Op.VARIABLE]


def form_of(graph: Graph, goals: Sequence[int], cone: Mapping[int, Node | None]) -> tuple[Form, list[int]]:
    """Also the terms that its variables stand for. Those are the cone's leaves, of which only the ranges are kept."""
    positions = {term: position for position, term in enumerate(cone)}
    steps = []
    for term, node in cone.items():
        op, parameter, *operands = node or (Op.VARIABLE, None)
        steps.append(Step(op, parameter, tuple([positions[x] for x in operands]), graph.low[term], graph.high[term]))
    return Form(tuple(steps), tuple(positions[goal] for goal in goals)), [term for term in cone if not cone[term]]


def cut_at_shared_terms(goals: Sequence[int], cone: Mapping[int, Node | None]) -> Mapping[int, Node | None]:
    """Makes a leaf of each term that has several users, and is the only way to all that it depends on."""
    if len(cone) > _MOST_TO_CUT:
        return cone
    bits = {term: 1 << at for at, (term, node) in enumerate(cone.items()) if not node or node[0] is not Op.CONSTANT}
    users = dict.fromkeys(cone, 0) | dict.fromkeys(goals, 1 << len(cone))
    for term, node in cone.items():
        for operand in node[2:] if node else ():
            users[operand] |= bits[term]
    below, entries = dict(bits), dict.fromkeys(bits, 0)
    for term, node in cone.items():
        for operand in node[2:] if node else ():
            if operand in bits:
                below[term] |= below[operand]
                entries[term] |= entries[operand] | users[operand]
    kept: dict[int, Node | None] = {}
    needed = set(goals)
    for term in reversed(list(cone)):
        if term in needed:
            shared = term in bits and users[term].bit_count() > 1 and not entries[term] & ~below[term]
            node = kept[term] = None if shared else cone[term]
            needed.update(node[2:] if node else ())
    return dict(reversed(kept.items()))
