"""A program's text, from a file of any format that holds one, or from standard input."""

from __future__ import annotations

import sys
from pathlib import Path

from tosaref.ir import Source, UsageError
from tosaref.program.converters import bytecode_text, deserialized, is_bytecode, is_flatbuffer
from tosaref.program.descriptions import is_arm_test, read_description

STDIN = Path("-")


def read_source(path: Path) -> Source:
    """A format is known by its content. Places in a converted file are those of the converter's text."""
    if path != STDIN and is_arm_test(path):
        path = read_description(path).graph
    name = "<stdin>" if path == STDIN else str(path)
    try:
        data = _standard_input() if path == STDIN else path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    converted = f"<{name.strip('<>')} as text>"
    if is_bytecode(data):
        return Source(converted, bytecode_text(data, name))
    if is_flatbuffer(data) or (path.suffix == ".json" and data.lstrip().startswith(b"{")):
        return Source(converted, deserialized(data, name))
    try:
        return Source(name, data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{name} is not UTF-8 text (see byte {error.start}), MLIR bytecode or a TOSA flatbuffer; "
            "save text with that encoding"
        ) from None


def _standard_input() -> bytes:
    """A caller in this process may have put a `StringIO` there."""
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    data: str | bytes = getattr(sys.stdin, "buffer", sys.stdin).read()
    return data.encode(errors="surrogateescape") if isinstance(data, str) else data
