"""`iree_linalg_ext.map_store`, into which IREE folds the reshapes and transposes before a dispatch's result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.iree import DIALECT
from tosaref.plugin import (
    CONTROLS,
    INDEX,
    IntegerType,
    Kernel,
    Machine,
    MemRef,
    Operation,
    Parser,
    Syntax,
    TensorType,
    Type,
    UnpredictableError,
    element_of,
    expect,
    expect_counts,
    expect_types,
    rearranged,
    shape_of,
)


def _read(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    op.operands = [p.operand()]
    p.expect("into")
    op.operands.append(p.operand())
    op.regions = [p.region()]
    p.expect(":")
    source = p.type()
    p.expect("into")
    p.declare(op, op.operands, [source, p.type()])
    return p.types() if p.accept("->") else ()


def _verify(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, None, 1)
    source, target = (value.type for value in op.operands)
    expect(element_of(source) == element_of(target), f"cannot store the elements of {source} in {target}")
    expect_types(op.results, [target] * isinstance(target, TensorType), "its results")
    expect_types(op.body.arguments, [INDEX] * len(shape_of(source) or ()), "the arguments of its body")
    expect(op.body.operations, "needs a body")
    yielded = [*[INDEX] * len(shape_of(target) or ()), IntegerType(1)]
    expect_types(op.body.operations[-1].operands, yielded, "what its body yields")


@DIALECT.operation(
    "iree_linalg_ext.map_store", "iree_linalg_ext.map_scatter", effect=CONTROLS, syntax=Syntax(_read), verify=_verify
)
def _store(op: Operation, machine: Machine) -> Kernel:
    """For each index of the source, the body gives an index of the target, and whether to store there."""
    body = machine.region(op.regions[0])
    lanewise = all(
        machine.registry[inner.name].lanewise and all(shape_of(value.type) in (None, ()) for value in inner.results)
        for inner in op.body.operations
    )

    def places(points: Any) -> tuple[Any, list[Any]]:
        """Those of the points that are stored, and where."""
        *index, mask = (rearranged(lambda a: np.broadcast_to(a, len(points)), x) for x in body(*lanes(points)))
        mask = machine.defined(mask, "the mask")
        return points[mask], [machine.defined(rearranged(lambda a: a[mask], x), "an index") for x in index]

    def lanes(points: Any) -> Any:
        return points.T if lanewise else points[0]

    def run(source: Any, target: Any) -> Any:
        values = source.read(...) if isinstance(source, MemRef) else source
        buffer = target if isinstance(target, MemRef) else MemRef.holding(target)
        every = np.argwhere(np.ones(values.shape, bool))
        machine.budget.spend(0 if lanewise else len(every) * len(op.body.operations))
        for points, index in map(places, [every] if lanewise and len(every) else every[:, None]):
            if any(np.any((at < 0) | (at >= size)) for at, size in zip(index, buffer.shape)):
                raise UnpredictableError(f"stores outside the shape {list(buffer.shape)}")
            if len(points):
                buffer.write(_taken(values, points, last=not index), tuple(index))
        return buffer.read(...) if op.results else None

    return run


def _taken(values: Any, points: Any, last: bool) -> Any:
    return rearranged(lambda array: array[tuple(points[-1] if last else points.T)], values)
