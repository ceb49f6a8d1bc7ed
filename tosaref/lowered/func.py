"""The func dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tosaref.ir import FunctionType, IllegalError, Operation, Type, Value
from tosaref.lowered.registry import HANDLERS, operation, terminator
from tosaref.runtime import Handler, Kernel, Machine, Role, expect, expect_counts

terminator("func.return")


def _expect_types(values: Sequence[Value], types: Sequence[Type], verb: str, owner: str) -> None:
    expect(len(values) == len(types), f"{verb} {len(values)} values, but {owner} has {len(types)}")
    for position, (value, type_) in enumerate(zip(values, types)):
        if value.type != type_:
            raise IllegalError(f"{verb} {value.type} at position {position}, but {owner} has {type_}")


def _signature(function: Operation) -> FunctionType:
    signature = function.get("function_type")
    if not isinstance(signature, FunctionType):
        raise IllegalError("function_type must be a function type").at(function)
    return signature


def _verify_function(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 0, 1)
    signature, owner = _signature(op), f"the signature of @{op.get('sym_name')}"
    if op.regions[0]:
        _expect_types(op.body.arguments, signature.inputs, "its body takes", owner)
    for block in op.regions[0]:
        last = block.operations[-1] if block.operations else None
        if last is None or (last.name != "func.return" and machine.handlers[last.name].role is not Role.BRANCH):
            raise IllegalError("each block of a function must end in a return or a branch")
        if last.name == "func.return":
            try:
                _expect_types(last.operands, signature.results, "returns", owner)
            except IllegalError as error:
                raise error.at(last) from None


HANDLERS["func.func"] = Handler(_verify_function)


def _verify_call(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    name = op.get("callee")
    callee = machine.symbols.get(name) if isinstance(name, str) else None
    if callee is None or callee.name != "func.func":
        raise IllegalError(f"calls @{name}, which is not a function of this module")
    _expect_types(op.operands, _signature(callee).inputs, "passes", f"the signature of @{name}")
    _expect_types(op.results, _signature(callee).results, "receives", f"the signature of @{name}")


@operation("func.call", verify=_verify_call)
def _call(op: Operation, machine: Machine) -> Kernel:
    callee = machine.symbols[op.get("callee")]

    def call(*arguments: Any) -> Any:
        machine.budget.spend(1)
        results = machine.call(callee, arguments)
        return results[0] if len(op.results) == 1 else results

    return call
