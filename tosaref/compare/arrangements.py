"""Judges a pair with its memref arguments in each place where a caller may put them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, cycle, islice

from tosaref.compare.outputs import Judgement
from tosaref.compare.refinement import Pair
from tosaref.compare.search import is_wrong
from tosaref.dialects.memref.layouts import DENSE, Spacing, layout_of, strides_for, symbols_of
from tosaref.files import Function
from tosaref.files.placements import Placement
from tosaref.ir import Array, Error, MemRefType, Strided, element_of, static_shape

_SPACINGS = (Spacing(offset=3, gap=1), Spacing(offset=1, gap=2, step=2, transposed=True))
_SHIFTS = ((0, 0), (0, 1), (1, 0))
_MOST_PAIRS = 15
_THOROUGH_SETS = 3
"""So many input sets are judged in every placement. Of the later ones, every other is judged in one."""
_NO_ALIAS = "memref arguments were assumed not to alias; --alias lets them overlap"


class Arrangements:
    """Once a placement shows a fault, `pair` keeps it, so that shrinking and the report are about that placement.

    The placements depend on the two signatures alone, so the same inputs and options show the fault again.
    """

    def __init__(self, pair: Pair, alias: bool) -> None:
        self.pair, self._settled, self._sets = pair, False, 0
        shared = _shareable(pair.before, pair.after)
        overlaps = list(_overlaps(pair.before, shared)) if alias else []
        self._placements = [*_layouts(pair.before, pair.after), *overlaps]
        self._turns = cycle(self._placements)
        self._pairs: dict[Placement, Pair] = {}
        memrefs = sum(isinstance(type_, MemRefType) for type_ in pair.before.signature.inputs)
        self._assumed = [_NO_ALIAS] * (memrefs > 1 and not alias)

    def judge(self, inputs: Sequence[Array]) -> Judgement:
        judgement = self.pair.judge(inputs)
        self._settled |= is_wrong(judgement.findings)
        if self._settled:
            return self._described(judgement, inputs)
        self._sets += 1
        for placement in self._placements if self._sets <= _THOROUGH_SETS else islice(self._turns, self._sets % 2):
            # The source need not be defined on every layout or overlap.
            with suppress(Error):
                pair = self._placed(placement)
                if is_wrong((placed := pair.judge(inputs)).findings):
                    self.pair, self._settled = pair, True
                    return self._described(placed, inputs)
        return judgement

    @property
    def assumptions(self) -> list[str]:
        return [] if self._settled else self._assumed

    @property
    def varies(self) -> bool:
        """Whether a caller has more than one way to place the arguments."""
        return any(each.shifts or each.spacing != DENSE for each in self._placements)

    def _placed(self, placement: Placement) -> Pair:
        if placement not in self._pairs:
            before, after = self.pair.before, self.pair.after
            types = before.signature.inputs
            own = tuple(n for n in placement.positions if n < len(types) and isinstance(types[n], MemRefType))
            functions = before.placed(replace(placement, positions=own)), after.placed(placement)
            self._pairs[placement] = Pair(*functions, self.pair.criteria)
        return self._pairs[placement]

    def _described(self, judgement: Judgement, inputs: Sequence[Array]) -> Judgement:
        if (placement := self.pair.after.placement).positions:
            where = _overlap_text(self.pair.before, placement) if placement.shifts else _layout_text(self.pair, inputs)
            judgement.findings = [replace(each, detail=f"{each.detail}, when {where}") for each in judgement.findings]
        return judgement


def _layouts(before: Function, after: Function) -> list[Placement]:
    """For the strided arguments of `after`. One that was a memref of another type may have had another layout."""
    old, new = before.signature.inputs, after.signature.inputs
    positions = tuple(
        n
        for n, type_ in enumerate(new)
        if isinstance(type_, MemRefType) and isinstance(type_.layout, Strided)
        if n >= len(old) or not isinstance(old[n], MemRefType) or layout_of(old[n]) == type_.layout
    )
    spacings = _SPACINGS if any(symbols_of(new[n]) for n in positions) else (DENSE,)
    return [Placement(positions, spacing) for spacing in spacings if positions]


def _shareable(before: Function, after: Function) -> list[int]:
    """The arguments that are the same memref in both functions, and that the source does not promise to be alone."""
    attributes = before.op.get("arg_attrs", None) or ()
    promised = {n for n, each in enumerate(attributes) if "llvm.noalias" in each}
    types = enumerate(zip(before.signature.inputs, after.signature.inputs))
    return [n for n, (was, now) in types if isinstance(was, MemRefType) and was == now and n not in promised]


def _overlaps(function: Function, positions: Sequence[int]) -> Iterator[Placement]:
    kinds: dict[object, list[int]] = {}
    for n in positions:
        type_ = function.signature.inputs[n]
        kinds.setdefault((element_of(type_), str(getattr(type_, "space", None))), []).append(n)
    for group in kinds.values():
        if len(group) > 2:
            yield Placement(tuple(group), shifts=(0,) * len(group))
        for two in islice(combinations(group, 2), _MOST_PAIRS):
            yield from (Placement(two, shifts=shifts) for shifts in _SHIFTS)


def _overlap_text(function: Function, placement: Placement) -> str:
    names = [function.op.body.arguments[n].name for n in placement.positions]
    first, last = sorted(zip(placement.shifts, names))[:: len(names) - 1]
    where = f"{' and '.join(names)} are one buffer"
    if shift := last[0] - first[0]:
        where = f"{last[1]} starts {shift} element after {first[1]} in one buffer"
    return f"{where}, filled from {names[-1]} last"


def _layout_text(pair: Pair, inputs: Sequence[Array]) -> str:
    placement, parts = pair.after.placement, []
    for n in placement.positions:
        argument = pair.after.op.body.arguments[n]
        shape = inputs[n].shape if n < len(inputs) else static_shape(argument.type)
        layout = "a padded layout" if shape is None else strides_for(shape, argument.type, placement.spacing)
        parts.append(f"{argument.name} has {layout}")
    return " and ".join(parts)
