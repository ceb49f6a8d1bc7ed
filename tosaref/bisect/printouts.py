"""Picks the IR dumps out of what an MLIR tool printed, and splices functions into modules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_HEADER = re.compile(r"(?:// -----//|\*\*\*) IR Dump (Before|After) (.*?) ?(?://----- //|\*\*\*)[ \t]*$", re.MULTILINE)
_SCOPE = re.compile(r" \('[\w.]+' operation(?:: (@.*))?\)$")
_ARGUMENT = re.compile(r" \(([\w.-]+)\)$|(?<!:): ([\w.-]+)(?:\{.*\})?$")
_ALIASES = r"(?:(?:[#!][\w$.-]+ = .*|// .*|\{-#(?s:.*?)\n#-\})?\n)*"
_LEADING, _OPENS = re.compile(_ALIASES), re.compile(r"\{\s*(//[^\"]*)?$")
_CLOSING = re.compile(r"^\}(?!.*\{$).*\n?", re.MULTILINE)
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_SYMBOL = rf"(?:{_STRING}|[\w$.-]+)"
_FUNCTION = rf'(?:(?:func\.|builtin\.)?func\s+(?:\w+\s+)?@({_SYMBOL})|"(?:func\.|builtin\.)?func"\()'
_STARTS = re.compile(rf"(?P<start>(?<![\w.$@%-]){_FUNCTION})|{_STRING}|//.*")
_BRACKETS = re.compile(rf"{_STRING}|//.*|[(){{}}]|\n(?!\s*(?:[{{(:]|->|attributes\b|//))")
_SYMBOL_NAME = re.compile(rf"sym_name = ({_STRING})")
_USES = re.compile(rf"@({_SYMBOL})|{_STRING}|//.*")
_DEFINES = re.compile(rf"(?:func|global|module)\b[^@\n]*@({_SYMBOL})|sym_name = ({_STRING})")


@dataclass(frozen=True)
class Dump:
    """`name` is the pass. `output` is what the tool printed between the last dump and this one."""

    name: str
    after: bool
    text: str = field(repr=False)
    line: int
    failed: bool = False
    complete: bool = True
    output: str = field(default="", repr=False)

    @property
    def operation(self) -> str:
        return self.text[_skipped(self.text, 0) :]

    @property
    def is_module(self) -> bool:
        return bool(re.match(r'"?(builtin\.)?module\b', self.operation))

    @property
    def function(self) -> str | None:
        """The name of the function, if that is all that was dumped."""
        return next(functions(self.operation))[0] if re.match(_FUNCTION, self.operation) else None


def dumps(log: str) -> tuple[list[Dump], str]:
    """The dumps, and the output that follows the last."""
    log = log.replace("\r\n", "\n")
    headers = list(_HEADER.finditer(log))
    found, done, line = [], 0, 1
    for n, header in enumerate(headers):
        line += log.count("\n", headers[n - 1].start() if n else 0, header.start())
        body = log[header.end() + 1 : headers[n + 1].start() if n + 1 < len(headers) else len(log)]
        length = _length(body)
        title, failed = re.subn(r" Failed\b", "", _SCOPE.sub("", header[2]))
        argument = _ARGUMENT.search(title)
        name = argument[1] or argument[2] if argument else title
        text, output = body[:length].strip("\n") + "\n", log[done : header.start()]
        found.append(Dump(name, header[1] == "After", text, line, bool(failed), length is not None, output))
        done = header.end() + 1 + (length or 0)
    return found, log[done:]


def _skipped(text: str, start: int) -> int:
    aliases = _LEADING.match(text, start)
    return aliases.end() if aliases else start


def _length(body: str) -> int | None:
    """How much of it is one operation with its aliases and resources. None if the operation does not end."""
    start = _skipped(body, 0)
    first, newline, _ = body[start:].partition("\n")
    if _OPENS.search(first):
        closing = _CLOSING.search(body, start)
        if not closing:
            return None
        end = closing.end()
    elif newline:
        end = start + len(first) + 1
    else:
        return None
    # Two blank lines end a dump. The tool's final output, with aliases of its own, may follow.
    trailer = body[end : _skipped(body, end)]
    return end + (0 if trailer.startswith("\n") and "{-#" not in trailer[:5] else len(_own(trailer)))


def _own(trailer: str) -> str:
    resources = trailer.find("\n#-}")
    return trailer[: resources + 4] if resources >= 0 else trailer.partition("\n\n")[0]


def functions(text: str) -> Iterator[tuple[str, int, int]]:
    """The name, start and end of each function, however it is laid out."""
    position = 0
    while found := _STARTS.search(text, position):
        position = found.end()
        if found["start"]:
            position = _end(text, found.start())
            named = found[2] or next(iter(_SYMBOL_NAME.findall(text, found.start(), position)), "")
            yield named.strip('"'), found.start(), position


def _end(text: str, start: int) -> int:
    depth = 0
    for token in _BRACKETS.finditer(text, start):
        depth += (token[0] in "({") - (token[0] in ")}")
        if depth < 0 or (depth == 0 and token[0] == "\n"):
            return token.start()
    return len(text)


def spliced(module: str, dump: Dump) -> str | None:
    """The module with this function in place of its namesake. None unless it has exactly one."""
    name = dump.function
    places = [(start, end) for other, start, end in functions(module) if other == name]
    if len(places) != 1:
        return None
    (start, end), text = places[0], dump.text
    # The function's own aliases must not clash with the module's.
    for alias in re.findall(r"^([#!][\w$.-]+) = ", text, re.MULTILINE):
        text = re.sub(rf"{re.escape(alias)}(?![\w$.-])", f"{alias}_{dump.line}", text)
    _, first, last = next(functions(text))
    lead = module[module.rfind("\n", 0, start) + 1 : start]
    body = text[first:last].replace("\n", "\n" + lead * lead.isspace())
    trailer = text[last:].strip("\n")
    return f"{text[:first]}{module[:start]}{body}{module[end:]}" + (f"\n{trailer}\n" if trailer else "")


def undefined_symbols(module: str) -> set[str]:
    defined = {(custom or generic).strip('"') for custom, generic in _DEFINES.findall(module)}
    return {name.strip('"') for name in _USES.findall(module) if name} - defined
