"""A function under construction, and where its operands come from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from math import prod

from tosaref.generate.kernels.scalars import ELEMENTS, Block
from tosaref.generate.kernels.text import Shape, Value, declared, indented, listed, trait, typed
from tosaref.generate.programs.choices import Choices

MOST_ELEMENTS = 96
"""A larger result is not used again, so that a chain cannot keep growing."""


def since(first: int = 0, last: int = 10_000) -> range:
    return range(first, last + 1)


@dataclass(frozen=True)
class Family:
    """`add` writes one of `ops`, whose values are the releases that have it, on one of the given element types."""

    add: Callable[[Builder, str, Sequence[str]], None]
    ops: Mapping[str, range]
    elements: Sequence[str] = ELEMENTS
    weight: int = 1


class Builder(Block):
    def __init__(self, choices: Choices, release: int) -> None:
        super().__init__(choices, release, count())
        self.arguments: list[Value] = []
        self.made: list[Value] = []
        self.results: list[Value] = []

    def function(self, name: str) -> str:
        keyword = "func.func" if self.release >= 15 else "func"
        head = f"{keyword} @{name}({declared(self.arguments)}) -> ({listed(x.type for x in self.results)})"
        return f"{head} {{\n{indented([*self.lines, f'return {typed(*self.results)}'])}\n}}\n"

    def size(self) -> int:
        return self.choices.pick((1, 2, 3, 4, 2, 3))

    def shape(self, least: int = 0, most: int = 3) -> Shape:
        ranks = [rank for rank in (0, 1, 1, 2, 2, 2, 3, 3, 4) if least <= rank <= most]
        return tuple(self.size() for _ in range(self.choices.pick(ranks)))

    def shuffled(self, items: Iterable[int]) -> list[int]:
        """Half of the time they stay in order, which is what most patterns match."""
        rest = list(items)
        if len(rest) < 2 or not self.choices.boolean():
            return rest
        return [rest.pop(self.choices.integer(0, len(rest) - 1)) for _ in range(len(rest))]

    def some(self, total: int) -> list[int]:
        """At least one of the numbers below `total`, in order."""
        bits = self.choices.integer(1, 2**total - 1)
        return [n for n in range(total) if bits >> n & 1]

    def rarely(self) -> bool:
        return self.choices.integer(0, 3) == 3

    def argument(self, element: str, kind: str = "", shape: Shape = ()) -> Value:
        self.arguments.append(Value(f"%arg{len(self.arguments)}", element, kind, shape))
        return self.arguments[-1]

    def result(self, text: str, element: str, kind: str = "", shape: Shape = ()) -> Value:
        return self.keep(self.emit(text, element, kind, shape))

    def keep(self, value: Value) -> Value:
        """It is returned, unless a later operation takes it."""
        self.made.append(value)
        self.results.append(value)
        return value

    def earlier(self, fits: Callable[[Value], bool]) -> Value | None:
        """Mostly the latest result that fits. Now and then it is returned as well, which gives it a second use."""
        found = [value for value in reversed(self.made) if fits(value) and prod(value.shape) <= MOST_ELEMENTS]
        if not found:
            return None
        value = self.choices.pick(found) if self.rarely() else found[0]
        if value in self.results and not self.rarely():
            self.results.remove(value)
        return value

    def subject(self, kind: str, elements: Sequence[str], least: int = 0, most: int = 3) -> Value:
        """The operand that decides an operation's type and shape."""
        found = self.earlier(lambda x: x.kind == kind and x.element in elements and least <= x.rank <= most)
        return found or self.source(self.choices.pick(elements), kind, self.shape(least, most))

    def operand(self, element: str, kind: str = "", shape: Shape = ()) -> Value:
        def fits(x: Value) -> bool:
            return (x.element, x.kind, x.shape) == (element, kind, shape)

        if any(map(fits, self.made)) and self.choices.boolean() and (found := self.earlier(fits)):
            return found
        if (same := [x for x in self.arguments if fits(x)]) and self.rarely():
            return self.choices.pick(same)
        return self.source(element, kind, shape)

    def source(self, element: str, kind: str, shape: Shape) -> Value:
        origin = self.choices.integer(0, 9)
        if origin == 8 and kind == "tensor":
            return self.filled(element, shape)
        if origin == 8 and kind == "vector":
            return self.emit(f"vector.broadcast {self.argument(element)} : {element} to $", element, kind, shape)
        return self.constant(element, kind, shape) if origin == 9 else self.argument(element, kind, shape)

    def empty(self, element: str, shape: Shape) -> Value:
        text = "tensor.empty()" if self.release >= 16 else f"linalg.init_tensor [{listed(shape)}]"
        return self.emit(f"{text} : $", element, "tensor", shape)

    def filled(self, element: str, shape: Shape, target: Value | None = None) -> Value:
        scalar = self.argument(element) if self.rarely() else self.constant(element)
        target = target or self.empty(element, shape)
        if self.release < 15:
            return self.emit(f"linalg.fill({scalar}, {target}) : {element}, $ -> $", element, "tensor", shape)
        return self.emit(f"linalg.fill ins({typed(scalar)}) outs({typed(target)}) -> $", element, "tensor", shape)

    def destination(self, element: str, shape: Shape) -> Value:
        """For an operation that overwrites all of it."""
        return self.operand(element, "tensor", shape) if self.rarely() else self.empty(element, shape)

    def accumulator(self, element: str, shape: Shape) -> Value:
        return self.filled(element, shape) if self.rarely() else self.operand(element, "tensor", shape)

    def structured(self, head: str, ins: Sequence[Value], out: Value, tail: str = "-> $") -> None:
        inputs = f" ins({typed(*ins)})" if ins else ""
        self.result(f"{head.rstrip()}{inputs} outs({typed(out)}) {tail}", out.element, "tensor", out.shape)

    def generic(
        self,
        maps: Sequence[Sequence[int | str]],
        parallel: Sequence[bool],
        ins: Sequence[Value],
        outs: Sequence[Value],
        body: Callable[[Block, list[Value]], Sequence[Value]],
    ) -> None:
        """`body` takes an element of each operand and gives one of each result."""
        block, arguments = self.nested(), [self.fresh(x.element) for x in (*ins, *outs)]
        yielded = body(block, arguments)
        results = [self.keep(self.fresh(x.element, "tensor", x.shape)) for x in outs]
        inputs = f" ins({typed(*ins)})" if ins else ""
        self.lines.append(
            f"{listed(results)} = linalg.generic {{{trait(maps, parallel)}}}{inputs} outs({typed(*outs)}) {{\n"
            f"^bb0({declared(arguments)}):\n{indented([*block.lines, f'linalg.yield {typed(*yielded)}'])}\n"
            f"}} -> ({listed(x.type for x in outs)})"
        )


def region(block: Block, arguments: Sequence[Value], yielded: Value) -> str:
    """The body of `linalg.map` or `linalg.reduce`."""
    return f"({declared(arguments)}) {{\n{indented([*block.lines, f'linalg.yield {typed(yielded)}'])}\n}}"
