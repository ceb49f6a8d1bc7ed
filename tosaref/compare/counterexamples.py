"""Shows the inputs that a search found, to people and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from tosaref.files import Function
from tosaref.ir import Array, is_float
from tosaref.ir.parts import bit_patterns, in_parts, integers, is_wide
from tosaref.report import Report
from tosaref.report.differences import element_text

_MOST_PRINTED = 64
_MOST_LISTED = 8
_MOST_IN_JSON = 4096


def show(report: Report, function: Function, inputs: Sequence[Array]) -> None:
    named = [(argument.name, array) for argument, array in zip(function.op.body.arguments, inputs)]
    lines = [_text(f"  {name} = ", array) for name, array in named[:_MOST_PRINTED]]
    if len(named) > _MOST_PRINTED:
        lines.append(f"  and {len(named) - _MOST_PRINTED:,} more arguments")
    report.body = "\n".join([f"failing input of @{function.name}:", *lines])
    arguments = [
        {"name": name, "dtype": array.dtype.name, "shape": list(array.shape), "values": _values(array)}
        for name, array in named
    ]
    report.details["failing_input"] = {"function": function.name, "arguments": arguments}


def _text(prefix: str, array: Array) -> str:
    flat, sizes = array.ravel(), "x".join(map(str, array.shape))
    bits = bit_patterns(flat)
    if array.size <= _MOST_LISTED or (array.size <= _MOST_PRINTED and (bits != bits[0]).any()):
        text = np.array2string(array, 100, separator=", ", prefix=prefix, formatter={"all": element_text})
        return prefix + "\n".join(filter(None, text.splitlines()))
    _, firsts, counts = np.unique(bits, return_index=True, return_counts=True)
    commonest = firsts[counts.argmax()]
    others = np.flatnonzero(bits != bits[commonest])
    if len(others) > _MOST_LISTED:
        return f"{prefix}{sizes} elements: {', '.join(map(element_text, flat[:_MOST_LISTED]))}, ... (-o saves them all)"
    listed = [f"{list(map(int, np.unravel_index(n, array.shape)))} = {element_text(flat[n])}" for n in others]
    return f"{prefix}{sizes} elements, all {element_text(flat[commonest])}{' but ' * bool(listed)}{', '.join(listed)}"


def _values(array: Array) -> list[Any] | None:
    """In row-major order. JSON has no NaN or infinity, so those are text."""
    if array.size > _MOST_IN_JSON:
        return None
    array = integers(array) if is_wide(array.dtype) else in_parts(array)
    if not is_float(array):
        return list(array.ravel().tolist())
    return [number if isfinite(number) else str(number) for number in map(float, array.ravel())]
