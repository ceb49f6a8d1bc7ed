"""Reads a program's inputs and a device's outputs, and judges them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tosaref.compare.device_outputs import check_outputs
from tosaref.compare.outputs import Criteria
from tosaref.compare.search import defined_inputs
from tosaref.files import Program
from tosaref.files.given import given_inputs, given_outputs
from tosaref.files.names import output_names
from tosaref.generate.preconditions import NONE, Preconditions
from tosaref.ir import Finding
from tosaref.report import Report


def check(
    program: Program,
    given: Sequence[Path],
    actual: Sequence[Path],
    seed: int,
    criteria: Criteria,
    stated: Preconditions = NONE,
) -> Report:
    """Without inputs, the outputs must be for those that `run` generates from this seed."""
    function = program.function
    if function.errors:
        return Report.of([Finding.of(error) for error in function.errors], program.notes)
    outputs = given_outputs(actual, output_names(function), function.output_types, function.output_names)
    inputs = given_inputs(function, given) if given else defined_inputs(function, seed, function.run, stated)
    report = check_outputs(function, inputs, outputs, criteria)
    if inputs and not given:
        report.notes.append(f"no -i is given, so the inputs are those that `run --seed {seed}` generates")
    return report
