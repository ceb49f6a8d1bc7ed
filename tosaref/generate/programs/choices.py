"""The only source of variety in a generator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import isqrt
from random import Random
from typing import TypeVar

_T = TypeVar("_T")
_BITS = 1024
_GOLDEN = (isqrt(5 << 2 * _BITS) - (1 << _BITS)) // 2


class Choices(ABC):
    """A generator lists its simplest option first, so that simpler choices give a simpler program."""

    @abstractmethod
    def integer(self, low: int, high: int) -> int:
        """From `low` to `high` inclusive. The one nearest to 0 is the simplest."""

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self.integer(0, len(options) - 1)]

    def boolean(self) -> bool:
        """False is the simpler."""
        return self.pick((False, True))

    def group(self, make: Callable[[], _T]) -> _T:
        """The choices that `make` takes belong together, so a shrinker may drop them all at once."""
        return make()


class RandomChoices(Choices):
    """Uniform choices that depend only on the seed."""

    def __init__(self, seed: int) -> None:
        self.random = Random(seed)

    def integer(self, low: int, high: int) -> int:
        return self.random.randint(low, high)


class EvenChoices(Choices):
    """Over a run of numbers, each way through the first few choices is taken about as often as it is likely.

    The choices are the digits of one fraction, which advances by the golden ratio from one number to the next.
    """

    def __init__(self, seed: int, number: int) -> None:
        self.fraction: int = (Random(seed).getrandbits(_BITS) + number * _GOLDEN) % 2**_BITS

    def integer(self, low: int, high: int) -> int:
        digit, self.fraction = divmod(self.fraction * (high - low + 1), 2**_BITS)
        return low + int(digit)
