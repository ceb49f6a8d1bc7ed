"""Judges outputs that come from elsewhere, such as a device."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tosaref.accuracy.enclosure import Enclosure
from tosaref.compare.outputs import Criteria, Output, by_enclosure, by_signs, named_inputs, producer, without_rules
from tosaref.compare.surveys import survey_outputs
from tosaref.files import Function
from tosaref.ir import Array
from tosaref.report.verdicts import WRONG, Report

_BY_THE_RULES = Criteria()


def check_outputs(
    function: Function, inputs: Sequence[Array], actual: Sequence[Array], criteria: Criteria = _BY_THE_RULES
) -> Report:
    """Are these, in the outputs' dtypes, a correct result for these inputs? The source's own errors are raised."""
    described = zip(function.output_names, function.output_types, function.run(inputs), actual)
    outputs = [Output(*fields, producer(function, position)) for position, fields in enumerate(described)]
    signs = None if criteria.tolerant else by_signs(function, inputs, outputs)
    judgement = signs or without_rules(outputs, named_inputs(function, inputs), criteria)
    notes = list(function.machine.notes)
    if judgement is None:
        enclosure = Enclosure(function)
        judgement = by_enclosure(enclosure, inputs, outputs)
        if enclosure.floats:
            notes.append("no intermediate values are visible, so floats were held to an enclosure of the whole program")
    report = Report.of(judgement.findings, [*notes, *judgement.notes])
    report.details |= judgement.details
    report.summary = "the outputs are permitted" if judgement.notes or judgement.tight else "the outputs are exact"
    if judgement.tight is not None:
        report.tightness(judgement.tight)
    if report.status != WRONG:
        report.survey = partial(survey_outputs, function, inputs, outputs, criteria)
    return report
