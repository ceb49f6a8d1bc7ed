"""The driver for a failed comparison: its inputs, held to what the source permits."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tosaref.compare.refinement import Pair
from tosaref.ir import Array, Error, InconclusiveError, UnsupportedError, dtype_of, element_of, is_float
from tosaref.runtime import Shadowed
from tosaref.runtime.values import data_of
from tosaref.workflows import bounds
from tosaref.workflows.bounds import Expected
from tosaref.workflows.lit.driver import Driver, Wanted, expect_computable


class Execution:
    """Raises an `Error` that says why, if `mlir-runner` cannot make the call."""

    def __init__(self, pair: Pair, inputs: Sequence[Array]) -> None:
        self.pair, self.inputs = pair, inputs
        self._expect_runnable()
        self._outputs = pair.source_outputs(inputs)
        values = [np.asarray(data_of(value)) for value in self._outputs]
        self._wanted = [
            Wanted(f"output {n}", n, expected, np.asarray(output.shadow) != 0 if type(output) is Shadowed else None)
            for n, (output, expected) in enumerate(zip(self._outputs, self._permitted(values)))
        ]

    def _expect_runnable(self) -> None:
        pair = self.pair
        if outside := [*pair.surroundings.old, *pair.surroundings.new]:
            raise UnsupportedError(f"there is nothing to call for {outside[0]}")
        if pair.correspondence.recodings:
            raise UnsupportedError("the passes change how an output is held")
        for function in (pair.before, pair.after):
            if errors := function.sinks():
                raise errors[0]
            if function.signature != function.op.get("function_type"):
                raise UnsupportedError("a test for lit cannot pass a memref of vectors")
            for value in (value for op in function.reach.walk() for value in op.results):
                expect_computable(element_of(value.type))

    def _permitted(self, values: Sequence[Array]) -> list[Expected]:
        pair = self.pair
        if pair.criteria.tolerant:
            return bounds.by_tolerance(values, pair.criteria)
        try:
            permitted = bounds.by_the_rules(pair.enclosure, self.inputs, values)
        except InconclusiveError:
            permitted = bounds.unbounded(values, pair.before.output_types)
        return [bounds.exactly(each.value) if each.bounds is None else each for each in permitted]

    def of_source(self) -> Driver:
        """For the program before the passes, which must pass."""
        before = self.pair.before
        return Driver(before.name, before.signature, self.inputs, self._wanted, before.placement)

    def of_output(self) -> Driver:
        """For what the passes make of it, whose signature may be another."""
        after, correspondence = self.pair.after, self.pair.correspondence
        arguments = correspondence.arguments(self.inputs, self._outputs, after.machine)
        outputs = [
            replace(each, position=position, expected=_held_as(each.expected, dtype_of(after.output_types[position])))
            for each, position in zip(self._wanted, correspondence.positions)
        ]
        inputs = [np.asarray(data_of(argument)) for argument in arguments]
        return Driver(after.name, after.signature, inputs, outputs, after.placement)

    def shows_fault(self) -> bool:
        """Whether the driver rejects the values that the faulty output gives."""
        with suppress(Error):
            outputs, _ = self.pair.outputs(self.inputs, self._outputs, None)
            return not all(each.expected.permits(out.actual) for each, out in zip(self._wanted, outputs))
        return False


def _held_as(expected: Expected, dtype: np.dtype[np.generic]) -> Expected:
    value = expected.value
    if is_float(value) != is_float(np.zeros((), dtype)) or (expected.bounds and value.dtype.kind == "u"):
        raise UnsupportedError("the passes change the type of an output")
    with np.errstate(all="ignore"):
        return replace(expected, value=value.astype(dtype))
