"""Decodes the elements of constants."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import prod

import numpy as np

from tosaref.ir import Array, FloatType, IntegerType, Type, dtype_of, storage_of
from tosaref.ir.float_formats import from_bits, nearest
from tosaref.ir.parts import integers, is_wide, part_type, wide_integers
from tosaref.ir.types import MXINT8, ComplexType, bit_width

_PIECE = re.compile(r"\([^()]*\)|[\[\],]|[^\[\],\s]+")
_COMMENT = re.compile(r"//[^\n]*")
_TRUTH = {"true": "1", "false": "0"}
_HEX_CHUNK = 1 << 22


def number(text: str, type_: Type) -> int | float:
    """A literal of this type. A hexadecimal one gives the bits of a float."""
    storage = storage_of(type_)
    if isinstance(storage, FloatType):
        if text.removeprefix("-").isdigit():
            raise ValueError(f"{text[:40]} is an integer; a value of {storage} needs a decimal point")
        if "x" not in text:
            return float(text)
        dtype, bits = dtype_of(storage), int(text, 16)
        if not 0 <= bits < 2 ** bit_width(storage):
            raise ValueError(f"{text} is not a bit pattern of {storage}")
        return float(np.array(bits, f"u{dtype.itemsize}").view(dtype))
    text = _TRUTH.get(text, text)
    try:
        value = int(text, 16 if "x" in text else 10)
    except ValueError:
        raise ValueError(f"'{text[:40]}' is not a value of {storage}") from None
    width, sign = (storage.width, storage.sign) if isinstance(storage, IntegerType) else (64, "")
    if not (0 if sign == "u" and storage != MXINT8 else -(1 << width >> 1)) <= value < (1 << width >> (sign == "s")):
        raise ValueError(f"{value} does not fit in {storage}")
    return value


def from_literals(texts: Sequence[str], type_: Type) -> Array:
    """A flat array of these literals."""
    if isinstance(storage := storage_of(type_), ComplexType):
        pairs = [text.strip("()").split(",") for text in texts]
        if any(len(pair) != 2 for pair in pairs):
            raise ValueError(f"a value of {storage} is written (real, imaginary)")
        return from_literals([part.strip() for pair in pairs for part in pair], storage.part).view(dtype_of(storage))
    values = [number(text, type_) for text in texts]
    if part_type(type_):
        return wide_integers(values, bit_width(type_), dtype_of(type_))
    if isinstance(storage_of(type_), FloatType):
        with np.errstate(all="ignore"):
            return nearest(np.array(values, np.float64), dtype_of(type_))
    return extended(np.array([int(value) % 2**64 for value in values], np.uint64), type_)


def nested(text: str) -> tuple[list[str], tuple[int, ...]]:
    """The literals of `[[1, 2], [3, 4]]` or of a lone `1`, and their shape."""
    literals: list[str] = []
    sizes: dict[int, int] = {}
    counts: list[int] = []
    depths = set()
    previous = "["
    for piece in _PIECE.findall(_COMMENT.sub("", text)):
        fresh = previous in ("[", ",")
        if piece in (",", "]"):
            if not counts or (fresh and previous + piece != "[]"):
                raise ValueError(f"'{piece}' is out of place in this constant")
            if piece == "]" and sizes.setdefault(len(counts), counts[-1]) != counts.pop():
                raise ValueError("the rows of this constant differ in length")
        elif not fresh:
            raise ValueError(f"expected ',' before '{piece[:40]}' in this constant")
        else:
            if counts:
                counts[-1] += 1
            if piece == "[":
                counts.append(0)
            else:
                literals.append(piece)
                depths.add(len(counts))
        previous = piece
    if counts or depths - {len(sizes)}:
        raise ValueError("the brackets of this constant are uneven")
    return literals, tuple(size for _, size in sorted(sizes.items()))


def element_bytes(type_: Type) -> int:
    storage = storage_of(type_)
    return -(-storage.width // 8) if isinstance(storage, IntegerType) else dtype_of(type_).itemsize


def check_length(length: int, type_: Type, shape: Sequence[int]) -> None:
    """Raw data holds every element or, for a splat, one. Booleans may be packed into bits."""
    count, size = prod(shape), element_bytes(type_)
    if length not in (count * size, size) and not (dtype_of(type_).kind == "b" and length == -(-count // 8)):
        raise ValueError(f"the data has {length:,} bytes, but {type_} takes {count * size:,}")


def from_hex(text: str, start: int, end: int, type_: Type, shape: Sequence[int]) -> Array:
    """The little-endian elements that the digits `text[start:end]` spell."""
    if (end - start) % 2:
        raise ValueError("the data has an odd number of hexadecimal digits")
    raw = np.empty((end - start) // 2, np.uint8)
    check_length(raw.size, type_, shape)
    for at in range(start, end, _HEX_CHUNK):
        chunk = bytes.fromhex(text[at : min(end, at + _HEX_CHUNK)])
        raw[(at - start) // 2 : (min(end, at + _HEX_CHUNK) - start) // 2] = np.frombuffer(chunk, np.uint8)
    count, size, dtype, storage = prod(shape), element_bytes(type_), dtype_of(type_), storage_of(type_)
    if dtype.kind == "b":
        packed = raw.size != count and raw.size == -(-count // 8)
        flat = (np.unpackbits(raw, count=count, bitorder="little") if packed else raw).astype(bool)
    elif is_wide(dtype):
        flat = wide_integers(integers(raw.view(f"V{size}")), bit_width(type_), dtype)
    elif isinstance(storage, IntegerType) and storage.width != 8 * dtype.itemsize:
        flat = extended(np.pad(raw.reshape(-1, size), ((0, 0), (0, 8 - size))).view("<u8"), type_)
    elif bit_width(type_) < 8:
        flat = from_bits(raw, dtype)
    else:
        flat = raw.view(dtype)
    return flat.reshape(shape if flat.size == count else ())


def extended(bits: Array, type_: Type) -> Array:
    """The low bits of 64, extended as `IntegerType` says."""
    storage, dtype = storage_of(type_), dtype_of(type_)
    spare = 64 - storage.width if isinstance(storage, IntegerType) else 0
    high = bits << np.uint64(spare)
    return ((high.view(np.int64) if dtype.kind == "i" else high) >> spare).astype(dtype)
