"""Puts what a bisection found into words and JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tosaref.compare.outputs import Criteria
from tosaref.ir import Location
from tosaref.report import WRONG, Report
from tosaref.report.verdicts import table
from tosaref.workflows.bisect.excerpts import changed
from tosaref.workflows.bisect.ledger import account, entries_of, unseen
from tosaref.workflows.bisect.passes import Bisection, last_right, located
from tosaref.workflows.bisect.patterns import Rewrite
from tosaref.workflows.bisect.schedules import Step
from tosaref.workflows.bisect.stages import UNNAMED, Verdict
from tosaref.workflows.bisect.steps import WrongStep, place_of

_MOST_NAMED = 8
UNKNOWN = dict.fromkeys(("pass", "pattern"))


def described(found: Bisection, criteria: Criteria) -> Report:
    """The comparison's report, with the pass, the pattern, the operator and the IR around it."""
    verdict, rewrite = found.verdict, found.rewrite
    name = None if verdict.index is None else verdict.stages[verdict.index].name
    origin = found.origins[verdict.index] if verdict.index is not None and found.origins else name
    difference = located(verdict.comparison.before, verdict, criteria)
    findings = [
        *verdict.report.findings,
        *([difference] if difference and difference not in verdict.report.findings else []),
    ]
    steps = found.in_schedule
    blame = [_blame(verdict, origin, len(found.entries)), _steps(steps) if steps else ""]
    blame += [_rewrite(rewrite) if rewrite else "", _unit(found)]
    entries = found.entries or entries_of(verdict)
    excerpt = ""
    if verdict.after_text:
        places = (f.location for f in (difference, *findings) if f and f.location)
        focus = next((place for place in places if place.source.text == verdict.after_text), None)
        excerpt = changed(verdict.before_text, verdict.after_text, focus, _origin(verdict, criteria))
    body = ["\n".join(filter(None, blame)), account(entries), excerpt]
    details = {
        "pass": None if name == UNNAMED else name,
        "step": steps.step.op.name if steps and steps.step else None,
        "steps": [_step_json(step) for step in steps.suspects] if steps else [],
        "pattern": found.pattern,
        "position": None if verdict.index is None else _position(verdict, verdict.index, len(found.entries)),
        "within": origin if origin != name else None,
        "suspects": [verdict.stages[n].name for n in verdict.suspects],
        "fold": bool(rewrite and rewrite.fold),
        "attempt": rewrite and rewrite.attempt,
        "application": rewrite and rewrite.application,
        "dispatch": found.unit,
        "operators": [{"op": op.spelled, "location": str(op.location)} for op in found.operators],
        "stages": [entry.json() for entry in entries],
        "unseen": list(unseen(entries)),
    }
    text = "\n\n".join(filter(None, (verdict.report.body, *body)))
    return replace(verdict.report, findings=findings, body=text, details={**verdict.report.details, **details})


def _origin(verdict: Verdict, criteria: Criteria) -> Location | None:
    """Where the faulty operation is in the culprit's input."""
    finding = located(last_right(verdict), verdict, criteria)
    return finding.source.location if finding and finding.source else None


def _position(verdict: Verdict, index: int, dumps: int) -> int:
    """In a log, the number of the stage's first dump; a crash comes after them all."""
    return min(verdict.stages[index].dumps, default=dumps or index) + 1


def _unit(found: Bisection) -> str:
    rows = [(op.spelled, op.location) for op in found.operators]
    lines = [f"dispatch: @{found.unit}", *(f"  from {name} at {place}" for name, place in rows)]
    return "\n".join(lines) if found.unit else ""


def _blame(verdict: Verdict, origin: str | None, dumps: int) -> str:
    names = [f"{verdict.stages[n].name} (number {_position(verdict, n, dumps)})" for n in verdict.suspects]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 : -1] = ["..."]
    if verdict.index is not None:
        return f"pass: {names[0]}" + (f", in {origin}" if origin != verdict.stages[verdict.index].name else "")
    return f"pass: one of {', '.join(names)}; the stages between them could not be judged" if names else ""


def _step_json(step: Step) -> dict[str, object]:
    return {"op": step.op.name, "location": place_of(step), "sequences": step.sequences}


def _steps(found: WrongStep) -> str:
    names = [" at ".join(filter(None, (step.op.name, place_of(step)))) for step in found.suspects]
    if not found.step:
        return "\n  ".join(["step: one of these; the IR between them could not be judged", *names])
    route = " from ".join(f"@{name}" for name in reversed(found.step.sequences))
    return f"step: {names[0]}, in {route}" + "; only together with the sets of patterns before it" * found.needs_others


def _rewrite(rewrite: Rewrite) -> str:
    if rewrite.pattern is None:
        fold = f"a fold of {rewrite.op}" if rewrite.op else "a fold"
        cause = fold if rewrite.fold else "the pass's own code, or a fold"
        return f"pattern: none; it goes wrong with all patterns off, so this is {cause}"
    parts = (
        f"pattern: {rewrite.pattern} on {rewrite.op}",
        rewrite.application and f"application {rewrite.application}",
        rewrite.attempt and f"first wrong with apply-pattern-count={rewrite.attempt}",
    )
    return ", ".join(str(part) for part in parts if part)


def compared(reports: Sequence[tuple[str, Report]]) -> Report:
    """The gravest of several compilers' reports, with a table of them all."""
    tool, gravest = min(reports, key=lambda pair: (pair[1].status != WRONG, pair[1].status == 0, pair[1].status))
    entries = [
        {"opt": opt, "verdict": report.verdict, **{key: report.details.get(key) for key in UNKNOWN}}
        for opt, report in reports
    ]
    overview = table([[cell or "" for cell in e.values()] for e in entries], ("compiler", "verdict", "pass", "pattern"))
    others = [f"{opt}: {r.findings[0].message}" for opt, r in reports if r.status > WRONG and r is not gravest]
    return replace(
        gravest,
        body="\n\n".join(filter(None, (gravest.body, overview))),
        notes=[*gravest.notes, *others, f"the details are those of {tool}"],
        details={**UNKNOWN, **gravest.details, "compilers": entries},
    )
