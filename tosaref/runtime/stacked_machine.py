"""Runs a function of straight-line code on many input sets in one pass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import ceil, prod
from typing import Any

import numpy as np

from tosaref.ir import Array, Error, InconclusiveError, Kernel, MemRefType, Operation, Role, static_shape
from tosaref.runtime.machine import Machine
from tosaref.runtime.purity import inputs_of, is_pure
from tosaref.runtime.stacking import Stacks, by_lanes, repeated, set_by_set
from tosaref.runtime.steps import Step, last_uses, performer
from tosaref.runtime.work import ELEMENTS_PER_UNIT, work_of

FEWEST_SETS = 12
"""Fewer do not repay the preparation."""
_MOST_SETS = 256
_MOST_ELEMENTS = 2**15
"""Of one stack. Larger ones take more memory and are no faster."""


def elements_held(function: Operation, positions: Iterable[int]) -> int | None:
    """The size of the largest value that depends on these arguments, or None if they cannot be stacks."""
    if len(function.regions[0]) != 1:
        return None
    *steps, last = function.body.operations
    if not (last.spec and last.spec.role is Role.YIELD and all(map(_is_stackable, steps))):
        return None
    varying = {function.body.arguments[n] for n in positions}
    for op in steps:
        if not varying.isdisjoint(inputs_of(op)):
            varying.update(op.results)
    shapes = [static_shape(value.type) for value in (*varying, *last.operands)]
    if None in shapes or any(isinstance(value.type, MemRefType) for value in function.body.arguments):
        return None
    return max((prod(shape or ()) for shape in shapes), default=1)


def stack_size(functions: Sequence[Operation], sets: int) -> int:
    """How many of so many sets to run at a time, with every argument a stack. It is 0 if that is not worth it."""
    sizes = [elements_held(function, range(len(function.body.arguments))) for function in functions]
    most = 0 if None in sizes else min(_MOST_SETS, _MOST_ELEMENTS // max(size or 1 for size in sizes))
    return ceil(sets / ceil(sets / most)) if min(most, sets) >= FEWEST_SETS else 0


def stacks_of(sets: Sequence[Sequence[Array]]) -> list[Array]:
    return [np.array(column, column[0].dtype) for column in zip(*sets)]


def _is_stackable(op: Operation) -> bool:
    """Whether it only computes, and takes the same path whatever the values are."""
    if not op.results or (op.regions and not (op.spec and op.spec.stacked)):
        return False
    return all(_only_computes(each) for each in op.walk()) and not any(x.regions for x in op.walk() if x is not op)


def _only_computes(op: Operation) -> bool:
    if not op.spec or op.spec.made_up or any(isinstance(x.type, MemRefType) for x in (*op.operands, *op.results)):
        return False
    return bool(op.spec.lanewise or op.spec.stacked) or is_pure(op)


class StackedMachine(Machine):
    """For one function that `elements_held` accepts. The arguments at `positions` and all results are stacks.

    A run fails if any set's would, though perhaps in other words: the sets must then be run one by one.
    """

    def __init__(self, plain: Machine, function: Operation, positions: Iterable[int], count: int) -> None:
        super().__init__(plain.module, plain.registry, plain.settings, symbols=plain.symbols)
        self.count, self._function, self._plain = count, function, plain
        self._stacks = Stacks(self, count, {function.body.arguments[n] for n in positions})
        self.is_whole = True
        """Whether no operation goes set by set."""
        self._work = work_of(function.body)
        *operations, last = function.body.operations
        steps = [Step(op, self._stacked(op), op.operands, op.results, work=0) for op in operations]
        self._perform = performer(steps, last_uses(steps, set(last.operands).__contains__))
        self.notes.clear()

    def _stacked(self, op: Operation) -> Kernel:
        stacks = self._stacks
        if stacks.varying.isdisjoint(inputs_of(op)):
            return self.kernel(op)
        assert op.spec
        rule = op.spec.stacked or (by_lanes if op.spec.lanewise else set_by_set)
        try:
            kernel = None if rule is set_by_set else rule(op, stacks)
        except Error:  # Such as a rank that the operation does not take.
            kernel = None
        self.is_whole &= kernel is not None
        kernel = kernel or set_by_set(op, stacks)
        stacks.varying.update(op.results)
        self._work += sum(1 for _ in op.walk()) * prod(stacks.shape(op.results[0])) // ELEMENTS_PER_UNIT
        return kernel

    def outputs(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """With any poison that they hold."""
        results = self.run(self._function, arguments)
        if self.observations or self.notes.keys() - self._plain.notes.keys():
            raise InconclusiveError("one of the input sets has more to tell than its outputs")
        return results

    def call(self, function: Operation, arguments: Sequence[Any]) -> Sequence[Any]:
        self.budget.charge(self._work)
        values = self.values = dict(zip(function.body.arguments, arguments))
        try:
            self._perform(values, 0)
            return [repeated(values[x], self._stacks.shape(x)) for x in function.body.operations[-1].operands]
        finally:
            values.clear()
