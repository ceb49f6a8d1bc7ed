"""What the operations of iree_linalg_ext share: their syntax, their destinations and their bodies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tosaref.iree import DIALECT
from tosaref.plugin import (
    TERMINATOR,
    DenseArray,
    Kernel,
    Machine,
    MemRef,
    MemRefType,
    Operation,
    Parser,
    Syntax,
    TensorType,
    Type,
    UnsupportedError,
    Value,
    as_results,
    element_of,
    expect,
    expect_counts,
    expect_region,
    expect_types,
    rearranged,
    set_segments,
    shape_of,
)

_YIELD = "iree_linalg_ext.yield"
DIALECT.terminator(_YIELD, syntax=TERMINATOR)


def _read_group(p: Parser, op: Operation, keyword: str) -> list[Value]:
    if not p.accept(keyword):
        return []
    p.expect("(")
    values = p.typed_operands(op)
    p.expect(")")
    return values


def _read(p: Parser, op: Operation, segments: Callable[..., Sequence[Sequence[Value]]] | None = None) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    if p.accept("dimension_map"):
        p.expect("=")
        op.attributes["dimension_map"] = DenseArray(tuple(p.listed(p.integer, "[]")))
    while name := next(filter(p.accept, ("dimension", "inclusive", "is_stable", "unique_indices")), None):
        p.expect("(")
        op.attributes[name] = p.attribute()
        p.expect(")")
    inputs, outputs, base = (_read_group(p, op, keyword) for keyword in ("ins", "outs", "index_base"))
    op.operands = [*inputs, *outputs, *base]
    if segments:
        set_segments(op, *segments(inputs, outputs, base))
    if p.peek("{"):
        op.regions = [p.region()]
    return p.types() if p.accept("->") else []


def _read_map(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    source = p.operand()
    p.expect("into")
    op.operands, op.regions = [source, p.operand()], [p.region()]
    p.expect(":")
    first = p.type()
    p.expect("into")
    p.declare(op, op.operands, [first, p.type()])
    return p.types() if p.accept("->") else []


STRUCTURED = Syntax(_read)
SORT = Syntax(partial(_read, segments=lambda ins, outs, base: (ins, outs)))
ARG_COMPARE = Syntax(partial(_read, segments=lambda ins, outs, base: (ins[:1], ins[1:], outs[:1], outs[1:], base)))
MAP = Syntax(_read_map)


def rank(value: Value) -> int:
    return len(shape_of(value.type) or ())


def elements(*values: Value) -> list[Type]:
    return [element_of(value.type) for value in values]


def expect_destinations(op: Operation, outputs: Sequence[Value], regions: int = 1) -> None:
    """There is a result for each destination that is a tensor."""
    expect_counts(op, None, None, regions)
    for value in outputs:
        ranked = isinstance(value.type, TensorType | MemRefType) and value.type.shape is not None
        expect(ranked, f"cannot write to {value.type}")
    expect_types(op.results, [value.type for value in outputs if isinstance(value.type, TensorType)], "its results")


def expect_body(op: Operation, arguments: Sequence[Type], results: Sequence[Type]) -> None:
    expect_region(op.regions[0], arguments, _YIELD, results, "the body")
    for inner in op.body.operations:
        if not (inner.spec and inner.spec.lanewise):
            raise UnsupportedError(f"tosaref cannot run {inner.spelled} in this body")


def over_lanes(op: Operation, machine: Machine) -> Callable[..., list[Any]]:
    """The body, as a function of arrays of one shape. Its results have that shape too."""
    body = machine.region(op.regions[0])

    def run(*lanes: Any) -> list[Any]:
        machine.budget.spend(len(op.body.operations))
        shape = lanes[0].shape if lanes else ()
        return [rearranged(lambda array: np.broadcast_to(array, shape), value) for value in body(*lanes)]

    return run


def updating(op: Operation, outputs: Sequence[int], update: Callable[..., None]) -> Kernel:
    """A kernel of tensors or memrefs. `update` gets the operands at `outputs` as buffers, and the others as values."""

    def held(position: int, value: Any) -> Any:
        if position in outputs:
            return value if type(value) is MemRef else MemRef.holding(value)
        return value.read(...) if type(value) is MemRef else value

    def run(*operands: Any) -> list[Any]:
        values = [held(*each) for each in enumerate(operands)]
        update(*values)
        return [values[n].read() for n in outputs if values[n] is not operands[n]]

    return as_results(op, run)


def at(value: Any, index: Any) -> Any:
    return rearranged(lambda array: array[index], value)
