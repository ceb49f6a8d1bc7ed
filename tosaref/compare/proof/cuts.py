"""The tensors that a source shares with its compilation. A few runs suggest them, and a proof checks them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosaref.compare.refinement import Pair
from tosaref.files import Function
from tosaref.ir import Array, Controls, IntegerType, Kernel, Moves, Operation, TensorType, Value, storage_of
from tosaref.runtime.machine import Observer
from tosaref.runtime.values import data_of
from tosaref.runtime.world import digest

_LEAST_AGREEMENT = 0.9
"""Of the elements of two tensors, so many must be equal for one to pass as a rarely wrong version of the other."""


class Cut(NamedTuple):
    """The same elements in the same order, as `op` of the source makes them, and as its compilation does."""

    op: Operation
    before: Value
    after: Value


def replacing(values: Iterable[Value], replace: Callable[[Value, Any], Any]) -> Observer:
    """An observer that gives each of these values, as it is made, to `replace`, and goes on with the answer."""
    chosen = set(values)

    def observer(op: Operation, kernel: Kernel) -> Kernel:
        if chosen.isdisjoint(op.results):
            return kernel
        if len(op.results) == 1:
            return lambda *operands: replace(op.results[0], kernel(*operands))
        return lambda *operands: [replace(v, x) if v in chosen else x for v, x in zip(op.results, kernel(*operands))]

    return observer


class Probe:
    """Runs both functions of a pair, and keeps these of their values."""

    def __init__(self, pair: Pair, values: Sequence[Value]) -> None:
        self._pair = pair
        self._old, self._new = (each.watched(replacing(values, self._keep)) for each in (pair.before, pair.after))
        self.seen: dict[Value, Array] = {}
        """Flat, and only where they are wholly defined."""

    def run_source(self, inputs: Sequence[Array]) -> list[Any]:
        self.seen = {}
        return self._pair.before.evaluate(inputs, self._old)

    def run_compilation(self, inputs: Sequence[Array], expected: Sequence[Any]) -> bool:
        """Whether its outputs differ from the source's."""
        correspondence = self._pair.correspondence
        actual = self._pair.after.evaluate(correspondence.arguments(inputs, expected, self._new), self._new)
        pairs = zip(expected, correspondence.positions)
        return any(digest(np.asarray(data_of(x))) != digest(np.asarray(data_of(actual[n]))) for x, n in pairs)

    def run(self, inputs: Sequence[Array]) -> dict[Value, Array]:
        self.run_compilation(inputs, self.run_source(inputs))
        return self.seen

    def _keep(self, value: Value, held: Any) -> Any:
        if isinstance(held, np.ndarray | np.generic):
            self.seen[value] = np.ravel(held)
        return held


def computed(function: Function) -> dict[Value, Operation]:
    """The integer tensors that the function's own block computes, in order."""
    operations = function.op.body.operations if len(function.op.regions[0]) == 1 else []
    return {
        value: op
        for op in operations
        if op.operands and not isinstance(op.effect, Moves)
        for value in op.results
        if isinstance(value.type, TensorType) and isinstance(storage_of(value.type), IntegerType)
    }


def find_cuts(pair: Pair, samples: Sequence[Sequence[Array]]) -> list[Cut]:
    """In the order of the source."""
    sources, compiled = computed(pair.before), computed(pair.after)
    probe = Probe(pair, [*sources, *compiled])
    runs = [probe.run(inputs) for inputs in samples]
    old, new = _last_of_each(sources, runs), _last_of_each(compiled, runs)
    twins = {old[key][0]: new[key][0] for key in old.keys() & new.keys()}
    spare = [each for key, each in new.items() if key not in old]
    for value, elements in old.values():
        if value not in twins and (near := _nearest(elements, spare)) is not None:
            twins[value] = spare.pop(near)[0]
    # Inside one operation, such as a call, a result cannot be made to start from a cut at another.
    last = {twins[value].owner: op for value, op in sources.items() if value in twins}
    return [
        Cut(op, value, twins[value])
        for value, op in sources.items()
        if value in twins and last[twins[value].owner] is op
    ]


def _last_of_each(values: dict[Value, Operation], runs: Sequence[dict[Value, Array]]) -> dict[int, tuple[Value, Array]]:
    """By their elements in all runs. An operation that changed nothing, such as a wide clamp, so joins its piece.

    A tensor from which another has been computed keeps its place, since that use would go past a cut at a later copy.
    """
    last: dict[int, tuple[Value, Array]] = {}
    used: set[Value] = set()
    for value, op in values.items():
        if all(value in run for run in runs) and any((run[value] != runs[0][value]).any() for run in runs):
            elements = np.concatenate([run[value] for run in runs])
            key = digest(elements.dtype.name, elements) if elements.dtype.kind in "iub" else None
            if key not in last:
                used.update(op.operands)
            # A branch that gives the same elements only passes them on, and other uses may go past it.
            if key is not None and (key not in last or not (last[key][0] in used or isinstance(op.effect, Controls))):
                last[key] = value, elements
    return last


def _nearest(elements: Array, others: Sequence[tuple[Value, Array]]) -> int | None:
    """The first that mostly agrees, even leaving out the commonest value, which may be that of every silent unit."""
    kinds, counts = np.unique(elements, return_counts=True)
    telling = elements != kinds[counts.argmax()]
    for n, (_, other) in enumerate(others):
        alike = (other.shape, other.dtype) == (elements.shape, elements.dtype)
        if alike and (other == elements)[telling].mean() >= _LEAST_AGREEMENT:
            return n
    return None
