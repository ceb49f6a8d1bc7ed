"""Verdicts, and the report that every command gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from math import floor
from typing import Any

from tosaref.ir import Finding, Location
from tosaref.ir.deviations import Deviation
from tosaref.report.patterns import patterns_of
from tosaref.report.surveys import Survey

WRONG = 1
STATUS = {
    "ok": 0,
    "mismatch": WRONG,
    "invalid-ir": WRONG,
    "undefined-behavior": WRONG,
    "compiler-crash": WRONG,
    "usage": 2,
    "source-error": 3,
    "source-unpredictable": 4,
    "unsupported": 5,
    "declined": 5,
    "inconclusive": 5,
}
_GRAVEST_FIRST = (1, 2, 3, 4, 5, 0)


def finding_json(finding: Finding) -> dict[str, Any]:
    source, deviation = finding.source, finding.deviation
    found = [{**asdict(each), "unshrunk": deviation.unshrunk} for each in patterns_of(deviation)] if deviation else []
    return {
        "kind": finding.kind,
        "message": finding.message,
        "function": finding.function,
        "vscale": finding.vscale,
        "output": finding.output,
        "element": None if finding.element is None else list(finding.element),
        "cause": finding.cause and finding.cause.value,
        "op": finding.op,
        "location": _text(finding.location),
        "source": source and {"op": source.spelled, "location": _text(source.location)},
        "evidence": finding.evidence,
        "patterns": found,
    }


def _pattern_text(deviation: Deviation | None) -> str:
    if not deviation or not (texts := [pattern.text for pattern in patterns_of(deviation)]):
        return ""
    lead = f"pattern: {'before the input was shrunk, ' * deviation.unshrunk}the wrong elements"
    return "\n  ".join([f"{lead} {'were' if deviation.unshrunk else 'are'}", *texts])


def _text(location: Location | None) -> str | None:
    return str(location) if location else None


@dataclass
class Report:
    """What a command found. `summary` and `body` are for people; `details` are further keys of the JSON object."""

    verdict: str = "ok"
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    summary: str = ""
    body: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    again: str = ""
    printed: str = ""
    """What the program printed. It comes first, so that FileCheck finds nothing before it."""
    survey: Callable[[], Survey] | None = field(default=None, repr=False, compare=False)
    """Measures what a plot shows, where the findings do not hold it all."""

    @staticmethod
    def of(findings: Sequence[Finding], notes: Iterable[str] = ()) -> Report:
        """The report whose verdict is that of its gravest finding."""
        ordered = sorted(findings, key=lambda finding: _GRAVEST_FIRST.index(STATUS[finding.kind]))
        return Report(ordered[0].kind if ordered else "ok", ordered, list(dict.fromkeys(notes)))

    @property
    def status(self) -> int:
        return STATUS[self.verdict]

    def tightness(self, share: float) -> None:
        """Say what share of the elements was held to a range that means something."""
        self.details["tight"] = share
        self.notes.append(f"{floor(1000 * share) / 10:g}% of the elements were checked tightly")

    def json(self) -> dict[str, Any]:
        findings = [finding_json(finding) for finding in self.findings]
        return {"verdict": self.verdict, "findings": findings, "notes": self.notes, **self.details}

    def __str__(self) -> str:
        head = [text for finding in self.findings for text in (str(finding), _pattern_text(finding.deviation))]
        head = head or [": ".join(filter(None, (self.verdict, self.summary)))]
        notes = "\n".join(f"note: {note}" for note in self.notes)
        parts = (self.printed.removesuffix("\n"), *head, self.body, notes, self.again and f"again: {self.again}")
        return "\n\n".join(filter(None, parts))


def table(rows: Iterable[Sequence[object]], headers: Sequence[str], numbers_from: int | None = None) -> str:
    """An indented table whose cells are shown as given. Columns from `numbers_from` on are set right."""
    from tabulate import tabulate

    first = len(headers) if numbers_from is None else numbers_from
    sides = ["left" if column < first else "right" for column in range(len(headers))]
    cells = [list(map(str, row)) for row in rows]
    text = tabulate(cells, headers, "plain", disable_numparse=True, colalign=sides if cells else None)
    return "\n".join(f"  {line}".rstrip() for line in text.splitlines())
