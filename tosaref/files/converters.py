"""The real converters between MLIR text and the binary formats: an `mlir-opt`, and Arm's `tosa-translate`."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tosaref import process
from tosaref.ir import UnsupportedError, UsageError

_SECONDS = 600
_SHOWN_WIDTH = 400
_TOSA_TOOLS = "Arm's tosa-tools: pip install 'tosaref[tosa]'"
_GENERIC = "--mlir-print-op-generic"
_AS_IT_IS = ("--mlir-very-unsafe-disable-verifier-on-parsing", "--verify-each=false")
_PRODUCER = re.compile(rb"MLIR(\d+)\.")
_VERIFIER = re.compile(r"'[\w.]+' op ")


@dataclass(frozen=True)
class _Converted:
    output: bytes | None
    complaint: str


def is_bytecode(data: bytes) -> bool:
    return data.startswith(b"ML\xefR")


def is_flatbuffer(data: bytes) -> bool:
    """The schema's identifier follows the root's offset, whose last byte tells it from text."""
    return data[4:8] == b"TOSA" and data[3] < ord("\t")


def bytecode_text(data: bytes, name: str, first: Sequence[str] | None = None) -> str:
    """Bytecode in generic form. Invalid IR comes through where the tool allows it, so that tosaref can judge it."""
    producer = _PRODUCER.search(data[:64])
    release = int(producer[1]) if producer else None
    advice = (
        f"install mlir-opt{f' of release {release}' if release else ''} (Debian's mlir-N-tools, conda-forge's mlir)"
    )
    tools = [*filter(None, [first]), *([tool] for tool in _optimizers(release))]
    if not tools:
        raise UsageError(f"{name} is MLIR bytecode, and there is no mlir-opt on PATH to read it; {advice}")
    complaints = []
    for tool in tools:
        command = [*dict.fromkeys([*tool, _GENERIC, "--mlir-print-debuginfo", "--allow-unregistered-dialect"])]
        done = _convert(command, data)
        if done.output is None and _VERIFIER.match(done.complaint):
            done = _Converted(_convert([*command, *_AS_IT_IS], data).output, done.complaint)
        if done.output is not None:
            return done.output.decode(errors="replace")
        complaints.append(f"\n  {Path(tool[0]).name}: {done.complaint}")
    raise UsageError(f"no tool on PATH reads the bytecode in {name}; if it is whole, {advice}{''.join(complaints)}")


def serialized(text: str, *flags: str) -> bytes:
    """The TOSA flatbuffer of a module, which is best given in generic form."""
    done = _convert([translator("writing a TOSA flatbuffer"), "--serialize", *flags], text.encode())
    if done.output is None:
        raise UnsupportedError(f"tosa-translate cannot serialize the program: {done.complaint}")
    return done.output


def translator(purpose: str) -> str:
    if not (found := _installed("tosa-translate")):
        raise UsageError(f"{purpose} needs tosa-translate, of {_TOSA_TOOLS}")
    return found


def _installed(tool: str) -> str | None:
    """pip puts a tool beside the interpreter, whose folder need not be on PATH."""
    return shutil.which(tool) or shutil.which(tool, path=Path(sys.executable).parent)


def _optimizers(producer: int | None) -> list[str]:
    """Newest first, but after the release that wrote the file: TOSA's encoding changes with its operations."""
    names = {path.name for folder in os.get_exec_path() for path in Path(folder).glob("mlir-opt-[0-9][0-9]")}
    numbered = sorted(names, key=lambda name: (name == f"mlir-opt-{producer}", name), reverse=True)
    # Bytecode came with release 16.
    numbered = [name for name in numbered if name >= "mlir-opt-16"]
    return [found for name in (*numbered, "mlir-opt", "tosa-opt", "iree-opt") if (found := _installed(name))]


def _convert(command: Sequence[str], data: bytes) -> _Converted:
    """The output goes through a file, since `tosa-translate` prints its warnings on standard output."""
    with tempfile.TemporaryDirectory(prefix="tosaref-") as folder:
        output = Path(folder) / "output"
        done = process.run([*command, "-o", str(output)], data, _SECONDS)
        if done.status == 0 and output.exists():
            return _Converted(output.read_bytes(), "")
    lines = (done.out + b"\n" + done.err).decode(errors="replace").splitlines()
    lines = [line for line in lines if line.strip() and not line.startswith("WARNING")]
    errors = (found[1] for line in lines if (found := re.search("error: (.*)", line, re.IGNORECASE)))
    complaint = next(errors, lines[0] if lines else f"exit status {done.status}")
    return _Converted(None, complaint[:_SHOWN_WIDTH])
