"""The casts of the quant dialect, in terms of arith.

The dialect leaves their rounding to the pipeline. The reference results round as MLIR's own `lower-quant-ops` does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tosaref.dialects.arith.accuracy import CHOICE, MONOTONE, AnyRounding
from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.arith.poison import elementwise
from tosaref.dialects.arith.rounding import rounded, rounded_integer, widened
from tosaref.dialects.arith.signatures import expect_same_shape
from tosaref.dialects.quant import DIALECT
from tosaref.dialects.quant.syntax import CAST
from tosaref.ir import (
    EXACT,
    Approximate,
    Array,
    Error,
    FloatType,
    IllegalError,
    IntegerType,
    Operation,
    QuantizedType,
    Shape,
    Type,
    UnpredictableError,
    UnsupportedError,
    dtype_of,
    element_of,
    shape_of,
)
from tosaref.ir.types import bit_width
from tosaref.runtime import Kernel, Machine, expect, expect_counts


def _types(op: Operation) -> tuple[Type, Type]:
    expect_counts(op, 1, 1)
    expect_same_shape([*op.operands, *op.results])
    return op.operands[0].type, op.results[0].type


def _quantized(op: Operation, stored: Type) -> QuantizedType:
    if not isinstance(quantized := element_of(stored), QuantizedType):
        raise IllegalError(f"cannot convert {op.operands[0].type} to {op.results[0].type}: {stored} is not quantized")
    return quantized


def _expect_expressed(op: Operation, plain: Type, stored: Type) -> None:
    if isinstance(element_of(stored), FloatType):
        # Up to release 19 a cast could mark a place to quantize without doing so.
        source, target = _types(op)
        raise UnsupportedError(f"a cast from {source} to {target} has no meaning that tosaref knows")
    quantized, other = _quantized(op, stored), element_of(plain)
    expect(other == quantized.expressed, f"{stored} expresses {quantized.expressed}, not {other}")
    expect(isinstance(other, FloatType), f"{stored} must express floats")
    _check_axis(quantized, shape_of(stored), IllegalError)


def _verify_scast(op: Operation, machine: Machine) -> None:
    source, target = _types(op)
    stored, plain = (target, source) if isinstance(element_of(target), QuantizedType) else (source, target)
    storage, other = _quantized(op, stored).storage, element_of(plain)
    fits = isinstance(other, IntegerType) and other.width == bit_width(storage)
    expect(fits, f"{stored} is stored as {storage}, not as {other}")


def _check_axis(quantized: QuantizedType, shape: Shape | None, fault: type[Error]) -> None:
    axis, count = quantized.axis, len(quantized.scales)
    if axis is not None and shape is not None and not (0 <= axis < len(shape) and shape[axis] in (None, count)):
        raise fault(f"a value of shape {list(shape)} does not have {count} channels along axis {axis}")


def _parameters(quantized: QuantizedType) -> Callable[[Any], tuple[Array, Array]]:
    """A function from a value to the scales and zero points of its elements, in the expressed type."""
    dtype = dtype_of(quantized.expressed)
    scales = rounded(np.array(quantized.scales, np.float64), dtype)
    zero_points = rounded_integer(np.array(quantized.zero_points, np.int64), dtype)

    def of(value: Any) -> tuple[Array, Array]:
        if quantized.axis is None:
            return scales[0], zero_points[0]
        _check_axis(quantized, value.shape, UnpredictableError)
        shape = (-1,) + (1,) * (len(value.shape) - quantized.axis - 1)
        return scales.reshape(shape), zero_points.reshape(shape)

    return of


def _between_steps(op: Operation) -> Kernel:
    parameters = _parameters(_quantized(op, op.results[0].type))
    return lambda x: np.fmod(widened(x), widened(parameters(x)[0])) != 0


@DIALECT.operation(
    "quant.qcast",
    effect=Approximate(AnyRounding(_between_steps), CHOICE),
    verify=lambda op, machine: _expect_expressed(op, *_types(op)),
    syntax=CAST,
)
def qcast(op: Operation, machine: Machine) -> Kernel:
    quantized = _quantized(op, op.results[0].type)
    parameters, limits = _parameters(quantized), quantized.limits
    machine.note("quant.qcast has no stated rounding: tosaref rounds toward zero, as lower-quant-ops does")

    def shifted(x: Array) -> Array:
        scales, zero_points = parameters(x)
        return x / scales + zero_points

    name = "arith.fptoui" if quantized.storage.sign == "u" else "arith.fptosi"
    shift, convert = elementwise(op, machine, shifted), machine.borrow(op, name, [quantized.expressed], quantized)
    clamp = elementwise(op, machine, lambda stored: np.clip(stored, *limits) if limits else stored)
    return lambda x: clamp(convert(shift(x)))


@DIALECT.operation(
    "quant.dcast", effect=MONOTONE, verify=lambda op, machine: _expect_expressed(op, *_types(op)[::-1]), syntax=CAST
)
def dcast(op: Operation, machine: Machine) -> Kernel:
    parameters, dtype = _parameters(_quantized(op, op.operands[0].type)), dtype_of(op.results[0].type)

    def expressed(stored: Array) -> Array:
        scales, zero_points = parameters(stored)
        return (rounded_integer(stored, dtype) - zero_points) * scales

    return elementwise(op, machine, expressed)


@DIALECT.operation("quant.scast", effect=EXACT, verify=_verify_scast, syntax=CAST, lanewise=True)
def scast(op: Operation, machine: Machine) -> Kernel:
    return elementwise(op, machine, Bits.of(op.results[0].type).wrap)
