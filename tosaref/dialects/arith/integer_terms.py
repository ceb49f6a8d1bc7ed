"""The rules of operations on integers, for operands that are terms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.arith.flags import Exactness, Overflow, Sign
from tosaref.dialects.arith.on_terms import on_terms
from tosaref.ir import Operation, Prepare
from tosaref.runtime import Kernel, Machine
from tosaref.terms import Terms

Function: TypeAlias = Callable[[Terms, Terms], Terms]


def width_of(op: Operation) -> int:
    return Bits.of(op.operands[0].type).width


def _promises(op: Operation) -> list[bool]:
    """For each kind of overflow that `op` promises not to have, whether it is signed."""
    return [flag == "nsw" for flag in sorted(Overflow.of(op).overflowFlags)]


def bitwise(function: Function) -> Prepare:
    return on_terms(lambda op, a, b: function(a, b))


def reading(function: Callable[..., Any], signed: bool) -> Prepare:
    """For a function of the width and of the operands, read as signed or as unsigned."""
    return on_terms(lambda op, *operands: function(width_of(op), *(x.wrap(width_of(op), signed) for x in operands)))


def wrapping(function: Function) -> Prepare:
    def rule(op: Operation, a: Terms, b: Terms) -> Terms:
        width, result = width_of(op), function(a, b)
        for signed in _promises(op):
            result = result.poisoned(~function(a.wrap(width, signed), b.wrap(width, signed)).fits(width, signed))
        return result

    return on_terms(rule)


def shift(function: Function, signed: bool) -> Prepare:
    def rule(op: Operation, a: Terms, b: Terms) -> Terms:
        width = width_of(op)
        b = b.wrap(width, signed=False)
        amount, value = b.minimum(width - 1), a.wrap(width, signed)
        result = function(value, amount).poisoned(b >= width)
        for kind in _promises(op):
            result = result.poisoned(~(a.wrap(width, kind) << amount).fits(width, kind))
        return result.poisoned((result << amount).ne(value)) if Exactness.of(op).isExact else result

    return on_terms(rule)


def division(function: Function, signed: bool, total: bool) -> Prepare:
    def prepare(op: Operation, machine: Machine) -> Kernel:
        width = width_of(op)

        def rule(op: Operation, a: Terms, b: Terms) -> Terms:
            a, b = a.wrap(width, signed), b.wrap(width, signed)
            fault = b.defined().eq(0)
            if signed and not total:
                fault = fault | (b.defined().eq(-1) & a.defined().eq(-(2 ** (width - 1))))
            machine.algebra.undefined(b.is_poison() | (fault & ~a.is_poison()))
            result = function(a, b)
            return result.poisoned((result * b).ne(a)) if Exactness.of(op).isExact else result

        return on_terms(rule)(op, machine)

    return prepare


def without_sign(op: Operation, x: Terms) -> Terms:
    """The operand of a conversion, which is poison if it is negative despite `nneg`."""
    return x.poisoned(x.wrap(width_of(op)) < 0) if Sign.of(op).nonNeg else x


def resize(signed: bool) -> Prepare:
    def rule(op: Operation, x: Terms) -> Terms:
        before, after = width_of(op), Bits.of(op.results[0].type).width
        result = without_sign(op, x).wrap(before, signed)
        for kind in _promises(op) + [signed] * Exactness.of(op).isExact:
            result = result.poisoned(result.wrap(after, kind).ne(x.wrap(before, kind)))
        return result

    return on_terms(rule)
