"""The func dialect."""

from __future__ import annotations

from typing import Any

from tosaref.dialects.common.control import as_results, expect_types
from tosaref.dialects.func import DIALECT, history, syntax
from tosaref.dialects.func.library import LIBRARY
from tosaref.dialects.func.outside import outside_call
from tosaref.ir import (
    CONTROLS,
    Attributes,
    Former,
    FunctionType,
    IllegalError,
    Operation,
    OpSpec,
    Symbol,
    Upgrade,
)
from tosaref.runtime import Kernel, Machine, Role, expect, expect_counts
from tosaref.runtime.budget import steps_of

STEPS_PER_CALL = 6

DIALECT.terminator("func.return", syntax=syntax.RETURN, history=[Former("std.return", 14)])


class Tagged(Attributes):
    """Front ends hang attributes of their own on functions, calls and globals, often with no dialect's prefix."""

    @classmethod
    def expect_known(cls, op: Operation) -> None:
        pass


class Named(Tagged):
    sym_name: str
    sym_visibility: str = "public"

    def expect_visibility(self) -> None:
        expect(self.sym_visibility in syntax.VISIBILITIES, f"'{self.sym_visibility}' is not a visibility")


class Function(Named):
    function_type: FunctionType
    arg_attrs: tuple[dict, ...] | None = None  # type: ignore[type-arg]
    res_attrs: tuple[dict, ...] | None = None  # type: ignore[type-arg]
    without_effect = ("no_inline",)


class Call(Tagged):
    callee: Symbol
    without_effect = ("arg_attrs", "res_attrs", "no_inline")


def _signature(function: Operation) -> FunctionType:
    try:
        return Function.of(function).function_type
    except IllegalError as error:
        raise error.at(function) from None


def _verify_function(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 0, 1)
    function = Function.of(op)
    signature, name = function.function_type, function.sym_name
    function.expect_visibility()
    for tags, types in ((function.arg_attrs, signature.inputs), (function.res_attrs, signature.results)):
        expect(tags is None or len(tags) == len(types), "needs one dictionary of attributes for each value")
        for key in (key for entry in tags or () for key in entry):
            expect("." in key, f"the attribute '{key}' of an argument or result needs a dialect's prefix")
    if op.regions[0]:
        expect_types(op.body.arguments, signature.inputs, f"the arguments of the body of @{name}")
    for block in op.regions[0]:
        last = block.operations[-1] if block.operations else None
        if last is None or (last.name != "func.return" and machine.registry[last.name].role is not Role.BRANCH):
            raise IllegalError("each block of a function must end in a return or a branch")
        if last.name == "func.return":
            try:
                expect_counts(last, None, 0)
                expect_types(last.operands, signature.results, f"the values that @{name} returns")
            except IllegalError as error:
                raise error.at(last) from None


DIALECT.add(
    OpSpec(
        name="func.func",
        effect=CONTROLS,
        verify=_verify_function,
        attributes=Function,
        syntax=syntax.FUNCTION,
        vector_elements=True,
        history=[
            Former("func", 13),
            Former("builtin.func", 14),
            Upgrade(history.signature),
        ],
    )
)


def _verify_call(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    name = Call.of(op).callee.name
    callee = machine.symbols.get(name)
    if callee is None or callee.name != "func.func":
        raise IllegalError(f"calls @{name}, which is not a function of this module")
    expect_types(op.operands, _signature(callee).inputs, f"the values passed to @{name}")
    expect_types(op.results, _signature(callee).results, f"the values received from @{name}")


@DIALECT.operation(
    "func.call",
    verify=_verify_call,
    effect=CONTROLS,
    syntax=syntax.CALL,
    attributes=Call,
    history=[Former("std.call", 14)],
)
def _call(op: Operation, machine: Machine) -> Kernel:
    callee = machine.symbols[Call.of(op).callee.name]
    if not callee.regions[0] and (known := LIBRARY.get(Call.of(op).callee.name)):
        return as_results(op, known(op, machine))
    if not callee.regions[0]:
        return outside_call(op, machine, f"@{Call.of(op).callee.name}")
    cost = STEPS_PER_CALL + sum(map(steps_of, callee.regions[0][:1]))

    def call(*arguments: Any) -> Any:
        # Only a call that is made again is part of a loop or a recursion.
        machine.budget.spend(cost if op in machine.state else 1)
        machine.state[op] = None
        return machine.call(callee, arguments)

    return as_results(op, call)
