"""Places in a text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

EXCERPT_WIDTH = 160


@dataclass(frozen=True, eq=False, slots=True)
class Source:
    name: str
    text: str = field(repr=False)

    @property
    def file(self) -> str:
        """The file that it came from. The text of a binary file is called `<FILE as text>`."""
        converted = self.name.startswith("<") and self.name.endswith(" as text>")
        return self.name[1:].removesuffix(" as text>") if converted else self.name


class Location(NamedTuple):
    """An offset into a source. Lines are counted only when one is asked for."""

    source: Source
    offset: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.offset) + 1

    @property
    def column(self) -> int:
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    def excerpt(self) -> str:
        """The line, cut to a readable width around this place, over a caret."""
        text, line_start = self.source.text, self.offset - self.column + 1
        start = max(line_start, self.offset - EXCERPT_WIDTH // 2)
        shown = text[start : start + EXCERPT_WIDTH + 1].partition("\n")[0].rstrip("\r")
        shown = "".join(character if character.isprintable() else " " for character in shown)
        lead = "..." if start > line_start else ""
        tail = "..." if len(shown) > EXCERPT_WIDTH else ""
        return f"  {lead}{shown[:EXCERPT_WIDTH]}{tail}\n  {' ' * (len(lead) + self.offset - start)}^"

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"
