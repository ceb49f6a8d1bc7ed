"""The casts of the quant dialect, in terms of arith.

The dialect leaves their rounding to the pipeline. These round as MLIR's own `lower-quant-ops` does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.arith.poison import elementwise
from tosaref.dialects.arith.rounding import rounded, rounded_integer
from tosaref.dialects.arith.signatures import expect_same_shape, width_of
from tosaref.dialects.legacy import operation
from tosaref.ir import (
    Array,
    Error,
    FloatType,
    IllegalError,
    IntegerType,
    Operation,
    QuantizedType,
    Shape,
    UnpredictableError,
    UnsupportedError,
    dtype_of,
    element_of,
    shape_of,
)
from tosaref.runtime import Kernel, Machine, expect, expect_counts


def _quantized(op: Operation) -> QuantizedType:
    """The quantized element type of a legal cast."""
    expect_counts(op, 1, 1)
    expect_same_shape([*op.operands, *op.results])
    source, target = op.operands[0].type, op.results[0].type
    quantizes = op.name != "quant.dcast" and isinstance(element_of(target), QuantizedType)
    stored, plain = (target, source) if quantizes or op.name == "quant.qcast" else (source, target)
    quantized, other = element_of(stored), element_of(plain)
    if op.name != "quant.scast" and isinstance(quantized, FloatType):
        # Up to release 19 a cast could mark a place to quantize without doing so.
        raise UnsupportedError(f"a cast from {source} to {target} has no meaning that tosaref knows")
    if not isinstance(quantized, QuantizedType):
        raise IllegalError(f"cannot convert {source} to {target}: {stored} is not quantized")
    if op.name == "quant.scast":
        fits = isinstance(other, IntegerType) and other.width == width_of(quantized.storage)
        expect(fits, f"{stored} is stored as {quantized.storage}, not as {other}")
    else:
        expect(other == quantized.expressed, f"{stored} expresses {quantized.expressed}, not {other}")
        expect(isinstance(other, FloatType), f"{stored} must express floats")
        _check_axis(quantized, shape_of(stored), IllegalError)
    return quantized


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


def _verify(op: Operation, machine: Machine) -> None:
    _quantized(op)


@operation("quant.qcast", verify=_verify)
def qcast(op: Operation, machine: Machine) -> Kernel:
    quantized = _quantized(op)
    parameters, limits = _parameters(quantized), quantized.limits
    machine.note("quant.qcast has no stated rounding: tosaref rounds toward zero, as lower-quant-ops does")

    def shifted(x: Array) -> Array:
        scales, zero_points = parameters(x)
        return x / scales + zero_points

    name = "arith.fptoui" if quantized.storage.sign == "u" else "arith.fptosi"
    shift, convert = elementwise(op, machine, shifted), machine.borrow(op, name, [quantized.expressed], quantized)
    clamp = elementwise(op, machine, lambda stored: np.clip(stored, *limits) if limits else stored)
    return lambda x: clamp(convert(shift(x)))


@operation("quant.dcast", verify=_verify)
def dcast(op: Operation, machine: Machine) -> Kernel:
    parameters, dtype = _parameters(_quantized(op)), dtype_of(op.results[0].type)

    def expressed(stored: Array) -> Array:
        scales, zero_points = parameters(stored)
        return (rounded_integer(stored, dtype) - zero_points) * scales

    return elementwise(op, machine, expressed)


@operation("quant.scast", verify=_verify, lanewise=True)
def scast(op: Operation, machine: Machine) -> Kernel:
    return elementwise(op, machine, Bits.of(op.results[0].type).wrap)
