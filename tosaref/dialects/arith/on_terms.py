"""Turns arithmetic on defined terms into a rule that carries poison. It holds no arithmetic itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from tosaref.dialects.arith.poison import shape_checked
from tosaref.ir import Operation, Prepare
from tosaref.runtime import Kernel, Machine
from tosaref.terms import Terms
from tosaref.terms.operands import lifted, modelled

Rule: TypeAlias = Callable[..., Any]
"""Takes the operation and its operands as `Terms`. Gives `Terms`, or a tuple of them, which need not be wrapped."""


def on_terms(rule: Rule) -> Prepare:
    def prepare(op: Operation, machine: Machine) -> Kernel:
        types = [modelled(result.type) for result in op.results]

        def run(*values: Any) -> Any:
            found = rule(op, *(lifted(machine, value, operand.type) for value, operand in zip(values, op.operands)))
            if isinstance(found, Terms):
                return machine.algebra.value(found, types[0])
            return [machine.algebra.value(*pair) for pair in zip(found, types, strict=True)]

        return shape_checked(op, run)

    return prepare
