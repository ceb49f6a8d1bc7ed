"""What a user states about a function's arguments: their shapes, and the ranges of their values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, inf
from typing import TypeAlias, TypeVar

import ml_dtypes
import numpy as np

from tosaref.files import Function
from tosaref.files.functions import is_function
from tosaref.files.names import input_ports, names_in
from tosaref.ir import (
    Array,
    Domain,
    FloatType,
    Operation,
    Type,
    UsageError,
    dtype_of,
    integer_range,
    shape_of,
    shapes_agree,
    storage_of,
)

Sizes: TypeAlias = tuple[int | None, ...]
Range: TypeAlias = tuple[float, float]
Shapes: TypeAlias = Mapping[str | int, Sequence[int | None]] | Iterable[str]
Ranges: TypeAlias = Mapping[str | int, Range] | Iterable[str]
T = TypeVar("T")


@dataclass(frozen=True)
class Preconditions:
    """Each is for an argument's name, without its `%`, or its position. A size of None stays free."""

    shapes: tuple[tuple[str, Sizes], ...] = ()
    ranges: tuple[tuple[str, Range], ...] = ()

    @staticmethod
    def of(shape: Shapes = (), range: Ranges = ()) -> Preconditions:
        """From mappings, or from the values of `--shape` and `--range`."""
        return Preconditions(tuple(map(_shape, _spelled(shape, "x"))), tuple(map(_range, _spelled(range, ":"))))

    def __bool__(self) -> bool:
        return bool(self.shapes or self.ranges)

    @property
    def flags(self) -> list[str]:
        shapes = [f"--shape={text}" for text in _spelled(dict(self.shapes), "x")]
        return [*shapes, *(f"--range={name}={low}:{high}" for name, (low, high) in self.ranges)]

    def shapes_for(self, function: Function) -> list[Sizes | None]:
        """Each argument's declared shape, with the stated sizes filled in."""
        shapes = [shape_of(type_) for type_ in function.signature.inputs]
        for position, sizes in _placed("--shape", self.shapes, function).items():
            declared, argument = shapes[position], function.op.body.arguments[position]
            if not shapes_agree(sizes, declared):
                raise UsageError(f"--shape {_joined(sizes, 'x')} does not fit {argument.name}, a {argument.type}")
            shapes[position] = tuple(a if b is None else b for a, b in zip(declared or sizes, sizes))
        return shapes

    def ranges_for(self, function: Function) -> dict[int, Range]:
        """By position, the least and the greatest value of the argument's type that are in its stated range."""
        ranges = {}
        for position, (low, high) in _placed("--range", self.ranges, function).items():
            argument = function.op.body.arguments[position]
            ranges[position] = least, greatest = _held(low, high, argument.type)
            if least > greatest:
                raise UsageError(f"--range {low}:{high} holds no value of {argument.name}, a {argument.type}")
        return ranges

    def narrowed(self, function: Function, domains: Sequence[Domain]) -> list[Domain]:
        """The arguments' domains within the stated ranges, which prevail where the two conflict."""
        narrowed = list(domains)
        for position, (low, high) in self.ranges_for(function).items():
            domain = Domain(low, high) & domains[position]
            narrowed[position] = replace(
                domain,
                nonzero=domain.nonzero and domain.high >= 1,
                distinct=domain.distinct and domain.low == 0,
                mirrored=domain.mirrored and domain.high > 0,
            )
        return narrowed

    def hold(self, function: Function, inputs: Sequence[Array]) -> bool:
        if not all(shapes_agree(array.shape, shape) for array, shape in zip(inputs, self.shapes_for(function))):
            return False
        ranges = self.ranges_for(function).items()
        return all(low <= value <= high for n, (low, high) in ranges for value in _extremes(inputs[n]))


NONE = Preconditions()


def _extremes(array: Array) -> list[float]:
    wide = array if array.dtype.kind in "iub" else array.astype(np.float64)
    return [wide.min().item(), wide.max().item()] if array.size else []


def _joined(parts: Iterable[object], separator: str) -> str:
    return separator.join("?" if part is None else str(part) for part in parts)


def _spelled(given: Shapes | Ranges, separator: str) -> list[str]:
    if not isinstance(given, Mapping):
        return [given] if isinstance(given, str) else list(map(str, given))
    listed = {name: parts if isinstance(parts, Iterable) else [parts] for name, parts in given.items()}
    return [
        f"{name}={parts if isinstance(parts, str) else _joined(parts, separator)}" for name, parts in listed.items()
    ]


def _shape(text: str) -> tuple[str, Sizes]:
    if not (match := re.fullmatch(r"%?([^=]+)=((?:[0-9]{1,18}|\?)(?:x(?:[0-9]{1,18}|\?))*)?", text)):
        raise UsageError(f"--shape takes NAME=SIZES, such as x=2x3 or 0=2x?, not {text!r}")
    return match[1], tuple(None if size == "?" else int(size) for size in re.findall("[^x]+", match[2] or ""))


def _range(text: str) -> tuple[str, Range]:
    name, _, ends = text.removeprefix("%").partition("=")
    try:
        low, high = (int(end) if end.lstrip("+-").isdigit() else float(end) for end in ends.split(":"))
    except ValueError:
        raise UsageError(f"--range takes NAME=LOW:HIGH, such as x=0:255, not {text!r}") from None
    if not low <= high:
        raise UsageError(f"--range {text} is empty: LOW must be a number that is no more than HIGH")
    return name, (low, high)


def _position(name: str, function: Operation) -> int | None:
    """A number is always a position, and `arg1` is one unless an argument has that name."""
    names = [[known.removeprefix("%") for known in each] for each in names_in(function)]
    if not name.isdigit() and (bearers := [n for n, known in enumerate(names) if name in known]):
        if bearers[1:]:
            raise UsageError(f"{name!r} names more than one argument, so use its position")
        return bearers[0]
    number = name.removeprefix("arg")
    return int(number) if number.isdecimal() and int(number) < len(names) else None


def _placed(flag: str, stated: Iterable[tuple[str, T]], function: Function) -> dict[int, T]:
    """By position. What names an argument of another function is left out."""
    placed: dict[int, T] = {}
    for name, value in stated:
        position = _position(name, function.op)
        if position in placed:
            raise UsageError(f"{flag} is given twice for {function.op.body.arguments[position].name}")
        if position is not None:
            placed[position] = value
        elif all(_position(name, op) is None for op in function.module.walk() if is_function(op) and op.regions[0]):
            names = ", ".join(port.name for port in input_ports(function)) or "none"
            raise UsageError(f"{flag}: @{function.name} has no argument {name}; it has {names}")
    return placed


def _held(low: float, high: float, type_: Type) -> Range:
    if not isinstance(storage_of(type_), FloatType):
        least, greatest = integer_range(type_)
        if low > greatest or high < least:
            return inf, -inf
        return ceil(max(low, least)), floor(min(high, greatest))
    return _at_least(low, type_), -_at_least(-high, type_)


def _at_least(bound: float, type_: Type) -> float:
    """The least finite float of the type that is not below `bound`, or else infinity."""
    dtype = dtype_of(type_)
    largest = float(ml_dtypes.finfo(dtype).max)
    if bound > largest:
        return inf
    nearest = np.array(float(max(bound, -largest))).astype(dtype)
    return float(nearest if float(nearest) >= bound else np.nextafter(nearest, np.array(largest, dtype)))
