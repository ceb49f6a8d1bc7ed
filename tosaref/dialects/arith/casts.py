"""arith's conversions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.arith import float_terms, integer_terms
from tosaref.dialects.arith.accuracy import CHOOSES, ERRATIC, MONOTONE, ZEROS, Algebra, Variation
from tosaref.dialects.arith.bits import Bits, unchanged
from tosaref.dialects.arith.declaration import declare, std
from tosaref.dialects.arith.flags import Exactness, FastMath, Overflow, Rounded, Sign
from tosaref.dialects.arith.floating import from_f64, unrepresentable
from tosaref.dialects.arith.integer import SIGNED, UNSIGNED, overflow_flags
from tosaref.dialects.arith.masking import moving
from tosaref.dialects.arith.poison import Condition, elementwise
from tosaref.dialects.arith.rounding import rounded_integer, widened
from tosaref.dialects.arith.signatures import FIXED, FLOAT, INTEGER, Kind, signature
from tosaref.dialects.arith.syntax import CAST
from tosaref.ir import (
    EXACT,
    INDEX,
    Array,
    Attributes,
    Effect,
    Exact,
    Former,
    IllegalError,
    MemRefType,
    Operation,
    Type,
    UnsupportedError,
    Verify,
    dtype_of,
    element_of,
)
from tosaref.ir.float_formats import from_bits
from tosaref.ir.types import bit_width
from tosaref.runtime import Kernel, Machine


class Relation(NamedTuple):
    """A rule about the element types of a conversion's operand and result."""

    rule: str
    holds: Callable[[Type, Type], bool]


_WIDER = Relation("the result must be wider", lambda source, target: bit_width(source) < bit_width(target))
_NARROWER = Relation("the result must be narrower", lambda source, target: bit_width(source) > bit_width(target))
_AS_WIDE = Relation("the widths must be equal", lambda source, target: bit_width(source) == bit_width(target))
_ONE_INDEX = Relation("exactly one must be index", lambda source, target: (source == INDEX) != (target == INDEX))
_BITS = Kind("signless integers or floats", lambda element: FIXED.holds(element) or FLOAT.holds(element))


class UnsignedIndexCast(Exactness, Sign):
    pass


def _conversion(source: Kind, target: Kind, relation: Relation | None = None, memrefs: bool = False) -> Verify:
    verify_signature = signature([source], [target], tied=False)

    def verify(op: Operation, machine: Machine) -> None:
        if memrefs and op.operands and all(isinstance(v.type, MemRefType) for v in (*op.operands, *op.results)):
            raise UnsupportedError("tosaref cannot convert the elements of a memref")
        verify_signature(op, machine)
        before, after = _types(op)
        if FLOAT in (source, target) and max(bit_width(before), bit_width(after)) > 64:
            raise UnsupportedError("tosaref cannot convert between floats and integers of over 64 bits")
        if relation and not relation.holds(element_of(before), element_of(after)):
            raise IllegalError(f"cannot convert {before} to {after}: {relation.rule}")

    return verify


def _types(op: Operation) -> tuple[Type, Type]:
    return op.operands[0].type, op.results[0].type


def _sign_poisons(op: Operation) -> list[Condition]:
    signed = Bits.of(op.operands[0].type).signed
    negative = Condition("a negative operand despite nneg", lambda result, x: signed(x) < 0)
    return [negative] if Sign.of(op).nonNeg else []


def _changed(source: Bits, target: Bits, signed: bool) -> Kernel:
    before, after = source.reader(signed), target.reader(signed)
    return lambda result, x: after(result) != before(x)


def _resize(signed: bool, op: Operation, machine: Machine) -> Kernel:
    source, target = map(Bits.of, _types(op))
    read, wrap = source.reader(signed), target.wrap
    poisons = [Condition(what, _changed(source, target, kind)) for what, kind in overflow_flags(op)]
    if Exactness.of(op).isExact:
        poisons.append(Condition("a changed value despite exact", _changed(source, target, signed)))
    convert = wrap if read is unchanged else lambda x: wrap(read(x))
    return elementwise(op, machine, convert, poisons + _sign_poisons(op))


def _to_float(signed: bool, op: Operation, machine: Machine) -> Kernel:
    source, target = _types(op)
    read, dtype = Bits.of(source).reader(signed), dtype_of(target)
    poisons = _sign_poisons(op) + unrepresentable(op, read)
    return elementwise(op, machine, lambda x: rounded_integer(read(x), dtype), poisons)


