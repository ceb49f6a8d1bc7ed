"""What a terminal, a CI service or a test runner puts around the lines that a tool printed."""

from __future__ import annotations

import re
from collections.abc import Sequence

_TERMINAL = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)|(?<!\r)\r++(?=\n)")
_PIECE = re.compile(r" *\d+|.")
_WORD_END = re.compile(r"(?<=\S)\s")
_LONGEST_PREFIX = 200
_SAMPLE = 5


def plain(log: str) -> str:
    """Without colour codes and carriage returns."""
    return _TERMINAL.sub("", log)


def unprefixed(lead: str, lines: Sequence[str]) -> list[str]:
    """The lines after a dump's header, without what they share of `lead`, the text before that header.

    Numbers may differ, as in a time stamp. The header alone may follow more, such as the name of an exception.
    """
    lead = lead[:_LONGEST_PREFIX]
    sample = [line for line in lines[: 4 * _SAMPLE] if line.strip()][:_SAMPLE]
    for end in [len(lead), *reversed([space.end() for space in _WORD_END.finditer(lead)])]:
        prefix = _pattern(lead[:end])
        if lead.strip() and 2 * sum(bool(prefix.match(line)) for line in sample) > len(sample):
            return [prefix.sub("", line, count=1) for line in lines]
    return list(lines)


def _pattern(prefix: str) -> re.Pattern[str]:
    words = prefix.rstrip()
    pieces = (r" *\d+" if piece[-1].isdigit() else re.escape(piece) for piece in _PIECE.findall(words))
    return re.compile(rf"^{''.join(pieces)}(?:\s*$|{re.escape(prefix[len(words) :])})")
