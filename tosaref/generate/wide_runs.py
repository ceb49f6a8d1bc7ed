"""Runs an elementwise pair on many input sets at once, to pick those on which it differs most.

A pick is only a proposal, which is judged like any other set.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from tosaref.files import Function
from tosaref.generate import values
from tosaref.generate.values import Source
from tosaref.ir import (
    Array,
    Error,
    UnpredictableError,
    is_float,
    static_shape,
)
from tosaref.ir.parts import part_type
from tosaref.runtime import Shadowed, data_of
from tosaref.runtime.stacked_machine import StackedMachine, elements_held

_LANES = 2**16
_FEWEST_COPIES = 16
_MOST_OPERATIONS = 600
"""Of both functions, in all runs together."""
_STYLES = (values.uniform, values.magnitudes, values.realistic, values.edges, values.near_constants, values.small)
_RUNS = (None, values.uniform, values.magnitudes, None, values.realistic, None)
"""None mixes the styles, element by element."""

Shape = tuple[int, ...]


def picks(before: Function, after: Function, sources: Sequence[Source], seed: int) -> Iterator[list[Array]]:
    """At most one input set from each run, and none for a pair that cannot be stacked."""
    shapes = {static_shape(type_) for type_ in before.signature.results}
    shape = shapes.pop() if len(shapes) == 1 else None
    if shape is None or before.signature != after.signature or not 0 < prod(shape) <= _LANES // _FEWEST_COPIES:
        return
    if before.output_types != list(before.signature.results) or any(static_shape(s.type) is None for s in sources):
        return
    if any(map(part_type, (*before.signature.inputs, *before.signature.results))):
        return
    runs = _RUNS[: _MOST_OPERATIONS // sum(1 for function in (before, after) for _ in function.op.walk())]
    wide, tameness = _Wide(sources, shape), 0
    pair = [wide.machine(function) for function in (before, after)] if runs and wide.positions else []
    if not (pair and pair[0] and pair[1]):
        return
    for number, style in enumerate(runs):
        rng = np.random.default_rng([seed, number, 2])
        with np.errstate(all="ignore"):
            sets = wide.every() if number == 0 else None
            stacks = sets or wide.drawn(rng, style, tameness)
        try:
            copy = wide.worst(pair[0], pair[1], stacks)
        except Error:
            tameness = min(tameness + 1, values.TAMEST)
            continue
        if copy is not None:
            yield [np.array(stack[copy % len(stack)]) for stack in stacks]


class _Wide:
    """Arguments of the results' shape get a stack of `copies` values. The others get a stack of one."""

    def __init__(self, sources: Sequence[Source], shape: Shape) -> None:
        self.sources, self.shape, self.copies = sources, shape, _LANES // prod(shape)
        self.positions = [n for n, source in enumerate(sources) if static_shape(source.type) == shape]

    def machine(self, function: Function) -> StackedMachine | None:
        """None unless each operation takes all the copies at once."""
        largest = elements_held(function.op, self.positions)
        if largest is None or largest > prod(self.shape):
            return None
        with suppress(Error):
            machine = StackedMachine(function.machine, function.op, self.positions, self.copies)
            return machine if machine.is_whole else None
        return None

    def every(self) -> list[Array] | None:
        """Stacks in which each combination of values has a lane, if there are enough."""
        if len(self.positions) < len(self.sources) or prod(source.size for source in self.sources) > _LANES:
            return None
        swept = [values.sweep(source, 0, source.size) for source in self.sources]
        grids = np.meshgrid(*(each for each in swept if each is not None))
        return [np.resize(s.fitted(grid.ravel()), (self.copies, *self.shape)) for s, grid in zip(self.sources, grids)]

    def drawn(self, rng: np.random.Generator, style: values.Style | None, tameness: int) -> list[Array]:
        stacks = []
        for position, source in enumerate(self.sources):
            shape = (self.copies if position in self.positions else 1, *(static_shape(source.type) or ()))
            count, styles = prod(shape), [style] if style else _STYLES
            flat = np.concatenate([each(source, rng, -(-count // len(styles))) for each in styles])
            flat = flat if style else rng.permutation(flat)[:count]
            stacks.append(source.fitted(values.tamed(source, flat, tameness) if tameness else flat).reshape(shape))
        return stacks

    def worst(self, before: StackedMachine, after: StackedMachine, stacks: Sequence[Array]) -> int | None:
        """The copy on which they differ most. The source's errors are raised."""
        arguments = self._arguments(stacks)
        expected = before.outputs(arguments)
        try:
            actual = after.outputs(arguments)
        except UnpredictableError:
            return self._undefined(after, stacks)
        with np.errstate(all="ignore"):
            distances = np.max([_distance(*both) for both in zip(expected, actual)], 0).ravel()
        lane = int(distances.argmax())
        return lane // prod(self.shape) if distances[lane] else None

    def _undefined(self, machine: StackedMachine, stacks: Sequence[Array]) -> int:
        """A copy on which the function is undefined, found by halves."""
        low, high = 0, self.copies
        while high - low > 1:
            middle = (low + high) // 2
            with suppress(UnpredictableError):
                machine.outputs(self._arguments([s[low:middle] if len(s) > 1 else s for s in stacks]))
                low = middle
                continue
            high = middle
        return low

    def _arguments(self, stacks: Sequence[Array]) -> list[Array]:
        """A stack's values are repeated if they are too few."""
        whole = (self.copies, *self.shape)
        return [np.resize(x, whole) if n in self.positions else x[0] for n, x in enumerate(stacks)]


def _distance(expected: Any, actual: Any) -> Array:
    """From 0, where they agree or the source is poison, to 2. Floats near zero count for less, since sums cancel."""
    old, new = np.asarray(data_of(expected)), np.asarray(data_of(actual))
    distance = (old != new).astype(np.float64)
    if is_float(old):
        old, new = old.astype(np.float64), new.astype(np.float64)
        relative = np.nan_to_num(np.abs(old - new) / (np.abs(old) + np.abs(new) + 2.0**-14), nan=1)
        distance = np.where(np.isnan(old) & np.isnan(new), 0, distance * relative)
    distance = np.where(actual.shadow, 2, distance) if type(actual) is Shadowed else distance
    return np.where(expected.shadow, 0, distance) if type(expected) is Shadowed else distance
