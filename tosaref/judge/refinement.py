"""Judges whether a compiled function refines its source on given inputs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from tosaref.ir import Array, Error, IllegalError, InconclusiveError, UnpredictableError
from tosaref.judge.enclosure import Enclosure
from tosaref.judge.outputs import Criteria, Judgement, Output, by_enclosure, named_inputs, producer, without_rules
from tosaref.judge.report import Finding
from tosaref.judge.signatures import Correspondence
from tosaref.program import Function


def compiled_finding(error: Error) -> Finding:
    """An error that is the compiler's doing."""
    kinds = {IllegalError: "invalid-ir", UnpredictableError: "undefined-behavior"}
    return Finding.of(error, kinds.get(type(error)))


class Pair:
    """A verified function and its verified compilation."""

    def __init__(self, before: Function, after: Function, criteria: Criteria) -> None:
        self.before, self.after, self.criteria = before, after, criteria
        self.correspondence = Correspondence(before, after, criteria.ignore_types)
        if not before.output_types:
            raise InconclusiveError(f"@{before.name} has no results and no memref arguments to compare").at(before.op)
        positions = self.correspondence.positions
        self.producers = [(producer(before, n), producer(after, position)) for n, position in enumerate(positions)]

    @cached_property
    def enclosure(self) -> Enclosure:
        return Enclosure(self.before)

    def judge(self, inputs: Sequence[Array]) -> Judgement:
        """What is wrong, or cannot be told, on these inputs. The source's own errors are raised."""
        before, after, correspondence = self.before, self.after, self.correspondence
        expected = before.run(inputs)
        try:
            values = after.evaluate(correspondence.arguments(inputs, expected, after.machine))
            actual = [after.defined(values, position) for position in correspondence.positions]
        except Error as error:
            return Judgement([compiled_finding(error)])
        outputs = [
            Output(name, type_, expected[n], correspondence.as_source_output(actual[n], n), *self.producers[n])
            for n, (name, type_) in enumerate(zip(before.output_names, before.output_types))
        ]
        plain = without_rules(outputs, named_inputs(before, inputs), self.criteria)
        return plain or by_enclosure(self.enclosure, inputs, outputs)
