"""Works a counterexample to one piece back to an input, by changing inputs a little at a time.

First the piece's operands are led to the values on which it differs, and then the difference is led to an output.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from math import inf

import numpy as np

from tosaref.compare.proof.cuts import Cut, Probe
from tosaref.compare.refinement import Pair
from tosaref.ir import Array, Error, Value, integer_range
from tosaref.runtime.work import METER

Operands = Mapping[tuple[Value, int], int]
"""Values for some elements of the source's tensors, by flat index."""

_AIMED_PATIENCE = 60
"""A climb ends when it has not risen for so many steps."""
_PATIENCE = (4, 16, 120)
"""By how many cuts a difference has passed. One that has come far is worth more."""
_STARTS_PER_ROUND_OF_AIMS = 400
_FEWEST_CLIMBS = 16
_WORK_PER_STEP = 150


class Climb:
    def __init__(
        self, pair: Pair, cuts: Sequence[Cut], aims: Sequence[Operands], ranges: Mapping[int, tuple[float, float]]
    ) -> None:
        """`cuts` begin with that of the piece. All `aims` are for the same elements."""
        self._cuts, self._aims = cuts, aims
        self._probe = Probe(pair, [*(v for cut in cuts for v in (cut.before, cut.after)), *(v for v, _ in aims[0])])
        self._arguments = pair.before.op.body.arguments
        self._ranges = [ranges.get(n) for n in range(len(self._arguments))]
        self._rng = np.random.default_rng(0)
        self._end = self._leg = inf
        self.reached: list[Array] | None = None
        """An input on which the piece differs."""

    def suspects(self, starts: Iterator[list[Array]], work: float) -> Iterator[list[Array]]:
        """Inputs on which the outputs differ, or the compiled function fails."""
        self._end, self._leg = METER.done + work, work / _FEWEST_CLIMBS
        aims = cycle(self._aims)
        for turn, inputs in enumerate(starts):
            if turn % _STARTS_PER_ROUND_OF_AIMS < len(self._aims):
                inputs, _ = self._climbed(inputs, -inf, next(aims))
            height = self._height(inputs, None)
            if 0 < height < inf:
                inputs, height = self._climbed(inputs, height, None)
            if height == inf:
                yield inputs
            if METER.done > self._end:
                return

    def _climbed(self, inputs: list[Array], height: float, aim: Operands | None) -> tuple[list[Array], float]:
        idle, end = 0, min(self._end, METER.done + self._leg)
        while height < inf and METER.done < end and idle < (_AIMED_PATIENCE if aim else _patience(height)):
            mutant = self._mutant(inputs)
            reached = self._height(mutant, aim)
            idle = 0 if reached > height else idle + 1
            if reached >= height:
                inputs, height = mutant, reached
        return inputs, height

    def _height(self, inputs: list[Array], aim: Operands | None) -> float:
        """Minus the distance to the aim, or else how many cuts on the difference shows. An output is at infinity."""
        METER.done += _WORK_PER_STEP
        try:
            expected = self._probe.run_source(inputs)
        except Error:
            return -inf
        try:
            differs = self._probe.run_compilation(inputs, expected)
        except Error:
            return inf
        seen = {**self._probe.seen, **dict(zip(self._arguments, map(np.ravel, inputs)))}
        apart = [
            n
            for n, cut in enumerate(self._cuts, 1)
            if not np.array_equal(seen.get(cut.before, ()), seen.get(cut.after, ()))
        ]
        if apart:
            self.reached = self.reached or inputs
        if differs:
            return inf
        if aim:
            return -sum(abs(int(seen[value][at]) - wanted) for (value, at), wanted in aim.items() if value in seen)
        return max(apart, default=0)

    def _mutant(self, inputs: list[Array]) -> list[Array]:
        rng, mutant = self._rng, list(inputs)
        choices = [n for n, array in enumerate(inputs) if array.size and array.dtype.kind in "iu"]
        if not choices:
            return mutant
        n = choices[rng.integers(len(choices))]
        low, high = self._ranges[n] or integer_range(self._arguments[n].type)
        flat = inputs[n].flatten()
        places = rng.integers(flat.size, size=int((flat.size / 4 + 1) ** rng.random()))
        style = rng.integers(3)
        if style == 0:
            flat[places] = rng.choice(np.array([low, high], flat.dtype), len(places))
        elif style == 1:
            flat[places] = rng.integers(int(low), int(high), len(places), flat.dtype.type, endpoint=True)
        else:
            flat[places] = np.clip(flat[places].astype(object) + rng.integers(-3, 4, len(places)), low, high)
        mutant[n] = flat.reshape(inputs[n].shape)
        return mutant


def _patience(height: float) -> int:
    return _PATIENCE[int(min(max(height, 1), len(_PATIENCE))) - 1]
