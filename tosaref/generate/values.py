"""Styles of random values. Each gives a flat array: int64 for an integer type, f64 for a float type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import ml_dtypes
import numpy as np

from tosaref.ir import Array, Domain, FloatType, QuantizedType, Type, dtype_of, element_of, storage_of
from tosaref.ir.float_formats import encoding_of, from_bits, nearest
from tosaref.ir.parts import from_parts, integers, wide_integers
from tosaref.ir.types import bit_width

_INT64 = np.iinfo(np.int64)
TAMEST = 6
T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    """What the values of one argument are drawn from."""

    type: Type
    domain: Domain
    constants: Array
    finite: bool

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.type)

    @cached_property
    def floating(self) -> bool:
        return isinstance(storage_of(self.type), FloatType)

    @cached_property
    def limits(self) -> tuple[int, int]:
        """Of an integer argument. A ui64 is drawn as the i64 with its bits."""
        if self.domain.high > _INT64.max:
            return _INT64.min, _INT64.max
        return int(self.domain.low), int(self.domain.high)

    @cached_property
    def size(self) -> int:
        """How many values, or bit patterns, there are."""
        return 1 << bit_width(self.type) if self.floating else self.limits[1] - self.limits[0] + 1

    @cached_property
    def edges(self) -> Array:
        return _float_edges(self.dtype, self.finite) if self.floating else _integer_edges(*self.limits)

    @cached_property
    def neighbours(self) -> Array:
        """The program's constants, their negations, and the values next to those."""
        centres = np.concatenate([self.constants, -self.constants])
        if not self.floating:
            return (np.clip(centres, -(2.0**62), 2.0**62).astype(np.int64)[:, None] + [-1, 0, 1]).ravel()
        step = float(ml_dtypes.finfo(self.dtype).eps)
        return (centres[:, None] * [1 - step, 1, 1 + step]).ravel()

    @cached_property
    def zero_point(self) -> int | None:
        """Of a quantized argument: its type's, or that of an operator that takes it."""
        element = element_of(self.type)
        point = element.zero_points[0] if isinstance(element, QuantizedType) else self.domain.centre
        return point if point is not None and self.domain.low <= point <= self.domain.high else None

    @cached_property
    def _is_whole(self) -> bool:
        """Whether a cast to its dtype, which rounds or wraps, brings any value into its domain."""
        domain = self.domain
        if self.floating:
            unbounded = not np.isfinite([domain.low, domain.high]).any()
            return unbounded and not domain.mirrored and encoding_of(self.dtype).has_sign
        if self.dtype.kind not in "iu" or domain.nonzero:
            return False
        return (domain.low, domain.high) == (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)

    def fitted(self, values: Array) -> Array:
        """A new array of the values in the argument's dtype, brought into its domain."""
        if self.floating:
            if not self._is_whole:
                values = np.abs(values) if self.domain.mirrored or not encoding_of(self.dtype).has_sign else values
                if np.isfinite([self.domain.low, self.domain.high]).any():
                    values = np.clip(np.nan_to_num(values), self.domain.low, self.domain.high)
            rounded = nearest(values, self.dtype)
            finite = np.isfinite(rounded)
            if np.count_nonzero(finite) == finite.size:
                return rounded
            spilled = ~finite if self.finite else ~finite & np.isfinite(values)
            if not np.count_nonzero(spilled):
                return rounded
            largest = np.copysign(float(ml_dtypes.finfo(self.dtype).max), values)
            return nearest(np.where(spilled, largest, values), self.dtype)
        if self._is_whole and values.dtype == np.int64:
            return values.astype(self.dtype)
        low, high = self.limits
        if high - low < _INT64.max:
            values = np.where((values < low) | (values > high), low + (values - low) % (high - low + 1), values)
        return (np.where(values == 0, 1, values) if self.domain.nonzero else values).astype(self.dtype)


