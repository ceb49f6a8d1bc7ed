"""The kinds of accuracy rule. An operator without one must be exact."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, TypeAlias

import numpy as np

from tosaref.dialects.tosa.formats import Format, Interval
from tosaref.ir import Array, FloatType, Operation, Type, dtype_of, storage_of


@dataclass(frozen=True)
class Sample:
    """One evaluation of an operation. Floats are f64, and `reference` is not rounded."""

    op: Operation
    evaluate: Callable[..., Array]
    keywords: Mapping[str, Any]
    operands: Sequence[Array]
    reference: Array
    position: int = 0
    """Of the result that `reference` is."""
    certain: Array = np.True_
    """Where the first operand is just this value. Elsewhere it ends a range, and stands for its neighbours too."""
    precision: Format | None = None
    """A format in which the implementation may compute instead."""
    spec: str | None = None
    """The program's version of the specification."""

    @property
    def format(self) -> Format:
        """Of the result."""
        return Format.of(dtype_of(self.op.results[0].type)).limited_to(self.precision)


Restatement: TypeAlias = Callable[[Type, Sequence[Array], Sequence[Array]], list[Array]]
"""Takes the first result's element type, the reference's results and an implementation's. It gives the last, with the
reference's elements in place of those that say the same in another permitted way."""


@dataclass(frozen=True)
class Accuracy:
    """`permitted` gives None where the result must be exact. A rule that does not `round` only frees a zero's sign."""

    permitted: Callable[[Sample], Interval | None]
    rounds: bool = True
    units: Callable[[Sample], tuple[int, Array]] | None = None
    """For a dot product: the specification's `ksb`, and the unit in which it counts each element's error."""
    positive: Callable[[Iterable[bool]], bool] | None = None
    """Whether no result has a minus sign, given that of each float operand."""
    restated: Restatement | None = None
    """For results that are right only together."""


VARIANCE_PER_ROUNDING = 1.6
"""`VARIANCE_ERROR_BOUND` for each of `ksb`."""


def never_negative(accuracy: Accuracy) -> Accuracy:
    return replace(accuracy, positive=lambda operands: True)


def keeping_sign(accuracy: Accuracy) -> Accuracy:
    """Operands without a minus sign give a result without one."""
    return replace(accuracy, positive=all)


Bound: TypeAlias = Callable[..., Array]


def _chosen(sample: Sample) -> Interval | None:
    """The result is one of the operands, but a zero may have either sign."""
    if sample.reference.dtype.kind != "f":
        return None
    if not sample.keywords.get("plain_compare"):
        return sample.reference, sample.reference
    # Versions 0.22 and 0.23 propagate a NaN in their tables and drop it in their pseudocode, so it decides nothing.
    up, down = (sample.evaluate(*(sign * np.isnan(x) for x in sample.operands)) for sign in (1.0, -1.0))
    return np.where(up - down, -np.inf, sample.reference), np.where(up - down, np.inf, sample.reference)


EITHER_ZERO = Accuracy(_chosen, rounds=False)


def for_floats(bound: Callable[[Sample], Array]) -> Accuracy:
    """A bound on the error of a float result. Integer results are exact."""

    def permitted(sample: Sample) -> Interval | None:
        if sample.reference.dtype.kind != "f":
            return None
        error = bound(sample)
        low, high = sample.format.around(sample.reference, error)
        # A zero that the rule leaves no room is a zero at every higher precision too.
        zero = (sample.reference == 0) & (error == 0) & sample.certain
        return (np.where(zero, 0.0, low), np.where(zero, 0.0, high)) if zero.any() else (low, high)

    return Accuracy(permitted)


def revised_in_1_1(before: Accuracy, after: Accuracy) -> Accuracy:
    """A rule whose bound differs between the versions. All else is that of `before`."""
    return replace(before, permitted=lambda sample: (after if sample.spec == "1.1" else before).permitted(sample))


def ulps(count: float) -> Accuracy:
    return for_floats(lambda sample: count * sample.format.ulp(sample.reference))


def function_of(bound: Bound) -> Accuracy:
    """A `bound(format, reference, *operands)` where the tables leave room: they fix what zeros and infinities give."""

    def error(sample: Sample) -> Array:
        x = sample.operands[0]
        tabled = ~np.isfinite(x) | ((x == 0) & sample.certain)
        return np.where(tabled, 0, bound(sample.format, sample.reference, *sample.operands))

    return for_floats(error)


def exponential_base(format_: Format) -> int:
    """The least error of EXP in epsilons, which TANH and POW build on."""
    return 3 if format_.bits >= 32 else 1


def bounding_input(sample: Sample, *parts: Array) -> list[Array]:
    """The magnitudes of the input as they count: without `local_bound`, each is the greatest of all."""
    if sample.keywords.get("local_bound"):
        return list(parts)
    return [np.broadcast_to(np.max([other.max() for other in parts]), part.shape) for part in parts]


def _counted(x: Array, type_: Type) -> Array:
    """The magnitudes of a float operand, each at least the least normal number of the operand's own type."""
    if not isinstance(storage_of(type_), FloatType):
        return x
    return np.maximum(np.abs(x), Format.of(dtype_of(type_)).normal_min)


def _declared_accumulator(sample: Sample) -> Format:
    return Format.of(dtype_of(sample.keywords["acc_type"])) if "acc_type" in sample.keywords else sample.format


def dot_product(
    terms: Callable[[Sample], int],
    magnitude: Callable[..., Array] | None = None,
    biased: bool = False,
    accumulator: Callable[[Sample], Format] = _declared_accumulator,
) -> Accuracy:
    """The bound on each element in "Dot product accuracy requirements".

    `terms` gives the length of a sum, and `magnitude(sample, *operands)` the sum of the terms'
    magnitudes, by default the operator itself on the magnitudes. The bounds on the variance and the bias of the errors
    hold only for the specification's own test data, so they are left to those who know the data.
    """

    def units(sample: Sample) -> tuple[int, Array]:
        out = sample.format
        sizes = [_counted(x, value.type) for x, value in zip(sample.operands, sample.op.operands)]
        total = magnitude(sample, *sizes) if magnitude else sample.evaluate(*sizes)
        saved = 2 ** ((accumulator(sample).fraction - out.fraction) / 2)
        count = ceil(terms(sample) / saved) + biased
        overflows = ~(total * (1 + count * out.epsilon) < out.normal_max + out.spacing(out.normal_max) / 2)
        return count, np.where(overflows, np.inf, np.maximum(total * out.epsilon / 2, out.normal_min))

    def bound(sample: Sample) -> Array:
        count, unit = units(sample)
        return 2 * count * unit

    return replace(for_floats(bound), units=units)
