"""Runs in order an `scf.forall` that IREE has tiled a `map_store` into.

Each iteration inserts the whole shared tensor, which would be a race. IREE means the store to update it in place.
"""

from __future__ import annotations

from tosaref.iree.slices import constant, emit, named
from tosaref.plugin import Block, Operation, Value

_DYNAMIC = -(2**63)
_BOUNDS = ("staticLowerBound", "staticUpperBound", "staticStep")


def in_order(op: Operation) -> list[Operation]:
    """A nest of `scf.for` in place of such a loop, or else the operation."""
    if op.name != "scf.forall" or not op.results or not _scatters(op):
        return [op]
    *dynamic, shared = op.segments(4)
    start = Block()
    bounds = [
        [values.pop(0) if n == _DYNAMIC else constant(start, n) for n in op.get(name)]
        for name, values in zip(_BOUNDS, dynamic)
    ]
    rank = len(bounds[0])
    indices, outputs = op.body.arguments[:rank], op.body.arguments[rank:]
    block = start
    for axis, limits in enumerate(zip(*bounds)):
        loop = emit(block, "scf.for", [*limits, *shared], *(value.type for value in shared))
        loop.location = op.location
        if axis:
            emit(block, "scf.yield", loop.results)
        else:
            loop.results = op.results
        shared = outputs if axis == rank - 1 else [Value(value.type, value.name) for value in outputs]
        block = Block([indices[axis], *shared])
        loop.regions = [[block]]
    *block.operations, last = op.body.operations
    latest = dict(zip(outputs, outputs))
    for insert in last.body.operations:
        source, target, *window = insert.operands
        operands = [source, latest[target], *window]
        [latest[target]] = emit(block, "tensor.insert_slice", operands, target.type, **insert.attributes).results
    emit(block, "scf.yield", latest.values())
    return start.operations


def _scatters(loop: Operation) -> bool:
    stored = {value.type for op in named(loop, "iree_linalg_ext.map_store") for value in op.results}
    last = loop.body.operations[-1]
    inserts = last.body.operations if last.name == "scf.forall.in_parallel" else []
    sound = all(op.operands[1:] and op.operands[1] in loop.body.arguments for op in inserts)
    return sound and any(op.operands[0].type == op.operands[1].type in stored for op in inserts)


def is_copy_to_itself(op: Operation) -> bool:
    """Bufferization leaves one of the whole buffer in each iteration of such a loop, for a later pass to erase."""
    if op.name != "linalg.generic" or op.results or len(op.operands) != 2 or len(op.body.operations) != 1:
        return False
    maps = op.get("indexing_maps", ())
    copies = op.body.operations[0].operands == op.body.arguments[:1] and len(maps) == 2 and maps[0] == maps[1]
    return copies and _origin(op.operands[0]) is _origin(op.operands[1])


def _origin(value: Value) -> Value:
    """The value itself, or what loops have only handed on as it."""
    loop = value.owner
    if not loop or loop.name != "scf.for" or not loop.body.operations:
        return value
    yielded = loop.body.operations[-1].operands
    for result, initial, argument, last in zip(loop.results, loop.operands[3:], loop.body.arguments[1:], yielded):
        if result is value and _origin(last) is argument:
            return _origin(initial)
    return value
