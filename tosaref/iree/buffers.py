"""Views of a dispatch's bindings, and the operations of `iree_codegen` that move values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tosaref.iree import DIALECT
from tosaref.iree.shapes import expect_sizes, read_sized, sized
from tosaref.plugin import (
    INDEX,
    MOVES,
    Attributes,
    Kernel,
    Lens,
    Machine,
    MemRef,
    MemRefType,
    Operation,
    Parser,
    Strided,
    Syntax,
    TensorType,
    Type,
    UnpredictableError,
    UnsupportedError,
    Upgrade,
    dtype_of,
    element_of,
    expect,
    expect_counts,
    expect_types,
    shape_of,
)

VIEW, LOAD, STORE = "iree.view_of_binding", "iree_codegen.load_from_buffer", "iree_codegen.store_to_buffer"


class View(Attributes):
    read_only: bool = False
    """From here on, a write to any part of the binding is undefined."""


def _verify_view(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    expect(len(op.operands) >= 2 and op.operands[1].type == INDEX, "needs a binding and an offset in bytes")
    binding, type_ = op.operands[0].type, op.results[0].type
    if not isinstance(type_, MemRefType) or not isinstance(type_.layout, Strided | None):
        raise UnsupportedError(f"tosaref cannot see a binding as {type_}")
    fits = dtype_of(binding) == dtype_of(type_) or dtype_of(binding).itemsize == 1
    expect(isinstance(binding, MemRefType) and fits, f"cannot see {binding} as {type_}")
    expect_sizes(op.operands[2:], type_)


@DIALECT.operation(VIEW, effect=MOVES, attributes=View, verify=_verify_view)
def _view(op: Operation, machine: Machine) -> Kernel:
    """A subspan, with its binding as an operand. As in IREE, the base of the view is the start of the binding."""
    type_, read_only = op.results[0].type, View.of(op).read_only
    assert isinstance(type_, MemRefType)
    dtype, layout = dtype_of(type_), type_.layout or Strided((None,) * len(type_.shape or ()))
    lens = None if dtype == dtype_of(op.operands[0].type) else Lens(0, dtype)

    def run(binding: MemRef, offset: Any, *sizes: Any) -> MemRef:
        shape = sized(type_, sizes, machine)
        start, odd = divmod(int(machine.defined(offset, "the offset")), dtype.itemsize)
        if odd:
            raise UnpredictableError(f"the offset of {offset} bytes is not aligned for {type_.element}")
        # IREE's lowering takes a static offset or stride from the type.
        strides: list[int] = []
        dense = 1
        for size, stated in zip(shape[::-1], layout.strides[::-1]):
            strides.insert(0, dense if stated is None else stated)
            dense = strides[0] * size
        binding.allocation.constant |= read_only
        return MemRef(binding.allocation, layout.offset or start, shape, strides, lens)

    return run


def _read_load(p: Parser, op: Operation) -> Sequence[Type]:
    _read_typed(p, op)
    p.expect("->")
    return [p.type()]


def _read_typed(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    p.attribute_dict(op.attributes)
    p.expect(":")
    return [read_sized(p, op, *op.operands[:1])[0]]


def _read_store(p: Parser, op: Operation) -> Sequence[Type]:
    _read_typed(p, op)
    p.expect("into")
    p.declare(op, op.operands[1:], [p.type()])
    return ()


def _agree(first: Sequence[int | None] | None, second: Sequence[int | None] | None) -> bool:
    if first is None or second is None or len(first) != len(second):
        return False
    return all(a is None or b is None or a == b for a, b in zip(first, second))


def _expect_alike(tensor: Type, buffer: Type) -> None:
    kinds = isinstance(tensor, TensorType) and isinstance(buffer, MemRefType)
    alike = kinds and element_of(tensor) == element_of(buffer) and _agree(shape_of(tensor), shape_of(buffer))
    expect(alike, f"needs a tensor and a memref of one shape and element type, not {tensor} and {buffer}")


def _verify_load(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    _expect_alike(op.results[0].type, op.operands[0].type)


def _verify_store(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 0)
    _expect_alike(op.operands[0].type, op.operands[1].type)


@DIALECT.operation(LOAD, effect=MOVES, syntax=Syntax(_read_load), verify=_verify_load)
def _load(op: Operation, machine: Machine) -> Kernel:
    type_ = op.results[0].type

    def run(buffer: MemRef) -> Any:
        if not _agree(buffer.shape, shape_of(type_)):
            raise UnpredictableError(f"a buffer of shape {list(buffer.shape)} is no {type_}")
        return buffer.read(...)

    return run


@DIALECT.operation(STORE, effect=MOVES, syntax=Syntax(_read_store), verify=_verify_store)
def _store(op: Operation, machine: Machine) -> Kernel:
    def run(value: Any, buffer: MemRef) -> None:
        if tuple(value.shape) != buffer.shape:
            raise UnpredictableError(f"a value of shape {list(value.shape)} does not fill {list(buffer.shape)}")
        buffer.write(value)

    return run


def _verify_barrier(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    expect_types(op.results, [op.operands[0].type], "its result")


@DIALECT.operation("iree_codegen.fusion_barrier", effect=MOVES, syntax=Syntax(_read_typed), verify=_verify_barrier)
def _barrier(op: Operation, machine: Machine) -> Kernel:
    return lambda value: value


def _read_metadata(p: Parser, op: Operation) -> Sequence[Type]:
    _read_typed(p, op)
    p.expect("->")
    types = p.types()
    p.attribute_dict(op.attributes)
    return types


def _as_upstream(op: Operation, release: int) -> None:
    """It differs from that of `memref` only in how it folds."""
    op.old_name, op.name = op.spelled, "memref.extract_strided_metadata"


DIALECT.spelled("iree_codegen.extract_strided_metadata", syntax=Syntax(_read_metadata), history=[Upgrade(_as_upstream)])
