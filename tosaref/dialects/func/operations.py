"""The func dialect."""

from __future__ import annotations

from typing import Any

from tosaref.dialects.common.control import as_results, expect_types
from tosaref.dialects.legacy import handler, operation, terminator
from tosaref.ir import FunctionType, IllegalError, Operation
from tosaref.runtime import Kernel, Machine, Role, expect_counts
from tosaref.runtime.budget import steps_of

STEPS_PER_CALL = 6

terminator("func.return")


def _signature(function: Operation) -> FunctionType:
    signature = function.get("function_type")
    if not isinstance(signature, FunctionType):
        raise IllegalError("function_type must be a function type").at(function)
    return signature


def _verify_function(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 0, 1)
    signature, name = _signature(op), op.get("sym_name")
    if op.regions[0]:
        expect_types(op.body.arguments, signature.inputs, f"the arguments of the body of @{name}")
    for block in op.regions[0]:
        last = block.operations[-1] if block.operations else None
        if last is None or (last.name != "func.return" and machine.registry[last.name].role is not Role.BRANCH):
            raise IllegalError("each block of a function must end in a return or a branch")
        if last.name == "func.return":
            try:
                expect_types(last.operands, signature.results, f"the values that @{name} returns")
            except IllegalError as error:
                raise error.at(last) from None


handler("func.func", _verify_function)


def _verify_call(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    name = op.get("callee")
    callee = machine.symbols.get(name) if isinstance(name, str) else None
    if callee is None or callee.name != "func.func":
        raise IllegalError(f"calls @{name}, which is not a function of this module")
    expect_types(op.operands, _signature(callee).inputs, f"the values passed to @{name}")
    expect_types(op.results, _signature(callee).results, f"the values received from @{name}")


@operation("func.call", verify=_verify_call)
def _call(op: Operation, machine: Machine) -> Kernel:
    callee = machine.symbols[op.get("callee")]
    cost = STEPS_PER_CALL + sum(map(steps_of, callee.regions[0][:1]))

    def call(*arguments: Any) -> Any:
        # Only a call that is made again is part of a loop or a recursion.
        machine.budget.spend(cost if op in machine.state else 1)
        machine.state[op] = None
        return machine.call(callee, arguments)

    return as_results(op, call)
