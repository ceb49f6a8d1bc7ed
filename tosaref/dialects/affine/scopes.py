"""Which values may be the dimensions and symbols of an affine loop, condition or access.

MLIR's releases differ on what a symbol may be computed with, so only what none of them allows is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tosaref.ir import IllegalError, Operation, Value
from tosaref.ir.sinks import SINK
from tosaref.runtime import Machine


def expect_affine(dimensions: Sequence[Value], symbols: Sequence[Value], machine: Machine) -> None:
    for value in dimensions:
        for source in _sources(value, machine, lambda op: op.dialect == "affine"):
            if source.owner or not _is_induction(source, machine.symbols.homes[source]):
                _expect_invariant(source, machine, f"{value.name} cannot be an affine dimension")
    for value in symbols:
        _expect_invariant(value, machine, f"{value.name} cannot be an affine symbol")


def _is_induction(argument: Value, home: Operation) -> bool:
    """MLIR takes any argument of an affine loop's body for one."""
    return home.dialect == "affine" and argument.owner is None


def _expect_invariant(value: Value, machine: Machine, fault: str) -> None:
    for source in _sources(value, machine, lambda op: not op.name.endswith(".dim")):
        # An operation that tosaref does not know may be an affine scope, in which all that is around it is a symbol.
        if source.owner is None and not any(map(_may_be_scope, machine.symbols.homes[source].walk())):
            raise IllegalError(f"{fault}: it varies with {source.name}")


def _may_be_scope(op: Operation) -> bool:
    return bool(op.regions) and (not op.spec or op.name == SINK)


def _sources(value: Value, machine: Machine, through: Callable[[Operation], bool]) -> Iterator[Value]:
    """What `value` is computed from by operations that pass `through`, but for values at the top of the function."""
    pending, seen = [value], {value}
    for each in pending:
        home = machine.symbols.homes.get(each)
        if home is None or home.name == "func.func":
            continue
        if each.owner and through(each.owner):
            pending += [operand for operand in each.owner.operands if operand not in seen]
            seen.update(each.owner.operands)
        else:
            yield each
