"""The flags of an `mlir-opt`, as a `RUN:` line or a bug report gives them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tosaref.compilers.pipelines import Pass, parse_pipeline
from tosaref.ir import UsageError

_OURS = re.compile(
    "o|split-input-file|output-split-marker|verify-diagnostics|run-reproducer|emit-bytecode(-version)?|"
    "elide-resource-data-from-bytecode|mlir-pretty-debuginfo|mlir-elide-.*|mlir-print-skip-regions"
)
"""These say how files are read and written, which tosaref decides. They change nothing that a pass does."""
_VALUED = ("o", "pass-pipeline", "p")
_REPRODUCER = re.compile(r'mlir_reproducer\s*:\s*\{[^{}]*?\bpipeline\s*:\s*"((?:[^"\\]|\\.)*)"')
_OLD_REPRODUCER = re.compile(r"// configuration: (-.*)")


@dataclass
class Flags:
    """`passes` is None if the words name none. `settings` are the other words, in their order."""

    passes: list[Pass] | None = None
    settings: list[str] = field(default_factory=list)


def words_of(text: str) -> list[str]:
    try:
        return shlex.split(text.replace("\\\n", " "))
    except ValueError as error:
        raise UsageError(f"cannot read the command {text}: {error}") from None


def flag_name(word: str) -> str:
    """LLVM's tools take one dash or two."""
    return word.lstrip("-").partition("=")[0] if word.startswith("-") else ""


def is_ours(name: str) -> bool:
    return bool(_OURS.fullmatch(name))


def sorted_out(words: Sequence[str], is_pass: Callable[[str], bool]) -> Flags:
    flags, rest = Flags(), iter(words)
    for word in rest:
        name, (_, equals, value) = flag_name(word), word.partition("=")
        if name in _VALUED and not equals:
            value = next(rest, "")
        if is_ours(name):
            continue
        if name in _VALUED:
            flags.passes = joined(flags.passes, parse_pipeline(value))
        elif name and is_pass(name):
            flags.passes = joined(flags.passes, [Pass(name, f"{{{value}}}" if value else "", is_flag=True)])
        else:
            flags.settings.append(word)
    return flags


def joined(first: list[Pass] | None, second: list[Pass] | None) -> list[Pass] | None:
    if first is None or second is None:
        return second if first is None else first
    if len({step.is_flag for step in (*first, *second)}) > 1:
        raise UsageError("passes are given both as flags and as a pipeline, which no mlir-opt takes; use one form")
    return first + second


def reproducer_pipeline(text: str) -> str | None:
    """The pipeline that a crash reproducer holds: in a resource, or before release 15 in its first line."""
    if old := _OLD_REPRODUCER.match(text):
        return old[1]
    found = _REPRODUCER.search(text, max(text.rfind("{-#"), 0))
    if not found:
        return None
    escaped = re.compile(rb"\\([0-9A-Fa-f]{2})|\\(.)")
    return escaped.sub(lambda e: e[2] or bytes.fromhex(e[1].decode()), found[1].encode()).decode(errors="replace")
