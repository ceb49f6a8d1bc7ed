"""Loads and stores, which move a vector along the last dimensions of a memref."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tosaref.dialects.common.indexing import Access, Aligned, checked, expect_alignment
from tosaref.dialects.common.shaped import expect_operands, expect_same_element
from tosaref.dialects.memref.layouts import layout_of
from tosaref.dialects.vector import DIALECT, syntax
from tosaref.dialects.vector.rules import Sizes, expect_base, expect_mask, expect_type, sizes_of, vector
from tosaref.dialects.vector.shapes import poison
from tosaref.dialects.vector.windows import Window, starts_of
from tosaref.ir import (
    MOVES,
    Array,
    MemRefType,
    Operation,
    UnsupportedError,
    Value,
    VectorType,
    element_of,
    shape_of,
)
from tosaref.runtime import Kernel, Machine, MemRef, Shadowed, expect, rearranged
from tosaref.runtime.disputes import Dispute


def _verify_access(op: Operation, base: Value, indices: list[Value], moved: Value) -> None:
    expect_alignment(op)
    expect(isinstance(base.type, MemRefType), f"the base must be a memref, not {base.type}")
    rank, shape = expect_base(base, indices), vector(moved, "what is moved")
    if isinstance(element := element_of(base.type), VectorType):
        expect_type(moved, element, "what is moved")
        return
    expect_same_element(base.type, moved.type)
    if any(size != 1 for size in shape[: max(len(shape) - rank, 0)]):
        raise UnsupportedError(f"{moved.type} has more dimensions than {base.type}, whose meaning is not defined")


def _trailing(base: Value, moved: Value, lenient: bool = False) -> tuple[Window, Sizes]:
    """The window along the last dimensions of the base, and the shape of the vector."""
    rank, shape = len(shape_of(base.type) or ()), sizes_of(moved)
    lengths = dict(zip(reversed(range(rank)), reversed(shape)))
    return Window(rank, lengths, lengths if lenient else ()), shape


def _placed(
    op: Operation, machine: Machine, window: Window, base: MemRef, indices: Sequence[Any]
) -> tuple[MemRef, list[int]]:
    """The base and the starts of an access. MLIR folds `collapse_shape` and gathers into accesses that run past their
    row, so as lowered, a row goes on through those that follow it without a gap."""
    starts, shape = starts_of(machine, indices), base.shape
    if len(shape) < 2 or (ends := window.ends(starts))[-1] <= shape[-1] or base.strides[-1] != 1:
        return base, starts
    room = block = shape[-1]
    for size, stride, end in zip(shape[-2::-1], base.strides[-2::-1], ends[-2::-1]):
        if size > 1 and stride != block:
            break
        room, block = room + max(size - end, 0) * block, block * size
    if room > shape[-1]:
        machine.disputes.meet(Dispute.PAST_ROW, op)
        if machine.disputes.as_lowered:
            base = base.viewed(base.offset, (*shape[:-1], room), base.strides)
    return base, starts


def _reshaped(value: Any, shape: Sizes) -> Any:
    return value if value.shape == shape else rearranged(lambda x: x.reshape(shape), value)


def _expect_unit_stride(base: Value, moved: Value) -> None:
    layout = layout_of(base.type)
    unit = layout is not None and layout.strides[-1:] in ((), (1,))
    expect(unit or set(sizes_of(moved)) <= {1}, f"the last dimension of {base.type} must have a stride of 1")


def _verify_load(op: Operation, machine: Machine) -> None:
    expect_operands(op, 1, 1)
    _verify_access(op, op.operands[0], op.operands[1:], op.results[0])
    _expect_unit_stride(op.operands[0], op.results[0])


@DIALECT.operation(
    "vector.load", effect=MOVES, verify=_verify_load, syntax=syntax.LOAD, attributes=Access, vector_elements=True
)
def _load(op: Operation, machine: Machine) -> Kernel:
    """Its documentation permits lanes past the end of the base, and says nothing of their values."""
    if isinstance(element_of(op.operands[0].type), VectorType):
        return lambda base, *indices: base.read(checked(indices, base.shape, machine))
    window, shape = _trailing(op.operands[0], op.results[0], lenient=True)
    beyond = poison(machine, op, "poison (a lane out of bounds)", ())

    def load(base: Any, *indices: Any) -> Any:
        base, starts = _placed(op, machine, window, base, indices)
        if not window.fits(base.shape, starts):
            window.expect_reachable(base.shape, starts)
            machine.disputes.meet(Dispute.LOADS_BEYOND, op)
        return _reshaped(window.read(base, starts, None, beyond), shape)

    return load


def _verify_store(op: Operation, machine: Machine) -> None:
    expect_operands(op, 2, 0)
    _verify_access(op, op.operands[1], op.operands[2:], op.operands[0])
    _expect_unit_stride(op.operands[1], op.operands[0])


@DIALECT.operation(
    "vector.store", effect=MOVES, verify=_verify_store, syntax=syntax.STORE, attributes=Access, vector_elements=True
)
def _store(op: Operation, machine: Machine) -> Kernel:
    if isinstance(element_of(op.operands[1].type), VectorType):
        return lambda value, base, *indices: base.write(value, checked(indices, base.shape, machine))
    window, _ = _trailing(op.operands[1], op.operands[0])
    return lambda value, base, *at: window.write(
        *_placed(op, machine, window, base, at), None, _reshaped(value, window.shape)
    )


def _verify_masked_access(op: Operation, machine: Machine, results: int, packed: bool) -> None:
    expect_operands(op, 3, results)
    base, *indices, mask, moved = op.operands
    _verify_access(op, base, indices, moved)
    expect_mask(mask, sizes_of(moved))
    for result in op.results:
        expect_type(result, moved.type, "the result")
    if packed and len(sizes_of(moved)) != 1:
        raise UnsupportedError(f"only vectors of rank 1 are packed, not {moved.type}")


def _unpacked(mask: Array, packed: Array, others: Array) -> Array:
    return np.where(mask, packed[np.maximum(np.cumsum(mask) - 1, 0)], others)


def _packed(mask: Array) -> Array:
    return np.arange(mask.size) < np.count_nonzero(mask)


def _is_idle(mask: Array, indices: Sequence[Any]) -> bool:
    """An address that is poison is no fault while no lane uses it."""
    return any(type(index) is Shadowed for index in indices) and not mask.any()


def _masked_load(op: Operation, machine: Machine, packed: bool) -> Kernel:
    """`expandload` reads consecutive elements, one for each lane that is on."""
    window, shape = _trailing(op.operands[0], op.results[0])

    def load(base: Any, *rest: Any) -> Any:
        mask, passthru = machine.defined(rest[-2], "the mask"), rest[-1]
        if _is_idle(mask, rest[:-2]):
            return passthru
        on = (_packed(mask) if packed else mask).reshape(window.shape)
        lanes = window.read(*_placed(op, machine, window, base, rest[:-2]), on, _reshaped(passthru, window.shape))
        lanes = _reshaped(lanes, shape)
        return rearranged(lambda x, y: _unpacked(mask, x, y), lanes, passthru) if packed else lanes

    return load


def _masked_store(op: Operation, machine: Machine, packed: bool) -> Kernel:
    """`compressstore` writes the lanes that are on to consecutive elements."""
    window, _ = _trailing(op.operands[0], op.operands[-1])

    def store(base: Any, *rest: Any) -> None:
        mask, value = machine.defined(rest[-2], "the mask"), rest[-1]
        if _is_idle(mask, rest[:-2]):
            return
        if packed:
            order = np.argsort(~mask, kind="stable")
            mask, value = _packed(mask), rearranged(lambda x: x[order], value)
        base, starts = _placed(op, machine, window, base, rest[:-2])
        window.write(base, starts, mask.reshape(window.shape), _reshaped(value, window.shape))

    return store


for _name, _prepare, _results, _is_packed in (
    ("vector.maskedload", _masked_load, 1, False),
    ("vector.expandload", _masked_load, 1, True),
    ("vector.maskedstore", _masked_store, 0, False),
    ("vector.compressstore", _masked_store, 0, True),
):
    _verify = partial(_verify_masked_access, results=_results, packed=_is_packed)
    DIALECT.operation(_name, effect=MOVES, verify=_verify, syntax=syntax.MASKED_ACCESS, attributes=Aligned)(
        partial(_prepare, packed=_is_packed)
    )
