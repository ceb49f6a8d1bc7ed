"""Variable operators. Each run starts from the initial values.

The specification has a `REQUIRE` for an access to an undeclared variable, or with another type. MLIR holds such IR to
be malformed, and no value is needed to see it, so verification reports it.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from tosaref.dialects.tosa import DIALECT, measures, syntax
from tosaref.dialects.tosa.context import error_if, evaluating, lenient
from tosaref.dialects.tosa.history import layout as history
from tosaref.dialects.tosa.legality import check_tensor
from tosaref.dialects.tosa.operator import TosaSpec
from tosaref.dialects.tosa.shapes import spelled
from tosaref.dialects.tosa.signatures import FP, INT, NO_PROFILE, VARIABLE
from tosaref.ir import (
    DYNAMIC,
    MOVES,
    Attributes,
    Dense,
    IllegalError,
    Operation,
    TensorType,
    Type,
    UnpredictableError,
    UnsupportedError,
    element_of,
    has_values,
    plain,
    shape_of,
    shapes_agree,
    static_shape,
    storage_of,
)
from tosaref.runtime import Kernel, Machine, expect_counts

TYPES = {"i8": f"{INT} and {VARIABLE}", "f16": f"{FP} and {VARIABLE}", "f32": f"{FP} and {VARIABLE}"}


class Variable(Attributes):
    sym_name: str
    type: Any
    var_shape: Any
    initial_value: Any = None
    without_effect = ("sym_visibility",)


class Access(Attributes):
    name: str


def variable_type(variable: Operation) -> TensorType:
    declared = Variable.of(variable)
    element, sizes = declared.type, declared.var_shape
    if not isinstance(element, Type) or element_of(element) != element:
        raise IllegalError("the attribute 'type' must be an element type").at(variable)
    if not has_values(element):
        raise UnsupportedError(f"tosaref has no values of type {element}").at(variable)
    if not isinstance(sizes, Dense) or sizes.array.ndim != 1 or sizes.array.dtype.kind != "i":
        raise IllegalError("the attribute 'var_shape' must be a list of sizes").at(variable)
    return TensorType(tuple(None if size in (-1, DYNAMIC) else size for size in sizes.listed()), element)


def is_initialised(op: Operation) -> bool:
    """Whether it declares a variable that has an initial value."""
    return op.name == "tosa.variable" and Variable.of(op).initial_value is not None


def _alike(found: Type, wanted: TensorType) -> bool:
    same_elements = isinstance(found, TensorType) and storage_of(found) == storage_of(wanted)
    return same_elements and shapes_agree(shape_of(found), wanted.shape)


def _variable(access: Operation, machine: Machine) -> Operation:
    """The declaration that an access names: one in the module, or else one in its own function, or in any other."""
    name = Access.of(access).name
    found = machine.symbols.get(name)
    if found and found.name == "tosa.variable":
        return found
    for function in sorted(machine.module.body.operations, key=lambda top: access not in top.walk()):
        if declarations := _declarations(function, name):
            error_if(len(declarations) > 1, f"the variable @{name} is declared {len(declarations)} times")
            return declarations[0]
    raise IllegalError(f"the variable @{name} is not declared")


def _declarations(scope: Operation, name: str) -> list[Operation]:
    return [op for op in scope.walk() if op.name == "tosa.variable" and op.get("sym_name", None) == name]


def _verify_variable(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 0)
    declared = Variable.of(op)
    name, type_, value = declared.sym_name, variable_type(op), declared.initial_value
    error_if(any(size is not None and size < 0 for size in type_.shape or ()), f"@{name} has a negative size")
    if machine.symbols.get(name) is op:
        count = len(_declarations(machine.module, name))
        error_if(count > 1, f"the variable @{name} is declared {count} times")
    if value is not None:
        error_if(not isinstance(value, Dense), f"the initial value of @{name} must be a dense constant")
        fits = _alike(value.type, type_) and static_shape(value.type) is not None
        error_if(not fits, f"@{name} has type {type_}, but its initial value has type {value.type}")
    with evaluating(machine, op, running=False):
        check_tensor(type_)
        if str(storage_of(type_)) not in TYPES:
            lenient(f"a variable of {storage_of(type_)}")


def _verify_access(op: Operation, machine: Machine, writes: bool) -> None:
    expect_counts(op, int(writes), int(not writes))
    found, wanted = (op.operands or op.results)[0].type, variable_type(_variable(op, machine))
    error_if(not _alike(found, wanted), f"accesses @{Access.of(op).name} as {found}, but it has type {wanted}")


def _require_shape(value: Any, type_: Type, name: str) -> Any:
    if not shapes_agree(tuple(value.shape), shape_of(type_)):
        raise UnpredictableError(f"REQUIRE failed: a value of @{name} must be {type_} (shape = {spelled(value.shape)})")
    return value


def _read(op: Operation, machine: Machine) -> Kernel:
    """VARIABLE_READ. A variable that was never written has no natural value to go on with."""
    variable, name = _variable(op, machine), Access.of(op).name

    def run() -> Any:
        value = machine.state[variable] if variable in machine.state else plain(Variable.of(variable).initial_value)
        if value is None:
            raise UnpredictableError(f"REQUIRE failed: @{name} must be written before it is read")
        return _require_shape(value, op.results[0].type, name)

    return run


def _write(op: Operation, machine: Machine) -> Kernel:
    """VARIABLE_WRITE."""
    variable, name = _variable(op, machine), Access.of(op).name
    type_ = variable_type(variable)

    def run(value: Any) -> None:
        machine.state[variable] = _require_shape(value, type_, name)

    return run


def _needs(op: Operation) -> set[str]:
    values = (*op.operands, *op.results)
    return {VARIABLE, TYPES.get(str(storage_of(values[0].type if values else variable_type(op))), NO_PROFILE)}


_stateful = partial(TosaSpec, effect=MOVES, types=TYPES, needs=_needs)
DIALECT.add(
    _stateful(
        name="tosa.variable",
        verify=_verify_variable,
        prepare=lambda op, machine: lambda: None,
        attributes=Variable,
        syntax=syntax.VARIABLE,
        history=history.VARIABLE,
        limits=[lambda op: measures.tensor(variable_type(op))],
    )
)
DIALECT.add(
    _stateful(
        name="tosa.variable_read",
        verify=partial(_verify_access, writes=False),
        prepare=_read,
        attributes=Access,
        syntax=syntax.VARIABLE_READ,
        history=history.VARIABLE_READ,
    )
)
DIALECT.add(
    _stateful(
        name="tosa.variable_write",
        verify=partial(_verify_access, writes=True),
        prepare=_write,
        attributes=Access,
        syntax=syntax.VARIABLE_WRITE,
        history=history.VARIABLE_WRITE,
    )
)
