"""A block as a list of calls to kernels, and the plain loop over them."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from tosaref.ir import Block, Error, Kernel, Operation, Value
from tosaref.runtime.purity import inputs_of

Values = dict[Value, Any]


class Step(NamedTuple):
    """One call of a kernel: an operation's own or, for the last of its `parts`, a fused one."""

    op: Operation
    kernel: Kernel
    operands: Sequence[Value]
    results: Sequence[Value]
    work: int
    parts: Sequence[Step] = ()

    @property
    def inputs(self) -> Sequence[Value]:
        """All that must be at hand when it runs."""
        if not self.parts:
            return inputs_of(self.op)
        own = {value for part in self.parts for value in part.results}
        return [*self.operands, *(value for part in self.parts for value in part.inputs if value not in own)]


class Plan(NamedTuple):
    block: Block
    steps: Sequence[Step]
    unused: Sequence[Sequence[Value]]
    """For each step, the results that nothing needs after it."""
    constants: Values
    """The results of the operations that are no steps."""
    last: Operation | None
    branch: Kernel | None
    shared: Container[Value]
    """What other blocks use."""
    work: int
    """What a pass costs, less what its kernels charge."""


def performer(steps: Sequence[Step], unused: Sequence[Sequence[Value]]) -> Callable[[Values, int], None]:
    """A function that takes the steps from some number on."""
    rows = [
        (step, step.kernel, fetcher(step.operands), step.results[0] if len(step.results) == 1 else None, dropped)
        for step, dropped in zip(steps, unused)
    ]

    def perform(values: Values, start: int) -> None:
        try:
            for step, kernel, fetch, result, dropped in rows[start:] if start else rows:
                if result is not None:
                    values[result] = kernel(*fetch(values))
                elif step.results:
                    values.update(zip(step.results, kernel(*fetch(values))))
                else:
                    kernel(*fetch(values))
                if dropped:
                    for value in dropped:
                        del values[value]
        except Error as error:
            error.at(step.op)
            raise

    return perform


def fetcher(operands: Sequence[Value]) -> Callable[[Mapping[Value, Any]], tuple[Any, ...]]:
    if len(operands) > 1:
        return itemgetter(*operands)
    if not operands:
        return lambda values: ()
    only = operands[0]
    return lambda values: (values[only],)


def last_uses(steps: Sequence[Step], is_kept: Callable[[Value], bool]) -> list[list[Value]]:
    """For each step, the results that no later one needs."""
    last: dict[Value, int] = {}
    for n, step in enumerate(steps):
        for value in step.inputs:
            if value in last:
                last[value] = n
        for value in step.results:
            last[value] = n
    # Scalars are released too, since in a body that runs over lanes they are whole arrays.
    dead: list[list[Value]] = [[] for _ in steps]
    for value, n in last.items():
        if not is_kept(value):
            dead[n].append(value)
    return dead
