"""Chooses the dynamic sizes of each input set, and the arguments that act as indices, so that they fit each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, count, islice, product
from math import prod

import numpy as np

from tosaref.files import Function
from tosaref.generate import domains
from tosaref.generate.extents import steering, steps, wraps
from tosaref.generate.fitting import Fitter, Point, Unknown
from tosaref.generate.preconditions import Sizes
from tosaref.generate.values import Source, one_of
from tosaref.ir import Array

_MOST_ELEMENTS = 2**18
"""Dynamic sizes do not take an argument past this, where small ones would not."""
_FEW_ELEMENTS = 2**13
_LARGEST_SIZE = 2**20
_COMMON_SIZES = (1, 2, 3, 4, 5, 8, 13, 17)
_MOST_STEPS = 6
_OPENING_WORK = 12_000
_LATER_WORK = 2_000
"""What is left of the opening work once a start has fitted."""
_WORK_PER_SET = 20
_MOST_STARTS = 2
_BEFORE_WRAPPED = 6

Change = tuple[Sequence[int], int]


class SizeChooser:
    """Call `shapes` for each input set, and then `placed` with its arrays.

    Sizes are guessed blindly for as long as the function takes most guesses. All others have fitted in a trial run.
    """

    def __init__(
        self,
        function: Function,
        sources: Sequence[Source],
        declared: Sequence[Sizes | None],
        seed: int,
        after: Function | None = None,
    ) -> None:
        self.function, self.sources, self.declared, self.after = function, sources, declared, after
        self.dynamic = any(shape is None or None in shape for shape in declared)
        self.steering = steering(function.reach, function.op)
        self._rng = np.random.default_rng([seed, 0, 1])
        self._point: Point | None = None
        self._fitted: list[Point] = []
        self._fresh = self._points()
        self._due: Point | None = None
        """The latest wrapped point. Indices that were drawn do not take its place."""
        self._guesses = self._bad_guesses = self._wild = self._bad_wild = 0

    def refused(self) -> None:
        self._bad_guesses += self._point is None

    def shapes(self, rng: np.random.Generator, every: int | None = None) -> list[tuple[int, ...]]:
        """`every` is a wish for all the dynamic sizes."""
        self._point = None
        if self.steering or (self.dynamic and not self._guessing(rng, every)):
            self._point = self._next_point(rng)
        if self._point is not None:
            return self._fitter.shapes(self._point)
        self._guesses += 1
        return self._guessed(rng, every)

    def placed(self, rng: np.random.Generator, arrays: list[Array]) -> list[Array]:
        """The arrays, with indices that fit. Some sets keep those that were drawn, if a trial shows that they do."""
        if not self.steering:
            return arrays
        free = self._fitted[1:] and self._point != self._due
        if free and self._bad_wild < 3 + self._wild // 2 and rng.random() < 0.4:
            attempt = self._fitter.run(arrays)
            self._wild += 1
            if attempt.fits and not attempt.cut:
                return arrays
            self._bad_wild += 1
        arrays = list(arrays)
        point = self._point or self._scattered(rng)
        for unknown, value in zip(self._fitter.unknowns, point):
            if unknown.axis is None:
                old = arrays[unknown.position]
                least = min(max(unknown.low, 0), value) if old.size > 1 else value
                arrays[unknown.position] = np.asarray(rng.integers(least, value + 1, old.shape or None)).astype(
                    old.dtype
                )
        return arrays

    def _guessing(self, rng: np.random.Generator, every: int | None) -> bool:
        if every:
            return not self._bad_guesses
        return rng.random() < (0.4 if self._bad_guesses <= 2 + self._guesses // 2 else 0.03)

    def _guessed(self, rng: np.random.Generator, every: int | None) -> list[tuple[int, ...]]:
        """Dynamic sizes must often agree: all of them, those of one axis, or with a static size. A 1 may broadcast."""
        if not self.dynamic:
            return self._static_shapes
        pool = [every] if every else self.static_sizes if rng.random() < 0.3 else _COMMON_SIZES
        by_axis = [one_of(rng, pool)] if rng.random() < 0.5 else [pool[n] for n in rng.integers(len(pool), size=8)]
        loose, rank = 0 if every else one_of(rng, (0, 0.3)), int(rng.integers(1, 5))

        def size(axis: int) -> int:
            return one_of(rng, (1, 1, one_of(rng, pool))) if rng.random() < loose else by_axis[axis % len(by_axis)]

        ranked = [(None,) * rank if shape is None else shape for shape in self.declared]
        shapes = [tuple(size(axis) if n is None else n for axis, n in enumerate(shape)) for shape in ranked]
        if any(None in shape and prod(sizes) > _MOST_ELEMENTS for shape, sizes in zip(ranked, shapes)):
            small = every or int(rng.integers(1, 4))
            return [tuple(small if n is None else n for n in shape) for shape in ranked]
        return shapes

    @cached_property
    def _static_shapes(self) -> list[tuple[int, ...]]:
        return [tuple(size or 0 for size in shape or ()) for shape in self.declared]

    @cached_property
    def static_sizes(self) -> list[int]:
        stated = {size for shape in self.declared for size in shape or () if size}
        return sorted(stated.union(domains.static_sizes(self.function.op)))

    @cached_property
    def _steps(self) -> list[int]:
        """Those that the compiler brought in come first."""
        own = steps(self.function.reach)
        new = [k for k in steps(self.after.reach) if k not in own] if self.after else []
        return [*sorted(new, reverse=True), *own][:_MOST_STEPS]

    @cached_property
    def _fitter(self) -> Fitter:
        ranked = [(None, None) if shape is None else shape for shape in self.declared]
        # TOSA has no empty tensors: each dimension must be at least 1.
        least = int(any(op.dialect == "tosa" for op in self.function.reach.walk()))
        unknowns = [
            Unknown(position, axis, least, _LARGEST_SIZE)
            for position, shape in enumerate(ranked)
            for axis, size in enumerate(shape)
            if size is None
        ]
        for position in self.steering:
            domain = self.sources[position].domain
            low = 1 if domain.nonzero and domain.high >= 1 >= domain.low else int(domain.low)
            unknowns.append(Unknown(position, None, low, min(int(domain.high), 2**63 - 2)))
        fitter = Fitter(self.function, self.sources, ranked, unknowns)
        fitter.allowance = _OPENING_WORK
        return fitter

    def _next_point(self, rng: np.random.Generator) -> Point | None:
        """A new point if the work allows, or else an earlier one."""
        self._fitter.allowance += _WORK_PER_SET
        for _ in range(8):
            if not self._fitter.spent and (point := next(self._fresh)) is not None and point not in self._fitted:
                self._fitted.append(point)
                return point
        return self._fitted[rng.integers(len(self._fitted))] if self._fitted else None

    def _points(self) -> Iterator[Point | None]:
        """Points that fit, with None for each try that came to nothing."""
        guesses = list(dict.fromkeys([*self.static_sizes, *steps(self.function.reach)]))[:8]
        bases: list[Point] = []
        for start in self._starts():
            # No start may use up the work of the others.
            allowance = self._fitter.allowance
            self._fitter.allowance = min(allowance, self._fitter.work + _OPENING_WORK // 4)
            point = self._fitter.repaired(start, guesses=guesses)
            self._fitter.allowance = allowance
            yield point
            bases += [] if point is None else [point]
            if len(bases) == _MOST_STARTS or (bases and point is None):
                break
        self._fitter.allowance = min(self._fitter.allowance, self._fitter.work + _LATER_WORK)
        base = max(bases, key=lambda point: (0 not in point, len(set(point))))
        directed = (self._changed(base, places, value) for places, value in self._directed(base))
        yield from chain(islice(directed, _BEFORE_WRAPPED), self._wrapped(base), directed)
        sizes = [*_COMMON_SIZES, 0, 6, 7, -1, *(size for around in self._around() for size in around)]
        for number in count():
            old = self._fitted[self._rng.integers(len(self._fitted))] if number % 2 else base
            place = int(self._rng.integers(len(old)))
            if number % 4 == 0:
                yield self._fitter.repaired(self._scattered(self._rng))
            else:
                yield self._changed(old, [place], one_of(self._rng, sizes))

    def _starts(self) -> Iterator[Point]:
        """Points to repair: all sizes different, then alike in ways that commonly fit, then at random."""
        yield self._scattered(self._rng)
        largest = max(self.static_sizes[-1:] + steps(self.function.reach))
        for size, index in ((4, 2), (4, 1), (largest, 1), (3, 3), (largest + 1, 0), (1, 1), (1, 0)):
            yield self._within([index if each.axis is None else size for each in self._fitter.unknowns])
        while True:
            yield self._scattered(self._rng)

    def _scattered(self, rng: np.random.Generator) -> Point:
        """Small values that differ where they can, so that a refusal shows which of them it is about."""
        unknowns = self._fitter.unknowns
        rank = max(shape.count(None) for shape in self._fitter.declared)
        indices = len(self.steering)
        sizes = rng.permutation(max(len(unknowns) - indices, 3)) % (8 if rank < 4 else 4)
        sizes += 6 if indices and rank < 4 else 2
        values = rng.permutation(max(indices, 3)) % 4 + 2
        return self._within([*sizes[: len(unknowns) - indices], *values[:indices]])

    def _within(self, values: Sequence[int]) -> Point:
        return tuple(min(max(int(value), each.low), each.high) for each, value in zip(self._fitter.unknowns, values))

    def _around(self) -> list[list[int]]:
        """Sizes around the steps, in rounds: those that take a second turn of a loop come first."""
        return [[times * k + plus for k in self._steps] for times, plus in ((1, 1), (1, 0), (2, 1), (2, 0), (1, -1))]

    def _directed(self, base: Point) -> Iterator[Change]:
        """Each size of note for one group of equal unknowns at a time, so that the work stays small."""
        groups = [[place for place, each in enumerate(base) if each == value] for value in dict.fromkeys(base)]
        first, second, *later = self._around()
        for value in first:
            if self._fitter.elements(self._within([value] * len(base))) <= _FEW_ELEMENTS:
                yield [place for place, each in enumerate(self._fitter.unknowns) if each.axis is not None], value
        for value in dict.fromkeys(chain(first[:2] or [13], second[:1], [0, 1], first, second, *later)):
            yield from ((group, value) for group in groups)
        for place in range(len(base)):
            yield from (([place], value) for value in (1, 2, base[place] + 1))

    def _wrapped(self, base: Point) -> Iterator[Point | None]:
        """Bounds that are far away, but small once they are narrowed, so that both programs still finish.

        One alone may leave a loop empty. Moved together, they keep its length.
        """
        fitter = self._fitter
        places = [place for place, each in enumerate(fitter.unknowns) if each.axis is None]
        groups = [[place] for place in places] + [places, places[:2]] * (len(places) > 1)
        spans = wraps(self.after.reach) | wraps(self.function.reach) if self.after else set()
        for span, group, sign in product(sorted(spans, reverse=True), groups, (-1, 1)):
            point = self._within([value + sign * span * (place in group) for place, value in enumerate(base)])
            attempt, self._due = fitter.attempt(point), point
            yield point if attempt.fits and not attempt.cut else None

    def _changed(self, old: Point, places: Sequence[int], value: int) -> Point | None:
        """A point that fits with this change, unless it is far more work than the old one."""
        fitter = self._fitter
        most = max(4 * _FEW_ELEMENTS, 4 * fitter.elements(self._fitted[0]))
        start = fitter.moved(old, places, value)
        point = fitter.repaired(start, places) if fitter.elements(start) <= most else None
        if point is None or fitter.elements(point) > most:
            return None
        if fitter.attempt(point).cut and not (fitter.attempt(old).cut and value <= 2 * max(old)):
            return None
        return point
