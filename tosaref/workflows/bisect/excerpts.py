"""Cuts the IR before and after a pass down to what changed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from tosaref.ir import Location

_MOST_LINES, _WIDTH, _CONTEXT, _LONGEST_ALIAS = 30, 200, 1, 400
_DEFINITION = re.compile(r"^([#!][\w$.-]+) = (.*)", re.MULTILINE)
_ALIAS = re.compile(r"[#!][\w$.-]+")
_LOC = re.compile(r' loc\((?:"[^"]*"|[^()"]|\((?:"[^"]*"|[^()"])*\))*\)')
_NAME = re.compile(r"[%^][\w$.-]+")
_CONSTANT = re.compile(r"\b(dense|sparse)<([^<>]{24})[^<>]{40,}>")
_RESOURCES = re.compile(r"^\{-#.*?^#-\}", re.MULTILINE | re.DOTALL)
_WRAPPER = re.compile(r"(builtin\.)?module\s*\{")


class Line(NamedTuple):
    number: int
    text: str


def significant(text: str) -> list[Line]:
    """The lines of operations, without `loc(...)` and with aliases spelled out, since a pass renumbers those."""
    text = _RESOURCES.sub(lambda found: "\n" * found[0].count("\n"), text)
    aliases: dict[str, str] = {}

    def spelled(line: str) -> str:
        return _ALIAS.sub(lambda found: aliases.get(found[0], found[0]), line)

    for name, value in _DEFINITION.findall(text):
        if not value.startswith("loc(") and len(value := spelled(value.rstrip())) <= _LONGEST_ALIAS:
            aliases[name] = value.removeprefix("type ")
    lines = [
        Line(number, spelled(_LOC.sub("", line.rstrip())))
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not _DEFINITION.match(line) and not line.lstrip().startswith("//")
    ]
    return lines[1:-1] if lines and _WRAPPER.fullmatch(lines[0].text) else lines


def changed(before_text: str, after_text: str, focus: Location | None = None, origin: Location | None = None) -> str:
    """Both sides, numbered, with changes marked. `focus` is the faulty operation after the pass, `origin` before it."""
    old, new = significant(before_text), significant(after_text)
    nameless = [[_NAME.sub("%", line.text.strip()) for line in side] for side in (old, new)]
    matcher = SequenceMatcher(None, nameless[0], nameless[1])
    blocks = matcher.get_matching_blocks()
    pairs = [(block.a + n, block.b + n) for block in blocks for n in range(block.size)]
    pairs = list(_wired_alike(old, new, pairs))
    removed = set(range(len(old))) - {a for a, _ in pairs}
    added = set(range(len(new))) - {b for _, b in pairs}
    if not removed and not added:
        return ""
    centre, start = _index(new, focus), _index(old, origin)
    if start is None and centre is not None:
        start = _facing(centre, matcher)
    sides = [("before", _side(old, removed, start, "-")), ("after", _side(new, added, centre, "+"))]
    return "\n\n".join(f"{title} the pass:\n{shown}" for title, shown in sides if shown)


def _wired_alike(old: Sequence[Line], new: Sequence[Line], pairs: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Lines that read alike still differ if an operand is now another of the values that both sides have."""
    facing = dict(pairs)
    kept = set(facing.values())
    uses, others = _definitions(old), _definitions(new)
    for a, b in pairs:
        if all(
            (facing[line], place) == other if line in facing else other[0] not in kept
            for (line, place), other in zip(uses[a], others[b])
        ):
            yield a, b


def _definitions(lines: Sequence[Line]) -> list[list[tuple[int, int]]]:
    """For each value on each line, the line and place that define it."""
    defined: dict[str, tuple[int, int]] = {}
    found = []
    for index, line in enumerate(lines):
        names = [name for name in _NAME.finditer(line.text) if name[0][0] == "%"]
        results = line.text.find(" = ") if line.text.lstrip().startswith("%") else 0
        for place, name in enumerate(names):
            if name.start() < results or line.text.startswith((":", " = "), name.end()) or name[0] not in defined:
                defined[name[0]] = (index, place)
        found.append([defined[name[0]] for name in names])
    return found


def _index(lines: Sequence[Line], place: Location | None) -> int | None:
    number = place.line if place else None
    return next((index for index, line in enumerate(lines) if line.number == number), None)


def _facing(index: int, matcher: SequenceMatcher[str]) -> int:
    _, start, end, first, last = next(step for step in matcher.get_opcodes() if step[3] <= index < step[4])
    return start + (end - start) * (index - first) // (last - first)


def _side(lines: Sequence[Line], marked: set[int], centre: int | None, sign: str) -> str:
    near = {n + step for n in (*marked, centre) if n is not None for step in range(-_CONTEXT, _CONTEXT + 1)}
    wanted = sorted(n for n in near if 0 <= n < len(lines))
    # An operation's region follows its first line.
    middle = 0 if centre is None else centre + _MOST_LINES // 3
    shown = sorted(sorted(wanted, key=lambda n: abs(n - middle))[:_MOST_LINES])
    indent = min((len(lines[n].text) - len(lines[n].text.lstrip()) for n in shown), default=0)
    rows = []
    for position, n in enumerate(shown):
        if position and shown[position - 1] != n - 1:
            rows.append("          ...")
        text = _CONSTANT.sub(r"\1<\2...>", lines[n].text[indent:])
        text = text if len(text) <= _WIDTH else f"{text[: _WIDTH - 80]} ... {text[-75:]}"
        rows.append(f"  {sign if n in marked else ' '} {lines[n].number:>5} {text}")
    if hidden := len(marked.difference(shown)):
        rows.append(f"          ... and {hidden:,} more changed line{'s' * (hidden > 1)}")
    return "\n".join(rows)
