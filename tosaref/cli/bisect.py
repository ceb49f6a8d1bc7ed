from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.progress import status_line
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.compilers.drivers import is_driver, log_of
from tosaref.files import Program
from tosaref.files.sources import read_source
from tosaref.ir import Error, Finding, Source
from tosaref.report import WRONG, Report
from tosaref.workflows.bisect import Watch, bisect
from tosaref.workflows.bisect.dump_files import read_dumps
from tosaref.workflows.bisect.log_bisection import bisect_log
from tosaref.workflows.bisect.printouts import Dump, dumps
from tosaref.workflows.bisect.summary import UNKNOWN, compared, described


@click.command("bisect")
@click.argument("before", type=options.PATH, required=False)
@click.option("--opt", "tools", metavar="TOOL", multiple=True, help="The compiler. Several give a table.")
@options.pipeline
@options.timeout
@click.option(
    "--log",
    type=options.PATH,
    multiple=True,
    help="Read IR dumps: a log, a folder, or phase files.",
)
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
    log: tuple[Path, ...],
    trial: Trial,
) -> Report:
    """Name the first pass, rewrite pattern and operation that go wrong."""
    if (tools or pipeline is not None) if log else not (before and tools):
        raise click.UsageError("give either BEFORE and --opt with an optional --pipeline, or --log")
    compilers = [Compiler(tool, timeout) for tool in tools]
    if pipeline is not None and (driver := next(filter(is_driver, compilers), None)):
        raise click.UsageError(f"{driver.name} takes no --pipeline; give its flags in --opt")
    converter = next((compiler.command for compiler in compilers if not is_driver(compiler)), None)
    source = read_source(before, converter) if before else None
    with status_line() as show:
        watch = Watch(show=show)
        if log:
            return _from_log(reader, source, read_dumps(log, bool(source)), trial, watch)
        assert source
        reports = [(each.tool, _with(each, reader, source, pipeline, trial, watch)) for each in compilers]
    return compared(reports) if len(reports) > 1 else reports[0][1]


def _with(
    compiler: Compiler, reader: options.Reader, text: Source, pipeline: str | None, trial: Trial, watch: Watch
) -> Report:
    try:
        if is_driver(compiler):
            watch.step("compiling")
            return _from_log(reader, text, dumps(log_of(compiler, text)), trial, watch)
        source = Program(text, reader.settings, reader.entry, reader.release)
        found = bisect(source, *compiler.asked(pipeline, source.source), trial, watch=watch)
    except Error as error:
        return replace(Report.of([Finding.of(error)]), details=dict(UNKNOWN))
    return _repeatable(described(found, trial.criteria), trial, found.verdict.comparison.runs)


def _from_log(
    reader: options.Reader, source: Source | None, printed: tuple[list[Dump], str], trial: Trial, watch: Watch
) -> Report:
    found = bisect_log(source, printed, reader, trial, watch)
    return _repeatable(described(found, trial.criteria), trial, found.verdict.comparison.runs)


def _repeatable(report: Report, trial: Trial, runs: int) -> Report:
    return replace(report, again=options.repeating(trial, runs)) if report.status == WRONG else report
