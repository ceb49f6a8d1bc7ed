"""Whether claims follow from assumptions: by their normal forms, by enumeration, or by Z3.

Work is counted in the units of Z3's `rlimit` and never in time, so that an answer is the same on every machine.
"""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tosaref.ir import Array
from tosaref.terms.algebra import Algebra, Terms
from tosaref.terms.easier_forms import shift_variable, with_value, without_products
from tosaref.terms.evaluation import Step, dtype_for, values_at, values_of
from tosaref.terms.forms import Form, cut_at_shared_terms, form_of
from tosaref.terms.graph import FALSE, TRUE, Node, Op

WORK = 2_000_000
_MOST_ENUMERATED = 2**17
_AT_ONCE = 2**22
"""Steps times values, which bounds the memory of an enumeration."""
_SAMPLES = 256
_MOST_REFINEMENTS = 8
_TO_VISIT, _TO_COMPUTE, _TO_ENCODE, _TO_START = 4, 30, 500, 30_000
"""The work for a term or an operand, and for starting Z3."""
_VALUES_PER_UNIT = 64


@dataclass
class Decision:
    holds: bool | None = True
    """None if the work ran out."""
    claim: int | None = None
    """The one that fails, or is open."""
    counterexample: dict[int, int] = field(default_factory=dict)
    """By variable. The others are yet to be chosen so that the assumptions hold."""
    rungs: Counter[str] = field(default_factory=Counter)
    """How many claims "normalisation", "enumeration" and "solver" each proved."""
    spent: int = 0


class _Answer(NamedTuple):
    solvable: bool | None
    rung: str = ""
    values: Sequence[int] = ()


_ANSWERS: WeakKeyDictionary[Algebra, dict[Form, _Answer]] = WeakKeyDictionary()


def _ids(conditions: Any) -> list[int]:
    if isinstance(conditions, Terms | np.ndarray):
        return list(np.unique(conditions.ids if isinstance(conditions, Terms) else conditions).tolist())
    if isinstance(conditions, Iterable):
        return list(dict.fromkeys(term for each in conditions for term in _ids(each)))
    return [int(conditions)]


def _leaves(cone: Mapping[int, Node | None]) -> list[int]:
    return [term for term, node in cone.items() if not node]


def _size(form: Form) -> int:
    return sum(
        len(step.parameter.numbers) if step.op is Op.TABLE else max(len(step.operands), 1) for step in form.steps
    )


