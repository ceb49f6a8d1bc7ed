"""Verification: the rules that all IR keeps, then each operation's own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tosaref.ir import (
    Block,
    Controls,
    Error,
    FloatType,
    IllegalError,
    IndexType,
    IntegerType,
    MemRefType,
    Moves,
    Operation,
    OpSpec,
    Reduces,
    Region,
    Role,
    ShapedType,
    Type,
    UnsupportedError,
    Value,
    VectorType,
    element_of,
    has_values,
)
from tosaref.ir.parts import part_type
from tosaref.runtime.collector import building
from tosaref.runtime.dominance import dominator_tree
from tosaref.runtime.machine import Machine
from tosaref.runtime.symbols import Checked

OUT_OF_SCOPE = {"llvm": "tosaref does not evaluate the LLVM dialect; in a compiler's output, --runner executes it"}


def verify(machine: Machine, functions: Sequence[Operation]) -> list[Error]:
    """What is wrong with these functions and all that they refer to: illegal IR first, then what tosaref lacks."""
    errors = list(_checked_module(machine).errors)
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


def _checked_module(machine: Machine) -> Checked:
    """A fault in the module itself is one of each function in it."""
    module, checked = machine.module, machine.symbols.checked
    if module not in checked:
        checked[module] = Checked(list(_module_faults(module, machine)), [], {})
    return checked[module]


def _module_faults(module: Operation, machine: Machine) -> Iterator[Error]:
    if module.operands or module.results or module.successors or module.body.arguments:
        yield IllegalError("can have no operands, results, successors or arguments").at(module)
    if [len(region) for region in module.regions] != [1]:
        yield IllegalError("needs one region of one block").at(module)
    for op in module.body.operations:
        name, spec = op.attributes.get("sym_name"), machine.registry.get(op.name)
        if isinstance(name, str) and machine.symbols.get(name, op) is not op:
            yield IllegalError(f"@{name} is defined twice").at(op)
        if spec and spec.role is not Role.PLAIN:
            yield IllegalError("cannot stand at the top of a module").at(op)


def _checked(top: Operation, machine: Machine) -> Checked:
    """A function is verified once, however many others call it."""
    if top not in machine.symbols.checked:
        checked = Checked([], [op for op in top.walk() if not machine.registry.get(op.name)], {})
        notes, machine.notes = machine.notes, checked.notes
        try:
            with building():
                _check(top, machine, set(), checked.errors)
        finally:
            machine.notes = notes
            machine.symbols.homes.clear()
        machine.symbols.checked[top] = checked
    return machine.symbols.checked[top]


def _check(op: Operation, machine: Machine, visible: set[Value], errors: list[Error]) -> bool:
    """Record the first fault of `op` and of each operation in it. An operation's own rules may assume a sound body."""
    sound, values = True, op.operands + op.results
    for region in op.regions:
        for block in region:
            values += block.arguments
            machine.symbols.homes.update(dict.fromkeys(_defined(block), op))
        sound &= _check_region(region, machine, visible, errors)
    spec = machine.registry.get(op.name)
    if spec is None:
        return False
    try:
        if op.fault:
            raise IllegalError(op.fault)
        for value in op.operands:
            if value not in visible:
                raise IllegalError(f"uses {value.name} where its definition does not dominate")
        for value in values:
            if _is_ordinary(value.type):
                continue
            if not has_values(value.type):
                if _holds_vectors(value.type):
                    if spec.vector_elements or spec.role is Role.YIELD:
                        continue
                    raise UnsupportedError(f"tosaref can only allocate, copy, read and write {value.type}")
                if value.owner and value.owner is not op:
                    return False  # Its definition has been reported.
                raise UnsupportedError(f"tosaref has no values of type {value.type}")
            if not _takes(op, spec, element_of(value.type)):
                raise UnsupportedError(f"tosaref cannot run this operation on {element_of(value.type)}")
        if op.successors and spec.role is not Role.BRANCH:
            raise IllegalError("cannot have successors")
        if spec.role is Role.YIELD and op.results:
            raise IllegalError("cannot have results")
        if sound:
            assert spec.verify
            if op.attributes:
                spec.attributes.expect_known(op)
            spec.attributes.of(op)
            spec.verify(op, machine)
    except Error as error:
        errors.append(error.at(op))
        return False
    return sound


def _is_ordinary(type_: Type) -> bool:
    """A quick test for most of the types that every operation takes."""
    element = type_.element if isinstance(type_, ShapedType) else type_
    return 0 < element.width <= 64 if isinstance(element, IntegerType) else isinstance(element, (FloatType, IndexType))


def _takes(op: Operation, spec: OpSpec, element: Type) -> bool:
    """Whether tosaref has the operation for such elements. One that leaves all arithmetic to others takes any."""
    if op.dialect == "tosa":
        return not part_type(element)
    if spec.any_elements or not part_type(element):
        return True
    return isinstance(spec.effect, Moves | Controls) or (isinstance(spec.effect, Reduces) and bool(op.regions))


def _holds_vectors(type_: Type) -> bool:
    plain = isinstance(type_, MemRefType) and type_.shape is not None and type_.layout is None
    return plain and isinstance(element := element_of(type_), VectorType) and has_values(element)


def _check_region(region: Region, machine: Machine, visible: set[Value], errors: list[Error]) -> bool:
    sound = True
    found: dict[Block, list[Error]] = {block: [] for block in region}
    for block in _in_scope(region, visible):
        visible.update(block.arguments)
        for op in block.operations:
            sound &= _check(op, machine, visible, found[block])
            visible.update(op.results)
            spec = machine.registry.get(op.name)
            if op is not block.operations[-1] and spec and spec.role is not Role.PLAIN:
                found[block].append(IllegalError("must be the last operation of its block").at(op))
                sound = False
            if op.successors and any(target is region[0] or target not in found for target in op.successors):
                found[block].append(IllegalError("can only branch to a non-entry block of its region").at(op))
                sound = False
    for block in region:
        errors += found[block]
        visible.difference_update(_defined(block))
    return sound


def _in_scope(region: Region, visible: set[Value]) -> Iterator[Block]:
    """Each block, at a time when `visible` has the values of just those that dominate it. The caller adds its own."""
    if len(region) < 2:
        yield from region
        return
    tree = dominator_tree(region)
    pending = [(region[0], True)]
    while pending:
        block, entering = pending.pop()
        if entering:
            yield block
            pending += [(block, False), *((child, True) for child in tree[block])]
        else:
            visible.difference_update(_defined(block))
    # MLIR asks for no dominance in a block that cannot be reached.
    visible.update(*map(_defined, region))
    yield from (block for block in region if block not in tree)


def _defined(block: Block) -> list[Value]:
    return [*block.arguments, *(value for op in block.operations for value in op.results)]
