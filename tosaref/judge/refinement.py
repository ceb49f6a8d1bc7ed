"""Judges whether a compiled function refines its source on given inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tosaref.ir import Array, Error, IllegalError, InconclusiveError, Operation, UnpredictableError
from tosaref.judge.differences import count_text, element_table, is_float, unequal
from tosaref.judge.report import Finding
from tosaref.judge.signatures import Correspondence
from tosaref.program import Function


@dataclass(frozen=True)
class Criteria:
    """What a user can choose about a comparison."""

    ignore_types: bool = False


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

    def judge(self, inputs: Sequence[Array]) -> list[Finding]:
        """What is wrong, or cannot be told, on these inputs. The source's own errors are raised."""
        expected = self.before.run(inputs)
        positions = self.correspondence.positions
        try:
            outputs = self.after.evaluate(self.correspondence.arguments(inputs, expected, self.after.machine))
            actual = [self.after.defined(outputs, position) for position in positions]
        except Error as error:
            return [compiled_finding(error)]
        named = {value.name: array for value, array in zip(self.before.op.body.arguments, inputs)}
        findings = (
            self._compared(n, wanted, self.correspondence.as_source_output(found, n), named)
            for n, (wanted, found) in enumerate(zip(expected, actual))
        )
        return [finding for finding in findings if finding]

    def _compared(self, position: int, expected: Array, actual: Array, inputs: dict[str, Array]) -> Finding | None:
        name, kind, evidence = self.before.output_names[position], "mismatch", ""
        if expected.shape != actual.shape:
            message = f"{name} has the shape {list(actual.shape)}, not {list(expected.shape)}"
        elif (wrong := unequal(expected, actual)).any():
            message = f"{name} differs in {count_text(wrong)}"
            evidence = element_table(wrong, inputs, {"expected": expected, "actual": actual})
            if any(map(is_float, (expected, *inputs.values()))):
                kind, message = "inconclusive", f"{message}, which float rounding may explain"
        else:
            return None
        op = producer(self.after, self.correspondence.positions[position])
        return Finding(kind, message, op.spelled, op.location, producer(self.before, position), evidence)


def producer(function: Function, position: int) -> Operation:
    """The operation that gives an output: the one that defines a result, or the last to take a memref argument."""
    last = function.op.regions[0][-1].operations[-1]
    if last.name != "func.return":
        return function.op
    outputs = [
        *last.operands,
        *(v for v in function.op.body.arguments if v.type in function.output_types[len(last.operands) :]),
    ]
    value = outputs[position]
    return value.owner or next((op for op in reversed(list(function.op.walk())) if value in op.operands), function.op)
