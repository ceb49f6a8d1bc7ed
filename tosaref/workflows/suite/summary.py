"""The report of a suite: the failures by pass, then why functions got no verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from textwrap import indent
from typing import TypeVar

from tosaref.ir import Finding
from tosaref.report import Report, table
from tosaref.workflows.suite.entries import Entry
from tosaref.workflows.suite.runs import Unused

_T = TypeVar("_T")
_MOST_ROWS = 25


class _SuiteReport(Report):
    """Its body has the findings, under their passes."""

    def __str__(self) -> str:
        return str(Report(self.verdict, [], self.notes, self.summary, self.body))


def report_of(entries: Sequence[Entry], unused: Sequence[Unused], mended: Sequence[str]) -> Report:
    changed = [entry for entry in entries if entry.changed]
    judged, known = sum(entry.judged for entry in changed), sum(entry.known for entry in entries)
    failures = [entry for entry in entries if entry.failed and not entry.known]
    findings = [Finding(entry.verdict, f"{entry.place}: {entry.message}", function=entry.name) for entry in failures]
    findings += [] if judged else [Finding("inconclusive", "nothing was compared")]
    report = _SuiteReport(findings[0].kind if findings else "ok", findings)
    outcome = f"{len(failures):,} failed" if judged else "nothing was compared"
    report.summary = (
        f"{outcome}{f', besides {known:,} known' * bool(known)}; "
        f"of {len(entries):,} functions, {len(changed):,} changed, and {judged:,} of those got a verdict"
    )
    unjudged = _grouped([entry for entry in entries if not entry.judged], lambda e: f"{e.verdict}: {e.cause}")
    causes = [(len(group), cause, group[0].place) for cause, group in unjudged]
    lines = [
        (len(group), why, f"{group[0].file}:{group[0].line}") for why, group in _grouped(unused, lambda u: u.reason)
    ]
    tables = (
        _table(causes, "functions", "why they got no verdict"),
        _table(lines, "RUN lines", "why they were not used"),
    )
    report.body = "\n\n".join(filter(None, (*_failures(failures), *tables)))
    report.notes += [f"a known failure is gone: {place}" for place in mended]
    report.details["functions"] = [entry.json() for entry in entries]
    report.details["unused"] = [asdict(line) for line in unused]
    return report


def _failures(failures: Sequence[Entry]) -> Iterator[str]:
    for passes, group in _grouped(failures, lambda entry: entry.passes):
        yield f"{passes or 'no pass'}: {len(group):,} failed"
        for entry in group:
            assert entry.evidence
            saved = f", saved in {entry.case}" if entry.case else ""
            yield f"  {entry.place} (RUN line {entry.run}){saved}\n{indent(entry.evidence.text, '    ')}"


def _grouped(items: Sequence[_T], key: Callable[[_T], str]) -> list[tuple[str, list[_T]]]:
    """The largest group first."""
    groups = {name: list[_T]() for name, _ in Counter(map(key, items)).most_common()}
    for item in items:
        groups[key(item)].append(item)
    return list(groups.items())


def _table(rows: Sequence[tuple[int, str, str]], what: str, why: str) -> str:
    rest = rows[_MOST_ROWS:]
    more = [(sum(row[0] for row in rest), f"{len(rest):,} other causes, which --json lists", "")] * bool(rest)
    return table([*rows[:_MOST_ROWS], *more], [what, why, "first"]) if rows else ""
