"""Makes a failing input simpler, for as long as it still fails."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from tosaref.files import Function
from tosaref.generate.domains import domains
from tosaref.generate.preconditions import NONE, Preconditions
from tosaref.ir import Array, Domain, is_float, shape_of
from tosaref.ir.parts import from_parts, has_parts, in_parts

_MOST_SINGLES = 8
"""Elements are made smaller one by one only in an argument that has no more than this many left."""


class _SpentError(Exception):
    pass


def shrunk(
    function: Function,
    inputs: Sequence[Array],
    fails: Callable[[list[Array]], bool],
    tries: int,
    stated: Preconditions = NONE,
) -> list[Array]:
    """The last inputs that `fails` accepted in at most `tries` calls, or else the given ones.

    Dynamic sizes get smaller, then elements become 0 or 1, then the rest move towards 0. Nothing is random.
    `fails` must refuse inputs on which the function is not defined.
    """

    def whole(arrays: list[Array]) -> list[Array]:
        """Complex numbers and wide integers are shrunk by their parts."""
        return [from_parts(x, y.dtype) if has_parts(y.dtype) and x.ndim > y.ndim else x for x, y in zip(arrays, inputs)]

    shrinker = _Shrinker(list(inputs), lambda xs: stated.hold(function, whole(xs)) and fails(whole(xs)), tries)
    plain = [_plain_values(domain) for domain in stated.narrowed(function, domains(function.op))]
    with suppress(_SpentError), np.errstate(all="ignore"):
        while any(map(shrinker.accepts, _cuts(function, shrinker.best))):
            pass
        shrinker.best = list(map(in_parts, shrinker.best))
        for position, values in enumerate(plain):
            any(shrinker.put(position, slice(None), value) for value in values)
        for position, values in enumerate(plain):
            for count, value in enumerate(values, 1):
                shrinker.fill(position, shrinker.other_than(position, values[:count]), value)
        for position, values in enumerate(plain):
            left = shrinker.other_than(position, values)
            for index in left if len(left) <= _MOST_SINGLES else ():
                shrinker.lessen(position, int(index), values[0])
    return whole(shrinker.best)


def _plain_values(domain: Domain) -> list[int]:
    """The simplest values of a domain, simplest first."""
    nearest = (int(min(max(value, domain.low), domain.high)) for value in (0, 1))
    return [value for value in dict.fromkeys(nearest) if value or not domain.nonzero] or [-1]


def _cuts(function: Function, inputs: list[Array]) -> Iterator[list[Array]]:
    """The inputs with shorter dynamic axes. Axes of one size are cut together first, since they may have to agree."""
    by_size: dict[int, list[tuple[int, int]]] = {}
    for position, (type_, array) in enumerate(zip(function.signature.inputs, inputs)):
        declared = shape_of(type_)
        for axis, size in enumerate(array.shape):
            if size > 1 and (declared is None or declared[axis] is None):
                by_size.setdefault(size, []).append((position, axis))
    for size, axes in sorted(by_size.items(), reverse=True):
        aligned = [tuple(pair for pair in axes if pair[1] == axis) for _, axis in axes]
        for group in dict.fromkeys([tuple(axes), *aligned, *((pair,) for pair in axes)]):
            for length in sorted({1, size // 2, size - 1}):
                for start in (0, size - length):
                    cut = list(inputs)
                    for position, axis in group:
                        cut[position] = cut[position].take(range(start, start + length), axis)
                    yield cut


class _Shrinker:
    def __init__(self, best: list[Array], fails: Callable[[list[Array]], bool], tries: int) -> None:
        self.best, self.fails, self.tries = best, fails, tries

    def accepts(self, candidate: list[Array]) -> bool:
        if self.tries <= 0:
            raise _SpentError
        self.tries -= 1
        if failing := self.fails(candidate):
            self.best = candidate
        return failing

    def put(self, position: int, indices: Array | slice | int, value: float) -> bool:
        """Set these flat indices of an argument, if it still fails then."""
        array = self.best[position].copy()
        array.reshape(-1)[indices] = value
        if array.tobytes() == self.best[position].tobytes():
            return True
        return self.accepts([array if n == position else other for n, other in enumerate(self.best)])

    def other_than(self, position: int, values: Sequence[int]) -> Array:
        wide = self.best[position].astype(np.float64).ravel()
        return np.flatnonzero(~np.isin(wide, values) | ((wide == 0) & np.signbit(wide)))

    def fill(self, position: int, indices: Array, value: int) -> None:
        """Set as many of these elements as possible, by halves."""
        needed = deque([] if self.put(position, indices, value) else [indices])
        while needed:
            block = needed.popleft()
            halves = reversed(np.array_split(block, 2)) if len(block) > 1 else ()
            needed.extend(half for half in halves if not self.put(position, half, value))

    def lessen(self, position: int, index: int, goal: int) -> None:
        """Move an element to a whole number near `goal`, or else to one with few digits."""
        element = self.best[position].flat[index]
        if not is_float(self.best[position]):
            failing = int(element)
        elif not np.isfinite(number := float(element)):
            return
        elif abs(number) < 2**32 and self.put(position, index, int(number)):
            failing = int(number)
        else:
            any(self.put(position, index, float(f"{number:.{digits}g}")) for digits in (1, 2, 4) if abs(number) < 1e4)
            return
        if failing < -1 and goal == 0 and self.put(position, index, -1):
            return
        while abs(failing - goal) > 1:
            middle = (failing + goal) // 2
            failing, goal = (middle, goal) if self.put(position, index, middle) else (failing, middle)
