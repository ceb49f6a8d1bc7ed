"""Reads an attribute as the annotation of an operator's keyword parameter describes it."""

from __future__ import annotations

from typing import Any, Literal, get_args, get_origin

import numpy as np

from tosaref.dialects.tosa.numerics import rounded, wrapped
from tosaref.ir import Attribute, Dense, FloatType, IllegalError, IntegerType, Number, Type, has_values, plain

_NOUNS = {bool: "true or false", int: "an integer", float: "a number", str: "a string", Dense: "a dense constant"}


def read(name: str, attribute: Attribute, annotation: Any) -> Any:
    """`annotation` is bool, int, float (any number), str, `Dense`, `Type`, a tuple of ints or a `Literal`."""
    value: Any = _number(attribute) if isinstance(attribute, Number) else attribute
    value = value if isinstance(value, Dense) else plain(value)
    options = get_args(annotation)
    if get_origin(annotation) is Literal:
        sound, noun = isinstance(value, str) and value in options, f"one of {', '.join(options)}"
    elif get_origin(annotation) is tuple:
        sound = isinstance(value, tuple) and all(type(entry) is int and abs(entry) < 2**63 for entry in value)
        sound = sound and (... in options or len(value) == len(options))
        noun = "a list of integers" if ... in options else f"a list of {len(options)} integers"
    elif annotation is Type:
        sound, noun = isinstance(value, IntegerType | FloatType) and has_values(value), "an element type"
    elif annotation is int:
        sound, noun = type(value) is int, _NOUNS[int]
    else:
        sound, noun = isinstance(value, int | float if annotation is float else annotation), _NOUNS[annotation]
    if not sound:
        shown = value.type if isinstance(value, Dense) else value
        raise IllegalError(f"the attribute '{name}' must be {noun}, but is {str(shown)[:80]}")
    return value


def _number(number: Number) -> Any:
    if isinstance(number.type, FloatType):
        return float(rounded(np.float64(number.value), number.type))
    if isinstance(number.value, int) and has_values(number.type):
        return wrapped(np.uint64(number.value % 2**64), number.type).item()
    return number.value
