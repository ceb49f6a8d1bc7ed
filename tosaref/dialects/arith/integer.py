"""arith's operations on integers."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.arith.bits import Bits, unchanged
from tosaref.dialects.arith.poison import Condition, elementwise, partial
from tosaref.dialects.arith.rounding import widened
from tosaref.dialects.arith.signatures import BOOLEAN, INTEGER, case, flags, signature, uniform
from tosaref.dialects.legacy import operation
from tosaref.ir import Array, Operation
from tosaref.runtime import Kernel, Machine

SIGNED, UNSIGNED = True, False
OVERFLOWS = {"nsw": SIGNED, "nuw": UNSIGNED}


class Binary(NamedTuple):
    """A function of two operands, which are read as signed or as unsigned."""

    function: Kernel
    signed: bool

    def reading(self, bits: Bits) -> Kernel:
        function, read = self.function, bits.reader(self.signed)
        return function if read is unchanged else lambda a, b: function(read(a), read(b))

    def wrapping(self, bits: Bits) -> Kernel:
        function, read, wrap = self.function, bits.reader(self.signed), bits.wrap
        if read is unchanged and bits.width in (8, 16, 32, 64):
            return function
        return lambda a, b: wrap(function(read(a), read(b)))


def _greater(a: Array, b: Array) -> Array:
    return np.maximum(a, b) if type(a) is np.ndarray or type(b) is np.ndarray else a if a > b else b


def _lesser(a: Array, b: Array) -> Array:
    return np.minimum(a, b) if type(a) is np.ndarray or type(b) is np.ndarray else a if a < b else b


def _divide_toward_zero(a: Array, b: Array) -> Array:
    floor = a // b
    return floor + ((floor < 0) & (floor * b != a))


def _divide_upward(a: Array, b: Array) -> Array:
    floor = a // b
    return floor + (floor * b != a)


BITWISE = {"arith.andi": operator.and_, "arith.ori": operator.or_, "arith.xori": operator.xor}
WRAPPING = {"arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul}
EXTREMES = {
    "arith.maxsi": Binary(_greater, SIGNED),
    "arith.maxui": Binary(_greater, UNSIGNED),
    "arith.minsi": Binary(_lesser, SIGNED),
    "arith.minui": Binary(_lesser, UNSIGNED),
}
SHIFTS = {
    "arith.shli": Binary(operator.lshift, SIGNED),
    "arith.shrsi": Binary(operator.rshift, SIGNED),
    "arith.shrui": Binary(operator.rshift, UNSIGNED),
}
QUOTIENTS = {
    "arith.divsi": Binary(_divide_toward_zero, SIGNED),
    "arith.divui": Binary(operator.floordiv, UNSIGNED),
    "arith.ceildivsi": Binary(_divide_upward, SIGNED),
    "arith.ceildivui": Binary(_divide_upward, UNSIGNED),
    "arith.floordivsi": Binary(operator.floordiv, SIGNED),
}
REMAINDERS = {"arith.remsi": Binary(np.fmod, SIGNED), "arith.remui": Binary(operator.mod, UNSIGNED)}
PREDICATES = {
    "eq": Binary(operator.eq, SIGNED),
    "ne": Binary(operator.ne, SIGNED),
    "slt": Binary(operator.lt, SIGNED),
    "sle": Binary(operator.le, SIGNED),
    "sgt": Binary(operator.gt, SIGNED),
    "sge": Binary(operator.ge, SIGNED),
    "ult": Binary(operator.lt, UNSIGNED),
    "ule": Binary(operator.le, UNSIGNED),
    "ugt": Binary(operator.gt, UNSIGNED),
    "uge": Binary(operator.ge, UNSIGNED),
}
"""In the order of their numbers."""

_BINARY = uniform(INTEGER, 2)
_WITH_BOOLEAN = signature([INTEGER, INTEGER], [BOOLEAN])


def _bits(op: Operation) -> Bits:
    return Bits.of(op.operands[0].type)


def overflow_flags(op: Operation) -> Iterator[tuple[str, bool]]:
    """For each kind of overflow that `op` promises not to have, its description and whether it is signed."""
    for flag in sorted(flags(op, "overflowFlags")):
        yield f"{'signed' if OVERFLOWS[flag] else 'unsigned'} overflow despite {flag}", OVERFLOWS[flag]


@operation(*BITWISE, verify=_BINARY, lanewise=True)
def bitwise(op: Operation, machine: Machine) -> Kernel:
    return elementwise(op, machine, BITWISE[op.name])


@operation(*EXTREMES, verify=_BINARY, lanewise=True)
def extreme(op: Operation, machine: Machine) -> Kernel:
    return elementwise(op, machine, EXTREMES[op.name].wrapping(_bits(op)))


@operation(*WRAPPING, verify=_BINARY, lanewise=True)
def wrapping(op: Operation, machine: Machine) -> Kernel:
    function, bits = WRAPPING[op.name], _bits(op)
    poisons = [Condition(what, _has_wrapped(function, bits, signed)) for what, signed in overflow_flags(op)]
    return elementwise(op, machine, Binary(function, SIGNED).wrapping(bits), poisons)


def _has_wrapped(function: Kernel, bits: Bits, signed: bool) -> Kernel:
    read, half = bits.reader(signed), 2.0 ** (bits.width - 1)

    def test(result: Array, a: Array, b: Array) -> Any:
        if type(result) is not np.ndarray:
            return function(int(read(a)), int(read(b))) != int(read(result))
        # Wrapping moves a result by a multiple of 2**width, which the error of an estimate in f64 cannot hide.
        return abs(function(widened(read(a)), widened(read(b))) - read(result)) > half

    return test


@operation(*SHIFTS, verify=_BINARY, lanewise=True)
def shift(op: Operation, machine: Machine) -> Kernel:
    bits = _bits(op)
    width, unsigned = bits.width, bits.unsigned
    poisons = [Condition(f"shift by {width} or more", lambda result, a, b: unsigned(b) >= width)]
    if op.name == "arith.shli":
        poisons += [Condition(what, _not_undone(operator.rshift, bits, signed)) for what, signed in overflow_flags(op)]
    elif "isExact" in op.attributes:
        poisons.append(Condition("bits shifted out despite exact", _not_undone(operator.lshift, bits, SIGNED)))
    return elementwise(op, machine, SHIFTS[op.name].wrapping(bits), poisons)


def _not_undone(inverse: Kernel, bits: Bits, signed: bool) -> Kernel:
    undo = Binary(inverse, signed).wrapping(bits)
    return lambda result, a, b: undo(result, b) != a


@operation(*QUOTIENTS, *REMAINDERS, verify=_BINARY, lanewise=True)
def division(op: Operation, machine: Machine) -> Kernel:
    binary, bits = QUOTIENTS.get(op.name) or REMAINDERS[op.name], _bits(op)
    signed, least = bits.signed, -(2 ** (bits.width - 1))
    faults = [Condition("division by zero", lambda a, b: b == 0)]
    if binary.signed and op.name in QUOTIENTS:
        faults.append(Condition("signed division overflow", lambda a, b: (signed(b) == -1) & (signed(a) == least)))
    poisons = []
    if "isExact" in op.attributes:
        poisons.append(Condition("a remainder despite exact", _not_undone(operator.mul, bits, SIGNED)))
    divide, defined = partial(op, elementwise(op, machine, binary.wrapping(bits), poisons), faults), machine.defined
    return lambda a, b: divide(a, defined(b, "the divisor"))


def _verify_cmpi(op: Operation, machine: Machine) -> None:
    _WITH_BOOLEAN(op, machine)
    case(op, "predicate", len(PREDICATES))


@operation("arith.cmpi", verify=_verify_cmpi, lanewise=True)
def cmpi(op: Operation, machine: Machine) -> Kernel:
    predicate = list(PREDICATES.values())[op.get("predicate")]
    return elementwise(op, machine, predicate.reading(_bits(op)))


def _with_low_half(op: Operation, machine: Machine, function: Kernel, rest: Kernel) -> Kernel:
    low, high = elementwise(op, machine, Binary(function, SIGNED).wrapping(_bits(op))), elementwise(op, machine, rest)
    return lambda a, b: (low(a, b), high(a, b))


@operation("arith.addui_extended", verify=signature([INTEGER, INTEGER], [INTEGER, BOOLEAN]), lanewise=True)
def addui_extended(op: Operation, machine: Machine) -> Kernel:
    largest = 2 ** _bits(op).width - 1
    return _with_low_half(op, machine, operator.add, Binary(lambda a, b: a > largest - b, UNSIGNED).reading(_bits(op)))


@operation(
    "arith.mulsi_extended", "arith.mului_extended", verify=signature([INTEGER] * 2, [INTEGER] * 2), lanewise=True
)
def multiply_extended(op: Operation, machine: Machine) -> Kernel:
    bits, signed = _bits(op), op.name == "arith.mulsi_extended"
    read, wide = bits.reader(signed), np.int64 if signed else np.uint64

    def high_half(a: Array, b: Array) -> Array:
        a, b = read(a).astype(wide), read(b).astype(wide)
        if bits.width <= 32:
            return bits.wrap(a * b >> bits.width)
        low = ((a * b).view(np.uint64) >> bits.width).view(wide)
        return bits.wrap(_high_word(a, b) << (64 - bits.width) | low)

    return _with_low_half(op, machine, operator.mul, high_half)


def _high_word(a: Array, b: Array) -> Array:
    """Bits 64 to 127 of the product of two int64 or two uint64, from products of their halves."""
    mask = 0xFFFFFFFF
    a_high, a_low, b_high, b_low = a >> 32, a & mask, b >> 32, b & mask
    first = a_high * b_low + ((a_low * b_low >> 32) & mask)
    second = a_low * b_high + (first & mask)
    return a_high * b_high + (first >> 32) + (second >> 32)
