"""Follows a source through the witnesses of its compilation.

Each operator's result is looked for among the witnesses. Where it is found, the range collapses to it, so the next
operator is held to its own rule alone. Any value in a range is one that the operator may give, so a chain that reaches
the outputs shows a permitted sequence, whether or not the compiled function really went that way.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from tosaref.accuracy.enclosure import Enclosure
from tosaref.accuracy.ranges import NOWHERE, Range
from tosaref.accuracy.witnesses import Recorder, Witness
from tosaref.dialects.tosa.formats import Format
from tosaref.dialects.tosa.numerics import stored
from tosaref.dialects.tosa.operator import operator_of
from tosaref.ir import Array, Operation, Type, dtype_of, storage_of, widened

_MOST_MATCHES, _MOST_SUSPECTS = 8, 4
_NEAR, _NEAR_SHARE = 1 / 16, 0.9
_NARROW = 1 / 16


@dataclass(eq=False)
class Link:
    """One result of one operator that has a range.

    `basis` are the links with witnesses that its operands came from, and `gap` counts the operators since those that do
    more than move elements. `vague` is the share of its witness that the range was too wide to judge.
    """

    number: int
    op: Operation
    type: Type
    basis: frozenset[Link]
    gap: int
    matches: list[Witness] = field(default_factory=list)
    suspects: list[tuple[Witness, bool]] = field(default_factory=list)
    """Where nothing matches, what may have been meant to, and whether it is near the range."""
    vague: float = 0.0
    permitted: Range | None = None

    @property
    def bits(self) -> int:
        return sum(witness.bit for witness in self.matches)


def descends(witness: Witness, basis: Collection[Link]) -> bool:
    """Whether the compiled function computed this witness from the counterparts of an operator's operands."""
    return all(witness.lineage & link.bits for link in basis)


def _first_descendant(witnesses: Sequence[Witness], basis: Collection[Link]) -> int:
    """The position before which none `descends`, since a witness is recorded after all that it depends on."""
    earliest = max((link.bits & -link.bits for link in basis), default=0)
    return bisect_left(witnesses, earliest, key=lambda witness: witness.bit)


@dataclass(frozen=True)
class Plan:
    """How to follow a chain. Links are named by numbers that are the same in every chain of one run.

    A `cautious` chain keeps wide ranges, in which an unrelated tensor could lie by chance. `banned` links keep theirs,
    and no link matches a witness whose bit is in `distrusted`.
    At link `at`, the chain goes on with `adopted` whatever the range is; with `repaired`, only where the range has it.
    """

    cautious: bool = True
    banned: Collection[int] = ()
    distrusted: int = 0
    at: int = -1
    adopted: Witness | None = None
    repaired: bool = False


