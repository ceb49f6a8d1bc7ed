"""The variables and globals that outlive a call."""

from __future__ import annotations

from typing import Any

from tosaref.ir import Dense, Operation, Type, element_of, shape_of
from tosaref.runtime import Machine, MemRef


def keeps_state(machine: Machine) -> bool:
    """Whether the last run used a variable or global that can change."""
    held = (value for key, value in machine.state.items() if type(key) is Operation and "sym_name" in key.attributes)
    return any(type(value) is not MemRef or not value.allocation.constant for value in held)


def public_globals(old: Machine, new: Machine) -> list[str]:
    """The names of those that either run used and that both modules offer in one form. TOSA's variables are private."""
    used = {key for machine in (old, new) for key in machine.state if type(key) is Operation}
    names = sorted({op.get("sym_name") for op in used if "sym_name" in op.attributes})
    forms = {name: [_public_form(machine.symbols.get(name)) for machine in (old, new)] for name in names}
    return [name for name, (was, now) in forms.items() if was and was == now]


def _public_form(op: Operation | None) -> object:
    if op is None or op.dialect == "tosa" or op.get("sym_visibility", "public") != "public":
        return None
    type_ = op.attributes.get("type")
    return (element_of(type_), shape_of(type_)) if isinstance(type_, Type) else None


def contents(machine: Machine, definition: Operation) -> Any:
    """What a global holds after the last run. None if it is untouched and has no elements of its own."""
    initial = (value.array for value in definition.attributes.values() if isinstance(value, Dense))
    return machine.state[definition] if definition in machine.state else next(initial, None)
