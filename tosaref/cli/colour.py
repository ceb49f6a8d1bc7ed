"""Colour in a report, on a terminal only."""

from __future__ import annotations

import os
import re
from typing import TextIO

import click

from tosaref.report import STATUS, WRONG

_BY_STATUS = {0: "green", WRONG: "red"}
_COLOURS = {verdict: _BY_STATUS.get(status, "yellow") for verdict, status in STATUS.items()}
_COLOURS |= {"pattern": "magenta", "note": "cyan", "again": "cyan"}
_LABEL = re.compile(rf"^(?:{'|'.join(_COLOURS)})(?=:|$|, )", re.MULTILINE)


def coloured(text: str, stream: TextIO) -> str:
    """The text with its labels in colour, if the stream shows it and the user has not declined it (no-color.org)."""
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return _LABEL.sub(lambda label: click.style(label[0], _COLOURS[label[0]], bold=label[0] in STATUS), text)
