"""A seeded stream of inputs for a function, from the likeliest to show a fault onwards."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, count, islice, product
from math import ceil, prod
from typing import Any

import numpy as np

from tosaref.files import Function
from tosaref.generate import values
from tosaref.generate.directed import Directions, reduces
from tosaref.generate.domains import constants, domains
from tosaref.generate.preconditions import NONE, Preconditions
from tosaref.generate.sizes import SizeChooser
from tosaref.generate.values import Source, Style
from tosaref.generate.wide_runs import picks
from tosaref.ir import Array, Domain, Error, InconclusiveError, ShapedType, Type, dtype_of, element_of, static_shape
from tosaref.ir.parts import part_type

_ALWAYS_EXHAUSTIVE = 1024
_LARGEST_EXHAUSTIVE = 2**16
_OPENING_SIZES = (2, 1, 3)
_EDGE_PAIRS = sorted(product(range(9), range(9)), key=max)
"""Ranks among an argument's edge values, the most extreme first."""
_OPENING: tuple[Style | None, ...] = (
    values.realistic,
    None,
    values.edges,
    values.positive,
    values.few_edges,
    values.near_constants,
    values.small,
    values.uniform,
    values.magnitudes,
    values.sprinkled,
)
"""None is the sweep over every value."""
_BRIEF = (values.realistic, values.edges, values.extremes, values.largest)
"""With one of `_OPENING`, all that a brief stream has time for."""
_LATER = (*_OPENING, None, None, values.edges, values.few_edges, values.few_edges, values.sprinkled, values.faint)


