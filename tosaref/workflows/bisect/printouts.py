"""Picks the IR dumps out of what an MLIR tool printed, and splices functions into modules."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tosaref.workflows.bisect.margins import plain, unprefixed

_HEADER = re.compile(r"(?:// -----//|\*\*\*) IR Dump (Before|After) (.*?) ?(?://----- //|\*\*\*)[ \t]*$", re.MULTILINE)
_SCOPE = re.compile(r" \('[\w.]+' operation(?:: (@.*))?\)$")
_ARGUMENT = re.compile(r" \(([\w.-]+)\)$|(?<!:): ([\w.-]+)(?:\{.*\})?$")
_ALIASES = r"(?:(?:[#!][\w$.-]+ = .*|// .*|\{-#(?s:.*?)\n#-\})?\n)*"
_LEADING, _OPENS = re.compile(_ALIASES), re.compile(r"\{\s*(//[^\"]*)?$")
_CLOSING = re.compile(r"^\}(?!.*\{$).*\n?", re.MULTILINE)
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_SYMBOL = rf"(?:{_STRING}|[\w$.-]+)"
_FUNCTION = rf'(?:(?:\w+\.)?func\s+(?:\w+\s+)?@({_SYMBOL})|"(?:\w+\.)?func"\()'
_KIND = re.compile(r'"?(?:builtin\.)?([\w.]*)')
_STARTS = re.compile(rf"(?P<start>(?<![\w.$@%-]){_FUNCTION})|{_STRING}|//.*")
_BRACKETS = re.compile(rf"{_STRING}|//.*|[(){{}}]|\n(?!\s*(?:{{(?!-#)|[(:]|->|attributes\b|//))")
_IR = re.compile(
    r'[%^}]|//|\{-#|#-\}|[#!][\w$.-]+ = |"[\w.]+"\(|(?:[a-z_]\w*(?:\.\w+)+|module|func|return|call)(?:[ (<]|$)'
)
_LONG_ALIAS = re.compile(r"^[#!][\w$.-]+ = .*\[\n(?: .*\n)*\].*", re.MULTILINE)
_CARET = re.compile(r"\s*\^~*\s*")
_ALIAS = re.compile(r"[#!][\w$.-]+")
_RESOURCES = re.compile(r"^[ \t]*\{-#(?s:.*?)#-\}", re.MULTILINE)
_BLOB = re.compile(rf'({_SYMBOL})\s*:\s*("0x[^"]*")')
_BLOB_USE = re.compile(rf"dense_resource<({_SYMBOL})>")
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
    number: int = 0
    """Its index among all dumps."""
    file: str = ""
    """Where it is, if the dumps are in several files."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else f"line {self.line}"

    @cached_property
    def operation(self) -> str:
        return self.text[_skipped(self.text, 0) :]

    @property
    def is_module(self) -> bool:
        return kind_of(self.operation) == "module"

    @cached_property
    def functions(self) -> list[str]:
        return [name for name, _, _ in functions(self.operation)]

    @cached_property
    def function(self) -> str | None:
        """The name of the function, if that is all that was dumped."""
        return self.functions[0] if is_function(self.operation) and len(self.functions) == 1 else None

    @property
    def subject(self) -> str | None:
        """What tells it from the dumps of other members of the module. None for a module."""
        return None if self.is_module else self.function or " ".join([kind_of(self.operation), *self.functions])


def kind_of(operation: str) -> str:
    """The name of the operation with which the text starts."""
    found = _KIND.match(operation)
    return found[1] if found else ""


def is_function(operation: str) -> bool:
    return bool(re.match(_FUNCTION, operation))


def dumps(log: str) -> tuple[list[Dump], str]:
    """The dumps, and the output that follows the last."""
    log = plain(log)
    headers = list(_HEADER.finditer(log))
    starts = [*(log.rfind("\n", 0, header.start()) + 1 for header in headers), len(log)]
    found, output, line = [], log[: starts[0]], 1
    for n, header in enumerate(headers):
        line += log.count("\n", starts[n - 1] if n else 0, starts[n])
        lead, lines = log[starts[n] : header.start()], log[header.end() + 1 : starts[n + 1]].split("\n")
        text, complete, rest = _separated(unprefixed(lead, lines))
        title, failed = re.subn(r" Failed\b", "", _SCOPE.sub("", header[2]))
        argument = _ARGUMENT.search(title)
        name = argument[1] or argument[2] if argument else title
        found.append(Dump(name, header[1] == "After", text, line, bool(failed), complete, output + lead, n))
        output = rest
    return found, output


