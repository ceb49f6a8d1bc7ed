"""The `RUN:` lines of a test, with their continuations and substitutions, as lit reads them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TEST, FOLDER, TEMPORARY = "\x01test", "\x01folder", "temporary"
"""What `%s`, `%S` and `%T` become. No real path is put in, so none can be misread as syntax."""

_DIRECTIVE = re.compile(r"(RUN:|REDEFINE:|DEFINE:|XFAIL:|REQUIRES:|UNSUPPORTED:|END\.(?=\s*$))(.*)")
_COMMANDS = ("RUN:", "DEFINE:", "REDEFINE:")
_LINE = re.compile(r"%\(line *([+-] *\d+)?\)")
_CONDITIONAL = re.compile(r"%if\s+([^%]*?)\s*%\{((?:(?!%if\b).)*?)%\}(?:\s*%else\s*%\{((?:(?!%if\b).)*?)%\})?")
_PATHS = {"s": TEST, "S": FOLDER, "p": FOLDER, "t": f"{TEMPORARY}/t", "T": TEMPORARY}
_PATH = re.compile(r"%/?([sSptT])|%\{/?([sSptT]):real\}")
_PERCENT = "\x02"
_LONGEST = 2**16
_NEVER = {"XFAIL:": ("*", "true"), "UNSUPPORTED:": ("*", "true"), "REQUIRES:": ("false",)}


@dataclass(frozen=True)
class Line:
    """`obstacle` says why it cannot be used."""

    number: int
    command: str
    obstacle: str = ""


@dataclass(frozen=True)
class Script:
    """A `conditional` test is not meant to pass with every build, and only lit's configuration knows with which."""

    lines: list[Line]
    conditional: bool


def script_of(text: str, path: Path) -> Script:
    lines: list[Line] = []
    defined: dict[str, str] = {}
    conditional, obstacle = False, ""
    for number, keyword, value in _directives(text):
        if keyword == "RUN:":
            lines.append(_substituted(number, value, defined, path))
        elif keyword in _COMMANDS:
            name, _, meaning = (piece.strip() for piece in value.partition("="))
            # A new substitution comes before the older ones, so it can use them.
            defined = defined | {name: meaning} if name in defined else {name: meaning} | defined
        else:
            conditional = True
            if any(item.strip() in _NEVER[keyword] for item in value.split(",")):
                obstacle = f"the test is marked {keyword} {value}"
    return Script([Line(line.number, line.command, obstacle or line.obstacle) for line in lines], conditional)


def _directives(text: str) -> Iterator[tuple[int, str, str]]:
    unfinished: tuple[int, str, str] | None = None
    for number, line in enumerate(text.split("\n"), 1):
        if not (found := _DIRECTIVE.search(line)):
            continue
        if found[1] == "END.":
            break
        keyword, value = found[1], _with_line_numbers(found[2].strip(), number)
        if unfinished and unfinished[1] == keyword:
            number, value, unfinished = unfinished[0], f"{unfinished[2][:-1].rstrip()} {value}", None
        if keyword in _COMMANDS and value.endswith("\\"):
            yield from filter(None, [unfinished])
            unfinished = number, keyword, value
        else:
            yield number, keyword, value
    yield from filter(None, [unfinished])


def _with_line_numbers(text: str, number: int) -> str:
    return _LINE.sub(lambda found: str(number + int((found[1] or "0").replace(" ", ""))), text)


def _substituted(number: int, command: str, defined: dict[str, str], path: Path) -> Line:
    if command.endswith("\\"):
        return Line(number, command, "the line ends in a backslash, and no RUN: line follows")
    for _ in range(len(defined) + 1):
        command = command.replace("%%", _PERCENT)
        for name, meaning in defined.items():
            if len(command) + command.count(name) * len(meaning) > _LONGEST:
                return Line(number, "", f"the substitution {name} never ends")
            command = command.replace(name, meaning)
    while _CONDITIONAL.search(command):
        command = _CONDITIONAL.sub(_branch, command)
    command = _PATH.sub(lambda found: _PATHS[found[1] or found[2]], command.replace("%basename_t", path.name))
    return Line(number, command.replace(_PERCENT, "%"))


def _branch(found: re.Match[str]) -> str:
    """No feature is taken to be available."""
    return (found[2] if re.fullmatch(r"true|! *(?!true$)[\w=.+-]+", found[1]) else found[3]) or ""
