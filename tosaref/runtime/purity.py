"""Which operations give results that follow from their operands alone, and do nothing else."""

from __future__ import annotations

from tosaref.ir import Controls, MemRefType, Opaque, Operation, Role, Value
from tosaref.ir.sinks import SINK


def is_pure(op: Operation) -> bool:
    """Whether it may run at another time, or only once. It may still fail."""
    return all(map(_is_pure_itself, op.walk())) if op.regions else _is_pure_itself(op)


def _is_pure_itself(op: Operation) -> bool:
    spec = op.spec
    if spec is None or spec.made_up or MemRefType in [type(value.type) for value in (*op.operands, *op.results)]:
        return False
    if spec.name == SINK:
        return False
    if spec.role is Role.YIELD:
        return True
    # What takes nothing reads the state, what gives nothing changes it, and a callee may do either.
    calls = isinstance(spec.effect, Controls) and not op.regions
    return (spec.constant or (bool(op.operands and op.results) and not calls)) and not isinstance(spec.effect, Opaque)


def inputs_of(op: Operation) -> list[Value]:
    return [*op.operands, *captured_by(op)] if op.regions else op.operands


def captured_by(op: Operation) -> list[Value]:
    """The values from outside that the regions of an operation use."""
    if not op.regions:
        return []
    inner = list(op.walk())
    own = {value for each in inner for value in each.results}
    own.update(value for each in inner for region in each.regions for block in region for value in block.arguments)
    return list({value: None for each in inner[1:] for value in each.operands if value not in own})
