"""`arith.select`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.dialects.arith import DIALECT
from tosaref.dialects.arith.accuracy import ZEROS, Breaks, Variation
from tosaref.dialects.arith.formulas import choice
from tosaref.dialects.arith.poison import first_cause, shadow_of, shape_checked
from tosaref.dialects.arith.signatures import expect_same_element, expect_same_shape
from tosaref.dialects.arith.syntax import SELECT
from tosaref.ir import I1, Array, Exact, Former, MemRefType, Operation, element_of, shape_of, shapes_agree
from tosaref.runtime import Kernel, Machine, Shadowed, data_of, expect, expect_counts, shadowed
from tosaref.terms import NotModelledError
from tosaref.terms.machine import is_symbolic
from tosaref.terms.operands import lifted, modelled

MANY_LANES = 2**12
"""From here on, the branches that `np.where` mispredicts cost more than three passes without any."""


def _verify(op: Operation, machine: Machine) -> None:
    expect_counts(op, 3, 1)
    condition, result = op.operands[0].type, op.results[0].type
    expect(element_of(condition) == I1, f"the condition must be made of i1, but is {condition}")
    if condition != I1:
        expect_same_shape([*op.operands, *op.results])
    expect_same_element([*op.operands[1:], *op.results])
    for arm in (value.type for value in op.operands[1:]):
        fits = type(arm) is type(result) and shapes_agree(shape_of(arm), shape_of(result))
        expect(fits, f"an arm has type {arm}, but the result has type {result}")


def _on_terms(op: Operation, machine: Machine) -> Kernel:
    type_, plain = op.results[0].type, select(op, machine)

    def run(condition: Any, a: Any, b: Any) -> Any:
        if not is_symbolic(condition) or isinstance(type_, MemRefType):
            return plain(condition, a, b)
        if shape_of(type_) != () and a.shape != b.shape:
            raise NotModelledError(f"the shape of the result of {op.spelled} depends on the inputs")
        chosen = lifted(machine, condition, I1).select(lifted(machine, a, type_), lifted(machine, b, type_))
        return machine.algebra.value(chosen, modelled(type_))

    return run if op.operands[0].type == I1 else shape_checked(op, run)


@DIALECT.operation(
    "arith.select",
    effect=Exact(Variation(turns=ZEROS, breaks=Breaks.NOWHERE, compounds=False, selects=True)),
    verify=_verify,
    on_terms=_on_terms,
    syntax=SELECT,
    history=[Former("std.select", 14)],
    lanewise=True,
    formula=choice,
    any_elements=True,
)
def select(op: Operation, machine: Machine) -> Kernel:
    if isinstance(op.results[0].type, MemRefType):
        return lambda condition, a, b: a if machine.defined(condition, "the choice of a memref") else b
    return _by_element if op.operands[0].type == I1 else shape_checked(op, _by_element)


def _by_element(condition: Any, a: Any, b: Any) -> Any:
    """The poison of the arm not taken is dropped."""
    if type(condition) is np.bool_:
        return a if condition else b
    if type(condition) is not Shadowed and type(a) is not Shadowed and type(b) is not Shadowed:
        return _chosen(condition, a, b) if condition.ndim else a if condition else b
    mask = data_of(condition)
    if not mask.ndim and a.shape != b.shape:
        # One condition may choose between tensors of different dynamic sizes.
        a = b = a if mask else b
    causes = first_cause(shadow_of(condition), np.where(mask, shadow_of(a), shadow_of(b)))
    return shadowed(np.where(mask, data_of(a), data_of(b)), causes)


def _chosen(condition: Array, a: Array, b: Array) -> Array:
    if max(condition.size, np.size(a)) < MANY_LANES or a.itemsize > 8:
        return np.where(condition, a, b)
    a, b = np.asarray(a), np.asarray(b)
    shape, taken = np.broadcast(condition, a, b).shape, np.count_nonzero(condition)
    if taken in (0, condition.size) and (arm := a if taken else b).shape == shape:
        return arm
    result = np.empty(shape, a.dtype)
    bits, first, second = (x.view(f"u{a.itemsize}") for x in (result, a, b))
    np.bitwise_xor(first, second, out=bits)
    bits *= condition
    bits ^= second
    return result