def _separated(lines: Sequence[str]) -> tuple[str, bool, str]:
    """The IR among the lines after a header, whether it is whole, and the other output.

    A printer indents all within an operation, so a line at the margin that is not IR came from elsewhere.
    So did a line that a diagnostic quotes, with the caret under it.
    """
    quoted = {at for n, line in enumerate(lines) if _CARET.fullmatch(line) for at in (n - 1, n)}
    first = next((n for n, line in enumerate(lines) if n not in quoted and _IR.match(line.lstrip())), None)
    if first is None:
        return "\n", False, "\n".join(lines)
    margin = lines[first].removesuffix(lines[first].lstrip())
    lines = [line.removeprefix(margin) if line.strip() else "" for line in lines]
    lines = _LONG_ALIAS.sub(_on_one_line, "\n".join(lines)).split("\n")
    own = [
        n
        for n, line in enumerate(lines)
        if n >= first and n not in quoted and (not line[:1].strip() or _IR.match(line))
    ]
    body = "\n".join(lines[n] for n in own)
    length = _length(body)
    text = body[:length].strip("\n") + "\n"
    taken = set(own[: text.count("\n")]) if length else set()
    return text, length is not None, "\n".join(line for n, line in enumerate(lines) if n not in taken)


def _on_one_line(alias: re.Match[str]) -> str:
    """Empty lines keep the numbers of those that follow."""
    return alias[0].replace("\n", "") + "\n" * alias[0].count("\n")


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
    if body.startswith("{-#", end + len(trailer)) and "#-}" not in body[end + len(trailer) :]:
        return None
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


def spliced(module: str, dumped: Mapping[str, Dump]) -> str:
    """The module with each of these functions in place of its namesake."""
    heads, pieces, trailers, done = [], [], [], 0
    for name, start, end in functions(module):
        if name not in dumped:
            continue
        text = with_own_aliases(dumped[name])
        _, first, last = next(functions(text))
        lead = module[module.rfind("\n", 0, start) + 1 : start]
        heads.append(text[:first])
        pieces += [module[done:start], text[first:last].replace("\n", "\n" + lead * lead.isspace())]
        if trailer := text[last:].strip("\n"):
            trailers.append(f"\n{trailer}\n")
        done = end
    return "".join([*heads, *pieces, module[done:], *trailers])


def with_own_aliases(dump: Dump) -> str:
    """A function's aliases must not clash with the module's."""
    own = set(re.findall(r"^([#!][\w$.-]+) = ", dump.text, re.MULTILINE))
    return _ALIAS.sub(lambda alias: f"{alias[0]}_{dump.number}_" if alias[0] in own else alias[0], dump.text)


def blobs(text: str) -> dict[str, str]:
    """The resources that the text defines, as written."""
    return {name: blob for section in _RESOURCES.findall(text) for name, blob in _BLOB.findall(section)}


def with_blobs(text: str, known: Mapping[str, str]) -> str:
    """With those of the known resources that it uses but lacks. Only a top-level operation is printed with its own."""
    lacking = sorted((set(_BLOB_USE.findall(text)) & known.keys()) - blobs(text).keys())
    entries = ",\n".join(f"    {name}: {known[name]}" for name in lacking)
    return f"{text}\n{{-#\n  dialect_resources: {{ builtin: {{\n{entries}\n  }} }}\n#-}}\n" if lacking else text


def undefined_symbols(module: str) -> set[str]:
    defined = {(custom or generic).strip('"') for custom, generic in _DEFINES.findall(module)}
    return symbols(module) - defined


def symbols(text: str) -> set[str]:
    return {name.strip('"') for name in _USES.findall(text) if name}
