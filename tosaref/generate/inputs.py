"""A seeded stream of inputs for a function, from the likeliest to show a fault onwards."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count, product
from math import prod

import numpy as np

from tosaref.generate import values
from tosaref.generate.domains import constants, domains, static_sizes
from tosaref.generate.values import Source, Style
from tosaref.ir import Array, shape_of, static_shape
from tosaref.program import Function

_LARGEST_EXHAUSTIVE = 1024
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
_LATER = (*_OPENING, None, None, values.edges, values.few_edges, values.few_edges, values.sprinkled)


class Inputs:
    """Input set number `n` depends only on the function, the seed and `n`."""

    def __init__(self, function: Function, seed: int, finite: bool = False) -> None:
        self.function, self.seed = function.verified(), seed
        numbers = constants(function.op)
        types = function.signature.inputs
        self.sources = [Source(type_, domain, numbers, finite) for type_, domain in zip(types, domains(function.op))]
        self.dynamic = any(static_shape(type_) is None for type_ in types)
        self.sizes = static_sizes(function.op) if self.dynamic else []
        self.total = self._total()
        """How many input sets there are, if few enough to try them all."""

    def __iter__(self) -> Iterator[list[Array]]:
        if self.total is not None:
            yield from self._all()
            return
        swept = [0] * len(self.sources)
        for number in count():
            rng = np.random.default_rng([self.seed, number])
            shared = _OPENING[number] if number < len(_OPENING) else _LATER[rng.integers(len(_LATER))]
            mixed = number >= len(_OPENING) and rng.random() < 0.5
            styles = [_LATER[rng.integers(len(_LATER))] if mixed else shared for _ in self.sources]
            yield self._drawn(rng, styles, swept, in_rows=number >= len(_OPENING) and rng.random() < 0.25)

    def in_style(self, style: Style, number: int) -> list[Array]:
        """Input set `number` of a stream in which every argument has this style."""
        return self._drawn(np.random.default_rng([self.seed, number]), [style] * len(self.sources), [], in_rows=False)

    def _drawn(
        self, rng: np.random.Generator, styles: Sequence[Style | None], swept: list[int], in_rows: bool
    ) -> list[Array]:
        arrays = []
        for position, (source, style, shape) in enumerate(zip(self.sources, styles, self._shapes(rng))):
            self.function.machine.reserve(shape, source.dtype)
            varied = tuple(size if not in_rows or rng.random() < 0.5 else min(size, 1) for size in shape)
            with np.errstate(all="ignore"):
                flat = None if style else values.sweep(source, swept[position], prod(varied))
                if flat is None:
                    flat = (style or values.magnitudes)(source, rng, prod(varied))
                else:
                    swept[position] += flat.size
                    flat = rng.permutation(flat) if position else flat
                array = np.broadcast_to(source.fitted(flat).reshape(varied), shape).copy()
            if source.domain.distinct and shape and shape[-1] <= source.domain.high + 1:
                order = rng.random((*shape[:-1], int(source.domain.high) + 1)).argsort()
                array = order[..., : shape[-1]].astype(source.dtype)
            arrays.append(array)
        return arrays

    def _shapes(self, rng: np.random.Generator) -> list[tuple[int, ...]]:
        """Dynamic sizes must often agree: all of them, those of one axis, or with a static size."""
        if not self.dynamic:
            return [static_shape(source.type) or () for source in self.sources]
        pool = self.sizes if rng.random() < 0.3 else [1, 2, 3, 4, 5, 8, 13]
        by_axis = rng.choice(pool, 1 if rng.random() < 0.5 else 8)
        loose, rank = rng.choice([0, 0, 0.3]), int(rng.integers(1, 5))

        def size(axis: int) -> int:
            return int(rng.choice([1, rng.choice(pool)]) if rng.random() < loose else by_axis[axis % len(by_axis)])

        declared = (shape_of(source.type) for source in self.sources)
        shapes = ((None,) * rank if shape is None else shape for shape in declared)
        return [tuple(size(axis) if n is None else n for axis, n in enumerate(shape)) for shape in shapes]

    def _total(self) -> int | None:
        total = 1
        for source in self.sources:
            shape = static_shape(source.type)
            if shape is None or prod(shape) > 16 or (source.floating and source.dtype.itemsize > 1):
                return None
            total *= (256 if source.floating else source.limits[1] - source.limits[0] + 1) ** prod(shape)
        return total if total <= _LARGEST_EXHAUSTIVE else None

    def _all(self) -> Iterator[list[Array]]:
        choices = []
        for source in self.sources:
            size = 256 if source.floating else source.limits[1] - source.limits[0] + 1
            shape = static_shape(source.type) or ()
            with np.errstate(all="ignore"):
                every = source.fitted(values.sweep(source, 1 + self.seed % size, size if prod(shape) else 0))
            choices.append(
                [np.array(chosen, source.dtype).reshape(shape) for chosen in product(every, repeat=prod(shape))]
            )
        return map(list, product(*choices))
