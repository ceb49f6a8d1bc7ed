"""arith's conversions."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosaref.dialects.arith.bits import Bits, unchanged
from tosaref.dialects.arith.floating import fastmath_poisons, rounding_mode
from tosaref.dialects.arith.integer import overflow_flags
from tosaref.dialects.arith.poison import Condition, elementwise
from tosaref.dialects.arith.rounding import rounded_by, rounded_integer, widened
from tosaref.dialects.arith.signatures import FIXED, FLOAT, INTEGER, Kind, signature, width_of
from tosaref.dialects.legacy import operation
from tosaref.ir import (
    INDEX,
    Array,
    IllegalError,
    MemRefType,
    Operation,
    Type,
    UnsupportedError,
    Verify,
    dtype_of,
    element_of,
)
from tosaref.runtime import Kernel, Machine


class Relation(NamedTuple):
    """A rule about the element types of a conversion's operand and result."""

    rule: str
    holds: Callable[[Type, Type], bool]


_WIDER = Relation("the result must be wider", lambda source, target: width_of(source) < width_of(target))
_NARROWER = Relation("the result must be narrower", lambda source, target: width_of(source) > width_of(target))
_AS_WIDE = Relation("the widths must be equal", lambda source, target: width_of(source) == width_of(target))
_ONE_INDEX = Relation("exactly one must be index", lambda source, target: (source == INDEX) != (target == INDEX))
_BITS = Kind("signless integers or floats", lambda element: FIXED.holds(element) or FLOAT.holds(element))
_UNSIGNED = {"arith.extui", "arith.index_castui", "arith.uitofp", "arith.fptoui"}


def _conversion(source: Kind, target: Kind, relation: Relation | None = None, memrefs: bool = False) -> Verify:
    verify_signature = signature([source], [target], tied=False)

    def verify(op: Operation, machine: Machine) -> None:
        if memrefs and op.operands and all(isinstance(v.type, MemRefType) for v in (*op.operands, *op.results)):
            raise UnsupportedError("tosaref cannot convert the elements of a memref")
        verify_signature(op, machine)
        rounding_mode(op)
        before, after = _types(op)
        if relation and not relation.holds(element_of(before), element_of(after)):
            raise IllegalError(f"cannot convert {before} to {after}: {relation.rule}")

    return verify


def _types(op: Operation) -> tuple[Type, Type]:
    return op.operands[0].type, op.results[0].type


def _sign_poisons(op: Operation) -> list[Condition]:
    signed = Bits.of(op.operands[0].type).signed
    negative = Condition("a negative operand despite nneg", lambda result, x: signed(x) < 0)
    return [negative] if "nonNeg" in op.attributes else []


def _changed(source: Bits, target: Bits, signed: bool) -> Kernel:
    before, after = source.reader(signed), target.reader(signed)
    return lambda result, x: after(result) != before(x)


@operation("arith.extsi", "arith.extui", verify=_conversion(FIXED, FIXED, _WIDER), lanewise=True)
@operation("arith.trunci", verify=_conversion(FIXED, FIXED, _NARROWER), lanewise=True)
@operation(
    "arith.index_cast",
    "arith.index_castui",
    verify=_conversion(INTEGER, INTEGER, _ONE_INDEX, memrefs=True),
    lanewise=True,
)
def integer_to_integer(op: Operation, machine: Machine) -> Kernel:
    source, target = map(Bits.of, _types(op))
    signed = op.name not in _UNSIGNED
    read, wrap = source.reader(signed), target.wrap
    poisons = [Condition(what, _changed(source, target, kind)) for what, kind in overflow_flags(op)]
    if "isExact" in op.attributes:
        poisons.append(Condition("a changed value despite exact", _changed(source, target, signed)))
    convert = wrap if read is unchanged else lambda x: wrap(read(x))
    return elementwise(op, machine, convert, poisons + _sign_poisons(op))


@operation("arith.sitofp", "arith.uitofp", verify=_conversion(FIXED, FLOAT), lanewise=True)
def integer_to_float(op: Operation, machine: Machine) -> Kernel:
    source, target = _types(op)
    read, dtype = Bits.of(source).reader(op.name not in _UNSIGNED), dtype_of(target)
    return elementwise(op, machine, lambda x: rounded_integer(read(x), dtype), _sign_poisons(op))


@operation("arith.fptosi", "arith.fptoui", verify=_conversion(FLOAT, FIXED), lanewise=True)
def float_to_integer(op: Operation, machine: Machine) -> Kernel:
    target, signed = op.results[0].type, op.name not in _UNSIGNED
    bits, wide = Bits.of(target), np.int64 if signed else np.uint64
    end = 2.0 ** (bits.width - signed)
    start = -end if signed else 0.0

    def outside(result: Array, x: Array) -> Array:
        whole = np.trunc(widened(x))
        return ~((whole >= start) & (whole < end))

    poison = Condition(f"NaN or a value outside {'signed' if signed else 'unsigned'} {element_of(target)}", outside)
    return elementwise(op, machine, lambda x: bits.wrap(widened(x).astype(wide)), [poison])


@operation("arith.extf", verify=_conversion(FLOAT, FLOAT, _WIDER), lanewise=True)
@operation("arith.truncf", verify=_conversion(FLOAT, FLOAT, _NARROWER), lanewise=True)
@operation("arith.convertf", verify=_conversion(FLOAT, FLOAT, _AS_WIDE), lanewise=True)
def float_to_float(op: Operation, machine: Machine) -> Kernel:
    mode, dtype = rounding_mode(op), dtype_of(op.results[0].type)
    return elementwise(op, machine, lambda x: rounded_by(mode, widened(x), dtype), fastmath_poisons(op))


@operation("arith.bitcast", verify=_conversion(_BITS, _BITS, _AS_WIDE, memrefs=True), lanewise=True)
def bitcast(op: Operation, machine: Machine) -> Kernel:
    dtype = dtype_of(op.results[0].type)
    return elementwise(op, machine, lambda x: np.asarray(x).view(dtype)[()])
