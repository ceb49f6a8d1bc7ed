"""Verification: the rules that all IR keeps, then each operation's own."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import (
    Block,
    Error,
    IllegalError,
    MemRefType,
    Operation,
    Region,
    Type,
    UnsupportedError,
    Value,
    VectorType,
    element_of,
    has_values,
)
from tosaref.runtime.handlers import Role
from tosaref.runtime.machine import Machine
from tosaref.runtime.symbols import Checked

OUT_OF_SCOPE = {"llvm": "the LLVM dialect is out of scope: compare the IR before it is converted to LLVM"}


def verify(machine: Machine, functions: Sequence[Operation]) -> list[Error]:
    """What is wrong with these functions and all that they refer to: illegal IR first, then what tosaref lacks."""
    errors: list[Error] = []
    missing: dict[str, Operation] = {}
    for top in machine.symbols.reachable(functions):
        checked = _checked(top, machine)
        errors += checked.errors
        machine.notes.update(checked.notes)
        for op in checked.unknown:
            missing.setdefault(op.spelled, op)
    if missing:
        reasons = {OUT_OF_SCOPE[op.dialect] for op in missing.values() if op.dialect in OUT_OF_SCOPE}
        message = "; ".join([f"tosaref lacks these operations: {', '.join(sorted(missing))}", *sorted(reasons)])
        errors.insert(0, UnsupportedError(message).at(next(iter(missing.values()))))
    return sorted(errors, key=lambda error: not isinstance(error, IllegalError))


def _checked(top: Operation, machine: Machine) -> Checked:
    """A function is verified once, however many others call it."""
    if top not in machine.symbols.checked:
        checked = Checked([], [op for op in top.walk() if op.name not in machine.handlers], {})
        notes, machine.notes = machine.notes, checked.notes
        try:
            _check(top, machine, set(), checked.errors)
        finally:
            machine.notes = notes
        machine.symbols.checked[top] = checked
    return machine.symbols.checked[top]


def _check(op: Operation, machine: Machine, visible: set[Value], errors: list[Error]) -> bool:
    """Record the first fault of `op` and of each operation in it. An operation's own rules may assume a sound body."""
    sound = True
    for region in op.regions:
        sound &= _check_region(region, machine, visible, errors)
    handler = machine.handlers.get(op.name)
    if handler is None:
        return False
    try:
        if op.fault:
            raise IllegalError(op.fault)
        for value in op.operands:
            if value not in visible:
                raise IllegalError(f"uses {value.name} where its definition does not dominate")
        for value in (*op.operands, *op.results, *(v for region in op.regions for b in region for v in b.arguments)):
            if not has_values(value.type):
                if _holds_vectors(value.type):
                    if handler.vector_elements:
                        continue
                    raise UnsupportedError(f"tosaref can only allocate, load and store {value.type}")
                if value.owner and value.owner is not op:
                    return False  # Its definition has been reported.
                raise UnsupportedError(f"tosaref has no values of type {value.type}")
        if op.successors and handler.role is not Role.BRANCH:
            raise IllegalError("cannot have successors")
        if sound:
            handler.verify(op, machine)
    except Error as error:
        errors.append(error.at(op))
        return False
    return sound


def _holds_vectors(type_: Type) -> bool:
    plain = isinstance(type_, MemRefType) and type_.shape is not None and type_.layout is None
    return plain and isinstance(element := element_of(type_), VectorType) and has_values(element)


def _check_region(region: Region, machine: Machine, visible: set[Value], errors: list[Error]) -> bool:
    sound = True
    dominators = _dominators(region) if len(region) > 1 else {}
    for block in region:
        inherited = [value for other in dominators.get(block, ()) if other is not block for value in _defined(other)]
        visible.update(inherited, block.arguments)
        for op in block.operations:
            sound &= _check(op, machine, visible, errors)
            visible.update(op.results)
            handler = machine.handlers.get(op.name)
            if handler and handler.role is not Role.PLAIN and op is not block.operations[-1]:
                errors.append(IllegalError("must be the last operation of its block").at(op))
                sound = False
        visible.difference_update(inherited, _defined(block))
    return sound


def _defined(block: Block) -> list[Value]:
    return [*block.arguments, *(value for op in block.operations for value in op.results)]


def _dominators(region: Region) -> dict[Block, set[Block]]:
    predecessors: dict[Block, list[Block]] = {block: [] for block in region}
    for block in region:
        for successor in block.operations[-1].successors if block.operations else ():
            predecessors[successor].append(block)
    dominators = {block: set(region) for block in region}
    dominators[region[0]] = {region[0]}
    changed = True
    while changed:
        changed = False
        for block in region[1:]:
            common = dominators[block].intersection(*(dominators[other] for other in predecessors[block])) | {block}
            changed |= common != dominators[block]
            dominators[block] = common
    return dominators
