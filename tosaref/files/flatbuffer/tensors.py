"""The types and the data of a flatbuffer's tensors and shapes."""

from __future__ import annotations

from math import prod

import numpy as np

from tosaref.files.flatbuffer.records import DamageError, Record
from tosaref.files.flatbuffer.schema import ELEMENTS
from tosaref.ir import (
    Array,
    Dense,
    IllegalError,
    IntegerType,
    ShapeType,
    TensorType,
    Type,
    UnsupportedError,
    dtype_of,
    element_of,
    has_values,
    static_shape,
)
from tosaref.ir.float_formats import from_bits
from tosaref.text.constants import extended

_BITS = dict(ELEMENTS.values())
_HIGHEST_RANK = 64
"""NumPy's."""


def type_of(tensor: Record) -> Type:
    if "rank" in tensor:
        return ShapeType(tensor["rank"])
    name, sizes = tensor["name"], tensor["shape"]
    if not tensor["type"] or len(sizes) > _HIGHEST_RANK:
        raise DamageError(f"the tensor {name!r} has {f'rank {len(sizes)}' if tensor['type'] else 'no type'}")
    if tensor["scale_type"] or tensor["block_shape"]:
        raise UnsupportedError(f"tosaref lacks block-scaled tensors, such as {name!r} of {tensor['type']}")
    if min(sizes, default=0) < -1:
        raise IllegalError(f"the tensor {name!r} has a negative size: {list(sizes)}")
    if tensor["type"] == "SHAPE":
        return ShapeType(max(sizes[0], 0) if sizes else 0)
    shape = None if tensor["is_unranked"] else tuple(None if size == -1 else size for size in sizes)
    return TensorType(shape, ELEMENTS[tensor["type"]][0])


def data_of(tensor: Record, file: bytes) -> bytes | memoryview:
    """A file of more than 2 GB has its weights after the flatbuffer. Offsets of 0 and 1 are placeholders."""
    if (start := tensor.get("offset", 0)) <= 1:
        data: bytes | memoryview = tensor["data"]
        return data
    if start + tensor["size"] > len(file):
        raise DamageError(f"the data of {tensor['name']!r} runs past the end of the file")
    return memoryview(file)[start : start + tensor["size"]]


def constant(data: bytes | memoryview, type_: Type, name: str) -> Dense:
    """Writers pad the data, so there may be more of it than the elements take."""
    shape, element = static_shape(type_), element_of(type_)
    if shape is None:
        raise IllegalError(f"the constant {name!r} must have a static shape, but it is {type_}")
    if not has_values(element):
        raise UnsupportedError(f"tosaref has no values of type {element}, which {name!r} holds")
    count = prod(shape)
    length = -(-count * _BITS[element] // 8)
    if len(data) < length or prod(filter(None, shape)) >= 2**56:
        raise DamageError(f"{name!r} has {len(data):,} bytes of data, but {type_} takes {length:,}")
    return Dense(
        TensorType(shape, element),
        lambda: _elements(np.frombuffer(data, np.uint8, length), element)[:count].reshape(shape),
    )


def _elements(raw: Array, element: Type) -> Array:
    """They are little-endian, and those that are narrower than a byte are packed from its low end."""
    bits, dtype = _BITS[element], dtype_of(element)
    if bits < 8:
        each = np.unpackbits(raw, count=8 * raw.size // bits * bits, bitorder="little").reshape(-1, bits)
        raw = np.packbits(each, axis=1, bitorder="little").ravel()
        return (raw << 4).view(dtype) >> 4 if isinstance(element, IntegerType) else from_bits(raw, dtype)
    if dtype.kind == "b":
        return raw != 0
    if bits == 48:
        return extended(np.pad(raw.reshape(-1, 6), ((0, 0), (0, 2))).view("<u8"), element).ravel()
    return np.require(raw.view(dtype), requirements="A")
