"""What became of each dump: judged, unchanged, or passed over for a reason."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from tosaref.report import STATUS, WRONG
from tosaref.report.verdicts import table
from tosaref.workflows.bisect.stages import Verdict

UNCHANGED, REFERENCE, SKIPPED = "unchanged", "reference", "skipped"
_MOST_ROWS, _WIDTH = 40, 110


@dataclass(frozen=True)
class Entry:
    """`verdict` may also be one of the three words above. `unit` is the dispatch, if it is about one."""

    name: str
    verdict: str
    reason: str = ""
    unit: str | None = None
    place: str | None = None

    @property
    def is_judged(self) -> bool:
        return STATUS.get(self.verdict) in (0, WRONG)

    @property
    def is_unseen(self) -> bool:
        return not self.is_judged and self.verdict not in (UNCHANGED, REFERENCE)

    def json(self) -> dict[str, Any]:
        more = {"reason": self.reason, "dispatch": self.unit, "dump": self.place}
        return {"pass": self.name, "verdict": self.verdict, **{key: value for key, value in more.items() if value}}


def entries_of(verdict: Verdict, unit: str | None = None) -> list[Entry]:
    """One for each stage that the search looked at."""
    looked_at = enumerate(zip(verdict.stages, verdict.verdicts))
    return [Entry(stage.name, said, verdict.reasons.get(n, ""), unit) for n, (stage, said) in looked_at]


def unseen(entries: Sequence[Entry]) -> Iterator[dict[str, Any]]:
    """The ranges of passes without a verdict, track by track. Each has the reason of its first."""
    for unit in dict.fromkeys(entry.unit for entry in entries):
        own = [(n, entry) for n, entry in enumerate(entries, 1) if entry.unit == unit and entry.verdict != UNCHANGED]
        for is_unseen, run in groupby(own, lambda pair: pair[1].is_unseen):
            members = list(run)
            (start, first), (end, last) = members[0], members[-1]
            if is_unseen:
                passes = {"first": start, "last": end, "from": first.name, "to": last.name, "dumps": len(members)}
                yield {**passes, "dispatch": unit, "reason": first.reason}


def account(entries: Sequence[Entry]) -> str:
    """A row for each pass if they are few; else their count, and the ranges that were not seen."""
    has_units = any(entry.unit for entry in entries)
    if len(entries) <= _MOST_ROWS and not has_units:
        rows = [(n, e.name, ": ".join(filter(None, (e.verdict, _short(e.reason))))) for n, e in enumerate(entries, 1)]
        return table(rows, ("", "pass", "output")) if rows else ""
    kinds = Counter("judged" if e.is_judged else "passed over" if e.is_unseen else e.verdict for e in entries)
    words = {"judged": "judged", UNCHANGED: UNCHANGED, REFERENCE: "taken as a reference", "passed over": "passed over"}
    lines = [f"{len(entries):,} dumps: " + ", ".join(f"{kinds[k]:,} {word}" for k, word in words.items() if kinds[k])]
    first_fault = next((n for n, entry in enumerate(entries, 1) if STATUS.get(entry.verdict) == WRONG), None)
    if ranges := list(unseen(entries[:first_fault])):
        lines.append("not seen, so a fault may lie there:")
    for each in ranges:
        span = "{first}, {from}" if each["dumps"] == 1 else "{first} to {last}, {from} to {to}"
        where = f", in @{each['dispatch']}" if each["dispatch"] else ", outside the dispatches" * has_units
        lines += [f"  {span.format_map(each)}{where}", f"      {_short(each['reason'])}"]
    return "\n".join(lines)


def _short(reason: str) -> str:
    line = reason.partition("\n")[0]
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 3]}..."
