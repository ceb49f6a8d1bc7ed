"""`builtin.unrealized_conversion_cast`, where the bits stay and only the way to read them changes."""

from __future__ import annotations

from typing import Any

from tosaref.dialects.arith.bits import Bits, unchanged
from tosaref.dialects.arith.on_terms import on_terms
from tosaref.dialects.builtin import DIALECT
from tosaref.dialects.builtin.syntax import CAST
from tosaref.dialects.memref.layouts import buffer_holding, conforming, layout_of, layouts_agree
from tosaref.ir import (
    OPAQUE,
    FloatType,
    Former,
    MemRefType,
    Operation,
    ShapedType,
    ShapeType,
    TensorType,
    Type,
    UnpredictableError,
    UnsupportedError,
    VectorType,
    dtype_of,
    shape_of,
    shapes_agree,
    storage_of,
)
from tosaref.runtime import Kernel, Machine, Shadowed, expect_counts, rearranged
from tosaref.terms import NotModelledError


def _container(type_: Type) -> type[Type] | None:
    return TensorType if isinstance(type_, ShapeType) else type(type_) if isinstance(type_, ShapedType) else None


def _single_lanes(source: Type, target: Type) -> bool:
    """The lowering to LLVM holds a vector of rank 0 as one of a single lane."""
    return _container(source) is _container(target) is VectorType and {shape_of(source), shape_of(target)} == {(), (1,)}


def _keeps_layout(source: Type, target: Type) -> bool:
    if not isinstance(source, MemRefType) or not isinstance(target, MemRefType) or source.layout == target.layout:
        return True
    before, after = layout_of(source), layout_of(target)
    if before is None or after is None:
        return None in (source.shape, target.shape)
    return layouts_agree(before, after, source.shape or ())


def _keeps_bits(source: Type, target: Type) -> bool:
    if _single_lanes(source, target):
        return storage_of(source) == storage_of(target)
    containers = {_container(source), _container(target)}
    if not shapes_agree(shape_of(source), shape_of(target)):
        return False
    before, after = storage_of(source), storage_of(target)
    if MemRefType in containers:
        return before == after and containers <= {MemRefType, TensorType} and _keeps_layout(source, target)
    if len(containers) > 1:
        return False
    if isinstance(before, FloatType) or isinstance(after, FloatType):
        return before == after
    return Bits.of(before).width == Bits.of(after).width


def _verify(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    sources, targets = [value.type for value in op.operands], [value.type for value in op.results]
    if len(sources) != len(targets) or not all(map(_keeps_bits, sources, targets)):
        before, after = (", ".join(map(str, types)) or "nothing" for types in (sources, targets))
        raise UnsupportedError(f"a cast from {before} to {after} has no meaning that tosaref knows")


def _reinterpretation(source: Type, target: Type, machine: Machine) -> Kernel:
    if isinstance(source, MemRefType) and isinstance(target, MemRefType):
        return lambda memref: conforming(memref, target)
    if isinstance(source, MemRefType):
        return lambda memref: conforming(memref, target).read()
    if isinstance(target, MemRefType):
        return lambda tensor: conforming(buffer_holding(tensor, target, machine), target)
    convert, shape = unchanged if dtype_of(source) == dtype_of(target) else Bits.of(target).wrap, shape_of(target)
    resized = shape != shape_of(source)
    if _single_lanes(source, target):
        return lambda value: rearranged(lambda x: x.reshape(shape), value)

    def run(value: Any) -> Any:
        if resized and not shapes_agree(value.shape, shape):
            raise UnpredictableError(f"a value of shape {list(value.shape)} is no {target}")
        return Shadowed(convert(value.data), value.shadow) if type(value) is Shadowed else convert(value)

    return run


def _on_terms(op: Operation, machine: Machine) -> Kernel:
    source, target = op.operands[0].type, op.results[0].type
    if len(op.operands) > 1 or shape_of(source) != shape_of(target) or isinstance(target, MemRefType):
        raise NotModelledError(f"the prover has no rule for a cast from {source} to {target}")
    return on_terms(lambda op, x: x)(op, machine)


@DIALECT.operation(
    "builtin.unrealized_conversion_cast",
    on_terms=_on_terms,
    effect=OPAQUE,
    verify=_verify,
    syntax=CAST,
    history=[Former("unrealized_conversion_cast", 13), Former("std.unrealized_conversion_cast", 13)],
    lanewise=True,
)
def unrealized_conversion_cast(op: Operation, machine: Machine) -> Kernel:
    casts = [_reinterpretation(source.type, target.type, machine) for source, target in zip(op.operands, op.results)]
    return casts[0] if len(casts) == 1 else lambda *values: [cast(value) for cast, value in zip(casts, values)]
