"""Tokens. The grammar depends on context, so they are matched on demand, at a position."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NoReturn, TypeVar

from tosaref.ir import LimitError, Location, ParseError, Source

T = TypeVar("T")

SPACE = r"(?:[ \t\r\n]++|//[^\r\n]*+)*+"
WORD = r"[A-Za-z_][A-Za-z0-9_$.]*+"
SUFFIX = r"[A-Za-z0-9_$.\-]++"
STRING = r'"(?:[^"\\\n]++|\\.)*+"'


def token(pattern: str) -> re.Pattern[str]:
    """A pattern for `Scanner.take`: group 1 is the token."""
    return re.compile(f"({pattern}){SPACE}")


_SPACE = re.compile(SPACE)
_WORD, _STRING = token(WORD), token(STRING)
_INTEGER = token(r"-?(?:0x[0-9A-Fa-f]{1,64}|[0-9]{1,64})(?![0-9])")
_SYMBOL = token(f"@(?:{SUFFIX}|{STRING})")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t"}
_BRACKET = re.compile(rf'{STRING}|->|>=|[<>()\[\]{{}}"]')
_INVISIBLE = re.compile(r"[^ -~]")
_UNFINISHED_LINE = re.compile(r"[^\n]*+(?<![}\n])\Z")
_LITERALS: dict[str, re.Pattern[str]] = {}


def _literal(text: str) -> re.Pattern[str]:
    whole = r"(?![A-Za-z0-9_$.])" if text[-1].isalnum() else "(?!>)" if text == "-" else ""
    _LITERALS[text] = re.compile(re.escape(text) + whole + SPACE)
    return _LITERALS[text]


class Scanner:
    """Reads `source.text[pos:end]`. Between calls, `pos` is at the start of a token."""

    def __init__(self, source: Source, start: int, end: int, nesting: int) -> None:
        self.source, self.text, self.end = source, source.text, end
        self.nesting, self.depth = nesting, 0
        self.seek(start)

    def seek(self, position: int) -> None:
        """Go to the first token at or after this position."""
        self.pos: int = _SPACE.match(self.text, position, self.end).end()  # type: ignore[union-attr]

    def fail(self, message: str, position: int | None = None) -> NoReturn:
        if position is None and self.pos >= self.end:
            message, position = f"{message}, but the text ends here: is it cut short?", max(0, self.end - 1)
        elif position is None and _INVISIBLE.match(self.text, self.pos):
            message = f"{message}, not the character U+{ord(self.text[self.pos]):04X}"
        elif _UNFINISHED_LINE.match(self.text, self.pos) and not message.endswith("cut short?"):
            message = f"{message}; the text ends within this line: is it cut short?"
        raise ParseError(message, Location(self.source, self.pos if position is None else position))

    def descend(self) -> None:
        """Count one more level of nesting. The caller takes it off `depth` again."""
        self.depth += 1
        if self.depth > self.nesting:
            message = f"nests deeper than the limit of {self.nesting}; raise it with --max-nesting"
            raise LimitError(message, Location(self.source, self.pos))

    def peek(self, text: str) -> bool:
        """Whether this punctuation or whole keyword comes next."""
        if not self.text.startswith(text, self.pos, self.end):
            return False
        return (_LITERALS.get(text) or _literal(text)).match(self.text, self.pos, self.end) is not None

    def accept(self, text: str) -> bool:
        """Read this punctuation or whole keyword, if it comes next."""
        if found := (_LITERALS.get(text) or _literal(text)).match(self.text, self.pos, self.end):
            self.pos = found.end()
            return True
        return False

    def expect(self, *texts: str) -> None:
        """Read each of these in turn."""
        for text in texts:
            if not self.accept(text):
                self.fail(f"expected '{text}'")

    def take(self, pattern: re.Pattern[str]) -> str | None:
        """Read a `token`, if it comes next."""
        if found := pattern.match(self.text, self.pos, self.end):
            self.pos = found.end()
            return found[1]
        return None

    def optional_word(self) -> str | None:
        return self.take(_WORD)

    def word(self) -> str:
        return self.take(_WORD) or self.fail("expected a name")

    def integer(self, most: int = 2**63 - 1) -> int:
        start, text = self.pos, self.take(_INTEGER) or self.fail("expected an integer")
        value = int(text, 16 if "x" in text else 10)
        return value if -(2**63) <= value <= most else self.fail(f"{value} does not fit in i64", start)

    def string(self) -> str:
        return unquoted(self.take(_STRING) or self.fail("expected a string that ends on its line"))

    def symbol(self) -> str:
        """`@name`, without the `@`."""
        name = (self.take(_SYMBOL) or self.fail("expected a symbol, such as @main"))[1:]
        return unquoted(name) if name[0] == '"' else name

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One or more items, with commas between."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def listed(self, item: Callable[[], T], brackets: str = "()") -> list[T]:
        """Any number of items in brackets, with commas between."""
        self.expect(brackets[0])
        if self.accept(brackets[1]):
            return []
        self.descend()
        items = self.separated(item)
        self.depth -= 1
        if not self.accept(brackets[1]):
            self.fail(f"expected ',' or '{brackets[1]}'")
        return items

    def bracketed(self) -> str:
        """The text, as written, inside the bracket that comes next."""
        start, depth = self.pos, 0
        if self.text[start : start + 1] not in ("(", "[", "{", "<"):
            self.fail("expected an opening bracket")
        for found in _BRACKET.finditer(self.text, start, self.end):
            depth += (found[0] in "([{<") - (found[0] in ")]}>")
            if depth == 0:
                self.seek(found.end())
                return self.text[start + 1 : found.start()]
        self.fail("this bracket is never closed: is the text cut short?", start)


def unquoted(literal: str) -> str:
    """The text of a string literal."""
    if "\\" not in literal:
        return literal[1:-1]

    def byte(found: re.Match[bytes]) -> bytes:
        return bytes.fromhex(found[1].decode()) if len(found[1]) == 2 else _ESCAPED.get(found[1], found[1])

    return _ESCAPE.sub(byte, literal[1:-1].encode()).decode(errors="replace")
