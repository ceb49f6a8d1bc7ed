from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from tosaref.cli import options
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.files.case_folder import Case
from tosaref.report import Report
from tosaref.workflows.reduce.session import reduce_to_folder
from tosaref.workflows.replay import confined, recorded

_DEFAULT_SECONDS = 300.0


@click.command("reduce")
@click.argument("before", type=options.PATH)
@click.option("--opt", metavar="TOOL", required=True, help="The compiler, such as mlir-opt-22.")
@options.pipeline
@options.timeout
@click.option("-o", "folder", type=options.PATH, required=True, help="A new folder for the case and report.md.")
@options.comparing
@options.reading
def command(
    reader: options.Reader, before: Path, opt: str, pipeline: str | None, timeout: float, folder: Path, trial: Trial
) -> Report:
    """Shrink a failing program or case folder to a small case and a bug report. Interrupting keeps the best so far."""
    compiler, seconds = Compiler(opt, timeout), trial.search.seconds or _DEFAULT_SECONDS
    trial = replace(trial, search=replace(trial.search, seconds=None))
    if not (before / "case.json").is_file():
        source = reader.source(before, compiler)
        return reduce_to_folder(source, *compiler.asked(pipeline, source.source), trial, seconds, folder)
    # Without -i, a folder stands for its own inputs.
    if trial.inputs not in (None, (before,)) or trial.flags:
        raise click.UsageError("a case folder has its own inputs and options; to choose others, give its before.mlir")
    case = Case.read(before)
    if case.pipeline is None and pipeline is None:
        raise click.UsageError(f"{before} records no passes; give them with --pipeline")
    case = replace(case, release=reader.release or case.release, entry=reader.entry or case.entry)
    source, own = recorded(before, case, reader.settings, trial.search.seed)
    trial = replace(own.searching(runs=trial.search.runs), runner=trial.runner)
    with confined(compiler, case, before) as inside:
        inside, passes = inside.asked(pipeline) if pipeline else (inside, inside.passes(case.pipeline))
        return reduce_to_folder(source, inside, passes, trial, seconds, folder)


for _option in command.params:
    if isinstance(_option, click.Option) and _option.name == "time":
        _option.help = f"Stop after this long, with the best case so far. [{_DEFAULT_SECONDS:g}]"
