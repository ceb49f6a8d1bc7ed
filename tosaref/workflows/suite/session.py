"""From files and folders to an entry for each function under each `RUN:` line."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tosaref.compilers import Compiler
from tosaref.files.sources import read_log
from tosaref.ir import Error, ToolError, UsageError
from tosaref.workflows.suite.changes import changes_of
from tosaref.workflows.suite.entries import Entry
from tosaref.workflows.suite.judge import Change, Judge, without_verdict
from tosaref.workflows.suite.pool import MOST_MEMORY, Job, work_off
from tosaref.workflows.suite.runs import Run, Unused, runs_of
from tosaref.workflows.suite.tool import Failure, tool_for

_TENSORS_HELD = 14
"""A worker has room for so many of the largest tensors."""


def tests_under(paths: Sequence[Path]) -> list[Path]:
    for path in paths:
        if not path.exists():
            raise UsageError(f"there is no file or folder {path}")
    files = [file for path in paths for file in (sorted(path.rglob("*.mlir")) if path.is_dir() else [path])]
    first = {file.resolve(): file for file in reversed(files)}
    return [file for file in dict.fromkeys(files) if first[file.resolve()] == file and file.is_file()]


def judged(
    files: Sequence[Path], judge: Judge, workers: int, progress: Callable[[float, int], None]
) -> tuple[list[Entry], list[Unused]]:
    """`progress` gets how many runs are done, and how many there are."""
    # Asked now, these are known in every worker.
    _ = judge.compiler.release, judge.compiler.flags
    session = _Session([run for file in files for run in runs_in(file, judge.compiler)], judge, progress)
    work_off(session.jobs, workers, max(MOST_MEMORY, _TENSORS_HELD * judge.settings.limits.tensor_bytes))
    entries = [entry for result in session.results if isinstance(result, list) for entry in result]
    return entries, [result for result in session.results if isinstance(result, Unused)]


def runs_in(file: Path, compiler: Compiler) -> Iterator[Run | Unused]:
    try:
        for run in runs_of(file, read_log(file).replace("\r\n", "\n"), compiler.name):
            yield from _usable(run, compiler) if isinstance(run, Run) else [run]
    except (UsageError, OSError) as error:
        yield Unused(str(file), 1, str(error))


def _usable(run: Run, compiler: Compiler) -> list[Run | Unused]:
    """A pipe is judged up to the first call whose flags the tool refuses. The rest is listed as unused."""
    for count, flags in enumerate(run.stages[1:], 1):
        with tool_for(compiler, run) as tool:
            error = tool.explained(Failure("", flags))
        if isinstance(error, ToolError):
            reason = f"only the calls before this one were judged: {error.message}"
            return [replace(run, stages=run.stages[:count]), Unused(run.file, run.line, reason)]
    return [run]


class _Session:
    """Each result has its place from the start, so the order in which jobs end does not show."""

    def __init__(self, runs: Sequence[Run | Unused], judge: Judge, progress: Callable[[float, int], None]) -> None:
        self.judge, self.progress, self.done = judge, progress, 0.0
        self.results: list[list[Entry] | Unused] = [run if isinstance(run, Unused) else [] for run in runs]
        self.jobs = deque(
            Job(partial(changes_of, run, judge), partial(self._compiled, n), partial(self._lost, n, run))
            for n, run in enumerate(runs)
            if isinstance(run, Run)
        )
        self.total = len(self.jobs)

    def _lost(self, number: int, run: Run, error: Error) -> None:
        self._compiled(number, Unused(run.file, run.line, error.message))

    def _compiled(self, number: int, found: list[Entry | Change] | Unused) -> None:
        if isinstance(found, Unused):
            self.results[number] = found
            self._advance(1)
            return
        entries = self.results[number] = [each.entry if isinstance(each, Change) else each for each in found]
        changes = [(n, each) for n, each in enumerate(found) if isinstance(each, Change)]
        share = 1 / (len(changes) + 1)

        def keep(n: int, outcome: Entry | Error) -> None:
            entries[n] = without_verdict(entries[n], outcome) if isinstance(outcome, Error) else outcome
            self._advance(share)

        seconds = self.judge.compiler.timeout + (self.judge.trial.search.seconds or 0)
        jobs = [
            Job(partial(self.judge.entry, each), partial(keep, n), partial(keep, n), seconds) for n, each in changes
        ]
        self.jobs.extendleft(reversed(jobs))
        self._advance(share)

    def _advance(self, runs: float) -> None:
        self.done += runs
        self.progress(min(self.done, self.total), self.total)
