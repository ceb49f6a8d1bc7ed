"""`--plot`."""

from __future__ import annotations

import tempfile
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from tosaref.cli import options
from tosaref.ir import Error, Finding, InconclusiveError, UsageError
from tosaref.report import WRONG, Report
from tosaref.report.surveys import Survey

_SUFFIXES = (".png", ".svg", ".pdf")
_MARK = "Plotted by tosaref"
"""The `Creator` in a plot's metadata, which all three formats store as plain bytes."""


def plotted(command: options.Command) -> options.Command:
    """Adds the option to a command. A plot that cannot be made does not cost the user the report."""

    @wraps(command)
    def with_plot(plot: Path | None, **given: Any) -> Any:
        if plot is None:
            return command(**given)
        _expect_drawable(plot)
        report: Report = command(**given)
        report.details["plot"] = None
        try:
            _draw(report, plot)
            report.details["plot"] = str(plot)
            report.notes.append(f"the plot is in {plot}")
        except OSError as error:
            report.findings.append(Finding("usage", f"cannot write {plot}: {error.strerror or error}"))
            report.verdict = report.verdict if report.status == WRONG else "usage"
        except Error as error:
            report.notes.append(f"{plot} was not written: {error.message}")
        except Exception as error:
            report.notes.append(f"{plot} was not written, since tosaref failed, which is a bug to report: {error!r}")
        return report

    text = "Draw where the errors lie, and each layer's error."
    return click.option("--plot", type=options.PATH, metavar="FILE.png", help=text)(with_plot)


def _expect_drawable(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"cannot plot to {path}: its name must end in one of {', '.join(_SUFFIXES)}")
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    if not path.absolute().parent.is_dir():
        raise UsageError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists() and not _is_plot(path):
        raise UsageError(f"will not overwrite {path}: it is not marked as tosaref's plot; move it, or choose another")
    if not find_spec("matplotlib"):
        raise UsageError("--plot needs matplotlib: install tosaref's `plot` extra, or run `pip install matplotlib`")


def _is_plot(path: Path) -> bool:
    """An empty file, as `mktemp` makes, has nothing to lose."""
    try:
        return path.is_file() and (not path.stat().st_size or _MARK.encode() in path.read_bytes())
    except OSError:
        return False


def _draw(report: Report, path: Path) -> None:
    from tosaref.report.figures import figure_of

    survey = report.survey() if report.survey else Survey([f.deviation for f in report.findings if f.deviation])
    if not any(tensor.wrong.size for tensor in survey.tensors):
        raise InconclusiveError("no values were compared")
    # A failure's message may count the elements for a shrunk input, which is not the one that is drawn.
    headline = report.verdict if report.status == WRONG else str(report).partition("\n")[0]
    with tempfile.TemporaryDirectory(prefix=".tosaref-", dir=path.parent) as scratch:
        figure_of(survey, headline).savefig(Path(scratch, path.name), dpi=110, metadata={"Creator": _MARK})
        Path(scratch, path.name).replace(path)
