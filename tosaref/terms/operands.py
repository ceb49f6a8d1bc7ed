"""The passage from the values of a run to terms, for the rules of lowered operations."""

from __future__ import annotations

from typing import Any

from tosaref.ir import FloatType, IndexType, IntegerType, Type, storage_of
from tosaref.runtime import Machine, Shadowed
from tosaref.runtime.shadows import PARTLY_UNINITIALISED, UNDEFINED, UNINITIALISED
from tosaref.terms import NotModelledError, Terms

_FLOATS = ("f16", "bf16", "f32", "f64")


def modelled(type_: Type) -> Type:
    """The type in which the elements are held."""
    element = storage_of(type_)
    narrow = isinstance(element, IndexType) or (isinstance(element, IntegerType) and element.width <= 64)
    if not (narrow or (isinstance(element, FloatType) and str(element) in _FLOATS)):
        raise NotModelledError(f"the prover has no rules for {element}")
    return element


def lifted(machine: Machine, value: Any, type_: Type) -> Terms:
    """Uninitialised data is refused. A mask can clear it, so to take it for poison would excuse too much."""
    undefined = type(value) is Shadowed and UNDEFINED.holds(value.shadow).any()
    if undefined and any(machine.causes.are(value.shadow, x).any() for x in (UNINITIALISED, PARTLY_UNINITIALISED)):
        raise NotModelledError(f"{UNINITIALISED} meets values that depend on the inputs")
    return machine.algebra.lift(value, modelled(type_))


def demanded(machine: Machine, value: Any, type_: Type) -> Terms:
    """The terms of an index or a condition, for which poison is undefined behaviour."""
    terms = lifted(machine, value, type_)
    machine.algebra.undefined(terms.is_poison())
    return terms.defined()
