"""Runs the program on the candidates for a suite's input sets, many in one pass where it can."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

from tosaref.generate.inputs import Inputs
from tosaref.generate.values import Style
from tosaref.ir import Array, Error
from tosaref.ir.parts import part_type
from tosaref.runtime import Shadowed
from tosaref.runtime.stacked_machine import StackedMachine, stack_size, stacks_of


class Draw(NamedTuple):
    """The arguments of `Inputs.in_style`."""

    style: Style
    number: int
    tameness: int


class Runs:
    """A wrong guess of what comes next only costs time. It stops guessing when most are wrong, or a pass fails."""

    def __init__(self, stream: Inputs) -> None:
        self._stream, self._function = stream, stream.function
        in_parts = any(map(part_type, self._function.signature.inputs))
        self._guessing = not (stream.sizes.dynamic or stream.sizes.steering or in_parts)
        self._machine: StackedMachine | None = None
        self._known: dict[Draw, tuple[list[Array], list[Array]]] = {}

    def drawn(self, draw: Draw) -> tuple[list[Array], list[Array] | None]:
        """The inputs, and the outputs if they are known already."""
        return self._known.pop(draw, None) or (self._stream.in_style(*draw), None)

    def foresee(self, last_round: Sequence[Draw], rounds: int) -> None:
        """So many more rounds through the styles are to come, which will probably take the draws that the last did."""
        following = last_round[-1].number + 1
        if not self._guessing or any(draw.number >= following for draw in self._known):
            return
        try:
            machine = self._machine = self._machine or self._prepared(len(last_round), rounds)
            self._guessing = machine is not None and 2 * len(self._known) <= machine.count
            if machine and self._guessing:
                turns = enumerate(islice(cycle(last_round), machine.count), following)
                self._run(machine, [draw._replace(number=number) for number, draw in turns])
        except (Error, MemoryError):
            self._guessing = False

    def _prepared(self, draws: int, rounds: int) -> StackedMachine | None:
        function = self._function
        count = stack_size([function.op], rounds * draws) // draws * draws
        return StackedMachine(function.machine, function.op, range(len(self._stream.sources)), count) if count else None

    def _run(self, machine: StackedMachine, draws: Sequence[Draw]) -> None:
        sets = [self._stream.in_style(*draw) for draw in draws]
        stacks = machine.outputs(stacks_of(sets))
        self._guessing = Shadowed not in map(type, stacks)
        if self._guessing:
            self._known = {draw: (sets[n], [stack[n, ...] for stack in stacks]) for n, draw in enumerate(draws)}
