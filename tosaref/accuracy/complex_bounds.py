"""What an operation on complex numbers may give. The radius of a complex element holds for each of its parts."""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.accuracy.radii import Ball, is_marked
from tosaref.dialects.arith.flags import FastMath
from tosaref.dialects.complex.accuracy import Modulus
from tosaref.ir import InconclusiveError, Operation
from tosaref.runtime import Kernel, data_of


def by_modulus(op: Operation, kernel: Kernel, rule: Modulus) -> Kernel:
    """There is no bound near overflow and underflow, where the usual expansions differ without limit."""
    epsilons = np.inf if "afn" in FastMath.of(op).fastmath else rule.epsilons

    def run(*values: Any) -> Any:
        if any(map(is_marked, values)):
            raise InconclusiveError("tosaref cannot follow rounding through several operations on complex numbers")
        ball = Ball.of(kernel(*values))
        info, size = np.finfo(ball.data.dtype), np.abs(ball.data).astype(np.float64)
        reach, free = float(info.max) ** 0.25, np.isinf(epsilons)
        for modulus in (size, *(np.abs(data_of(value)) for value in values)):
            free = free | ~((modulus >= 1 / reach) & (modulus <= reach))
        radius = np.where(free, np.inf, epsilons * float(info.eps) * np.maximum(size, rule.least))
        return ball._replace(radius=radius, nan=free, compound=free).marked()

    return run
