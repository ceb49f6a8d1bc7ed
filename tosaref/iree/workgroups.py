"""How many workgroups a launch of a dispatch has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tosaref.iree.executables import CONFIG, EXPORT, HINT, WORKGROUP_COUNT, WORKGROUP_ID
from tosaref.iree.launches import Launch
from tosaref.iree.slices import backward, evaluated, named
from tosaref.plugin import INDEX, Block, Evaluate, Operation, UnsupportedError

Grid: TypeAlias = tuple[int, ...]
UNCOUNTED = "no dump so far says how many workgroups this dispatch has"
_PLACEHOLDER = ".dispatch.workgroup_count_"


def count_regions(dump: Operation) -> dict[str, Block]:
    """By dispatch, the regions that compute a count, and no longer only stand in for one."""
    return {
        op.get("sym_name" if op.name == EXPORT else "function_ref"): op.body
        for op in (*named(dump, EXPORT), *named(dump, CONFIG))
        if op.regions and op.regions[0] and op.body.operations
        if not any(_PLACEHOLDER in inner.name for inner in op.walk())
    }


def counted(region: Block, launch: Launch, evaluate: Evaluate) -> Grid:
    workload = [value for value in region.arguments if value.type == INDEX]
    known = {value: launch.workload[n] for n, value in enumerate(workload) if n in launch.workload}
    return _padded(evaluated(region.operations[-1].operands, known, evaluate))


def hinted(function: Operation, launch: Launch, evaluate: Evaluate) -> Grid:
    """The greatest of the function's hints along each axis."""
    grids = []
    for op in named(function, HINT):
        dynamic = evaluated(op.operands, launch.known(function), evaluate)
        grids.append(_padded([dynamic.pop(0) if size < 0 and dynamic else size for size in op.get("static_sizes")]))
    return tuple(map(max, zip(*grids)))


def is_whole(function: Operation) -> bool:
    """Whether it still has the loop over workgroups in it, so that one call does all the work."""
    return bool(workgroup_loops(function)) and not _axes(function)


def workgroup_loops(function: Operation) -> list[Operation]:
    return [op for op in named(function, "scf.forall") if "workgroup_mapping" in str(op.attributes.get("mapping"))]


def implied(function: Operation) -> Grid:
    """Where no dump has given a count: any must do along an axis on which a loop strides by it."""
    steps = backward(op.operands[2] for op in named(function, "scf.for") if len(op.operands) > 2)
    axes = _axes(function)
    if axes - {op.get("dimension") for op in steps if op.name == WORKGROUP_COUNT}:
        raise UnsupportedError(UNCOUNTED).at(function)
    return tuple(2 if axis in axes else 1 for axis in range(3))


def _axes(function: Operation) -> set[int]:
    used = {value for op in function.walk() for value in op.operands}
    return {op.get("dimension") for op in named(function, WORKGROUP_ID) if op.results[0] in used}


def _padded(counts: Sequence[int]) -> Grid:
    return (*counts, 1, 1, 1)[:3]
