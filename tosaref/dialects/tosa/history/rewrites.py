"""What the histories share. Before version 1.0 of the specification, attributes held what operands hold now."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.ir import (
    INDEX,
    Dense,
    DialectAttribute,
    Evidence,
    IllegalError,
    IntegerType,
    Operation,
    ShapeType,
    TensorType,
    Type,
    Upgrade,
    dtype_of,
    has_values,
    integer_range,
    plain,
    storage_of,
)

LAST_OF_0_22, LAST_OF_0_23, LAST_OF_0_30, LAST_BEFORE_1_0, LAST_OF_1_0 = 13, 14, 15, 20, 22

LISTS = ("pad", "stride", "dilation", "kernel", "new_shape", "start", "size", "multiplier", "shift")
_ENUMS = {"nan_mode": "tosa.nan_mode", "rounding_mode": "tosa.rounding_mode", "mode": "tosa.resize_mode"}


def _plain_lists(op: Operation) -> int | None:
    if isinstance(op.attributes.get("quantization_info"), dict):
        return 14
    return 15 if any(isinstance(op.attributes.get(name), tuple) for name in LISTS) else None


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
    """Remove `quantization_info`, and give a constant for each of the named fields, which default to 0.

    For a while, each field was an attribute of its own.
    """
    info = op.attributes.pop("quantization_info", {})
    fields: Any = info
    if isinstance(info, DialectAttribute):
        fields = {k.strip(): v for k, _, v in (field.partition("=") for field in (info.body or "").split(","))}
    try:
        numbers = {name: np.int64(int(plain(op.attributes.pop(name, fields.get(name, 0))))).item() for name in types}
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise IllegalError(f"quantization_info must give an integer for {' and '.join(types)}") from None
    return [tensor_constant(name, [numbers[name]], storage_of(type_)) for name, type_ in types.items()]


def _quoted_enums(op: Operation, release: int) -> None:
    for name, enum in _ENUMS.items():
        if isinstance(op.attributes.get(name), str):
            op.attributes[name] = DialectAttribute(enum, op.attributes[name])


def meaning(name: str, last: int) -> Upgrade:
    """Up to this release, the operator's `Older` keyword of this name is true."""

    def rewrite(op: Operation, release: int) -> None:
        if release <= last:
            op.older |= {name}

    return Upgrade(rewrite)


def retired(name: str, last: int) -> Evidence:
    """An attribute, and the last release to have it."""
    return Evidence(lambda op: last if name in op.attributes else None)


PLAIN_LISTS = Evidence(_plain_lists)
QUOTED_ENUMS = Upgrade(_quoted_enums)
