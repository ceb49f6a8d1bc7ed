"""Judges whether a compiled function refines its source on given inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from tosaref.accuracy.enclosure import Enclosure, MaybeUndefinedError
from tosaref.accuracy.lowered_bounds import is_exact
from tosaref.accuracy.ranges import Range
from tosaref.accuracy.witnesses import Recorder, Witness
from tosaref.accuracy.zero_signs import opposite_zeros
from tosaref.compare.inquiry import Inquiry
from tosaref.compare.outputs import (
    Criteria,
    Judgement,
    Output,
    by_enclosure,
    by_signs,
    excess,
    named_inputs,
    producer,
    without_rules,
)
from tosaref.compare.signatures import Correspondence
from tosaref.files import Function
from tosaref.ir import (
    Array,
    Cause,
    Error,
    Finding,
    FloatType,
    IllegalError,
    InconclusiveError,
    UnpredictableError,
    storage_of,
)
from tosaref.runtime import Machine
from tosaref.runtime.races import UNWATCHED


def compiled_finding(error: Error) -> Finding:
    """An error that is the compiler's doing."""
    kinds = {IllegalError: "invalid-ir", UnpredictableError: "undefined-behavior"}
    return Finding.of(error, kinds.get(type(error)))


def _exactly(outputs: Sequence[Output], wrongs: Sequence[Array], inputs: dict[str, Array]) -> Judgement:
    judgement = Judgement()
    for output, wrong in zip(outputs, wrongs):
        if wrong.any():
            judgement.findings.append(excess(output, Range.of(output.expected), wrong, inputs, judgement.details))
    return judgement


class Pair:
    """A verified function and its verified compilation."""

    def __init__(self, before: Function, after: Function, criteria: Criteria) -> None:
        self.before, self.after, self.criteria = before, after, criteria
        self.correspondence = Correspondence(before, after, criteria.ignore_types)
        if not before.output_types:
            raise InconclusiveError(f"@{before.name} has no results and no memref arguments to compare").at(before.op)
        positions = self.correspondence.positions
        self.producers = [(producer(before, n), producer(after, position)) for n, position in enumerate(positions)]
        self.expected: Sequence[Array] = ()
        """The source's outputs on the latest inputs."""
        self._recorder: Recorder | None = None
        """Made when outputs first differ, since recording costs time and memory."""

    @cached_property
    def enclosure(self) -> Enclosure:
        return Enclosure(self.before)

    @cached_property
    def has_latitude(self) -> bool:
        """Whether a TOSA operator of the source may have more than one right result."""
        return any(
            op.get("rounding_mode", None) == "INEXACT_ROUND"
            or any(isinstance(storage_of(value.type), FloatType) for value in (*op.operands, *op.results))
            for op in self.before.reach.walk()
            if op.dialect == "tosa"
        )

    @cached_property
    def _is_exact(self) -> bool:
        """Whether the source fixes every bit of its outputs, so that even the sign of a zero counts."""
        return not self.has_latitude and is_exact(self.before.reach)

    def judge(self, inputs: Sequence[Array]) -> Judgement:
        """What is wrong, or cannot be told, on these inputs. The source's own errors are raised."""
        expected = self.expected = self.before.run(inputs)
        try:
            outputs, finals = self.outputs(inputs, expected, self._recorder)
        except Error as error:
            return Judgement([self._failure(error, inputs)])
        if not (self.has_latitude or self.criteria.tolerant) and all(
            o.actual.shape == o.expected.shape for o in outputs
        ):
            wrongs = self._wrong_bits(inputs, outputs)
            if self._is_exact or any(wrong.any() for wrong in wrongs):
                return _exactly(outputs, wrongs, named_inputs(self.before, inputs))
        if self.has_latitude and not self.criteria.tolerant and (signs := by_signs(self.before, inputs, outputs)):
            return signs
        if plain := without_rules(outputs, named_inputs(self.before, inputs), self.criteria):
            return plain
        if not self.has_latitude:
            return by_enclosure(self.enclosure, inputs, outputs)
        if not self._recorder:
            self._recorder = Recorder(self.after)
            outputs, finals = self.outputs(inputs, expected, self._recorder)
        try:
            return Inquiry(self.enclosure, self._recorder, inputs, outputs, finals).judgement()
        finally:
            self._recorder.clear()

    def _wrong_bits(self, inputs: Sequence[Array], outputs: Sequence[Output]) -> list[Array]:
        """Every difference from an exact source. From another, the zeros that differ in a sign which it fixes."""
        zeros = [opposite_zeros(output.expected, output.actual) for output in outputs]
        if self._is_exact:
            return [output.differs | other for output, other in zip(outputs, zeros)]
        try:
            ranges = self.enclosure.run(inputs) if any(other.any() for other in zeros) else []
        except InconclusiveError:
            return []
        return [other & ~permitted.uncertain for other, permitted in zip(zeros, ranges)]

    def outputs(
        self, inputs: Sequence[Array], expected: Sequence[Array], recorder: Recorder | None
    ) -> tuple[list[Output], list[Witness | None]]:
        """The compiled function's outputs, and their witnesses if it is being recorded."""
        before, after, correspondence = self.before, self.after, self.correspondence
        machine: Machine = recorder.machine if recorder else after.machine
        if recorder:
            recorder.clear()
        values = after.evaluate(correspondence.arguments(inputs, expected, machine), machine, read=False)
        outputs = []
        for n, position in enumerate(correspondence.positions):
            actual = correspondence.as_source_output(after.defined(values, position, machine), n)
            outputs.append(
                Output(before.output_names[n], before.output_types[n], expected[n], actual, *self.producers[n])
            )
        return outputs, [recorder.of(values[position]) if recorder else None for position in correspondence.positions]

    def _failure(self, error: Error, inputs: Sequence[Array]) -> Finding:
        """Undefined behaviour is no fault if permitted rounding could have left the source undefined too."""
        finding = compiled_finding(error)
        if error.cause is Cause.RACE and (op := self.before.machine.state.get(UNWATCHED)):
            raise UnpredictableError("its parallel iterations share an element", cause=Cause.RACE).at(op)
        if isinstance(error, UnpredictableError) and not self._is_exact:
            try:
                self.enclosure.run(inputs)
            except MaybeUndefinedError as doubt:
                return replace(finding, kind="inconclusive", detail=f"{finding.detail}, but {doubt.message}")
            except InconclusiveError:
                pass
        return finding
