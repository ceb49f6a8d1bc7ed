"""The accuracy rule of operations on complex numbers."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Modulus:
    """Each part may be off by `epsilons` of the result's modulus, or of `least` if that is more."""

    epsilons: float
    least: float = 0
