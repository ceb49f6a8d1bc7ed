"""The plain ways in which a pass puts the same bits in a value of another shape."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tosaref.ir import Array, IntegerType, Type, VectorType, dtype_of, element_of, static_shape
from tosaref.ir.parts import integers, is_wide, wide_integers
from tosaref.runtime import Machine, Shadowed


@dataclass(frozen=True)
class Recoding:
    """A vector is flattened, or each integer is split along a last axis into `half` bits each, the low ones first."""

    was: Type
    now: Type
    half: int = 0

    @staticmethod
    def of(was: Type, now: Type) -> Recoding | None:
        old, new = static_shape(was), static_shape(now)
        if not isinstance(now, VectorType) or not isinstance(was, VectorType | IntegerType) or old is None or not new:
            return None
        whole, part = element_of(was), now.element
        if whole == part:
            return Recoding(was, now) if len(old) > 1 and new == (prod(old),) else None
        if isinstance(whole, IntegerType) and isinstance(part, IntegerType) and whole.width == 2 * part.width > 2:
            return Recoding(was, now, part.width) if new == (*old, 2) else None
        return None

    def encoded(self, value: Array) -> Array:
        if not self.half:
            return value.reshape(static_shape(self.now) or ())
        return _wrapped([n >> shift for n in _numbers(value) for shift in (0, self.half)], self.half, self.now)

    def decoded(self, value: Any, machine: Machine) -> Any:
        shape = static_shape(self.was) or ()
        if type(value) is Shadowed:
            return Shadowed(self.decoded(value.data, machine), np.reshape(value.shadow, (*shape, -1)).max(axis=-1))
        if not self.half:
            return value.reshape(shape)
        halves = _numbers(value)
        numbers = [high << self.half | low % 2**self.half for low, high in zip(halves[::2], halves[1::2])]
        return _wrapped(numbers, 2 * self.half, self.was)


def _numbers(value: Array) -> list[int]:
    return list(map(int, np.ravel(integers(value) if is_wide(value.dtype) else value)))


def _wrapped(numbers: list[int], width: int, type_: Type) -> Array:
    if is_wide(dtype_of(type_)):
        return wide_integers(numbers, width, dtype_of(type_)).reshape(static_shape(type_) or ())
    bias = 0 if dtype_of(type_).kind == "u" else 2 ** (width - 1)
    return np.array([(n + bias) % 2**width - bias for n in numbers], dtype_of(type_)).reshape(static_shape(type_) or ())
