"""Allocating, freeing, reading and writing buffers."""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.dialects.common import shaped
from tosaref.dialects.common.control import as_results, expect_region, types_of
from tosaref.dialects.common.indexing import checked, expect_access, expect_indices
from tosaref.dialects.common.shaped import own_type
from tosaref.dialects.legacy import handler, operation, terminator
from tosaref.dialects.memref.layouts import buffer_holding, layout_of
from tosaref.ir import (
    Dense,
    IllegalError,
    MemRefType,
    Operation,
    Symbol,
    Unit,
    UnpredictableError,
    UnsupportedError,
    static_shape,
    storage_of,
)
from tosaref.runtime import Kernel, Machine, MemRef, expect, expect_counts


def _verify_alloc(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    sizes, symbols = op.segments(2)
    shaped.expect_dynamic_sizes(own_type(op, op.results[0]), sizes)
    layout_of(op.results[0].type)
    if symbols:
        raise UnsupportedError("tosaref cannot allocate a layout that has symbols")


@operation("memref.alloc", "memref.alloca", verify=_verify_alloc, vector_elements=True)
def _alloc(op: Operation, machine: Machine) -> Kernel:
    contents, type_ = shaped.uninitialised(op, machine), shaped.unnested(op.results[0].type)
    unfreeable = "is on the stack" if op.name == "memref.alloca" else None

    def run(*sizes: Any) -> MemRef:
        memref = buffer_holding(contents(*sizes), type_, machine)
        memref.allocation.unfreeable = unfreeable
        memref.allocation.scope = machine.scopes if unfreeable else 0
        return memref

    return run


terminator("memref.alloca_scope.return")


def _verify_alloca_scope(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, None, 1)
    expect_region(op.regions[0], (), "memref.alloca_scope.return", types_of(op.results), "its region")


@operation("memref.alloca_scope", verify=_verify_alloca_scope)
def _alloca_scope(op: Operation, machine: Machine) -> Kernel:
    body = machine.region(op.regions[0])
    return as_results(op, lambda: machine.in_scope(op, body))


def _verify_dealloc(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 0)
    own_type(op, op.operands[0])


@operation("memref.dealloc", verify=_verify_dealloc, vector_elements=True)
def freeing(op: Operation, machine: Machine) -> Kernel:
    """A function that frees a buffer in the name of `op`."""
    freed = f"was freed by {op.spelled}" + (f" at {op.location}" if op.location else "")

    def free(memref: MemRef) -> None:
        allocation = memref.allocation
        if reason := allocation.forbidden or allocation.unfreeable:
            raise UnpredictableError(f"frees a buffer that {reason}")
        allocation.forbidden = freed

    return free


def _verify_load(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 1, 1)
    expect_access(own_type(op, op.operands[0]), op.operands[1:], op.results[0].type)


@operation("memref.load", verify=_verify_load, lanewise=True, vector_elements=True)
def _load(op: Operation, machine: Machine) -> Kernel:
    return lambda memref, *indices: memref.read(checked(indices, memref.shape, machine))


def _verify_store(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 2, 0)
    expect_access(own_type(op, op.operands[1]), op.operands[2:], op.operands[0].type)


@operation("memref.store", verify=_verify_store, vector_elements=True)
def _store(op: Operation, machine: Machine) -> Kernel:
    return lambda value, memref, *indices: memref.write(value, checked(indices, memref.shape, machine))


def _verify_copy(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 0)
    shaped.expect_compatible(*(own_type(op, value) for value in op.operands))


def expect_same_shape(source: Any, target: Any) -> None:
    if source.shape != target.shape:
        raise UnpredictableError(f"copies a value of shape {list(source.shape)} to one of shape {list(target.shape)}")


@operation("memref.copy", verify=_verify_copy)
def _copy(op: Operation, machine: Machine) -> Kernel:
    def run(source: MemRef, target: MemRef) -> None:
        expect_same_shape(source, target)
        target.write(source.read())

    return run


def _verify_global(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 0)
    type_, initial = op.get("type"), op.attributes.get("initial_value")
    if not isinstance(type_, MemRefType) or static_shape(type_) is None:
        raise IllegalError(f"needs a memref type of static shape, but has {type_}")
    layout_of(type_)
    if isinstance(initial, Dense):
        fits = static_shape(initial.type) == type_.shape and storage_of(initial.type) == storage_of(type_)
        expect(fits, f"its initial value has type {initial.type}, which is not that of {type_}")
    elif not isinstance(initial, Unit):
        raise UnsupportedError(f"the contents of @{op.get('sym_name')} are not in the file")


handler("memref.global", _verify_global)


def _verify_get_global(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    expect(isinstance(op.attributes.get("name"), Symbol), "needs the name of a memref.global")
    name, result = op.get("name"), op.results[0].type
    definition = machine.symbols.get(name)
    if definition is None or definition.name != "memref.global":
        raise IllegalError(f"there is no memref.global @{name}")
    declared = definition.attributes.get("type")
    expect(declared == result, f"@{name} has type {declared}, not {result}")


@operation("memref.get_global", verify=_verify_get_global)
def _get_global(op: Operation, machine: Machine) -> Kernel:
    definition = machine.symbols[op.get("name")]
    initial = definition.attributes["initial_value"]
    contents = initial.array if isinstance(initial, Dense) else shaped.uninitialised(op, machine)()

    def run() -> Any:
        if definition not in machine.state:
            memref = machine.state[definition] = buffer_holding(contents, op.results[0].type, machine)
            memref.allocation.constant = "constant" in definition.attributes
            memref.allocation.unfreeable = "is a global"
        return machine.state[definition]

    return run


def _verify_pointer(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    own_type(op, op.operands[0])
    expect_indices(op.results, "results")


@operation("memref.extract_aligned_pointer_as_index", verify=_verify_pointer)
def _pointer(op: Operation, machine: Machine) -> Kernel:
    """Addresses are aligned, far apart and the same in each run. Deallocation compares them to find aliases."""

    def run(memref: MemRef) -> Any:
        addresses = machine.state.setdefault("addresses", {})
        address = addresses.setdefault(memref.allocation, (len(addresses) + 1) << 36)
        return np.int64(address + (memref.lens.start if memref.lens else 0))

    return run
