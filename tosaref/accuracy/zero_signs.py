"""Finds the zeros whose sign the specification fixes, of which a `Range` says nothing.

The error bounds take either zero. The tables of floating-point behaviour do not, for an operand that is a zero or an
infinity, and an operator that moves a zero keeps its sign.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.accuracy.ranges import NOWHERE
from tosaref.dialects.tosa.operator import Operator, operator_of
from tosaref.files import Function
from tosaref.ir import Array, Operation, Value, is_float, widened
from tosaref.runtime import Kernel


def opposite_zeros(expected: Array, actual: Array) -> Array:
    if not is_float(expected) or not (zeros := expected == 0).any():
        return NOWHERE
    return zeros & (actual == 0) & (np.signbit(widened(expected)) != np.signbit(widened(actual)))


def fixed_outputs(function: Function, inputs: Sequence[Array]) -> list[Array]:
    """For each output, elements of which every right implementation gives the same bits. There may be more."""
    fixed: dict[Value, Array] = dict.fromkeys(function.op.body.arguments, np.True_)

    def observer(op: Operation, kernel: Kernel) -> Kernel:
        def run(*values: Any) -> Any:
            masks = [fixed.get(value, NOWHERE) for value in op.operands]
            fixed[op.results[0]] = _fixed(op, kernel, list(map(np.asarray, values)), masks)
            return kernel(*values)

        return run if isinstance(op.spec, Operator) and len(op.results) == 1 else kernel

    machine = function.watched(observer)
    machine.notes = {}
    count = len(function.run(inputs, machine))
    body = function.op.regions[0]
    returned = body[0].operations[-1].operands if len(body) == 1 else []
    return [fixed.get(value, NOWHERE) for value in returned] + [NOWHERE] * (count - len(returned))


def _fixed(op: Operation, kernel: Kernel, values: Sequence[Array], masks: Sequence[Array]) -> Array:
    operator = operator_of(op)
    if not all(mask.all() for x, mask in zip(values, masks) if not is_float(x)):
        return NOWHERE
    if not any(map(is_float, values)):
        return np.bool_(not operator.accuracy)
    if operator.moves:
        flags = (np.broadcast_to(mask, x.shape).astype(x.dtype) if is_float(x) else x for x, mask in zip(values, masks))
        return np.asarray(kernel(*flags)) != 0
    x = widened(values[0])
    return masks[0] & ((x == 0) | np.isinf(x)) if operator.signs_zeros else NOWHERE
