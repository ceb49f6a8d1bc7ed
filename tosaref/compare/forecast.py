"""Runs a pair on the coming input sets in one pass, to find those on which its outputs are simply the same.

That is all that it tells. Every other set is judged by itself and in its turn, so no finding comes from here.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from tosaref.accuracy.zero_signs import opposite_zeros
from tosaref.compare.refinement import Pair
from tosaref.generate.inputs import Inputs
from tosaref.ir import Array, Error
from tosaref.ir.parts import in_parts
from tosaref.report.differences import unequal
from tosaref.runtime import Shadowed, data_of
from tosaref.runtime.stacked_machine import FEWEST_SETS, StackedMachine, stack_size, stacks_of
from tosaref.runtime.work import METER


class Forecast:
    """It gives up for good when a pass fails, or settles less than half of its sets."""

    def __init__(self, pair: Pair, stream: Inputs) -> None:
        self._pair, self._stream = pair, stream
        closed = not (pair.surroundings.old or pair.surroundings.new or pair.surroundings.answers)
        self.is_over = not (closed and pair.witnessed and pair.before.signature == pair.after.signature)
        self._machines: list[StackedMachine] = []
        self._count = 0
        self._known: deque[tuple[list[Array], list[Array] | None]] = deque()

    def agreed(self, inputs: list[Array], coming: Callable[[], int]) -> list[Array] | None:
        """The outputs on the stream's latest set, if both sides give them.

        `coming` tells about how many sets the search has left, with this one, or 0 if it is too early to look ahead.
        """
        if not self._known and not self.is_over and (left := coming()) >= max(FEWEST_SETS, self._count // 4):
            start = METER.done
            try:
                self._look_ahead(inputs, left)
            except (Error, MemoryError):
                self.is_over = True
            finally:
                METER.done = start
        if not self._known:
            return None
        foreseen, outputs = self._known.popleft()
        if foreseen is inputs:
            return outputs
        # A refusal has changed the stream.
        self._known.clear()
        self.is_over = True
        return None

    def _look_ahead(self, inputs: list[Array], coming: int) -> None:
        self.is_over = not (self._stream.is_foreseeable and (self._machines or self._prepare(coming)))
        if self.is_over:
            return
        sets = [inputs, *self._stream.ahead(self._count - 1)]
        stacks = stacks_of(sets + [inputs] * (self._count - len(sets)))
        expected, actual = (machine.outputs(stacks) for machine in self._machines)
        same = np.logical_and.reduce([_same(*both) for both in zip(expected, actual)])[: len(sets)]
        outputs = list(map(data_of, expected))
        for n, (each, agree) in enumerate(zip(sets, same.tolist())):
            self._known.append((each, [x[n, ...] for x in outputs] if agree else None))
        self.is_over = 2 * np.count_nonzero(same) < len(sets)

    def _prepare(self, coming: int) -> bool:
        functions = self._pair.before, self._pair.after
        positions = range(len(functions[0].signature.inputs))
        self._count = stack_size([function.op for function in functions], coming)
        if not (self._count and functions[0].signature.results):
            return False
        self._machines = [StackedMachine(each.machine, each.op, positions, self._count) for each in functions]
        return True


def _same(expected: Array | Shadowed, actual: Array | Shadowed) -> Array:
    """For each set, whether all elements are defined and equal, down to the signs of zeros."""
    old, new = (in_parts(data_of(each)) for each in (expected, actual))
    flaws: Sequence[Array] = [
        unequal(old, new) | opposite_zeros(old, new),
        *(each.shadow for each in (expected, actual) if type(each) is Shadowed),
    ]
    return ~np.logical_or.reduce([flaw.any(tuple(range(1, flaw.ndim))) for flaw in flaws])
