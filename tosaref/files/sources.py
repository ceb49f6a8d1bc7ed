"""A program's text, from a file of any format that holds one, or from standard input."""

from __future__ import annotations

import re
import sys
from codecs import BOM_UTF8
from collections.abc import Sequence
from pathlib import Path

from tosaref.files.built_source import BuiltSource
from tosaref.files.converters import bytecode_text, is_bytecode, is_flatbuffer
from tosaref.files.descriptions import is_arm_test, read_description
from tosaref.ir import Source, UsageError

STDIN = Path("-")
LARGE = 2**24


def _named_bytes(path: Path) -> tuple[str, bytes]:
    name = "<stdin>" if path == STDIN else str(path)
    try:
        return name, _standard_input() if path == STDIN else path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None


def _refuse_utf16(name: str, data: bytes) -> None:
    if b"\0" in data[:4]:
        raise UsageError(f"{name} is not UTF-8 text: it has zero bytes, as UTF-16 has; save it as UTF-8")


def read_log(path: Path) -> str:
    """What a tool printed, among whatever else went to the same file."""
    name, data = _named_bytes(path)
    _refuse_utf16(name, data)
    return data.decode("utf-8-sig", errors="replace")


def read_source(path: Path, tool: Sequence[str] | None = None) -> Source:
    """A format is known by its content. Places in a converted file are those of the converter's text.

    `tool` is the command to try first on bytecode.
    """
    if path != STDIN and is_arm_test(path):
        path = read_description(path).graph
    name, data = _named_bytes(path)
    return source_of(data, name, tool)


def source_of(data: bytes, name: str, tool: Sequence[str] | None = None) -> Source:
    converted = f"<{name.strip('<>')} as text>"
    if is_bytecode(data):
        return Source(converted, bytecode_text(data, name, tool))
    is_json = name.endswith(".json") and data.removeprefix(BOM_UTF8).lstrip().startswith(b"{")
    if is_json or is_flatbuffer(data):
        from tosaref.files.flatbuffer.graph import module_of  # Only these files need the `flatbuffers` package.

        return BuiltSource(converted, module_of(data, name, is_json), data)
    _refuse_utf16(name, data)
    try:
        data = _in_ascii(data) if len(data) > LARGE and not data.isascii() else data
        return Source(name, data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{name} is not UTF-8 text (see byte {error.start}), MLIR bytecode or a TOSA flatbuffer; save text as UTF-8"
        ) from None


def _in_ascii(data: bytes) -> bytes:
    """One wide character makes Python spend up to four bytes on each of a text's.

    They can only stand in strings and comments, where MLIR's escapes do as well.
    """
    view, pieces, done = memoryview(data), list[bytes | memoryview](), 0
    for run in re.finditer(rb"[\x80-\xff]+", data):
        try:
            word = run[0].decode("utf-8" if run.start() else "utf-8-sig")
        except UnicodeDecodeError as error:
            error.start += run.start()
            raise
        pieces += [view[done : run.start()], b"".join(b"\\%02X" % byte for byte in word.encode())]
        done = run.end()
    return b"".join([*pieces, view[done:]])


def _standard_input() -> bytes:
    """A caller in this process may have put a `StringIO` there."""
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    data: str | bytes = getattr(sys.stdin, "buffer", sys.stdin).read()
    return data.encode(errors="surrogateescape") if isinstance(data, str) else data
