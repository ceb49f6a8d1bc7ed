"""Finds the operations with regions in printed IR by their indentation, which costs far less than parsing it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tosaref.workflows.bisect.printouts import Dump, functions, is_function, kind_of, symbols, with_own_aliases

_DEFINITION = re.compile(r"^([#!][\w$.-]+) = .*\n", re.MULTILINE)
_ALIAS = re.compile(r"[#!][\w$.-]+")
_MEMBER = re.compile(r"^  [\w\"].*\{$", re.MULTILINE)


def _end(text: str, start: int, indent: str) -> int:
    closing = re.compile(rf"^{indent}\}}(?!.*\{{$).*\n?", re.MULTILINE).search(text, start)
    return closing.end() if closing else len(text)


def holders(module: str) -> Iterator[str]:
    """Each member of the module that has functions inside it, with the aliases that it needs."""
    for member in _MEMBER.finditer(module):
        if not is_function(member[0].lstrip()):
            text = module[member.start() : _end(module, member.start(), "  ")]
            if any(functions(text)):
                yield aliases_of(text, module) + re.sub(r"(?m)^  ", "", text)


def aliases_of(text: str, module: str) -> str:
    """The module's definitions of the aliases that `text` uses, directly or through others."""
    defined = {found[1]: found[0] for found in _DEFINITION.finditer(module)}
    used: set[str] = set()
    while new := (set(_ALIAS.findall(text)) & defined.keys()) - used:
        used |= new
        text = "".join(defined[name] for name in new)
    return "".join(line for name, line in defined.items() if name in used)


def replaced(module: str, dump: Dump) -> str | None:
    """The module with the dumped operation in place of its earlier self. None unless just one can be that.

    It is known by the functions in it, or else by the symbols that it mentions, as an initializer has no name.
    """
    opening = re.compile(r"^( +)[\w\"].*\{$", re.MULTILINE)
    kind = kind_of(dump.operation)
    starts = (found for found in opening.finditer(module) if kind_of(found[0].lstrip()) == kind)
    spans = [(found.start(), _end(module, found.start(), found[1]), found[1]) for found in starts]
    if dump.functions or len(spans) > 1:
        mark = (lambda text: {name for name, _, _ in functions(text)}) if dump.functions else symbols
        own = mark(dump.operation)
        spans = [span for span in spans if mark(module[span[0] : span[1]]) == own]
    if len(spans) != 1:
        return None
    (start, end, indent), text = spans[0], with_own_aliases(dump)
    body = re.sub(r"(?m)^(?=.)", indent, _DEFINITION.sub("", text).strip("\n"))
    return "".join([*(found[0] for found in _DEFINITION.finditer(text)), module[:start], body, "\n", module[end:]])
