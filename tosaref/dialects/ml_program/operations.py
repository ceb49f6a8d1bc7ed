"""The globals of the ml_program dialect. Each run starts from their initial values."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tosaref.dialects.func.operations import Named, Tagged
from tosaref.dialects.ml_program import DIALECT, syntax
from tosaref.ir import (
    MOVES,
    Dense,
    IllegalError,
    MemRefType,
    Number,
    Operation,
    OpSpec,
    Symbol,
    Type,
    UnsupportedError,
    Value,
    dtype_of,
    element_of,
    has_values,
    shape_of,
    shapes_agree,
    static_shape,
)
from tosaref.runtime import Kernel, Machine, Shadowed, expect, expect_counts


class Global(Named):
    type: Any
    is_mutable: bool = False
    value: Any = None


class Access(Tagged):
    global_: Symbol


def _verify_global(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 0)
    declared = Global.of(op)
    name, type_, value = declared.sym_name, declared.type, declared.value
    declared.expect_visibility()
    expect(isinstance(type_, Type), "'type' must be a type")
    if not has_values(type_) or isinstance(type_, MemRefType):
        raise UnsupportedError(f"tosaref has no globals of type {type_}")
    if value is None:
        expect(declared.is_mutable, f"@{name} is immutable, so it needs an initial value")
    elif isinstance(value, Dense | Number):
        fits = element_of(value.type) == element_of(type_) and shapes_agree(shape_of(value.type), shape_of(type_))
        expect(fits, f"@{name} has type {type_}, but its initial value has type {value.type}")
    elif not isinstance(value, bool):
        raise UnsupportedError(f"the initial value of @{name} is not in the program")


DIALECT.add(
    OpSpec(name="ml_program.global", effect=MOVES, verify=_verify_global, attributes=Global, syntax=syntax.GLOBAL)
)


def _global(op: Operation, machine: Machine) -> Operation:
    symbol = Access.of(op).global_
    target = machine.symbols.get(symbol.name)
    if target is None or target.name != "ml_program.global":
        raise IllegalError(f"@{symbol.name} is not an ml_program.global")
    return target


def _expect_access(op: Operation, machine: Machine, value: Value, mutable: bool | None) -> None:
    target = Global.of(_global(op, machine))
    name, type_ = target.sym_name, target.type
    expect(value.type == type_, f"accesses @{name} as {value.type}, but it has type {type_}")
    if mutable is not None:
        expect(target.is_mutable == mutable, f"@{name} must be {'mutable' if mutable else 'immutable'}")


def _verify_load(op: Operation, machine: Machine, mutable: bool | None = None) -> None:
    expect_counts(op, 0, 1)
    _expect_access(op, machine, op.results[0], mutable)


def _initial(target: Operation, machine: Machine) -> Any:
    declared = Global.of(target)
    type_, value = declared.type, declared.value
    if isinstance(value, Dense):
        return value.array
    if value is not None:
        return machine.borrow(target, "arith.constant", (), type_, value=value)()
    shape = static_shape(type_)
    if shape is None:
        raise UnsupportedError(f"@{declared.sym_name} is read before it has a value, so its shape is unknown")
    cause = machine.cause(target, "an uninitialised value")
    return Shadowed(np.zeros(shape, dtype_of(type_)), np.broadcast_to(cause, shape))


@DIALECT.operation("ml_program.global_load", effect=MOVES, verify=_verify_load, attributes=Access, syntax=syntax.LOAD)
@DIALECT.operation(
    "ml_program.global_load_const",
    effect=MOVES,
    verify=partial(_verify_load, mutable=False),
    attributes=Access,
    syntax=syntax.LOAD,
)
def _load(op: Operation, machine: Machine) -> Kernel:
    target = _global(op, machine)

    def run() -> Any:
        if target not in machine.state:
            machine.state[target] = _initial(target, machine)
        return machine.state[target]

    return run


def _verify_store(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 0)
    _expect_access(op, machine, op.operands[0], True)


@DIALECT.operation(
    "ml_program.global_store", verify=_verify_store, effect=MOVES, attributes=Access, syntax=syntax.STORE
)
def _store(op: Operation, machine: Machine) -> Kernel:
    target = _global(op, machine)

    def run(value: Any) -> None:
        machine.state[target] = value

    return run
