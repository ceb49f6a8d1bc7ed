"""An operator's table of supported data types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tosaref.dialects.tosa.context import error_if, lenient, since_1_1
from tosaref.dialects.tosa.numerics import width_of
from tosaref.ir import FLOAT_DTYPES, FloatType, IllegalError, ShapeType, TensorType, Type, storage_of
from tosaref.ir.types import MXINT8

INT, FP, EITHER = "PRO-INT", "PRO-FP", "PRO-INT or PRO-FP"
INT4, INT16, BF16, E4M3, E5M2 = "EXT-INT4", "EXT-INT16", "EXT-BF16", "EXT-FP8E4M3", "EXT-FP8E5M2"
CONTROLFLOW, VARIABLE, FFT = "EXT-CONTROLFLOW", "EXT-VARIABLE", "EXT-FFT"
ROUNDING = {"DOUBLE_ROUND": "EXT-DOUBLEROUND", "INEXACT_ROUND": "EXT-INEXACTROUND"}
NO_PROFILE = ""
"""Marks a row that only MLIR has."""
INT64, SHAPE, MX_COMMON, MXFP_CONV = "EXT-INT64", "EXT-SHAPE", "EXT-MX-COMMON", "EXT-MXFP-CONV"
SINCE_1_1 = ", since 1.1"
"""Ends the profile of a row that TOSA 1.0 lacks."""


def added_in_1_1(rows: Mapping[str, str]) -> dict[str, str]:
    return {row: profile + SINCE_1_1 for row, profile in rows.items()}


INTEGERS = {"i8": INT, "i16": INT, "i32": INT}
FLOATS = {"f16": FP, "bf16": BF16, "f32": FP}
FP8 = {"f8E4M3FN": E4M3, "f8E5M2": E5M2}
WIDE = added_in_1_1({"i64": INT64})
MOVABLE = {"i1": EITHER, **INTEGERS, **FP8, **FLOATS}

MX_SCALE = "f8E8M0FNU"
MX_ELEMENTS = {
    "f4E2M1FN": "EXT-MX-FP4E2M1",
    "f6E2M3FN": "EXT-MX-FP6E2M3",
    "f6E3M2FN": "EXT-MX-FP6E3M2",
    "f8E4M3FN": "EXT-MX-FP8E4M3",
    "f8E5M2": "EXT-MX-FP8E5M2",
    str(MXINT8): "EXT-MX-INT8",
}
"""What a block can hold."""
MX = {MX_SCALE: MX_COMMON} | {name: extension for name, extension in MX_ELEMENTS.items() if name not in FP8}
"""The types that exist only for blocks."""

_FIXED = {"i1", "i8", "i16", "i32", "i48", "f32", "shape"}


def deduced(*elements: str) -> str:
    """`DEDUCE-EXT` for a row of floats: the extension of each type that has one."""
    return " and ".join(sorted({(FLOATS | FP8)[element] for element in elements} - {FP})) or FP


class Slot(NamedTuple):
    """An operand or result."""

    column: str
    loose: bool
    constant: bool
    variadic: bool

    @staticmethod
    def of(word: str) -> Slot:
        return Slot(word.strip("~!*"), "~" in word, "!" in word, "*" in word)


@dataclass(frozen=True, slots=True)
class Signature:
    """The element types of operands and results. See `Signature.of`."""

    operands: tuple[Slot, ...]
    results: tuple[Slot, ...]
    attributes: tuple[str, ...]
    columns: tuple[str, ...]
    rows: Mapping[tuple[str, ...], str]
    _faultless: dict[tuple[object, ...], str] = field(default_factory=dict, compare=False, repr=False)
    """The profile for each list of types that `check` has found to be just as a row of TOSA 1.0 has them."""

    @staticmethod
    def of(text: str, rows: Mapping[str, str]) -> Signature:
        """Read a text such as `in weight ~out in! weight! -> out; acc_type`.

        Each word is a fixed type (`i8`, `shape`) or names a column of the table; after the `;` come attributes that
        hold a type. `!` marks a compile-time constant, `*` one or more operands, and `~` an operand that MLIR lets
        differ in width from the rest of its column. A key of `rows` has a type for each column, in order of first
        mention, and its value is the profile or extension.
        """
        values, _, attributes = text.partition(";")
        operands, results = (tuple(map(Slot.of, side.split())) for side in values.split("->"))
        names = [slot.column for slot in operands + results if slot.column not in _FIXED] + attributes.split()
        table = {tuple(row.split()): profile for row, profile in rows.items()}
        return Signature(operands, results, tuple(attributes.split()), tuple(dict.fromkeys(names)), table)

    @property
    def variadic(self) -> bool:
        return bool(self.operands) and self.operands[-1].variadic

    def slots(self, operands: int) -> tuple[Slot, ...]:
        """One for each operand, then one for each result."""
        return self.operands + self.operands[-1:] * (operands - len(self.operands)) + self.results

    def check(self, names: Sequence[str], types: Sequence[Type], attributes: Mapping[str, Type]) -> str:
        """Hold the types of operands and results to the table, and give the profile or extension of their row.

        Types outside the table are tolerated where a row has the same kinds: boolean, integer or float.
        """
        key = (*map(type, types), *map(storage_of, types), *attributes.values())
        if profile := self._faultless.get(key):
            return profile
        bound: dict[str, tuple[str, Type]] = {}
        for name, slot, type_ in zip(names, self.slots(len(types) - len(self.results)), types):
            if not isinstance(type_, ShapeType if slot.column == "shape" else TensorType):
                raise IllegalError(f"{name} must be a {'shape' if slot.column == 'shape' else 'tensor'}, not {type_}")
            element = storage_of(type_)
            if slot.column in _FIXED:
                _check_fixed(name, slot.column, element)
            elif not slot.loose:
                _check_alike(*bound.setdefault(slot.column, (name, element)), name, element, loose=False)
        for name, slot, type_ in zip(names, self.operands, types):
            if slot.loose:
                _check_alike(name, storage_of(type_), *bound[slot.column], loose=True)
        found = {column: element for column, (_, element) in bound.items()} | dict(attributes)
        row = tuple(str(found[column]) for column in self.columns)
        profile = self.rows.get(row, NO_PROFILE)
        foreign = " and ".join(sorted({"f64", "i64"}.intersection(row)))
        unlisted = f"an operator on {foreign or ', '.join(row)} where its table of types has no such row"
        if profile.endswith(SINCE_1_1):
            since_1_1(unlisted)
        elif not profile:
            kinds = list(map(_kind, row))
            if not any(kinds == list(map(_kind, other)) for other in self.rows):
                allowed = "; ".join(", ".join(other) for other, needs in self.rows.items() if needs)
                raise IllegalError(f"is not defined for {', '.join(row)}, only for {allowed}")
            lenient(unlisted)
        elif not self.variadic and self._spells(row, types):
            self._faultless[key] = profile
        return profile

    def _spells(self, row: tuple[str, ...], types: Sequence[Type]) -> bool:
        """Whether every element type is the very one that the row gives it."""
        wanted = dict(zip(self.columns, row)) | {"shape": "index"}
        slots = self.operands + self.results
        return all(wanted.get(slot.column, slot.column) == str(storage_of(type_)) for slot, type_ in zip(slots, types))


def _kind(name: str) -> str:
    if name in FLOAT_DTYPES or name in MX:
        return "float"
    return "integer" if name != "i1" and (name == "index" or name.lstrip("sui").isdigit()) else name


def _check_fixed(name: str, wanted: str, element: Type) -> None:
    if wanted not in ("shape", str(element)):
        error_if(_kind(wanted) != _kind(str(element)), f"{name} must have {wanted} elements, not {element}")
        lenient(f"{element} elements in {name}, which takes {wanted}")


def _check_alike(first: str, wanted: Type, second: str, found: Type, loose: bool) -> None:
    if wanted == found:
        return
    # The storage of a quantized type is signless in MLIR, so its zero point may differ from it in sign alone.
    tolerated = same_width(wanted, found) or (loose and _kind(str(wanted)) == _kind(str(found)))
    error_if(not tolerated, f"{first} and {second} must have the same element type, but have {wanted} and {found}")
    lenient(f"{wanted} elements in {first} with {found} elements in {second}")


def same_width(a: Type, b: Type) -> bool:
    """Whether two element types differ in sign at most."""
    return a == b or (not isinstance(a, FloatType) and not isinstance(b, FloatType) and width_of(a) == width_of(b))
