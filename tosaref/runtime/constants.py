"""The results that follow from constants alone, which a machine works out once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from tosaref.ir import Array, Kernel, Operation, Reduces, Value
from tosaref.runtime.purity import inputs_of, is_pure
from tosaref.runtime.values import Shadowed
from tosaref.runtime.work import SECOND, work_of_one

if TYPE_CHECKING:
    from tosaref.runtime.machine import Machine

MOST_WORK = SECOND // 20
"""For one operation, which may stand where no run will ever come."""
SPARE_BYTES = 2**18
"""What may be kept beside half the size of the program's own constants."""


class Constants:
    def __init__(self) -> None:
        self.known: dict[Value, Any] = {}
        self._room = SPARE_BYTES

    def holds(self, op: Operation) -> bool:
        return bool(op.results) and op.results[0] in self.known

    def fold(self, op: Operation, kernel: Kernel, machine: Machine) -> bool:
        """Try to run `op` now and keep its results. One that fails or has anything to say is left for the runs."""
        known = self.known
        if not all(value in known for value in op.operands) or not _is_straight(op) or not is_pure(op):
            return False
        # A plug-in's kernel may keep a state of which its declaration says nothing.
        if not all(machine.registry.is_built_in(each.name) for each in op.walk()):
            return False
        inputs = inputs_of(op)
        if not all(value in known for value in inputs) or work_of_one(op) > MOST_WORK:
            return False
        given, meetings = {value: known[value] for value in inputs}, machine.disputes.meetings
        outcome = machine.quietly(lambda: kernel(*(known[value] for value in op.operands)), given, MOST_WORK)
        if outcome is None or machine.disputes.meetings > meetings:
            return False
        results = [outcome] if len(op.results) == 1 else outcome
        sources = list(_arrays(list(given.values())))
        size = sum(_bytes(x) for x in _arrays(results) if not any(np.may_share_memory(x, old) for old in sources))
        if inputs and size > self._room:
            return False
        self._room += -size if inputs else size // 2
        known.update(zip(op.results, map(frozen, results)))
        for region in op.regions:
            machine.coverage.blocks.pop(region[0], None)
        return True


def _is_straight(op: Operation) -> bool:
    """Whether it has no branch or loop of which coverage should tell."""
    if not op.regions:
        return True
    if len(op.regions) > 1 or len(op.regions[0]) != 1 or (isinstance(op.effect, Reduces) and op.effect.in_order):
        return False
    return not any(inner.regions for inner in op.body.operations)


def _arrays(values: Sequence[Any]) -> Iterator[Array]:
    for value in values:
        parts = (value.data, value.shadow) if type(value) is Shadowed else (value,)
        yield from (part for part in parts if type(part) is np.ndarray)


def _bytes(array: Array) -> int:
    return int(array.itemsize * prod(size for size, stride in zip(array.shape, array.strides) if stride))


def frozen(value: Any) -> Any:
    """A read-only view, which whoever hands it to the user will copy."""
    if type(value) is Shadowed:
        return Shadowed(frozen(value.data), frozen(value.shadow))
    if type(value) is np.ndarray and (value.flags.writeable or value.flags.owndata):
        value = value.view()
        value.flags.writeable = False
    return value
