"""A straight list of calls on numbered registers, which is what a dialect's plan of a chain comes down to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from tosaref.ir import Kernel
from tosaref.runtime.fusion import Planned


class Registers:
    def __init__(self) -> None:
        self._steps: list[tuple[Kernel, Sequence[int], int]] = []
        self._start: list[Any] = []

    def register(self, constant: Any = None) -> int:
        self._start.append(constant)
        return len(self._start) - 1

    def step(self, function: Kernel, *operands: int) -> int:
        """The register for the result of a function of other registers. The function must not change them."""
        self._steps.append((function, operands, result := self.register()))
        return result

    def program(self, inputs: Sequence[int], outputs: Sequence[int]) -> Planned:
        """A function from the values of some registers to those of others. Each is dropped after its last use."""
        needed, rows, start = set(outputs), [], self._start
        for function, operands, result in reversed(self._steps):
            dead = tuple(n for n in {*operands, result} - needed if start[n] is None)
            rows.append((result, function, _fetcher(operands), dead))
            needed.update(operands)
        rows.reverse()

        def run(values: Sequence[Any]) -> list[Any]:
            registers = start.copy()
            for n, value in zip(inputs, values):
                registers[n] = value
            for result, function, fetch, dead in rows:
                registers[result] = function(*fetch(registers))
                for n in dead:
                    registers[n] = None
            return [registers[n] for n in outputs]

        return run


def _fetcher(operands: Sequence[int]) -> Callable[[list[Any]], Any]:
    if len(operands) > 1:
        return itemgetter(*operands)
    return itemgetter(slice(operands[0], operands[0] + 1) if operands else slice(0))
