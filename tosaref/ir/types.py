"""MLIR's types, and the NumPy dtype that holds each element type."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from tosaref.ir.float_formats import FLOAT_DTYPES, encoding_of

Array: TypeAlias = Any
"""An ndarray or a NumPy scalar. NumPy's stubs cannot follow dtypes that are chosen at run time."""

Shape: TypeAlias = tuple[int | None, ...]
"""Sizes, with None for a dynamic one."""


class Type:
    """Base of all types. `str` gives MLIR's spelling."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class IntegerType(Type):
    """Held in the next NumPy width: sign-extended, or zero-extended if `sign` is "u". i1 is bool."""

    width: int
    sign: str = ""

    def __str__(self) -> str:
        return f"{self.sign}i{self.width}"


@dataclass(frozen=True, slots=True)
class MxInt8Type(IntegerType):
    """TOSA's signed count of 64ths. It is held as the unsigned byte that Arm's files have."""

    def __str__(self) -> str:
        return "!tosa.mxint8"


@dataclass(frozen=True, slots=True)
class IndexType(Type):
    def __str__(self) -> str:
        return "index"


@dataclass(frozen=True, slots=True)
class FloatType(Type):
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class ComplexType(Type):
    """Of f32 or f64. The others are opaque."""

    part: FloatType

    def __str__(self) -> str:
        return f"complex<{self.part}>"


@dataclass(frozen=True, slots=True)
class QuantizedType(Type):
    """`!quant.uniform`, with one scale and zero point for the tensor or for each position along `axis`."""

    storage: IntegerType
    expressed: Type
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None
    limits: tuple[int, int] | None = None

    def __str__(self) -> str:
        storage = f"{self.storage.sign or 'i'}{self.storage.width}"
        if self.limits:
            storage += f"<{self.limits[0]}:{self.limits[1]}>"
        pairs = ",".join(
            np.format_float_scientific(scale, trim="0") + (f":{zero}" if zero else "")
            for scale, zero in zip(self.scales, self.zero_points)
        )
        parameters = f", {pairs}" if self.axis is None else f":{self.axis}, {{{pairs}}}"
        return f"!quant.uniform<{storage}:{self.expressed}{parameters}>"


@dataclass(frozen=True, slots=True)
class ShapedType(Type):
    """A tensor, memref or vector. `shape` is None when the rank is unknown."""

    shape: Shape | None
    element: Type

    def _spelled(self, keyword: str, *extras: object) -> str:
        text = "*x" if self.shape is None else "".join(["?x" if size is None else f"{size}x" for size in self.shape])
        text += str(self.element)
        for extra in extras:
            text += "" if extra is None else f", {extra}"
        return f"{keyword}<{text}>"


@dataclass(frozen=True, slots=True)
class TensorType(ShapedType):
    encoding: str | None = None

    def __str__(self) -> str:
        return self._spelled("tensor", self.encoding)


@dataclass(frozen=True, slots=True)
class MemRefType(ShapedType):
    """`layout` is a `Strided` or an `AffineMap`, or None for row-major."""

    layout: Any = None
    space: str | None = None

    def __str__(self) -> str:
        return self._spelled("memref", self.layout, self.space)


@dataclass(frozen=True, slots=True)
class VectorType(ShapedType):
    scalable: tuple[int, ...] = ()
    """The dimensions whose sizes are multiplied by vscale. Only a module as written has any."""

    def __str__(self) -> str:
        if self.scalable:
            sizes = (
                f"[{size}]x" if axis in self.scalable else f"{size}x" for axis, size in enumerate(self.shape or ())
            )
            return f"vector<{''.join(sizes)}{self.element}>"
        return self._spelled("vector")


@dataclass(frozen=True, slots=True)
class ShapeType(Type):
    """`!tosa.shape<rank>`: an int64 array of `rank` sizes."""

    rank: int

    def __str__(self) -> str:
        return f"!tosa.shape<{self.rank}>"


@dataclass(frozen=True, slots=True)
class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        bare = len(self.results) == 1 and not isinstance(self.results[0], FunctionType)
        results = ", ".join(map(str, self.results))
        return f"({', '.join(map(str, self.inputs))}) -> {results if bare else f'({results})'}"


@dataclass(frozen=True, slots=True)
class OpaqueType(Type):
    """A type that tosaref has no values for, kept as written."""

    text: str

    def __str__(self) -> str:
        return self.text


I1, I8, I16, I32, I48, I64 = (IntegerType(width) for width in (1, 8, 16, 32, 48, 64))
F16, F32, F64, BF16 = (FloatType(name) for name in ("f16", "f32", "f64", "bf16"))
INDEX = IndexType()
MXINT8 = MxInt8Type(8, "u")
WIDEST = 4096
"""The most bits of a signless integer that has values."""
UNKNOWN = OpaqueType("none")
"""The type of a result of an operation whose syntax tosaref does not know."""


def element_of(type_: Type) -> Type:
    """The element type of a shaped type; a scalar type is its own."""
    return type_.element if isinstance(type_, ShapedType) else INDEX if isinstance(type_, ShapeType) else type_


def storage_of(type_: Type) -> Type:
    """The element type, with a quantized one replaced by its storage type."""
    element = type_.element if isinstance(type_, ShapedType) else element_of(type_)
    return element.storage if isinstance(element, QuantizedType) else element


def shape_of(type_: Type) -> Shape | None:
    """The sizes of a value of this type: () for a scalar, None when the rank is unknown."""
    return type_.shape if isinstance(type_, ShapedType) else (type_.rank,) if isinstance(type_, ShapeType) else ()


def static_shape(type_: Type) -> tuple[int, ...] | None:
    """The sizes, if all are known."""
    shape = shape_of(type_)
    return None if shape is None or None in shape else cast("tuple[int, ...]", shape)


def shapes_agree(a: Shape | None, b: Shape | None) -> bool:
    """Whether one value could have both shapes."""
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(x is None or y is None or x == y for x, y in zip(a, b))


def has_values(type_: Type) -> bool:
    """Whether tosaref can hold values of this type."""
    storage = storage_of(type_)
    if isinstance(storage, IntegerType):
        return 0 < storage.width <= (64 if storage.sign else WIDEST)
    return isinstance(storage, FloatType | IndexType | ComplexType)


_INTEGER_DTYPES: dict[tuple[int, bool], np.dtype[Any]] = {
    (width, unsigned): np.dtype(f"{'u' if unsigned else 'i'}{next(n for n in (1, 2, 4, 8) if width <= 8 * n)}")
    if width > 1
    else np.dtype(bool)
    for width in range(1, 65)
    for unsigned in (False, True)
}


def dtype_of(type_: Type) -> np.dtype[Any]:
    """The dtype of the elements of a value of this type, which must be one that `has_values`."""
    storage = storage_of(type_)
    if isinstance(storage, IntegerType):
        width = storage.width
        return _INTEGER_DTYPES[width, storage.sign == "u"] if width <= 64 else np.dtype(f"V{-(-width // 64) * 8}")
    if isinstance(storage, FloatType):
        return FLOAT_DTYPES[storage.name]
    if isinstance(storage, ComplexType):
        return np.dtype(f"c{2 * dtype_of(storage.part).itemsize}")
    return np.dtype(np.int64)


def bit_width(type_: Type) -> int:
    """Of an element. It may be less than that of its dtype."""
    storage = storage_of(type_)
    if isinstance(storage, FloatType):
        return encoding_of(dtype_of(storage)).width
    return storage.width if isinstance(storage, IntegerType) else 8 * dtype_of(storage).itemsize


def integer_range(type_: Type) -> tuple[int, int]:
    """The least and greatest element of an integer, index or quantized type, as held in its dtype."""
    storage = storage_of(type_)
    width, sign = (storage.width, storage.sign) if isinstance(storage, IntegerType) else (64, "")
    return (0, 2**width - 1) if sign == "u" or width == 1 else (-(2 ** (width - 1)), 2 ** (width - 1) - 1)


_FLOATS = frozenset(FLOAT_DTYPES.values())


def is_float(array: Array) -> bool:
    return array.dtype in _FLOATS


def widened(array: Array) -> Array:
    """Floats as f64; integers as they are."""
    with np.errstate(invalid="ignore"):
        return np.asarray(array, np.float64 if is_float(array) else None)
