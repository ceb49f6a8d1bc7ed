from __future__ import annotations

from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.progress import status_line
from tosaref.compilers import Compiler
from tosaref.compilers.runner import Runner
from tosaref.report import Report
from tosaref.workflows.replay import Replay, replay


@click.command("replay")
@click.argument("folders", metavar="DIR...", type=options.PATH, nargs=-1, required=True)
@click.option("--opt", metavar="TOOL", help="Compile each before.mlir anew with this compiler.")
@options.runner
@options.timeout
@options.seed
@options.reading
def command(
    reader: options.Reader, folders: tuple[Path, ...], opt: str | None, runner: str | None, timeout: float, seed: int
) -> Report:
    """Judge every case folder under DIR, and compare each verdict with the record."""
    compiler = Compiler(opt, timeout) if opt else None
    chosen = Replay(reader.settings, compiler, reader.release, reader.entry, seed, Runner(runner) if runner else None)
    with status_line() as show:
        return replay(folders, chosen, show)
