"""Which loops of a nest are lanes and which are steps, and how its operands look along them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

from tosaref.dialects.linalg.indexing import (
    cut,
    divides,
    linear,
    loop_sizes,
    loops_of,
    spread,
    tile_gatherer,
    tile_shape,
    viewer,
)
from tosaref.dialects.linalg.nest import Nest
from tosaref.ir import AffineMap, Array, Dim, UnpredictableError
from tosaref.runtime import Machine

GATHERED = 2**20
"""A map that divides makes a copy and not a view. It may hold this many elements, or as many as the operands."""


@dataclass(frozen=True, slots=True)
class Plan:
    """What follows from the shapes of the operands."""

    sizes: list[int]
    lanes: list[int]
    steps: list[int]
    views: list[Callable[[Array], Array]]
    """Each gives an operand an axis for each step, then one for each lane."""
    placements: list[Callable[[Array], Array]] | None
    """Each makes a whole output of its lanes. None unless every step writes all of every output."""
    room: int | None
    """The lanes that the views may cover at once, if all of them would make too large a copy."""


def planned(nest: Nest, shapes: Sequence[tuple[int, ...]], machine: Machine) -> Plan:
    sizes = loop_sizes(nest.maps, shapes, UnpredictableError) if shapes else []
    written = list(zip(nest.maps, shapes))[nest.inputs :]
    apart = [_kept_apart(map_, sizes) for map_, _ in written]
    lanes = [
        loop
        for loop, parallel in enumerate(nest.parallel)
        if (parallel and sizes[loop] == 1) or (apart and all(loop in loops for loops in apart))
    ]
    steps = [loop for loop in range(len(sizes)) if loop not in lanes]
    views = [viewer(map_, sizes, steps + lanes, machine) for map_ in nest.maps]
    placements = [place for map_, shape in written if (place := _placement(map_, shape, sizes, lanes))]
    room = _room(nest, sizes, lanes, max(GATHERED, sum(map(prod, shapes)))) if steps else None
    return Plan(sizes, lanes, steps, views, placements if len(placements) == len(written) else None, room)


def narrowed(plan: Plan, nest: Nest, lanes: Sequence[slice]) -> Plan:
    """The plan for a tile of the lanes."""
    order, tile = plan.steps + plan.lanes, [slice(None)] * len(plan.steps) + list(lanes)
    sizes = [len(range(size)[tile[order.index(loop)]]) for loop, size in enumerate(plan.sizes)]

    def within(map_: AffineMap, view: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return tile_gatherer(map_, plan.sizes, order, tile) if divides(map_) else lambda array: cut(view(array), tile)

    return replace(plan, sizes=sizes, views=list(map(within, nest.maps, plan.views)))


def _room(nest: Nest, sizes: Sequence[int], lanes: list[int], limit: int) -> int | None:
    gathers = [loops_of(map_) for map_ in nest.maps if divides(map_)]
    if all(prod(sizes[loop] for loop in loops) <= limit for loops in gathers):
        return None
    # Halve the piece until its copies fit.
    room = prod(sizes[loop] for loop in lanes)
    while room > 1:
        room //= 2
        extents = list(sizes)
        for loop, part in zip(lanes, tile_shape([sizes[loop] for loop in lanes], room)):
            extents[loop] = part
        if all(prod(extents[loop] for loop in loops) <= limit for loops in gathers):
            break
    return room


def _kept_apart(map_: AffineMap, sizes: Sequence[int]) -> set[int]:
    """The loops whose index follows from the element that the map picks."""
    loops: set[int] = set()
    for form in filter(None, map(linear, map_.results)):
        terms = sorted((abs(factor), loop) for loop, factor in form.factors.items() if factor)
        reach = 0
        for factor, loop in terms:
            if factor <= reach:
                break
            reach += factor * (sizes[loop] - 1)
        else:
            loops.update(loop for _, loop in terms)
    return loops


def _placement(
    map_: AffineMap, shape: tuple[int, ...], sizes: Sequence[int], lanes: list[int]
) -> Callable[[Array], Array] | None:
    """A function from lanes to a whole output, if the map only permutes them and adds dimensions of size 1."""
    picked = [expr.position for expr, size in zip(map_.results, shape) if isinstance(expr, Dim) and size != 1]
    extents = tuple(sizes[loop] for loop in lanes)
    if len(set(picked)) != len(picked) or not set(picked) <= set(lanes) or prod(shape) != prod(extents):
        return None
    if divides(map_) or any(sizes[loop] > 1 for loop in loops_of(map_).difference(picked)):
        return None
    axes = [lanes.index(loop) for loop in picked] + [axis for axis, loop in enumerate(lanes) if loop not in picked]
    unmoved = shape == extents and picked == sorted(picked)

    def place(value: Array) -> Array:
        whole = spread(value, extents)
        return whole if unmoved else whole.transpose(axes).reshape(shape)

    return place
