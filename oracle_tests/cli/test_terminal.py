"""Colour and progress, on a pseudo-terminal and off it."""

import json
import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from command import FIXTURES

CASE = FIXTURES / "table-i8-offset"
DIFF = "diff", CASE / "before.mlir", CASE / "after.mlir"
RED, ESCAPE = "\x1b[31m", "\x1b"


def on_terminal(arguments, streams=("stdout", "stderr"), **variables):
    """What reached the terminal that these streams are on, and what the others wrote to a pipe."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    ends = {name: theirs if name in streams else subprocess.PIPE for name in ("stdout", "stderr")}
    command = [sys.executable, "-m", "tosaref", *arguments]
    with subprocess.Popen(command, env={**environment, "TERM": "xterm", **variables}, text=True, **ends) as process:
        os.close(theirs)
        shown = b""
        # Linux reports the end of a terminal's output as an error.
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        piped = "".join(filter(None, process.communicate()))
    os.close(ours)
    return shown.decode().replace("\r\n", "\n"), piped


@pytest.fixture(scope="module")
def plain():
    return on_terminal(DIFF, ())[1]


def test_pipes_get_neither_colour_nor_progress(plain):
    assert plain.startswith("undefined-behavior:") and ESCAPE not in plain and "comparing" not in plain


@pytest.mark.parametrize("variables", [{}, {"NO_COLOR": ""}])
def test_a_terminal_gets_the_same_report_in_colour(plain, variables):
    shown, piped = on_terminal(DIFF, ["stdout"], **variables)
    assert shown.startswith(RED) and re.sub(r"\x1b\[\d+m", "", shown) == plain and not piped


@pytest.mark.parametrize("variables", [{"NO_COLOR": "1"}, {"NO_COLOR": "0"}, {"TERM": "dumb"}])
def test_colour_can_be_declined(plain, variables):
    shown, _ = on_terminal(DIFF, **variables)
    assert shown.endswith(plain) and ESCAPE not in shown


def test_json_is_never_coloured():
    assert json.loads(on_terminal([*DIFF, "--json"], ["stdout"])[0])["verdict"] == "undefined-behavior"


@pytest.mark.parametrize(
    ("arguments", "words"), [(DIFF, "comparing before.mlir"), (("replay", CASE), "case 1 of 1: table-i8-offset")]
)
def test_progress_goes_to_a_terminal_on_standard_error_and_is_erased(arguments, words):
    shown, piped = on_terminal(arguments, ["stderr"])
    assert words in shown and re.search(r"\r +\r$", shown)
    assert words not in piped and ESCAPE not in piped
