"""What all structured operations are, and the rules that they all keep."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from tosaref.dialects.common.shaped import ranked
from tosaref.dialects.linalg.indexing import loop_sizes
from tosaref.ir import (
    AffineMap,
    Attributes,
    Block,
    Dim,
    IllegalError,
    MemRefType,
    Operation,
    TensorType,
    UnsupportedError,
    Value,
    VectorType,
    element_of,
    leaves,
    shape_of,
)
from tosaref.runtime import expect


class Structured(Attributes):
    """MLIR lets any of these operations carry another's attributes, and IREE notes on them how to tile."""

    without_effect: ClassVar[tuple[str, ...]] = (
        "cast",
        "strides",
        "dilations",
        "lowering_config",
        "compilation_info",
        "root_op",
    )


class Index(Attributes):
    dim: int


@dataclass(frozen=True, slots=True)
class Nest:
    """Loops around `op.body`. The first `inputs` operands are only read; the others are read and written."""

    op: Operation
    inputs: int
    maps: tuple[AffineMap, ...]
    parallel: tuple[bool, ...]

    @property
    def outputs(self) -> list[Value]:
        return self.op.operands[self.inputs :]


NESTS: dict[str, Callable[[Operation], Nest]] = {}
"""For each structured operation, the function that says which nest it is."""


def rank_of(value: Value) -> int:
    return len(ranked(value.type))


def is_structured(op: Operation) -> bool:
    return op.dialect == "linalg" and bool(op.regions)


def elementwise_maps(op: Operation, rank: int) -> tuple[AffineMap, ...]:
    """An operand of rank 0 is broadcast."""
    return tuple(AffineMap.of(rank, range(rank if rank_of(value) else 0)) for value in op.operands)


def index_operations(block: Block) -> Iterator[Operation]:
    """The linalg.index operations that refer to the loops around this block."""
    for op in block.operations:
        if op.name == "linalg.index":
            yield op
        elif not is_structured(op):
            for region in op.regions:
                for inner in region:
                    yield from index_operations(inner)


def verify_nest(nest: Nest) -> None:
    _verify_operands(nest)
    _verify_maps(nest)
    _verify_body(nest)


def _verify_operands(nest: Nest) -> None:
    for value in nest.op.operands:
        if isinstance(value.type, VectorType):
            raise UnsupportedError(f"tosaref cannot take {value.type} as an operand of a structured operation")
    verify_results(nest.op, nest.outputs)


def verify_results(op: Operation, outputs: list[Value]) -> None:
    """Each output tensor has a result; an output memref has none."""
    for value in outputs:
        if not isinstance(value.type, TensorType | MemRefType):
            raise IllegalError(f"an output must be a tensor or memref, not {value.type}")
    tensors = [value.type for value in outputs if isinstance(value.type, TensorType)]
    results = [value.type for value in op.results]
    expect(len(results) == len(tensors), f"has {len(results)} results for {len(tensors)} output tensors")
    for position, (result, tensor) in enumerate(zip(results, tensors)):
        if result != tensor:
            raise IllegalError(f"result {position} has type {result}, but its output has type {tensor}")


def _verify_maps(nest: Nest) -> None:
    operands, loops = nest.op.operands, len(nest.parallel)
    expect(len(nest.maps) == len(operands), f"has {len(nest.maps)} indexing maps for {len(operands)} operands")
    for position, (map_, value) in enumerate(zip(nest.maps, operands)):
        rank = rank_of(value)
        if map_.dims != loops:
            fault = f"takes {map_.dims} dimensions, but the operation has {loops} loops"
        elif len(map_.results) != rank:
            fault = f"gives {len(map_.results)} indices, but the operand has rank {rank}"
        elif map_.symbols or any(not isinstance(leaf, int | Dim) for expr in map_.results for leaf in leaves(expr)):
            fault = "cannot have symbols"
        else:
            continue
        raise IllegalError(f"the indexing map of operand {position} ({value.type}), {map_}, {fault}")
    bare = {expr for map_ in nest.maps for expr in map_.results}
    for loop in map(Dim, range(loops)):
        expect(loop in bare, f"no operand gives the size of loop {loop}: it stands alone in no indexing map")
    if operands:
        # MLIR lets an empty dimension pass for any size, so that fault is left to the run.
        shapes = [tuple(size or None for size in shape_of(value.type) or ()) for value in operands]
        loop_sizes(nest.maps, shapes, IllegalError)


def _verify_body(nest: Nest) -> None:
    op = nest.op
    expect(len(op.regions) == 1 and len(op.regions[0]) == 1, "needs a body of one block")
    arguments, operations = op.body.arguments, op.body.operations
    expect(len(arguments) == len(op.operands), f"has {len(arguments)} body arguments for {len(op.operands)} operands")
    for position, (argument, value) in enumerate(zip(arguments, op.operands)):
        if argument.type != element_of(value.type):
            raise IllegalError(f"body argument {position} has type {argument.type}, but its operand has {value.type}")
    expect(operations and operations[-1].name == "linalg.yield", "its body must end in linalg.yield")
    yielded = [value.type for value in operations[-1].operands]
    wanted = [element_of(value.type) for value in nest.outputs]
    if yielded != wanted:
        raise IllegalError(
            f"its body yields ({', '.join(map(str, yielded))}), but its outputs hold ({', '.join(map(str, wanted))})"
        )
    for index in index_operations(op.body):
        if (loop := Index.of(index).dim) >= len(nest.parallel):
            raise IllegalError(f"asks for loop {loop} of {len(nest.parallel)}").at(index)
