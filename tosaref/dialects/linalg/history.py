"""linalg's old spellings, and the bodies of its named operations, which only the generic form writes out.

A body that is written out is kept, since that is what MLIR lowers, whatever the operation's name says.
"""

from __future__ import annotations

from tosaref.dialects.linalg.named import ARITY, NAMED, OLD_NAMES, PRODUCT, Formula
from tosaref.ir import (
    F64,
    I1,
    I32,
    INDEX,
    AffineMap,
    Attribute,
    Block,
    DenseArray,
    DialectAttribute,
    FloatType,
    IllegalError,
    IndexType,
    IntegerType,
    Number,
    Operation,
    Type,
    Value,
    dtype_of,
    element_of,
    shape_of,
)
from tosaref.ir.legacy_history import evidence, renamed, upgrade

for _old, (_new, _last) in OLD_NAMES.items():
    renamed(_last, {_old: _new})
renamed(20, {"tensor.pack": "linalg.pack", "tensor.unpack": "linalg.unpack"})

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
_CHOSEN_BY = {"linalg.elementwise": "kind", "linalg.elemwise_unary": "fun", "linalg.elemwise_binary": "fun"}


@upgrade("linalg.generic")
def iterator_types(op: Operation, release: int) -> None:
    """They were strings up to release 15."""
    if isinstance(kinds := op.attributes.get("iterator_types"), tuple):
        op.attributes["iterator_types"] = tuple(
            DialectAttribute("linalg.iterator_type", kind) if isinstance(kind, str) else kind for kind in kinds
        )


@evidence("linalg.fill", "linalg.copy")
def positional(op: Operation) -> int | None:
    """Up to release 14 these had two plain operands."""
    return None if {"operandSegmentSizes", "operand_segment_sizes"} & op.attributes.keys() else 14


@upgrade("linalg.fill", "linalg.copy")
def without_segments(op: Operation, release: int) -> None:
    op.attributes.setdefault("operandSegmentSizes", DenseArray((1, 1), I32))


@upgrade(*NAMED, *_CHOSEN_BY, "linalg.contract", "linalg.transpose", "linalg.broadcast")
def implicit_body(op: Operation, release: int) -> None:
    op.attributes.pop("linalg.memoized_indexing_maps", None)
    if op.regions or not op.operands:
        return
    formula, casts = _formula(op)
    builder = _Builder(op, release, unsigned=casts and str(op.get("cast", "")) == "cast_unsigned")
    builder.finish(builder.value(formula))


@upgrade("linalg.fill_rng_2d")
def random_body(op: Operation, release: int) -> None:
    """A step of a linear congruential generator for each index, scaled to lie between the two bounds."""
    op.attributes.pop("linalg.memoized_indexing_maps", None)
    if op.regions or len(op.operands) != 4:
        return
    builder = _Builder(op, release, unsigned=False)
    low, high, seed = range(3)
    state: Formula = seed
    for loop in range(2):
        mixed = ("add", ("cast", ("index", loop), I32), state)
        state = ("add", ("mul", mixed, Number(1103515245, I32)), Number(12345, I32))
    positive = ("add", ("cast", state, F64), Number(2147483647.0, F64))
    scale = ("mul", ("sub", high, low), Number(2.3283064e-10, F64))
    builder.finish(builder.value(("cast", ("add", ("mul", positive, scale), low))))


@upgrade(*(name for name, definition in NAMED.items() if definition.user_maps), "linalg.elementwise")
def default_maps(op: Operation, release: int) -> None:
    if op.operands:
        rank = len(shape_of(op.operands[-1].type) or ())
        same = (AffineMap.of(rank, range(rank)),) * len(op.operands)
        op.attributes.setdefault("indexing_maps", NAMED[op.name].maps(rank) if op.name in NAMED else same)


@upgrade("linalg.copy")
def permuted_copy(op: Operation, release: int) -> None:
    """Up to release 14 a copy could permute either operand, which makes it a generic."""
    names = ("inputPermutation", "outputPermutation")
    if op.operands and any(name in op.attributes for name in names):
        rank = len(shape_of(op.operands[-1].type) or ())
        op.old_name, op.name = op.spelled, "linalg.generic"
        op.attributes["indexing_maps"] = tuple(
            op.attributes.pop(name, AffineMap.of(rank, range(rank))) for name in names
        )
        op.attributes["iterator_types"] = (DialectAttribute("linalg.iterator_type", "parallel"),) * rank


@upgrade("linalg.map")
def output_argument(op: Operation, release: int) -> None:
    """Before release 22 the body had no argument for the output."""
    if len(op.body.arguments) == len(op.operands) - 1:
        op.body.arguments.append(Value(element_of(op.operands[-1].type)))


def _formula(op: Operation) -> tuple[Formula, bool]:
    """What the body computes, and whether the `cast` attribute applies."""
    if op.name in NAMED:
        return NAMED[op.name].formula, NAMED[op.name].casts
    if op.name not in _CHOSEN_BY:
        return (PRODUCT, True) if op.name == "linalg.contract" else (0, False)
    defaults = {"linalg.elemwise_unary": "exp", "linalg.elemwise_binary": "add"}
    function = op.get(_CHOSEN_BY[op.name], defaults.get(op.name))
    if not isinstance(function, str) or ARITY.get(function, len(op.operands) - 1) != len(op.operands) - 1:
        raise IllegalError(f"'{_CHOSEN_BY[op.name]}' must name a function of {len(op.operands) - 1} inputs")
    inputs = range(len(op.operands) - 1)
    return (function, *(("cast", position) if op.name in defaults else position for position in inputs)), True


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
            name = _conversion(type_, target, unsigned=self.unsigned or function == "cast_unsigned")
            return self._emit(f"arith.{name}", operands, target) if name else operands[0]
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


def _conversion(source: Type, target: Type, unsigned: bool) -> str | None:
    """The arith operation that casts. Without one the value stays as it is, and verification reports the types."""
    sign = "u" if unsigned else "s"
    match source, target:
        case IntegerType(width=old), IntegerType(width=new) if old != new:
            return "trunci" if old > new else f"ext{sign}i"
        case FloatType(), FloatType() if dtype_of(source).itemsize != dtype_of(target).itemsize:
            return "truncf" if dtype_of(source).itemsize > dtype_of(target).itemsize else "extf"
        case IntegerType(), FloatType():
            return f"{sign}itofp"
        case FloatType(), IntegerType():
            return f"fpto{sign}i"
        case IndexType(), IntegerType():
            return "index_cast"
    return None
