"""How a structured operation takes many input sets at once: as a generic with one more parallel loop, outermost."""

from __future__ import annotations

from dataclasses import replace

from tosaref.dialects.linalg.nest import Index, Nest, index_operations
from tosaref.ir import (
    I32,
    I64,
    AffineExpr,
    AffineMap,
    Binary,
    DenseArray,
    DialectAttribute,
    Dim,
    Number,
    ShapedType,
    TensorType,
    Value,
)
from tosaref.runtime import Kernel
from tosaref.runtime.stacking import Stacks, retyped


def with_outer_loop(nest: Nest, stacks: Stacks) -> Kernel | None:
    op = nest.op.clone()
    if any(value in stacks.varying for inner in op.body.operations for value in inner.operands):
        return None
    for index in index_operations(op.body):
        index.attributes["dim"] = Number(Index.of(index).dim + 1, I64)
    positions = {*stacks.positions(op), *range(nest.inputs, len(op.operands))}
    kinds = ["parallel" if parallel else "reduction" for parallel in (True, *nest.parallel)]
    attributes = {
        "indexing_maps": tuple(_widened(map_, n in positions) for n, map_ in enumerate(nest.maps)),
        "iterator_types": tuple(DialectAttribute("linalg.iterator_type", kind) for kind in kinds),
        "operandSegmentSizes": DenseArray((nest.inputs, len(nest.outputs)), I32),
    }
    spec = stacks.machine.registry["linalg.generic"]
    operands = [
        Value(TensorType((), value.type)) if n in positions and not isinstance(value.type, ShapedType) else value
        for n, value in enumerate(op.operands)
    ]
    return retyped(replace(op, name=spec.name, spec=spec, operands=operands, attributes=attributes), stacks, positions)


def _widened(map_: AffineMap, stacked: bool) -> AffineMap:
    return AffineMap(map_.dims + 1, 0, (*[Dim(0)] * stacked, *map(_shifted, map_.results)))


def _shifted(expr: AffineExpr) -> AffineExpr:
    if isinstance(expr, Binary):
        return Binary(expr.kind, _shifted(expr.left), _shifted(expr.right))
    return Dim(expr.position + 1) if isinstance(expr, Dim) else expr
