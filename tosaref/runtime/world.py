"""The code outside a program, as a comparison makes it up: what declared functions and sinks return and write."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import numpy as np

from tosaref.ir import Array, FloatType, IntegerType, ShapedType, Type, dtype_of, shape_of, storage_of

_SIZES = (8, 4, 16, 5, 3, 9)
_WIDE = 100


def digest(*parts: object) -> int:
    """A seed that is the same on every machine. An array counts by its elements."""
    data = (np.ascontiguousarray(p).tobytes() if isinstance(p, np.ndarray) else repr(p).encode() for p in parts)
    return int.from_bytes(blake2b(b"\0".join(data), digest_size=8).digest(), "little")


@dataclass(frozen=True)
class World:
    """A program and its compilation share one, so the same call gets the same answer. The source decides its sets."""

    seed: int
    pure: Container[str] = ()
    """The labels of callees without effects. Their answers depend on their arguments alone."""
    written: Container[tuple[str, int]] = ()
    """The label and position of each memref argument that its callee overwrites."""
    awaited: Sequence[Any] = ()
    """The integer inputs. A loop may poll the outside until it gets one of them."""
    steady: set[str] = field(default_factory=set)
    """The labels of callees in parallel loops. Their answers cannot depend on the calls before."""

    @property
    def size(self) -> int:
        """Every dynamic size is this one, so that sizes agree."""
        return _SIZES[self.seed % len(_SIZES)]

    def answer(self, rng: np.random.Generator, type_: Type, shape: Sequence[int] | None = None) -> Any:
        """A value that is tame enough to be an index, a size or a step."""
        if shape is None:
            stated = shape_of(type_) if isinstance(type_, ShapedType) else ()
            shape = [self.size] if stated is None else [self.size if size is None else size for size in stated]
        array = np.asarray(self._elements(rng, storage_of(type_), shape)).astype(dtype_of(type_))
        return array if isinstance(type_, ShapedType) else array[()]

    def _elements(self, rng: np.random.Generator, element: Type, shape: Sequence[int]) -> Array:
        style = self.seed // len(_SIZES) % 4
        if isinstance(element, FloatType):
            return rng.integers(-16 if style else 1, 17, shape) / 4
        low, high = ((0, 1), (1, self.size // 2), (0, self.size - 1), (1, self.size))[style]
        if not isinstance(element, IntegerType):
            return rng.integers(low, high + 1, shape)
        if element.width == 1:
            return rng.integers(0, 2, shape)
        if style == 0:
            low, high = 0 if dtype_of(element).kind == "u" else -_WIDE, _WIDE
        limit = 2 ** (element.width - 1)
        return rng.integers(max(low, -limit), min(high + 1, limit), shape)
