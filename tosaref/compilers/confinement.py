"""Keeps passes that someone else chose from touching the user's files. Some passes write where an option says."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tosaref.ir import UsageError

_LEAVING = re.compile(r"""(?<!\.)\.\.(?!\.)|[="',{\0][\s\\]*/""")
"""A path that goes up, or a value that starts at the root."""
_ESCAPE = re.compile(r"\\([0-9A-Fa-f]{2})")
_COMMENT_OR_PLACE = re.compile(r'^\s*//.*|\bloc\("[^"\\\n]*"', re.MULTILINE)
_RUNS_PASSES = "apply_registered_pass"
_HARMLESS = re.compile(
    "--?(allow-unregistered-dialect|no-implicit-module|mlir-disable-threading|verify-each|verify-roundtrip|"
    "mlir-print-op-on-diagnostic)(=(true|false|0|1))?"
)


def is_harmless(flag: str) -> bool:
    """Whether a flag that is no pass may come from anyone. Others can load code, or write files."""
    return bool(_HARMLESS.fullmatch(flag))


def expect_confined(pipeline: str, whose: str) -> None:
    # The quotes of a flag vanish when it is split into words.
    if _LEAVING.search(pipeline) or _LEAVING.search(re.sub(r"""["'\\]""", "", pipeline)):
        raise UsageError(f"{whose} names a path outside its own folder; if you trust it, use diff --pipeline")


def expect_confined_script(text: str, whose: str) -> None:
    """A transform script can run any pass, with any options."""
    if _RUNS_PASSES in _unescaped(text):
        expect_confined(_unescaped(_COMMENT_OR_PLACE.sub("", text)), f"the transform script in {whose}")


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)


@contextmanager
def scratch_copy(folder: Path) -> Iterator[Path]:
    """A temporary folder with the contents of the files under `folder`, less arrays. None is a link or can be run."""
    with tempfile.TemporaryDirectory(prefix="tosaref-") as name:
        for path in folder.rglob("*"):
            if path.is_file() and path.suffix != ".npy":
                data, copy = path.read_bytes(), name / path.relative_to(folder)
                expect_confined_script(data.decode(errors="replace"), str(path))
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(data)
        yield Path(name)
