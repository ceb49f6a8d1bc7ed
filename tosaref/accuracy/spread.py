"""Runs a function with each operator perturbed at random, which shows how far rounding is likely to move its outputs.

This is Monte Carlo arithmetic. Unlike an enclosure it lets errors cancel, so it stays narrow at any depth, but it is
no proof.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from tosaref.accuracy.enclosure import Enclosure, MaybeUndefinedError
from tosaref.accuracy.propagation import Step
from tosaref.accuracy.ranges import Range, flushed
from tosaref.dialects.tosa.accuracy import VARIANCE_PER_ROUNDING, Sample
from tosaref.dialects.tosa.context import evaluating
from tosaref.dialects.tosa.formats import Format
from tosaref.dialects.tosa.numerics import stored
from tosaref.dialects.tosa.operator import Operator
from tosaref.ir import (
    Array,
    IllegalError,
    InconclusiveError,
    Opaque,
    Operation,
    UnpredictableError,
    Value,
    dtype_of,
    is_float,
    storage_of,
    widened,
)
from tosaref.runtime import Kernel, Machine, Shadowed


@dataclass(frozen=True)
class Noise:
    """Runs come in `pairs` of opposite errors, so that a near tie is seen from both sides."""

    pairs: int
    gain: float
    """The standard deviation of an error, as a multiple of its operator's own."""
    margin: float
    """The permitted error, as a multiple of the largest that a run showed."""
    harsh: bool
    """Whether sums err as much as the specification lets them on average, and some runs flush and overflow."""


LIKELY = Noise(pairs=4, gain=1, margin=4, harsh=False)
"""What is inside this spread is right."""
UTMOST = Noise(pairs=6, gain=2, margin=3, harsh=True)
"""What is outside this spread is wrong."""


