"""The bodies that follow from an operation's name, which only the generic form writes out.

A body that is written out is kept, since that is what MLIR lowers, whatever the operation's name says.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from tosaref.ir import (
    I1,
    INDEX,
    Attribute,
    Block,
    FloatType,
    IllegalError,
    IndexType,
    IntegerType,
    Number,
    Operation,
    Type,
    Upgrade,
    Value,
    element_of,
)
from tosaref.ir.types import ComplexType, bit_width

Formula: TypeAlias = int | Number | tuple[Any, ...]
"""An operand's position (-1 is the output), a constant, or a function's name and its arguments.

A cast goes to the type that follows its argument, or else to the output's. `index` takes the number of a loop.
"""

Cast: TypeAlias = Literal["cast_signed", "cast_unsigned"]

PRODUCT: Formula = ("add", -1, ("mul", ("cast", 0), ("cast", 1)))
ARITY = {
    **dict.fromkeys(("exp", "log", "abs", "ceil", "floor", "negf", "reciprocal", "round", "sqrt", "rsqrt"), 1),
    **dict.fromkeys(("square", "tanh", "erf"), 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "div_unsigned", "powf"), 2),
    **dict.fromkeys(("max_signed", "min_signed", "max_unsigned", "min_unsigned"), 2),
    "select": 3,
}
"""The functions that a formula, or the `kind` of linalg.elementwise, can name."""

_BINARY = {
    "add": ("addf", "addi", "ori"),
    "sub": ("subf", "subi", "subi"),
    "mul": ("mulf", "muli", "andi"),
    "div": ("divf", "divsi", "divsi"),
    "div_unsigned": ("divui", "divui", "divui"),
    "max_signed": ("maximumf", "maxsi", "maxsi"),
    "min_signed": ("minimumf", "minsi", "minsi"),
    "max_unsigned": ("maximumf", "maxui", "maxui"),
    "min_unsigned": ("minimumf", "minui", "minui"),
}
"""The arith operation for floats, for integers and for i1."""
_IRREGULAR = {"abs": "math.absf", "negf": "arith.negf", "select": "arith.select"}
_GREATER_OR_LESS = {"max_signed": 2, "min_signed": 4}
"""The predicates `ogt` and `olt`."""


def has_implied_body(name: str) -> bool:
    """Whether this is a linalg operation whose body follows from its name. MLIR drops such a body when it prints."""
    return name.startswith("linalg.") and name not in ("linalg.generic", "linalg.map", "linalg.reduce")


def implied_body(formula: Formula | Callable[[Operation], Formula], casts: bool = False) -> Upgrade:
    """With `casts`, a `cast` attribute can make the formula's casts unsigned."""

    def rewrite(op: Operation, release: int) -> None:
        op.attributes.pop("linalg.memoized_indexing_maps", None)
        if op.operands and not op.regions:
            builder = _Builder(op, release, unsigned=casts and str(op.get("cast", "")) == "cast_unsigned")
            builder.finish(builder.value(formula(op) if callable(formula) else formula))

    return Upgrade(rewrite)


def chosen_body(attribute: str, default: str | None = None, casts: bool = False) -> Upgrade:
    """The function that an attribute names. With `casts`, the inputs are first cast to the output's type."""

    def formula(op: Operation) -> Formula:
        function, count = op.get(attribute, default), len(op.operands) - 1
        if not isinstance(function, str) or ARITY.get(function, count) != count:
            raise IllegalError(f"'{attribute}' must name a function of {count} inputs")
        return (function, *(("cast", position) if casts else position for position in range(count)))

    return implied_body(formula, casts)


class _Builder:
    """Writes a formula as arith and math operations, as MLIR's parser does."""

    def __init__(self, op: Operation, release: int, unsigned: bool) -> None:
        self.op, self.release, self.unsigned = op, release, unsigned
        self.block = Block([Value(element_of(value.type)) for value in op.operands])

    def value(self, formula: Formula) -> Value:
        if isinstance(formula, int):
            if formula >= len(self.block.arguments):
                raise IllegalError(f"needs more than {len(self.block.arguments)} operands")
            return self.block.arguments[formula]
        if isinstance(formula, Number):
            return self._emit("arith.constant", [], formula.type, value=formula)
        function, *parts = formula
        if function == "index":
            return self._emit("linalg.index", [], INDEX, dim=Number(parts[0]))
        target = parts.pop() if parts and isinstance(parts[-1], Type) else self.block.arguments[-1].type
        operands = [self.value(part) for part in parts]
        if not operands:
            raise IllegalError("needs an input")
        type_ = operands[-1].type
        if function in ("cast", "cast_unsigned"):
            name = _conversion(type_, target, self.unsigned or function == "cast_unsigned", self.release)
            return self._emit(f"arith.{name}", operands, target) if name else operands[0]
        if function in ("add", "sub", "mul", "div") and isinstance(type_, ComplexType):
            return self._emit(f"complex.{function}", operands, type_)
        if function in _GREATER_OR_LESS and isinstance(type_, FloatType) and self.release <= 13:
            holds = self._emit("arith.cmpf", operands, I1, predicate=Number(_GREATER_OR_LESS[function]))
            return self._emit("arith.select", [holds, *operands], type_)
        if function in _BINARY:
            column = 0 if isinstance(type_, FloatType) else 2 if type_ == I1 and self.release >= 15 else 1
            return self._emit(f"arith.{_BINARY[function][column]}", operands, type_)
        if function == "square":
            return self._emit("arith.mulf", operands * 2, type_)
        if function == "reciprocal":
            return self._emit("arith.divf", [self.value(Number(1.0, type_)), *operands], type_)
        return self._emit(_IRREGULAR.get(function, f"math.{function}"), operands, type_)

    def finish(self, result: Value) -> None:
        self.block.operations.append(Operation.build("linalg.yield", [result], location=self.op.location))
        self.op.regions = [[self.block]]

    def _emit(self, name: str, operands: list[Value], type_: Type, **attributes: Attribute) -> Value:
        op = Operation.build(name, operands, [type_], attributes, location=self.op.location)
        self.block.operations.append(op)
        return op.results[0]


def _conversion(source: Type, target: Type, unsigned: bool, release: int) -> str | None:
    """The arith operation that casts. Without one the value stays as it is, and verification reports the types."""
    sign = "u" if unsigned else "s"
    match source, target:
        case IntegerType(width=old), IntegerType(width=new) if old != new:
            return "trunci" if old > new else f"ext{sign}i"
        case FloatType(), FloatType() if bit_width(source) != bit_width(target):
            return "truncf" if bit_width(source) > bit_width(target) else "extf"
        case FloatType(), FloatType() if source != target and release > 22:
            return "convertf"
        case IntegerType(), FloatType():
            return f"{sign}itofp"
        case FloatType(), IntegerType():
            return f"fpto{sign}i"
        case IndexType(), IntegerType():
            return "index_cast"
    return None
