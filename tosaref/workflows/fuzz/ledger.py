"""A campaign's folder. Each change is whole or not there, so a campaign that is killed can resume."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import count
from pathlib import Path

from tosaref.files.case_folder import CASE, CASE_FILES, Case
from tosaref.files.folders import discard, expect_writable, is_vacant, locked, staged, write_json
from tosaref.ir import UsageError
from tosaref.workflows.bisect.schedules import INTERPRETER
from tosaref.workflows.fuzz.causes import Cause
from tosaref.workflows.fuzz.parcels import Parcel, unpack

FORMAT = 1
MOST_TRIES = 3
"""A job may itself be what kills its worker."""
_STATE, _PENDING, _UNJUDGED = "campaign.json", "pending", "unjudged"
_HELD = replace(CASE, listed=lambda folder: [path.name for files in CASE_FILES for path in folder.glob(files)])
_COUNTERS = ("jobs", "verdicts", "compared", "looks", "triaged", "causes", "events", "unfinished", "barren")


@dataclass
class Ledger:
    folder: Path
    seconds: float = 0.0
    jobs: Counter[str] = field(default_factory=Counter)
    """For each seed, the number of its next job."""
    verdicts: Counter[str] = field(default_factory=Counter)
    compared: Counter[str] = field(default_factory=Counter)
    looks: Counter[str] = field(default_factory=Counter)
    triaged: Counter[str] = field(default_factory=Counter)
    """How many failures of each look were reduced."""
    causes: Counter[str] = field(default_factory=Counter)
    """How many of those came down to each case folder."""
    events: Counter[str] = field(default_factory=Counter)
    unfinished: Counter[str] = field(default_factory=Counter)
    """How often each job that has not come back was started. A job is named "seed number"."""
    barren: Counter[str] = field(default_factory=Counter)
    """The functions of a corpus that are not mutated."""

    def load(self) -> None:
        path = self.folder / _STATE
        try:
            record = {"unfinished": {}, "barren": {}, **json.loads(path.read_bytes())}
            if record["format"] > FORMAT:
                raise UsageError(f"{path} has format {record['format']}, which needs a newer tosaref")
            self.seconds = float(record["seconds"])
            for name in _COUNTERS:
                getattr(self, name).update({key: int(number) for key, number in record[name].items()})
            if not all(re.fullmatch(r"-?\d+ \d+", name) for name in self.unfinished):
                raise ValueError("an unfinished job is not named by its seed and number")
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"cannot resume from {path}: {error!r}") from None

    def save(self) -> None:
        counters = {name: dict(sorted(getattr(self, name).items())) for name in _COUNTERS}
        write_json(self.folder / _STATE, {"format": FORMAT, "seconds": round(self.seconds, 1), **counters})

    def start_job(self, seed: int, under_way: Container[str | None]) -> str:
        """A job that was lost or interrupted goes before a new one, since it may have found something."""
        due = (name for name, starts in self.unfinished.items() if starts < MOST_TRIES and name not in under_way)
        if (name := next(due, None)) is None:
            name = f"{seed} {self.jobs[str(seed)]}"
            self.jobs[str(seed)] += 1
        self.unfinished[name] += 1
        return name

    @property
    def findings(self) -> list[Path]:
        return _cases_in(self.folder)

    @property
    def pending(self) -> list[Path]:
        """Failures that are not reduced yet."""
        return _cases_in(self.folder / _PENDING)

    @property
    def unjudged(self) -> list[Path]:
        return _cases_in(self.folder / _UNJUDGED)

    def file(self, cause: Cause, parcel: Parcel) -> Path:
        words = [cause.step.rpartition(".")[2], *(name.partition(".")[2] for name in cause.operators[:3])]
        words += [] if cause.verdict == "mismatch" else [cause.verdict.removeprefix("compiler-")]
        stem = re.sub(r"[\W_]+", "-", "-".join(words)).strip("-")
        folders = (self.folder / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
        return _written(
            next(folder for folder in folders if is_vacant(folder) and not (folder / CASE.index).exists()), parcel
        )

    def hold(self, look: str, parcel: Parcel) -> Path:
        return _written(self.folder / _PENDING / sha256(look.encode()).hexdigest()[:12], parcel)

    def set_aside(self, name: str, parcel: Parcel) -> None:
        _written(self.folder / _UNJUDGED / name, parcel)

    def release(self, held: Path) -> None:
        if held.is_dir() and not (held.is_symlink() or held.parent.is_symlink()):
            discard(held, _HELD)
        with suppress(OSError):
            held.parent.rmdir()


def recorded_cause(folder: Path, version: str | None) -> Cause | None:
    """Patterns and crash sites hold only for the build in which they were seen."""
    other = Case.read(folder).other
    cause = Cause.read(other.get("cause")) if other.get("compiler") == version else None
    # A cause that names no step would stand for every bug of a schedule.
    return None if cause and cause.step == INTERPRETER else cause


def _cases_in(folder: Path) -> list[Path]:
    return sorted(path.parent for path in folder.glob("*/case.json"))


def _written(folder: Path, parcel: Parcel) -> Path:
    if not (folder / "case.json").exists():
        folder.parent.mkdir(exist_ok=True)
        with staged(folder, CASE) as stage:
            unpack(parcel, stage)
    return folder


@contextmanager
def opened(folder: Path) -> Iterator[Ledger]:
    """The ledger of a new or an earlier campaign, which no other may use meanwhile."""
    resuming = (folder / _STATE).exists()
    expect_writable(folder, fresh=not resuming)
    with locked(folder, "campaign"):
        ledger = Ledger(folder)
        if resuming:
            ledger.load()
        ledger.save()
        yield ledger
