"""Repairs sizes and indices that a function refuses, by running it and following what did not fit."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import inf, prod
from typing import Any, TypeAlias

import numpy as np

from tosaref.files import Function
from tosaref.generate.preconditions import Sizes
from tosaref.generate.values import Source
from tosaref.ir import Array, Error, Kernel, LimitError, Misfit, Operation, dtype_of
from tosaref.ir.parts import part_type
from tosaref.runtime import Machine
from tosaref.runtime.budget import BudgetError

Point: TypeAlias = tuple[int, ...]
"""A value for each unknown."""

_PROBE_STEPS = 10_000
_PROBE_BYTES = 2**24
_MOST_ELEMENTS = 2**21
"""Or twice the static sizes of an argument, which others may have to match."""
_ELEMENTS_PER_WORK = 2000
_STEPS_PER_WORK = 10
_MOST_REPAIRS = 48
_LONGEST_DETOUR = 4
_FEW_OPERATIONS, _TOUCHED = 3, 2**17
"""A run that is refused within so few operations is taken to have touched at most so many elements."""


@dataclass(frozen=True)
class Unknown:
    """The size of an argument's `axis`. Without one it is the argument's value, or the greatest of its elements."""

    position: int
    axis: int | None
    low: int
    high: int


@dataclass(frozen=True)
class Attempt:
    """`reached` counts the operations that began. A run that was `cut` was too long or too large to finish."""

    reached: float = inf
    misfits: tuple[Misfit, ...] = ()
    cut: bool = False

    @property
    def fits(self) -> bool:
        return self.reached == inf

    @property
    def merit(self) -> tuple[float, int, int]:
        return self.reached, -len(self.misfits), -sum(abs(each.found - each.limit) for each in self.misfits)


class Fitter:
    """`work` counts the cost of its runs, roughly in operations on small tensors. It starts none past `allowance`."""

    def __init__(
        self, function: Function, sources: Sequence[Source], declared: Sequence[Sizes], unknowns: Sequence[Unknown]
    ) -> None:
        self.function, self.sources, self.declared, self.unknowns = function, sources, declared, unknowns
        self.work = self.allowance = 0
        self._attempts: dict[Point, Attempt] = {}
        self.shapes, self.elements = cache(self._shapes), cache(self._elements)
        self._begun: set[Operation] = set()
        self._most = max([_MOST_ELEMENTS, *(2 * prod(filter(None, shape)) for shape in declared)])
        limits = function.settings.limits
        limits = replace(
            limits, loop_steps=min(limits.loop_steps, _PROBE_STEPS), tensor_bytes=min(limits.tensor_bytes, _PROBE_BYTES)
        )
        settings, machine = replace(function.settings, limits=limits), function.machine
        self._machine = Machine(function.module, machine.registry, settings, self._counted, machine.symbols)

    @property
    def spent(self) -> bool:
        return self.work >= self.allowance

    def _shapes(self, point: Point) -> list[tuple[int, ...]]:
        sizes = {(unknown.position, unknown.axis): value for unknown, value in zip(self.unknowns, point)}
        return [
            tuple(sizes[position, axis] if size is None else size for axis, size in enumerate(shape))
            for position, shape in enumerate(self.declared)
        ]

    def _elements(self, point: Point) -> int:
        """Of the largest argument that has a dynamic size."""
        shapes = zip(self.declared, self.shapes(point))
        return max((prod(size or 1 for size in sizes) for declared, sizes in shapes if None in declared), default=0)

    def moved(self, point: Point, places: Collection[int], value: int) -> Point:
        return tuple(
            min(max(value, unknown.low), unknown.high) if place in places else old
            for place, (unknown, old) in enumerate(zip(self.unknowns, point))
        )

    def attempt(self, point: Point) -> Attempt:
        if point not in self._attempts:
            too_large = self.elements(point) > self._most
            self._attempts[point] = Attempt(-1) if too_large else self.run(self._plain_inputs(point))
        return self._attempts[point]

    def run(self, inputs: Sequence[Array]) -> Attempt:
        self._begun.clear()
        try:
            self.function.evaluate(inputs, self._machine, read=False)
            attempt = Attempt()
        except (BudgetError, LimitError):
            attempt = Attempt(cut=True)
        except Error as error:
            attempt = Attempt(len(self._begun), error.misfits)
        self.work += 2 + len(self._begun) + len(inputs) + self._machine.budget.spent // _STEPS_PER_WORK
        elements = sum(array.size for array in inputs)
        self.work += (elements if attempt.reached > _FEW_OPERATIONS else min(elements, _TOUCHED)) // _ELEMENTS_PER_WORK
        return attempt

    def repaired(self, point: Point, kept: Collection[int] = (), guesses: Sequence[int] = ()) -> Point | None:
        """A point near this one that fits, with the unknowns in `kept` as they are.

        `guesses` are values to try where a refusal does not say what did not fit.
        """
        free = [place for place in range(len(point)) if place not in kept]
        for _ in range(_MOST_REPAIRS):
            attempt = self.attempt(point)
            if attempt.fits:
                return point
            better = self._better(point, attempt, free, guesses)
            if better is None and not kept and attempt.reached > 1:
                better = self._detour(point, attempt, free)
            if better is None:
                break
            point = better
        return None

    def _better(self, point: Point, attempt: Attempt, free: Sequence[int], guesses: Sequence[int]) -> Point | None:
        """The first move that gets further, or else one that grows an extent: a loop may just fail some turns later."""
        grown = None
        for places, value in _moves(point, attempt.misfits, free, guesses):
            if self.spent:
                return None
            candidate = self.moved(point, places, value)
            latest = self.attempt(candidate)
            if latest.merit > attempt.merit:
                return candidate
            if grown is None and latest.reached == attempt.reached and _roomier(latest.misfits, attempt.misfits):
                grown = candidate
        return grown

    def _detour(self, point: Point, attempt: Attempt, free: Sequence[int]) -> Point | None:
        """A size that a late operation demands may break an earlier one, which the other unknowns can then mend."""
        for found, limit, _ in (misfit for misfit in attempt.misfits[:2] if misfit.exact):
            group = [place for place in free if point[place] == found]
            for places in [group, *([place] for place in reversed(group) if group[1:])] if group else ():
                others = [place for place in free if place not in places]
                candidate: Point | None = self.moved(point, places, limit)
                for _ in range(_LONGEST_DETOUR):
                    if candidate is None or self.spent or self.attempt(candidate).reached >= attempt.reached:
                        break
                    candidate = self._better(candidate, self.attempt(candidate), others, ())
                if candidate and not self.spent and self.attempt(candidate).merit > attempt.merit:
                    return candidate
        return None

    def _plain_inputs(self, point: Point) -> list[Array]:
        plain = list(self._ones)
        for unknown, value in zip(self.unknowns, point):
            if unknown.axis is None and not part_type(self.function.signature.inputs[unknown.position]):
                plain[unknown.position] = np.array(value, plain[unknown.position].dtype)
        return [np.broadcast_to(x, shape) if shape else x for x, shape in zip(plain, self.shapes(point))]

    @cached_property
    def _ones(self) -> list[Array]:
        typed = zip(self.sources, self.function.signature.inputs)
        return [np.ones((), dtype_of(type_)) if part_type(type_) else _one(source) for source, type_ in typed]

    def _counted(self, op: Operation, kernel: Kernel) -> Kernel:
        begin = self._begun.add

        def run(*operands: Any) -> Any:
            begin(op)
            return kernel(*operands)

        return run


def _one(source: Source) -> Array:
    return np.array(min(max(1, source.domain.low), source.domain.high)).astype(source.dtype)


def _roomier(new: Sequence[Misfit], old: Sequence[Misfit]) -> bool:
    return bool(new and old) and not (new[0].exact or old[0].exact) and new[0].limit > old[0].limit > 0


def _moves(
    point: Point, misfits: Sequence[Misfit], free: Sequence[int], guesses: Sequence[int]
) -> Iterator[tuple[Sequence[int], int]]:
    """Unknowns and a new value for them, the likeliest first. Equal ones move together first, as they may have to."""
    equals = {value: [place for place in free if point[place] == value] for value in (point[n] for n in free)}
    groups = [*equals.values(), *([place] for place in reversed(free) if len(equals[point[place]]) > 1)]
    for found, limit, exact in misfits[:2]:
        swaps = [(found, limit), (limit, found)] if exact else [(limit, 2 * found), (limit, found), (found, limit)]
        for old, new in swaps if exact or limit else swaps[1:]:
            yield from ((group, new) for group in groups if point[group[0]] == old)
    for found, limit, exact in misfits[:2]:
        for group in groups:
            value = point[group[0]]
            ratios = [(limit, found), (found, limit)] if exact and found and limit else []
            yield from ((group, value * top // bottom) for top, bottom in ratios if value * top % bottom == 0)
            yield from ((group, new) for new in (value + found - limit, value - found + limit) if new > 0)
    for guess in [1, 0] if misfits else [1, *guesses, 0]:
        yield from ((group, guess) for group in groups)
    for group in groups:
        yield from ((group, new) for new in (point[group[0]] * 2, point[group[0]] // 2, point[group[0]] + 1))
