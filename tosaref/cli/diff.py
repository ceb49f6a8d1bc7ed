from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.plot import plotted
from tosaref.cli.progress import ticker
from tosaref.compare.comparison import Trial, compare, compile_and_compare
from tosaref.compare.compilation import read_compilation
from tosaref.compilers import Compiler
from tosaref.compilers.pipelines import Pass
from tosaref.files.folders import expect_writable
from tosaref.report import WRONG, Report
from tosaref.workflows.failures import keep


@click.command("diff")
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH, required=False)
@click.option("--opt", metavar="TOOL", help="Make AFTER with this compiler, such as mlir-opt-22.")
@options.pipeline
@options.timeout
@click.option("-o", "folder", type=options.PATH, help="Save a failure, with its inputs, as a case folder.")
@plotted
@options.comparing
@options.reading
def command(
    reader: options.Reader,
    before: Path,
    after: Path | None,
    opt: str | None,
    pipeline: str | None,
    timeout: float,
    folder: Path | None,
    trial: Trial,
) -> Report:
    """Is AFTER a correct compilation of BEFORE? Without -i, search for inputs that fail."""
    if (after is None) == (opt is None) or (pipeline is not None and opt is None):
        raise click.UsageError("give either AFTER, or --opt with an optional --pipeline")
    if folder:
        expect_writable(folder, fresh=True)
    compiler = Compiler(opt, timeout) if opt is not None else None
    passes: list[Pass] = []
    with ticker() as show:
        show(f"comparing {before.name}")
        watched = replace(trial, search=replace(trial.search, progress=show))
        source = reader.source(before, compiler)
        if compiler:
            compiler, passes = compiler.asked(pipeline, source.source)
            comparison = compile_and_compare(source, compiler, passes, watched)
        else:
            assert after
            comparison = compare(source, read_compilation(source, after), watched)
    comparison.report.survey = partial(comparison.survey, trial.search)
    if comparison.report.status == WRONG:
        comparison.report.again = options.repeating(trial, comparison.runs)
        keep(comparison, folder, compiler.spelled(passes) if compiler else None, trial)
    return comparison.pinpointed()