class Inputs:
    """The stream depends only on the function, the seed and which input sets were `refused`.

    It holds every possible input set, once, if they are few or no more than `runs`. A `brief` one is for a handful of
    runs of a small function, and has the extreme values early.
    """

    def __init__(
        self,
        function: Function,
        seed: int,
        finite: bool = False,
        runs: int | None = None,
        after: Function | None = None,
        stated: Preconditions = NONE,
        brief: bool = False,
    ) -> None:
        self.function, self.seed, self.after, self.brief = function.verified(), seed, after, brief
        numbers = constants(function.op)
        types = function.signature.inputs
        # A negative base has a natural result, which is commonly why unpredictable results are allowed.
        lenient = function.machine.settings.allow_unpredictable
        ranges = [Domain() if lenient and domain.mirrored else domain for domain in domains(function.op)]
        ranges = stated.narrowed(function, ranges)
        self.sources = [Source(_of_parts(type_), domain, numbers, finite) for type_, domain in zip(types, ranges)]
        self.sizes = SizeChooser(function, self.sources, stated.shapes_for(function), seed, after)
        self.total = self._total(min(max(runs or 0, _ALWAYS_EXHAUSTIVE), _LARGEST_EXHAUSTIVE))
        """How many input sets there are, if few enough to try them all."""
        self._in_parts = [(position, type_) for position, type_ in enumerate(types) if part_type(type_)]
        self._refusals = self._completed = 0
        self._sets: Iterator[list[Array]] = iter(())
        self._ahead: deque[list[Array]] = deque()
        self._picks: list[list[Array]] = []

    def refused(self) -> None:
        """The function is not defined on the latest input set, so later ones should be tamer."""
        self._refusals += 1
        self.sizes.refused()

    def __iter__(self) -> Iterator[list[Array]]:
        self._sets = map(self._whole, self._stream())
        for given in count():
            if self._ahead and self._refusals and self.total is None:
                self._rewind(given)
            inputs = self._ahead.popleft() if self._ahead else next(self._sets, None)
            if inputs is None:
                return
            yield inputs

    @property
    def is_foreseeable(self) -> bool:
        """Whether sets can be drawn before their turn: they have one shape, and none has been refused."""
        return self.total is not None or not (self._refusals or self.sizes.dynamic or self.sizes.steering)

    def ahead(self, number: int) -> list[list[Array]]:
        """The sets of a foreseeable stream that come next, unless one is refused. The opening must be over."""
        self._ahead.extend(islice(self._sets, number - len(self._ahead)))
        return list(self._ahead)

    def _rewind(self, given: int) -> None:
        """Forget the sets that were drawn ahead, by drawing those before them again."""
        refusals, self._refusals, self._completed = self._refusals, 0, 0
        self._ahead.clear()
        self._sets = map(self._whole, self._stream(again=True))
        deque(islice(self._sets, given), 0)
        self._refusals = refusals

    def _whole(self, arrays: list[Array]) -> list[Array]:
        """A source gives only the first part of a complex number or a wide integer. This adds the others."""
        arrays = list(arrays)
        for position, type_ in self._in_parts:
            first = np.asarray(arrays[position])
            self.function.machine.reserve(first.shape, dtype_of(type_))
            rng = np.random.default_rng([self.seed, position, self._completed])
            arrays[position] = values.completed(self.sources[position], rng, first, type_)
            self._completed += 1
        return arrays

    def _stream(self, again: bool = False) -> Iterator[list[Array]]:
        if self.total is not None:
            return self._all()
        if self.brief:
            return self._ordinary()
        if self.after and any(reduces(op) for function in (self.function, self.after) for op in function.reach.walk()):
            return self._with_aims(Directions(self.sources, (self.function.op, self.after.op), self.seed))
        ordinary = self._ordinary()
        return chain(islice(ordinary, len(_OPENING)), self._picks if again else self._picked(), ordinary)

    def _picked(self) -> Iterator[list[Array]]:
        for inputs in picks(self.function, self.after, self.sources, self.seed) if self.after else ():
            self._picks.append(inputs)
            yield inputs

    def _with_aims(self, directions: Directions) -> Iterator[list[Array]]:
        """An aimed set has the sizes and scalars of the ordinary one before it, on which the function was defined."""
        aims, refusals = directions.schedule(), self._refusals
        for inputs in self._ordinary():
            yield inputs
            defined, refusals = self._refusals == refusals, self._refusals
            if defined and directions.targets(inputs) and (aim := next(aims)):
                yield directions.aimed(aim, inputs)
                # That an aimed set was refused says nothing about how tame the ordinary ones should be.
                self._refusals = refusals

    def _ordinary(self) -> Iterator[list[Array]]:
        swept, pairs, caution = [0] * len(self.sources), iter(_EDGE_PAIRS), 0.0
        walk = self._constant_walk()
        quantized = any(source.zero_point is not None for source in self.sources)
        opening = (_OPENING[0], values.faint, *_OPENING[1:]) if quantized else _OPENING
        opening = (*_BRIEF, opening[1 + self.seed % (len(opening) - 1)]) if self.brief else opening
        rng = np.random.default_rng(0)
        for number in count():
            rng.bit_generator.state = _first_state(self.seed, number)
            if number < len(opening):
                size = _OPENING_SIZES[number] if number < len(_OPENING_SIZES) else None
                yield self._drawn(rng, [opening[number]] * len(self.sources), swept, size=size)
            elif number % 2 and (ranks := next(pairs, None)):
                yield self._checkered(rng, ranks)
            elif number % 4 == 0 and (walked := next(walk, None)):
                yield self._drawn(rng, walked, swept)
            else:
                shared, mixed = values.one_of(rng, _LATER), rng.random() < 0.5
                styles = [values.one_of(rng, _LATER) if mixed else shared for _ in self.sources]
                refusals = self._refusals
                yield self._drawn(rng, styles, swept, in_rows=rng.random() < 0.25, tameness=ceil(caution))
                # These steps settle where one input set in five is refused, which is near the edge of what is defined.
                caution = min(caution + 1, values.TAMEST) if self._refusals > refusals else max(caution - 0.25, 0)

    def in_style(self, style: Style, number: int, tameness: int = 0) -> list[Array]:
        """Input set `number` of a stream in which every argument has this style."""
        rng = np.random.default_rng([self.seed, number])
        # The tamest inputs have one dynamic size throughout, which most programs are defined on.
        size = _OPENING_SIZES[number % len(_OPENING_SIZES)] if tameness == values.TAMEST else None
        return self._whole(self._drawn(rng, [style] * len(self.sources), [], tameness=tameness, size=size))

    def _constant_walk(self) -> Iterator[list[Style]]:
        """Styles in which each argument in turn takes every value next to a constant, while the others are tame."""
        steps = [ceil(len(s.neighbours) / max(1, prod(static_shape(s.type) or ()))) for s in self.sources]
        for step in range(max(steps)):
            for position in (n for n, needed in enumerate(steps) if step < needed):
                yield [values.along_constants(step) if n == position else values.positive for n in range(len(steps))]

    def _checkered(self, rng: np.random.Generator, ranks: tuple[int, int]) -> list[Array]:
        """Every other argument has the two values the other way round, so that they meet in a binary operator."""
        arrays = []
        for position, (source, shape) in enumerate(zip(self.sources, self.sizes.shapes(rng))):
            self.function.machine.reserve(shape, source.dtype)
            with np.errstate(all="ignore"):
                flat = values.checkered(source, shape, ranks[::-1] if position % 2 else ranks)
                arrays.append(_distinct(source, rng, source.fitted(flat).reshape(shape)))
        return self.sizes.placed(rng, arrays)

    def _drawn(
        self,
        rng: np.random.Generator,
        styles: Sequence[Style | None],
        swept: list[int],
        *,
        in_rows: bool = False,
        tameness: int = 0,
        size: int | None = None,
    ) -> list[Array]:
        arrays = []
        for position, (source, style, shape) in enumerate(zip(self.sources, styles, self.sizes.shapes(rng, size))):
            self.function.machine.reserve(shape, source.dtype)
            varied = tuple(n if rng.random() < 0.5 else min(n, 1) for n in shape) if in_rows else shape
            with np.errstate(all="ignore"):
                flat = None if style else values.sweep(source, swept[position], prod(varied))
                if flat is None:
                    flat = (style or values.magnitudes)(source, rng, prod(varied))
                else:
                    swept[position] += flat.size
                    flat = rng.permutation(flat) if position else flat
                flat = values.tamed(source, flat, tameness) if tameness else flat
                array = source.fitted(flat).reshape(varied)
            array = array if varied == shape else np.broadcast_to(array, shape).copy()
            arrays.append(_distinct(source, rng, array))
        return self.sizes.placed(rng, arrays)

    def _total(self, most: int) -> int | None:
        total = 1
        for source in self.sources:
            shape = static_shape(source.type)
            if shape is None or prod(shape) > 16 or source.size > most:
                return None
            total *= len(_every(source, self.seed)) ** prod(shape)
        return total if total <= most else None

    def _all(self) -> Iterator[list[Array]]:
        choices = []
        for source in self.sources:
            shape = static_shape(source.type) or ()
            self.function.machine.reserve(shape, source.dtype)
            chosen = product(_every(source, self.seed), repeat=prod(shape))
            choices.append([np.array(elements, source.dtype).reshape(shape) for elements in chosen])
        # A budget may end the stream early, so every argument varies from the start.
        ranks = sorted(product(*(range(len(arrays)) for arrays in choices)), key=lambda ranks: max(ranks, default=0))
        return ([arrays[rank] for arrays, rank in zip(choices, chosen)] for chosen in ranks)


