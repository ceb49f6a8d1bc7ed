"""TOSA before version 1.0 of its specification, when attributes held what operands hold now."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosaref.ir import (
    DYNAMIC,
    F32,
    I8,
    I16,
    I32,
    I48,
    I64,
    INDEX,
    Dense,
    DenseArray,
    DialectAttribute,
    FloatType,
    IllegalError,
    IntegerType,
    Number,
    Operation,
    ShapeType,
    TensorType,
    Type,
    dtype_of,
    has_values,
    integer_range,
    plain,
    shape_of,
    storage_of,
)
from tosaref.ir.legacy_history import evidence, upgrade

LAST_BEFORE_1_0 = 20
CONVOLUTIONS = ("tosa.conv2d", "tosa.conv3d", "tosa.depthwise_conv2d")
WINDOWED = (*CONVOLUTIONS, "tosa.avg_pool2d")

_LISTS = ("pad", "stride", "dilation", "kernel", "new_shape", "start", "size", "multiplier", "shift")
_ENUMS = {"nan_mode": "tosa.nan_mode", "rounding_mode": "tosa.rounding_mode", "mode": "tosa.resize_mode"}
_RETIRED = {
    "tosa.const": ("value", LAST_BEFORE_1_0),
    "tosa.const_shape": ("value", LAST_BEFORE_1_0),
    "tosa.mul": ("shift", 19),
    "tosa.reshape": ("new_shape", LAST_BEFORE_1_0),
    "tosa.slice": ("start", LAST_BEFORE_1_0),
    "tosa.clamp": ("min_int", LAST_BEFORE_1_0),
    "tosa.rescale": ("multiplier", LAST_BEFORE_1_0),
}
"""An attribute of each operation, and the last release to have it."""


@evidence(*_RETIRED)
def _retired_attribute(op: Operation) -> int | None:
    name, last = _RETIRED[op.name]
    return last if name in op.attributes else None


@evidence(*WINDOWED, "tosa.max_pool2d", "tosa.transpose_conv2d", "tosa.reshape", "tosa.slice", "tosa.rescale")
def _plain_lists(op: Operation) -> int | None:
    if isinstance(op.attributes.get("quantization_info"), dict):
        return 14
    return 15 if any(isinstance(op.attributes.get(name), tuple) for name in _LISTS) else None


@evidence(*WINDOWED)
def _no_zero_points(op: Operation) -> int | None:
    if len(op.operands) != (3 if op.name in CONVOLUTIONS else 1):
        return None
    return LAST_BEFORE_1_0 if "acc_type" in op.attributes else 19 if op.name in CONVOLUTIONS else 16


@evidence("tosa.mul")
def _wide_shift(op: Operation) -> int | None:
    shift = op.attributes.get("shift")
    return 17 if isinstance(shift, Number) and shift.type == I32 else None


def has_form(op: Operation, operands: int) -> bool:
    """Whether an operation has this many operands and one result, all of types that tosaref has values for."""
    values = (*op.operands, *op.results)
    return len(op.operands) == operands and len(op.results) == 1 and all(has_values(value.type) for value in values)


def take_integers(op: Operation, name: str) -> list[int]:
    """Remove an attribute that holds one integer or a list of them."""
    value = op.get(name)
    del op.attributes[name]
    numbers = list(value) if isinstance(value, tuple) else [value]
    if not all(type(number) is int and -(2**63) <= number < 2**63 for number in numbers):
        raise IllegalError(f"the attribute '{name}' must hold integers")
    return numbers


def tensor_constant(name: str, numbers: Sequence[int], element: Type) -> Operation:
    """A `tosa.const` of rank 1 for what the attribute `name` held."""
    array = np.array(numbers, np.int64)
    if isinstance(element, IntegerType):
        low, high = integer_range(element)
        if not all(low <= number <= high for number in numbers):
            raise IllegalError(f"{name} must fit {element}, but is {', '.join(map(str, numbers[:8]))}")
    type_ = TensorType(array.shape, element)
    return Operation.build("tosa.const", (), [type_], {"values": Dense.of(array.astype(dtype_of(element)), type_)})


def shape_constant(sizes: Sequence[int]) -> Operation:
    values = Dense.of(np.array(sizes, np.int64), TensorType((len(sizes),), INDEX))
    return Operation.build("tosa.const_shape", (), [ShapeType(len(sizes))], {"values": values})


def with_operands(op: Operation, *constants: Operation) -> list[Operation]:
    """Append the results of these constants to the operands, and give what replaces the operation."""
    for constant in constants:
        constant.location, constant.old_name = op.location, op.spelled
    op.operands = [*op.operands, *(constant.results[0] for constant in constants)]
    return [*constants, op]


def take_zero_points(op: Operation, **types: Type) -> list[Operation]:
    """Remove `quantization_info`, and give a constant for each of the named fields, which default to 0."""
    info = op.attributes.pop("quantization_info", {})
    fields: Any = info
    if isinstance(info, DialectAttribute):
        fields = {k.strip(): v for k, _, v in (field.partition("=") for field in (info.body or "").split(","))}
    try:
        numbers = {name: np.int64(int(plain(fields.get(name, 0)))).item() for name in types}
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise IllegalError(f"quantization_info must give an integer for {' and '.join(types)}") from None
    return [tensor_constant(name, [numbers[name]], storage_of(type_)) for name, type_ in types.items()]


@upgrade("tosa.const", "tosa.const_shape")
def _constant(op: Operation, release: int) -> None:
    if "value" in op.attributes and "values" not in op.attributes:
        op.attributes["values"] = op.attributes.pop("value")


@upgrade("tosa.clamp", "tosa.reduce_max", "tosa.rescale")
def quoted_enums(op: Operation, release: int) -> None:
    for name, enum in _ENUMS.items():
        if isinstance(op.attributes.get(name), str):
            op.attributes[name] = DialectAttribute(enum, op.attributes[name])


@upgrade(*WINDOWED)
def window_attributes(op: Operation, release: int) -> None:
    """Before 1.0, MLIR and its front ends rounded the number of windows down. The attribute `leftover` says so."""
    for name in _LISTS:
        if isinstance(op.attributes.get(name), tuple):
            op.attributes[name] = DenseArray(tuple(take_integers(op, name)), I64)
    if release <= LAST_BEFORE_1_0:
        op.attributes["leftover"] = True


def _accumulator(element: Type) -> Type:
    """Without `acc_type`, MLIR accumulated in the result's type."""
    if isinstance(element, IntegerType):
        return element if element.width >= I48.width else I32
    return F32 if str(element) == "bf16" else element


