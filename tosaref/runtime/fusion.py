"""Lets a dialect do the work of a chain of operations with one plan. `warm_up` decides when it is made and used."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from tosaref.ir import Operation, Value
from tosaref.runtime.purity import inputs_of

if TYPE_CHECKING:
    from tosaref.runtime.machine import Machine

Planned = Callable[[Sequence[Any]], Sequence[Any]]
"""From a chain's operands to its results. Unless it knows that all is well it raises, having changed nothing."""


class DeclinedError(Exception):
    """A fast path has met something that only the plain kernels can deal with."""


class Chain(NamedTuple):
    """Consecutive operations of a block."""

    operations: Sequence[Operation]
    operands: Sequence[Value]
    """What they take from outside, less constants."""
    results: Sequence[Value]
    """What anything else needs of them."""


@dataclass(frozen=True, eq=False)
class Fusion:
    """A dialect's offer to plan a chain."""

    chain: Chain
    key: Callable[[Sequence[Any]], Hashable | None]
    """All that a plan may assume of the operands, such as their shapes. None if no plan could take them."""
    plan: Callable[[Sequence[Any]], Planned]
    """For operands with the key of these. It may decline."""
    patience: Callable[[int], int]
    """How many plain runs come first, from the work that one of them charges as it goes."""
    saving: int = 0
    """Taken off the work of every run, plain ones too, so that no budget depends on warming up."""


class Chains:
    """A block's operations, less those that are constant."""

    def __init__(self, operations: Sequence[Operation], last: Operation | None, shared: Container[Value]) -> None:
        self._operations, self._last, self._shared = operations, last, shared

    @cached_property
    def _last_users(self) -> dict[Value, Operation]:
        return {value: op for op in (*self._operations, *filter(None, [self._last])) for value in inputs_of(op)}

    def of(self, suits: Callable[[Operation, Machine], bool], machine: Machine) -> Iterator[Chain]:
        """The longest chains of operations that suit."""
        for suited, group in groupby(self._operations, lambda op: suits(op, machine)):
            if suited:
                yield self._chain(list(group), machine)

    def _chain(self, operations: Sequence[Operation], machine: Machine) -> Chain:
        members, made = set(operations), {value: op for op in operations for value in op.results}
        inputs = dict.fromkeys(value for op in operations for value in inputs_of(op) if value not in made)
        results = [x for x, op in made.items() if x in self._shared or self._last_users.get(x, op) not in members]
        return Chain(operations, [value for value in inputs if machine.constant(value) is None], results)

    def fusions(self, machine: Machine) -> Iterator[Fusion]:
        """Those that the operations' declarations offer. Of two that share an operation, the first is taken."""
        taken: set[Operation] = set()
        for fuse in dict.fromkeys(op.spec.fuse for op in self._operations if op.spec and op.spec.fuse):
            for fusion in fuse(self, machine):
                if taken.isdisjoint(fusion.chain.operations):
                    taken.update(fusion.chain.operations)
                    yield fusion
