"""Reads at indices that are terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.dialects.common.indexing import checked, part_of
from tosaref.ir import INDEX, Operation, Type
from tosaref.runtime import Kernel, Machine, MemRef
from tosaref.terms import NotModelledError, Terms
from tosaref.terms.machine import is_symbolic
from tosaref.terms.operands import demanded, lifted, modelled


def within(machine: Machine, index: Any, size: int) -> Terms:
    """An index, for which poison or a value out of bounds is undefined behaviour."""
    terms = demanded(machine, index, INDEX)
    machine.algebra.undefined((terms < 0) | (terms >= size))
    return terms


def table_of(machine: Machine, whole: Any, type_: Type, index: Any = ...) -> Terms:
    """The part of a tensor or memref at a NumPy index, in row-major order."""
    part = whole.read(index) if type(whole) is MemRef else part_of(whole, index)
    if 0 in part.shape:
        raise NotModelledError("an index that depends on the inputs meets a table with no elements")
    return lifted(machine, part, type_).reshape((-1,))


def element_on_terms(op: Operation, machine: Machine) -> Kernel:
    """The rule of an operation that takes a tensor or memref and indices, and gives that element."""
    assert op.spec and op.spec.prepare
    plain, type_ = op.spec.prepare(op, machine), op.results[0].type

    def run(whole: Any, *indices: Any) -> Any:
        if not any(map(is_symbolic, indices)):
            return plain(whole, *indices)
        if len(indices) != len(whole.shape):
            raise NotModelledError(f"{op.spelled} reads a vector at an index that depends on the inputs")
        return machine.algebra.value(_looked_up(machine, whole, indices, type_), modelled(type_))

    return run


def _looked_up(machine: Machine, whole: Any, indices: Sequence[Any], type_: Type) -> Terms:
    """The known indices pick a table for each lane, so that its term mentions only what it can reach."""
    algebra = machine.algebra
    known = [axis for axis, index in enumerate(indices) if not is_symbolic(index)]
    sizes, position = [whole.shape[axis] for axis in known], algebra.constant(0)
    for axis, size in enumerate(whole.shape):
        if axis not in known:
            position = position * size + within(machine, indices[axis], size)
    if not known:
        return algebra.lookup(table_of(machine, whole, type_), position)
    tables = np.ravel_multi_index(checked([indices[axis] for axis in known], sizes, machine), sizes)
    shape = np.broadcast_shapes(np.shape(tables), position.shape)
    tables = np.broadcast_to(tables, shape).reshape(-1)
    position = position.moved(lambda ids: np.broadcast_to(ids, shape).reshape(-1))
    order, pieces = np.argsort(tables, kind="stable"), []
    for lanes in np.split(order, np.flatnonzero(np.diff(tables[order])) + 1):
        fixed = dict(zip(known, np.unravel_index(tables[lanes[0]], sizes)))
        index = tuple(fixed.get(axis, slice(None)) for axis in range(len(indices)))
        pieces.append(algebra.lookup(table_of(machine, whole, type_, index), position[lanes]))
    return algebra.rearranged(lambda *ids: np.concatenate(ids)[np.argsort(order)].reshape(shape), *pieces)
