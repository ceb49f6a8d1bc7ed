"""The record of attributes that an operator's keyword parameters describe."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np

from tosaref.dialects.tosa.numerics import rounded, wrapped
from tosaref.ir import (
    Attribute,
    Attributes,
    Dense,
    FloatType,
    IntegerType,
    Number,
    Reader,
    Type,
    has_values,
    integer_range,
    plain,
)

Older: TypeAlias = Annotated[bool, "older"]
"""Marks a keyword that is no attribute. It is true if the operation's `older` has its name."""


class LocalBound(Attributes):
    local_bound: bool = False


class Keyword(NamedTuple):
    name: str
    annotation: Any
    default: Any


@cache
def keywords_of(function: Callable[..., Any]) -> tuple[Keyword, ...]:
    found = [entry for entry in inspect.signature(function).parameters.values() if entry.kind is entry.KEYWORD_ONLY]
    hints = get_type_hints(function, include_extras=True) if found else {}
    return tuple(Keyword(entry.name, hints[entry.name], entry.default) for entry in found)


@cache
def record_of(keywords: tuple[Keyword, ...], base: type) -> type[Attributes]:
    """`base`, with a field for each keyword."""
    defaults = {name: default for name, _, default in keywords if default is not inspect.Parameter.empty}
    annotations = {name: _field(annotation) for name, annotation, _ in keywords}
    return type("Keywords", (base,), {"__annotations__": annotations, **defaults}) if keywords else base


def _field(annotation: Any) -> Any:
    reader = case_of(annotation) if get_origin(annotation) is Literal else _READERS.get(annotation)
    return Annotated[annotation, reader] if reader else annotation


def case_of(enumeration: Any) -> Reader:
    """TOSA's enumerations are closed, and never written by number."""
    cases = get_args(enumeration)

    def read(attribute: Attribute) -> str | None:
        return case if not isinstance(attribute, Dense) and (case := plain(attribute)) in cases else None

    return Reader(f"one of {', '.join(cases)}", read)


def _element_type(attribute: Attribute) -> Type | None:
    return attribute if isinstance(attribute, IntegerType | FloatType) and has_values(attribute) else None


def _number(number: Attribute) -> Any:
    """As the number's own type holds it."""
    if not isinstance(number, Number):
        return number if isinstance(number, bool) else None
    if isinstance(number.type, FloatType):
        return float(rounded(np.float64(number.value), number.type))
    if isinstance(number.value, int) and has_values(number.type):
        low, high = integer_range(number.type)
        if low <= number.value <= high and 1 < high < 2**64:
            return number.value
        return wrapped(np.uint64(number.value % 2**64), number.type).item()
    return number.value


_READERS: dict[Any, Reader] = {Type: Reader("an element type", _element_type), float: Reader("a number", _number)}
