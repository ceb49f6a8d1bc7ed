"""The lists of integers that shape a TOSA operator's result: attributes in some releases, operands in others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from tosaref.ir import Attribute, Block, Dense, DenseArray, Number, Operation, dtype_of, static_shape
from tosaref.workflows.reduce.drafts import is_constant, parameters_of, value_key

SIMPLEST = {
    **dict.fromkeys(("pad", "out_pad", "padding", "offset", "border", "start"), 0),
    **dict.fromkeys(("stride", "dilation", "kernel", "scale", "size", "multiples", "output_size"), 1),
}


def integers(attribute: Attribute) -> list[int] | None:
    match attribute:
        case DenseArray(values) if all(type(value) is int for value in values):
            return list(values)
        case tuple() if all(isinstance(item, Number) and type(item.value) is int for item in attribute):
            return [item.value for item in attribute]
        case Dense() if dtype_of(attribute.type).kind == "i":
            return list(attribute.array.ravel().tolist())
    return None


def holding(attribute: Attribute, values: Sequence[int]) -> Attribute:
    """An attribute of the same form with other `integers`."""
    if isinstance(attribute, Dense):
        return Dense.of(np.array(values, attribute.array.dtype).reshape(attribute.array.shape), attribute.type)
    if isinstance(attribute, DenseArray):
        return replace(attribute, values=tuple(values))
    return tuple(replace(item, value=value) for item, value in zip(attribute, values))


def _constant(op: Operation, name: str) -> tuple[int, Operation] | None:
    position = parameters_of(op, shapes=True).get(name)
    if position is not None and (owner := op.operands[position].owner) and is_constant(owner):
        return position, owner
    return None


def read(op: Operation, name: str) -> list[int]:
    """Empty if the operator has no such parameter, or computes it."""
    found = _constant(op, name)
    return integers(found[1].attributes.get(value_key(found[1])) if found else op.attributes.get(name)) or []


def write(block: Block, op: Operation, name: str, values: Sequence[int]) -> None:
    if not (found := _constant(op, name)):
        op.attributes[name] = holding(op.attributes[name], values)
        return
    # Other operators may share the constant.
    constant, key = found[1].clone(), value_key(found[1])
    constant.attributes[key] = holding(constant.attributes[key], values)
    block.operations.insert(block.operations.index(op), constant)
    op.operands[found[0]] = constant.results[0]


def fit(block: Block, op: Operation) -> None:
    """Bring the parameters that spell out sizes in line with a smaller first operand."""
    shape = static_shape(op.operands[0].type) if op.operands else None
    if shape is None:
        return
    if (sizes := read(op, "size")) and (starts := read(op, "start")):
        sizes = [min(size, whole) for size, whole in zip(sizes, shape)]
        write(block, op, "size", sizes)
        write(block, op, "start", [min(start, whole - size) for start, size, whole in zip(starts, sizes, shape)])
    if sizes := read(op, "new_shape"):
        left, fitted = prod(shape), list[int]()
        for size in reversed(sizes[1:]):
            fitted.insert(0, next(n for n in range(min(size, left) if size > 0 else left, 0, -1) if left % n == 0))
            left //= fitted[0]
        write(block, op, "new_shape", [left, *fitted])
    if sizes := read(op, "out_shape"):
        write(block, op, "out_shape", [-1] * len(sizes))
