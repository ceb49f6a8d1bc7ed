"""The numbers behind a finding, kept for patterns and plots. Nothing is computed until it is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from tosaref.ir.types import Array, is_float, widened


class Permitted(Protocol):
    """The least, greatest and unrounded value of each element, and where more than one is permitted."""

    @property
    def low(self) -> Array: ...
    @property
    def high(self) -> Array: ...
    @property
    def centre(self) -> Array: ...
    @property
    def uncertain(self) -> Array: ...


@dataclass(frozen=True, eq=False)
class Deviation:
    """One tensor against its reference. `unshrunk` says that it is for the inputs before a search shrank them."""

    name: str
    expected: Array
    actual: Array
    wrong: Array
    permitted: Permitted | None = None
    inputs: Mapping[str, Array] = field(default_factory=dict)
    unshrunk: bool = False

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


def gap(first: Array, second: Array) -> Array:
    """The distance between integers, which is exact even for 64 bits."""
    return np.maximum(first, second).astype(np.uint64) - np.minimum(first, second).astype(np.uint64)
