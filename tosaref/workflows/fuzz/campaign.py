"""Hands out jobs until the time is up, and files what comes back."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tosaref.files.case_folder import Case
from tosaref.ir import UsageError
from tosaref.workflows.fuzz.backlog import Backlog, Item
from tosaref.workflows.fuzz.causes import Cause
from tosaref.workflows.fuzz.corpus import Corpus
from tosaref.workflows.fuzz.hunt import Catch, hunt
from tosaref.workflows.fuzz.ledger import MOST_TRIES, Ledger, recorded_cause
from tosaref.workflows.fuzz.mutant_hunt import hunt_mutants
from tosaref.workflows.fuzz.parcels import packed
from tosaref.workflows.fuzz.targets import Target
from tosaref.workflows.fuzz.triage import Triaged, triage
from tosaref.workflows.fuzz.workers import Workers

_SAMPLING_SHARE = 0.2
"""Failures that look familiar are reduced for at most this share of the time that goes into hunting."""
_CLOSING_SECONDS, _CLOSING_SHARE = 4.0, 0.25
"""The end of a campaign is left to reducing."""
_LATE_SECONDS = 1.0


@dataclass(frozen=True)
class _Job:
    """Either reduces `item`, or is the `hunt` of that name in the ledger."""

    started: float
    item: Item | None = None
    hunt: str | None = None


class Campaign:
    def __init__(
        self, target: Target, ledger: Ledger, seed: int, known: Sequence[Path], deadline: float, corpus: Corpus | None
    ) -> None:
        self.corpus = corpus
        self.target, self.ledger, self.seed, self.deadline = target, ledger, seed, deadline
        self.last_hunt = deadline - min(_CLOSING_SECONDS, _CLOSING_SHARE * (deadline - time.monotonic()))
        self.backlog = Backlog(ledger)
        self.causes: list[tuple[Cause, Path]] = []
        self.unexamined: list[Item] = []
        """Cases on file whose cause is not known for this compiler."""
        for folder in (*known, *ledger.findings):
            case = Case.read(folder)
            if cause := recorded_cause(folder, target.version):
                self.causes.append((cause, folder))
            elif case.kind != "allowed" and case.pipeline is not None:
                self.unexamined.append(Item(packed(folder), known=folder))
        self._running: dict[Future[Any], _Job] = {}
        self._hunting = self._sampling = 0.0
        self._losses_in_a_row = 0

    def run(self, workers: Workers, progress: Callable[[], object]) -> None:
        earlier, started = self.ledger.seconds, time.monotonic()
        try:
            while (left := self.deadline + _LATE_SECONDS - time.monotonic()) > 0:
                for _ in range(workers.count - len(self._running)):
                    self._start(workers)
                if not self._running:
                    break
                for future in wait(self._running, min(left, 1), FIRST_COMPLETED).done:
                    self._finish(future, self._running.pop(future))
                self.ledger.seconds = earlier + time.monotonic() - started
                self.ledger.save()
                progress()
        except UsageError:
            workers.expect_reachable()  # A lost scheduler loses every job too.
            raise
        finally:
            self.ledger.seconds = earlier + time.monotonic() - started
            self.ledger.save()

    def _start(self, workers: Workers) -> None:
        now = time.monotonic()
        if now >= self.deadline:
            return
        if item := self._next_item(now):
            received = bool(item.known) or "origin" in json.loads(item.parcel["case.json"])
            causes = [cause for cause, _ in self.causes]
            work: Callable[[], Any] = partial(triage, self.target, item.parcel, self.deadline - now, received, causes)
            self._running[workers.submit(work)] = _Job(now, item)
        elif now < self.last_hunt and (not self.corpus or self.corpus.has_any(self.ledger.barren)):
            name = self.ledger.start_job(self.seed, {job.hunt for job in self._running.values()})
            seed, number = map(int, name.split())
            sample = self.corpus and self.corpus.sample(seed, number, self.ledger.barren)
            job = partial(hunt_mutants, self.target, sample) if sample else partial(hunt, self.target)
            self._running[workers.submit(partial(job, seed, number, self.last_hunt - now))] = _Job(now, hunt=name)

    def _next_item(self, now: float) -> Item | None:
        if self.unexamined:
            return self.unexamined.pop()
        if any(job.item and job.item.known for job in self._running.values()):
            return None
        if self.backlog.urgent:
            return self.backlog.urgent.pop(0)
        has_room = self._sampling < _SAMPLING_SHARE * self._hunting
        return self.backlog.sample() if has_room and now < self.last_hunt else None

    def _finish(self, future: Future[Any], job: _Job) -> None:
        spent = time.monotonic() - job.started
        if job.item is None:
            self._hunting += spent
        elif not (job.item.known or job.item.held):
            self._sampling += spent
        if future.cancelled() or future.exception():
            return self._lost(job.item, "it was cancelled" if future.cancelled() else repr(future.exception()))
        self._losses_in_a_row, outcome = 0, future.result()
        if isinstance(outcome, str):
            raise UsageError(outcome)
        if job.item:
            return self._triaged(job.item, outcome)
        self._caught(outcome)
        del self.ledger.unfinished[job.hunt]

    def _lost(self, item: Item | None, why: str) -> None:
        self.ledger.events["lost jobs"] += 1
        self._losses_in_a_row += 1
        if self._losses_in_a_row > MOST_TRIES * (len(self._running) + 3):
            raise UsageError(f"no job comes back from the workers, which need this version of tosaref: {why}")
        if item:
            item.losses += 1
            if item.losses < MOST_TRIES:
                (self.unexamined if item.known else self.backlog.urgent).append(item)
            elif not (item.known or item.held):
                self.ledger.hold(item.look, item.parcel)

    def _caught(self, catch: Catch) -> None:
        for suspect in catch.suspects:
            self.backlog.add(suspect)
        for name, parcel in catch.oddities.items():
            self.ledger.set_aside(name, parcel)
        self.ledger.verdicts += catch.verdicts
        self.ledger.compared += catch.compared
        self.ledger.looks += catch.looks
        self.ledger.events += catch.events
        self.ledger.barren |= catch.barren

    def _triaged(self, item: Item, triaged: Triaged) -> None:
        cause = triaged.cause
        if item.known:
            self.causes += [(cause, item.known)] if cause else []
            return
        if not triaged.settled:
            return
        if cause:
            folder = next((folder for other, folder in self.causes if other.explains(cause)), None)
            if folder is None:
                assert triaged.parcel
                folder = self.ledger.file(cause, triaged.parcel)
                self.causes.append((cause, folder))
            self.ledger.causes[folder.name if folder.parent == self.ledger.folder else str(folder)] += 1
        else:
            # A compiler that corrupts its memory may fail only after other programs, or only at times.
            self.ledger.events["failures that did not show again"] += 1
            if item.held:
                self.ledger.set_aside(f"once-{item.held.name}", item.parcel)
        if item.held:
            self.ledger.release(item.held)
