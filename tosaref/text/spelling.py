"""The text of attributes."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tosaref.ir import (
    Array,
    Attribute,
    Dense,
    DenseArray,
    DialectAttribute,
    FloatType,
    Number,
    Symbol,
    Type,
    Unit,
    dtype_of,
    storage_of,
)
from tosaref.ir.parts import bit_patterns, integers, is_wide, part_type
from tosaref.text.constants import element_bytes
from tosaref.text.scanner import WORD

_WORD = re.compile(WORD)
_LONGEST_LIST = 100


def quoted(text: str) -> str:
    """A string literal."""
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode()) + '"'


def name_text(name: str) -> str:
    """The name of a symbol or of an attribute, quoted if it must be."""
    return name if _WORD.fullmatch(name) else quoted(name)


def dictionary_text(attributes: Mapping[str, Attribute]) -> str:
    entries = (
        name_text(name) + ("" if isinstance(value, Unit) else f" = {attribute_text(value)}")
        for name, value in sorted(attributes.items())
    )
    return f"{{{', '.join(entries)}}}"


def attribute_text(attribute: Attribute) -> str:
    match attribute:
        case bool():
            return literal_text(attribute, None)
        case str():
            return quoted(attribute)
        case Number(value, type_):
            return f"{literal_text(value, type_)} : {type_}"
        case tuple():
            return f"[{', '.join(map(attribute_text, attribute))}]"
        case dict():
            return dictionary_text(attribute)
        case DenseArray(values, element):
            return f"array<{element}{': ' if values else ''}{', '.join(literal_text(v, element) for v in values)}>"
        case Dense():
            return f"dense<{_elements_text(attribute)}> : {attribute.type}"
        case Symbol(name):
            return "::".join(f"@{name_text(part)}" for part in name.split("::"))
        case Unit():
            return "unit"
        case DialectAttribute("loc", body):
            return f"loc({body})"
    return str(attribute)


def literal_text(value: Any, type_: Type | None) -> str:
    """A number without its type. MLIR's floats need a point, and it spells infinity and NaN by their bits."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, float) and not isinstance(type_, FloatType):
        return str(value)
    if math.isfinite(value) or not isinstance(type_, FloatType):
        mantissa, mark, exponent = repr(float(value)).partition("e")
        return mantissa + ("" if "." in mantissa else ".0") + mark + exponent
    dtype = dtype_of(type_)
    return f"0x{int(np.array(value).astype(dtype).view(f'u{dtype.itemsize}')):0{2 * dtype.itemsize}X}"


def _elements_text(dense: Dense) -> str:
    array, element = dense.array, storage_of(dense.type)
    if not array.size:
        return ""
    first = array[(0,) * array.ndim]
    if not any(array.strides) or (bit_patterns(array) == bit_patterns(np.asarray(first))).all():
        array = np.asarray(first)
    elif array.size > _LONGEST_LIST and array.dtype.kind != "b":
        raw = np.ascontiguousarray(array).view(np.uint8).reshape(-1, array.itemsize)
        return f'"0x{raw[:, : element_bytes(element)].tobytes().hex().upper()}"'

    def nested(item: Any) -> str:
        if isinstance(item, complex):
            return f"({','.join(literal_text(part, part_type(element)) for part in (item.real, item.imag))})"
        return f"[{', '.join(map(nested, item))}]" if isinstance(item, list) else literal_text(item, element)

    array = integers(array) if is_wide(array.dtype) else array
    return nested((_shortest(array) if isinstance(element, FloatType) else array).tolist())


def _shortest(array: Array) -> Array:
    """Doubles of few digits that round to these floats. MLIR reads a literal as a double, and then rounds that."""
    with np.errstate(all="ignore"):
        native = array if issubclass(array.dtype.type, np.floating) else array.astype(np.float32)
        short = np.reshape([float(np.format_float_scientific(value)) for value in native.flat], array.shape)
        return np.where(short.astype(array.dtype) == array, short, array.astype(np.float64))
