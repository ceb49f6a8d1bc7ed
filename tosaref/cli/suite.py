from __future__ import annotations

import os
from dataclasses import replace
from math import inf
from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.progress import progress_bar
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.files.folders import expect_writable
from tosaref.report import Report
from tosaref.runtime import Limits, Settings
from tosaref.runtime.work import SECOND
from tosaref.workflows.suite.judge import Judge
from tosaref.workflows.suite.records import Known, marked, read_known, with_cases, write_junit
from tosaref.workflows.suite.session import judged, tests_under
from tosaref.workflows.suite.summary import report_of

_SCALE = 0.1
"""A suite has thousands of functions, so each gets this share of the search that `diff` makes."""
_LONGEST_RUN = 4 * SECOND
_LIMITS = Limits(tensor_bytes=2**27, loop_steps=1_500_000)


@click.command("suite")
@click.argument("paths", metavar="PATH...", type=options.PATH, nargs=-1, required=True)
@click.option("--opt", metavar="TOOL", required=True, help="Run this for the mlir-opt, or its like, that tests name.")
@click.option("--jobs", type=options.POSITIVE, metavar="N", help="How many processes to use. [one for each core]")
@click.option(
    "--known", type=options.PATH, metavar="FILE", help="An earlier --json report, whose failures do not count."
)
@click.option("--junit", type=options.PATH, metavar="FILE", help="Write the results as JUnit's XML.")
@click.option("-o", "folder", type=options.PATH, help="Save a case folder for each failure under here.")
@click.option("--timeout", type=options.SECONDS, default=60.0, help="Seconds for one call or one function. [60]")
@options.spec
@options.comparing
@options.limiting(_LIMITS)
@options.as_json
def command(
    paths: tuple[Path, ...],
    opt: str,
    jobs: int | None,
    known: Path | None,
    junit: Path | None,
    folder: Path | None,
    timeout: float,
    spec: str | None,
    trial: Trial,
    limits: Limits,
) -> Report:
    """Run the RUN: lines of lit tests, and judge each function that they change."""
    if trial.inputs is not None or trial.search.stated.flags:
        raise click.UsageError("-i, --shape and --range are about one function; use them with diff")
    files, on_record = tests_under(paths), read_known(known) if known else Known()
    if folder:
        expect_writable(folder)
    if junit and (junit.is_dir() or not junit.parent.is_dir() or junit.resolve() in map(Path.resolve, files)):
        raise click.UsageError(f"cannot write {junit}: it is a test or a folder, or its folder does not exist")
    longest = inf if trial.search.runs or trial.search.seconds else _LONGEST_RUN
    trial = trial.searching(scale=_SCALE, longest_run=longest, shrinking_work=_SCALE * trial.search.shrinking_work)
    trial = replace(trial, criteria=replace(trial.criteria, any_signature=True, any_contents=True))
    judge = Judge(Compiler(opt, timeout), trial, Settings(limits=limits, spec=spec))
    with progress_bar("RUN lines") as show:
        entries, unused = judged(files, judge, jobs or os.cpu_count() or 1, show)
    entries, mended = marked(entries, on_record)
    entries = with_cases(entries, folder) if folder else entries
    if junit:
        write_junit(entries, junit)
    return report_of(entries, unused, mended)
