"""Judges what the bounds on single elements leave open: deep networks, and the errors of a dot product as a whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from tosaref.accuracy.appendix_a import LEAST_DOT_PRODUCTS, UNBIASED_SETS, data_set
from tosaref.accuracy.propagation import Step
from tosaref.accuracy.ranges import Range
from tosaref.accuracy.spread import LIKELY, UTMOST, Noise, narrowed
from tosaref.compare.outputs import Judgement, Output, by_ranges, with_tightness
from tosaref.dialects.tosa.accuracy import VARIANCE_PER_ROUNDING, Sample
from tosaref.dialects.tosa.context import evaluating
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.operator import Operator
from tosaref.files import Function
from tosaref.ir import Array, Finding, InconclusiveError, is_float, widened
from tosaref.report.differences import count_text

STATISTICAL = "the bound is statistical: the spread of runs in which each operator errs at random by its accuracy rule"
_BIAS_VARIANCES = 10


def by_spread(
    judgement: Judgement,
    outputs: Sequence[Output],
    spread: Callable[[Noise], Sequence[Range]],
    inputs: dict[str, Array],
    vagueness: float,
) -> Judgement:
    """An enclosure's `judgement`, with the elements that it could not judge held to their `spread`."""
    if any(finding.kind != "inconclusive" for finding in judgement.findings):
        return judgement
    enclosed = judgement.ranges or [Range.anything(widened(output.expected), output.type) for output in outputs]
    unjudged = [output.differs & each.unproven(output.actual, output.type) for output, each in zip(outputs, enclosed)]
    if not any(mask.any() for mask in unjudged):
        return judgement

    def held(noise: Noise) -> tuple[list[Range], list[Array]]:
        ranges = list(map(narrowed, enclosed, spread(noise)))
        return ranges, [mask & output.outside(each) for mask, output, each in zip(unjudged, outputs, ranges)]

    try:
        likely, unlikely = held(LIKELY)
        if not any(mask.any() for mask in unlikely):
            return with_tightness(outputs, likely, vagueness, [STATISTICAL])
        utmost, wrongs = held(UTMOST)
    except InconclusiveError:
        return judgement
    if any(wrong.any() for wrong in wrongs):
        return replace(by_ranges(outputs, utmost, wrongs, inputs, vagueness), notes=[STATISTICAL])
    reason = "by more than rounding is likely to explain, but not by more than it can; the device's layers would tell"
    findings = [
        output.finding("inconclusive", f"differs in {count_text(mask)} {reason}")
        for output, mask in zip(outputs, unlikely)
        if mask.any()
    ]
    return Judgement(findings, [STATISTICAL])


def dot_product_faults(function: Function, inputs: Sequence[Array], output: Output) -> list[Finding]:
    """Holds an output to the bounds on variance and bias, if it is a dot product of the specification's test data."""
    op, operator = output.source, output.source.spec
    if not isinstance(operator, Operator) or not operator.accuracy or not operator.accuracy.units:
        return []
    arguments = dict(zip(function.op.body.arguments, inputs))
    given = all(value in arguments or (value.owner and not value.owner.operands) for value in op.operands)
    if not given or not is_float(output.actual) or output.actual.size < LEAST_DOT_PRODUCTS:
        return []
    machine = function.machine
    operands = [widened(machine.kernel(value.owner)() if value.owner else arguments[value]) for value in op.operands]
    if (number := data_set(operands[: 2 if operator.form is Form.BILINEAR else 1])) is None:
        return []
    step = Step(op, machine.kernel(op), 0, 0, machine.settings.spec)
    with np.errstate(all="ignore"), evaluating(machine, op):
        reference = step.evaluate(*operands)
        count, unit = operator.accuracy.units(
            Sample(op, step.evaluate, step.keywords, operands, reference, spec=step.spec)
        )
        errors = np.where(np.isfinite(unit + reference), (widened(output.actual) - reference) / unit, 0)
    most = VARIANCE_PER_ROUNDING * count * errors.size
    measures = [("variance", np.square(errors).sum(), most)]
    if number in UNBIASED_SETS:
        measures.append(("bias", abs(errors.sum()), sqrt(_BIAS_VARIANCES * most)))
    where = f"that the specification permits on its test set {number}"
    return [
        output.finding("mismatch", f"has errors with {size / bound:.3g} times the {name} {where}")
        for name, size, bound in measures
        if size > bound
    ]
