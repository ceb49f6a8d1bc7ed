"""The structured operations: how each one's attributes give its loops and indexing maps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from tosaref.dialects.common.control import integers
from tosaref.dialects.legacy import operation, terminator
from tosaref.dialects.linalg.evaluation import INDICES, Evaluation
from tosaref.dialects.linalg.indexing import loops_of
from tosaref.dialects.linalg.named import NAMED
from tosaref.dialects.linalg.nest import STRUCTURED, Nest, rank_of, verify_nest
from tosaref.ir import INDEX, AffineMap, Operation
from tosaref.runtime import Kernel, Machine, expect, expect_counts

Describe: TypeAlias = Callable[[Operation], Nest]

_STRAY = "stray linalg.index"
"""A key in `Machine.state`, so that verification searches the module only once."""

terminator("linalg.yield")


def structured(*names: str) -> Callable[[Describe], Describe]:
    """Register the function that checks the attributes of these operations and gives their nest."""

    def register(describe: Describe) -> Describe:
        STRUCTURED.update(names)
        operation(*names, verify=lambda op, machine: verify_nest(describe(op)))(
            lambda op, machine: Evaluation(describe(op), machine).run
        )
        return describe

    return register


@structured("linalg.generic")
def generic(op: Operation) -> Nest:
    kinds = op.get("iterator_types")
    expect(
        isinstance(kinds, tuple)
        and all(isinstance(k, str) and k in ("parallel", "reduction", "window") for k in kinds),
        "iterator_types must be a list of 'parallel' and 'reduction'",
    )
    return Nest(op, len(op.segments(2)[0]), _user_maps(op), tuple(kind == "parallel" for kind in kinds))


@structured(*NAMED)
def named(op: Operation) -> Nest:
    definition = NAMED[op.name]
    inputs = len(definition.operands) - 1
    rank = _one_output(op, inputs)
    if definition.user_maps and "indexing_maps" in op.attributes:
        maps = _user_maps(op)
    else:
        # The convolutions without channels have no such attributes.
        count, fixed = len(definition.windows), "c" not in definition.loops
        steps = [[1] * count if fixed else _window_steps(op, name, count) for name in ("strides", "dilations")]
        maps = definition.maps(rank, *steps)
    return Nest(op, inputs, maps, definition.parallel(rank))


@structured("linalg.fill_rng_2d")
def fill_rng_2d(op: Operation) -> Nest:
    _one_output(op, 3)
    return Nest(op, 3, (AffineMap.of(2, ()),) * 3 + (AffineMap.of(2, range(2)),), (True, True))


@structured("linalg.contract")
def contract(op: Operation) -> Nest:
    _one_output(op, 2)
    maps = _user_maps(op)
    expect(maps, "needs indexing maps")
    return Nest(op, 2, maps, tuple(loop in loops_of(maps[-1]) for loop in range(maps[-1].dims)))


@structured("linalg.elementwise", "linalg.elemwise_unary", "linalg.elemwise_binary")
def elementwise(op: Operation) -> Nest:
    inputs = len(op.segments(2)[0])
    rank = _one_output(op, inputs)
    if "indexing_maps" in op.attributes:
        return Nest(op, inputs, _user_maps(op), (True,) * rank)
    maps = tuple(AffineMap.of(rank, range(rank if rank_of(value) else 0)) for value in op.operands)
    return Nest(op, inputs, maps, (True,) * rank)


@structured("linalg.map")
def map_(op: Operation) -> Nest:
    expect(op.operands, "needs an output")
    rank = rank_of(op.operands[-1])
    return Nest(op, len(op.operands) - 1, (AffineMap.of(rank, range(rank)),) * len(op.operands), (True,) * rank)


@structured("linalg.reduce")
def reduce(op: Operation) -> Nest:
    inputs, odd = divmod(len(op.operands), 2)
    expect(inputs and not odd, f"needs as many outputs as inputs, but has {len(op.operands)} operands")
    rank = rank_of(op.operands[0])
    kept = _other_axes(op, rank)
    maps = (AffineMap.of(rank, range(rank)),) * inputs + (AffineMap.of(rank, kept),) * inputs
    return Nest(op, inputs, maps, tuple(loop in kept for loop in range(rank)))


@structured("linalg.broadcast")
def broadcast(op: Operation) -> Nest:
    expect_counts(op, 2, None, 1)
    rank = rank_of(op.operands[1])
    return Nest(op, 1, (AffineMap.of(rank, _other_axes(op, rank)), AffineMap.of(rank, range(rank))), (True,) * rank)


@structured("linalg.transpose")
def transpose(op: Operation) -> Nest:
    expect_counts(op, 2, None, 1)
    rank, permutation = rank_of(op.operands[1]), integers(op, "permutation")
    expect(sorted(permutation) == list(range(rank)), f"{list(permutation)} is not a permutation of {rank} dimensions")
    source = AffineMap.of(rank, map(permutation.index, range(rank)))
    return Nest(op, 1, (source, AffineMap.of(rank, range(rank))), (True,) * rank)


def _verify_index(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    expect(op.results[0].type == INDEX, f"must give an index, not {op.results[0].type}")
    expect(type(op.get("dim")) is int and op.get("dim") >= 0, "dim must be the number of a loop")
    if _STRAY not in machine.state:
        machine.state[_STRAY] = set(_stray_indices(machine.module, machine))
    expect(op not in machine.state[_STRAY], "must stand in the body of a structured operation")


def _stray_indices(op: Operation, machine: Machine) -> Iterator[Operation]:
    """Those with no loops around them. An operation that tosaref lacks may be structured."""
    for inner in (inner for region in op.regions for block in region for inner in block.operations):
        if inner.name == "linalg.index":
            yield inner
        elif inner.regions and inner.name in machine.registry and inner.name not in STRUCTURED:
            yield from _stray_indices(inner, machine)


@operation("linalg.index", verify=_verify_index, lanewise=True)
def index(op: Operation, machine: Machine) -> Kernel:
    loop = op.get("dim")
    return lambda: machine.state[INDICES][loop]


def _one_output(op: Operation, inputs: int) -> int:
    """Check the numbers of operands, and give the rank of the output."""
    ins, outs = op.segments(2)
    expect((len(ins), len(outs)) == (inputs, 1), f"needs {inputs} ins and 1 outs, but has {len(ins)} and {len(outs)}")
    return rank_of(outs[0])


def _user_maps(op: Operation) -> tuple[AffineMap, ...]:
    maps = op.get("indexing_maps")
    expect(
        isinstance(maps, tuple) and all(isinstance(each, AffineMap) for each in maps),
        "indexing_maps must be a list of affine maps",
    )
    return tuple(maps)


def _other_axes(op: Operation, rank: int) -> list[int]:
    listed = integers(op, "dimensions")
    others = [axis for axis in range(rank) if axis not in listed]
    expect(len(others) + len(listed) == rank, f"dimensions {list(listed)} must be distinct and below the rank, {rank}")
    return others


def _window_steps(op: Operation, name: str, count: int) -> list[int]:
    steps = op.get(name, np.ones(count, np.int64))
    expect(
        isinstance(steps, np.ndarray) and steps.shape == (count,) and steps.dtype.kind == "i",
        f"{name} must be a dense constant of {count} integers",
    )
    return list(steps.tolist())
