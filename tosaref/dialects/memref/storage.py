"""Allocating, freeing, reading and writing buffers."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from tosaref.dialects.common import access_formulas, shaped
from tosaref.dialects.common.control import as_results, expect_region, types_of
from tosaref.dialects.common.indexing import Access, Aligned, checked, expect_access, expect_alignment, expect_indices
from tosaref.dialects.common.lookups import element_on_terms
from tosaref.dialects.common.parallel import share
from tosaref.dialects.common.shaped import own_type
from tosaref.dialects.common.syntax import EXTRACT, MEASURE
from tosaref.dialects.memref import DIALECT, syntax
from tosaref.dialects.memref.layouts import buffer_holding, expect_row_major, source_and_view, symbols_of, with_symbols
from tosaref.dialects.nests.tree import access
from tosaref.ir import (
    CONTROLS,
    MOVES,
    Attributes,
    Dense,
    IllegalError,
    MemRefType,
    Operation,
    OpSpec,
    Symbol,
    Unit,
    UnpredictableError,
    UnsupportedError,
    static_shape,
    storage_of,
    unequal,
)
from tosaref.ir.registry import Traits
from tosaref.runtime import Kernel, Machine, MemRef, expect, expect_counts
from tosaref.runtime.symbols import Symbols
from tosaref.runtime.world import digest


def _verify_alloc(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    sizes, symbols = op.segments(2)
    shaped.expect_dynamic_sizes(own_type(op, op.results[0]), sizes)
    expect((Aligned.of(op).alignment or 0) >= 0, "the alignment must not be negative")
    wanted = symbols_of(op.results[0].type)
    expect(len(symbols) == wanted, f"the layout of {op.results[0].type} needs {wanted} symbols, not {len(symbols)}")
    expect_indices(symbols, "symbols")


_ALLOCATION: Traits = {
    "effect": MOVES,
    "verify": _verify_alloc,
    "attributes": Aligned,
    "syntax": syntax.ALLOC,
    "vector_elements": True,
}


@DIALECT.operation("memref.alloca", **_ALLOCATION)
def _alloca(op: Operation, machine: Machine) -> Kernel:
    allocate = _alloc(op, machine)

    def run(*sizes: Any) -> Any:
        memref = allocate(*sizes)
        memref.allocation.unfreeable, memref.allocation.scope = "is on the stack", machine.scopes
        return memref

    return run


@DIALECT.operation("memref.alloc", **_ALLOCATION)
def _alloc(op: Operation, machine: Machine) -> Kernel:
    contents, type_ = shaped.uninitialised(op, machine), shaped.unnested(op.results[0].type)
    count = shaped.ranked(type_).count(None)
    if len(op.operands) == count:
        return lambda *sizes: buffer_holding(contents(*sizes), type_, machine)

    def run(*operands: Any) -> MemRef:
        symbols = [int(machine.defined(symbol, "a symbol of a layout")) for symbol in operands[count:]]
        return buffer_holding(contents(*operands[:count]), with_symbols(type_, symbols), machine)

    return run


DIALECT.terminator("memref.alloca_scope.return", syntax=syntax.RETURN)


def _verify_alloca_scope(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, None, 1)
    expect_region(op.regions[0], (), "memref.alloca_scope.return", types_of(op.results), "its region")


@DIALECT.operation("memref.alloca_scope", effect=CONTROLS, verify=_verify_alloca_scope, syntax=syntax.ALLOCA_SCOPE)
def _alloca_scope(op: Operation, machine: Machine) -> Kernel:
    body = machine.region(op.regions[0])
    return as_results(op, lambda: machine.in_scope(op, body))


def _verify_dealloc(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 0)
    own_type(op, op.operands[0])


@DIALECT.operation("memref.dealloc", effect=MOVES, verify=_verify_dealloc, syntax=syntax.DEALLOC, vector_elements=True)
def freeing(op: Operation, machine: Machine) -> Kernel:
    """A function that frees a buffer in the name of `op`."""
    freed = f"was freed by {op.spelled}" + (f" at {op.location}" if op.location else "")

    def free(memref: MemRef) -> None:
        allocation = memref.allocation
        if reason := allocation.forbidden or allocation.unfreeable:
            raise UnpredictableError(f"frees a buffer that {reason}")
        allocation.forbidden = freed

    return free


def _verify_realloc(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 1, 1)
    expect_alignment(op)
    source, result = source_and_view(op)
    shaped.expect_same_element(source, result)
    shaped.expect_dynamic_sizes(result, op.operands[1:])
    for type_ in (source, result):
        expect(len(shaped.ranked(type_)) == 1, f"needs rank 1, but has {type_}")
        expect_row_major(type_)


@DIALECT.operation("memref.realloc", effect=MOVES, verify=_verify_realloc, attributes=Aligned, syntax=syntax.REALLOC)
def _realloc(op: Operation, machine: Machine) -> Kernel:
    contents, free = shaped.uninitialised(op, machine), freeing(op, machine)

    def run(source: MemRef, *sizes: Any) -> MemRef:
        result = MemRef.holding(contents(*sizes))
        kept = slice(min(source.shape + result.shape))
        result.write(source.read(kept), kept)
        free(source)
        return result

    return run


def _verify_load(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 1, 1)
    expect_alignment(op)
    expect_access(own_type(op, op.operands[0]), op.operands[1:], op.results[0].type)


@DIALECT.operation(
    "memref.load",
    effect=MOVES,
    verify=_verify_load,
    on_terms=element_on_terms,
    syntax=EXTRACT,
    attributes=Access,
    lanewise=True,
    formula=access_formulas.load,
    in_nest=access,
    vector_elements=True,
)
def _load(op: Operation, machine: Machine) -> Kernel:
    return lambda memref, *indices: memref.read(checked(indices, memref.shape, machine))


def _verify_store(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 2, 0)
    expect_alignment(op)
    expect_access(own_type(op, op.operands[1]), op.operands[2:], op.operands[0].type)


@DIALECT.operation(
    "memref.store",
    effect=MOVES,
    verify=_verify_store,
    syntax=syntax.STORE,
    attributes=Access,
    formula=access_formulas.store,
    in_nest=access,
    vector_elements=True,
)
def _store(op: Operation, machine: Machine) -> Kernel:
    return lambda value, memref, *indices: memref.write(value, checked(indices, memref.shape, machine))


def _verify_copy(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 0)
    shaped.expect_compatible(*(own_type(op, value) for value in op.operands))


def expect_same_shape(source: Any, target: Any) -> None:
    if source.shape != target.shape:
        error = UnpredictableError(f"copies a value of shape {list(source.shape)} to one of shape {list(target.shape)}")
        raise error.about(unequal(source.shape, target.shape))


@DIALECT.operation("memref.copy", effect=MOVES, verify=_verify_copy, syntax=syntax.COPY, vector_elements=True)
def _copy(op: Operation, machine: Machine) -> Kernel:
    def run(source: MemRef, target: MemRef) -> None:
        expect_same_shape(source, target)
        target.write(source.read(...))

    return run


class Global(Aligned):
    sym_name: str
    type: MemRefType
    initial_value: Dense | Unit | None = None
    constant: bool = False
    without_effect = ("sym_visibility",)


class GetGlobal(Attributes):
    name: Symbol


def _verify_global(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 0)
    expect_alignment(op)
    declared = Global.of(op)
    type_, initial = declared.type, declared.initial_value
    if static_shape(type_) is None:
        raise IllegalError(f"needs a memref type of static shape, but has {type_}")
    if isinstance(initial, Dense):
        fits = static_shape(initial.type) == type_.shape and storage_of(initial.type) == storage_of(type_)
        expect(fits, f"its initial value has type {initial.type}, which is not that of {type_}")


DIALECT.add(OpSpec(name="memref.global", effect=MOVES, verify=_verify_global, attributes=Global, syntax=syntax.GLOBAL))


def external_globals(top: Operation, symbols: Symbols) -> list[str]:
    """The globals among those that are used which are defined elsewhere."""
    names = {GetGlobal.of(op).name.name for op in top.walk() if op.spec and op.spec.attributes is GetGlobal}
    return [f"@{name}" for name in sorted(names) if "initial_value" not in symbols[name].attributes]


def _external(declared: Global, machine: Machine) -> Any:
    """What is defined elsewhere is an input, which a program and its compilation share."""
    if machine.world is None:
        raise UnsupportedError(f"the contents of @{declared.sym_name} are not in the file")
    return machine.world.answer(np.random.default_rng(digest(machine.world.seed, declared.sym_name)), declared.type)


def _verify_get_global(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    name, result = GetGlobal.of(op).name.name, op.results[0].type
    definition = machine.symbols.get(name)
    if definition is None or definition.name != "memref.global":
        raise IllegalError(f"there is no memref.global @{name}")
    declared = Global.of(definition).type
    expect(declared == result, f"@{name} has type {declared}, not {result}")


@DIALECT.operation(
    "memref.get_global", effect=MOVES, verify=_verify_get_global, syntax=syntax.GET_GLOBAL, attributes=GetGlobal
)
def _get_global(op: Operation, machine: Machine) -> Kernel:
    definition = machine.symbols[GetGlobal.of(op).name.name]
    declared = Global.of(definition)
    initial = declared.initial_value
    known = initial.array if isinstance(initial, Dense) else shaped.uninitialised(op, machine)()

    def run() -> Any:
        if definition not in machine.state:
            contents = _external(declared, machine) if initial is None else known
            memref = machine.state[definition] = buffer_holding(contents, op.results[0].type, machine)
            memref.allocation.constant = declared.constant
            memref.allocation.unfreeable = "is a global"
        share(machine.state[definition], machine)
        return machine.state[definition]

    return run


def _verify_pointer(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    own_type(op, op.operands[0])
    expect_indices(op.results, "results")


@DIALECT.operation(
    "memref.extract_aligned_pointer_as_index", effect=MOVES, verify=_verify_pointer, syntax=syntax.METADATA
)
def _pointer(op: Operation, machine: Machine) -> Kernel:
    """Addresses are aligned, far apart and the same in each run. Deallocation compares them to find aliases."""

    def run(memref: MemRef) -> Any:
        addresses = machine.state.setdefault("addresses", {})
        address = addresses.setdefault(memref.allocation, (len(addresses) + 1) << 36)
        return np.int64(address + (memref.lens.start if memref.lens else 0))

    return run


def _verify_distinct(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 1, len(op.operands))
    expect([own_type(op, value) for value in op.operands] == list(types_of(op.results)), "must keep the types")


@DIALECT.operation("memref.distinct_objects", effect=MOVES, verify=_verify_distinct, syntax=syntax.DISTINCT_OBJECTS)
def _distinct(op: Operation, machine: Machine) -> Kernel:
    def run(*memrefs: MemRef) -> tuple[MemRef, ...]:
        if any(np.shares_memory(a.data, b.data) for a, b in combinations(memrefs, 2)):
            raise UnpredictableError("buffers that it calls distinct overlap")
        return memrefs

    return as_results(op, run)


def _verify_dim(op: Operation, machine: Machine) -> None:
    shaped.verify_dim(op, machine)
    expect(own_type(op, op.operands[0]).shape != (), f"{op.operands[0].type} has no dimensions")


DIALECT.operation("memref.dim", effect=MOVES, verify=_verify_dim, syntax=MEASURE, lanewise=True, vector_elements=True)(
    shaped.dim
)
DIALECT.operation("memref.rank", effect=MOVES, verify=shaped.verify_rank, syntax=MEASURE, lanewise=True)(shaped.rank)