def _integer_edges(low: int, high: int) -> Array:
    powers = [sign * 2**bits + step for bits in (7, 8, 15, 16, 24, 31, 32) for sign in (1, -1) for step in (-1, 0)]
    fractions = [end * top // bottom for end in (low, high) for top, bottom in ((1, 2), (3, 4), (1, 4))]
    values = dict.fromkeys([low, high, 0, -1, 1, low + 1, high - 1, 2, -2, *fractions, *powers])
    return np.array([value for value in values if low <= value <= high], np.int64)


def _float_edges(dtype: np.dtype[Any], finite: bool) -> Array:
    info = ml_dtypes.finfo(dtype)
    largest, eps = float(info.max), float(info.eps)
    tiny = [float(info.smallest_normal), float(info.smallest_subnormal), eps]
    ties = [0.5, 1.5, 2.5, 0.5 - eps / 4, 127.5, 128.5, 32767.5]
    sizes = [0.0, largest, 1.0, largest * 0.9, largest / 2, largest**0.5, 2.0, *tiny, *ties, 2.0**24, 2.0**31, 2.0**63]
    values = [sign * size for size in sizes if size <= largest for sign in (-1, 1)]
    return np.array(values if finite else [-np.inf, np.nan, np.inf, *values])


Style = Callable[[Source, "np.random.Generator", int], Array]  # In quotes, since np.random is slow to import.


def realistic(source: Source, rng: np.random.Generator, count: int) -> Array:
    """Bell-shaped, and narrow enough that a quantized network does not saturate."""
    if source.floating:
        return rng.standard_normal(count)
    low, high = source.limits
    if high - low < 64 or (low >= 0 and source.domain.high < np.iinfo(source.dtype).max):
        return rng.integers(low, high, count, endpoint=True)
    centre = (low + high) // 2 if high - low < 2**16 else max(low, 0)
    if source.zero_point is not None and low < source.zero_point < high:
        centre = source.zero_point
    return _rounded_into(source, rng.normal(centre, min(high - low, 2**13) / 8, count))


def _rounded_into(source: Source, values: Array) -> Array:
    low, high = source.limits
    return np.minimum(np.maximum(np.rint(values), low), high).astype(np.int64)


def faint(source: Source, rng: np.random.Generator, count: int) -> Array:
    """A few steps around the zero point, for a network whose input scale is coarse."""
    if source.floating:
        return rng.standard_normal(count) / 16
    if source.zero_point is None:
        return realistic(source, rng, count)
    return _rounded_into(source, rng.normal(source.zero_point, 2, count))


def uniform(source: Source, rng: np.random.Generator, count: int) -> Array:
    """Any bit pattern."""
    if source.floating:
        size = source.dtype.itemsize
        return from_bits(np.frombuffer(rng.bytes(count * size), f"u{size}"), source.dtype).astype(np.float64)
    return rng.integers(*source.limits, count, endpoint=True)


def small(source: Source, rng: np.random.Generator, count: int) -> Array:
    """Few values, so that they repeat. Floats are halves, which tie, or finer steps, which tie once they are scaled."""
    if not source.floating:
        return _integers(rng, -3, 4, count)
    steps = _integers(rng, -6, 7, count)
    return steps / (2, 2, 2, 4, 8, 16)[int(steps.sum()) % 6]


def positive(source: Source, rng: np.random.Generator, count: int) -> Array:
    """For what must be an index, a size or the argument of a logarithm."""
    if source.floating:
        return rng.uniform(0.25, 4, count)
    return _integers(rng, int(rng.integers(2)), one_of(rng, (2, 3, 8, 32, 100)), count)


def magnitudes(source: Source, rng: np.random.Generator, count: int) -> Array:
    """Every order of magnitude up to a random one."""
    signs = 2 * _integers(rng, 0, 2, count) - 1
    if source.floating:
        reach = min(int(ml_dtypes.finfo(source.dtype).maxexp) - 1, one_of(rng, (4, 8, 40)))
        return signs * 2 ** rng.uniform(-reach, reach, count)
    bits = min(62, max(abs(limit) for limit in source.limits).bit_length())
    return signs * (2 ** rng.uniform(0, rng.uniform(bits / 2, bits), count)).astype(np.int64)


def edges(source: Source, rng: np.random.Generator, count: int) -> Array:
    return _among(source.edges, rng, count)


def few_edges(source: Source, rng: np.random.Generator, count: int) -> Array:
    """One to three edge values, mostly the extreme ones, so that whole rows and windows hold nothing else."""
    ranks = np.minimum(rng.geometric(0.22, rng.integers(1, 4)), len(source.edges)) - 1
    return _among(source.edges[ranks], rng, count)


def largest(source: Source, rng: np.random.Generator, count: int) -> Array:
    """The finite values of the greatest magnitude, which overflow what they can without ruining it as NaN does."""
    return _among(source.edges[np.isfinite(source.edges)][2:4] if source.floating else source.edges[:2], rng, count)


def extremes(source: Source, rng: np.random.Generator, count: int) -> Array:
    """Two of the first three edge values, so that a short row often holds one alone."""
    return _among(_among(source.edges[:3], rng, 2), rng, count)


def near_constants(source: Source, rng: np.random.Generator, count: int) -> Array:
    return _among(source.neighbours, rng, count)


def _among(choices: Array, rng: np.random.Generator, count: int) -> Array:
    return choices[_integers(rng, 0, len(choices), count)]


def one_of(rng: np.random.Generator, choices: Sequence[T]) -> T:
    """What `rng.choice` gives, in a fifth of its time."""
    return choices[rng.integers(len(choices))]


def _integers(rng: np.random.Generator, low: int, high: int, count: int) -> Array:
    """NumPy takes four times as long when it is given a size."""
    return np.array([rng.integers(low, high)]) if count == 1 else rng.integers(low, high, count)


def along_constants(step: int) -> Style:
    """The style that gives portion number `step` of the values next to the program's constants."""
    return lambda source, rng, count: source.neighbours[(step * count + np.arange(count)) % len(source.neighbours)]


def sprinkled(source: Source, rng: np.random.Generator, count: int) -> Array:
    """Tame values with a few edge values among them, which sums survive without overflow."""
    values = (small if rng.random() < 0.5 else realistic)(source, rng, count)
    places = _integers(rng, 0, count or 1, min(count, 1 + count // 16))
    values[places] = (edges if rng.random() < 0.5 else few_edges)(source, rng, len(places))
    return values


def checkered(source: Source, shape: tuple[int, ...], ranks: tuple[int, int]) -> Array:
    """Two edge values that alternate along every axis."""
    parity = np.zeros(1, np.uint8)
    for size in reversed(shape):
        parity = (np.arange(size).astype(np.uint8)[:, None] + parity).ravel()
    return source.edges.take(ranks, mode="wrap").take(parity & 1)


def tamed(source: Source, values: Array, level: int) -> Array:
    """Values that are likelier to keep a program defined, the more so from level 1 to `TAMEST`."""
    if source.floating:
        values = np.where(np.isfinite(values), values, 1)
        values = np.where(np.abs(values) < 2**-10, 1, values) if level > 1 else values
        values = np.fmod(values, 2**7) if level > 2 else values
        return np.abs(values) if level > 4 else values
    low, high = source.limits
    if low > 0:
        return values
    bits = max(-low - 1, high).bit_length()
    # Room for a sum of two, for a long sum and for a product; then what a shift or an index may be.
    kept = max(1, min(bits, (bits - 1, bits - 6, bits // 2, 7, 3, 1)[level - 1]))
    values = np.where((values >= 2**kept) | (values < -(2**kept)), values >> max(0, bits - kept), values)
    return np.abs(values) % 2**kept if level > 4 else values


def completed(source: Source, rng: np.random.Generator, first: Array, type_: Type) -> Array:
    """Complex numbers or wide integers with these first parts. Half of the time, such an integer fits in one."""
    dtype = dtype_of(type_)
    styles = (realistic, small, edges) if source.floating else (uniform, small, edges)
    with np.errstate(all="ignore"):
        rest = [
            source.fitted(styles[rng.integers(3)](source, rng, first.size)).reshape(first.shape)
            for _ in range(dtype.itemsize // first.itemsize - 1)
        ]
    whole = from_parts(np.stack([first, *rest], -1), dtype)
    if source.floating:
        return whole
    return wide_integers(first if rng.random() < 0.5 else integers(whole), bit_width(type_), dtype)


def sweep(source: Source, start: int, count: int) -> Array | None:
    """The next `count` of all the values of a domain of at most 16 bits, in an order that spreads them out."""
    size = source.size
    if size > 2**16:
        return None
    # A prime greater than any size is coprime to it, so each value comes once in `size` steps.
    codes = np.arange(start, start + count) * 106_033 % size
    if source.floating:
        return codes.astype(f"u{source.dtype.itemsize}").view(source.dtype).astype(np.float64)
    return codes + source.limits[0]
