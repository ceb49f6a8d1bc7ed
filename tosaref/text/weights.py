"""Reads a long list of literals, `[[1.0, 2.0], [3.0, 4.0]]`, a piece at a time and without an object for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from tosaref.ir import Array, FloatType, Type, dtype_of, storage_of
from tosaref.ir.float_formats import nearest
from tosaref.text.constants import extended, from_literals, number

PIECE = 1 << 18
_NO_BRACKETS = str.maketrans("[]", "  ")
_STEP = np.zeros(256, np.int8)
_STEP[[ord("["), ord("]")]] = 1, -1
_IN_LITERAL = ~np.isin(np.arange(256), list(b"[], \t\r\n"))


def long_list(text: str, start: int, end: int, type_: Type, shape: Sequence[int]) -> Array | None:
    """The elements in `text[start:end]`. None if anything is irregular, for `constants.nested` to read or explain."""
    if not shape or not 0 < prod(shape) <= end - start:
        return None
    if text.count("[", start, end) != sum(prod(shape[:axis]) for axis in range(len(shape))):
        return None
    flat, done, depth = np.empty(prod(shape), dtype_of(type_)), 0, 0
    rows = np.cumprod(shape[:0:-1], dtype=np.int64)
    for piece in _pieces(text, start, end):
        if not piece.isascii() or "/" in piece:
            return None
        characters = np.frombuffer(piece.encode(), np.uint8)
        depths = depth + np.cumsum(_STEP[characters], dtype=np.int32)
        commas = np.flatnonzero(characters == ord(","))
        # Between two elements, one bracket closes for each row that ends there.
        counted = done + 1 + np.arange(commas.size)
        wanted = len(shape) - (counted[:, None] % rows == 0).sum(1)
        if (depths[commas] != wanted).any() or (depths[_IN_LITERAL[characters]] != len(shape)).any():
            return None
        try:
            values = _values(piece.removesuffix(",").translate(_NO_BRACKETS), type_)
            flat[done : done + values.size] = values
        except (ValueError, OverflowError):
            return None
        done, depth = done + values.size, int(depths[-1])
    return flat.reshape(shape) if done == flat.size and not depth else None


def _pieces(text: str, start: int, end: int) -> Iterator[str]:
    while start < end:
        cut = text.find(",", min(start + PIECE, end), end) + 1 or end
        yield text[start:cut]
        start = cut


def _values(text: str, type_: Type) -> Array:
    literals = text.split(",")
    try:
        if isinstance(storage_of(type_), FloatType):
            if text.count(".") != len(literals):
                raise ValueError("one is a bit pattern, or an integer, which `float` would take")
            with np.errstate(all="ignore"):
                return nearest(np.fromiter(map(float, literals), np.float64), dtype_of(type_))
        integers = np.fromiter(map(int, literals), np.int64)
    except (ValueError, OverflowError):
        return from_literals([literal.strip() for literal in literals], type_)
    for extreme in (integers.min(), integers.max()):
        number(str(extreme), type_)
    return extended(integers.view(np.uint64), type_)
