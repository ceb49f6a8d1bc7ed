"""The attributes that scalar operations share."""

from __future__ import annotations

from typing import Annotated, Literal, get_args

from tosaref.dialects.arith.rounding import Mode
from tosaref.ir import Attribute, Attributes, DialectAttribute, IllegalError, Reader

ModeName = Literal["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"]
IntegerPredicate = Literal["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FloatPredicate = Literal[
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"
]


def _flag_set(*known: str) -> Reader:
    def read(attribute: Attribute) -> frozenset[str] | None:
        if not isinstance(attribute, DialectAttribute) or attribute.body is None:
            return None
        found = frozenset(flag.strip() for flag in attribute.body.split(",")) - {"none"}
        if unknown := found.difference(known):
            raise IllegalError(f"#{attribute.name} has no flag '{min(unknown)}'")
        return frozenset(known) if "fast" in found else found

    return Reader("a set of flags", read)


FastMathFlags = Annotated[
    frozenset[str], _flag_set("reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "fast")
]
"""`fast` brings all the others with it."""
OverflowFlags = Annotated[frozenset[str], _flag_set("nsw", "nuw")]


class FastMath(Attributes):
    fastmath: FastMathFlags = frozenset()


class Rounded(FastMath):
    roundingmode: ModeName = "to_nearest_even"

    @property
    def mode(self) -> Mode:
        return Mode(get_args(ModeName).index(self.roundingmode))


class Overflow(Attributes):
    overflowFlags: OverflowFlags = frozenset()


class Exactness(Attributes):
    isExact: bool = False


class Sign(Attributes):
    nonNeg: bool = False


class IntegerComparison(Attributes):
    predicate: IntegerPredicate


class FloatComparison(FastMath):
    predicate: FloatPredicate
