"""Turns arithmetic on defined elements into a kernel that carries poison. It holds no arithmetic itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tosaref.ir import Array, Operation, UnpredictableError, shape_of, shapes_agree, static_shape, unequal
from tosaref.runtime import HANDLE, Kernel, Machine, Shadowed, data_of, shadowed

DEFINED = HANDLE.type(0)


class Condition(NamedTuple):
    """Something that goes wrong in the elements where `test` is true."""

    what: str
    test: Callable[..., Array]


def anywhere(mask: Array) -> Any:
    """`mask.any()`, which is slow for a scalar."""
    return np.count_nonzero(mask) if type(mask) is np.ndarray else mask


def shadow_of(value: Any) -> Array:
    return value.shadow if type(value) is Shadowed else DEFINED


def first_cause(earlier: Array, later: Array) -> Array:
    return np.where(earlier != 0, earlier, later)


def elementwise(op: Operation, machine: Machine, compute: Kernel, poisons: Sequence[Condition] = ()) -> Kernel:
    """A result element is poison where an operand's is, or where one of `poisons` holds for `(result, *operands)`."""
    return shape_checked(op, _propagating(op, machine, _poisoning(op, machine, compute, poisons)))


def partial(op: Operation, kernel: Kernel, faults: Sequence[Condition]) -> Kernel:
    """`kernel`, with undefined behaviour where one of `faults` holds for defined operands."""

    def run(*operands: Any) -> Any:
        poisoned = Shadowed in map(type, operands)
        data = tuple(map(data_of, operands)) if poisoned else operands
        for what, test in faults:
            wrong = test(*data)
            if poisoned:
                wrong = wrong & (reduce(first_cause, map(shadow_of, operands)) == 0)
            if anywhere(wrong):
                raise UnpredictableError(_first_fault(what, wrong, data))
        return kernel(*operands)

    return shape_checked(op, run)


def shape_checked(op: Operation, kernel: Kernel) -> Kernel:
    """`kernel`, which NumPy would let broadcast tensors whose dynamic sizes turn out to differ."""
    if all(static_shape(value.type) is not None for value in op.operands):
        return kernel
    declared = [shape_of(value.type) for value in op.results]

    def run(*operands: Any) -> Any:
        shapes = [operand.shape for operand in operands]
        if len(set(shapes)) > 1:
            error = UnpredictableError(f"the operands' shapes differ: {' and '.join(str(list(s)) for s in shapes)}")
            raise error.about(misfit for shape in shapes for misfit in unequal(shape, shapes[0]))
        if not shapes_agree(shapes[0], declared[0]):
            raise UnpredictableError(f"operands of shape {list(shapes[0])} cannot give a {op.results[0].type}")
        return kernel(*operands)

    return run


def _first_fault(what: str, wrong: Array, operands: Sequence[Array]) -> str:
    wrong, *spread = np.broadcast_arrays(wrong, *operands)
    first = np.unravel_index(np.argmax(wrong), wrong.shape)
    element = f" in element {list(map(int, first))}" if first else ""
    return f"{what}{element}: the operands are {' and '.join(str(operand[first]) for operand in spread)}"


def _poisoning(op: Operation, machine: Machine, compute: Kernel, poisons: Sequence[Condition]) -> Kernel:
    if not poisons:
        return compute

    def run(*operands: Array) -> Any:
        result, causes = compute(*operands), None
        for what, test in poisons:
            if anywhere(wrong := test(result, *operands)):
                found = np.where(wrong, machine.cause(op, f"poison ({what})"), DEFINED)
                causes = found if causes is None else first_cause(causes, found)
        return result if causes is None else shadowed(result, causes)

    return run


def _propagating(op: Operation, machine: Machine, compute: Kernel) -> Kernel:
    arity = len(op.operands)

    def general(*operands: Any) -> Any:
        result = compute(*map(data_of, operands))
        causes = [value.shadow for value in (*operands, result) if type(value) is Shadowed]
        return shadowed(data_of(result), machine.causes.blurred(op, reduce(first_cause, causes))) if causes else result

    def unary(a: Any) -> Any:
        return general(a) if type(a) is Shadowed else compute(a)

    def binary(a: Any, b: Any) -> Any:
        return general(a, b) if type(a) is Shadowed or type(b) is Shadowed else compute(a, b)

    return unary if arity == 1 else binary if arity == 2 else general
