"""The bytes that a driver reads and writes. Arrays pass raw, so nothing is rounded or folded on the way."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from math import prod

import numpy as np

from tosaref.compilers.convention import Convention, is_buffer, rank
from tosaref.dialects.memref.layouts import DENSE, strides_for
from tosaref.ir import Array, IntegerType, MemRefType, Type, UnpredictableError, dtype_of, static_shape, storage_of

RETURNED, ENDED = (blake2b(name, digest_size=8).digest() for name in (b"returned", b"ended"))
"""A call writes what it prints, `RETURNED`, its outputs, `ENDED`, and the status of its process."""
MARGIN = 256
"""Bytes on each side of a buffer, in which a stray write shows."""
_FILLING = 0xA5


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


@dataclass(frozen=True)
class _Layout:
    """Where the elements of an argument lie in its chunk. `margin` is in bytes."""

    type: Type
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int = 0
    margin: int = 0

    @property
    def size(self) -> int:
        span = 1 + sum((size - 1) * abs(stride) for size, stride in zip(self.shape, self.strides) if size)
        return self.margin + (self.offset + span) * dtype_of(self.type).itemsize + MARGIN

    def elements(self, memory: bytes | bytearray) -> Array:
        dtype = dtype_of(self.type)
        dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
        start, strides = self.margin + self.offset * dtype.itemsize, [n * dtype.itemsize for n in self.strides]
        return np.ndarray(self.shape, dtype, memory, start, strides) if all(self.shape) else np.empty(self.shape, dtype)

    def memory(self, array: Array | None) -> bytearray:
        """LLVM expects the bits above an integer's width to be zero."""
        memory = bytearray([_FILLING]) * self.size
        if array is not None:
            elements = self.elements(memory)
            elements[...] = array
            if spare := _spare_bits(self.type):
                bits = elements.view(f"u{elements.itemsize}")
                bits &= (1 << 8 * bits.itemsize - spare) - 1
        return memory

    def value(self, memory: bytes) -> Array:
        elements, spare = self.elements(memory), _spare_bits(self.type)
        return np.array(elements << spare >> spare if spare else elements, dtype_of(self.type), order="C")


def _spare_bits(type_: Type) -> int:
    element = storage_of(type_)
    return 8 * dtype_of(type_).itemsize - element.width if isinstance(element, IntegerType) else 0


class Payload:
    """One call. `shapes` are those of the results, which out-parameters need."""

    def __init__(self, convention: Convention, inputs: Sequence[Array], shapes: Sequence[Sequence[int]] = ()) -> None:
        self.convention, self.inputs = convention, inputs
        moved = [shape for shape, type_ in zip(shapes, convention.signature.results) if convention.is_moved(type_)]
        self._layouts = list(map(self._layout, convention.arguments, [*map(np.shape, inputs), *moved]))

    def _layout(self, type_: Type, shape: Sequence[int]) -> _Layout:
        margin = MARGIN * (is_buffer(type_) and not self.convention.bare)
        if not isinstance(type_, MemRefType) or type_.layout is None:
            return _Layout(type_, shape, dense_strides(shape), 0, margin)
        strided = strides_for(shape, type_, DENSE)
        return _Layout(type_, shape, [stride or 0 for stride in strided.strides], strided.offset or 0, margin)

    def encoded(self) -> bytes:
        """Two chunks for each argument, each after its size: the elements, then the offset, sizes and strides."""
        chunks: list[bytes | bytearray] = []
        for n, layout in enumerate(self._layouts):
            words = np.array([layout.offset, *layout.shape, *layout.strides], np.int64)
            chunks += [layout.memory(self.inputs[n] if n < len(self.inputs) else None), words.tobytes()]
        return b"".join(np.int64(len(chunk)).tobytes() + chunk for chunk in chunks)

    def decoded(self, data: bytes) -> list[Array]:
        """The results, then each memref argument as it is after the call."""
        stream, convention = io.BytesIO(data), self.convention
        returned = iter([_result(stream, type_) for type_ in convention.results])
        written = [_argument(stream, self._layouts[n], n) for n in convention.written]
        own = sum(n < len(self.inputs) for n in convention.written)
        moved = iter(written[own:])
        results = [next(moved if convention.is_moved(type_) else returned) for type_ in convention.signature.results]
        return results + written[:own]


def _taken(stream: io.BytesIO, size: int) -> bytes:
    if not 0 <= size < 2**63 or len(data := stream.read(size)) < size:
        raise UnpredictableError("the compiled code returns a memref that cannot be read")
    return data


def _result(stream: io.BytesIO, type_: Type) -> Array:
    shape = list(static_shape(type_) or ())
    strides = dense_strides(shape)
    if is_buffer(type_):
        shape, strides = np.frombuffer(_taken(stream, 16 * rank(type_)), np.int64).reshape(2, rank(type_)).tolist()
    if min(shape, default=0) < 0 or prod(size or 1 for size in shape) >= 2**40:
        raise UnpredictableError(f"the compiled code returns a memref of the sizes {shape}")
    strides = [stride * (size > 1) for size, stride in zip(shape, strides)]
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides)]
    memory = _taken(stream, (1 + sum(map(abs, reaches))) * all(shape) * dtype_of(type_).itemsize)
    return _Layout(type_, shape, strides, -sum(min(reach, 0) for reach in reaches)).value(memory)


def _argument(stream: io.BytesIO, layout: _Layout, position: int) -> Array:
    memory, rest = _taken(stream, layout.size), layout.memory(None)
    layout.elements(rest)[...] = layout.elements(memory)
    if rest != memory:
        raise UnpredictableError(f"the compiled code writes outside the elements of argument {position}")
    return layout.value(memory)
