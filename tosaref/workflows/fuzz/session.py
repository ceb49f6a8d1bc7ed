"""One run of `tosaref fuzz`."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tosaref.compilers import Compiler
from tosaref.ir import UsageError
from tosaref.report import Report
from tosaref.workflows.fuzz.campaign import Campaign
from tosaref.workflows.fuzz.corpus import Corpus
from tosaref.workflows.fuzz.ledger import opened
from tosaref.workflows.fuzz.parcels import portable
from tosaref.workflows.fuzz.summary import progress_text, summary
from tosaref.workflows.fuzz.targets import Supply, Target
from tosaref.workflows.fuzz.workers import Cluster, Processes, SchedulerLostError, Workers
from tosaref.workflows.replay import case_folders
from tosaref.workflows.signals import on_signals


def fuzz(
    target: Target,
    folder: Path,
    seconds: float,
    seed: int = 0,
    known: Sequence[Path] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    show: Callable[[str], object] = lambda doing: None,
    tests: Sequence[Path] = (),
) -> Report:
    """The target's `version` and `files` are filled in here. Any `tests` are mutated, and nothing is generated."""
    deadline = time.monotonic() + seconds
    compiler, passes = Compiler(target.tool, target.timeout).asked(target.pipeline)
    target = replace(target, version=compiler.version, tool=shlex.join([compiler.program, *compiler.command[1:]]))
    if target.pipeline is not None or passes != compiler.passes(None):
        if passes and not tests and not any(step.anchors in ((), ("func.func",), ("any",)) for step in passes):
            raise UsageError(f"no pass would run: generated programs have no {passes[0].anchors[0]} to nest under")
        pipeline, files = portable(compiler.spelled(passes))
        target = replace(target, pipeline=pipeline, files=files)
    corpus = Corpus(tests, target, compiler, folder) if tests else None
    ops = None if corpus else [op for ops in Supply(target, compiler).ops.values() for op in ops]
    on_file = case_folders(known) if known else []
    running = True

    def interrupt() -> None:
        nonlocal running
        if running:
            running = False
            raise KeyboardInterrupt

    with on_signals(interrupt), closing(_workers(jobs, scheduler)) as workers, opened(folder) as ledger:
        try:
            campaign = Campaign(target, ledger, seed, on_file, deadline, corpus)
            campaign.run(workers, lambda: show(progress_text(ledger)))
            running, notes = False, []
            if left := len(campaign.unexamined):
                notes.append(f"the time went into reducing the cases on file for this compiler, and {left} are left")
        except KeyboardInterrupt:
            running, notes = False, ["interrupted; the same command resumes the campaign"]
        except SchedulerLostError:
            running, notes = False, [f"the scheduler at {scheduler} was lost; the same command resumes the campaign"]
        report = summary(ledger, ops, bool(known))
        notes += corpus.notes(ledger.barren) if corpus else []
    report.notes += notes
    return report


def _workers(jobs: int | None, scheduler: str | None) -> Workers:
    if scheduler:
        return Cluster(scheduler, jobs)
    return Processes(jobs) if jobs and jobs > 1 else Workers()
