"""Inputs aimed at reductions, whose faults random values hide: one position decides, or an accumulator fills."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, count

import numpy as np

from tosaref.dialects.tosa.forms import Form
from tosaref.generate.domains import constants
from tosaref.generate.values import Source, one_of
from tosaref.generate.weights import alignments, positives, weights_of
from tosaref.ir import Array, IndexType, Operation, element_of, shape_of
from tosaref.ir.effects import Approximate, Controls, Exact, Reduces

_REDUCING = (Form.RISING, Form.SUM, Form.BILINEAR, Form.FOURIER, Form.PRODUCT, Form.ARGMAX, Form.ARGMIN)
_WIDEST = 2**15
"""Wider integers go no further, so that a long sum of them is still defined."""
_MOST_WIDTHS = 3
_LATER_GAP = 4

Shape = tuple[int, ...]
Aim = Callable[[Source, Shape, int], Array]
"""Gives the values of an argument, from its shape and its rank among the arguments that are aimed at."""


def reduces(op: Operation) -> bool:
    """Whether it may combine many elements into one. Any loop may."""
    effect = op.spec and op.spec.effect
    if isinstance(effect, Reduces):
        return effect.borrows or any(effect.totals(op))
    if isinstance(effect, Exact | Approximate):
        return effect.form in _REDUCING
    # A function's entry block is no loop, though it has arguments.
    blocks = [block for region in op.regions for block in region]["sym_name" in op.attributes :]
    return isinstance(effect, Controls) and any(block.arguments for block in blocks)


class Directions:
    """The aims for a function and its compilation. They change only arguments that hold several elements of data."""

    def __init__(self, sources: Sequence[Source], functions: Sequence[Operation], seed: int) -> None:
        self.sources, self.functions, self.seed = sources, functions, seed
        self._alignments = cache(lambda shape: alignments(self._weights(), shape))
        self._weights = cache(lambda: [array for function in functions for array in weights_of(function)])

    def aimed(self, aim: Aim, inputs: Sequence[Array]) -> list[Array]:
        arrays = list(inputs)
        for rank, position in enumerate(self.targets(inputs)):
            source, shape = self.sources[position], inputs[position].shape
            with np.errstate(all="ignore"):
                values = np.broadcast_to(aim(source, shape, rank), shape)
                values = values.astype(np.float64) if source.floating else np.clip(values, *source.limits)
                arrays[position] = source.fitted(values.ravel()).reshape(shape)
        return arrays

    def targets(self, inputs: Sequence[Array]) -> list[int]:
        return [
            position
            for position, (source, array) in enumerate(zip(self.sources, inputs))
            if array.size > 1 and not source.domain.distinct and not isinstance(element_of(source.type), IndexType)
        ]

    def schedule(self) -> Iterator[Aim | None]:
        """What follows each ordinary set. Aims come thick at first, since a large program gets few sets."""
        rng, widths = np.random.default_rng([self.seed, 0, 1]), self._widths()
        later = (None if number % _LATER_GAP else self._random(rng, widths) for number in count(1))
        return chain(self._opening(rng, widths), later)

    def _opening(self, rng: np.random.Generator, widths: Sequence[int]) -> Iterator[Aim]:
        follows = [partial(self._following, choice, up, 1) for choice in range(3) for up in (True, False)]
        follows = follows if self._weights() else []
        yield from follows[:2]
        yield from (partial(_single, -1, hot) for hot in (True, False))
        yield from (partial(_extreme, ends) for ends in ((False,), (False, True)))
        yield partial(_whole, rng, 1, 1)
        yield from (partial(_single, 0, hot) for hot in (True, False))
        yield from (partial(_extreme, (True,)), partial(_whole, rng, 0, 3), *follows[2:])
        yield from (partial(_single, width, hot) for width in widths[:_MOST_WIDTHS] for hot in (True, False))

    def _random(self, rng: np.random.Generator, widths: Sequence[int]) -> Aim:
        flag, width = bool(rng.integers(2)), one_of(rng, widths or [1])
        aims: list[Aim] = [
            partial(_single, width * int(rng.integers(1, 3)) - int(rng.integers(2)), flag),
            partial(_diagonal, rng, flag),
            partial(_diagonal, rng, flag),
            partial(_whole, rng, -2 * flag, 2),
            partial(_there_and_back, rng, flag),
        ]
        if self._weights():
            aims += [partial(self._following, int(rng.geometric(0.4)) - 1, flag, int(rng.integers(1, 4)))] * 2
        return aims[rng.integers(len(aims))]

    def _widths(self) -> list[int]:
        """Where the last function may end a vector or a tile: the sizes that it brings in, then its whole constants."""
        old, new = (_sizes(function) for function in (self.functions[0], self.functions[-1]))
        whole = [int(number) for number in constants(self.functions[-1]) if number.is_integer()]
        return [width for width in dict.fromkeys([*sorted(new - old), *whole]) if 1 < width < 2**31]

    def _following(self, choice: int, up: bool, dilation: int, source: Source, shape: Shape, rank: int) -> Array:
        """The extremes, with the signs of constant weights or against them."""
        found = self._alignments(shape)
        return _ends(source, (positives(found[choice % len(found)], shape, dilation) if found else True) == up)


def _sizes(function: Operation) -> set[int]:
    values = [*function.body.arguments, *(value for op in function.walk() for value in op.results)]
    return {size for value in values for size in shape_of(value.type) or () if size}


def _ends(source: Source, high: Array | bool) -> Array:
    if source.floating:
        return np.where(high, 16.0, -16.0)
    return np.where(high, min(source.limits[1], _WIDEST - 1), max(source.limits[0], -_WIDEST))


def _marked(source: Source, marks: Array, hot: bool) -> Array:
    """Hot marks stand above zeros, and decide a maximum. Cold ones are zeros among ones, and decide a minimum."""
    if hot:
        return np.where(marks, _ends(source, True), source.zero_point or 0)
    return np.where(marks, 0, 1)


def _single(index: int, hot: bool, source: Source, shape: Shape, rank: int) -> Array:
    """One element differs. It is at this index along every axis that is long enough, and last along the others."""
    marks = np.zeros(shape, bool)
    marks[tuple(min(index, size - 1) for size in shape)] = True
    return _marked(source, marks, hot)


def _diagonal(rng: np.random.Generator, hot: bool, source: Source, shape: Shape, rank: int) -> Array:
    """One element of each row differs, and it is the next one in the next row."""
    axis = one_of(rng, [axis for axis, size in enumerate(shape) if size > 1])
    rows = (*shape[:axis], 1, *shape[axis + 1 :])
    places = (np.arange(np.prod(rows)).reshape(rows) + rng.integers(shape[axis])) % shape[axis]
    return _marked(source, np.indices(shape, sparse=True)[axis] == places, hot)


def _extreme(ends: Sequence[bool], source: Source, shape: Shape, rank: int) -> Array:
    """The arguments take these ends of their ranges in turn, so that all their products have one sign."""
    return _ends(source, ends[rank % len(ends)])


def _there_and_back(rng: np.random.Generator, up: bool, source: Source, shape: Shape, rank: int) -> Array:
    """A sum goes far out and returns, which shows an accumulator that saturates."""
    axis = rng.integers(len(shape))
    return _ends(source, (rank > 0) | ((np.indices(shape, sparse=True)[axis] < shape[axis] // 2) == up))


def _whole(rng: np.random.Generator, low: int, high: int, source: Source, shape: Shape, rank: int) -> Array:
    """Small whole numbers, whose float sums are exact in any order, so that no error bound hides a lost term."""
    return rng.integers(low, high, shape, endpoint=True)
