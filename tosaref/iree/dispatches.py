"""Follows each dispatch through the dumps of a compilation."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tosaref.iree import DIALECT
from tosaref.iree.approximations import grant_latitude
from tosaref.iree.executables import CONSTANT, HINT, SUBSPAN
from tosaref.iree.harness import harness
from tosaref.iree.launches import Launch, launches_of
from tosaref.iree.native_harness import native_harness
from tosaref.iree.slices import named
from tosaref.iree.workgroups import UNCOUNTED, Grid, count_regions, counted, hinted, implied, is_whole
from tosaref.plugin import Block, Error, Evaluate, Operation, Type, UnsupportedError

_SYMBOL = re.compile(r'@"?([^\s"(]+)')


@dataclass
class _Dispatch:
    """What the dumps so far have said of one."""

    launches: list[Launch]
    constants: dict[int, Type]
    grids: list[Grid] | None = None
    others: dict[str, Operation] = field(default_factory=dict)
    """The globals and functions beside it, which a dump of the function alone leaves out."""


class Dispatches:
    def __init__(self, evaluate: Evaluate) -> None:
        self._evaluate = evaluate
        self._known: dict[str, _Dispatch] = {}

    def __call__(self, dump: Operation) -> dict[str, Operation | str | Error]:
        regions = count_regions(dump)
        units: dict[str, Operation | str | Error] = {}
        for name, op, symbols in _members(dump):
            try:
                if op.name == "llvm.func" and name in self._known:
                    units[name] = self._native(name, symbols, regions.get(name))
                elif op.name == "func.func" and op.regions and op.regions[0] and (name in self._known or _is_entry(op)):
                    units[name] = self._unit(name, op, symbols, regions.get(name))
            except Error as error:
                # What goes wrong in working out a launch is no evidence against the dump.
                units[name] = UnsupportedError(error.message).at(op)
        return units

    def _native(self, name: str, symbols: dict[str, Operation], region: Block | None) -> str:
        dispatch = self._known[name]
        if region:
            self._count(dispatch, region)
        if not dispatch.grids:
            raise UnsupportedError(UNCOUNTED)
        return native_harness(name, symbols, dispatch.constants, list(zip(dispatch.launches, dispatch.grids)))

    def _count(self, dispatch: _Dispatch, region: Block) -> None:
        dispatch.grids = None
        dispatch.grids = [counted(region, launch, self._evaluate) for launch in dispatch.launches]

    def _unit(self, name: str, function: Operation, symbols: dict[str, Operation], region: Block | None) -> Operation:
        if name not in self._known:
            function = function.clone()
            grant_latitude(function)
            constants = {op.get("ordinal"): op.results[0].type for op in named(function, CONSTANT)}
            self._known[name] = _Dispatch(launches_of(function, self._evaluate), constants)
        dispatch = self._known[name]
        dispatch.others |= {key: op for key, op in symbols.items() if op.get("sym_visibility", "public") == "private"}
        if region:
            self._count(dispatch, region)
        elif named(function, HINT):
            dispatch.grids = None
            dispatch.grids = [hinted(function, launch, self._evaluate) for launch in dispatch.launches]
        grids = (not is_whole(function) and dispatch.grids) or [implied(function)] * len(dispatch.launches)
        return harness(function, dispatch.constants, list(zip(dispatch.launches, grids)), [*dispatch.others.values()])


def _is_entry(function: Operation) -> bool:
    public = function.get("sym_visibility", "public") == "public"
    return public and not function.body.arguments and bool(named(function, SUBSPAN))


def _members(dump: Operation) -> Iterator[tuple[str, Operation, dict[str, Operation]]]:
    """Each symbol of each module, with all those of that module."""
    for module in named(dump, "builtin.module"):
        symbols = {name: op for block in module.regions[0] for op in block.operations if (name := _name(op))}
        yield from ((name, op, symbols) for name, op in symbols.items())


def _name(op: Operation) -> str | None:
    if op.unread and (found := _SYMBOL.search(op.unread)):
        return found[1]
    name = op.attributes.get("sym_name")
    return name if isinstance(name, str) else None


DIALECT.units = Dispatches
