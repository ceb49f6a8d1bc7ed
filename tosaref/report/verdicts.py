"""Verdicts, and the report that every command gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from math import floor
from typing import Any

from tosaref.ir import Error, Location, Operation
from tosaref.report.deviations import Deviation, Survey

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


@dataclass(frozen=True)
class Finding:
    """`kind` is a verdict. `op` and `location` are where it shows; `source` is the operation that this came from."""

    kind: str
    message: str
    op: str | None = None
    location: Location | None = None
    source: Operation | None = field(default=None, repr=False)
    evidence: str = ""
    deviation: Deviation | None = field(default=None, repr=False, compare=False)
    error: type[Error] | None = field(default=None, repr=False, compare=False)
    """The class of the error that it reports, if any."""

    @staticmethod
    def of(error: Error, kind: str | None = None) -> Finding:
        excerpt = error.location.excerpt() if error.location else ""
        return Finding(
            kind or error.verdict, error.message, error.op, error.location, evidence=excerpt, error=type(error)
        )

    def json(self) -> dict[str, Any]:
        source = self.source and {"op": self.source.spelled, "location": _text(self.source.location)}
        place = {"op": self.op, "location": _text(self.location)}
        shown = {"evidence": self.evidence, "patterns": self.patterns}
        return {"kind": self.kind, "message": self.message, **place, "source": source, **shown}

    @property
    def patterns(self) -> list[dict[str, Any]]:
        """What the wrong elements have in common."""
        if not self.deviation:
            return []
        return [{**asdict(each), "unshrunk": self.deviation.unshrunk} for each in self.deviation.patterns]

    def __str__(self) -> str:
        places = [("from", self.source.spelled, self.source.location)] if self.source else []
        if self.op or self.location:
            places.append(("in", self.op or "", self.location))
        width = max((len(name) for _, name, _ in places), default=0)
        lines = [f"  {word:<6} {name:<{width}}{'   ' * bool(width)}{at or ''}".rstrip() for word, name, at in places]
        head = "\n".join([f"{self.kind}: {self.message}", *lines])
        return "\n\n".join(filter(None, (head, self.evidence, _pattern_text(self.deviation))))


def _pattern_text(deviation: Deviation | None) -> str:
    if not deviation or not deviation.patterns:
        return ""
    texts = [pattern.text for pattern in deviation.patterns]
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
        findings = [finding.json() for finding in self.findings]
        return {"verdict": self.verdict, "findings": findings, "notes": self.notes, **self.details}

    def __str__(self) -> str:
        head = [str(finding) for finding in self.findings] or [": ".join(filter(None, (self.verdict, self.summary)))]
        notes = "\n".join(f"note: {note}" for note in self.notes)
        return "\n\n".join(filter(None, (*head, self.body, notes, self.again and f"again: {self.again}")))


def table(rows: Iterable[Sequence[object]], headers: Sequence[str], numbers_from: int | None = None) -> str:
    """An indented table whose cells are shown as given. Columns from `numbers_from` on are set right."""
    from tabulate import tabulate

    first = len(headers) if numbers_from is None else numbers_from
    sides = ["left" if column < first else "right" for column in range(len(headers))]
    cells = [list(map(str, row)) for row in rows]
    text = tabulate(cells, headers, "plain", disable_numparse=True, colalign=sides if cells else None)
    return "\n".join(f"  {line}".rstrip() for line in text.splitlines())
