"""A difference is no evidence if it rests on one reading of what MLIR leaves open."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tosaref.files import Function
from tosaref.ir import Array, Cause, Error, Finding, InconclusiveError, Operation, UnpredictableError, is_float, widened
from tosaref.report import STATUS, WRONG
from tosaref.runtime.disputes import Dispute

_TAME = 8
"""Floats up to this size leave no room for a cancellation that spoils the leading bit of the largest output."""


def doubt_of_disputes(
    before: Function,
    after: Function,
    inputs: Sequence[Array],
    findings: Sequence[Finding],
    again: Callable[[], Sequence[Finding]],
) -> Error | None:
    """Why the `findings` of the latest runs do not count. `again` repeats them. Inputs that break a promise raise."""
    source, compiled = before.machine.disputes.met, after.machine.disputes.met
    faults = _faults(findings)
    if op := source.get(Dispute.ASSUMED_BOUND):
        raise UnpredictableError(Dispute.ASSUMED_BOUND.value).at(op)
    for dispute in Dispute.LEAVES_ROW, Dispute.PARTLY_WRITTEN, Dispute.ONE_STEP:
        if op := source.get(dispute):
            return _doubt("source", dispute, op)
    if (op := source.get(Dispute.LOADS_BEYOND)) and all(isinstance(x.error, UnpredictableError) for x in faults):
        return _doubt("source", Dispute.LOADS_BEYOND, op)
    if (op := compiled.get(Dispute.PAST_ROW)) and not _faults(_as_lowered(after, again)):
        return _doubt("compiled", Dispute.PAST_ROW, op)
    op = None if Dispute.OTHER_ROUNDING in source else compiled.get(Dispute.OTHER_ROUNDING)
    if op and all(_may_be_rounding(each, inputs) for each in faults):
        return _doubt("compiled", Dispute.OTHER_ROUNDING, op)
    return None


def _faults(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if STATUS[finding.kind] == WRONG]


def _doubt(side: str, dispute: Dispute, op: Operation) -> Error:
    message = f"the programs differ, but the {side} {op.spelled} {dispute.value}"
    return InconclusiveError(message, cause=Cause.DISPUTED).at(op)


def _as_lowered(after: Function, again: Callable[[], Sequence[Finding]]) -> Sequence[Finding]:
    after.machine.disputes.as_lowered = True
    try:
        return again()
    finally:
        after.machine.disputes.as_lowered = False


def _may_be_rounding(finding: Finding, inputs: Sequence[Array]) -> bool:
    """All but an error of half the largest output, on tame inputs."""
    if finding.cause is not Cause.VALUES:
        return False
    deviation = finding.deviation
    if not deviation or not is_float(deviation.expected):
        return True
    if not all(_largest(x) <= _TAME for x in map(np.asarray, inputs) if is_float(x)):
        return True
    return not max(_largest(deviation.expected), 1) / 2 < deviation.errors.max() < np.inf


def _largest(values: Array) -> float:
    return float(np.abs(widened(values)).max(initial=0))
