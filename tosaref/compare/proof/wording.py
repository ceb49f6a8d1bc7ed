"""What a report says of proofs."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.compare.search import Outcome, Search
from tosaref.files import Function
from tosaref.ir import Finding, InconclusiveError
from tosaref.report import Report


def demanded(function: Function, outcome: Outcome, search: Search) -> list[Finding]:
    """The finding for a proof that was asked for and is missing."""
    if not search.prove or (outcome.proof and outcome.proof.holds):
        return []
    why = outcome.proof.obstacle if outcome.proof else outcome.proviso or "the compiled code runs outside tosaref"
    return [Finding.of(InconclusiveError(f"tested only, and not proved: {why}").at(function.op))]


def tell_proofs(report: Report, outcomes: Sequence[tuple[Function, Outcome]], search: Search) -> None:
    proofs = [(function, outcome.proof) for function, outcome in outcomes if outcome.proof]
    held = [proof for _, proof in proofs if proof.holds]
    report.details["proved"] = report.verdict == "ok" and len(held) == len(outcomes)
    if report.details["proved"]:
        sizes = f" of these sizes ({held[0].sizes})" if len(held) == 1 and held[0].sizes else ""
        report.summary += f"; proved for every input{sizes} on which the source is defined"
    elif report.verdict == "ok":
        for function, proof in proofs:
            subject = f"@{function.name} is " * (len(outcomes) > 1)
            report.notes.append(subject + ("proved" if proof.holds else f"tested only: {proof.obstacle}"))
