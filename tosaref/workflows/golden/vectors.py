"""What a golden folder holds, whatever its format."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tosaref.compare.outputs import MOST_VAGUE
from tosaref.files import Program
from tosaref.ir import Array


@dataclass(frozen=True)
class Bounds:
    """An element is right if it lies from `low` to `high`, or is NaN where `nan` is set. All have the output's shape.

    The ends are f64 for floats, and both NaN where nothing else is permitted; for integers they are i64. They hold the
    expected value, and the zero that a subnormal may be flushed to. Where `vague` is set, they mean little.
    """

    low: Array
    high: Array
    nan: Array
    vague: Array


@dataclass(frozen=True)
class Expected:
    """Every float has `bounds`. An integer without any must be exact."""

    value: Array
    bounds: Bounds | None

    @property
    def is_vague(self) -> bool:
        return self.bounds is not None and np.count_nonzero(self.bounds.vague) > MOST_VAGUE * self.value.size


@dataclass(frozen=True)
class VectorSet:
    """`folder` is relative to the golden folder, and has `input_N.npy` and `expected_N.npy`."""

    folder: Path
    style: str
    inputs: list[Array]
    outputs: list[Expected]


@dataclass(frozen=True)
class Suite:
    program: Program
    sets: list[VectorSet]
