"""The size and place of a device's errors: the largest, and each layer's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np

from tosaref.ir import Operation
from tosaref.ir.deviations import Deviation
from tosaref.report.differences import element_text
from tosaref.report.surveys import Layer, Survey
from tosaref.report.verdicts import Report, table


@dataclass(frozen=True)
class Measure:
    """One tensor of a device, against what follows from the device's earlier tensors."""

    tensor: Deviation
    op: Operation
    verdict: str

    @property
    def error(self) -> float:
        return float(self.tensor.errors.max(initial=0))

    @cached_property
    def share(self) -> float:
        """A clamp cuts one side of a range short, so a right element is measured against the wider side."""
        tensor, permitted = self.tensor, self.tensor.permitted
        if tensor.wrong.any() or not permitted:
            return float(tensor.shares.max(initial=0))
        with np.errstate(all="ignore"):
            centre = permitted.centre.astype(np.float64)
            reach = np.fmax(permitted.high - centre, centre - permitted.low)
            return float(np.fmin(tensor.shares, tensor.errors / reach).max(initial=0))


def _number(value: float) -> float | None:
    return value if isfinite(value) else None


def add_largest_error(report: Report, tensors: Sequence[Deviation]) -> None:
    """Of the tensors that have the right shape, against the reference result."""
    alike = [tensor for tensor in tensors if tensor.actual.shape == tensor.expected.shape and tensor.actual.size]
    largest: dict[str, Any] | None = None
    if alike:
        tensor = max(alike, key=lambda each: float(each.errors.max()))
        index = tuple(map(int, np.unravel_index(np.argmax(tensor.errors), tensor.actual.shape)))
        error = float(tensor.errors[index])
        largest = {"name": tensor.name, "index": list(index), "error": _number(error)}
        values = f"{element_text(tensor.actual[index])} for {element_text(tensor.expected[index])}"
        place = f", at {list(index)} of {tensor.name}: {values}" if error else ""
        report.body = "\n\n".join(
            filter(None, (report.body, f"the largest error in the outputs is {error:.3g}{place}"))
        )
    report.details["largest_error"] = largest


def add_layers(report: Report, measures: Sequence[Measure]) -> None:
    rows = [(m.tensor.name, m.op.spelled, m.verdict, f"{m.error:.3g}", _percent(m.share)) for m in measures]
    report.body = table(rows, ["layer", "operator", "verdict", "error", "of its bound"], numbers_from=3)
    report.details["layers"] = [
        {"name": name, "op": op, "verdict": verdict, "error": _number(m.error), "share": _number(m.share)}
        for (name, op, verdict, *_), m in zip(rows, measures)
    ]
    report.survey = lambda: _survey(measures)


def _percent(share: float) -> str:
    if not isfinite(share):
        return "beyond"
    return f"{share:,.0%}" if 1 <= share < 1e6 else f"{100 * share:.3g}%"


def _survey(measures: Sequence[Measure]) -> Survey:
    """It shows the elements of the first wrong layer, or else of the one that is nearest to its bound."""
    wrong = [m for m in measures if m.tensor.wrong.any()]
    chosen = wrong or sorted(measures, key=lambda m: -m.share)
    bounded = any(m.tensor.bounds is not None for m in measures)
    layers = [
        Layer(m.op, m.share if bounded else m.error, np.count_nonzero(m.tensor.wrong) / max(m.tensor.wrong.size, 1))
        for m in measures
    ]
    return Survey([m.tensor for m in chosen[:1]], layers, bounded)
