"""The globals of the ml_program dialect. Each run starts from their initial values."""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.dialects.legacy import handler, operation
from tosaref.ir import (
    Dense,
    IllegalError,
    MemRefType,
    Number,
    Operation,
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
from tosaref.runtime import Kernel, Machine, Poisoned, expect, expect_counts


def _is_mutable(op: Operation) -> bool:
    return op.get("is_mutable", False) is True


def _verify_global(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 0)
    name, type_, value = op.get("sym_name"), op.get("type"), op.attributes.get("value")
    expect(isinstance(type_, Type), "'type' must be a type")
    if not has_values(type_) or isinstance(type_, MemRefType):
        raise UnsupportedError(f"tosaref has no globals of type {type_}")
    if value is None:
        expect(_is_mutable(op), f"@{name} is immutable, so it needs an initial value")
    elif isinstance(value, Dense | Number):
        fits = element_of(value.type) == element_of(type_) and shapes_agree(shape_of(value.type), shape_of(type_))
        expect(fits, f"@{name} has type {type_}, but its initial value has type {value.type}")
    elif not isinstance(value, bool):
        raise UnsupportedError(f"the initial value of @{name} is not in the program")


handler("ml_program.global", _verify_global)


def _global(op: Operation, machine: Machine) -> Operation:
    symbol = op.attributes.get("global")
    if not isinstance(symbol, Symbol):
        raise IllegalError("'global' must be a symbol")
    target = machine.symbols.get(symbol.name)
    if target is None or target.name != "ml_program.global":
        raise IllegalError(f"@{symbol.name} is not an ml_program.global")
    return target


def _expect_access(op: Operation, machine: Machine, value: Value, mutable: bool | None) -> None:
    target = _global(op, machine)
    name, type_ = target.get("sym_name"), target.attributes.get("type")
    expect(value.type == type_, f"accesses @{name} as {value.type}, but it has type {type_}")
    if mutable is not None:
        expect(_is_mutable(target) == mutable, f"@{name} must be {'mutable' if mutable else 'immutable'}")


def _verify_load(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    _expect_access(op, machine, op.results[0], False if op.name == "ml_program.global_load_const" else None)


def _initial(target: Operation, machine: Machine) -> Any:
    type_, value = target.get("type"), target.attributes.get("value")
    if isinstance(value, Dense):
        return value.array
    if value is not None:
        return machine.borrow(target, "arith.constant", (), type_, value=value)()
    shape = static_shape(type_)
    if shape is None:
        raise UnsupportedError(f"@{target.get('sym_name')} is read before it has a value, so its shape is unknown")
    cause = machine.cause(target, "an uninitialised value")
    return Poisoned(np.zeros(shape, dtype_of(type_)), np.broadcast_to(cause, shape))


@operation("ml_program.global_load", "ml_program.global_load_const", verify=_verify_load)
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


@operation("ml_program.global_store", verify=_verify_store)
def _store(op: Operation, machine: Machine) -> Kernel:
    target = _global(op, machine)

    def run(value: Any) -> None:
        machine.state[target] = value

    return run
