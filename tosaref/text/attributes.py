"""The grammar of attributes."""

from __future__ import annotations

import re
from collections.abc import Callable
from math import prod
from typing import TypeAlias

import numpy as np

from tosaref.ir import (
    F64,
    I1,
    I64,
    Array,
    Attribute,
    Dense,
    DenseArray,
    DialectAttribute,
    LimitError,
    Location,
    Number,
    ParseError,
    ShapedType,
    Source,
    Strided,
    Symbol,
    Type,
    Unit,
    UnsupportedError,
    UsageError,
    dtype_of,
    element_of,
    has_values,
    static_shape,
)
from tosaref.ir.parts import part_type
from tosaref.ir.types import MXINT8
from tosaref.text import constants, weights
from tosaref.text.affine import affine_map, affine_set
from tosaref.text.scanner import STRING, SUFFIX, token
from tosaref.text.types import TypeReader

ValueReader: TypeAlias = Callable[["AttributeReader"], Attribute]

_NUMBER = token(r"-?(?:0x[0-9A-Fa-f]+|[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)|true\b|false\b")
_HASH = token(f"#{SUFFIX}")
_TO_ANGLE = re.compile(rf'(?:[^>"/]++|{STRING}|//[^\n]*+)*+>')
_COMMENT = re.compile(r"//[^\n]*")
_PLAIN_DICTIONARY = token(r"\{[^{}\n]{0,1000}+\}")
_PLAIN_ARRAY = token(r"<i[0-9]++: [-0-9, ]++>")
_PLAIN_MAP = token(r"<\([^<>\n]*->[^<>\n]*+>")
_KEY = token(r"[A-Za-z_][A-Za-z0-9_$.\-]*+")
_INTEGER_ROW = re.compile(r"\[-?[0-9]{1,18}+(?:, -?[0-9]{1,18}+)*+\]")
_ELIDED = (
    "this constant was elided when the program was printed. Export it again without "
    "--mlir-elide-elementsattrs-if-larger and --mlir-elide-resource-strings-if-larger, or without large_elements_limit "
    "in Python"
)
_ALIGNMENT_DIGITS = 8
_MOST_DIGITS = 3000
"""Python converts no more than 4,300 decimal digits to or from text."""
_LONG_LIST = 2000
_LARGEST_SPARSE = 2**28


