"""Runs or verifies one program, and reports on it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tosaref.ir import Array
from tosaref.judge import Finding, Report, table
from tosaref.judge.differences import element_text
from tosaref.oracle.folders import expect_writable, staged, write_numbered
from tosaref.oracle.given import given_inputs
from tosaref.oracle.search import defined_inputs
from tosaref.program import Program

_SHOWN_ELEMENTS = 8


def run(program: Program, given: Sequence[Path], seed: int, folder: Path | None) -> Report:
    """Run on the given inputs or, without any, on generated ones."""
    function = program.function
    if function.errors:
        return Report.of([Finding.of(error) for error in function.errors], program.notes)
    if folder:
        expect_writable(folder)
    outputs: list[Array] = []

    def attempt(inputs: list[Array]) -> None:
        outputs[:] = function.run(inputs)

    generated = [] if given else defined_inputs(function, seed, attempt)
    if given:
        attempt(given_inputs(function, given))
    report = Report(
        notes=program.notes, summary=f"@{function.name} gave {len(outputs)} output{'s' * (len(outputs) != 1)}"
    )
    if generated:
        report.notes.append(f"the inputs were generated with seed {seed}" + (", and saved too" if folder else ""))
    if folder:
        with staged(folder, ["output_*.npy"]) as stage:
            write_numbered(stage, "output", outputs)
            if not any(folder.glob("input_*.npy")):
                write_numbered(stage, "input", generated)
    described = [
        {"name": name, "type": str(type_), **extent(array)}
        for name, type_, array in zip(function.output_names, function.output_types, outputs)
    ]
    rows = [[d["name"], d["type"], d["min"], d["max"], _leading(array)] for d, array in zip(described, outputs)]
    report.details["outputs"] = described
    report.body = table(rows, ["output", "type", "min", "max", "elements"]) if rows else ""
    return report


def extent(array: Array) -> dict[str, Any]:
    """The shape, and the least and greatest element as text, since JSON has no infinity. NaN is passed over."""
    with np.errstate(invalid="ignore"):
        ends = [element_text(end.reduce(array, axis=None)) if array.size else None for end in (np.fmin, np.fmax)]
    return {"shape": list(array.shape), "min": ends[0], "max": ends[1]}


def _leading(array: Array) -> str:
    return " ".join(map(element_text, array.flat[:_SHOWN_ELEMENTS])) + (" ..." if array.size > _SHOWN_ELEMENTS else "")