@lru_cache(1024)
def _first_state(seed: int, number: int) -> Mapping[str, Any]:
    """Seeding costs more than drawing a small set, and the functions of a suite all have one seed."""
    return np.random.PCG64([seed, number]).state


def _of_parts(type_: Type) -> Type:
    part = part_type(type_) or element_of(type_)
    return replace(type_, element=part) if isinstance(type_, ShapedType) else part if part_type(type_) else type_


def _every(source: Source, seed: int) -> Array:
    """Each value of a small domain, once: one that the seed chooses, the edges, then the others."""
    with np.errstate(all="ignore"):
        swept = values.sweep(source, 1 + seed % source.size, source.size)
        assert swept is not None
        fitted = source.fitted(np.concatenate([swept[:1], source.edges, swept]))
    _, firsts = np.unique(fitted.view(f"u{fitted.itemsize}"), return_index=True)
    return fitted[np.sort(firsts)]


def _distinct(source: Source, rng: np.random.Generator, array: Array) -> Array:
    """The array, or another if its rows may not repeat a value."""
    if not (source.domain.distinct and array.ndim and array.shape[-1] <= source.domain.high + 1):
        return array
    order = rng.random((*array.shape[:-1], int(source.domain.high) + 1)).argsort()
    return order[..., : array.shape[-1]].astype(source.dtype)


def none_usable(complaint: str, first: Error) -> InconclusiveError:
    """The error for a function that refused every generated input, with what the user can do about it."""
    remedy = "give some with -i" + (", or go on past the rule with --allow-unpredictable" if first.waivable else "")
    return InconclusiveError(f"{complaint}; {remedy}. The first: {first.message}", first.location, first.op)
