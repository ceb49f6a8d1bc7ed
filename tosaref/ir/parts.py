"""Elements that are made of several numbers: complex numbers, and integers of over 64 bits.

A wide integer is held as plain bytes: 64-bit words, the lowest first, extended as `IntegerType` says.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.ir.types import I64, Array, ComplexType, IntegerType, Type, element_of


def part_type(type_: Type) -> Type | None:
    """That of the parts of an element, if it has any."""
    element = element_of(type_)
    if isinstance(element, ComplexType):
        return element.part
    return I64 if isinstance(element, IntegerType) and element.width > 64 else None


def is_wide(dtype: np.dtype[Any]) -> bool:
    return dtype.type is np.void and dtype.itemsize > 8


def has_parts(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "c" or is_wide(dtype)


def in_parts(array: Array) -> Array:
    """With the parts of each element along a new last dimension, if it has any."""
    if not has_parts(array.dtype):
        return array
    part = np.dtype(np.int64 if is_wide(array.dtype) else f"f{array.itemsize // 2}")
    return np.ascontiguousarray(array).view(part).reshape(*array.shape, array.itemsize // part.itemsize)


def from_parts(parts: Array, dtype: np.dtype[Any]) -> Array:
    return np.ascontiguousarray(parts).view(dtype)[..., 0]


def bit_patterns(array: Array) -> Array:
    """Elements that are equal just where the bits are."""
    return array.view(f"{'u' if array.itemsize <= 8 else 'V'}{array.itemsize}")


def integers(array: Array) -> Array:
    """Wide integers as an array of Python's."""
    numbers = [int.from_bytes(raw, "little", signed=True) for raw in np.ravel(array).tolist()]
    return np.array(numbers, object).reshape(np.shape(array))


def wide_integers(numbers: Any, width: int, dtype: np.dtype[Any]) -> Array:
    """The elements that have the low `width` bits of these integers."""
    half, flat = 1 << width - 1, np.ravel(np.asarray(numbers, object)).tolist()
    raw = b"".join(((int(n) + half) % (2 * half) - half).to_bytes(dtype.itemsize, "little", signed=True) for n in flat)
    return np.frombuffer(bytearray(raw), dtype).reshape(np.shape(numbers))
