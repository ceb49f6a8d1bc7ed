"""A function under construction, and where its operands come from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from math import prod

from tosaref.generate.kernels.scalars import ELEMENTS, Block
from tosaref.generate.kernels.text import (
    Dynamic,
    Shape,
    Value,
    declared,
    indented,
    is_static,
    listed,
    static,
    trait,
    type_of,
    typed,
)
from tosaref.generate.programs.choices import Choices

MOST_ELEMENTS = 96
"""A larger result is not used again, so that a chain cannot keep growing."""
_SIZES = (1, 2, 3, 4, 2, 3)
_MANY_UNITS = (1, 1, 1, 2, 3, 4)
"""Many patterns match only sizes of 1."""


def since(first: int = 0, last: int = 10_000) -> range:
    return range(first, last + 1)


@dataclass(frozen=True)
class Family:
    """`add` writes one of `ops`, whose values are the releases that have it, on one of the given element types.

    If it is `structured`, it works on memrefs as well as on tensors.
    """

    add: Callable[[Builder, str, Sequence[str]], None]
    ops: Mapping[str, range]
    elements: Sequence[str] = ELEMENTS
    weight: int = 1
    structured: bool = False


class Builder(Block):
    """`storage` is the kind of value that linalg works on. With `dynamic`, types hide some of their sizes."""

    def __init__(self, choices: Choices, release: int, storage: str = "tensor", dynamic: bool = False) -> None:
        super().__init__(choices, release, count())
        self.storage, self.dynamic = storage, dynamic
        self._sizes = choices.pick((_SIZES, _SIZES, _SIZES, _MANY_UNITS))
        self._secret_zero = self._obscured_zero() if dynamic else None
        self.arguments: list[Value] = [Value("%n", "index")] * dynamic
        self.made: list[Value] = []
        self.results: list[Value] = []

    def function(self, name: str) -> str:
        keyword = "func.func" if self.release >= 15 else "func"
        head = f"{keyword} @{name}({declared(self.arguments)}) -> ({listed(x.type for x in self.results)})"
        return f"{head} {{\n{indented([*self.lines, f'return {typed(*self.results)}'])}\n}}\n"

    def _obscured_zero(self) -> Value:
        """n * n + n is even, which no pass works out. Sizes are thus legal on every input, yet unknown to MLIR."""
        n = Value("%n", "index")
        return self.binary("andi", self.binary("addi", self.binary("muli", n, n), n), self.index(1))

    def maybe_dynamic(self, number: int) -> int:
        return Dynamic(number) if self.dynamic and self.choices.boolean() else int(number)

    def at_run_time(self, number: int) -> Value:
        constant = self.index(number)
        return self.binary("addi", self._secret_zero, constant) if self._secret_zero else constant

    def mixed(self, numbers: Iterable[int]) -> str:
        """A list in brackets, with a value for each number that is dynamic."""
        return f"[{listed([self.at_run_time(n) if isinstance(n, Dynamic) else n for n in numbers])}]"

    def dynamic_sizes(self, shape: Shape) -> str:
        return listed([self.at_run_time(size) for size in shape if isinstance(size, Dynamic)])

    @contextmanager
    def inside(self) -> Iterator[list[str]]:
        """Gives the lines of a region, to which operations go for the time being."""
        outer, self.lines = self.lines, []
        yield self.lines
        self.lines = outer

    def size(self) -> int:
        return self.maybe_dynamic(self.choices.pick(self._sizes))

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
            return x.shape == shape and x.type == type_of(element, kind, shape)

        if any(map(fits, self.made)) and self.choices.boolean() and (found := self.earlier(fits)):
            return found
        if (same := [x for x in self.arguments if fits(x)]) and self.rarely():
            return self.choices.pick(same)
        return self.source(element, kind, shape)

    def source(self, element: str, kind: str, shape: Shape) -> Value:
        origin = self.choices.integer(0, 9)
        if kind == "memref" and origin < 8:
            return (
                self._window(element, shape)
                if origin > 5 or not is_static(shape)
                else self.argument(element, kind, shape)
            )
        if kind == "tensor" and origin != 8 and not is_static(shape):
            return self._dynamic_tensor(element, shape, origin)
        if kind == "memref" or (origin == 8 and kind == "tensor"):
            return self.filled(element, shape)
        if origin in (5, 6, 7) and kind == "vector" and shape and element != "i1":
            return self._loaded(element, shape)
        if origin == 8 and kind == "vector":
            return self.emit(f"vector.broadcast {self.argument(element)} : {element} to $", element, kind, shape)
        return self.constant(element, kind, shape) if origin == 9 else self.argument(element, kind, shape)

    def _loaded(self, element: str, shape: Shape) -> Value:
        """A vector that is read from a tensor, as the vectorizer leaves it."""
        tensor, padding = self.argument(element, "tensor", shape), self.constant(element)
        place, inside = listed([self.index(0)] * len(shape)), listed(["true"] * len(shape))
        text = f"vector.transfer_read {tensor}[{place}], {padding} {{in_bounds = [{inside}]}} : {tensor.type}, $"
        return self.emit(text, element, "vector", shape)

    def _dynamic_tensor(self, element: str, shape: Shape, origin: int) -> Value:
        """A slice, whose sizes stay unknown, or a cast, which canonicalization looks through."""
        whole = (self.constant if origin == 9 else self.argument)(element, "tensor", static(shape))
        if origin > 6:
            return self.emit(f"tensor.cast {whole} : {whole.type} to $", element, "tensor", shape)
        place = f"{[0] * len(shape)} {self.mixed(shape)} {[1] * len(shape)}"
        return self.emit(f"tensor.extract_slice {whole}{place} : {whole.type} to $", element, "tensor", shape)

    def _window(self, element: str, shape: Shape) -> Value:
        """A view of an argument, with an offset and with gaps."""
        offsets, steps = [int(self.rarely()) for _ in shape], [1 + self.rarely() for _ in shape]
        whole = self.argument(element, "memref", tuple(o + n * s for o, n, s in zip(offsets, shape, steps)))
        rows = [prod(whole.shape[axis + 1 :]) for axis in range(whole.rank)]
        strides, offset = [row * step for row, step in zip(rows, steps)], sum(map(prod, zip(rows, offsets)))
        view = replace(self.fresh(element, "memref", shape), layout=f", strided<{strides}, offset: {offset}>")
        place = f"{offsets} {self.mixed(shape)} {steps}"
        self.lines.append(f"{view} = memref.subview {whole}{place} : {whole.type} to {view.type}")
        return view

    def empty(self, element: str, shape: Shape) -> Value:
        if self.release < 16:
            return self.emit(f"linalg.init_tensor [{listed(shape)}] : $", element, "tensor", shape)
        name = "memref.alloc" if self.storage == "memref" else "tensor.empty"
        return self.emit(f"{name}({self.dynamic_sizes(shape)}) : $", element, self.storage, shape)

    def filled(self, element: str, shape: Shape, target: Value | None = None) -> Value:
        scalar = self.argument(element) if self.rarely() else self.constant(element)
        target = target or self.empty(element, shape)
        if self.release < 15:
            return self.emit(f"linalg.fill({scalar}, {target}) : {element}, $ -> $", element, "tensor", shape)
        return self.written(f"linalg.fill ins({typed(scalar)}) outs({typed(target)})", target)

    def written(self, text: str, out: Value, tail: str = "-> $") -> Value:
        """Add a linalg operation. On a memref it has no result, and `out` stands for one."""
        if out.kind == "tensor":
            return self.emit(f"{text} {tail}", out.element, out.kind, out.shape)
        self.lines.append(f"{text} {tail.removeprefix('-> $')}".rstrip())
        return out

    def destination(self, element: str, shape: Shape) -> Value:
        """For an operation that overwrites all of it. A memref is new, so that it overlaps no input."""
        if self.storage == "tensor" and self.rarely():
            return self.operand(element, "tensor", shape)
        return self.empty(element, shape)

    def accumulator(self, element: str, shape: Shape) -> Value:
        if self.rarely():
            return self.filled(element, shape)
        start = self.operand(element, self.storage, shape)
        if self.storage == "tensor":
            return start
        copy = self.empty(element, shape)
        self.lines.append(f"memref.copy {start}, {copy} : {start.type} to {copy.type}")
        return copy

    def structured(self, head: str, ins: Sequence[Value], out: Value, tail: str = "-> $") -> None:
        inputs = f" ins({typed(*ins)})" if ins else ""
        self.keep(self.written(f"{head.rstrip()}{inputs} outs({typed(out)})", out, tail))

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
        results = [self.keep(self.fresh(x.element, x.kind, x.shape) if x.kind == "tensor" else x) for x in outs]
        inputs = f" ins({typed(*ins)})" if ins else ""
        text = (
            f"linalg.generic {{{trait(maps, parallel)}}}{inputs} outs({typed(*outs)}) {{\n"
            f"^bb0({declared(arguments)}):\n{indented([*block.lines, f'linalg.yield {typed(*yielded)}'])}\n}}"
        )
        if self.storage == "tensor":
            text = f"{listed(results)} = {text} -> ({listed(x.type for x in outs)})"
        self.lines.append(text)


def region(block: Block, arguments: Sequence[Value], yielded: Value) -> str:
    """The body of `linalg.map` or `linalg.reduce`."""
    return f"({declared(arguments)}) {{\n{indented([*block.lines, f'linalg.yield {typed(yielded)}'])}\n}}"
