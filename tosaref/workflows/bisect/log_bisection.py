"""Bisects a log: the whole program against its source, and each dispatch against its own first dump."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from tosaref.compare.comparison import Comparison
from tosaref.compare.trial import Trial
from tosaref.files import Program
from tosaref.generate.preconditions import NONE
from tosaref.ir import Error, Finding, ParseError, Source, UnsupportedError
from tosaref.report import STATUS, WRONG, Report
from tosaref.runtime import Settings
from tosaref.workflows.bisect import logs
from tosaref.workflows.bisect.ledger import REFERENCE, SKIPPED, UNCHANGED, Entry, entries_of
from tosaref.workflows.bisect.passes import Bisection
from tosaref.workflows.bisect.printouts import Dump
from tosaref.workflows.bisect.provenance import has_locations, source_operators
from tosaref.workflows.bisect.stages import UNWATCHED, Examiner, Stage, Verdict, Watch, first_wrong, parsed
from tosaref.workflows.bisect.tracks import Track, separated

_LONG, _FEW_RUNS, _MORE_RUNS = 30, 3, 16
"""In a log of more dumps than the first, each stage gets few input sets, and the last right one of a track more."""


class Reading(Protocol):
    """The options with which a program is read."""

    @property
    def settings(self) -> Settings: ...
    @property
    def entry(self) -> str | None: ...
    @property
    def release(self) -> int | None: ...


def bisect_log(
    source: Source | None,
    printed: tuple[Sequence[Dump], str],
    reading: Reading,
    trial: Trial,
    watch: Watch = UNWATCHED,
) -> Bisection:
    """The first dump that is wrong. `printed` has the dumps, and the output that follows them."""
    (found, rest), load = (
        printed,
        partial(Program, settings=reading.settings, entry=reading.entry, release=reading.release),
    )
    logs.expect_usable(found)
    start = source or Source("<start of the log>", logs.earliest(found))
    tracks, left = separated(found, start.text, reading.settings, reading.release, watch)
    log = logs.read(left or found, rest, source.text if source else None)
    searcher = _Searcher(trial, len(found) > _LONG, watch)
    book = _Book(found, log)
    before, stages, obstacle = _runnable(start, log, load, book)
    verdict = _whole(searcher, before, stages, log.initial if obstacle is None else before.source.text, load, book)
    best: tuple[Verdict, Track | None] = verdict, None
    doubts = [best]
    for track in tracks:
        book.note(track.first, Entry(track.first.name, REFERENCE, unit=track.name))
        if stages := [stage for stage in track.stages if stage.dumps[0] < _fault(best[0], len(found))]:
            verdict = searcher.of_unit().search(track.programs[track.first.text], stages, track.first.text, track.read)
            verdict = replace(_excused(verdict, stages), read=track.read)
            book.enter(verdict, track.name)
            doubts.append((verdict, track))
            if verdict.report.status == WRONG:
                best = verdict, track
    verdict, culprit = best if best[0].report.status else next((d for d in doubts if d[0].report.status), best)
    notes = list(log.notes)
    if obstacle:
        notes.append(f"the source cannot be run, so the dump {before.source.name.strip('<>')} stands for it")
        if verdict.report.status in (0, STATUS["unsupported"]):
            verdict, culprit = replace(verdict, comparison=Comparison(Report.of([obstacle]), before)), None
    verdict.report.notes.extend(notes)
    bisection = Bisection(verdict, entries=book.entries(_fault(verdict, len(found))))
    return _in_unit(bisection, culprit, source, load) if culprit and verdict.report.status == WRONG else bisection


def _whole(
    searcher: _Searcher,
    before: Program,
    stages: Sequence[Stage],
    initial: str,
    load: Callable[[Source], Program],
    book: _Book,
) -> Verdict:
    """After a pass that is meant to change values, such as from f64 to f32, its output stands for the source."""
    if any(stage.name in before.registry.retyping for stage in stages):
        trial = replace(searcher.trial, criteria=replace(searcher.trial.criteria, ignore_types=True))
        searcher = _Searcher(trial, searcher.is_long, searcher.watch)
    verdict = searcher.search(before, stages, initial)
    for index, (stage, said) in enumerate(zip(stages, verdict.verdicts)):
        replaced, source = before.registry.replacing.get(stage.name), Source(f"<after {stage.name}>", stage.text)
        meant = replaced and said not in ("ok", UNCHANGED) and re.search(rf"[ (<x]{replaced}\b", initial)
        if meant and stages[index + 1 :] and not stage.failure and not _obstacle(source, load):
            book.enter(replace(verdict, stages=stages[:index], verdicts=verdict.verdicts[:index], suspects=()))
            book.note(stage, Entry(stage.name, REFERENCE))
            verdict = _whole(searcher, load(source), stages[index + 1 :], stage.text, load, book)
            verdict.report.notes.append(
                f"{stage.name} replaces {replaced} on purpose, which changes the results; it is not judged, and "
                "later dumps are compared with its output"
            )
            return verdict
    book.enter(verdict)
    return verdict


def _excused(verdict: Verdict, stages: Sequence[Stage]) -> Verdict:
    """A dispatch that is undefined on inputs that we made up says nothing against the user's source."""
    if not verdict.report.verdict.startswith("source-"):
        return verdict
    finding = replace(verdict.report.findings[0], kind="inconclusive")
    comparison = replace(verdict.comparison, report=Report.of([finding]))
    return Verdict(
        comparison, stages, [finding.kind] * len(stages), reasons=dict.fromkeys(range(len(stages)), finding.message)
    )


