from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.progress import status_line
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.files import Program
from tosaref.files.sources import read_log
from tosaref.ir import Error, Finding, Source
from tosaref.report import WRONG, Report
from tosaref.workflows.bisect import Watch, bisect, logs
from tosaref.workflows.bisect.log_bisection import bisect_log
from tosaref.workflows.bisect.summary import UNKNOWN, compared, described


@click.command("bisect")
@click.argument("before", type=options.PATH, required=False)
@click.option("--opt", "tools", metavar="TOOL", multiple=True, help="The compiler. Several give a table.")
@options.pipeline
@options.timeout
@click.option("--log", type=options.PATH, help="Read a --mlir-print-ir-after-all dump, and run no compiler.")
@click.option(
    "--git", is_flag=True, expose_value=False, help="Exit for git bisect run: 0 good, 1 bad, 125 skip, 128 stop."
)
@options.comparing
@options.reading
def command(
    reader: options.Reader,
    before: Path | None,
    tools: tuple[str, ...],
    pipeline: str | None,
    timeout: float,
    log: Path | None,
    trial: Trial,
) -> Report:
    """Name the first pass, rewrite pattern and operation that go wrong."""
    if (tools or pipeline is not None) if log else not (before and tools):
        raise click.UsageError("give either BEFORE and --opt with an optional --pipeline, or --log")
    compilers = [Compiler(tool, timeout) for tool in tools]
    source = reader.source(before, next(iter(compilers), None)) if before else None
    with status_line() as show:
        watch = Watch(show=show)
        if log:
            report = _from_log(reader, source, log, trial, watch)
        else:
            assert source
            reports = [(compiler.tool, _with(compiler, source, pipeline, trial, watch)) for compiler in compilers]
            report = compared(reports) if len(reports) > 1 else reports[0][1]
    return report


def _with(compiler: Compiler, source: Program, pipeline: str | None, trial: Trial, watch: Watch) -> Report:
    try:
        found = bisect(source, *compiler.asked(pipeline, source.source), trial, watch=watch)
    except Error as error:
        return replace(Report.of([Finding.of(error)]), details=dict(UNKNOWN))
    return _repeatable(described(found, trial.criteria), trial, found.verdict.comparison.runs)


def _from_log(reader: options.Reader, source: Program | None, log: Path, trial: Trial, watch: Watch) -> Report:
    dumped = logs.read(read_log(log), source.source.text if source else None)
    earliest = Source(f"<start of {log}>", dumped.initial)
    found = bisect_log(source or Program(earliest, reader.settings, reader.entry, reader.release), dumped, trial, watch)
    return _repeatable(described(found, trial.criteria), trial, found.verdict.comparison.runs)


def _repeatable(report: Report, trial: Trial, runs: int) -> Report:
    return replace(report, again=options.repeating(trial, runs)) if report.status == WRONG else report
