"""The grammar of types."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tosaref.ir import (
    FLOAT_DTYPES,
    I64,
    INDEX,
    AffineMap,
    Attribute,
    FloatType,
    FunctionType,
    IntegerType,
    MemRefType,
    Number,
    OpaqueType,
    QuantizedType,
    ShapeType,
    Source,
    Strided,
    TensorType,
    Type,
    VectorType,
    has_values,
)
from tosaref.ir.attributes import LONGEST_LIST
from tosaref.ir.types import MXINT8, ComplexType
from tosaref.text.scanner import SPACE, SUFFIX, Scanner, token

_PLAIN = r"(?:tensor|memref|vector|!tosa\.shape)<[^<>\n]*+>|(?:[a-z]{1,2}[0-9]++|index)(?![A-Za-z0-9_$.])"
_PLAIN_TYPE = token(_PLAIN)
_PLAIN_FUNCTION = token(rf"\([^()\n]*+\) -> (?:{_PLAIN})")
_INTEGER_TYPE = re.compile(r"(?:([su])i|(u)|i)([0-9]{1,8})")
_OTHER_SCALAR = re.compile(r"none|tf32|f80|f128|f[0-9]E[0-9]M[0-9][A-Z0-9]*")
_SIZE = re.compile(rf"([0-9]{{1,19}}|\?|\[[0-9]+\]){SPACE}x{SPACE}")
_DIALECT_TYPE = token(f"!{SUFFIX}")
_SCALE = token(r"[-+]?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")


_MOST_SHARED, _LONGEST_SHARED = 4096, 200
_SHARED: dict[str, Any] = {}
"""What some texts mean in every program. A compiler's output repeats its input's, and all programs repeat maps."""
T = TypeVar("T")


class TypeReader(Scanner, ABC):
    def __init__(self, source: Source, start: int, end: int, nesting: int) -> None:
        super().__init__(source, start, end, nesting)
        self.type_aliases: dict[str, Type] = {}
        self._known: dict[str, Type] = {}
        self._known_functions: dict[str, FunctionType] = {}

    @abstractmethod
    def alone(self) -> Attribute: ...

    @abstractmethod
    def _plugged_type(self, name: str) -> Type | None: ...

    def type(self) -> Type:
        # A program repeats few types many times, so they are looked up by their text.
        plain = _PLAIN_TYPE.match(self.text, self.pos, self.end)
        if plain and plain[1] in self._known:
            self.pos = plain.end()
            return self._known[plain[1]]
        self.descend()
        type_ = self.shared(plain, self._new_type)
        self.depth -= 1
        if plain and plain.end() == self.pos:
            self._known[plain[1]] = type_
        return type_

    def shared(self, ahead: re.Match[str] | None, read: Callable[[], T]) -> T:
        """What `read` gives, which is immutable. `ahead` is a `token` that is likely to be all that it reads."""
        # An alias differs between programs, and so does the limit on nesting, which only a long text can reach.
        text = ahead[1] if ahead else ""
        if not ahead or len(text) > min(_LONGEST_SHARED, self.nesting - self.depth) or "#" in text or "!" in text[1:]:
            return read()
        if (known := _SHARED.get(text)) is not None:
            self.pos = ahead.end()
            return cast(T, known)
        found = read()
        if self.pos == ahead.end():
            if len(_SHARED) >= _MOST_SHARED:
                _SHARED.clear()
            _SHARED[text] = found
        return found

    def types(self) -> list[Type]:
        """One or more types, with commas between."""
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        """`-> type`, `-> (types)` or nothing."""
        if not self.accept("->"):
            return []
        return self.listed(self.type) if self.peek("(") else [self.type()]

    def function_type(self) -> FunctionType:
        plain = _PLAIN_FUNCTION.match(self.text, self.pos, self.end)
        if plain and plain[1] in self._known_functions:
            self.pos = plain.end()
            return self._known_functions[plain[1]]
        if self.peek("!"):
            start, aliased = self.pos, self.type()
            return aliased if isinstance(aliased, FunctionType) else self.fail("expected a function type", start)
        inputs = self.listed(self.type)
        if not self.peek("->"):
            self.fail("expected '->'")
        type_ = FunctionType(tuple(inputs), tuple(self.result_types()))
        if plain and plain.end() == self.pos:
            self._known_functions[plain[1]] = type_
        return type_

    def _new_type(self) -> Type:
        start = self.pos
        if self.peek("("):
            return self.function_type()
        if name := self.take(_DIALECT_TYPE):
            return self._dialect_type(name, start)
        name = self.optional_word() or self.fail("expected a type")
        if name in ("tensor", "memref", "vector"):
            return self._shaped(name, start)
        if name in FLOAT_DTYPES:
            return FloatType(name)
        if name == "mxi8":
            return MXINT8
        if name == "index":
            return INDEX
        if (integer := _INTEGER_TYPE.fullmatch(name)) and not integer[2]:
            return IntegerType(int(integer[3]), integer[1] or "")
        if name in ("complex", "tuple"):
            body = self.bracketed()
            held = name == "complex" and body.strip() in ("f32", "f64")
            return ComplexType(FloatType(body.strip())) if held else OpaqueType(f"{name}<{body}>")
        if not _OTHER_SCALAR.fullmatch(name):
            self.fail(f"expected a type, not '{name}'", start)
        return OpaqueType(name)

    def _shaped(self, kind: str, start: int) -> Type:
        self.expect("<")
        sizes = []
        unranked = self.accept("*")
        if unranked:
            if not self.text.startswith("x", self.pos):
                self.fail("expected 'x'")
            self.seek(self.pos + 1)
        while not unranked and (size := self.take(_SIZE)):
            if size.isdigit() and int(size) >= 2**63:
                self.fail(f"{size} does not fit in i64", start)
            sizes.append(size)
        element = self.type()
        layout, extra = None, None
        while self.accept(","):
            at = self.pos
            attribute = self.layout_of_offset_and_strides() if self.peek("offset") else self.alone()
            if kind == "memref" and isinstance(attribute, Strided | AffineMap):
                if unranked or len(sizes) != (
                    len(attribute.strides) if isinstance(attribute, Strided) else attribute.dims
                ):
                    self.fail("the layout must have the memref's rank", at)
                identity = isinstance(attribute, AffineMap) and attribute == AffineMap.of(len(sizes), range(len(sizes)))
                layout = None if identity else attribute
            elif kind == "memref" and isinstance(attribute, Number) and attribute.type == I64:
                extra = str(attribute.value) if attribute.value else None  # Space 0 is the default.
            else:
                extra = self.text[at : self.pos].strip()
        self.expect(">")
        scalable = tuple(axis for axis, size in enumerate(sizes) if size[0] == "[")
        if scalable and kind != "vector":
            self.fail("only a vector can have scalable sizes", start)
        shape = None if unranked else tuple(None if size == "?" else int(size.strip("[]")) for size in sizes)
        if kind == "vector" and (shape is None or None in shape):
            self.fail("a vector's sizes must be static", start)
        if kind == "memref":
            return MemRefType(shape, element, layout, extra)
        return TensorType(shape, element, extra) if kind == "tensor" else VectorType(shape, element, scalable)

    def layout_of_offset_and_strides(self) -> Strided:
        """`offset: 0, strides: [4, 1]`, the spelling of releases up to 15."""
        self.expect("offset", ":")
        offset = self.stride()
        self.expect(",", "strides", ":")
        return Strided(tuple(self.listed(self.stride, "[]")), offset)

    def stride(self) -> int | None:
        return None if self.accept("?") else self.integer()

    def _dialect_type(self, name: str, start: int) -> Type:
        if name == "!tosa.shape":
            self.expect("<")
            rank = self.integer()
            if not 0 <= rank <= LONGEST_LIST:
                self.fail(f"the rank of a shape must be from 0 to {LONGEST_LIST:,}", start)
            self.expect(">")
            return ShapeType(rank)
        if name == str(MXINT8):
            return MXINT8
        if name == "!quant.uniform":
            opening = self.pos
            if quantized := self._quantized():
                return quantized
            self.pos = opening
        elif "." in name and (plugged := self._plugged_type(name)):
            return plugged
        if self.peek("<"):
            return OpaqueType(f"{name}<{self.bracketed()}>")
        if "." in name:
            return OpaqueType(name)
        return self.type_aliases.get(name) or self.fail(f"the type alias {name} is not defined", start)

    def _quantized(self) -> QuantizedType | None:
        """None for the forms that tosaref has no values for: float or vast storage, and scales for each block."""
        self.expect("<")
        stored = _INTEGER_TYPE.fullmatch(self.word())
        if not stored or int(stored[3]) > 64:
            return None
        storage = IntegerType(int(stored[3]), "u" if "u" in stored[0] else "")
        limits = None
        if self.accept("<"):
            low = self.integer()
            self.expect(":")
            limits = low, self.integer()
            if has_values(storage) and not all(_fits(limit, storage) for limit in limits):
                self.fail(f"the limits {low} and {limits[1]} do not fit in {stored[0]}")
            self.expect(">")
        self.expect(":")
        expressed = self.type()
        axis = None
        if self.accept(":"):
            if self.peek("{"):
                return None
            axis = self.integer()
        self.expect(",")
        pairs = [self._scale()] if axis is None else self.listed(self._scale, "{}")
        self.expect(">")
        scales, zero_points = tuple(scale for scale, _ in pairs), tuple(zero for _, zero in pairs)
        return QuantizedType(storage, expressed, scales, zero_points, axis, limits)

    def _scale(self) -> tuple[float, int]:
        scale = float(self.take(_SCALE) or self.fail("expected a scale"))
        return scale, self.integer() if self.accept(":") else 0


def _fits(value: int, storage: IntegerType) -> bool:
    return 0 <= value + (0 if storage.sign == "u" else 1 << storage.width - 1) < 1 << storage.width
