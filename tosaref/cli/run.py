from __future__ import annotations

from pathlib import Path

import click

from tosaref.cli import options
from tosaref.generate.preconditions import Preconditions
from tosaref.report import Report
from tosaref.workflows.run import run


@click.command("run")
@click.argument("program", type=options.PATH)
@options.inputs
@click.option("-o", "folder", type=options.PATH, help="Write output_N.npy into this folder.")
@click.option("--trace", type=options.PATH, metavar="DIR", help="Write every intermediate tensor into this folder.")
@click.option("--value", metavar="%NAME", help="Give this tensor as the only output, and stop there.")
@options.seed
@options.stating
@options.reading
def command(
    reader: options.Reader,
    program: Path,
    inputs: tuple[Path, ...],
    folder: Path | None,
    trace: Path | None,
    value: str | None,
    seed: int,
    stated: Preconditions,
) -> Report:
    """Evaluate TOSA, lowered or mixed IR. Without -i, inputs are generated."""
    return run(reader.source(program), inputs, seed, folder, trace, value, stated)
