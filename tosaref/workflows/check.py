"""Reads a program's inputs and a device's tensors, and judges them: the command `check`, and `tosaref.check`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np

from tosaref.compare.device_outputs import check_outputs
from tosaref.compare.search import defined_inputs
from tosaref.compare.trial import Trial
from tosaref.files import Program, load
from tosaref.files.given import given_inputs, given_outputs
from tosaref.files.names import output_names
from tosaref.generate.preconditions import Ranges, Shapes
from tosaref.ir import Array, Error, Finding
from tosaref.report import Report
from tosaref.runtime import deep_stack
from tosaref.workflows.layer_dumps import dumped_inputs, layers_of, read_dumps

File: TypeAlias = str | PathLike[str]
Tensors: TypeAlias = Sequence[Array | File] | Mapping[str, Array] | Array | File


class Options(TypedDict, total=False):
    seed: int
    shape: Shapes
    range: Ranges
    rtol: float | None
    atol: float | None
    precision: str | None
    steps: int


def check(
    program: Program | File,
    inputs: Tensors | None,
    actual: Tensors,
    layers: Mapping[str, Array] | File | None = None,
    **options: Unpack[Options],
) -> Report:
    """Are `actual`, and the intermediate tensors in `layers`, a correct result for these inputs?

    Every outcome, bad usage included, is a verdict of the report.
    """
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    try:
        with deep_stack():
            program = program if isinstance(program, Program) else load(program)
            shared: dict[str, Any] = dict(options)
            steps, trial = shared.pop("steps", 0), Trial.of(**shared)
            return judge(program, inputs, actual, layers, replace(trial, criteria=replace(trial.criteria, steps=steps)))
    except Error as error:
        return Report.of([Finding.of(error)])


def judge(
    program: Program, given: Tensors | None, actual: Tensors, layers: Mapping[str, Array] | File | None, trial: Trial
) -> Report:
    """Without inputs, they are those among the layers, or else those that `run` generates from the seed."""
    function, search = program.function, trial.search
    if function.errors:
        return Report.of([Finding.of(error) for error in function.errors], program.notes)
    outputs = given_outputs(_listed(actual), output_names(function), function.output_types, function.output_names)
    dumps = [] if layers is None else read_dumps(function, layers if isinstance(layers, Mapping) else Path(layers))
    listed, notes = _listed(given), []
    inputs = given_inputs(function, listed) if listed else dumped_inputs(function, dumps)
    if inputs is None:
        inputs = defined_inputs(function, search.seed, function.run, search.stated)
        notes.append(f"no -i is given, so the inputs are those that `run --seed {search.seed}` generates")
    shown, passed = layers_of(function, inputs, dumps, trial.criteria.precision) if dumps else ({}, [])
    report = check_outputs(function, inputs, outputs, trial.criteria, shown)
    report.notes += [*passed, *notes]
    return report


def _listed(tensors: Tensors | None) -> list[Any]:
    if tensors is None:
        return []
    several = [tensors] if isinstance(tensors, str | PathLike | Mapping | np.ndarray | np.generic) else tensors
    return [Path(each) if isinstance(each, str | PathLike) else each for each in several]
