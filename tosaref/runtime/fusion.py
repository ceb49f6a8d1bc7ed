"""Lets a dialect do the work of several operations of a block with one kernel."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from tosaref.ir import Kernel, Operation, Value
from tosaref.runtime.purity import inputs_of, is_pure

if TYPE_CHECKING:
    from tosaref.runtime.machine import Machine


@dataclass(frozen=True, eq=False)
class Fusion:
    """`kernel` runs where the last of `operations` stands. It takes `operands` and gives `results`, one of them bare.

    It raises nothing. Unless it knows that all is well it gives None, having changed nothing, and the operations run.
    """

    operations: Sequence[Operation]
    operands: Sequence[Value]
    results: Sequence[Value]
    kernel: Kernel
    work: int | None = None
    """What it costs when it does not decline, beside what it charges itself. By default, what the operations do."""
    after_plain: Callable[[], None] | None = None
    """Called when it has declined and the operations have then run without a fault."""
    warms_up: bool = False
    """It declines its first runs, so it costs the same when it declines."""


class Chains:
    """A block's operations, less those that are constant, and who uses their results."""

    def __init__(self, operations: Sequence[Operation], last: Operation | None, shared: Container[Value]) -> None:
        self.operations, self._last, self._shared = operations, last, shared

    @cached_property
    def position(self) -> dict[Operation, int]:
        """Of each operation, and of the terminator."""
        return {op: n for n, op in enumerate([*self.operations, *filter(None, [self._last])])}

    @cached_property
    def _users(self) -> dict[Value, list[Operation]]:
        users: dict[Value, list[Operation]] = {}
        for op in self.position:
            for value in dict.fromkeys(inputs_of(op)):
                users.setdefault(value, []).append(op)
        return users

    def users(self, value: Value) -> Sequence[Operation]:
        """The operations of this block that use it, in their regions too. The terminator may be one."""
        return self._users.get(value, ())

    def only_user(self, value: Value) -> Operation | None:
        """The one operation that needs a result of this block, if there is just one."""
        users = self.users(value)
        return users[0] if len(users) == 1 and value not in self._shared else None

    def escapes(self, value: Value, members: Container[Operation]) -> bool:
        """Whether anything but these operations needs a result of this block."""
        return value in self._shared or any(user not in members for user in self.users(value))

    def fusions(self, machine: Machine) -> Iterator[Fusion]:
        """Those that the operations' declarations offer. Of two that share an operation, the first is taken."""
        taken: set[Operation] = set()
        for fuse in dict.fromkeys(op.spec.fuse for op in self.operations if op.spec and op.spec.fuse):
            for fusion in fuse(self, machine):
                if taken.isdisjoint(fusion.operations) and self._allows(fusion):
                    taken.update(fusion.operations)
                    yield fusion

    def _allows(self, fusion: Fusion) -> bool:
        """Whether nothing can tell that the operations wait for the last, and that some results are never made."""
        members = set(fusion.operations)
        if self._last in members or not members <= self.position.keys():
            return False
        places = [self.position[op] for op in members]
        span = self.operations[min(places) : max(places) + 1]
        for value in (value for op in members for value in op.results):
            others = [self.position[user] for user in self.users(value) if user not in members]
            if (others or value in self._shared) and value not in fusion.results:
                return False
            if others and others[0] < max(places):
                return False
        return len(span) == len(members) or all(map(is_pure, span))
