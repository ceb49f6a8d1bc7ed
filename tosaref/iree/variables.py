"""The globals of the util dialect, and the initializers that fill them when a module is loaded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tosaref.iree import DIALECT
from tosaref.plugin import (
    CONTROLS,
    MOVES,
    Dense,
    FunctionType,
    IllegalError,
    Kernel,
    Machine,
    Number,
    Operation,
    OpSpec,
    Parser,
    Symbol,
    Syntax,
    Tagged,
    TensorType,
    Type,
    Unit,
    UnsupportedError,
    Value,
    expect,
    expect_counts,
    has_values,
    read_visibility,
)

_GLOBAL, _INITIALIZER = "util.global", "util.initializer"


class Global(Tagged):
    sym_name: str
    type: Any = None
    is_mutable: bool = False
    initial_value: Any = None


class Access(Tagged):
    global_: Symbol


def _read_global(p: Parser, op: Operation) -> Sequence[Type]:
    read_visibility(p, op)
    if p.accept("mutable"):
        op.attributes["is_mutable"] = Unit()
    op.attributes["sym_name"] = p.symbol()
    if p.peek("<"):
        p.bracketed()  # Only the inlining policy is printed here, and it changes no value.
    p.attribute_dict(op.attributes)
    if p.accept(":"):
        op.attributes["type"] = p.type()
    if p.accept("="):
        op.attributes["initial_value"] = value = p.alone()
        if isinstance(value, Dense | Number):
            op.attributes.setdefault("type", value.type)
    return ()


def _verify_global(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 0)
    declared = Global.of(op)
    if not isinstance(declared.initial_value, Dense | Number | bool | None):
        raise UnsupportedError(f"the initial value of @{declared.sym_name} is not in the program")
    if isinstance(declared.type, Type) and not has_values(declared.type):
        raise UnsupportedError(f"tosaref has no globals of type {declared.type}")


DIALECT.add(OpSpec(name=_GLOBAL, effect=MOVES, verify=_verify_global, attributes=Global, syntax=Syntax(_read_global)))


def _read_initializer(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["function_type"] = FunctionType((), ())
    p.keyword_attribute_dict(op.attributes)
    op.regions = [p.region([])]
    return ()


def _verify_initializer(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 0, 1)
    expect(not op.body.arguments, "takes no arguments")


DIALECT.add(
    OpSpec(
        name=_INITIALIZER,
        effect=CONTROLS,
        verify=_verify_initializer,
        attributes=Tagged,
        syntax=Syntax(_read_initializer),
        at_load=True,
    )
)


def _read_access(p: Parser, op: Operation) -> Type:
    op.attributes["global"] = Symbol(p.symbol())
    p.attribute_dict(op.attributes)
    p.expect(":")
    return p.type()


def _read_load(p: Parser, op: Operation) -> Sequence[Type]:
    if p.accept("immutable"):
        op.attributes["is_immutable"] = Unit()
    return [_read_access(p, op)]


def _read_store(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    p.expect(",")
    p.declare(op, op.operands, [_read_access(p, op)])
    return ()


def _target(op: Operation, machine: Machine) -> Operation:
    name = Access.of(op).global_.name
    target = machine.symbols.get(name)
    if target is None or target.name != _GLOBAL:
        raise IllegalError(f"@{name} is not a {_GLOBAL}")
    return target


def _expect_type(op: Operation, machine: Machine, value: Value) -> None:
    declared = Global.of(_target(op, machine))
    if declared.type not in (None, value.type):
        error = UnsupportedError if isinstance(value.type, TensorType) else IllegalError
        raise error(f"accesses @{declared.sym_name} as {value.type}, but it has type {declared.type}")


def _key(target: Operation) -> object:
    """Only what is kept under the global itself counts as state that a later call can see changed."""
    return target if Global.of(target).is_mutable else (target,)


def _initialize(machine: Machine) -> None:
    """No function can tell that the initializers run only when the first global is used."""
    if _INITIALIZER not in machine.state:
        machine.state[_INITIALIZER] = None
        for op in machine.symbols.at_load:
            machine.call(op, ())


def _initial(target: Operation, type_: Type, machine: Machine) -> Any:
    value = Global.of(target).initial_value
    if isinstance(value, Dense):
        return value.array
    if value is None and isinstance(type_, TensorType):
        raise UnsupportedError(f"@{target.get('sym_name')} is read before it has a value")
    return machine.borrow(target, "arith.constant", (), type_, value=Number(0, type_) if value is None else value)()


def _verify_load(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    _expect_type(op, machine, op.results[0])


@DIALECT.operation("util.global.load", effect=MOVES, attributes=Access, syntax=Syntax(_read_load), verify=_verify_load)
def _load(op: Operation, machine: Machine) -> Kernel:
    target = _target(op, machine)
    key = _key(target)

    def run() -> Any:
        _initialize(machine)
        if key not in machine.state:
            machine.state[key] = _initial(target, op.results[0].type, machine)
        return machine.state[key]

    return run


def _verify_store(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 0)
    _expect_type(op, machine, op.operands[0])


@DIALECT.operation(
    "util.global.store", effect=MOVES, attributes=Access, syntax=Syntax(_read_store), verify=_verify_store
)
def _store(op: Operation, machine: Machine) -> Kernel:
    key = _key(_target(op, machine))

    def run(value: Any) -> None:
        _initialize(machine)
        machine.state[key] = value

    return run
