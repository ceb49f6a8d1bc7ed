"""The budget of a search, in units of work, and the share of it that one input set may take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf, prod

from tosaref.files import Function
from tosaref.ir import Array, FloatType, Type, static_shape, storage_of
from tosaref.runtime.work import METER, SECOND, rationed, work_of

_SHARE = 0.15 * SECOND
_COMPILED_SHARES = 8
"""Lowered code takes more steps for the same job."""
_GROWTH = 4
_CUTS_BEFORE_GROWTH = 2
_PER_SET, _PER_ARGUMENT = 250, 100
_GENERATED_PER_UNIT = 25
_MOST_COUNTS = 4
"""An argument of so few elements may well be a count of turns."""


class Effort:
    def __init__(self, function: Function, after: Function | None = None, most: float = inf) -> None:
        """No run takes more than `most`, whatever its share."""
        self._function, self._after, self._most = function, after, most
        self.latest = 0
        self._start = METER.done
        blocks = (block for op in function.reach.walk() for region in op.regions for block in region)
        self._least = _SHARE + _GROWTH * sum(map(work_of, blocks))
        # Where the inputs hardly decide the length of a run, the first tells what is usual.
        self._share = self._least if any(map(_sets_length, function.signature.inputs)) else inf
        self._cuts, self._settled = 0, False

    @property
    def spent(self) -> int:
        """All work since the search began, with the runs that fit inputs to the program."""
        return METER.done - self._start

    @contextmanager
    def on(self, inputs: Sequence[Array], last: bool = False) -> Iterator[None]:
        """Count and limit the work on one input set. The `last` has no limit if no other has finished."""
        share = inf if last and not self._settled else self._share
        shares: dict[object, float] = {self._function.op: min(share, self._most)}
        if self._after:
            shares[self._after.op] = min(_COMPILED_SHARES * share, self._most)
        start = METER.done
        try:
            with rationed(shares):
                yield
        finally:
            making = sum(_PER_ARGUMENT + array.size // _GENERATED_PER_UNIT for array in inputs)
            METER.done += _PER_SET + making
            self.latest = METER.done - start

    def again(self, work: int) -> None:
        """Count a set that was settled among many as what it takes alone, so that a search ends at the same set."""
        METER.done += work
        self.latest = work

    def finished(self) -> None:
        """The latest set was compared."""
        if not self._settled:
            self._share, self._settled = max(self._least, _GROWTH * self.latest), True

    def unfinished(self) -> None:
        """The latest set gave no result. If none has, and runs keep being cut off, the program is simply long."""
        if self._share == inf:
            self._share = self._least
        elif not self._settled and self.latest >= self._share:
            self._cuts += 1
            self._share *= _GROWTH if self._cuts >= _CUTS_BEFORE_GROWTH else 1


def _sets_length(type_: Type) -> bool:
    shape = static_shape(type_)
    return shape is None or (prod(shape) <= _MOST_COUNTS and not isinstance(storage_of(type_), FloatType))
