"""Judges outputs against a golden folder, with no program and no evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tosaref.golden.manifest import Manifest, digest
from tosaref.golden.vectors import Expected
from tosaref.ir import Array, Operation, UsageError
from tosaref.judge import WRONG, Criteria, Judgement, Report
from tosaref.judge.deviations import Survey
from tosaref.judge.outputs import Output, excess, with_tightness, without_rules
from tosaref.judge.ranges import Range, widened
from tosaref.judge.surveying import unfaulted
from tosaref.oracle.checking import read_outputs
from tosaref.program import Program


def check(folder: Path, number: int, actual: Sequence[Path], criteria: Criteria, program: Program | None) -> Report:
    """`number` is the set's. A `program` must be the one that the folder was made from."""
    manifest = Manifest(folder)
    if program and digest(program) != manifest.digest:
        raise UsageError(f"{folder} was not made from {program.source.name} as it is now: their hashes differ")
    vectors, ports = manifest.vectors(number), manifest.outputs
    arrays = read_outputs(actual, [port.name for port in ports], [port.type for port in ports])
    outputs = [
        Output(port.name, port.type, expected.value, array, Operation.build(port.op))
        for port, expected, array in zip(ports, vectors.outputs, arrays)
    ]
    inputs = {port.name: array for port, array in zip(manifest.inputs, vectors.inputs)}
    judgement = without_rules(outputs, inputs, criteria) or _by_bounds(
        outputs, list(map(_permitted, vectors.outputs)), inputs, manifest.vagueness
    )
    report = Report.of(judgement.findings, judgement.notes)
    report.details |= judgement.details
    latitude = judgement.notes or judgement.tight is not None
    report.summary = f"the outputs {'are permitted by' if latitude else 'equal'} set {number} of {folder}"
    if judgement.tight is not None:
        report.tightness(judgement.tight)
    if report.status != WRONG:
        report.survey = lambda: Survey(unfaulted(outputs, list(map(_permitted, vectors.outputs)), criteria))
    return report


def _permitted(expected: Expected) -> Range:
    bounds = expected.bounds
    if bounds is None:
        return Range.of(expected.value)
    return Range(bounds.low, bounds.high, widened(expected.value), bounds.nan, bounds.vague)


def _by_bounds(outputs: Sequence[Output], ranges: Sequence[Range], inputs: dict[str, Array], vague: float) -> Judgement:
    judgement = Judgement()
    for output, permitted in zip(outputs, ranges):
        if (wrong := output.differs & ~permitted.holds(widened(output.actual))).any():
            judgement.findings.append(excess(output, permitted, wrong, inputs, judgement.details))
    return judgement if judgement.findings else with_tightness(outputs, ranges, vague, [])
