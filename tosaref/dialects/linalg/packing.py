"""linalg.pack and linalg.unpack: between a plain layout and tiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tosaref.dialects.common.shaped import Mixed, expect_operands, mixed, ranked, resolved, shown
from tosaref.dialects.linalg import DIALECT, history, syntax
from tosaref.dialects.linalg.nest import verify_results
from tosaref.ir import (
    MOVES,
    Array,
    Attributes,
    Error,
    Former,
    IllegalError,
    Misfit,
    Operation,
    Shape,
    TensorType,
    UnpredictableError,
    UnsupportedError,
    Upgrade,
    element_of,
    unequal,
)
from tosaref.runtime import Kernel, Machine, MemRef, expect, rearranged


class Layout(Attributes):
    outer_dims_perm: tuple[int, ...] = ()
    inner_dims_pos: tuple[int, ...]
    static_inner_tiles: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Tiling:
    """A packed value has the plain one's axes in the order `outer`, then a tile for each axis in `inner`."""

    outer: tuple[int, ...]
    inner: tuple[int, ...]
    tiles: Mixed
    padded: bool
    """Whether the tiles may reach past the end of the plain value."""
    spare: bool
    """Whether whole tiles may lie past it."""

    @property
    def axes(self) -> list[int]:
        """The packed axes in the order that puts each tile right after the axis that counts it."""
        sources = self.outer + self.inner
        return sorted(range(len(sources)), key=sources.__getitem__)

    def check(self, plain: Shape, packed: Shape, tiles: Sequence[int | None], fault: type[Error]) -> None:
        sizes = dict(zip(self.inner, tiles))
        if any(tile is not None and tile <= 0 for tile in tiles):
            raise fault(f"the tiles {shown(tiles)} must be positive")
        if any(None not in pair and pair[0] != pair[1] for pair in zip(tiles, packed[len(plain) :])):
            error = fault(f"the packed shape {shown(packed)} does not end in the tiles {shown(tiles)}")
            raise error.about([*unequal(tiles, packed[len(plain) :]), *self._misfits(plain, packed, sizes).values()])
        if misfits := self._misfits(plain, packed, sizes):
            raise fault(next(iter(misfits))).about(misfits.values())

    def _misfits(self, plain: Shape, packed: Shape, sizes: dict[int, int | None]) -> dict[str, Misfit]:
        misfits = {}
        for axis, count in zip(self.outer, packed):
            size, tile = plain[axis], sizes.get(axis, 1)
            if size is None or tile is None or count is None:
                continue
            excess = count * tile - size
            if excess < 0 or (excess and not self.padded) or (excess >= tile and not self.spare):
                complaint = f"{count} tiles of {tile} do not fit dimension {axis} of the shape {shown(plain)}"
                misfits[complaint] = Misfit(int(size), int(count * tile), exact=True)
        return misfits


def _tiling(op: Operation, packs: bool) -> Tiling:
    expect_operands(op, 2, None)
    source, destination, *sizes = op.operands
    padding = []
    if packs:
        sources, destinations, padding, sizes = op.segments(4)
        expect(len(sources) == len(destinations) == 1 >= len(padding), "needs one source and one destination")
    for value in padding:
        expect(value.type == element_of(source.type), f"cannot pad {source.type} with a value of type {value.type}")
    verify_results(op, [destination])
    plain, packed = (ranked(value.type) for value in (source, destination)[:: 1 if packs else -1])
    axes, layout = range(len(plain)), Layout.of(op)
    outer, inner = layout.outer_dims_perm or tuple(axes), layout.inner_dims_pos
    tiles = mixed(op, "static_inner_tiles", sizes)
    expect(sorted(outer) == list(axes), f"{list(outer)} is not a permutation of {len(axes)} dimensions")
    expect(len(set(inner) & set(axes)) == len(inner), f"{list(inner)} must be distinct and below the rank, {len(axes)}")
    expect(len(tiles) == len(inner), f"has {len(tiles)} tiles for {len(inner)} dimensions")
    expect(len(packed) == len(plain) + len(inner), f"{shown(packed)} cannot be {shown(plain)} with {len(inner)} tiles")
    tiling = Tiling(outer, inner, tiles, bool(padding) or not packs, history.LOOSE_TILES in op.older)
    tiling.check(plain, packed, tiles, IllegalError)
    alike = history.LOOSE_TILES in op.older or packed[len(plain) :] == tiles
    expect(alike, f"the packed shape {shown(packed)} must be static just where the tiles {shown(tiles)} are")
    if element_of(source.type) != element_of(destination.type):
        raise UnsupportedError(f"MLIR does not say how {source.type} becomes {destination.type}")
    return tiling


def _verify(packs: bool, op: Operation, machine: Machine) -> None:
    _tiling(op, packs)


def _repack(packs: bool, op: Operation, machine: Machine) -> Kernel:
    tiling = _tiling(op, packs)
    paddings = int(packs and tiling.padded)

    def run(source: Any, destination: Any, *rest: Any) -> Any:
        plain, packed = (source.shape, destination.shape) if packs else (destination.shape, source.shape)
        tiles = resolved(tiling.tiles, iter(rest[paddings:]), machine)
        tiling.check(plain, packed, tiles, UnpredictableError)
        sizes = dict(zip(tiling.inner, tiles))
        whole = [packed[tiling.outer.index(axis)] * sizes.get(axis, 1) for axis in range(len(plain))]
        inside = (*map(slice, plain), ...)

        def pack(array: Array, *padding: Array) -> Array:
            if padding:
                array, values = np.full(whole, padding[0], array.dtype), array
                array[inside] = values
            return array.reshape([packed[axis] for axis in tiling.axes]).transpose(np.argsort(tiling.axes).tolist())

        def unpack(array: Array) -> Array:
            return array.transpose(tiling.axes).reshape(whole)[inside]

        value = source.read(...) if type(source) is MemRef else source
        value = rearranged(pack, value, *rest[:paddings]) if packs else rearranged(unpack, value)
        return value if isinstance(op.operands[1].type, TensorType) else destination.write(value)

    return run


for _name, _packs, _syntax in (("pack", True, syntax.PACK), ("unpack", False, syntax.UNPACK)):
    DIALECT.operation(
        f"linalg.{_name}",
        effect=MOVES,
        verify=partial(_verify, _packs),
        attributes=Layout,
        syntax=_syntax,
        history=[Former(f"tensor.{_name}", 20), Upgrade(history.loose_tiles), Upgrade(history.packed_buffers)],
    )(partial(_repack, _packs))
