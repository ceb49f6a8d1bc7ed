"""Mutations of constants, of counts and positions, and of the parameters of a schedule or a pass."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf, nan, prod

import numpy as np

from tosaref.generate.mutants.specimen import NoSiteError, Specimen
from tosaref.generate.programs import Choices
from tosaref.ir import (
    DYNAMIC,
    I1,
    Attribute,
    Dense,
    DenseArray,
    FloatType,
    IndexType,
    IntegerType,
    Number,
    Operation,
    Type,
    VectorType,
    has_values,
    integer_range,
    static_shape,
    storage_of,
)
from tosaref.ir.types import bit_width

_FLOATS = (0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -2.5, 3.0, 100.0, inf, -inf, nan)
_MOST_ELEMENTS = 4096
_COUNTS = re.compile(r"((?<![\w-])[\w-]*(?:size|factor|threshold|depth|seed|tolerance)s?=)(\d+(?:,\d+)*)(?![\w.])")
"""Options that tune a pass. Others may state a fact about the target, or waive a check."""


def nearby(choices: Choices, old: int) -> int:
    options = (old + 1, old - 1, old + 2, old * 2, old // 2, -old, 0, 1, -1, 2, 3)
    return choices.pick([new for new in options if new != old])


def _count_near(choices: Choices, old: int) -> int:
    return choices.pick([new for new in (old + 1, old - 1, old * 2, old // 2, 0, 1, 2, 3, 5) if 0 <= new != old])


def element_near(choices: Choices, old: float, type_: Type) -> int | float:
    """An index stays small, since nothing is promised of arithmetic near its ends."""
    element = storage_of(type_)
    if isinstance(element, FloatType):
        return choices.pick(_FLOATS)
    if element == I1:
        return not old
    low, high = integer_range(element)
    new = nearby(choices, int(old))
    if isinstance(element, IntegerType) and choices.boolean():
        new = choices.pick((low, high, low + 1, high - 1, element.width - 1, element.width, high // 2 + 1))
    return (new - low) % (high - low + 1) + low


def is_plain(type_: Type) -> bool:
    """Whether NumPy computes with its elements."""
    is_real = isinstance(storage_of(type_), IntegerType | IndexType | FloatType)
    return is_real and has_values(type_) and bit_width(type_) <= 64


def is_small(type_: Type) -> bool:
    shape = static_shape(type_)
    return is_plain(type_) and shape is not None and 0 < prod(shape) <= _MOST_ELEMENTS


def _dense_near(choices: Choices, old: Dense) -> Dense:
    """Another splat, one other element, or elements that all differ."""
    array = np.array(old.array)
    with np.errstate(all="ignore"):
        new = np.array(element_near(choices, array.flat[0], old.type)).astype(array.dtype)
        if (kind := choices.integer(0, 2)) == 0 or (isinstance(old.type, VectorType) and old.type.scalable):
            return Dense.of(new, old.type)
        if kind == 1:
            array.flat[choices.integer(0, array.size - 1)] = new
            return Dense.of(array, old.type)
        most = 100 if isinstance(storage_of(old.type), FloatType) else min(100, integer_range(old.type)[1])
        return Dense.of((np.arange(array.size) % (most + 1)).reshape(array.shape).astype(array.dtype), old.type)


def _is_value(attribute: Attribute) -> bool:
    return isinstance(attribute, Number | Dense) and is_small(attribute.type)


def other_constant(specimen: Specimen) -> str:
    op, name = specimen.site([op for op in specimen.free if not op.operands and op.results], _is_value)
    old = op.attributes[name]
    if isinstance(old, Dense):
        op.attributes[name] = _dense_near(specimen.choices, old)
    else:
        op.attributes[name] = Number(element_near(specimen.choices, old.value, old.type), old.type)
    return f"the value of {op.name}"


def _is_integer(attribute: Attribute) -> bool:
    return isinstance(attribute, Number) and type(attribute.value) is int


def other_number(specimen: Specimen) -> str:
    """A step, an axis, or a predicate, which the generic form has as a number."""
    return _renumbered(specimen, [op for op in specimen.free if op.operands or op.regions])


def _renumbered(specimen: Specimen, ops: Iterable[Operation]) -> str:
    op, name = specimen.site(ops, lambda attribute: _is_integer(attribute) and attribute.value >= 0)
    old = op.attributes[name]
    new = specimen.other(range(16), old.value) if name == "predicate" else _count_near(specimen.choices, old.value)
    op.attributes[name] = replace(old, value=new)
    return f"{name} of {op.name}"


def _entries(attribute: Attribute) -> list[int]:
    """Those of a list of integers, in any of its spellings."""
    match attribute:
        case DenseArray(values, IntegerType(width)) if width > 1:
            return list(values)
        case tuple() if all(map(_is_integer, attribute)):
            return [entry.value for entry in attribute]
        case Dense() if storage_of(attribute.type) == IntegerType(64) and is_small(attribute.type):
            return attribute.listed()
    return []


def _with_entries(attribute: Attribute, entries: Sequence[int]) -> Attribute:
    if isinstance(attribute, DenseArray):
        return replace(attribute, values=tuple(entries))
    if isinstance(attribute, Dense):
        return Dense.of(np.array(entries, np.int64).reshape(attribute.array.shape), attribute.type)
    return tuple(replace(old, value=new) for old, new in zip(attribute, entries))


def other_list(specimen: Specimen) -> str:
    """Offsets, strides, positions or a permutation."""
    return _relisted(specimen, [op for op in specimen.free if op.operands])


def _relisted(specimen: Specimen, ops: Iterable[Operation]) -> str:
    op, name = specimen.site(ops, lambda attribute: bool(_entries(attribute)))
    entries, choices = _entries(op.attributes[name]), specimen.choices
    is_permutation = len(entries) > 1 and sorted(entries) == list(range(len(entries)))
    if choices.integer(0, 3) < (3 if is_permutation else 1):
        first = specimen.pick(range(len(entries)))
        second = specimen.pick(n for n, entry in enumerate(entries) if entry != entries[first])
        entries[first], entries[second] = entries[second], entries[first]
    else:
        position = specimen.pick(n for n, entry in enumerate(entries) if entry != DYNAMIC)
        entries[position] = _count_near(choices, entries[position])
    op.attributes[name] = _with_entries(op.attributes[name], entries)
    return f"{name} of {op.name}"


def other_schedule(specimen: Specimen) -> str:
    """A parameter of a step that changes the payload. Matchers keep theirs, so that the step still has a subject."""
    steps = [op for op in specimen.schedule if "match" not in op.name and "handle" not in op.name]
    try:
        return _relisted(specimen, steps)
    except NoSiteError:
        return _renumbered(specimen, steps)


def other_options(pipeline: str, choices: Choices) -> str:
    """The pipeline with one other size or factor in the options of its passes, if they have any."""
    if not (found := list(_COUNTS.finditer(pipeline))):
        return pipeline
    option = choices.pick(found)
    counts = option[2].split(",")
    position = choices.integer(0, len(counts) - 1)
    counts[position] = str(max(1, _count_near(choices, int(counts[position]))))
    return f"{pipeline[: option.start(2)]}{','.join(counts)}{pipeline[option.end() :]}"
