"""Offsets, sizes and strides: the slices of a tensor and the subviews of a memref."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tosaref.dialects.common.history import MIXED_LISTS
from tosaref.dialects.common.shaped import Mixed, expect_same_element, mixed, ranked, resolved, shown
from tosaref.ir import (
    Attributes,
    History,
    IllegalError,
    Misfit,
    Operation,
    Shape,
    Type,
    UnpredictableError,
    UnsupportedError,
    Upgrade,
    outside,
)
from tosaref.runtime import Machine, expect

_UNCHECKED = "unchecked bounds"


class Sliced(Attributes):
    static_offsets: tuple[int, ...]
    static_sizes: tuple[int, ...]
    static_strides: tuple[int, ...]


def _unchecked_bounds(op: Operation, release: int) -> None:
    """Before release 21, a slice that the types show to be out of bounds was legal until it ran.

    Unlike what `tightening` covers, it is no evidence of an older release: no release gives it a meaning.
    """
    if release < 21:
        op.older |= {_UNCHECKED}


SLICE_HISTORY: History = (*MIXED_LISTS, Upgrade(_unchecked_bounds))


def _is_within(offset: int, size: int, stride: int, extent: int) -> bool:
    """Along one axis, as MLIR's runtime verification has it: an empty range may start at the end."""
    if size <= 0:
        return size == 0 and 0 <= offset <= extent
    return 0 <= offset < extent and 0 <= offset + (size - 1) * stride < extent


class Window(NamedTuple):
    offsets: list[int]
    sizes: list[int]
    strides: list[int]

    def expect_within(self, shape: Sequence[int]) -> None:
        for offset, size, stride, extent in zip(self.offsets, self.sizes, self.strides, shape):
            if not _is_within(offset, size, stride, extent):
                raise UnpredictableError(
                    f"the slice with offsets {self.offsets}, sizes {self.sizes} and strides {self.strides} "
                    f"is out of bounds for shape {list(shape)}"
                ).about(self._misfits(shape))

    def _misfits(self, shape: Sequence[int]) -> Iterator[Misfit]:
        for offset, size, stride, extent in zip(self.offsets, self.sizes, self.strides, shape):
            if not _is_within(offset, size, stride, extent):
                ends = [offset + max(size - 1, 0) * stride, offset]
                yield Misfit(-size, 0) if size < 0 else max(outside(ends, [extent, extent]))

    def selection(self) -> tuple[Any, ...]:
        """The NumPy index of a window that is in bounds and not empty."""
        slices = []
        for offset, size, stride in zip(self.offsets, self.sizes, self.strides):
            step = stride if size > 1 else 1
            if step == 0:
                raise UnsupportedError("tosaref has no slices of a tensor with a stride of 0")
            stop = offset + size * step
            slices.append(slice(offset, stop if stop >= 0 else None, step))
        return (*slices, ...)


class Slice(NamedTuple):
    """A window as the IR states it."""

    offsets: Mixed
    sizes: Mixed
    strides: Mixed

    @staticmethod
    def of(op: Operation, leading: int) -> Slice:
        """The slice of an operation that has `leading` operands before the dynamic offsets."""
        groups = op.segments(leading + 3)
        expect(all(len(group) == 1 for group in groups[:leading]), f"needs {leading} operands before its offsets")
        names = ("static_offsets", "static_sizes", "static_strides")
        return Slice(*(mixed(op, name, group) for name, group in zip(names, groups[leading:])))

    def window(self, operands: Sequence[Any], machine: Machine) -> Window:
        rest = iter(operands)
        return Window(*(resolved(items, rest, machine) for items in self))

    def kept_axes(self, whole: Type, part: Type) -> list[int]:
        """The axes of `whole` that remain in `part`, the type of this slice, which may drop sizes of 1."""
        expect_same_element(whole, part)
        for noun, items in zip(self._fields, self):
            if len(items) != len(ranked(whole)):
                raise IllegalError(f"has {len(items)} {noun} for {whole}")
        expect(all(size is None or size >= 0 for size in self.sizes), f"has the negative sizes {shown(self.sizes)}")
        kept = _matched(self.sizes, ranked(part))
        if kept is None:
            raise IllegalError(f"a slice of sizes {shown(self.sizes)} cannot have the type {part}")
        return kept


def expect_static_bounds(op: Operation, leading: int) -> None:
    """The last of the `leading` operands is what is sliced."""
    whole = op.operands[leading - 1].type
    for axis, (offset, size, stride, extent) in enumerate(zip(*Slice.of(op, leading), ranked(whole))):
        if offset is not None and extent is not None and _UNCHECKED not in op.older:
            fits = _is_within(offset, 0 if size is None else size, stride or 0, extent)
            expect(fits, f"the slice is out of bounds in dimension {axis} of {whole}")


def _matched(sizes: Mixed, shape: Shape) -> list[int] | None:
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(axis)
        elif size != 1:
            return None
    return kept if len(kept) == len(shape) else None
