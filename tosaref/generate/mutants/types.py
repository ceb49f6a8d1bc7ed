"""Mutations of sizes, elements and layouts. Each holds for the whole payload, so that types still agree."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from tosaref.generate.mutants.kin import as_integer
from tosaref.generate.mutants.numbers import is_plain
from tosaref.generate.mutants.specimen import NoSiteError, Specimen, has_fixed_body
from tosaref.ir import (
    DYNAMIC,
    I1,
    INDEX,
    AffineMap,
    Attribute,
    Dense,
    DenseArray,
    FloatType,
    FunctionType,
    IntegerType,
    MemRefType,
    Number,
    Operation,
    ShapedType,
    Strided,
    Type,
    Value,
    VectorType,
    dtype_of,
    element_of,
    integer_range,
    static_shape,
)

_INTEGERS = (*map(IntegerType, (1, 8, 8, 16, 32, 64)), INDEX)
_FLOATS = tuple(map(FloatType, ("f16", "bf16", "f32", "f64")))
_LARGEST = 32
_MOST_ELEMENTS = 2**16


@dataclass(frozen=True)
class _Rewrite:
    """`leaf` sees each type, after its element type. `counts` replace sizes where attributes repeat them."""

    leaf: Callable[[Type], Type]
    counts: Mapping[int, int] | None = None

    def apply(self, specimen: Specimen) -> None:
        for value in _values(specimen):
            value.type = self.type(value.type)
        for op in specimen.payload:
            op.attributes = {name: self._named(op, name) for name in op.attributes}

    def type(self, type_: Type) -> Type:
        if isinstance(type_, FunctionType):
            return FunctionType(tuple(map(self.type, type_.inputs)), tuple(map(self.type, type_.results)))
        return self.leaf(replace(type_, element=self.type(type_.element)) if isinstance(type_, ShapedType) else type_)

    def _named(self, op: Operation, name: str) -> Attribute:
        old, counts = op.attributes[name], self.counts or {}
        is_value = not op.operands and not op.regions
        match old:
            case Type():
                return self.type(old)
            case Number(int(value), type_) if is_value and type_ == INDEX and counts:
                return Number(counts.get(value, value), INDEX)
            case Number() | Dense() if is_value:
                return _converted(old, self.type(old.type))
            case DenseArray(values) if _holds_sizes(name):
                return replace(old, values=tuple(counts.get(value, value) for value in values))
            case tuple() if _holds_sizes(name) and all(isinstance(entry, Number) for entry in old):
                return tuple(replace(entry, value=counts.get(entry.value, entry.value)) for entry in old)
            case AffineMap(results=results) if "Bound" in name:
                return replace(old, results=tuple(counts.get(r, r) if isinstance(r, int) else r for r in results))
        return old


def _holds_sizes(name: str) -> bool:
    return name.lower().endswith(("sizes", "shape", "tiles", "upperbound", "basis")) and "Segment" not in name


def _values(specimen: Specimen) -> Iterator[Value]:
    for op in specimen.payload:
        yield from op.results
        yield from (value for region in op.regions for block in region for value in block.arguments)


def _converted(old: Number | Dense, type_: Type) -> Attribute:
    if type_ == old.type or not (is_plain(type_) and is_plain(old.type)):
        return old
    array, shape = np.asarray(old.value if isinstance(old, Number) else old.decode()), static_shape(type_)
    if shape is None or (array.ndim and prod(shape) > _MOST_ELEMENTS):
        return old
    with np.errstate(all="ignore"):
        if not isinstance(element_of(type_), FloatType):
            array = np.clip(np.nan_to_num(array.astype(np.float64)), *integer_range(type_))
        array = (np.resize(array, shape) if array.ndim else array).astype(dtype_of(type_))
    return Number(array.item(), type_) if isinstance(old, Number) else Dense.of(array, type_)


def _sizes(specimen: Specimen) -> list[int]:
    shapes = (value.type.shape or () for value in _values(specimen) if isinstance(value.type, ShapedType))
    return sorted({size for shape in shapes for size in shape if size is not None})


def _reshape(specimen: Specimen, sizes: Mapping[int | None, int | None], counts: Mapping[int, int]) -> None:
    def leaf(type_: Type) -> Type:
        if not isinstance(type_, ShapedType) or not type_.shape:
            return type_
        shape = tuple(sizes.get(size, size) for size in type_.shape)
        return type_ if isinstance(type_, VectorType) and None in shape else replace(type_, shape=shape)

    _Rewrite(leaf, counts).apply(specimen)


def _resize(specimen: Specimen, sizes: dict[int, int]) -> None:
    _reshape(specimen, dict(sizes.items()), sizes)


def other_size(specimen: Specimen) -> str:
    old = specimen.pick(sizes := _sizes(specimen))
    new = specimen.other((1, 1, 2, 3, 5, old + 1, max(old - 1, 1), 2 * old, specimen.pick(sizes)), old)
    if old <= 1:
        _reshape(specimen, {old: new}, {})  # A 0 or a 1 among the constants is seldom a size.
    else:
        # A multiple may be the size of a reshaped value.
        changed = [size for size in sizes if size % old == 0] if specimen.choices.boolean() else [old]
        _resize(specimen, {size: size // old * new for size in changed})
    return f"size {old} to {new}"


def equal_sizes(specimen: Specimen) -> str:
    """Then any permutation of the dimensions is valid, and a pass that confuses two is not caught by the verifier."""
    sizes, new = [size for size in _sizes(specimen) if size > 1], specimen.pick((2, 3, 4))
    specimen.other(sizes, new)
    _resize(specimen, dict.fromkeys(sizes, new))
    return f"all sizes to {new}"


def dynamic_size(specimen: Specimen) -> str:
    old = specimen.pick(_sizes(specimen))
    _reshape(specimen, {old: None}, {})
    return f"size {old} to dynamic"


def static_sizes(specimen: Specimen) -> str:
    """Unless operands give some of them."""
    lists = (each for op in specimen.payload for name, each in op.attributes.items() if _holds_sizes(name))
    if any(isinstance(each, DenseArray) and DYNAMIC in each.values for each in lists):
        raise NoSiteError
    specimen.pick(v for v in _values(specimen) if isinstance(v.type, ShapedType) and None in (v.type.shape or ()))
    _reshape(specimen, {None: (new := specimen.pick((1, 2, 3, 4, 7)))}, {})
    return f"dynamic sizes to {new}"


def small_sizes(specimen: Specimen) -> str:
    """Halving keeps most sizes multiples of their tiles."""
    sizes = {size: _halved(size) for size in _sizes(specimen) if size > _LARGEST}
    specimen.pick(sizes)
    _resize(specimen, sizes)
    return f"sizes to at most {_LARGEST}"


def _halved(size: int) -> int:
    return size if size <= _LARGEST else _halved(-(-size // 2))


def other_element(specimen: Specimen) -> str:
    """Floats may become integers, which every pass must get exactly right."""
    found = {element_of(value.type): None for value in _values(specimen)}
    old = specimen.pick(
        element for element in found if element in (*_INTEGERS, *_FLOATS) and element not in (I1, INDEX)
    )
    is_float = isinstance(old, FloatType)
    options: list[Type] = [*_FLOATS, *_INTEGERS[:5]] if is_float else [*_INTEGERS]
    # The body that a name stands for has other operations for i1, and for unsigned numbers.
    if named := list(filter(has_fixed_body, specimen.payload)):
        is_unsigned = is_float and any("unsigned" in op.name for op in named)
        options = [each for each in options if each != I1 and not (is_unsigned and each in _INTEGERS)]
    new = specimen.other(options, old)
    if is_float and not isinstance(new, FloatType):
        for op in specimen.payload:
            if any(element_of(value.type) == old for value in op.operands):
                as_integer(op)
    _Rewrite(lambda type_: new if type_ == old else type_).apply(specimen)
    return f"{old} to {new}"


def other_layout(specimen: Specimen) -> str:
    """The elements of an argument need not be adjacent."""
    types = (value.type for value in specimen.function.body.arguments)
    old = specimen.pick(type_ for type_ in types if isinstance(type_, MemRefType) and type_.shape and not type_.layout)
    strides: list[int | None] = [specimen.pick((1, 1, 2, None))]
    for size in reversed((old.shape or ())[1:]):
        strides.insert(0, size and strides[0] and size * strides[0] + specimen.pick((0, 1, 3)))
    new = replace(old, layout=Strided(tuple(strides), specimen.pick((0, 2, None))))
    _Rewrite(lambda type_: new if type_ == old else type_).apply(specimen)
    return f"{old} to {new}"
