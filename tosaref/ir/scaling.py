"""Scalable vectors. A module is given fixed sizes for one value of vscale, so that no kernel meets a scalable type."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from tosaref.ir.attributes import Attribute, Dense
from tosaref.ir.errors import IllegalError
from tosaref.ir.operations import Operation
from tosaref.ir.spec import Scaling
from tosaref.ir.types import FunctionType, ShapedType, Type, VectorType, has_values

MOST_VSCALE = 1024
"""RISC-V's longest vectors have 65,536 bits, and LLVM counts them in blocks of 64."""
_TRIED = (1, 2, 4, 16)
"""Arm's SVE has vectors of 128 to 2,048 bits, which is a vscale of 1 to 16."""
_RANGE_KEYS = ("vscale_range", "llvm.vscale_range")


def is_scalable(type_: Attribute) -> bool:
    if isinstance(type_, VectorType):
        return bool(type_.scalable)
    if isinstance(type_, FunctionType):
        return any(map(is_scalable, (*type_.inputs, *type_.results)))
    return isinstance(type_, ShapedType) and is_scalable(type_.element)


def scaled(sizes: Iterable[int], type_: Type, vscale: int) -> tuple[int, ...]:
    """Sizes along the leading dimensions of a type, with those along its scalable ones multiplied."""
    axes = type_.scalable if isinstance(type_, VectorType) else ()
    return tuple(size * vscale if axis in axes else size for axis, size in enumerate(sizes))


def _fixed(type_: Type, vscale: int) -> Type:
    if isinstance(type_, VectorType):
        return VectorType(scaled((size or 0 for size in type_.shape or ()), type_, vscale), type_.element)
    if isinstance(type_, FunctionType):
        return FunctionType(*(tuple(_fixed(t, vscale) for t in side) for side in (type_.inputs, type_.results)))
    return replace(type_, element=_fixed(type_.element, vscale)) if isinstance(type_, ShapedType) else type_


def _fixed_constant(dense: Dense, vscale: int) -> Dense:
    if not has_values(dense.type):
        return Dense(_fixed(dense.type, vscale), dense.decode)
    elements = dense.decode().reshape(-1)
    if not elements.size or elements.tobytes() != elements[:1].tobytes() * elements.size:
        raise IllegalError(f"a constant of type {dense.type} must be a splat")
    return Dense.of(elements[0], _fixed(dense.type, vscale))


def specialise(module: Operation, vscale: int) -> set[Operation]:
    """Fix the sizes in a canonical module, in place. Gives the operations that depend on vscale."""
    values, dependent = [], set()
    for op in module.walk():
        defined = op.results
        if op.regions:
            defined = [*defined, *(v for region in op.regions for block in region for v in block.arguments)]
        scalable = [value for value in defined if is_scalable(value.type)]
        values += scalable
        try:
            if _specialised(op, vscale) or scalable:
                dependent.add(op)
        except IllegalError as error:
            op.fault = op.fault or error.message
    for value in values:
        value.type = _fixed(value.type, vscale)
    return dependent


def _specialised(op: Operation, vscale: int) -> bool:
    """Rewrite the attributes, while the values still have their types as written."""
    history = op.spec.history if op.spec else ()
    depends = bool(history) and any(entry.rewrite(op, vscale) for entry in history if isinstance(entry, Scaling))
    for name, attribute in op.attributes.items():
        constant = isinstance(attribute, Dense)
        if is_scalable(attribute.type if constant else attribute):
            op.attributes[name] = _fixed_constant(attribute, vscale) if constant else _fixed(attribute, vscale)
            depends = True
    return depends


def vscales(operations: Iterable[Operation]) -> list[int]:
    """The values to try, in rising order, within each `vscale_range`. As in LLVM, a maximum of 0 is no maximum."""
    stated = [str(op.attributes[key]) for op in operations for key in _RANGE_KEYS if key in op.attributes]
    lows, highs = (
        [int(n) for text in stated for n in re.findall(rf"{end}Range\s*=\s*(\d{{1,9}})", text) if int(n)]
        for end in ("min", "max")
    )
    low = max(lows, default=1)
    high = max(low, min(highs, default=_TRIED[-1]))
    return sorted({min(max(vscale, low), high) for vscale in _TRIED})
