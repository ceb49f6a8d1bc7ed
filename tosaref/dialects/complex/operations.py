"""The operations on complex numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tosaref.dialects.arith.constant import scalar
from tosaref.dialects.arith.flags import FastMath
from tosaref.dialects.arith.poison import Condition, elementwise
from tosaref.dialects.arith.signatures import FIXED, FLOAT
from tosaref.dialects.arith.syntax import CAST, EACH, Form, syntax_of
from tosaref.dialects.complex import DIALECT
from tosaref.dialects.complex.accuracy import Modulus
from tosaref.ir import (
    I1,
    MOVES,
    OPAQUE,
    Approximate,
    Array,
    Attributes,
    Effect,
    Number,
    Operation,
    Syntax,
    Type,
    dtype_of,
)
from tosaref.ir.parts import part_type
from tosaref.ir.types import ComplexType, bit_width
from tosaref.runtime import Kernel, Machine, expect, expect_counts
from tosaref.text.parser import Parser

Shape = Callable[[Type], tuple[Sequence[Type], Type]]
"""From the complex type, those of the operands and of the result."""

_declare = partial(DIALECT.operation, lanewise=True, any_elements=True)
_EXCLUDED = {"nnan": ("NaN", np.isnan), "ninf": ("an infinity", np.isinf)}


def _joined(real: Array, imaginary: Array) -> Array:
    result = np.empty(np.broadcast(real, imaginary).shape, f"c{2 * real.itemsize}")
    result.real, result.imag = real, imaginary
    return result[()]


def _product(a: Array, b: Array) -> Array:
    # NumPy may fuse these steps, as the processor allows.
    return _joined(a.real * b.real - a.imag * b.imag, a.imag * b.real + a.real * b.imag)


def _sign(z: Array) -> Array:
    return np.where(z == 0, z, _joined(z.real / abs(z), z.imag / abs(z)))


def _precisely(function: Kernel) -> Kernel:
    def run(*operands: Array) -> Array:
        result, first = np.asarray(function(*(x.astype(np.complex128) for x in operands))), operands[0]
        return result.astype(first.dtype if result.dtype.kind == "c" else first.real.dtype)[()]

    return run


def _prepare(function: Kernel, op: Operation, machine: Machine) -> Kernel:
    def found(test: Kernel, *values: Array) -> Array:
        return reduce(np.logical_or, map(test, values))

    promised = [(flag, *_EXCLUDED[flag]) for flag in _EXCLUDED if flag in FastMath.of(op).fastmath]
    poisons = [Condition(f"{noun} despite {flag}", partial(found, test)) for flag, noun, test in promised]
    return elementwise(op, machine, function, poisons)


def _operation(name: str, function: Kernel, effect: Effect, shape: Shape) -> None:
    def verify(op: Operation, machine: Machine) -> None:
        types = [value.type for value in (*op.operands, *op.results)]
        own = next((type_ for type_ in types if isinstance(type_, ComplexType)), None)
        operands, result = shape(own or I1)
        expect_counts(op, len(operands), 1)
        expect(own is not None and types == [*operands, result], f"cannot work on {', '.join(map(str, types))}")

    def expand(types: Sequence[Type], count: int) -> tuple[Sequence[Type], Sequence[Type]]:
        operands, result = shape(types[0])
        return [operands[0]] * count, [result]

    form = Form(",", (1,), expand, lambda ins, outs: ins[:1] if isinstance(ins[0], ComplexType) else outs)
    traits = _declare(f"complex.{name}", effect=effect, verify=verify, attributes=FastMath, syntax=syntax_of(form))
    traits(partial(_prepare, function))


def _part(type_: Type) -> Type:
    return part_type(type_) or type_


def _unary(type_: Type) -> tuple[Sequence[Type], Type]:
    return [type_], type_


def _binary(type_: Type) -> tuple[Sequence[Type], Type]:
    return [type_, type_], type_


def _measure(type_: Type) -> tuple[Sequence[Type], Type]:
    return [type_], _part(type_)


_ROUNDED, _CLOSE, _CANCELLING = Approximate(Modulus(4)), Approximate(Modulus(16)), Approximate(Modulus(16, least=1))
_UNBOUNDED = Approximate(Modulus(np.inf))
"""The usual expansions lose any number of digits somewhere."""

_operation("create", _joined, OPAQUE, lambda type_: ([_part(type_)] * 2, type_))
_operation("re", lambda z: z.real, MOVES, _measure)
_operation("im", lambda z: z.imag, MOVES, _measure)
_operation("eq", operator.eq, OPAQUE, lambda type_: ([type_] * 2, I1))
_operation("neq", operator.ne, OPAQUE, lambda type_: ([type_] * 2, I1))
_operation("neg", operator.neg, _ROUNDED, _unary)
_operation("conj", np.conj, _ROUNDED, _unary)
_operation("add", operator.add, _ROUNDED, _binary)
_operation("sub", operator.sub, _ROUNDED, _binary)
_operation("mul", _product, _ROUNDED, _binary)
_operation("div", _precisely(np.divide), _CLOSE, _binary)
_operation("abs", _precisely(np.abs), _CLOSE, _measure)
_operation("angle", _precisely(np.angle), _CLOSE, _measure)
_operation("sign", _precisely(_sign), _CLOSE, _unary)
_operation("sqrt", _precisely(np.sqrt), _CLOSE, _unary)
_operation("rsqrt", _precisely(lambda z: 1 / np.sqrt(z)), _CLOSE, _unary)
_operation("exp", _precisely(np.exp), _CLOSE, _unary)
_operation("expm1", _precisely(np.expm1), _CANCELLING, _unary)
_operation("log", _precisely(np.log), _CANCELLING, _unary)
_operation("log1p", _precisely(np.log1p), _UNBOUNDED, _unary)
_operation("sin", _precisely(np.sin), _CANCELLING, _unary)
_operation("cos", _precisely(np.cos), _CANCELLING, _unary)
_operation("tan", _precisely(np.tan), _UNBOUNDED, _unary)
_operation("tanh", _precisely(np.tanh), _UNBOUNDED, _unary)
_operation("pow", _precisely(np.power), _UNBOUNDED, _binary)
_operation("atan2", _precisely(lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y))), _UNBOUNDED, _binary)


def _verify_powi(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 1)
    base, exponent = (value.type for value in op.operands)
    fits = isinstance(base, ComplexType) and base == op.results[0].type and FIXED.holds(exponent)
    expect(fits and bit_width(exponent) <= 64, f"cannot raise {base} to {exponent} and give {op.results[0].type}")


_declare("complex.powi", effect=_UNBOUNDED, verify=_verify_powi, attributes=FastMath, syntax=EACH)(
    partial(_prepare, _precisely(np.power))
)


def _verify_bitcast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    types = op.operands[0].type, op.results[0].type
    numbers = all(isinstance(type_, ComplexType) or FIXED.holds(type_) or FLOAT.holds(type_) for type_ in types)
    expect(numbers and bit_width(types[0]) == bit_width(types[1]), f"cannot cast {types[0]} to {types[1]}")


@_declare("complex.bitcast", effect=OPAQUE, shows_bits=True, verify=_verify_bitcast, syntax=CAST)
def _bitcast(op: Operation, machine: Machine) -> Kernel:
    dtype = dtype_of(op.results[0].type)
    return elementwise(op, machine, lambda x: np.asarray(x).view(dtype)[()])


class Constant(Attributes):
    value: Any


def _read_constant(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["value"] = tuple(p.listed(p.attribute, "[]"))
    p.attribute_dict(op.attributes)
    p.expect(":")
    return (p.type(),)


def _verify_constant(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    parts, type_ = op.attributes.get("value"), op.results[0].type
    types = [part.type if isinstance(part, Number) else None for part in parts] if isinstance(parts, tuple) else []
    expect(isinstance(type_, ComplexType) and types == [type_.part] * 2, f"needs the two parts of a {type_}")


@_declare("complex.constant", effect=MOVES, verify=_verify_constant, attributes=Constant, syntax=Syntax(_read_constant))
def _constant(op: Operation, machine: Machine) -> Kernel:
    value = _joined(*(scalar(part.value, part.type) for part in Constant.of(op).value))
    return lambda: value
