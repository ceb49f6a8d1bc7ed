"""Mutates inputs to turn a comparison that has always gone the same way, by climbing on its operands' distance."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from math import isfinite
from typing import Any, TypeAlias

import numpy as np

from tosaref.generate.values import Source
from tosaref.ir import Array, Operation, is_float
from tosaref.ir.parts import has_parts

_MOST_ELEMENTS = 4096
"""Of the operands of one comparison, that are looked at."""
_MOST_SINGLES = 4
"""An argument with more elements is only changed as a whole."""
_MOST_SECANTS = 12
_MOST_CLIMBS = 2
_STRIDES = (1, 256, 65536)

Climb: TypeAlias = Generator[list[Array], None, float | None]


class Steering:
    """Take `next(steering.mutants)`, run it, and tell `saw` of it and of every other input set."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._results: dict[Operation, set[bool]] = defaultdict(set)
        self._nearest: dict[Operation, tuple[float, list[Array]]] = {}
        self._mutant: list[Array] | None = None
        self._latest: dict[Operation, float] = {}
        """The distances on that mutant."""
        self._climbs = Counter[Operation]()
        self._climbing = False
        self.mutants = self._mutants()
        """None while there is nothing to aim at."""

    @property
    def is_idle(self) -> bool:
        """Whether no mutant is under way or due, and none will be unless a new comparison is met."""
        return not self._climbing and all(len(seen) == 2 or self._is_spent(op) for op, seen in self._results.items())

    def _is_spent(self, op: Operation) -> bool:
        return self._climbs[op] >= _MOST_CLIMBS

    def saw(self, inputs: list[Array], meetings: Mapping[Operation, Sequence[tuple[Any, Any, Any]]]) -> None:
        latest: dict[Operation, float] = {}
        if inputs is self._mutant:
            self._latest = latest
        for op, met in meetings.items():
            if len(self._results[op]) == 2:
                continue
            plain = [each for each in met if all(isinstance(x, np.ndarray | np.generic) and x.size for x in each)]
            plain = [each for each in plain if not has_parts(each[0].dtype)]
            for _, _, result in plain:
                self._results[op] |= {bool(result.any()), bool(result.all())}
            if gaps := [gap for left, right, _ in plain if isfinite(gap := _gap(left, right))]:
                gap = latest[op] = min(gaps, key=abs)
                if op not in self._nearest or abs(gap) < abs(self._nearest[op][0]):
                    self._nearest[op] = gap, inputs

    def _mutants(self) -> Iterator[list[Array] | None]:
        while True:
            stuck = [op for op in self._nearest if len(self._results[op]) < 2 and not self._is_spent(op)]
            self._climbing = bool(stuck)
            if not stuck:
                yield None
                continue
            # The latest to be reached comes first, since it lies deepest.
            op = min(reversed(stuck), key=self._climbs.__getitem__)
            self._climbs[op] += 1
            for mutant in self._climb(op):
                yield mutant
                if len(self._results[op]) == 2:
                    break

    def _climb(self, op: Operation) -> Iterator[list[Array]]:
        for position, source in enumerate(self._sources):
            array = self._nearest[op][1][position]
            size = 0 if source.domain.distinct or has_parts(array.dtype) else array.size
            singles = [slice(n, n + 1) for n in range(size)] if 1 < size <= _MOST_SINGLES else []
            for part in [*singles, slice(None)] if size else []:
                yield from self._along(op, position, part)

    def _along(self, op: Operation, position: int, part: slice) -> Iterator[list[Array]]:
        """Change one part of one argument: by secants, then to the neighbours of the best, then bit by bit."""
        base, source = self._nearest[op][1], self._sources[position]
        tried: dict[float, float] = {}

        def at(x: float) -> Climb:
            mutant = [*base[:position], base[position].copy(), *base[position + 1 :]]
            with np.errstate(all="ignore"):
                held = np.array([x], np.float64) if source.floating else np.array([(int(x) + 2**63) % 2**64 - 2**63])
                mutant[position].flat[part] = source.fitted(held)[0]
            self._mutant = mutant
            yield mutant
            if (gap := self._latest.get(op)) is not None:
                tried[x] = gap
            return gap

        def best() -> float:
            return min(tried, key=lambda x: abs(tried[x]))

        start = _number(base[position].flat[part][0])
        if not isfinite(start):
            start = 0
        for stride in (0, *_STRIDES):
            if len(set(tried.values())) < 2:
                yield from at(start + stride)
        if len(set(tried.values())) < 2:
            return
        for _ in range(_MOST_SECANTS):
            x = best()
            other = min((y for y in tried if tried[y] != tried[x]), key=lambda y: abs(y - x))
            rise, run = tried[x] * (x - other), tried[x] - tried[other]
            guess = x - (rise / run if source.floating else rise // run)
            if not isfinite(guess) or guess in tried or (yield from at(guess)) is None:
                break
        x = best()
        for step in (1, -1):
            yield from at(x + step * (max(abs(x), 1) / 128 if source.floating else 1))
        # Sums, products and bitwise operations carry only upwards, so the low bits can be settled first.
        for bit in () if source.floating else range(8 * base[position].itemsize):
            flipped = int(x) ^ 1 << bit
            if tried[x] and (gap := (yield from at(flipped))) is not None and _low_zeros(gap) > _low_zeros(tried[x]):
                x = flipped


def _low_zeros(gap: float) -> int:
    return (int(gap) & -int(gap)).bit_length() or 2**16


def _number(element: Any) -> float:
    return float(element) if is_float(np.asarray(element)) else int(element)


def _gap(left: Any, right: Any) -> float:
    """The difference that is nearest to 0. Of integers it is exact."""
    if left.ndim or right.ndim:
        left, right = (x.flat[:_MOST_ELEMENTS] for x in np.broadcast_arrays(left, right))
        with np.errstate(all="ignore"):
            nearest = np.fmin(np.abs(left.astype(np.float64) - right.astype(np.float64)), np.inf).argmin()
        left, right = left[nearest], right[nearest]
    return _number(left) - _number(right)