class Sampler:
    """Runs an enclosure's function, at its precision."""

    def __init__(self, enclosure: Enclosure) -> None:
        self.function, self.vagueness, self.precision = enclosure.function, enclosure.vagueness, enclosure.precision
        plain = self.function.machine
        self._machine = Machine(plain.module, plain.registry, plain.settings, self._observer, plain.symbols)
        self._noise, self._number, self._random = LIKELY, 0, np.random.default_rng(0)
        self._shown: Mapping[Value, Array] = {}
        self._seen: list[Array] = []

    def run(self, inputs: Sequence[Array], noise: Noise, shown: Mapping[Value, Array] | None = None) -> list[Range]:
        """The spread of each value in `shown` as it is computed, and then of the outputs. Runs go on from `shown`."""
        ops = self.function.reach.walk()
        if any(op.dialect not in ("tosa", "func", "builtin") or _is_opaque(op) for op in ops):
            raise InconclusiveError("only TOSA operators can be perturbed")
        runs, self._noise, self._shown = [], noise, shown or {}
        try:
            for self._number in range(2 * noise.pairs):
                self._random, self._seen = np.random.default_rng(self._number // 2), []
                outputs = self.function.run(inputs, self._machine)
                runs.append([*self._seen, *outputs])
        except (UnpredictableError, IllegalError) as error:
            raise MaybeUndefinedError(error.message, error.location, error.op) from None
        with np.errstate(all="ignore"):
            return [_spread(list(map(widened, samples)), noise.margin, self.vagueness) for samples in zip(*runs)]

    def _observer(self, op: Operation, kernel: Kernel) -> Kernel:
        perturbed = self._perturbing(op, kernel)

        def run(*values: Any) -> Any:
            outcome = perturbed(*values)
            if len(op.results) == 1:
                return self._onward(op.results[0], outcome)
            return list(map(self._onward, op.results, outcome))

        return run if op.results else kernel

    def _onward(self, value: Value, result: Any) -> Any:
        if value in self._shown:
            self._seen.append(result)
        return self._shown.get(value, result)

    def _perturbing(self, op: Operation, kernel: Kernel) -> Kernel:
        if not isinstance(op.spec, Operator):
            return kernel
        computes = not op.spec.moves
        spec = self.function.settings.spec
        steps = [Step(op, kernel, position, self.vagueness, spec) for position in range(len(op.results))]
        rounds = op.spec.accuracy and op.spec.accuracy.rounds and steps[0].floating

        def run(*values: Any) -> Any:
            if Shadowed in map(type, values):
                raise InconclusiveError("a partly undefined value cannot be perturbed")
            operands = list(map(self._as_read, values)) if computes else values
            if rounds and all(x.size for x in operands):
                with evaluating(self._machine, op):
                    results = [self._perturbed(step, list(map(widened, operands))) for step in steps]
            else:
                results = [kernel(*operands)] if len(steps) == 1 else list(kernel(*operands))
            return results[0] if len(steps) == 1 else results

        return run

    def _coarser(self, dtype: np.dtype[Any]) -> Format | None:
        """The device's format, if it is less precise than this one."""
        coarse = self.precision
        return coarse if coarse and coarse.epsilon > Format.of(dtype).epsilon else None

    def _as_read(self, value: Array) -> Array:
        """An operand as the device may hold it."""
        if not is_float(value):
            return value
        extreme = self._noise.harsh and self._number == 0
        if coarse := self._coarser(value.dtype):
            exact = widened(value)
            step = coarse.spacing(exact)
            rounded = np.round(exact / step) * step
            if extreme:
                rounded = np.where(np.abs(rounded) > coarse.normal_max, rounded * np.inf, rounded)
                return np.asarray(flushed(rounded, coarse).astype(value.dtype))
            kept = (rounded == exact) | (np.abs(exact) > coarse.normal_max)
            value = np.where(kept, exact, exact + self._errors(exact) * step / 4).astype(value.dtype)
        return flushed(value, Format.of(value.dtype)) if extreme else value

    def _perturbed(self, step: Step, operands: Sequence[Array]) -> Array:
        type_, reference = storage_of(step.type), step.evaluate(*operands)
        own = Format.of(dtype_of(type_))
        ratio = (self._coarser(dtype_of(type_)) or own).epsilon / own.epsilon
        sample = Sample(step.op, step.evaluate, step.keywords, operands, reference, step.position, spec=step.spec)
        if step.operator.accuracy and (units := step.operator.accuracy.units):
            size = _dot_error(sample, units, ratio, self._noise.harsh)
        else:
            low, high, *_ = step.permitted(operands, reference)
            size = np.minimum(high - reference, reference - low)
            if ratio == 1:
                exact = (widened(stored(reference, type_)) == reference) & (size < own.spacing(reference))
                size = np.where(exact, 0, size)
            else:
                size = np.where(reference == 0, size, np.maximum(size, own.spacing(reference) / 2)) * ratio / 2
        moved = reference + self._errors(reference) * size
        return stored(np.where(np.isfinite(reference) & (size > 0), moved, reference), type_)

    def _errors(self, values: Array) -> Array:
        """One part is each element's own, one is shared by equal values, and one by all: a bias does not cancel."""
        own = self._random.random(values.shape)
        bits = np.asarray(values, np.float64).view(np.uint64)
        mixed = (bits ^ (bits >> np.uint64(29))) * (self._random.bit_generator.random_raw(1)[0] | np.uint64(1))
        bias = (self._random.random() - 0.5) * np.sign(values)
        return (own + mixed * 2.0**-64 - 1 + bias) * (2 * self._noise.gain * (-1) ** self._number)


def _is_opaque(op: Operation) -> bool:
    return isinstance(op.effect, Opaque) and not op.regions


def _dot_error(sample: Sample, units: Callable[[Sample], tuple[int, Array]], ratio: float, harsh: bool) -> Array:
    """The standard deviation of a dot product, on a device whose epsilon is `ratio` times the result's.

    Terms of mixed signs err by about one rounding of their magnitudes' sum. Terms of one sign err by a rounding of the
    result at each step, and if they are alike, all in one direction.
    """
    count, unit = units(replace(sample, keywords={**sample.keywords, "local_bound": True}))
    rounding = np.abs(sample.reference) * sample.format.epsilon / 2
    if not harsh:
        return unit + rounding * (count**0.5 / 2 + ratio - 1)
    # Without `local_bound`, a transform such as Winograd's may bring in the error of the largest input.
    distant = units(sample)[1] if "local_bound" in sample.keywords else 0
    coarse = (ratio - 1) * (unit + rounding * count**0.5) / 2
    return unit * (VARIANCE_PER_ROUNDING * count) ** 0.5 + distant + rounding * count / 8 + coarse


def _spread(samples: Sequence[Array], margin: float, vagueness: float) -> Range:
    if len({sample.shape for sample in samples}) > 1:
        raise InconclusiveError("rounding may change the shape of an output")
    low, high = (np.asarray(reduce(extreme, samples)) for extreme in (np.fmin, np.fmax))
    if low.dtype.kind == "b":
        return Range(low, high, samples[0])
    if low.dtype.kind != "f":
        # More than a step apart, the runs say little about what else is possible: as for the index of a maximum.
        far, ends = high.astype(np.float64) - low > 1, np.iinfo(low.dtype)
        return Range(np.where(far, ends.min, low), np.where(far, ends.max, high), samples[0], vague=far)
    nan = reduce(np.logical_or, map(np.isnan, samples))
    steady = np.isnan(low) | ((low == high) & ~nan)
    wild = ~steady & (nan | ~np.isfinite(high - low))
    centre = np.where(steady | wild, samples[0], low + (high - low) / 2)
    reach, scale = np.where(steady | wild, 0, (high - low) / 2), Range.of(centre).scale
    # Among many elements, some barely move in a few runs by chance.
    if (moving := (reach > 0) & (scale > 0)).any():
        reach = np.where(moving, np.maximum(reach, np.median(reach[moving] / scale[moving]) * scale), reach)
    reach = margin * reach
    spread = Range(np.where(wild, -np.inf, centre - reach), np.where(wild, np.inf, centre + reach), centre, nan | wild)
    return replace(spread, vague=wild | spread.wider_than(vagueness))


def narrowed(enclosed: Range, spread: Range) -> Range:
    """The enclosure, with what the spread leaves of it where it is vague."""
    usable = enclosed.vague & (spread.low <= enclosed.high) & (enclosed.low <= spread.high)
    low = np.where(usable, np.maximum(spread.low, enclosed.low), enclosed.low)
    high = np.where(usable, np.minimum(spread.high, enclosed.high), enclosed.high)
    nan, vague = np.where(usable, spread.nan, enclosed.nan), np.where(usable, spread.vague, enclosed.vague)
    return replace(enclosed, low=low, high=high, nan=nan, vague=vague)
