"""A choice between two regions, by a condition that is a term."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.ir import Attribute, Kernel, MemRefType, Operation, Role, Symbol, UnpredictableError
from tosaref.runtime import Machine
from tosaref.terms import NotModelledError, Terms
from tosaref.terms.operands import lifted, modelled


def either(op: Operation, machine: Machine, condition: Terms, then: Kernel, otherwise: Kernel) -> list[Any]:
    """The results of `op`. Both arms run, and what each requires or forbids counts only where it is taken."""
    if not all(map(_is_pure, (inner for inner in op.walk() if inner is not op))):
        raise NotModelledError(f"the condition of {op.spelled} depends on the inputs, and an arm has effects")
    condition, results = condition.reshape(()), []
    taken = _guarded(op, machine, condition, then), _guarded(op, machine, ~condition, otherwise)
    for result, a, b in zip(op.results, *taken, strict=True):
        if a.shape != b.shape:
            raise NotModelledError(f"the shape of a result of {op.spelled} depends on the inputs")
        chosen = condition.select(lifted(machine, a, result.type), lifted(machine, b, result.type))
        results.append(machine.algebra.value(chosen, modelled(result.type)))
    return results


def _is_pure(op: Operation) -> bool:
    """An effect needs a buffer, a symbol or an operation with no result."""
    if op.spec is None or any(isinstance(value.type, MemRefType) for value in (*op.operands, *op.results)):
        return False
    return op.spec.role is Role.YIELD or (bool(op.results) and not any(map(_refers, op.attributes.values())))


def _refers(attribute: Attribute) -> bool:
    return isinstance(attribute, Symbol)


def _guarded(op: Operation, machine: Machine, taken: Terms, arm: Kernel) -> Sequence[Any]:
    algebra = machine.algebra
    required, forbidden = algebra.required[:], algebra.forbidden[:]
    del algebra.required[:], algebra.forbidden[:]
    try:
        results: Sequence[Any] = arm()
    except UnpredictableError as error:
        raise NotModelledError(f"an arm of {op.spelled} is undefined whenever it is taken") from error
    needs, faults = (algebra.terms(np.array(ids, np.int64)) for ids in (algebra.required, algebra.forbidden))
    algebra.required[:], algebra.forbidden[:] = required, forbidden
    algebra.require(~taken | needs)
    algebra.undefined(taken & faults)
    return results
