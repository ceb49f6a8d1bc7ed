"""The top level of a file: its parts, their aliases and their resources."""

from __future__ import annotations

import re
from itertools import pairwise

from tosaref.ir import Block, DialectAttribute, LimitError, Location, Operation, ParseError, Registry, Source, Type
from tosaref.text.parser import Parser
from tosaref.text.scanner import STRING, SUFFIX, token

_SPLIT = re.compile(r"// -----(?!-)[ \t\r]*$", re.MULTILINE)
_ALIAS = token(f"[#!]{SUFFIX}")
_ALIAS_USE = re.compile(f"{STRING}|#{SUFFIX}")
_ANY_ALIAS = re.compile(f"[#!]{SUFFIX}")
_DIALECT = re.compile(f"#{SUFFIX}<")
_LONGEST_ORIGIN = 400
_MOST_EXPANSIONS = 2**16


def parse_parts(
    source: Source, nesting: int, registry: Registry, faults: list[ParseError] | None = None
) -> list[Operation]:
    """A module for each part between lines of `// -----` that holds any operation.

    Given a list for `faults`, it goes on past a part that is not MLIR, unless no other is.
    """
    modules: list[Operation] = []
    for start, end in spans_of_parts(source.text):
        try:
            modules += filter(None, [_part(Parser(source, start, end, nesting, registry))])
        except ParseError as error:
            if faults is None:
                raise
            faults.append(error)
    if not modules:
        raise faults[0] if faults else ParseError(f"{source.name} is empty: it holds no operation")
    return modules


def spans_of_parts(text: str) -> list[tuple[int, int]]:
    return list(pairwise([0, *(found.start() for found in _SPLIT.finditer(text)), len(text)]))


def parse_type(source: Source, nesting: int) -> Type:
    parser = Parser(source, 0, len(source.text), nesting, Registry([]))
    type_ = parser.type()
    return type_ if parser.pos == parser.end else parser.fail("expected the end of the type")


def _part(parser: Parser) -> Operation | None:
    location, operations = Location(parser.source, parser.pos), []
    uses: dict[str, int] = {}
    while parser.pos < parser.end:
        if alias := parser.take(_ALIAS):
            parser.expect("=")
            start = parser.pos
            if alias[0] == "#":
                parser.aliases[alias] = parser.alone()
            else:
                parser.accept("type")
                parser.type_aliases[alias] = parser.type()
            uses[alias] = _expansions(parser, start, uses)
        elif parser.accept("{-#"):
            if not parser.peek("#-}"):
                parser.separated(lambda: _metadata(parser))
            parser.expect("#-}")
        else:
            operations.append(parser.operation())
    parser.close_scope()
    if not operations:
        return None
    if len(operations) == 1 and operations[0].name in ("builtin.module", "module"):
        module = operations[0]
    else:
        module = Operation("builtin.module", regions=[[Block([], operations)]], location=location)
    _resolve_origins(module, parser)
    return module


def _expansions(parser: Parser, start: int, uses: dict[str, int]) -> int:
    """How many aliases the one just read stands for. Doubling at each level, a few lines could fill any memory."""
    # Locations and the attributes of dialects, such as debug information, are kept as text.
    if parser.text.startswith(("loc", "dense"), start) or _DIALECT.match(parser.text, start):
        return 1
    count = 1 + sum(uses.get(name, 0) for name in _ANY_ALIAS.findall(parser.text, start, parser.pos))
    if count > _MOST_EXPANSIONS:
        raise LimitError(f"this alias expands to more than {_MOST_EXPANSIONS:,} others", Location(parser.source, start))
    return count


def _metadata(parser: Parser) -> None:
    name = parser.key()
    parser.expect(":")
    if parser.peek("{"):
        parser.listed(lambda: _metadata(parser), "{}")
    elif parser.text.startswith('"0x', parser.pos):
        parser.resources[name] = parser.long_string()
    else:
        parser.attribute()


def _resolve_origins(module: Operation, parser: Parser) -> None:
    """Aliases of locations may be defined after their use, so this waits for the end."""
    resolved: dict[str, str] = {}

    def expanded(text: str) -> str:
        return _ALIAS_USE.sub(lambda found: resolved.get(found[0], found[0]), text)

    for name, value in parser.aliases.items():
        if isinstance(value, DialectAttribute) and value.name == "loc":
            text = expanded(value.body or "")
            resolved[name] = text if len(text) <= _LONGEST_ORIGIN else "unknown"
    if resolved:
        for op in module.walk():
            op.origin = op.origin and expanded(op.origin)