@cache
def _samples(low: int, high: int, stream: int) -> Array:
    """Ends, and numbers of every magnitude."""
    chance = random.Random(stream)
    bits = max(high, -low).bit_length()
    numbers = [chance.choice((-1, 1)) * chance.getrandbits(chance.randint(0, bits)) for _ in range(_SAMPLES // 2)]
    numbers += [chance.choice((low, high, chance.randint(low, high))) for _ in range(_SAMPLES // 2)]
    return np.array([low + (number - low) % (high - low + 1) for number in numbers], dtype_for(low, high))


def _counted(variables: Sequence[Step], serials: Array) -> list[Array]:
    columns = []
    for variable in variables:
        serials, digit = np.divmod(serials, variable.high - variable.low + 1)
        columns.append(digit.astype(dtype_for(variable.low, variable.high)) + variable.low)
    return columns


def _solution_among(form: Form, columns: Sequence[Array]) -> list[int] | None:
    values = values_of(form.steps, columns)
    met = np.ones(1, bool)
    for goal in form.goals:
        met = met & (values[goal] != 0)
    return [int(column[met.argmax()]) for column in columns] if met.any() else None


class _Prover:
    def __init__(self, algebra: Algebra, assumptions: Any, work: int) -> None:
        self.graph, self.left = algebra.graph, work
        self.assumptions = [term for term in _ids(assumptions) if term != TRUE]
        self._answers = _ANSWERS.setdefault(algebra, {})
        self._indices: dict[bool, dict[int, list[tuple[int, list[int]]]]] = {}

    def cone(self, goals: Sequence[int], whole: bool) -> dict[int, Node | None]:
        cone = self.graph.cone(goals, whole)
        self.left -= _TO_VISIT * len(cone)
        return cone

    def answer(self, form: Form, share: int = 1) -> _Answer:
        """Z3 gets one part in `share` of the work that is left."""
        answer = self._answers.get(form) or self._search(form, share)
        if answer.solvable is not None:
            self._answers[form] = answer
        return answer

    def _search(self, form: Form, share: int) -> _Answer:
        variables, size = form.variables, _size(form)
        count = prod(variable.high - variable.low + 1 for variable in variables[:64])
        self.left -= size * _TO_COMPUTE
        if self.left < 0:
            return _Answer(None)
        if count <= _MOST_ENUMERATED:
            batch = max(_AT_ONCE // size, 1)
            for start in range(0, count, batch):
                if self.left < 0:
                    return _Answer(None)
                serials = np.arange(start, min(start + batch, count))
                self.left -= len(serials) * len(form.steps) // _VALUES_PER_UNIT
                if (values := _solution_among(form, _counted(variables, serials))) is not None:
                    return _Answer(True, "enumeration", values)
            return _Answer(False, "enumeration")
        samples = [_samples(variable.low, variable.high, at % 61) for at, variable in enumerate(variables)]
        if (values := _solution_among(form, samples)) is not None:
            return _Answer(True, "enumeration", values)
        if any(step.op is Op.PRODUCT for step in form.steps):
            if (position := shift_variable(form)) is not None:
                return self._by_cases(form, position, share)
            if (answer := self.answer(without_products(form), share * 2)).solvable is False:
                return answer
        return self._solved(form, share)

    def _by_cases(self, form: Form, position: int, share: int) -> _Answer:
        split, rung = form.steps[position], "enumeration"
        for value in range(split.low, split.high + 1):
            self.left -= len(form.steps) * _TO_COMPUTE
            if self.left < 0:
                return _Answer(None)
            if not (case := with_value(form, position, value)):
                continue
            answer = self.answer(case[0], share)
            if answer.solvable is not False:
                found = {position: value, **dict(zip(case[1], answer.values))}
                values = [found.get(at, step.low) for at, step in enumerate(form.steps) if step.op is Op.VARIABLE]
                return answer._replace(values=values)
            rung = answer.rung if answer.rung == "solver" else rung
        return _Answer(False, rung)

    def _solved(self, form: Form, share: int) -> _Answer:
        if self.left < (cost := _TO_START + _size(form) * _TO_ENCODE):
            return _Answer(None)
        from tosaref.terms.solver import solve

        solvable, values, spent = solve(form, (self.left - cost) // share)
        self.left -= cost + spent
        return _Answer(solvable, "solver", values)

    def _index(self, whole: bool) -> dict[int, list[tuple[int, list[int]]]]:
        """Each assumption with its leaves, under the one of them that is rarest."""
        if whole not in self._indices:
            leaves = {term: _leaves(self.cone([term], whole)) for term in self.assumptions if self.left > 0}
            counts = Counter(leaf for some in leaves.values() for leaf in some)
            index = self._indices[whole] = defaultdict(list)
            for term, some in leaves.items():
                index[min(some, key=counts.__getitem__, default=FALSE)].append((term, some))
        return self._indices[whole]

    def _with_assumptions(self, denial: int, whole: bool) -> tuple[list[int], dict[int, Node | None]]:
        """Takes those that speak only of what the denial speaks of."""
        cone, index = self.cone([denial], whole), self._index(whole)
        near = [term for leaf in _leaves(cone) for term, some in index.get(leaf, ()) if all(x in cone for x in some)]
        return [denial, *near], self.cone([denial, *near], whole) if near else cone

    def refute(self, denial: int) -> tuple[_Answer, dict[int, int]]:
        """A solution to a form with fewer terms or assumptions may be spurious, but the lack of one is final."""
        goals, near = self._with_assumptions(denial, whole=False)
        exact = all(self.graph.nodes[leaf][0] is Op.VARIABLE for leaf in _leaves(near))
        cut = cut_at_shared_terms(goals, near)
        for cone in ([cut] if len(cut) < len(near) else []) + ([] if exact else [near]):
            if (answer := self.answer(form_of(self.graph, goals, cone)[0], share=2)).solvable is False:
                return answer, {}
        goals, cone = (goals, near) if exact else self._with_assumptions(denial, whole=True)
        for _ in range(_MOST_REFINEMENTS):
            form, variables = form_of(self.graph, goals, cone)
            answer = self.answer(form)
            found = dict(zip(variables, answer.values))
            if not answer.solvable or not (broken := self._broken(found)):
                break
            goals += broken
            cone = self.cone(goals, whole=True)
        return answer, found

    def _broken(self, found: Mapping[int, int]) -> list[int]:
        """The assumptions on these variables that do not hold."""
        entries = (entry for entries in self._index(whole=True).values() for entry in entries)
        touched = [term for term, leaves in entries if any(leaf in found for leaf in leaves)]
        return [term for term, value in zip(touched, values_at(self.graph, touched, found)) if not value]


def decide(algebra: Algebra, claims: Any, assumptions: Any = (), work: int = WORK) -> Decision:
    """Whether all the claims hold wherever all the assumptions do. Both are `Terms`, ids or lists of them."""
    prover, decision = _Prover(algebra, assumptions, work), Decision()
    settled = {TRUE, *prover.assumptions}
    for claim in _ids(claims):
        if claim in settled:
            decision.rungs["normalisation"] += 1
            continue
        denial = algebra.graph.equal(claim, FALSE)
        answer, found = prover.refute(denial) if prover.left > 0 else (_Answer(None), {})
        if answer.solvable is not False:
            decision.holds, decision.claim, decision.counterexample = False if answer.solvable else None, claim, found
            break
        decision.rungs[answer.rung] += 1
    decision.spent = work - prover.left
    return decision
