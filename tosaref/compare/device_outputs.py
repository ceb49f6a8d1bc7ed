"""Judges outputs that come from elsewhere, such as a device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from tosaref.accuracy.enclosure import Enclosure
from tosaref.accuracy.spread import Sampler
from tosaref.compare.device_layers import by_layers
from tosaref.compare.outputs import (
    Criteria,
    Judgement,
    Output,
    by_enclosure,
    by_signs,
    named_inputs,
    producer,
    restated,
    without_rules,
)
from tosaref.compare.statistical import STATISTICAL, by_spread, dot_product_faults
from tosaref.compare.surveys import survey_outputs
from tosaref.files import Function
from tosaref.ir import Array, TensorType, Value, is_float
from tosaref.ir.deviations import Deviation
from tosaref.report.differences import unequal
from tosaref.report.layers import add_largest_error, add_layers
from tosaref.report.verdicts import WRONG, Report

STEPS_ADVICE = "--rtol and --atol apply to floats alone; to let integers be off by N, give --steps N"
_BY_THE_RULES = Criteria()


def check_outputs(
    function: Function,
    inputs: Sequence[Array],
    actual: Sequence[Array],
    criteria: Criteria = _BY_THE_RULES,
    layers: Mapping[Value, Sequence[Output]] | None = None,
) -> Report:
    """Are these, in the outputs' dtypes, a correct result for these inputs? The source's own errors are raised."""
    described = zip(function.output_names, function.output_types, function.run(inputs), actual)
    outputs = [Output(*fields, producer(function, position)) for position, fields in enumerate(described)]
    signs = None if criteria.tolerant or criteria.precision else by_signs(function, inputs, outputs)
    plain = signs or without_rules(outputs, named_inputs(function, inputs), criteria)
    shaped = all(output.actual.shape == output.expected.shape for output in outputs)
    if layers or (shaped and not signs and (criteria.steps or (plain is None and _has_inner_outputs(function)))):
        report = _with_layers(function, inputs, outputs, criteria, layers or {}, signs if shaped else plain)
    else:
        outputs = outputs if plain else restated(outputs)
        report = _report(function, plain or _alone(function, inputs, outputs, criteria))
        if report.status != WRONG:
            report.survey = partial(survey_outputs, function, inputs, outputs, criteria)
    return conclude(report, outputs, criteria)


def conclude(report: Report, outputs: Sequence[Output], criteria: Criteria) -> Report:
    """Add what every report of `check` says."""
    alike = [output for output in outputs if output.actual.shape == output.expected.shape]
    add_largest_error(report, [Deviation(o.name, o.expected, o.actual, o.differs) for o in alike])
    if criteria.tolerant and not criteria.steps and not all(is_float(output.expected) for output in outputs):
        report.notes.append(STEPS_ADVICE)
    if criteria.steps:
        report.notes.append(f"integers may be off by {criteria.steps}, as --steps states")
    if criteria.precision and not criteria.tolerant:
        report.notes.append(f"floats may be computed in {criteria.precision}, as --precision states")
    return report


def _report(function: Function, judgement: Judgement) -> Report:
    report = Report.of(judgement.findings, [*function.machine.notes, *judgement.notes])
    report.details |= judgement.details
    report.summary = "the outputs are permitted" if judgement.notes or judgement.tight else "the outputs are exact"
    if judgement.tight is not None:
        report.tightness(judgement.tight)
    return report


def _alone(function: Function, inputs: Sequence[Array], outputs: Sequence[Output], criteria: Criteria) -> Judgement:
    enclosure = Enclosure(function, criteria.precision)
    judgement = by_enclosure(enclosure, inputs, outputs)
    spread = partial(Sampler(enclosure).run, inputs)
    judgement = by_spread(judgement, outputs, spread, named_inputs(function, inputs), enclosure.vagueness)
    if not judgement.findings and not criteria.precision:
        judgement.findings += [fault for output in outputs for fault in dot_product_faults(function, inputs, output)]
    if enclosure.floats and STATISTICAL not in judgement.notes:
        note = "no intermediate values are visible, so floats were held to an enclosure of the whole program"
        judgement.notes.insert(0, note)
    return judgement


def _returned(function: Function) -> dict[int, Value]:
    """The tensors that operations give and the function returns, by position."""
    blocks = function.op.regions[0]
    values = blocks[0].operations[-1].operands if len(blocks) == 1 else []
    return {n: value for n, value in enumerate(values) if value.owner and isinstance(value.type, TensorType)}


def _has_inner_outputs(function: Function) -> bool:
    """Whether TOSA goes on from any output."""
    returned = set(_returned(function).values())
    return any(value in returned for op in function.op.walk() if op.dialect == "tosa" for value in op.operands)


def _with_layers(
    function: Function,
    inputs: Sequence[Array],
    outputs: Sequence[Output],
    criteria: Criteria,
    layers: Mapping[Value, Sequence[Output]],
    known: Judgement | None,
) -> Report:
    """The outputs count as layers. `known` is what is wrong with their shapes or signs."""
    shown, rest, returned = {value: list(each) for value, each in layers.items()}, {}, _returned(function)
    for position, output in enumerate(outputs):
        value = returned.get(position)
        if output.actual.shape != output.expected.shape:
            continue
        if value is None or output.type != value.type:
            rest[position] = output
        elif all(unequal(other.actual, output.actual).any() for other in shown.setdefault(value, [])):
            shown[value].append(output)
    judgement, measures = by_layers(function, inputs, shown, rest, criteria)
    judgement.findings += known.findings if known else []
    if criteria.tolerant:
        judgement.notes += criteria.notes([*outputs, *(each[0] for each in layers.values())])
    report = _report(function, judgement)
    if len(measures) > 1 or layers:
        report.summary = "each layer is permitted, given the device's own layers before it"
    add_layers(report, measures)
    return report
