"""Runs a pair on terms, and states what must hold of each piece between its cuts.

At a cut both sides go on with the same new variables, which range over all that the source's terms can be. So if every
piece holds for any values of them, then by induction it holds for the real ones.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tosaref.compare.proof.cuts import Cut, replacing
from tosaref.compare.refinement import Pair
from tosaref.compare.search import Search
from tosaref.files import Function
from tosaref.files.state import keeps_state
from tosaref.ir import Array, FloatType, Type, Value, dtype_of, storage_of
from tosaref.runtime import MemRef, Shadowed
from tosaref.runtime.machine import Observer
from tosaref.runtime.values import rearranged
from tosaref.terms import Algebra, Decision, NotModelledError, Terms, decide, floats
from tosaref.terms.machine import TermMachine


@dataclass
class Piece:
    """The last has no cut, and ends at the outputs. `assumptions` are those that the source makes within it."""

    cut: Cut | None
    claims: list[Terms] = field(default_factory=list)
    assumptions: list[Terms] = field(default_factory=list)


class Pieces:
    """For inputs with the sizes of `sample`."""

    def __init__(
        self, pair: Pair, sample: Sequence[Array], cuts: Sequence[Cut], search: Search, algebra: Algebra
    ) -> None:
        self.pair, self.algebra, self._search = pair, algebra, search
        self.variables: dict[Value, Terms] = {}
        """Those of each argument and each cut, by the source's value."""
        self.stated: list[Terms] = []
        self._cuts = {value: cut for cut in cuts for value in (cut.before, cut.after)}
        self._pieces: dict[Cut | None, Piece] = {}
        self._expected: dict[Cut, Terms] = {}
        inputs = list(self._inputs(sample))
        expected = self._outputs(pair.before, inputs, replacing((cut.before for cut in cuts), self._cut_source))
        last = self._pieces[None] = Piece(None, [], self._conditions())
        machine = self._machine(pair.after, replacing((cut.after for cut in self._expected), self._cut_compilation))
        inputs += pair.correspondence.out_parameters(expected, machine)
        actual = self._run(pair.after, inputs, machine)
        for wanted, position, type_ in zip(expected, pair.correspondence.positions, pair.before.output_types):
            element = storage_of(type_)
            last.claims += _refines(algebra.lift(wanted, element), algebra.lift(actual[position], element), element)
        last.claims += self._conditions()
        if self._expected:
            raise NotModelledError("the compiled function never reaches a tensor that it shares with its source")

    @property
    def all(self) -> list[Piece]:
        return list(self._pieces.values())

    def decided(self, piece: Piece, work: int) -> Decision:
        """What the source assumes elsewhere is seldom needed, so it comes in only to rule a counterexample out."""
        assumptions = [*self.stated, *piece.assumptions]
        first = decide(self.algebra, piece.claims, assumptions, work)
        others = [each for other in self.all if other is not piece for each in other.assumptions]
        if first.holds is not False or not others:
            return first
        second = decide(self.algebra, piece.claims, assumptions + others, max(work - first.spent, 0))
        return replace(first if second.holds is None else second, spent=first.spent + second.spent)

    def inputs_at(self, assignment: dict[int, int], others: Sequence[Array] | None = None) -> list[Array]:
        """The arguments that these values of variables stand for. `others` fill in where they say nothing."""
        inputs = []
        for n, (argument, type_) in enumerate(
            zip(self.pair.before.op.body.arguments, self.pair.before.signature.inputs)
        ):
            terms = self.variables[argument]
            array = np.asarray(self.algebra.concrete(terms, assignment, storage_of(type_)))
            inputs.append(array if others is None else np.where(np.isin(terms.ids, list(assignment)), array, others[n]))
        return inputs

    def _inputs(self, sample: Sequence[Array]) -> Iterator[Any]:
        before, algebra = self.pair.before, self.algebra
        ranges = self._search.stated.ranges_for(before)
        for n, (argument, type_, array) in enumerate(zip(before.op.body.arguments, before.signature.inputs, sample)):
            element = storage_of(type_)
            if isinstance(element, FloatType):
                terms = self._floats(array.shape, element, ranges.get(n))
            elif dtype_of(element).kind in "iub":
                terms = algebra.variables(array.shape, element, *ranges.get(n, ()))
            else:
                raise NotModelledError(f"{argument.name} holds {element}")
            self.variables[argument] = terms
            yield algebra.value(terms, element)

    def _floats(self, shape: Sequence[int], type_: FloatType, ends: tuple[float, float] | None) -> Terms:
        bits = self.algebra.variables(shape, type_)
        if self._search.finite or ends:
            self.stated.append(~(floats.is_nan(bits, type_) | floats.is_infinite(bits, type_)))
        if ends:
            low, high = (floats.constant(self.algebra, end, type_) for end in ends)
            self.stated.append(~(floats.less(bits, low, type_) | floats.less(high, bits, type_)))
        return bits

    def _machine(self, function: Function, observer: Observer) -> TermMachine:
        return TermMachine(function.machine, self.algebra, observer)

    def _outputs(self, function: Function, inputs: Sequence[Any], observer: Observer) -> list[Any]:
        return self._run(function, inputs, self._machine(function, observer))

    def _run(self, function: Function, inputs: Sequence[Any], machine: TermMachine) -> list[Any]:
        outputs = function.evaluate(inputs, machine)
        if machine.observations or keeps_state(machine):
            raise NotModelledError(f"@{function.name} prints, calls out or keeps state")
        if MemRef in map(type, outputs):
            raise NotModelledError(f"@{function.name} frees one of its outputs")
        return outputs

    def _conditions(self) -> list[Terms]:
        """That nothing which has run since the last call was undefined."""
        algebra = self.algebra
        if algebra.required and self.pair.before.settings.allow_unpredictable:
            raise NotModelledError("--allow-unpredictable gives a meaning to inputs that fail a REQUIRE")
        conditions = [algebra.terms(algebra.required)] if algebra.required else []
        conditions += [~algebra.terms(algebra.forbidden)] if algebra.forbidden else []
        algebra.required.clear()
        algebra.forbidden.clear()
        return conditions

    def _cut_source(self, value: Value, held: Any) -> Any:
        cut, element = self._cuts[value], storage_of(value.type)
        if cut in self._pieces:
            raise NotModelledError(f"@{self.pair.before.name} calls itself")
        if type(held) is not Shadowed or _may_be_poison(terms := self.algebra.lift(held, element)):
            return held
        self._expected[cut], self._pieces[cut] = terms, Piece(cut, [], self._conditions())
        self.variables[value] = self.algebra.variables(terms.shape, element, *terms.bounds())
        self._search.show_steps("the source on symbols", len(self._pieces), len(self._cuts) // 2)
        return self.algebra.value(self.variables[value], element)

    def _cut_compilation(self, value: Value, held: Any) -> Any:
        cut = self._cuts[value]
        element = storage_of(cut.before.type)
        if cut not in self._expected or storage_of(value.type) != element:
            raise NotModelledError(f"{value.name} does not stand for {cut.before.name}")
        expected = self._expected.pop(cut)
        actual = self.algebra.lift(held, element).reshape(expected.shape)
        self._pieces[cut].claims += [*_refines(expected, actual, element), *self._conditions()]
        total = len(self._pieces) - 1
        self._search.show_steps("its compilation on symbols", total - len(self._expected), total)
        shared = self.algebra.value(self.variables[cut.before], element)
        return rearranged(lambda array: np.reshape(array, held.shape), shared)


def _may_be_poison(terms: Terms) -> bool:
    known = terms.is_poison().known()
    return known is None or bool(np.any(known))


def _refines(expected: Terms, actual: Terms, type_: Type) -> list[Terms]:
    """Where the source's element is defined, the other is too, and is the same."""
    if expected.shape != actual.shape:
        raise NotModelledError("an output has another shape")
    old, new = expected.defined(), actual.defined()
    claims = [floats.same(old, new, type_) if isinstance(type_, FloatType) else old.eq(new), ~actual.is_poison()]
    return [expected.is_poison() | claim for claim in claims] if _may_be_poison(expected) else claims
