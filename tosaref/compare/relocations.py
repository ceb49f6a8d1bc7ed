"""The plain ways in which a pass moves the elements of a memref: by its layout, or several into one word."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.affine.maps import evaluator
from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.memref.layouts import layout_of
from tosaref.ir import AffineMap, Array, Error, FloatType, IntegerType, MemRefType, Type, dtype_of, static_shape
from tosaref.ir.float_formats import from_bits
from tosaref.ir.types import bit_width
from tosaref.runtime import Machine, MemRef, Shadowed, data_of, shadowed

_MOST_ELEMENTS = 2**22


@dataclass(frozen=True, eq=False)
class Relocation:
    """`places` has the row-major position in `now` of each element of `was`.

    It counts in slots, of which a word of `now` has `slots`, the first in its lowest bits.
    """

    was: MemRefType
    now: MemRefType
    places: Array
    slots: int

    @staticmethod
    def of(was: Type, now: Type) -> Relocation | None:
        if not (isinstance(was, MemRefType) and isinstance(now, MemRefType)) or now.layout is not None:
            return None
        old, new, slots = static_shape(was), static_shape(now), _slots(was.element, now.element)
        if old is None or new is None or not slots or not 0 < max(prod(old), prod(new)) <= _MOST_ELEMENTS:
            return None
        if old == new and (slots > 1 or not isinstance(was.layout, AffineMap)):
            return None
        room = (new[0] * slots,) if len(new) == 1 else new
        places = _places(was, old, room) if slots == 1 or len(new) == 1 else None
        if places is None or np.unique(places).size != places.size:
            return None
        # Spare words would mean that the elements were not packed.
        return Relocation(was, now, places, slots) if slots == 1 or places.max(initial=0) + slots >= room[0] else None

    def encoded(self, value: Array) -> Array:
        shape = static_shape(self.now) or ()
        flat = np.zeros(prod(shape) * self.slots, value.dtype)
        flat[self.places] = value
        if self.slots == 1:
            return flat.reshape(shape)
        fields = flat.view(f"u{flat.itemsize}").astype(np.uint64) & self._mask
        words = np.bitwise_or.reduce(fields.reshape(-1, self.slots) << self._shifts, axis=1)
        return Bits.of(self.now.element).wrap(words)

    def decoded(self, value: Any, machine: Machine) -> Any:
        """A freed buffer stays as it is."""
        if type(value) is MemRef:
            if value.allocation.forbidden:
                return value
            value = value.read()
        words = self.places // self.slots
        data = np.ravel(data_of(value))[words]
        shadow = np.ravel(value.shadow)[words] if type(value) is Shadowed else None
        if self.slots == 1:
            return shadowed(data, shadow)
        if shadow is not None:
            bits, known = machine.causes.bits(shadow)
            shadow = shadow * (~known | (self._fields(bits) != 0))
        fields, element = self._fields(data), self.was.element
        data = from_bits(fields, dtype_of(element)) if isinstance(element, FloatType) else Bits.of(element).wrap(fields)
        return shadowed(data, shadow)

    @property
    def _mask(self) -> np.uint64:
        return np.uint64(2 ** bit_width(self.was.element) - 1)

    @property
    def _shifts(self) -> Array:
        return np.arange(self.slots, dtype=np.uint64) * np.uint64(bit_width(self.was.element))

    def _fields(self, words: Array) -> Array:
        return words.astype(np.uint64) >> self._shifts[self.places % self.slots] & self._mask


def _slots(element: Type, word: Type) -> int:
    """How many elements fill a word, or 0."""
    if element == word:
        return int(isinstance(element, IntegerType | FloatType))
    if not (isinstance(element, IntegerType | FloatType) and isinstance(word, IntegerType)):
        return 0
    slots, rest = divmod(word.width, bit_width(element))
    return slots if slots > 1 and not rest and word.width <= 64 and not word.sign else 0


def _places(type_: MemRefType, shape: tuple[int, ...], room: tuple[int, ...]) -> Array | None:
    """Where the layout puts each element in an array of the shape `room`, if that is known and inside it."""
    indices, layout, strided = np.indices(shape, np.int64, sparse=True), type_.layout, layout_of(type_)
    try:
        if isinstance(layout, AffineMap) and not layout.symbols and len(layout.results) == len(room):
            point = evaluator(layout)(*indices)
        elif strided and len(room) == 1 and None not in (strided.offset, *strided.strides):
            point = (sum((index * (step or 0) for index, step in zip(indices, strided.strides)), strided.offset or 0),)
        else:
            return None
        return np.asarray(np.ravel_multi_index([np.broadcast_to(each, shape) for each in point], room))
    except (Error, ValueError):
        return None
