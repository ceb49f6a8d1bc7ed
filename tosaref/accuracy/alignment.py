"""Finds the values of a source among those of its compilation, whatever their layout and signedness."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, permutations
from typing import Any

import numpy as np

from tosaref.accuracy.witnesses import Recorder, Witness
from tosaref.dialects.tosa.formats import Format
from tosaref.files import Function
from tosaref.ir import Array, Operation, is_float, widened
from tosaref.report.differences import unequal
from tosaref.runtime import Kernel
from tosaref.runtime.purity import captured_by

_MOST_LAYOUTS = 24
_MOST_NOISE = 2**-8
_SUM_NOISE = 2**-30


class Flow(Recorder):
    """Records the arguments too, and each witness's operands. `forced` gives witnesses, by bit, other values."""

    def __init__(self, function: Function, forced: dict[int, Array] | None = None) -> None:
        self.function, self.forced = function, forced or {}
        self.parents: dict[Witness, list[Witness]] = {}
        self.arguments: dict[Witness, str] = {}
        self.failed: Witness | None = None
        """Stands for the result of the operation that raised an error."""
        self._totals: dict[tuple[int, bool], Array] = {}
        super().__init__(function)
        self.machine.notes = {}

    def run(self, inputs: Sequence[Any]) -> list[Witness | None]:
        """The witness of each output."""
        for argument, value in zip(self.function.op.body.arguments, inputs):
            self._add(self.function.op, value, value, 0, 0)
            self.arguments[self.witnesses[-1]] = argument.name
        return [self.of(value) for value in self.function.evaluate(inputs, self.machine, read=False)]

    def alike(self, values: Array, slack: float) -> list[Witness]:
        """The witnesses that could hold these values in some order, going by their totals."""
        key = values.size, is_float(values)
        sized = self.sized(*key)
        if key not in self._totals or len(self._totals[key]) != len(sized):
            self._totals[key] = np.array([_total(np.asarray(each.values)) for each in sized])
        # `apart` allows each element the noise of itself or of the median, which is at most twice the mean.
        reach = (3 * _noise(values, slack) + _SUM_NOISE) * _total(np.abs(widened(values))) if is_float(values) else 0
        return [sized[n] for n in np.flatnonzero(~(np.abs(self._totals[key] - _total(values)) > reach))]

    def _observer(self, op: Operation, kernel: Kernel) -> Kernel:
        if op not in self._watched:
            return kernel

        def forcing(*operands: Any) -> Any:
            outcome = kernel(*operands)
            # A kernel may give its operand back, and witnesses are told apart by identity.
            if type(outcome) is np.ndarray or (isinstance(outcome, np.generic) and op.dialect == "tosa"):
                return np.asarray(self.forced.get(1 << len(self.witnesses), outcome)).view()
            return outcome

        recording, captured = super()._observer(op, forcing), captured_by(op)

        def run(*operands: Any) -> Any:
            used = (*operands, *map(self.machine.values.get, captured))
            parents, start = list(filter(None, map(self.of, used))), len(self.witnesses)
            try:
                outcome = recording(*operands)
            except Exception:
                self.failed = self.failed or Witness(op, None, 0, lineage_of(parents), 0)
                raise
            self.parents.update((witness, parents) for witness in self.witnesses[start:] if witness.op is op)
            return outcome

        return run


def lineage_of(witnesses: Sequence[Witness]) -> int:
    lineage = 0
    for witness in witnesses:
        lineage |= witness.lineage
    return lineage


def layouts(values: Array, model: Array, transposed: bool = True) -> Iterator[Array]:
    """The ways to read `values` in the shape and signedness of `model`, which has as many elements."""
    if values.dtype.kind in "iu" and model.dtype.kind in "iu" and values.itemsize == model.itemsize:
        values = values.view(model.dtype)
    yield values.reshape(model.shape)
    values, wanted = values.squeeze(), model.squeeze().shape
    if transposed and sorted(values.shape) == sorted(wanted) and values.ndim <= 6:
        orders = (o for o in islice(permutations(range(values.ndim)), 1, None) if values.transpose(o).shape == wanted)
        yield from (values.transpose(order).reshape(model.shape) for order in islice(orders, _MOST_LAYOUTS))


def apart(expected: Array, actual: Array, slack: float) -> Array:
    """Where they differ; for floats, by more than `slack` roundings at the size of the typical element or its own."""
    differs = unequal(expected, actual)
    if not is_float(expected) or not slack or not differs.any():
        return differs
    a, b = widened(expected), widened(actual)
    sizes = np.where(np.isfinite(a), np.abs(a), 0)
    return np.asarray(differs & ~(np.abs(a - b) <= _noise(expected, slack) * np.maximum(sizes, np.median(sizes))))


def _noise(values: Array, slack: float) -> float:
    epsilon = Format.of(values.dtype).epsilon
    return min(slack * epsilon, max(_MOST_NOISE, 2 * epsilon))


def _total(values: Array) -> float:
    """A sum that depends on neither layout, width nor signedness: of the finite floats, or of the low bytes."""
    if not is_float(values):
        return float(values.astype(np.uint8).sum())
    wide = widened(values)
    return float(np.sum(wide, where=np.isfinite(wide)))


def distance(expected: Array, actual: Array) -> float:
    gaps = np.abs(expected.astype(np.float64) - actual.astype(np.float64))
    return float(np.mean(np.where(unequal(expected, actual), np.nan_to_num(gaps, nan=1e30, posinf=1e30), 0)))


def is_uniform(values: Array) -> bool:
    return not unequal(values, np.asarray(values.flat[0])).any()


def equals_of(witness: Witness, flow: Flow, slack: float) -> list[Witness]:
    """The witnesses in `flow` that hold the same values."""
    values = witness.values
    if values is None:
        return []
    # A wrong transpose is a transpose of the right one.
    transposed = "transpose" not in witness.op.name
    return [
        other
        for other in flow.alike(values, slack)
        if any(_agree(values, each, slack) for each in layouts(np.asarray(other.values), values, transposed))
    ]


def _agree(expected: Array, actual: Array, slack: float) -> bool:
    if not is_float(expected) and (expected.flat[::97] != actual.flat[::97]).any():
        return False
    return not apart(expected, actual, slack).any()
