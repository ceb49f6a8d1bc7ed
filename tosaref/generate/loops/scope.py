"""A block under construction, and the values that it can see."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import count

from tosaref.generate.kernels.text import Shape, Value, declared, indented, listed, typed
from tosaref.generate.programs.choices import Choices

INTEGERS = ("i32", "i8", "i64", "index", "i1", "i16", "i4", "i3")
"""In the narrowest types, most values are at an edge."""
FLOATS = ("f32", "f16", "f64", "bf16")
_MOST_LITERALS = 8
_FLOAT_BITS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
_PLAIN_FLOATS = ("0.0", "1.0", "-0.0", "-1.0", "2.0", "0.5", "-0.5", "2.5", "-3.5", "3.0", "127.0", "-128.0", "255.5")


def width(element: str) -> int:
    return 64 if element == "index" else int(element.lstrip("ibf"))


@dataclass(frozen=True)
class Index:
    """An affine expression of values, in the syntax of a subscript. It stays from `low` to `high` inclusive."""

    text: str
    low: int
    high: int

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Family:
    """`add` writes one of `ops`. The first release that has them is `since`."""

    add: Callable[[Scope, str], None]
    ops: Sequence[str]
    elements: Sequence[str] = INTEGERS + FLOATS
    since: int = 0
    weight: int = 1


def named(dialect: str, names: str) -> list[str]:
    return [f"{dialect}.{name}" for name in names.split()]


class Scope:
    """`element` and `shape` are those of the data that the next operation works on. Without a shape, it is scalar."""

    def __init__(self, choices: Choices, release: int, element: str, shape: Shape = ()) -> None:
        self.choices, self.release, self.element, self.shape = choices, release, element, shape
        self.numbers: Iterator[int] = count()
        self.arguments: list[Value] = []
        self.used: set[Value] = set()
        self._constants: dict[tuple[int, str], Value] = {}
        self.entry: list[str] = []
        """The start of the function, where every value is an affine symbol."""
        self.lines: list[str] = []
        self.values: list[Value] = []
        self.buffers: list[Value] = []
        self.symbols: list[Index] = []
        self.counters: list[Index] = []
        self.depth = 0
        self.opened: list[Scope] = []
        """Every block of the function so far."""
        self.may_store = True
        self.flags_in = choices.pick((8, 4, 1))
        """One operation in this many has flags, since a rewrite keeps only those that all of its operations have."""
        self.statement: Callable[[Scope], None] = lambda scope: None
        """Adds some operation to a block."""

    def nested(self, values: Iterable[Value] = (), counters: Iterable[Index] = ()) -> Scope:
        inner = copy(self)
        self.opened.append(inner)
        inner.lines, inner.depth = [], self.depth + 1
        inner.values, inner.counters = [*self.values, *values], [*self.counters, *counters]
        return inner

    def function(self, name: str) -> str:
        """It returns every value that nothing uses, and now and then another."""
        made = [x for x in self.values if x not in self.arguments and (x not in self.used or self.one_in(6))]
        head = f"func.func @{name}({declared(self.arguments)}) -> ({listed(x.type for x in made)})"
        return f"{head} {{\n{indented([*self.entry, *self.lines, ending('return', made)])}\n}}\n"

    def region(self, *last: str) -> str:
        return f"{{\n{indented([*self.lines, *last])}\n}}"

    def one_in(self, total: int) -> bool:
        return self.choices.integer(1, total) == total

    def fresh(self, element: str, shape: Shape = ()) -> Value:
        return Value(f"%v{next(self.numbers)}", element, "vector" if shape else "", shape)

    def emit(self, text: str, element: str, shape: Shape = (), at_entry: bool = False) -> Value:
        """Add an operation with one result, which only the caller knows of. A `$` stands for its type."""
        value = self.fresh(element, shape)
        (self.entry if at_entry else self.lines).append(f"{value} = {text.replace('$', value.type)}")
        return value

    def define(self, text: str, *elements: str) -> list[Value]:
        """Add an operation whose results later ones may use."""
        results = [self.fresh(element, self.shape) for element in elements]
        self.lines.append(f"{listed(results)} = {text}" if results else text)
        self.values += results
        return results

    def type(self, element: str) -> str:
        return Value("", element, "vector" if self.shape else "", self.shape).type

    def argument(self, element: str, kind: str = "", shape: Shape = ()) -> Value:
        self.arguments.append(Value(f"%arg{len(self.arguments)}", element, kind, shape))
        return self.arguments[-1]

    def number(self, number: int, element: str = "index") -> Value:
        if (number, element) not in self._constants:
            text = f"arith.constant {_integer(number, element)}{' : $' * (element != 'i1')}"
            self._constants[number, element] = self.emit(text, element, at_entry=True)
        return self._constants[number, element]

    def constant(self, element: str, numbers: Sequence[int] = ()) -> Value:
        """One of `numbers`, or else a value at some edge of the type."""
        lanes = self.shape[0] if self.shape and self.shape[0] <= _MOST_LITERALS and self.one_in(3) else 1
        literals = [self._literal(element, numbers) for _ in range(lanes)]
        if self.shape:
            text = f"dense<{literals[0] if lanes == 1 else f'[{listed(literals)}]'}> : $"
        else:
            text = literals[0] + " : $" * (element != "i1")
        return self.emit(f"arith.constant {text}", element, self.shape, at_entry=True)

    def _literal(self, element: str, numbers: Sequence[int]) -> str:
        pick, bits = self.choices.pick, width(element)
        if element in FLOATS:
            exponent, fraction = _FLOAT_BITS[element]
            infinity, sign = (2**exponent - 1) << fraction, 1 << (bits - 1)
            edges = (infinity, infinity - 1, infinity | 1 << (fraction - 1), 1, 1 << fraction, infinity >> 1)
            return f"0x{pick(edges) | pick((0, sign)):0{bits // 4}X}" if self.one_in(4) else pick(_PLAIN_FLOATS)
        if numbers or self.choices.boolean():
            return _integer(pick(numbers or (0, 1, -1, 2, 3, -2, 4, 7, -5)), element)
        power = min(bits - 1, pick((bits - 1, bits - 1, bits // 2, 7, 8, 15, 16, 31, 32)))
        return _integer(pick((1, -1)) * 2**power + pick((0, -1, 1)), element)

    def operand(self, element: str = "") -> Value:
        """Mostly a recent value, since a rewrite matches an operation together with the sources of its operands."""
        element = element or self.element
        found = [x for x in reversed(self.values) if x.element == element]
        if found and not self.one_in(6):
            value = self.choices.pick(found) if self.one_in(3) else found[0]
        elif self.one_in(4):
            value = self.constant(element)
        else:
            value = self.new(element)
        self.used.add(value)
        return value

    def other(self, element: str = "") -> Value:
        """A second operand."""
        element = element or self.element
        found = [x for x in self.values if x.element == element]
        if self.one_in(3):
            return self.constant(element)
        return self.choices.pick(found) if len(found) > 1 and not self.one_in(4) else self.new(element)

    def new(self, element: str) -> Value:
        self.values.append(self.argument(element, "vector" if self.shape else "", self.shape))
        return self.values[-1]

    def pair(self, element: str = "") -> tuple[Value, Value]:
        a, b = self.operand(element), self.other(element)
        return (b, a) if self.one_in(3) else (a, b)


def ending(name: str, values: Sequence[Value]) -> str:
    return f"{name} {typed(*values)}" if values else name


def _integer(number: int, element: str) -> str:
    if element == "i1":
        return "true" if number % 2 else "false"
    half = 2 ** (width(element) - 1)
    return str((number + half) % (2 * half) - half)
