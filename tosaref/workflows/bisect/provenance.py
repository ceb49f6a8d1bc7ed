"""The source operators that a piece of compiled IR came from, by the locations that were printed with it."""

from __future__ import annotations

import re

from tosaref.files import Program
from tosaref.ir import Operation
from tosaref.workflows.bisect.blocks import aliases_of

_LEAF = re.compile(r'"(?:[^"\\]|\\.)*"(?::(\d+):(\d+))?')
_LOCATION = re.compile(r" loc\(.*")


def has_locations(text: str) -> bool:
    return bool(_LOCATION.search(text))


def source_operators(source: Program, compiled: str) -> list[Operation]:
    """A compiler keeps an operator's own location, and gives its place in the file to one that has none."""
    text = source.source.text
    leaves = list(_LEAF.finditer("\n".join(_LOCATION.findall(compiled))))
    named, lines = {leaf[0] for leaf in leaves}, {int(leaf[1]) for leaf in leaves if leaf[1]}
    found = []
    for op in (op for part in source.parts for op in part.walk() if op.operands and op.results and op.location):
        assert op.location
        end = text.find("\n", op.location.offset)
        own = "\n".join(_LOCATION.findall(text[op.location.offset : end if end >= 0 else None]))
        # The first leaf is the innermost: the others are callers, which many operators share.
        leaf = _LEAF.search(own) or _LEAF.search("".join(reversed(aliases_of(own, text).splitlines())) if own else "")
        if leaf[0] in named if leaf else not own and op.location.line in lines:
            found.append(op)
    return found
