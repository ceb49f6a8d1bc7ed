"""Atomic updates of one element. They take part in no race."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tosaref.dialects.common.atomic_kinds import KINDS, is_old, numbered, operation_of
from tosaref.dialects.common.control import expect_region
from tosaref.dialects.common.indexing import checked, expect_access
from tosaref.dialects.common.shaped import expect_operands, own_type
from tosaref.dialects.memref import DIALECT, syntax
from tosaref.ir import CONTROLS, Attributes, Evidence, FloatType, IntegerType, Operation, Upgrade
from tosaref.runtime import Kernel, Machine, MemRef, expect


class Atomic(Attributes):
    kind: int


def _update(memref: MemRef, indices: Sequence[Any], change: Callable[[Any], Any], machine: Machine) -> Any:
    """Gives the element as it was."""
    index, allocation = checked(indices, memref.shape, machine), memref.allocation
    loops, allocation.loops = allocation.loops, {}
    try:
        old = memref.read(index)
        memref.write(change(old), index)
    finally:
        allocation.loops = loops
    return old


def _has_old_kind(op: Operation) -> int | None:
    # An 'assign' suits every type, so its number says nothing.
    kind = op.get("kind", None)
    return 21 if op.results and kind != KINDS.index("assign") and is_old(kind, op.results[0].type) else None


def _number_kind(op: Operation, release: int) -> None:
    if "kind" in op.attributes:
        op.attributes["kind"] = numbered(op.get("kind"), release)


def _verify(op: Operation, machine: Machine) -> None:
    expect_operands(op, 2, 1)
    kind, type_ = KINDS[Atomic.of(op).kind], op.results[0].type
    expect_access(own_type(op, op.operands[1]), op.operands[2:], type_)
    expect(op.operands[0].type == type_, f"its value has type {op.operands[0].type}, not {type_}")
    wanted = FloatType if kind.endswith("f") else IntegerType
    expect(kind == "assign" or isinstance(type_, wanted), f"cannot update {type_} with '{kind}'")


@DIALECT.operation(
    "memref.atomic_rmw",
    effect=CONTROLS,
    verify=_verify,
    attributes=Atomic,
    syntax=syntax.ATOMIC,
    history=[Evidence(_has_old_kind), Upgrade(_number_kind)],
)
def _atomic(op: Operation, machine: Machine) -> Kernel:
    kind, type_ = Atomic.of(op).kind, op.results[0].type
    if KINDS[kind] == "assign":
        return lambda value, memref, *indices: _update(memref, indices, lambda old: value, machine)
    combine = machine.borrow(op, operation_of(kind), [type_, type_], type_)
    return lambda value, memref, *indices: _update(memref, indices, lambda old: combine(old, value), machine)


DIALECT.terminator("memref.atomic_yield", syntax=syntax.RETURN)


def _verify_generic(op: Operation, machine: Machine) -> None:
    expect_operands(op, 1, 1, 1)
    type_ = op.results[0].type
    expect_access(own_type(op, op.operands[0]), op.operands[1:], type_)
    expect_region(op.regions[0], [type_], "memref.atomic_yield", [type_], "its body")


@DIALECT.operation("memref.generic_atomic_rmw", effect=CONTROLS, verify=_verify_generic, syntax=syntax.GENERIC_ATOMIC)
def _generic(op: Operation, machine: Machine) -> Kernel:
    body = machine.region(op.regions[0])
    return lambda memref, *indices: _update(memref, indices, lambda old: body(old)[0], machine)
