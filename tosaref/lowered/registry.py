"""The table of operations that the lowered evaluator runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from tosaref.ir import Operation
from tosaref.runtime import Handler, Kernel, Machine, Role

Verify: TypeAlias = Callable[[Operation, Machine], None]
Prepare: TypeAlias = Callable[[Operation, Machine], Kernel]

HANDLERS: dict[str, Handler] = {}


def operation(
    *names: str, verify: Verify, role: Role = Role.PLAIN, lanewise: bool = False, vector_elements: bool = False
) -> Callable[[Prepare], Prepare]:
    """Register the function that prepares these operations."""

    def register(prepare: Prepare) -> Prepare:
        HANDLERS.update(dict.fromkeys(names, Handler(verify, prepare, role, lanewise, vector_elements)))
        return prepare

    return register


def terminator(*names: str) -> None:
    """Register operations that only hand their operands to the operation around them, which checks the types."""
    HANDLERS.update(dict.fromkeys(names, Handler(lambda op, machine: None, role=Role.YIELD, lanewise=True)))
