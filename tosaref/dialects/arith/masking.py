"""Follows which bits of an integer are uninitialised through the masks and shifts of a sub-byte access."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.arith.poison import shadow_of
from tosaref.ir import Array, Operation, Prepare, dtype_of
from tosaref.runtime import Kernel, Machine, Shadowed, data_of, shadowed


def _words(value: Any) -> Array:
    return np.asarray(data_of(value)).astype(np.uint64)


def _refining(prepare: Prepare, rule: Callable[..., tuple[Array, Array]]) -> Prepare:
    """`rule` gives the result's uninitialised bits, and the elements for which it knows them."""

    def prepared(op: Operation, machine: Machine) -> Kernel:
        kernel = prepare(op, machine)
        if any(dtype_of(value.type).kind not in "iu" for value in (*op.operands, *op.results)):
            return kernel
        width = Bits.of(op.results[0].type).width

        def run(*operands: Any) -> Any:
            result = kernel(*operands)
            if type(result) is not Shadowed:
                return result
            bits, known = rule(op, machine, kernel, *operands)
            causes = machine.causes.of_bits(op, np.where(known, bits, np.uint64(0)), width)
            return shadowed(result.data, np.where(known, causes, result.shadow)[()])

        return run

    return prepared


def masking(prepare: Prepare, absorbing: int) -> Prepare:
    """For an operation in which a defined bit that equals `absorbing` decides the result."""
    flip = np.uint64(2**64 - 1 if absorbing else 0)

    def rule(op: Operation, machine: Machine, kernel: Kernel, a: Any, b: Any) -> tuple[Array, Array]:
        (left, known), (right, also) = (machine.causes.bits(shadow_of(x)) for x in (a, b))
        return (left & right) | (left & (_words(b) ^ flip)) | (right & (_words(a) ^ flip)), known & also

    return _refining(prepare, rule)


def moving(prepare: Prepare) -> Prepare:
    """For an operation that only moves or drops the bits of its first operand."""

    def rule(op: Operation, machine: Machine, kernel: Kernel, value: Any, *rest: Any) -> tuple[Array, Array]:
        bits, known = machine.causes.bits(shadow_of(value))
        mask = Bits.of(op.operands[0].type).wrap(bits.astype(dtype_of(op.operands[0].type)))
        moved, plain = kernel(mask, *rest), kernel(data_of(value), *rest)
        return _words(moved), known & (~bits != 0) & (shadow_of(moved) == 0) & (shadow_of(plain) == 0)

    return _refining(prepare, rule)