class AttributeReader(TypeReader):
    def __init__(self, source: Source, start: int, end: int, nesting: int) -> None:
        super().__init__(source, start, end, nesting)
        self.aliases: dict[str, Attribute] = {}
        self.resources: dict[str, tuple[int, int]] = {}
        """Where the text of each blob starts and ends."""
        self._constants: dict[tuple[str, Type], Dense] = {}
        self._dictionaries: dict[tuple[str, ValueReader | None], dict[str, Attribute]] = {}
        self._implied: Type | None = None
        self.standalone = False

    def attribute(self) -> Attribute:
        start = self.pos
        if text := self.take(_NUMBER):
            if text in ("true", "false"):
                return text == "true"
            return self._number(text, self.type() if self.accept(":") else F64 if "." in text else I64, start)
        match self.text[start : start + 1]:
            case "[":
                return tuple(self.listed(self.attribute, "[]"))
            case "{":
                return self.attribute_dict({})
            case '"':
                text = self.string()
                if self.accept(":"):
                    self.type()
                return text
            case "@":
                names = [self.symbol()]
                while self.accept("::"):
                    names.append(self.symbol())
                return Symbol("::".join(names))
            case "#":
                attribute = self._hashed()
                if isinstance(attribute, DialectAttribute) and self._is_typed():
                    self.type()
                return attribute
        if reader := self._KEYWORDS.get(self.optional_word() or ""):
            return reader(self)
        self.pos = start
        return self.type()

    def _is_typed(self) -> bool:
        """A dialect's attribute may have a type. In custom syntax, the colon may be the operation's instead."""
        return self.standalone and self.accept(":")

    def alone(self) -> Attribute:
        """An attribute that no colon of an operation can follow: that of an alias, or in a dictionary."""
        outer, self.standalone = self.standalone, True
        try:
            return self.attribute()
        finally:
            self.standalone = outer

    def constant(self, type_: Type) -> Attribute:
        """`dense<...>` or its kin, without its `: type`."""
        self._implied = type_
        try:
            return self.attribute()
        finally:
            self._implied = None

    def number(self, type_: Type) -> Number:
        """A literal without its `: type`."""
        start = self.pos
        return self._number(self.take(_NUMBER) or self.fail("expected a number"), type_, start)

    def attribute_dict(self, into: dict[str, Attribute], value: ValueReader | None = None) -> dict[str, Attribute]:
        """Add the entries of `{name = attribute, ...}` to `into`, if a brace comes next. `value` reads each."""
        if not self.text.startswith("{", self.pos) or self.text.startswith("{-#", self.pos):
            return into
        # Like types, dictionaries repeat, and are looked up by their text.
        plain = _PLAIN_DICTIONARY.match(self.text, self.pos, self.end)
        if plain and (known := self._dictionaries.get((plain[1], value))):
            self.pos = plain.end()
            into.update(known)
            return into
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            start, name = self.pos, self.key()
            if name in entries:
                self.fail(f"the attribute '{name}' is given twice", start)
            entries[name] = (value(self) if value else self.alone()) if self.accept("=") else Unit()
            if isinstance(entries[name], DialectAttribute) and self.accept(":"):
                self.type()  # MLIR lets a type follow, which an enumeration's case ignores.
            if name == "sym_name" and not isinstance(entries[name], str):
                self.fail("the attribute 'sym_name' must be a string", start)

        self.listed(entry, "{}")
        if plain and plain.end() == self.pos:
            self._dictionaries[plain[1], value] = entries
        into.update(entries)
        return into

    def keyword_attribute_dict(self, into: dict[str, Attribute]) -> None:
        """The same for an optional `attributes {...}`."""
        if self.accept("attributes"):
            if not self.peek("{"):
                self.fail("expected '{'")
            self.attribute_dict(into)

    def key(self) -> str:
        return self.take(_KEY) or (self.string() if self.peek('"') else self.fail("expected a name"))

    def long_string(self) -> tuple[int, int]:
        """Where the text of a string without escapes starts and ends. It is not copied."""
        start, end = self.pos + 1, self.text.find('"', self.pos + 1, self.end)
        if end < 0:
            self.fail("this string is never closed: is the text cut short?", self.pos)
        self.seek(end + 1)
        return start, end

    def _number(self, text: str, type_: Type, start: int) -> Number:
        try:
            return Number(constants.number(text, type_ if has_values(type_) else F64 if "." in text else I64), type_)
        except ValueError as error:
            if has_values(type_) or len(text) > _MOST_DIGITS:
                self.fail(str(error), start)
            return Number(int(text, 16 if "x" in text else 10), type_)

    def _hashed(self) -> Attribute:
        start = self.pos
        name = self.take(_HASH) or self.fail("expected the name of an attribute")
        if self.peek("<"):
            body = self.bracketed().strip()
            if "." in name:
                return DialectAttribute(name[1:], body)
            # `#vector<kind<add>>` is another spelling of `#vector.kind<add>`.
            mnemonic, opening, rest = body.partition("<")
            if opening and mnemonic.isidentifier() and rest.endswith(">"):
                return DialectAttribute(f"{name[1:]}.{mnemonic}", rest[:-1].strip())
            return DialectAttribute(name[1:], body)
        if name in self.aliases:
            return self.aliases[name]
        return DialectAttribute(name[1:]) if "." in name else self.fail(f"the alias {name} is not defined", start)

    def _array(self) -> DenseArray:
        return self.shared(_PLAIN_ARRAY.match(self.text, self.pos, self.end), self._new_array)

    def _map(self) -> Attribute:
        return self.shared(_PLAIN_MAP.match(self.text, self.pos, self.end), lambda: affine_map(self))

    def _new_array(self) -> DenseArray:
        self.expect("<")
        element = self.type()
        values = [number.value for number in self.separated(lambda: self.number(element))] if self.accept(":") else []
        self.expect(">")
        return DenseArray(tuple(map(bool, values) if element == I1 else values), element)

    def _strided(self) -> Strided:
        self.expect("<")
        strides, offset = self.listed(self.stride, "[]"), None
        if self.accept(","):
            self.expect("offset", ":")
            offset = self.stride()
        else:
            offset = 0
        self.expect(">")
        return Strided(tuple(strides), offset)

    def _constant_type(self) -> tuple[Type, tuple[int, ...]]:
        if self._implied is None:
            self.expect(":")
        start, type_ = self.pos, self._implied or self.type()
        shape = static_shape(type_)
        if shape is None or (has_values(type_) and not isinstance(type_, ShapedType)):
            self.fail(f"a constant needs a tensor or vector type of static shape, not {type_}", start)
        if prod(shape) >= 2**60 or len(shape) > 32:
            raise LimitError(f"{type_} is beyond what an array can hold", Location(self.source, start))
        return type_, shape

    def _lazy(self, type_: Type, start: int, decode: Callable[[], Array]) -> Dense:
        place = Location(self.source, start)

        def checked() -> Array:
            if not has_values(type_):
                raise UnsupportedError(f"tosaref has no values of type {type_}", place)
            try:
                return decode()
            except ValueError as error:
                raise ParseError(str(error), place) from None

        return Dense(type_, checked)

    def _dense(self) -> Dense:
        start, text = self.pos, self.text
        self.expect("<")
        if text.startswith('"0x', self.pos):
            first, last = self.long_string()
            self.expect(">")
            type_, shape = self._constant_type()
            try:
                if has_values(type_):
                    constants.check_length((last - first - 2) // 2, type_, shape)
            except ValueError as error:
                self.fail(str(error), start)
            return self._lazy(type_, start, lambda: constants.from_hex(text, first + 2, last, type_, shape))
        if text.startswith(("tensor", "vector"), self.pos):
            return self._dense_with_type_first(start)
        self.pos = start
        first, last = self._up_to_closing_angle()
        type_, shape = self._constant_type()
        is_long = last - first > _LONG_LIST and has_values(type_) and not part_type(type_)
        if is_long and (array := weights.long_list(text, first, last, type_, shape)) is not None:
            return Dense.of(array, type_)
        body = _COMMENT.sub("", text[first:last])
        if (body, type_) not in self._constants:
            dense = self._lazy(type_, start, lambda: _listed_elements(body, type_, shape))
            self._constants[body, type_] = Dense.of(dense.decode(), type_) if has_values(type_) else dense
        return self._constants[body, type_]

    def _dense_with_type_first(self, start: int) -> Dense:
        """`dense<type : elements>`, which is printed for element types that are neither integers nor floats."""
        type_, self.pos = self.type(), start
        body = self.bracketed().partition(">")[2].strip().removeprefix(":")
        place, shape = Location(self.source, start), static_shape(type_)

        def decode() -> Array:
            if element_of(type_) != MXINT8 or shape is None:
                raise UnsupportedError("tosaref cannot read a constant whose type comes before its elements", place)
            return _listed_elements(re.sub(r":\s*i8\b", "", body), type_, shape)

        return self._lazy(type_, start, decode)

    def _up_to_closing_angle(self) -> tuple[int, int]:
        start, end = self.pos, self.text.find(">", self.pos, self.end)
        if end >= 0 and any(self.text.find(mark, start, end) >= 0 for mark in '"/'):
            # A string or a comment may hold the bracket.
            end = found.end() - 1 if (found := _TO_ANGLE.match(self.text, start, self.end)) else -1
        if end < 0:
            self.fail("this constant is never closed: is the text cut short?", start)
        self.seek(end + 1)
        return start + 1, end

    def _sparse(self) -> Dense:
        start, body = self.pos, self.bracketed()
        type_, shape = self._constant_type()
        return self._lazy(type_, start, lambda: _sparse_elements(body, type_, shape))

    def _resource(self) -> Dense:
        start, text, resources = self.pos, self.text, self.resources
        place = Location(self.source, start)
        self.expect("<")
        name = self.key()
        if self.accept(","):
            self.long_string()  # Releases up to 15 elide a constant as `opaque<"dialect", "0xDEADBEEF">`.
        self.expect(">")
        type_, shape = self._constant_type()

        def decode() -> Array:
            if name not in resources:
                cut = "" if "elided" in name else f"the blob '{name}' is missing: either the file is cut short, or "
                raise UsageError(cut + _ELIDED, place)
            first, last = resources[name]
            return constants.from_hex(text, first + len("0x") + _ALIGNMENT_DIGITS, last, type_, shape)

        return self._lazy(type_, start, decode)

    def _distinct(self) -> Attribute:
        return DialectAttribute("distinct", f"{self.bracketed()}:{self.bracketed()}")

    _KEYWORDS: dict[str, Callable[[AttributeReader], Attribute]] = {  # noqa: RUF012
        "dense": _dense,
        "array": _array,
        "affine_map": _map,
        "affine_set": affine_set,
        "strided": _strided,
        "dense_resource": _resource,
        "opaque": _resource,
        "sparse": _sparse,
        "distinct": _distinct,
        "unit": lambda self: Unit(),
        "loc": lambda self: DialectAttribute("loc", self.bracketed()),
    }


def _listed_elements(body: str, type_: Type, shape: tuple[int, ...]) -> Array:
    if _INTEGER_ROW.fullmatch(body) and dtype_of(type_).kind in "iu" and shape == (body.count(",") + 1,):
        # Multipliers, shifts and biases: most of the literals in a quantized model.
        row = list(map(int, body[1:-1].split(",")))
        for extreme in (min(row), max(row)):
            constants.number(str(extreme), type_)
        return constants.extended(np.array(row, np.int64).view(np.uint64), type_)
    literals, written = constants.nested(body)
    if not literals and not prod(shape):
        written = shape
    elif not literals or written not in ((), shape):
        raise ValueError(f"the elements have the shape {list(written) if literals else [0]}, but the type is {type_}")
    return constants.from_literals(literals, type_).reshape(written)


def _sparse_elements(body: str, type_: Type, shape: tuple[int, ...]) -> Array:
    """`sparse<indices, values>`: zero but for the values, one for each row of indices or one for all."""
    if prod(shape) > _LARGEST_SPARSE:
        raise ValueError(f"a sparse constant may have at most {_LARGEST_SPARSE:,} elements")
    if not body.strip():
        return constants.from_literals(["0x0"], type_).reshape(())
    depth = np.cumsum([(character == "[") - (character == "]") for character in body])
    comma = next((at for at, character in enumerate(body) if character == "," and not depth[at]), 0)
    literals, written = constants.nested(body[:comma])
    indices = constants.from_literals(literals * (1 if written else len(shape)), I64).reshape(-1, len(shape))
    rest = body[comma + 1 :].strip()
    if rest.startswith('"0x'):
        values = constants.from_hex(rest, 3, len(rest) - 1, type_, (len(indices),))
    else:
        values = constants.from_literals(constants.nested(rest)[0], type_)
    flat = np.zeros(prod(shape), values.dtype)
    flat[np.ravel_multi_index(tuple(indices.T), shape)] = values
    return flat.reshape(shape)
