"""Reductions over axes, with each combiner."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.generate.kernels.builder import Builder, Family, region, since
from tosaref.generate.kernels.elementwise import expression, partner
from tosaref.generate.kernels.scalars import ELEMENTS, Block, is_float
from tosaref.generate.kernels.text import Value, at


def _combined(block: Block, total: Value, term: Value) -> Value:
    """Subtracting each term does not depend on their order either, though no vector reduction does it."""
    if block.choices.integer(0, 9) == 9:
        return block.binary("subf" if is_float(total.element) else "subi", total, term)
    return block.either_way(block.choices.pick(block.combiners(total.element)), total, term)


def _generic(b: Builder, name: str, elements: Sequence[str]) -> None:
    first = b.subject(b.storage, elements, 1)
    loops, reduced = range(first.rank), b.some(first.rank)
    kept = [loop for loop in loops if loop not in reduced]
    inputs = [partner(b, first.element, first.shape)] if b.rarely() else []
    written = [b.shuffled(kept) for _ in range(b.choices.pick((1, 1, 1, 1, 2)))]
    outs = [
        b.accumulator(b.choices.pick(ELEMENTS) if b.rarely() else first.element, at(first.shape, m)) for m in written
    ]

    def body(block: Block, arguments: list[Value]) -> list[Value]:
        values, totals = arguments[: -len(outs)], arguments[-len(outs) :]
        if b.choices.integer(0, 7) == 7:
            index = block.emit(f"linalg.index {b.choices.pick(loops)} : $", "index")
            values.append(block.cast(index, first.element))
        if len(values) == 1 and not b.rarely():
            return [_combined(block, total, block.any_cast(values[0], total.element)) for total in totals]
        return [_combined(block, total, expression(block, values, total.element)) for total in totals]

    maps = [loops, *(m for _, m in inputs), *written]
    b.generic(maps, [loop in kept for loop in loops], [first, *(x for x, _ in inputs)], outs, body)


def _reduce(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject(b.storage, elements, 1)
    axes = b.some(x.rank)
    out = b.accumulator(x.element, tuple(size for axis, size in enumerate(x.shape) if axis not in axes))
    block, term, total = b.nested(), b.fresh(x.element), b.fresh(x.element)
    b.structured(name, [x], out, f"dimensions = {axes} {region(block, [term, total], _combined(block, total, term))}")


FAMILIES = [
    Family(_generic, {"linalg.generic": since()}, weight=3, structured=True),
    Family(_reduce, {"linalg.reduce": since(16)}, structured=True),
]
