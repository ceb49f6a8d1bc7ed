from __future__ import annotations

from pathlib import Path

import click

from tosaref.cli import options
from tosaref.judge import Criteria, Report
from tosaref.oracle.checking import check


@click.command("check")
@click.argument("program", type=options.PATH)
@click.option(
    "--actual", type=options.PATH, multiple=True, required=True, help="A .npy file for each output, in order."
)
@options.inputs
@options.seed
@options.tolerance
@options.reading
def command(
    reader: options.Reader,
    program: Path,
    actual: tuple[Path, ...],
    inputs: tuple[Path, ...],
    seed: int,
    rtol: float | None,
    atol: float | None,
) -> Report:
    """Are these outputs, say from a device, a correct result by the specification's accuracy rules?"""
    return check(reader.source(program), inputs, actual, seed, Criteria(rtol=rtol, atol=atol))
