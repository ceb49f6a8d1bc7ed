from __future__ import annotations

from pathlib import Path

import click

from tosaref.cli import options
from tosaref.dialects.tosa.levels import LEVELS
from tosaref.report import Report
from tosaref.workflows.verify import verify


@click.command("verify")
@click.argument("program", type=options.PATH)
@click.option("--level", type=click.Choice(list(LEVELS), case_sensitive=False), help="Check this level's limits too.")
@options.reading
def command(reader: options.Reader, program: Path, level: str | None) -> Report:
    """Check types, shapes and TOSA's ERROR_IF rules without running, and list the profiles and extensions needed."""
    return verify(reader.source(program), level)