def _fault(verdict: Verdict, end: int) -> int:
    """The number of the dump that is wrong, or else `end`."""
    return min(verdict.stages[verdict.suspects[-1]].dumps, default=end) if verdict.suspects else end


def _in_unit(found: Bisection, track: Track, source: Source | None, load: Callable[[Source], Program]) -> Bisection:
    found.report.notes.append(f"the dispatch is compared with its first dump, number {track.first.dumps[0] + 1}")
    if not (source and has_locations(track.first.text)):
        found.report.notes.append("its source operators can be named with BEFORE and --mlir-print-debuginfo")
        return replace(found, unit=track.name)
    try:
        return replace(found, unit=track.name, operators=source_operators(load(source), track.first.text))
    except Error:
        return replace(found, unit=track.name)


def _runnable(
    start: Source, log: logs.Log, load: Callable[[Source], Program], book: _Book
) -> tuple[Program, Sequence[Stage], Finding | None]:
    """The source and the stages; or the first stage that can be run, those after it, and what the source has wrong."""
    if (obstacle := _obstacle(start, load)) is None:
        return load(start), log.stages, None
    reasons: list[Finding] = []
    tried = {start.text: obstacle}
    for index, stage in enumerate(log.stages[:-1]):
        source = Source(f"<after {stage.name}>", stage.text)
        reason = stage.failure[0] if stage.failure else tried.get(stage.text) or _obstacle(source, load)
        if reason is None:
            for passed, why in zip(log.stages, reasons):
                book.note(passed, Entry(passed.name, why.kind, why.message))
            book.note(stage, Entry(stage.name, REFERENCE))
            return load(source), log.stages[index + 1 :], obstacle
        reasons.append(tried.setdefault(stage.text, reason))
    return load(start), log.stages, None


def _obstacle(source: Source, load: Callable[[Source], Program]) -> Finding | None:
    """Why tosaref can run none of its functions, unless that is the program's own fault."""
    try:
        program = load(source)
        chosen = [program.function] if program.entry else [function for _, function in program.public]
        lacks = [next((e for e in function.errors if isinstance(e, UnsupportedError)), None) for function in chosen]
    except (ParseError, UnsupportedError) as error:
        return Finding.of(error, "unsupported")
    return Finding.of(lacks[0]) if lacks and lacks[0] and all(lacks) else None


class _Searcher:
    def __init__(self, trial: Trial, is_long: bool, watch: Watch) -> None:
        self.trial, self.is_long, self.watch = trial, is_long, watch

    def of_unit(self) -> _Searcher:
        """What the user said of the program's arguments is not about those of a dispatch."""
        return _Searcher(replace(self.trial.searching(stated=NONE, alias=False), inputs=None), self.is_long, self.watch)

    def search(
        self, before: Program, stages: Sequence[Stage], initial: str, read: Callable[[Program, Stage], Program] = parsed
    ) -> Verdict:
        trial = self.trial.searching(proving=False) if self.is_long else self.trial
        if not self.is_long or trial.search.runs or trial.search.seconds or trial.inputs is not None:
            return first_wrong(Examiner(before, trial, read, self.watch), stages, initial)
        verdict = first_wrong(Examiner(before, trial.searching(runs=_FEW_RUNS), read, self.watch), stages, initial)
        right = [stage for stage, said in zip(stages, verdict.verdicts) if said == "ok"]
        thorough = Examiner(before, trial.searching(runs=_MORE_RUNS), read, self.watch)
        if right and thorough.judge(right[-1]).report.status == WRONG:
            return first_wrong(thorough, stages, initial)
        return verdict


class _Book:
    """Collects what each track says of a dump."""

    def __init__(self, found: Sequence[Dump], log: logs.Log) -> None:
        self._found = found
        self._said: defaultdict[int, list[Entry]] = defaultdict(list)
        for number, reason in log.left_out.items():
            self._said[number].append(Entry(found[number].name, SKIPPED if reason else UNCHANGED, reason))

    def note(self, stage: Stage, entry: Entry) -> None:
        for number in stage.dumps:
            self._said[number].append(entry)

    def enter(self, verdict: Verdict, unit: str | None = None) -> None:
        for stage, entry in zip(verdict.stages, entries_of(verdict, unit)):
            self.note(stage, entry)

    def entries(self, fault: int) -> list[Entry]:
        def entry(dump: Dump) -> Entry:
            reason = "it follows the first fault" if dump.number > fault else "the search ended before it"
            said = min(self._said[dump.number], key=_precedence, default=Entry(dump.name, SKIPPED, reason))
            return replace(said, place=dump.place)

        return list(map(entry, self._found))


def _precedence(entry: Entry) -> tuple[bool, ...]:
    """A dump of a module speaks for its dispatches where one of them changed and the whole cannot be judged."""
    is_whole = entry.unit is None
    changed_unit = not is_whole and entry.verdict != UNCHANGED
    order = STATUS.get(entry.verdict) == WRONG, is_whole and entry.is_judged, changed_unit, is_whole, entry.is_unseen
    return tuple(not each for each in order)
