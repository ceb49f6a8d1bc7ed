"""The numbers behind a verdict, kept for patterns and plots. Nothing is computed from them until it is asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tosaref.accuracy.ranges import Range, is_float, widened
from tosaref.ir import Array, Operation
from tosaref.report.patterns import Pattern, gap, patterns


@dataclass(frozen=True, eq=False)
class Deviation:
    """One tensor against its reference. `unshrunk` says that it is for the inputs before a search shrank them."""

    name: str
    expected: Array
    actual: Array
    wrong: Array
    permitted: Range | None = None
    inputs: Mapping[str, Array] = field(default_factory=dict)
    unshrunk: bool = False

    @cached_property
    def patterns(self) -> list[Pattern]:
        return patterns(self.wrong, np.asarray(self.expected), np.asarray(self.actual), self.inputs)

    @cached_property
    def errors(self) -> Array:
        """The distance from the unrounded result. It is infinite between a NaN and anything else."""
        actual, centre = widened(self.actual), self.permitted.centre if self.permitted else widened(self.expected)
        with np.errstate(all="ignore"):
            if not is_float(actual):
                return np.asarray(gap(actual, centre), np.float64)
            same = (actual == centre) | (np.isnan(actual) & np.isnan(centre))
            return np.where(same, 0, np.nan_to_num(np.abs(actual - centre), nan=np.inf, posinf=np.inf))

    @cached_property
    def bounds(self) -> Array | None:
        """The permitted error on the side where each element lies, if any is permitted."""
        if not self.permitted or not self.permitted.uncertain.any():
            return None
        low, high, centre = self.permitted.low, self.permitted.high, self.permitted.centre.astype(np.float64)
        with np.errstate(all="ignore"):
            return np.asarray(np.abs(np.where(widened(self.actual) > centre, high, low) - centre))

    @cached_property
    def shares(self) -> Array:
        """The error over its bound: at most 1 where the element is permitted, and at least 1 where it is not."""
        with np.errstate(all="ignore"):
            shares = np.where(self.errors == 0, 0, self.errors / (0 if self.bounds is None else self.bounds))
        return np.where(self.wrong, np.maximum(np.where(np.isnan(shares), np.inf, shares), 1), np.fmin(shares, 1))


@dataclass(frozen=True)
class Layer:
    """One result of a source operator. `error` is its worst element's, or None if no counterpart was found.

    `differing` is the share of its elements that are wrong.
    """

    op: Operation
    error: float | None = None
    differing: float = 0.0


@dataclass(frozen=True)
class Survey:
    """What a plot shows. If `bounded`, the layers' errors are shares of their bounds, and else plain differences."""

    tensors: Sequence[Deviation]
    layers: Sequence[Layer] = ()
    bounded: bool = False
    subject: str = ""
    """Which function and inputs it is for, where that is not plain."""