class Chain:
    def __init__(self, enclosure: Enclosure, recorder: Recorder, inputs: Sequence[Array], plan: Plan) -> None:
        self.recorder, self.plan = recorder, plan
        self.links: dict[int, Link] = {}
        self._count = 0
        self.outputs = enclosure.run(inputs, review=self._review)

    @property
    def vaguest(self) -> Link | None:
        return max(self.links.values(), key=lambda link: link.vague, default=None)

    def _review(self, op: Operation, operands: Sequence[Any], results: list[Any]) -> list[Any]:
        first, self._count = self._count, self._count + len(results)
        ranges = [value for value in operands if type(value) is Range]
        basis = frozenset(link for value in ranges for link in value.basis)
        moves = operator_of(op).moves
        gap = max((value.gap for value in ranges), default=0) + (not moves)
        for position, result in enumerate(results):
            if type(result) is Range and result.low.size:
                link = Link(first + position, op, op.results[position].type, basis, gap)
                self.links[link.number] = link
                results[position] = self._followed(link, result, moves)
        return results

    def _followed(self, link: Link, permitted: Range, moves: bool) -> Any:
        plan = self.plan
        if plan.adopted and (link.number == plan.at or any(each.number == plan.at for each in link.basis)):
            link.permitted = permitted
        if plan.adopted and link.number == plan.at:
            values = plan.adopted.shaped(permitted.shape)
            if plan.repaired:
                values = np.where(permitted.accepts(values, link.type), values, permitted.centre)
            link.matches = [plan.adopted]
            return replace(Range.of(values), basis=frozenset([link]))
        if link.number not in plan.banned:
            link.matches = self._matches(link, permitted)
            if not link.matches and not plan.adopted:
                link.suspects = self._suspects(link, permitted, moves)
        # A value that was only moved says nothing new, and the link that it came from must stay its basis.
        if not link.matches or (moves and not link.gap):
            return replace(permitted, basis=link.basis, gap=link.gap)
        return self._collapsed(link, permitted)

    def _matches(self, link: Link, permitted: Range) -> list[Witness]:
        """The witnesses in the range; only those that come from the operands' counterparts, if any do."""
        key = permitted.low.size, permitted.floating
        positions, probes = self.recorder.probes(*key)
        low, high = permitted.low.flat[positions], permitted.high.flat[positions]
        likely = ~(((probes < low) | (probes > high)) & (probes != 0)).any(1)
        sized = self.recorder.sized(*key)
        for basis in (link.basis, frozenset[Link]()):
            first = _first_descendant(sized, basis)
            candidates = (sized[n] for n in first + np.flatnonzero(likely[first:]))
            group = (w for w in candidates if not w.bit & self.plan.distrusted and descends(w, basis))
            inside = (w for w in group if permitted.accepts(w.shaped(permitted.shape), link.type).all())
            if matches := list(islice(inside, _MOST_MATCHES)):
                return matches
        return []

    def _suspects(self, link: Link, permitted: Range, moves: bool) -> list[tuple[Witness, bool]]:
        known = reduce(int.__or__, (each.bits for each in link.basis), 0)
        sized = self.recorder.sized(permitted.low.size, permitted.floating)
        computed = (w for w in sized[_first_descendant(sized, link.basis) :] if w.work or moves)
        candidates = (w for w in computed if descends(w, link.basis) and not w.bit & known)
        # With no basis there is no place to start from, so all are tried for nearness.
        tried = [(w, _is_near(w, permitted)) for w in islice(candidates, _MOST_SUSPECTS * (2 if link.basis else 16))]
        return sorted(tried, key=lambda pair: not pair[1])[:_MOST_SUSPECTS]

    def _collapsed(self, link: Link, permitted: Range) -> Any:
        found = [witness.shaped(permitted.shape).astype(permitted.low.dtype, copy=False) for witness in link.matches]
        centre = found[0]
        if permitted.floating:
            # A fused multiply-add goes on with the unrounded product, even if the rounded one is there for another use.
            ulp = Format.of(dtype_of(link.type)).ulp(centre)
            twin = np.clip(permitted.centre, centre - ulp, centre + ulp)
            found.append(np.where(np.isnan(twin), centre, twin))
            # The last rounding of a wider witness, such as an accumulator, may have been fused into its consumer.
            for wide in [values for values, w in zip(found, link.matches) if _is_wider(w, link.type)]:
                rounded = widened(stored(wide, storage_of(link.type)))
                found.append(np.where(permitted.accepts(rounded, link.type), rounded, wide))
        nan = reduce(np.logical_or, map(np.isnan, found))
        point = Range(reduce(np.fmin, found), reduce(np.fmax, found), centre, nan, NOWHERE, 0, frozenset([link]))
        kept = permitted.wider_than(_NARROW) if self.plan.cautious else NOWHERE
        link.vague = float(np.mean(permitted.unproven(centre, link.type)))
        if not kept.any():
            return point if permitted.floating else point.settled(link.type)
        low, high, nan = (
            np.where(kept, getattr(permitted, end), getattr(point, end)) for end in ("low", "high", "nan")
        )
        return replace(point, low=low, high=high, nan=nan, vague=kept & permitted.vague, depth=permitted.depth)


def _is_wider(witness: Witness, type_: Type) -> bool:
    return np.asarray(witness.values).itemsize > dtype_of(type_).itemsize


def _is_near(witness: Witness, permitted: Range) -> bool:
    values = witness.shaped(permitted.shape)
    near = permitted.holds(values)
    if permitted.floating:
        near = near | (np.abs(values - permitted.centre) <= _NEAR * permitted.scale)
    return bool(np.mean(near) >= _NEAR_SHARE)
