"""Puts a campaign's ledger into words and JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tosaref.files.case_folder import KINDS, Case
from tosaref.ir import Finding
from tosaref.report import STATUS, WRONG, Report, table
from tosaref.workflows.fuzz.causes import Cause
from tosaref.workflows.fuzz.ledger import Ledger

_VERDICTS = {kind: verdict for verdict, kind in KINDS.items()}


def progress_text(ledger: Ledger) -> str:
    return f"{ledger.verdicts.total():,} programs, {len(ledger.findings)} bugs, {len(ledger.pending)} to reduce"


def summary(ledger: Ledger, generated: Sequence[str] | None, has_known: bool) -> Report:
    """`generated` are the operations that the campaign generates, if it has no corpus."""
    ops = generated or list({pair.partition(" ")[0]: None for pair in ledger.compared})
    counts = _counts(ledger.verdicts)
    findings = [_finding(folder) for folder in ledger.findings]
    if has_known and ledger.pending and not findings:
        findings.append(Finding("inconclusive", "the time ran out before some failures could be told from known ones"))
    elif not findings:
        findings += [_finding(folder) for folder in ledger.pending]
    if not findings and not counts["ok"] + counts["failed"]:
        findings.append(Finding("inconclusive", f"none of {counts['tried']:,} programs could be compared"))
    report = Report.of(findings, _notes(ledger))
    report.summary = f"no {'new ' * has_known}failure in {counts['tried']:,} programs"
    coverage = _coverage(ledger.compared, ops)
    missed = [op for op in ops if op not in coverage]
    types = sum(coverage.values(), Counter[str]())
    lines = [
        table([[f"{number:,}" for number in counts.values()]], list(counts), numbers_from=0),
        f"compared {len(coverage)}{f' of {len(ops)}' * bool(generated)} operators, "
        f"in {sum(map(len, coverage.values()))} pairs with a type: "
        + ", ".join(f"{name} {number:,}" for name, number in types.most_common()),
        f"never compared: {', '.join(missed)}" if missed else "",
    ]
    report.body = "\n\n".join(filter(None, lines))
    report.details |= {
        "programs": counts,
        "seconds": round(ledger.seconds, 1),
        "coverage": coverage,
        "uncovered": missed,
        "cases": [str(folder) for folder in ledger.findings],
        "pending": [str(folder) for folder in ledger.pending],
        "known": _known(ledger),
    }
    return report


def _counts(verdicts: Counter[str]) -> dict[str, int]:
    failed = sum(number for verdict, number in verdicts.items() if STATUS.get(verdict) == WRONG)
    counts = {"ok": verdicts["ok"], "failed": failed, "declined": verdicts["declined"], "hung": verdicts["hang"]}
    counts["unsupported"] = verdicts["unsupported"]
    return {"tried": verdicts.total(), **counts, "inconclusive": verdicts.total() - sum(counts.values())}


def _coverage(compared: Counter[str], ops: Sequence[str]) -> dict[str, Counter[str]]:
    coverage: dict[str, Counter[str]] = {}
    for pair, number in sorted(compared.items()):
        op, _, element = pair.partition(" ")
        if op in ops:
            coverage.setdefault(op, Counter())[element] = number
    return coverage


def _finding(folder: Path) -> Finding:
    case = Case.read(folder)
    verdict, cause = _VERDICTS.get(case.kind, case.kind), Cause.read(case.other.get("cause"))
    about = {"pass": cause.step, "pattern": cause.pattern, "needs": ", ".join(cause.traits)} if cause else {}
    if isinstance(origin := case.other.get("origin"), dict):
        about |= {"test": origin.get("test", ""), "changes": "; ".join(origin.get("mutations", ())) or "none"}
    evidence = "\n".join(f"  {name:<8}{text}" for name, text in about.items() if text)
    verdict = verdict if STATUS.get(verdict) == WRONG else "mismatch"
    return Finding(
        verdict, f"{folder}: {case.summary}", ", ".join(cause.operators) if cause else None, evidence=evidence
    )


def _known(ledger: Ledger) -> list[str]:
    own = {folder.name for folder in ledger.findings}
    return sorted(name for name in ledger.causes if name not in own)


def _notes(ledger: Ledger) -> list[str]:
    notes = [f"{event}: {number:,}" for event, number in ledger.events.items()]
    if known := _known(ledger):
        notes.append(f"left out as already on file: {', '.join(known)}")
    if pending := ledger.pending:
        notes.append(f"not reduced yet: {len(pending)} in {pending[0].parent}; run the command again to go on")
    return notes + [f"not judged: {folder}: {Case.read(folder).summary}" for folder in ledger.unjudged]
