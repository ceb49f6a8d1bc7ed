"""What a program says about sizes: which arguments act as indices or bounds, and at which sizes its code changes."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from tosaref.ir import (
    IndexType,
    IntegerType,
    Number,
    Operation,
    ShapedType,
    Value,
    VectorType,
    element_of,
    shape_of,
)
from tosaref.ir.affine import AffineMap, leaves
from tosaref.ir.types import bit_width

_LARGEST_STEP = 4096
_WIDEST_WRAP = 32


def _is_index(value: Value) -> bool:
    return isinstance(element_of(value.type), IndexType)


def _is_counter(value: Value) -> bool:
    element = element_of(value.type)
    return _is_index(value) or (isinstance(element, IntegerType) and element.width > 1)


def _is_scalar(value: Value) -> bool:
    return not isinstance(value.type, ShapedType)


def _steering_operands(op: Operation) -> list[Value]:
    """The bounds of a loop, which come before what it carries, and the indices and sizes of an operation on arrays."""
    shaped = [value for value in (*op.operands, *op.results) if not _is_scalar(value)]
    if op.regions and op.regions[0] and all(map(_is_scalar, op.operands[:1])) and op.operands:
        bounds = op.operands[: len(op.operands) - len(op.results)]
        return [value for value in op.operands if _is_index(value) or (value in bounds and _is_counter(value))]
    in_memory = any(not isinstance(value.type, VectorType) for value in shaped)
    lanes = [value for value in op.operands[1:] if in_memory and isinstance(value.type, VectorType)]
    offsets = [value for value in lanes if element_of(value.type) != element_of(op.operands[0].type)]
    indices = filter(_is_index, op.operands) if shaped or op.successors else ()
    return [*indices, *filter(_is_counter, offsets)]


def _origins(value: Value, passed: dict[Value, Value]) -> list[Value]:
    if value.owner is None:
        return [passed[value]] if value in passed else []
    # An index that comes of an array of other numbers, and of another shape, is one of its sizes.
    operands = filter(_is_counter, value.owner.operands)
    return [v for v in operands if not _is_index(value) or _is_index(v) or shape_of(v.type) == shape_of(value.type)]


def steering(module: Operation, function: Operation) -> list[int]:
    """The positions of the integer arguments whose values may reach an index, a size or the bound of a loop."""
    ops = list(function.walk())
    pending = [value for op in ops for value in _steering_operands(op)]
    inner = (op for top in module.body.operations for op in top.walk() if op is not top)
    if not any(op.successors or op.regions or _steering_operands(op) for op in inner):
        return []
    passed = {
        inner: outer
        for op in ops
        if op.regions and op.regions[0] and len(op.operands) == len(op.body.arguments)
        for outer, inner in zip(op.operands, op.body.arguments)
    }
    reached = set(filter(_is_index, function.body.arguments))
    while pending:
        if (value := pending.pop()) not in reached:
            reached.add(value)
            pending += _origins(value, passed)
    return [n for n, value in enumerate(function.body.arguments) if value in reached and _is_counter(value)]


def wraps(module: Operation) -> set[int]:
    """The powers of two, up to 2^32, at which an operation wraps an integer that it narrows."""
    casts = (op for op in module.walk() if len(op.operands) == len(op.results) == 1)
    pairs = ((op.operands[0], op.results[0]) for op in casts)
    widths = ((bit_width(old.type), bit_width(new.type)) for old, new in pairs if _is_counter(old) and _is_counter(new))
    return {2**new for old, new in widths if new < old and new <= _WIDEST_WRAP}


def _steps_of(op: Operation) -> Iterator[int]:
    for attribute in op.attributes.values():
        if isinstance(attribute, Number) and isinstance(attribute.type, IndexType):
            yield int(attribute.value)
        elif isinstance(attribute, AffineMap):
            yield from (abs(leaf) for expr in attribute.results for leaf in leaves(expr) if isinstance(leaf, int))
    for value in op.results:
        sizes = [size for size in shape_of(value.type) or () if size]
        yield from sizes
        if None in (shape_of(value.type) or ()):
            yield prod(sizes)


def steps(module: Operation) -> list[int]:
    """Index constants, tile sizes, vector widths, and the products that a reshape may need a multiple of."""
    return list(dict.fromkeys(k for op in module.walk() for k in _steps_of(op) if 1 < k <= _LARGEST_STEP))