def _to_integer(signed: bool, op: Operation, machine: Machine) -> Kernel:
    target = op.results[0].type
    bits, wide = Bits.of(target), np.int64 if signed else np.uint64
    end = 2.0 ** (bits.width - signed)
    start = -end if signed else 0.0

    def outside(result: Array, x: Array) -> Array:
        whole = np.trunc(widened(x))
        return ~((whole >= start) & (whole < end))

    poison = Condition(f"NaN or a value outside {'signed' if signed else 'unsigned'} {element_of(target)}", outside)
    return elementwise(op, machine, lambda x: bits.wrap(widened(x).astype(wide)), [poison])


def _round(op: Operation, machine: Machine) -> Kernel:
    return from_f64(op, machine, unchanged)


def _bitcast(op: Operation, machine: Machine) -> Kernel:
    source, target = map(element_of, _types(op))
    dtype = dtype_of(target)
    if source == target:
        return elementwise(op, machine, unchanged)
    if bit_width(target) < 8 * dtype.itemsize:
        convert = partial(from_bits, dtype=dtype) if FLOAT.holds(target) else Bits.of(target).wrap
        return elementwise(op, machine, lambda x: convert(np.asarray(x).view(np.uint8))[()])
    return elementwise(op, machine, lambda x: np.asarray(x).view(dtype)[()])


_cast = partial(declare, syntax=CAST)
_WIDENS, _NARROWS = _conversion(FIXED, FIXED, _WIDER), _conversion(FIXED, FIXED, _NARROWER)
_INDEXES = _conversion(INTEGER, INTEGER, _ONE_INDEX, memrefs=True)
_NARROWING = Exact(Variation(turns=ZEROS, compounds=False, algebra=Algebra.NARROWING))

_RESIZES = {signed: integer_terms.resize(signed) for signed in (SIGNED, UNSIGNED)}
_TO_FLOAT, _TO_INTEGER = _conversion(FIXED, FLOAT), _conversion(FLOAT, FIXED)


def _resizing(name: str, signed: bool, *traits: Any) -> None:
    _cast(name, partial(_resize, signed), *traits, on_terms=_RESIZES[signed], ufunc=np.positive, unsigned=not signed)


def _floating(name: str, signed: bool, effect: Effect, attributes: type[Attributes], former: Former) -> None:
    rule = float_terms.from_integer(signed)
    _cast(name, partial(_to_float, signed), effect, _TO_FLOAT, attributes, former, on_terms=rule)


def _truncating(name: str, signed: bool, former: Former) -> None:
    rule = float_terms.to_integer(signed)
    _cast(name, partial(_to_integer, signed), CHOOSES, _TO_INTEGER, Attributes, former, on_terms=rule)


def _rounding(name: str, *traits: Any) -> None:
    _cast(name, _round, *traits, on_terms=float_terms.CONVERSION)


_resizing("arith.extsi", SIGNED, MONOTONE, _WIDENS, Attributes, std("sexti"))
_resizing("arith.extui", UNSIGNED, EXACT, _WIDENS, Sign, std("zexti"))
_cast(
    "arith.trunci",
    moving(partial(_resize, SIGNED)),
    EXACT,
    _NARROWS,
    Overflow,
    std("trunci"),
    on_terms=_RESIZES[SIGNED],
    ufunc=np.positive,
)
_resizing("arith.index_cast", SIGNED, EXACT, _INDEXES, Exactness, std("index_cast"))
_resizing("arith.index_castui", UNSIGNED, EXACT, _INDEXES, UnsignedIndexCast)
_floating("arith.sitofp", SIGNED, MONOTONE, Attributes, std("sitofp"))
_floating("arith.uitofp", UNSIGNED, CHOOSES, Sign, std("uitofp"))
_truncating("arith.fptosi", SIGNED, std("fptosi"))
_truncating("arith.fptoui", UNSIGNED, std("fptoui"))
_rounding("arith.extf", CHOOSES, _conversion(FLOAT, FLOAT, _WIDER), FastMath, std("fpext"))
_rounding("arith.truncf", _NARROWING, _conversion(FLOAT, FLOAT, _NARROWER), Rounded, std("fptrunc"))
_rounding("arith.convertf", _NARROWING, _conversion(FLOAT, FLOAT, _AS_WIDE), Rounded)
_cast("arith.bitcast", _bitcast, ERRATIC, _conversion(_BITS, _BITS, _AS_WIDE, memrefs=True), shows_bits=True)
