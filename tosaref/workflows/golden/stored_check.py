"""Judges outputs against a golden folder, with no program and no evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tosaref.accuracy.precisions import within_steps
from tosaref.compare.device_outputs import conclude
from tosaref.compare.outputs import Criteria, Output, by_ranges, without_rules
from tosaref.compare.surveys import unfaulted
from tosaref.files import Program
from tosaref.files.given import given_outputs
from tosaref.ir import Operation, ShapedType, is_float, widened
from tosaref.report import WRONG, Report
from tosaref.report.surveys import Survey
from tosaref.workflows.bounds import range_of
from tosaref.workflows.golden.manifest import Manifest


def check(folder: Path, number: int, actual: Sequence[Path], criteria: Criteria, program: Program | None) -> Report:
    """`number` is the set's. A `program` must be the one that the folder was made from."""
    manifest = Manifest(folder)
    doubts = manifest.expect_made_from(program) if program else []
    vectors, ports = manifest.vectors(number), manifest.outputs
    types = [
        replace(port.type, shape=expected.value.shape) if isinstance(port.type, ShapedType) else port.type
        for port, expected in zip(ports, vectors.outputs)
    ]
    arrays = given_outputs(actual, [[port.name] for port in ports], types, [port.name for port in ports])
    outputs = [
        Output(port.name, port.type, expected.value, array, Operation.build(port.op))
        for port, expected, array in zip(ports, vectors.outputs, arrays)
    ]
    inputs = {port.name: array for port, array in zip(manifest.inputs, vectors.inputs)}
    ranges = [
        within_steps(
            criteria.around(o.expected) if criteria.tolerant and is_float(o.expected) else range_of(expected),
            o.type,
            criteria.steps,
        )
        for o, expected in zip(outputs, vectors.outputs)
    ]
    judgement = without_rules(outputs, inputs, Criteria() if criteria.steps else criteria)
    if judgement is None:
        wrongs = [o.differs & ~permitted.holds(widened(o.actual)) for o, permitted in zip(outputs, ranges)]
        judgement = by_ranges(outputs, ranges, wrongs, inputs, manifest.vagueness)
    report = Report.of(judgement.findings, [*judgement.notes, *doubts])
    report.details |= judgement.details
    latitude = judgement.notes or judgement.tight is not None
    report.summary = f"the outputs {'are permitted by' if latitude else 'equal'} set {number} of {folder}"
    if judgement.tight is not None:
        report.tightness(judgement.tight)
    if report.status != WRONG:
        report.survey = lambda: Survey(unfaulted(outputs, ranges, criteria))
    return conclude(report, outputs, criteria)
