"""Integers of any width, read as signed or unsigned and wrapped back into their type."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from tosaref.ir import Array, IntegerType, Type, dtype_of, storage_of
from tosaref.ir.parts import integers, wide_integers

Conversion: TypeAlias = Callable[[Array], Array]


def unchanged(x: Array) -> Array:
    return x


@dataclass(frozen=True, slots=True)
class Bits:
    width: int
    signed: Conversion
    """An element's value in two's complement, in a signed dtype. A true i1 is -1."""
    unsigned: Conversion
    wrap: Conversion
    """The element that has the low bits of an integer of any dtype."""

    @staticmethod
    def of(type_: Type) -> Bits:
        """For the elements of an integer, index or quantized type."""
        storage = storage_of(type_)
        return _bits(storage if isinstance(storage, IntegerType) else IntegerType(64))

    def reader(self, signed: bool) -> Conversion:
        return self.signed if signed else self.unsigned


@cache
def _bits(type_: IntegerType) -> Bits:
    width, held = type_.width, dtype_of(type_)
    if width > 64:
        return Bits(
            width,
            integers,
            lambda x: np.asarray(integers(x) % (1 << width), object),
            lambda x: wide_integers(x, width, held)[()],
        )
    signed, unsigned = (_low_bits(width, np.dtype(f"{kind}{held.itemsize}")) for kind in "iu")
    if width == 1:
        return Bits(1, signed, unsigned, lambda x: np.not_equal(x & 1, 0))
    if type_.sign == "u":
        return Bits(width, signed, unchanged, unsigned)
    return Bits(width, unchanged, unsigned, signed)


def _low_bits(width: int, dtype: np.dtype[Any]) -> Conversion:
    scalar, spare = dtype.type, dtype.type(8 * dtype.itemsize - width)

    def cast(x: Array) -> Array:
        if type(x) is scalar:
            return x
        if type(x) is int or x.dtype.kind == "O":
            return np.asarray(np.asarray(x, object) % 2**64, np.uint64).astype(dtype)[()]
        if type(x) is not np.ndarray:
            return scalar(x)
        return x.view(dtype) if x.itemsize == dtype.itemsize else x.astype(dtype)

    return (lambda x: cast(x) << spare >> spare) if spare else cast
