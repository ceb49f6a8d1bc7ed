"""What a plot shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tosaref.ir import Operation
from tosaref.ir.deviations import Deviation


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
