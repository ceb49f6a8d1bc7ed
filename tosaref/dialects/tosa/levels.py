"""The limits of a level ("Levels"): each `LEVEL_CHECK`, the size of a tensor, and the depth of control flow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tosaref.dialects.tosa.measures import Measure, tensor
from tosaref.dialects.tosa.operator import TosaSpec
from tosaref.ir import (
    Error,
    IllegalError,
    InconclusiveError,
    Operation,
    Value,
)

LEVELS = {
    "8K": {
        "MAX_RANK": 6,
        "MAX_KERNEL": 8192,
        "MAX_STRIDE": 8192,
        "MAX_SCALE": 256,
        "MAX_LOG2_SIZE": 31,
        "MAX_NESTING": 6,
        "MAX_TENSOR_LIST_SIZE": 64,
        "MAX_SHAPE_LEN": 16,
    },
    "none": {
        "MAX_RANK": 32,
        "MAX_KERNEL": 2**31 - 1,
        "MAX_STRIDE": 2**31 - 1,
        "MAX_SCALE": 2048,
        "MAX_LOG2_SIZE": 63,
        "MAX_NESTING": 256,
        "MAX_TENSOR_LIST_SIZE": 256,
        "MAX_SHAPE_LEN": 64,
    },
}


def level_errors(name: str, ops: Sequence[Operation], symbols: Mapping[str, Operation]) -> list[Error]:
    """Each limit that the verified operations of one module pass, and the first that only a run could check."""
    limits = LEVELS[name]
    errors: list[Error] = []
    unknown: list[Error] = []
    for op, (what, value, limit) in _measures(ops, symbols):
        bound = f"{limit} = {limits[limit]} of level {name}"
        if value is None:
            unknown.append(InconclusiveError(f"{what} is not known before a run, so it may pass {bound}").at(op))
        elif value > limits[limit]:
            errors.append(IllegalError(f"{what} is {value}, above {bound}").at(op))
    return errors + unknown[:1]


def _measures(ops: Sequence[Operation], symbols: Mapping[str, Operation]) -> Iterator[tuple[Operation, Measure]]:
    """A tensor is measured once, at the first operator that defines or uses it."""
    seen: set[Value] = set()
    for op in ops:
        if op.dialect != "tosa":
            continue
        for value in (*op.operands, *op.results):
            if value not in seen:
                seen.add(value)
                yield from ((op, measure) for measure in tensor(value.type))
        limits = op.spec.limits if isinstance(op.spec, TosaSpec) else ()
        yield from ((op, measure) for measurer in limits for measure in measurer(op))
    for op, depth in _depths([op for op in ops if op.name == "func.func"], symbols).items():
        yield op, Measure("the depth of control flow", depth, "MAX_NESTING")


def _depths(functions: Sequence[Operation], symbols: Mapping[str, Operation]) -> dict[Operation, int]:
    """The greatest depth of each control flow operator, through calls. Recursion stops past every level."""
    deepest = max(limits["MAX_NESTING"] for limits in LEVELS.values())
    depths: dict[Operation, int] = {}
    pending = [(function, 0) for function in functions]
    while pending:
        op, depth = pending.pop()
        depth += _nests(op)
        if depths.get(op, -1) >= depth:
            continue
        depths[op] = depth
        inner = [nested for region in op.regions for block in region for nested in block.operations]
        if op.name == "func.call" and depth <= deepest:
            inner.append(symbols[op.get("callee")])
        pending += [(nested, depth) for nested in reversed(inner)]
    return {op: depth for op, depth in depths.items() if _nests(op)}


def _nests(op: Operation) -> bool:
    return isinstance(op.spec, TosaSpec) and bool(op.regions)
