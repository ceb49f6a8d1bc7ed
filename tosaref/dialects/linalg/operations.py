"""The structured operations whose attributes give their loops and indexing maps, and those that stand in a body."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from tosaref.dialects.common.shaped import ranked, shown
from tosaref.dialects.linalg import DIALECT, history, syntax
from tosaref.dialects.linalg.bodies import PRODUCT, Formula, chosen_body, implied_body
from tosaref.dialects.linalg.definition import Casting, Mapped
from tosaref.dialects.linalg.evaluation import INDICES
from tosaref.dialects.linalg.indexing import loops_of
from tosaref.dialects.linalg.nest import Index, Nest, Structured, elementwise_maps, is_structured, rank_of
from tosaref.dialects.linalg.structured import one_output, structured
from tosaref.ir import F64, I32, INDEX, MOVES, AffineExpr, AffineMap, Dim, IllegalError, Number, Operation, Upgrade
from tosaref.runtime import Kernel, Machine, expect, expect_counts

_STRAY = "stray linalg.index"
"""A key in `Machine.state`, so that verification searches the module only once."""

DIALECT.terminator("linalg.yield", syntax=syntax.YIELD)


class Generic(Structured):
    indexing_maps: tuple[AffineMap, ...]
    iterator_types: tuple[Literal["parallel", "reduction", "window"], ...]
    without_effect = (*Structured.without_effect, "doc", "library_call")


@structured(
    "linalg.generic", reduces=True, attributes=Generic, syntax=syntax.GENERIC, history=[Upgrade(history.iterator_types)]
)
def generic(op: Operation) -> Nest:
    traits = Generic.of(op)
    parallel = tuple(kind == "parallel" for kind in traits.iterator_types)
    return Nest(op, len(op.segments(2)[0]), traits.indexing_maps, parallel)


def _random(op: Operation) -> Formula:
    """A step of a linear congruential generator for each index, scaled to lie between the two bounds."""
    low, high, seed = range(3)
    state: Formula = seed
    for loop in range(2):
        mixed = ("add", ("cast", ("index", loop), I32), state)
        state = ("add", ("mul", mixed, Number(1103515245, I32)), Number(12345, I32))
    positive = ("add", ("cast", state, F64), Number(2147483647.0, F64))
    scale = ("mul", ("sub", high, low), Number(2.3283064e-10, F64))
    return ("cast", ("add", ("mul", positive, scale), low))


@structured("linalg.fill_rng_2d", attributes=Structured, syntax=syntax.NAMED, history=[implied_body(_random)])
def fill_rng_2d(op: Operation) -> Nest:
    one_output(op, 3)
    return Nest(op, 3, (AffineMap.of(2, ()),) * 3 + (AffineMap.of(2, range(2)),), (True, True))


@structured(
    "linalg.contract", reduces=True, attributes=Mapped, syntax=syntax.NAMED, history=[implied_body(PRODUCT, casts=True)]
)
def contract(op: Operation) -> Nest:
    one_output(op, 2)
    maps = Mapped.of(op).indexing_maps
    expect(len(maps) == 3, f"has {len(maps)} indexing maps for 3 operands")
    for map_ in maps:
        picks = all(isinstance(expr, Dim) for expr in map_.results) and len(loops_of(map_)) == len(map_.results)
        expect(picks, f"the indexing map {map_} must be a projected permutation")
    left, right, kept = map(loops_of, maps)
    expect((left | right) - kept == (left & right) - kept != set(), "must contract some loops, each in both inputs")
    return Nest(op, 2, maps, tuple(loop in kept for loop in range(maps[-1].dims)))


class Elementwise(Structured):
    kind: Any
    indexing_maps: tuple[AffineMap, ...]


def _identity_maps(op: Operation, release: int) -> None:
    if op.operands:
        rank = rank_of(op.operands[-1])
        op.attributes.setdefault("indexing_maps", (AffineMap.of(rank, range(rank)),) * len(op.operands))


@structured(
    "linalg.elementwise",
    attributes=Elementwise,
    syntax=syntax.NAMED,
    history=[chosen_body("kind"), Upgrade(_identity_maps)],
)
def elementwise(op: Operation) -> Nest:
    inputs = len(op.segments(2)[0])
    return Nest(op, inputs, Elementwise.of(op).indexing_maps, (True,) * one_output(op, inputs))


class Elemwise(Casting):
    fun: Any = None


@structured(
    "linalg.elemwise_unary", attributes=Elemwise, syntax=syntax.NAMED, history=[chosen_body("fun", "exp", casts=True)]
)
@structured(
    "linalg.elemwise_binary", attributes=Elemwise, syntax=syntax.NAMED, history=[chosen_body("fun", "add", casts=True)]
)
def elemwise(op: Operation) -> Nest:
    inputs = len(op.segments(2)[0])
    rank = one_output(op, inputs)
    return Nest(op, inputs, elementwise_maps(op, rank), (True,) * rank)


@structured("linalg.map", attributes=Structured, syntax=syntax.MAP, history=[Upgrade(history.output_argument)])
def map_(op: Operation) -> Nest:
    expect(op.operands, "needs an output")
    rank = rank_of(op.operands[-1])
    return _strict(
        Nest(op, len(op.operands) - 1, (AffineMap.of(rank, range(rank)),) * len(op.operands), (True,) * rank)
    )


class Dimensions(Structured):
    dimensions: tuple[int, ...]


@structured("linalg.reduce", reduces=True, attributes=Dimensions, syntax=syntax.REDUCE)
def reduce(op: Operation) -> Nest:
    inputs, odd = divmod(len(op.operands), 2)
    expect(inputs and not odd, f"needs as many outputs as inputs, but has {len(op.operands)} operands")
    rank = rank_of(op.operands[0])
    listed = Dimensions.of(op).dimensions
    kept = _other_axes(listed, rank)
    expect(list(listed) == sorted(listed), f"dimensions {list(listed)} must be in rising order")
    maps = (AffineMap.of(rank, range(rank)),) * inputs + (AffineMap.of(rank, kept),) * inputs
    return _strict(Nest(op, inputs, maps, tuple(loop in kept for loop in range(rank))))


@structured("linalg.broadcast", attributes=Dimensions, syntax=syntax.BROADCAST, history=[implied_body(0)])
def broadcast(op: Operation) -> Nest:
    expect_counts(op, 2, None, 1)
    rank = rank_of(op.operands[1])
    source = AffineMap.of(rank, _other_axes(Dimensions.of(op).dimensions, rank))
    return _strict(Nest(op, 1, (source, AffineMap.of(rank, range(rank))), (True,) * rank))


class Transpose(Structured):
    permutation: tuple[int, ...]


@structured("linalg.transpose", attributes=Transpose, syntax=syntax.TRANSPOSE, history=[implied_body(0)])
def transpose(op: Operation) -> Nest:
    expect_counts(op, 2, None, 1)
    rank, permutation = rank_of(op.operands[1]), Transpose.of(op).permutation
    expect(sorted(permutation) == list(range(rank)), f"{list(permutation)} is not a permutation of {rank} dimensions")
    source = AffineMap.of(rank, map(permutation.index, range(rank)))
    return _strict(Nest(op, 1, (source, AffineMap.of(rank, range(rank))), (True,) * rank))


def _verify_index(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    expect(op.results[0].type == INDEX, f"must give an index, not {op.results[0].type}")
    expect(Index.of(op).dim >= 0, "dim must be the number of a loop")
    if _STRAY not in machine.state:
        machine.state[_STRAY] = set(_stray_indices(machine.module, machine))
    expect(op not in machine.state[_STRAY], "must stand in the body of a structured operation")


def _stray_indices(op: Operation, machine: Machine) -> Iterator[Operation]:
    """Those with no loops around them. An operation that tosaref lacks may be structured."""
    for inner in (inner for region in op.regions for block in region for inner in block.operations):
        if inner.name == "linalg.index":
            yield inner
        elif inner.regions and inner.name in machine.registry and not is_structured(inner):
            yield from _stray_indices(inner, machine)


@DIALECT.operation(
    "linalg.index", effect=MOVES, attributes=Index, syntax=syntax.INDEX_, verify=_verify_index, lanewise=True
)
def index(op: Operation, machine: Machine) -> Kernel:
    loop = Index.of(op).dim
    return lambda: machine.state[INDICES][loop]


def _strict(nest: Nest) -> Nest:
    """Unlike a generic, these operations need a loop's size to be written alike in all operands."""
    sizes: dict[AffineExpr, int | None] = {}
    for map_, value in zip(nest.maps, nest.op.operands):
        for loop, size in zip(map_.results, ranked(value.type)):
            if sizes.setdefault(loop, size) != size:
                raise IllegalError(f"its operands give loop {loop} the sizes {shown([sizes[loop], size])}")
    return nest


def _other_axes(listed: Sequence[int], rank: int) -> list[int]:
    others = [axis for axis in range(rank) if axis not in listed]
    expect(len(others) + len(listed) == rank, f"dimensions {list(listed)} must be distinct and below the rank, {rank}")
    return others
