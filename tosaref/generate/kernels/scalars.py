"""Arithmetic that is defined on every input, for bodies and for whole vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from tosaref.generate.kernels.text import Shape, Value, listed, type_of
from tosaref.generate.programs.choices import Choices

INTEGERS = ("i32", "i8", "i16", "i64")
FLOATS = ("f32", "f16", "f64", "bf16")
NUMBERS = (*INTEGERS, *FLOATS)
ELEMENTS = (*NUMBERS, "i1")

_STANDARD_NAMES = {
    "andi": "and", "ori": "or", "xori": "xor", "extsi": "sexti", "extui": "zexti", "extf": "fpext", "truncf": "fptrunc",
    "shli": "shift_left", "shrsi": "shift_right_signed", "shrui": "shift_right_unsigned", "divui": "divi_unsigned",
    "remui": "remi_unsigned", "divsi": "divi_signed", "remsi": "remi_signed",
}  # fmt: skip
"""Before release 14, these operations were in the standard dialect."""
_BY_COMPARISON = {"maxsi": "sgt", "minsi": "slt", "maxui": "ugt", "minui": "ult"}
_INTEGER_PREDICATES = ("slt", "ult", "eq", "ne", "sle", "sgt", "sge", "ule", "ugt", "uge")
_FLOAT_PREDICATES = ("olt", "ogt", "oeq", "one", "ole", "oge", "ult", "ugt", "ueq", "une", "ule", "uge", "ord", "uno")
_MATH = ("absf", "ceil", "floor", "exp", "sqrt", "round", "tanh")


def is_float(element: str) -> bool:
    return element in FLOATS


def width(element: str) -> int:
    return int(element.lstrip("bfi"))


def converts(source: str, target: str) -> bool:
    """Whether a named operation can cast the one to the other: f16 and bf16 have no conversion."""
    return {source, target} != {"f16", "bf16"}


class Block:
    """Operations in order. Nested blocks share `numbers`, so no name is used twice."""

    def __init__(self, choices: Choices, release: int, numbers: Iterator[int]) -> None:
        self.choices, self.release, self.numbers = choices, release, numbers
        self.lines: list[str] = []

    def nested(self) -> Block:
        return Block(self.choices, self.release, self.numbers)

    def fresh(self, element: str, kind: str = "", shape: Shape = ()) -> Value:
        return Value(f"%v{next(self.numbers)}", element, kind, shape)

    def emit(self, text: str, element: str, kind: str = "", shape: Shape = ()) -> Value:
        """Add an operation with one result. A `$` stands for its type."""
        value = self.fresh(element, kind, shape)
        self.lines.append(f"{value} = {text.replace('$', type_of(element, kind, shape))}")
        return value

    def arith(self, name: str) -> str:
        if self.release < (15 if name == "select" else 14):
            return _STANDARD_NAMES.get(name, name)
        return f"arith.{name}"

    def constant(self, element: str, kind: str = "", shape: Shape = (), number: int | None = None) -> Value:
        """Without `number`, a splat or a run of different values."""
        start = self.choices.pick((0, 1, -1, 2, 3, -7, 100)) if number is None else number
        step = self.choices.pick((0, 1, -3)) if number is None and prod(shape) > 1 else 0
        literals = [_literal(start + step * n, element) for n in range(prod(shape) if step else 1)]
        for size in reversed(shape if step else ()):
            literals = [f"[{listed(literals[n : n + size])}]" for n in range(0, len(literals), size)]
        text = f"dense<{literals[0]}> : $" if kind else literals[0] + " : $" * (element != "i1")
        return self.emit(f"{self.arith('constant')} {text}", element, kind, shape)

    def index(self, number: int) -> Value:
        return self.emit(f"{self.arith('constant')} {number} : $", "index")

    def binary(self, name: str, a: Value, b: Value) -> Value:
        if name in _BY_COMPARISON and self.release < 14:
            return self.select(self.compare(a, b, _BY_COMPARISON[name]), a, b)
        return self.emit(f"{self.arith(name)} {a}, {b} : $", a.element, a.kind, a.shape)

    def either_way(self, name: str, a: Value, b: Value) -> Value:
        return self.binary(name, b, a) if self.choices.boolean() else self.binary(name, a, b)

    def compare(self, a: Value, b: Value, predicate: str = "") -> Value:
        name, predicates = ("cmpf", _FLOAT_PREDICATES) if is_float(a.element) else ("cmpi", _INTEGER_PREDICATES)
        text = f"{self.arith(name)} {predicate or self.choices.pick(predicates)}, {a}, {b} : {a.type}"
        return self.emit(text, "i1", a.kind, a.shape)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        types = f"{condition.type}, $" if condition.kind else "$"
        return self.emit(f"{self.arith('select')} {condition}, {a}, {b} : {types}", a.element, a.kind, a.shape)

    def cast(self, x: Value, element: str, unsigned: bool = False) -> Value:
        """A float becomes an integer by way of a comparison, since most floats fit no integer."""
        if x.element == element:
            return x
        if not converts(x.element, element):
            return self.cast(self.cast(x, "f32"), element)
        if "index" in (x.element, element):
            if is_float(element) or element == "i1":
                return self.cast(self.cast(x, "i32"), element)
            name = "index_cast"
        elif is_float(x.element) and not is_float(element):
            return self.cast(self.compare(x, self.constant(x.element, x.kind, x.shape)), element, unsigned)
        elif is_float(x.element):
            name = "extf" if width(element) > width(x.element) else "truncf"
        elif is_float(element):
            name = "uitofp" if unsigned else "sitofp"
        else:
            name = "trunci" if width(element) < width(x.element) else "extui" if unsigned else "extsi"
        return self.emit(f"{self.arith(name)} {x} : {x.type} to $", element, x.kind, x.shape)

    def any_cast(self, x: Value, element: str) -> Value:
        return x if x.element == element else self.cast(x, element, self.choices.boolean())

    def combiners(self, element: str) -> Sequence[str]:
        """The operations that a reduction may apply in any order."""
        if not is_float(element):
            return ("addi", "muli", "andi", "ori", "xori", *_BY_COMPARISON)
        if self.release >= 18:
            return ("addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf")
        return ("addf", "mulf", "maxf", "minf") if self.release >= 14 else ("addf", "mulf")

    def step(self, a: Value, b: Value) -> Value:
        """Some function of two values of one type."""
        choices, floating = self.choices, is_float(a.element)
        form = choices.integer(0, 7)
        if form == 5:
            return self.select(self.compare(a, b), *choices.pick(((a, b), (b, a))))
        if form == 6:
            return self.unary(a)
        if form == 7 and floating:
            return self.either_way("divf", a, b)
        if form == 7 and a.element != "i1":
            odd = self.binary("ori", b, self.constant(b.element, b.kind, b.shape, 1))
            return self.binary(choices.pick(("divui", "remui")), a, odd)
        name = choices.pick(self.combiners(a.element)) if form > 1 else "subf" if floating else "subi"
        return self.either_way(name, a, b)

    def unary(self, x: Value) -> Value:
        if is_float(x.element):
            names = [self.arith("negf"), *(f"math.{name}" for name in _MATH if self.release >= 16)]
            return self.emit(f"{self.choices.pick(names)} {x} : $", x.element, x.kind, x.shape)
        if x.element == "i1":
            return self.binary("xori", x, self.constant("i1", x.kind, x.shape, 1))
        name = self.choices.pick(("shli", "shrsi", "shrui", "divsi", "remsi"))
        return self.binary(name, x, self.constant(x.element, x.kind, x.shape, self.choices.integer(1, 7)))


def _literal(number: int, element: str) -> str:
    if element == "i1":
        return "true" if number % 2 else "false"
    number = (number + 128) % 256 - 128
    return f"{number}.0" if is_float(element) else str(number)