@upgrade(*CONVOLUTIONS)
def convolution(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 3):
        return None
    op.attributes.setdefault("acc_type", _accumulator(storage_of(op.results[0].type)))
    return with_operands(op, *take_zero_points(op, input_zp=op.operands[0].type, weight_zp=op.operands[1].type))


@upgrade("tosa.avg_pool2d")
def _average(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1):
        return None
    op.attributes.setdefault("acc_type", _accumulator(storage_of(op.results[0].type)))
    return with_operands(op, *take_zero_points(op, input_zp=op.operands[0].type, output_zp=op.results[0].type))


@upgrade("tosa.mul")
def _mul(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 2) or ("shift" not in op.attributes and release < LAST_BEFORE_1_0):
        return None
    shift = take_integers(op, "shift") if "shift" in op.attributes else [0]
    return with_operands(op, tensor_constant("shift", shift, I8))


@upgrade("tosa.reshape")
def _reshape(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1) or "new_shape" not in op.attributes:
        return None
    sizes = [-1 if size == DYNAMIC else size for size in take_integers(op, "new_shape")]
    declared = shape_of(op.results[0].type)
    if sizes.count(-1) > 1 and declared is not None and len(declared) == len(sizes):
        sizes = [known if size == -1 and known is not None else size for size, known in zip(sizes, declared)]
    return with_operands(op, shape_constant(sizes))


@upgrade("tosa.slice")
def _slice(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1) or "start" not in op.attributes:
        return None
    sizes = [-1 if size == DYNAMIC else size for size in take_integers(op, "size")]
    return with_operands(op, shape_constant(take_integers(op, "start")), shape_constant(sizes))


@upgrade("tosa.clamp")
def clamp_limits(op: Operation, release: int) -> None:
    """There were limits for integers and for floats. Those for integers could lie beyond the element type."""
    if not has_form(op, 1) or "min_val" in op.attributes or not {"min_int", "min_fp"} & op.attributes.keys():
        return
    element = storage_of(op.operands[0].type)
    convert: Callable[[Any], int | float]
    if isinstance(element, FloatType):
        suffix, convert = "fp", lambda limit: float(np.float32(limit))
    else:
        low, high = integer_range(element)
        suffix, convert = "int", lambda limit: min(max(limit, low), high)
    limits = {end: op.get(f"{end}_{suffix}") for end in ("min", "max")}
    if not all(isinstance(limit, int | float) for limit in limits.values()):
        raise IllegalError(f"min_{suffix} and max_{suffix} must be numbers")
    for end, limit in limits.items():
        with np.errstate(over="ignore"):
            op.attributes[f"{end}_val"] = Number(convert(limit), element)
        op.attributes.pop(f"{end}_int", None)
        op.attributes.pop(f"{end}_fp", None)


def _rescale_zero_point(op: Operation, side: str, type_: Type) -> Operation:
    """Before there were attributes for it, an unsigned element type made a side unsigned."""
    element = storage_of(type_)
    if not isinstance(element, IntegerType):
        raise IllegalError(f"the {side} must have integer elements, not {element}")
    unsigned = op.attributes[f"{side}_unsigned"] = element.sign == "u" or op.attributes.get(f"{side}_unsigned") is True
    numbers = take_integers(op, f"{side}_zp")
    if unsigned and element.sign != "u":
        half = 1 << (element.width - 1)
        numbers = [number - 2 * half if half <= number < 2 * half else number for number in numbers]
    return tensor_constant(f"{side}_zp", numbers, element)


@upgrade("tosa.rescale")
def _rescale(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1) or "multiplier" not in op.attributes:
        return None
    scale32 = op.get("scale32") is True
    if "double_round" in op.attributes:
        mode = "DOUBLE_ROUND" if op.attributes.pop("double_round") is True else "SINGLE_ROUND"
        op.attributes["rounding_mode"] = DialectAttribute(_ENUMS["rounding_mode"], mode)
    return with_operands(
        op,
        tensor_constant("multiplier", take_integers(op, "multiplier"), I32 if scale32 else I16),
        tensor_constant("shift", take_integers(op, "shift"), I8),
        _rescale_zero_point(op, "input", op.operands[0].type),
        _rescale_zero_point(op, "output", op.results[0].type),
    )
