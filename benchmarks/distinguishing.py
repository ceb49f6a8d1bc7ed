"""Looks for inputs on which a mutant differs from the unmutated output. It draws no value as tosaref's search does."""

import random
import re
import time
from itertools import islice, product
from math import prod

import numpy as np
from confirm import identical
from floats import outputs_of

from tosaref.generate.domains import domains
from tosaref.generate.inputs import Inputs
from tosaref.ir import FloatType, dtype_of, storage_of

_NUMBER = re.compile(r"(?:constant |dense<\[*)(-?\d+(?:\.\d+(?:[eE][-+]?\d+)?)?)")
_SHAPE_TRIES = 8


def _floats(rng, count, dtype, numbers):
    def steps():
        return rng.integers(-2, 3, count) / 2

    return [
        lambda: np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).astype(np.float64),
        lambda: rng.laplace(0, 10 ** rng.uniform(-3, 4), count),
        lambda: rng.integers(-40, 41, count) / 4,
        lambda: rng.choice([-1, 1], count) * (2.0 ** rng.integers(-2, 34, count) + steps()),
        lambda: rng.choice([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan], count),
        lambda: rng.choice(numbers, count) + steps(),
    ]


def _integers(rng, count, low, high, numbers):
    steps, width = rng.integers(-2, 3, count), max(-low, high, 1).bit_length()
    anything = rng.integers(low, high, count, endpoint=True)
    return [
        lambda: anything,
        lambda: anything >> rng.integers(width),
        lambda: anything >> rng.integers(width, size=count),
        lambda: steps,
        lambda: rng.choice([-1, 1], count) * (1 << rng.integers(width + 1, size=count)) + steps // 2,
        lambda: rng.choice([low, high], count) + steps,
        lambda: rng.choice(np.clip(numbers, -(2.0**62), 2.0**62).astype(np.int64), count) + steps,
    ]


def _array(rng, type_, domain, shape, numbers):
    """A mixture of one or two distributions, sometimes of only a few distinct values."""
    count, dtype = prod(shape), dtype_of(type_)
    if floating := isinstance(storage_of(type_), FloatType):
        kinds = _floats(rng, count, dtype, numbers)
    else:
        low, high = int(domain.low), min(int(domain.high), 2**63 - 1)
        kinds = _integers(rng, count, low, high, numbers)
    first, second = (kinds[n]() for n in rng.integers(len(kinds), size=2))
    flat = np.where(rng.random(count) < rng.choice([0, 0.1, 0.5]), first, second)
    if count and rng.random() < 0.25:
        flat = flat[rng.integers(min(count, 3), size=count)]
    if domain.distinct and shape[-1] <= high + 1:
        flat = np.array([rng.permutation(high + 1)[: shape[-1]] for _ in range(prod(shape[:-1]))])
    flat = (np.abs(flat) if domain.mirrored else flat) if floating else np.clip(flat, low, high)
    return flat.astype(dtype).reshape(shape)


class Trials:
    """Up to `most` input sets with the unmutated program's outputs, made on demand and shared by its mutants."""

    def __init__(self, source, unmutated, text, most, seed):
        self.source, self.unmutated, self.made = source, unmutated, []
        self.numbers = np.array(sorted({0.0, *map(float, _NUMBER.findall(text))}))
        self.pending = islice(self._inputs(np.random.default_rng([seed, 0xD1FF]), most), most)

    def _inputs(self, rng, most):
        types, ranges = self.source.signature.inputs, domains(self.source.op)
        opening = (x for x in islice(Inputs(self.source, 0), _SHAPE_TRIES) if outputs_of(self.source, x) is not None)
        shapes = sorted({tuple(array.shape for array in inputs) for inputs in opening})
        if len(shapes) == 1 and all(dtype_of(type_).itemsize == 1 for type_ in types):
            codes = [range(2 if dtype_of(type_).kind == "b" else 256) for type_ in types]
            if prod(len(own) ** min(prod(shape), 64) for own, shape in zip(codes, shapes[0])) <= most:
                every = [
                    [np.array(c, np.uint8).view(dtype_of(t)).reshape(shape) for c in product(own, repeat=prod(shape))]
                    for own, t, shape in zip(codes, types, shapes[0])
                ]
                yield from map(list, product(*every))
                return
        pick = random.Random(0).choice
        while shapes:
            with np.errstate(all="ignore"):
                inputs = [_array(rng, *fields, self.numbers) for fields in zip(types, ranges, pick(shapes))]
            yield inputs

    def __iter__(self):
        yield from self.made
        for inputs in self.pending:
            if (outputs := outputs_of(self.unmutated, inputs)) is not None:
                self.made.append((inputs, outputs))
                yield inputs, outputs

    def telling(self, mutant, seconds):
        """The input sets on which the source is defined, and the mutant is undefined or differs in some bit."""
        for inputs, outputs in self:
            if seconds <= 0:
                return
            started = time.thread_time()
            actual = outputs_of(mutant, inputs)
            seconds -= time.thread_time() - started
            if (actual is None or not identical(outputs, actual)) and outputs_of(self.source, inputs) is not None:
                yield inputs
