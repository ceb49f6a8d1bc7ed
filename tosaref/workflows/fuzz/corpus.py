"""The lit tests that a campaign mutates, in samples that a worker can take."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from random import Random

from tosaref.compilers import Compiler
from tosaref.compilers.confinement import is_harmless
from tosaref.compilers.flags import joined
from tosaref.files.case_folder import CASE_FILES
from tosaref.files.sources import read_log
from tosaref.ir import UsageError
from tosaref.workflows.fuzz.parcels import Parcel
from tosaref.workflows.fuzz.targets import Target
from tosaref.workflows.suite.changes import parts_of
from tosaref.workflows.suite.runs import MARKER, Run, Unused
from tosaref.workflows.suite.session import runs_in, tests_under

_MOST_REASONS = 3
_SAMPLE = 8
"""So many functions share the calls of the compiler that one job makes."""


@dataclass(frozen=True)
class Original:
    """A function of a test. `key` tells it from every other, wherever the file is, until it or its passes change."""

    part: str
    name: str
    twins_before: int
    place: str
    key: str


@dataclass(frozen=True)
class Sample:
    """Functions under one `RUN:` line. `flags` are those that are no passes, and `files` what `pipeline` names."""

    pipeline: str
    flags: tuple[str, ...]
    files: Parcel
    originals: tuple[Original, ...] = ()


class Corpus:
    """`unused` counts the `RUN:` lines that cannot be followed, by the reason."""

    def __init__(self, paths: Sequence[Path], target: Target, compiler: Compiler, folder: Path) -> None:
        self.samples: list[Sample] = []
        self.unused = Counter[str]()
        # The campaign's own cases would be mutated when it resumes.
        for file in (file for file in tests_under(paths) if not file.resolve().is_relative_to(folder.resolve())):
            for run in runs_in(file, compiler) if target.pipeline is None else [_whole(file)]:
                try:
                    self.samples += _samples(run, target, compiler)
                except UsageError as error:
                    self.unused[error.message] += 1
        if not self.samples:
            why = f": {self.unused.most_common(1)[0][0]}" if self.unused else "; without one, give --pipeline"
            raise UsageError(f"the corpus has no function under a RUN: line that {compiler.name} can follow{why}")

    def notes(self, barren: Container[str]) -> list[str]:
        keys = {original.key for sample in self.samples for original in sample.originals}
        notes = [
            f"RUN: lines not used, since {why}: {count:,}" for why, count in self.unused.most_common(_MOST_REASONS)
        ]
        if others := sum(count for _, count in self.unused.most_common()[_MOST_REASONS:]):
            notes.append(f"RUN: lines not used for other reasons: {others:,}")
        if count := sum(key in barren for key in keys):
            notes.append(f"not mutated, for a failure or no verdict: {count:,} of {len(keys):,} functions")
        return notes

    def has_any(self, barren: Container[str]) -> bool:
        return any(original.key not in barren for sample in self.samples for original in sample.originals)

    def sample(self, seed: int, number: int, barren: Container[str]) -> Sample:
        """That of a job, while the corpus `has_any`. Each has its turn before any has a second."""
        order = Random(seed).sample(self.samples, len(self.samples))
        start = number % len(order)
        left = (
            replace(sample, originals=tuple(each for each in sample.originals if each.key not in barren))
            for sample in (*order[start:], *order[:start])
        )
        return next(sample for sample in left if sample.originals)


def _whole(file: Path) -> Run:
    return Run(str(file), 1, read_log(file).replace("\r\n", "\n"), marker=MARKER)


def _samples(run: Run | Unused, target: Target, compiler: Compiler) -> list[Sample]:
    if isinstance(run, Unused):
        raise UsageError(run.reason)
    if run.may_fail:
        raise UsageError("the test is not meant to pass with every build")
    empty = _followed(run, compiler) if target.pipeline is None else Sample(target.pipeline, (), target.files)
    originals = list(_originals(run, empty.pipeline))
    return [replace(empty, originals=tuple(originals[n : n + _SAMPLE])) for n in range(0, len(originals), _SAMPLE)]


def _followed(run: Run, compiler: Compiler) -> Sample:
    """The calls of a line as one, which a case folder can hold."""
    passes, flags = None, list[str]()
    for stage in map(compiler.sorted_out, run.stages):
        passes, flags = joined(passes, stage.passes), flags + stage.settings
    if odd := next((flag for flag in flags if not is_harmless(flag)), None):
        raise UsageError(f"{odd.partition('=')[0]} is not a pass of {compiler.name}")
    if not passes:
        raise UsageError("it runs no pass")
    pipeline, files = compiler.spelled(passes), {}
    for number, name in enumerate(name for name in sorted(run.files, key=len, reverse=True) if name in pipeline):
        flat = Path(name).name
        flat = f"{number}-{flat}" if flat in files or any(map(Path(flat).match, (*CASE_FILES, "*test.mlir"))) else flat
        pipeline, files[flat] = pipeline.replace(name, flat), run.files[name]
    if any(name in pipeline for name in run.originals):
        raise UsageError("it names a folder, or a file that is missing")
    return Sample(pipeline, tuple(dict.fromkeys(flags)), files)


def _originals(run: Run, pipeline: str) -> Iterator[Original]:
    for part in parts_of(run):
        if "expected-error" in part.text:
            continue
        digest = sha256(f"{pipeline}\n{part.text}".encode(errors="replace")).hexdigest()[:12]
        for (name, twins), entry in part.entries().items():
            yield Original(part.text, name, twins, entry.place, f"{digest} {name} {twins}")
