"""Calls the command line in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from tosaref.cli import main

FIXTURES = Path(__file__).parent.parent / "fixtures"


def said(*arguments):
    """The exit status, and all that was printed."""
    out = io.StringIO()
    with redirect_stdout(out), redirect_stderr(out):
        status = main(list(map(str, arguments)))
    return status, out.getvalue()


def reported(*arguments):
    """The exit status, and the JSON report."""
    status, text = said(*arguments, "--json")
    return status, json.loads(text)


def inputs_of(folder):
    return [word for path in sorted(folder.glob("input_*.npy")) for word in ("-i", path)]


def written(folder, **texts):
    """The path of a new `NAME.mlir` for each text."""
    paths = [folder / f"{name}.mlir" for name in texts]
    for path, text in zip(paths, texts.values()):
        path.write_text(text)
    return paths
