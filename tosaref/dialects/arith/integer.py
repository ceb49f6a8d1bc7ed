"""arith's operations on integers."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.arith import integer_terms
from tosaref.dialects.arith.accuracy import MONOTONE
from tosaref.dialects.arith.bits import Bits, unchanged
from tosaref.dialects.arith.declaration import declare, std
from tosaref.dialects.arith.flags import Exactness, IntegerComparison, Overflow
from tosaref.dialects.arith.masking import masking, moving
from tosaref.dialects.arith.poison import Condition, elementwise, partial
from tosaref.dialects.arith.rounding import widened
from tosaref.dialects.arith.signatures import BOOLEAN, INTEGER, signature, uniform
from tosaref.dialects.arith.syntax import CARRY, CMPI, TWICE
from tosaref.ir import EXACT, Array, Attributes, Effect, Former, Operation, Prepare
from tosaref.ir.uses import DIVISOR, SHIFT
from tosaref.runtime import Kernel, Machine
from tosaref.terms import Terms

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
        if bits.width > 64:
            each = np.frompyfunc(lambda a, b: _in_python(function, a, b, bits.width), 2, 1)
            return lambda a, b: wrap(each(read(a), read(b)))
        if read is unchanged and bits.width in (8, 16, 32, 64):
            return function
        return lambda a, b: wrap(function(read(a), read(b)))


def _in_python(function: Kernel, a: int, b: int, width: int) -> Any:
    """Where Python would raise or fill the memory, the result is poison, and any number will do."""
    if function in (operator.lshift, operator.rshift) and not 0 <= b < width:
        return 0
    try:
        return a - b * _divide_toward_zero(a, b) if function is np.fmod else function(a, b)
    except ZeroDivisionError:
        return 0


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

_BINARY = uniform(INTEGER, 2)
_WITH_BOOLEAN = signature([INTEGER, INTEGER], [BOOLEAN])


def _bits(op: Operation) -> Bits:
    return Bits.of(op.operands[0].type)


def overflow_flags(op: Operation) -> Iterator[tuple[str, bool]]:
    """For each kind of overflow that `op` promises not to have, its description and whether it is signed."""
    for flag in sorted(Overflow.of(op).overflowFlags):
        yield f"{'signed' if OVERFLOWS[flag] else 'unsigned'} overflow despite {flag}", OVERFLOWS[flag]


_UFUNCS: dict[Kernel, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    _greater: np.maximum,
    _lesser: np.minimum,
}


def _declare(name: str, binary: Binary, prepare: Prepare, effect: Effect, *spelling: Any, **traits: Any) -> None:
    ufunc = _UFUNCS[binary.function]
    declare(name, prepare, effect, _BINARY, *spelling, ufunc=ufunc, unsigned=not binary.signed, **traits)


def _bitwise(function: Kernel) -> Prepare:
    def prepare(op: Operation, machine: Machine) -> Kernel:
        bits = _bits(op)
        return elementwise(op, machine, Binary(function, SIGNED).wrapping(bits) if bits.width > 64 else function)

    return prepare


def _logical(name: str, function: Kernel, former: Former, absorbing: int | None = None) -> None:
    prepare = _bitwise(function) if absorbing is None else masking(_bitwise(function), absorbing)
    rule = integer_terms.bitwise(function)
    _declare(name, Binary(function, SIGNED), prepare, EXACT, Attributes, former, on_terms=rule)


def _extreme(name: str, binary: Binary, effect: Effect, rule: integer_terms.Function) -> None:
    def prepare(op: Operation, machine: Machine) -> Kernel:
        return elementwise(op, machine, binary.wrapping(_bits(op)))

    _declare(name, binary, prepare, effect, on_terms=integer_terms.reading(lambda _, a, b: rule(a, b), binary.signed))


def _wrapping(name: str, function: Kernel, former: Former) -> None:
    def prepare(op: Operation, machine: Machine) -> Kernel:
        bits = _bits(op)
        poisons = [Condition(what, _has_wrapped(function, bits, signed)) for what, signed in overflow_flags(op)]
        return elementwise(op, machine, Binary(function, SIGNED).wrapping(bits), poisons)

    rule = integer_terms.wrapping(function)
    _declare(name, Binary(function, SIGNED), prepare, EXACT, Overflow, former, on_terms=rule)


def _has_wrapped(function: Kernel, bits: Bits, signed: bool) -> Kernel:
    read = bits.reader(signed)
    if bits.width > 64:
        return lambda result, a, b: np.not_equal(function(read(a), read(b)), read(result))
    half = 2.0 ** (bits.width - 1)

    def test(result: Array, a: Array, b: Array) -> Any:
        if type(result) is not np.ndarray:
            return function(int(read(a)), int(read(b))) != int(read(result))
        # Wrapping moves a result by a multiple of 2**width, which the error of an estimate in f64 cannot hide.
        return abs(function(widened(read(a)), widened(read(b))) - read(result)) > half

    return test


def _shift(name: str, binary: Binary, attributes: type[Attributes], former: Former) -> None:
    def prepare(op: Operation, machine: Machine) -> Kernel:
        bits = _bits(op)
        width, unsigned = bits.width, bits.unsigned
        poisons = [Condition(f"shift by {width} or more", lambda result, a, b: unsigned(b) >= width)]
        poisons += [Condition(what, _not_undone(operator.rshift, bits, signed)) for what, signed in overflow_flags(op)]
        if Exactness.of(op).isExact:
            poisons.append(Condition("bits shifted out despite exact", _not_undone(operator.lshift, bits, SIGNED)))
        return elementwise(op, machine, binary.wrapping(bits), poisons)

    rule = integer_terms.shift(*binary)
    _declare(name, binary, moving(prepare), EXACT, attributes, former, operands={1: SHIFT}, on_terms=rule)


def _not_undone(inverse: Kernel, bits: Bits, signed: bool) -> Kernel:
    undo = Binary(inverse, signed).wrapping(bits)
    return lambda result, a, b: undo(result, b) != a


_DIVISIONS_OF_TERMS: dict[Kernel, integer_terms.Function] = {
    operator.floordiv: operator.floordiv,
    operator.mod: lambda a, b: a - a // b * b,
    np.fmod: lambda a, b: a - a.quotient(b) * b,
    _divide_toward_zero: Terms.quotient,
    _divide_upward: lambda a, b: -(-a // b),
}


def _division(name: str, binary: Binary, attributes: type[Attributes], *history: Former, total: bool = False) -> None:
    """Unless it is `total`, a signed division of the least number by -1 is undefined."""

    def prepare(op: Operation, machine: Machine) -> Kernel:
        bits = _bits(op)
        signed, least = bits.signed, -(2 ** (bits.width - 1))
        faults = [Condition("division by zero", lambda a, b: signed(b) == 0)]
        if binary.signed and not total:
            faults.append(Condition("signed division overflow", lambda a, b: (signed(b) == -1) & (signed(a) == least)))
        poisons = []
        if Exactness.of(op).isExact:
            poisons.append(Condition("a remainder despite exact", _not_undone(operator.mul, bits, SIGNED)))
        divide, defined = partial(op, elementwise(op, machine, binary.wrapping(bits), poisons), faults), machine.defined
        return lambda a, b: divide(a, defined(b, "the divisor"))

    rule = integer_terms.division(_DIVISIONS_OF_TERMS[binary.function], binary.signed, total)
    declare(name, prepare, EXACT, _BINARY, attributes, *history, operands={1: DIVISOR}, on_terms=rule)


def _cmpi(op: Operation, machine: Machine) -> Kernel:
    return elementwise(op, machine, PREDICATES[IntegerComparison.of(op).predicate].reading(_bits(op)))


def _cmpi_on_terms(op: Operation, machine: Machine) -> Kernel:
    function, signed = PREDICATES[IntegerComparison.of(op).predicate]
    compare = {operator.eq: Terms.eq, operator.ne: Terms.ne}.get(function, function)
    return integer_terms.reading(lambda _, a, b: compare(a, b), signed)(op, machine)


def _with_low_half(op: Operation, machine: Machine, function: Kernel, rest: Kernel) -> Kernel:
    low, high = elementwise(op, machine, Binary(function, SIGNED).wrapping(_bits(op))), elementwise(op, machine, rest)
    return lambda a, b: (low(a, b), high(a, b))


def _with_carry(op: Operation, machine: Machine) -> Kernel:
    largest = 2 ** _bits(op).width - 1
    return _with_low_half(op, machine, operator.add, Binary(lambda a, b: a > largest - b, UNSIGNED).reading(_bits(op)))


def _with_borrow(op: Operation, machine: Machine) -> Kernel:
    return _with_low_half(op, machine, operator.sub, PREDICATES["ult"].reading(_bits(op)))


def _full_product(signed: bool) -> Prepare:
    return lambda op, machine: _with_low_half(op, machine, operator.mul, _high_half(_bits(op), signed))


def _high_half(bits: Bits, signed: bool) -> Kernel:
    if bits.width > 64:
        return Binary(lambda a, b: a * b >> bits.width, signed).wrapping(bits)
    read, wide = bits.reader(signed), np.int64 if signed else np.uint64

    def high_half(a: Array, b: Array) -> Array:
        a, b = read(a).astype(wide), read(b).astype(wide)
        if bits.width <= 32:
            return bits.wrap(a * b >> bits.width)
        low = ((a * b).view(np.uint64) >> bits.width).view(wide)
        return bits.wrap(_high_word(a, b) << (64 - bits.width) | low)

    return high_half


def _high_word(a: Array, b: Array) -> Array:
    """Bits 64 to 127 of the product of two int64 or two uint64, from products of their halves."""
    mask = 0xFFFFFFFF
    a_high, a_low, b_high, b_low = a >> 32, a & mask, b >> 32, b & mask
    first = a_high * b_low + ((a_low * b_low >> 32) & mask)
    second = a_low * b_high + (first & mask)
    return a_high * b_high + (first >> 32) + (second >> 32)


def _extended(name: str, prepare: Prepare, function: Kernel, signed: bool, carries: bool = False) -> None:
    """The second result is the bits of the exact result that the first has no room for."""
    rule = integer_terms.reading(lambda width, a, b: (function(a, b), function(a, b) >> width), signed)
    verify = signature([INTEGER] * 2, [INTEGER, BOOLEAN if carries else INTEGER])
    declare(name, prepare, EXACT, verify, syntax=CARRY if carries else TWICE, on_terms=rule)


_logical("arith.andi", operator.and_, std("and"), absorbing=0)
_logical("arith.ori", operator.or_, std("or"), absorbing=1)
_logical("arith.xori", operator.xor, std("xor"))
_wrapping("arith.addi", operator.add, std("addi"))
_wrapping("arith.subi", operator.sub, std("subi"))
_wrapping("arith.muli", operator.mul, std("muli"))
_extreme("arith.maxsi", Binary(_greater, SIGNED), MONOTONE, Terms.maximum)
_extreme("arith.maxui", Binary(_greater, UNSIGNED), EXACT, Terms.maximum)
_extreme("arith.minsi", Binary(_lesser, SIGNED), MONOTONE, Terms.minimum)
_extreme("arith.minui", Binary(_lesser, UNSIGNED), EXACT, Terms.minimum)
_shift("arith.shli", Binary(operator.lshift, SIGNED), Overflow, std("shift_left"))
_shift("arith.shrsi", Binary(operator.rshift, SIGNED), Exactness, std("shift_right_signed"))
_shift("arith.shrui", Binary(operator.rshift, UNSIGNED), Exactness, std("shift_right_unsigned"))
_division("arith.divsi", Binary(_divide_toward_zero, SIGNED), Exactness, std("divi_signed"))
_division("arith.divui", Binary(operator.floordiv, UNSIGNED), Exactness, std("divi_unsigned"))
_division("arith.ceildivsi", Binary(_divide_upward, SIGNED), Attributes, std("ceildivi_signed"))
_division("arith.ceildivui", Binary(_divide_upward, UNSIGNED), Attributes)
_division("arith.floordivsi", Binary(operator.floordiv, SIGNED), Attributes, std("floordivi_signed"))
_division("arith.remsi", Binary(np.fmod, SIGNED), Attributes, std("remi_signed"), total=True)
_division("arith.remui", Binary(operator.mod, UNSIGNED), Attributes, std("remi_unsigned"))
declare("arith.cmpi", _cmpi, EXACT, _WITH_BOOLEAN, IntegerComparison, std("cmpi"), syntax=CMPI, on_terms=_cmpi_on_terms)
_extended("arith.addui_extended", _with_carry, operator.add, UNSIGNED, carries=True)
_extended("arith.subui_extended", _with_borrow, operator.sub, UNSIGNED, carries=True)
_extended("arith.mulsi_extended", _full_product(SIGNED), operator.mul, SIGNED)
_extended("arith.mului_extended", _full_product(UNSIGNED), operator.mul, UNSIGNED)
