"""Drafts with fewer operations. What is cut away leaves its real values behind, as inputs or as constants."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from tosaref.dialects.linalg.bodies import has_implied_body
from tosaref.files.functions import is_function
from tosaref.ir import Array, Error, Operation, TensorType, Type, Value
from tosaref.workflows.reduce.drafts import Draft, blocks_of, is_data, is_leaf, is_scalar, substitute
from tosaref.workflows.reduce.splices import spliced

_DEEPEST = 4
"""How many operators deep to cut behind a suspect. A wrong rewrite needs all that it matches."""

Baking = Literal["none", "foldable", "all"]


class Cutter:
    """Knows every value of a draft, so that any of its operations can be run without the others."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.steps = draft, draft.steps if draft.is_straight else []
        self.needs = {op: [v for inner in op.walk() for v in inner.operands] for op in draft.body.operations}
        wanted = [value for op in self.steps for value in op.results if is_data(value)]
        self.held: dict[Value, Array] = {}
        with suppress(Error):
            self.held = {v: array for v, array in zip(wanted, draft.computed(wanted)) if array is not None}
        self.varying = set(draft.body.arguments)
        for op in self.steps:
            if not self.varying.isdisjoint(self.needs[op]):
                self.varying.update(op.results)

    def around(self, suspect: Operation) -> Iterator[Draft]:
        """The suspect alone, then with more and more of what leads to it."""
        cone = {suspect}
        for _ in range(_DEEPEST):
            yield from self._variants(cone)
            if len(cone) == 1:
                yield from self._only(cone, "all")
            cone |= {v.owner for op in cone for v in self.needs[op] if v.owner and v.owner in self.steps}

    def fewer(self) -> Iterator[Draft]:
        """The draft less a half of its operations, less a quarter, and so on down to one."""
        size = len(self.steps)
        while size > 1:
            size = (size + 1) // 2
            for start in reversed(range(0, len(self.steps), size)):
                yield from self._variants({*self.steps[:start], *self.steps[start + size :]})

    def _variants(self, kept: set[Operation]) -> Iterator[Draft]:
        yield from self._only(kept, "none")
        outside = (v for op in kept for v in self.needs[op] if v in self.held and v.owner not in kept)
        if not self.varying.issuperset(outside):
            yield from self._only(kept, "foldable")

    def _constant(self, type_: Type, array: Array) -> Operation | None:
        if isinstance(type_, TensorType):
            return self.draft.constant(type_, array) if type_.shape == array.shape else None
        return self.draft.number(type_, array.item()) if is_scalar(type_) else None

    def _only(self, chosen: set[Operation], baking: Baking) -> Iterator[Draft]:
        *operations, last = self.draft.body.operations
        kept, needed = set(chosen), set[Value]()
        for op in reversed(operations):
            if op in kept or any(value in needed and value not in self.held for value in op.results):
                kept.add(op)
                needed.update(self.needs[op])
        if kept.issuperset(self.steps):
            return
        mapping: dict[object, Value] = {}
        draft = replace(self.draft, module=self.draft.module.clone(mapping), inputs=list(self.draft.inputs))
        body, stand_ins = draft.body, {}
        body.operations = [new for old, new in zip(operations, body.operations) if old in kept] + body.operations[-1:]
        given = {v: array for v, array in self.held.items() if v in needed and v.owner not in kept}
        if baking == "all":
            given |= {v: array for v, array in zip(self.draft.body.arguments, draft.inputs) if v in needed}
        for value, array in given.items():
            baked = baking == "all" or (baking == "foldable" and value not in self.varying)
            if baked and (constant := self._constant(value.type, array)):
                body.operations.insert(0, constant)
                stand_ins[mapping[value]] = body.operations[0].results[0]
            elif value.owner:
                body.arguments.append(stand_ins.setdefault(mapping[value], Value(value.type)))
                draft.inputs.append(array)
        ends = (v for op in self.steps if op in chosen for v in op.results if v not in needed or v in last.operands)
        body.operations[-1].operands = [mapping[value] for value in ends if value in self.held]
        substitute(draft.function, stand_ins)
        yield draft.tidied()


def fewer_results(draft: Draft) -> Iterator[Draft]:
    count = len(draft.body.operations[-1].operands) if draft.is_straight else 0
    for position in range(count):
        other = draft.copy()
        del other.body.operations[-1].operands[position]
        yield other.tidied()


def bypassed(draft: Draft) -> Iterator[Draft]:
    """An operation at any depth goes if it is only there for its effect, or gives way to one of its operands."""
    operations = list(draft.function.walk())[1:]
    implied = {inner for op in operations if has_implied_body(op.name) for inner in op.walk() if inner is not op}
    used = {value for op in operations for value in op.operands}
    for op in (op for block in blocks_of(draft.function) for op in block.operations[:-1]):
        if used.isdisjoint(op.results):
            yield spliced(draft, op, ([], [])).tidied()
    for op in operations:
        if len(wanted := used.intersection(op.results)) == 1 and not is_leaf(op) and op not in implied:
            [result] = wanted
            for value in (value for value in dict.fromkeys(op.operands) if value.type == result.type):
                yield spliced(draft, op, ([], [value] * len(op.results))).tidied()


def inlined(draft: Draft) -> Iterator[Draft]:
    """A call gives way to the body of a function that calls no other, where it can be cut."""
    functions = {op.get("sym_name"): op for op in draft.module.walk() if is_function(op)}
    for index, op in enumerate(draft.body.operations):
        callee = functions.get(op.get("callee", None))
        if callee and len(callee.regions[0]) == 1 and not any("callee" in inner.attributes for inner in callee.walk()):
            other, body = draft.copy(), callee.clone().body
            call = other.body.operations[index]
            other.body.operations[index : index + 1] = body.operations[:-1]
            substitute(other.function, dict(zip(call.results, body.operations[-1].operands)))
            substitute(other.function, dict(zip(body.arguments, call.operands)))
            yield other.tidied()
