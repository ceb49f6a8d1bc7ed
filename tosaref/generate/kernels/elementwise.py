"""Linalg operations whose loops are all parallel."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.linalg.bodies import ARITY
from tosaref.generate.kernels.builder import Builder, Family, region, since
from tosaref.generate.kernels.scalars import ELEMENTS, FLOATS, NUMBERS, Block, is_float
from tosaref.generate.kernels.text import Shape, Value, affine_map, at, listed

_OF_FLOATS = [*(name for name, arity in ARITY.items() if arity == 1), "div", "powf"]
_OF_NUMBERS = ["add", "sub", "mul", "max_signed", "min_signed", "select"]


def partner(b: Builder, element: str, sizes: Shape) -> tuple[Value, list[int | str]]:
    """An input and its map. Each loop is followed, left out, or replaced by a fixed index."""
    if not b.choices.boolean():
        return b.operand(element, b.storage, sizes), list(range(len(sizes)))
    results: list[int | str] = []
    shape = []
    for loop in b.shuffled(range(len(sizes))):
        size = sizes[loop]
        options: list[tuple[int | str, int] | None] = [(loop, size), None, ("0", 1), (loop, size), None]
        if b.rarely():
            # No reversals: tiling requires coefficients that are positive.
            options = [("1", 2), (f"d{loop} * 2", 2 * size - 1), (0, sizes[0])]
        if entry := b.choices.pick(options):
            results.append(entry[0])
            shape.append(entry[1])
    if not shape and b.release >= 14 and b.choices.boolean():
        return b.operand(element), []
    return b.operand(element, b.storage, tuple(shape)), results


def expression(block: Block, values: Sequence[Value], element: str) -> Value:
    """Mostly one step for each further value. Some are left unused, and the result may be a bare constant."""
    choices = block.choices
    form = choices.integer(0, 11)
    if form == 11 or not values:
        return block.constant(element)
    if form == 10:
        return block.any_cast(choices.pick(values), element)
    latest, *rest = values
    if form == 9:
        rest = [choices.pick(values)]
    elif form == 8:
        rest.append(block.constant(latest.element))
    elif not rest and form % 2:
        latest = block.unary(latest)
    for other in rest:
        latest = block.step(latest, block.any_cast(other, latest.element))
    return block.any_cast(latest, element)


def _loop_index(block: Block, loops: int) -> Value:
    return block.emit(f"linalg.index {block.choices.integer(0, loops - 1)} : $", "index")


def _position(block: Block, sizes: Shape, size: int, data: Sequence[Value]) -> Value:
    """An index below `size`, from a constant, from loops or from data."""
    choices = block.choices
    form = choices.pick((0, 1, 2, 3, 4, 4, 5)) if sizes else 0
    if form == 0:
        return block.index(choices.integer(0, size - 1))
    if form == 5 and (integers := [x for x in data if x.element[0] == "i" and x.element != "i1"]):
        x = choices.pick(integers)
        return block.cast(block.binary("remui", x, block.constant(x.element, number=size)), "index")
    loop = choices.integer(0, len(sizes) - 1)
    index, last = block.emit(f"linalg.index {loop} : $", "index"), sizes[loop] - 1
    if form == 2:
        offset = choices.integer(1, 2)
        index, last = block.either_way("addi", index, block.index(offset)), last + offset
    elif form == 3:
        index = block.binary("subi", block.index(last), index)
    elif form == 4:
        other = choices.integer(0, len(sizes) - 1)
        name = choices.pick(("addi", "muli"))
        factor = block.index(2) if name == "muli" else block.emit(f"linalg.index {other} : $", "index")
        index, last = block.binary(name, index, factor), 2 * last if name == "muli" else last + sizes[other] - 1
    return index if last < size else block.binary(choices.pick(("remui", "minui")), index, block.index(size - 1))


def _generic(b: Builder, name: str, elements: Sequence[str]) -> None:
    first = b.subject(b.storage, elements)
    order = b.shuffled(range(first.rank)) if b.rarely() else list(range(first.rank))
    sizes = at(first.shape, map(order.index, range(first.rank)))
    if first.rank < 3 and b.rarely():
        new = b.choices.integer(0, first.rank)
        sizes, order = (*sizes[:new], b.size(), *sizes[new:]), [loop + (loop >= new) for loop in order]

    def element() -> str:
        return b.choices.pick(ELEMENTS) if b.choices.integer(0, 5) == 5 else first.element

    inputs: list[tuple[Value, Sequence[int | str]]] = [(first, order)]
    inputs += [partner(b, element(), sizes) for _ in range(b.choices.pick((0, 1, 1, 1, 2)))]
    if b.rarely():
        inputs.reverse()
    written = [
        b.shuffled(range(len(sizes))) if b.rarely() else range(len(sizes))
        for _ in range(b.choices.pick((1,) * 7 + (2,)))
    ]
    reads_output = b.choices.integer(0, 5) == 5
    outs = [(b.accumulator if reads_output else b.destination)(element(), at(sizes, loops)) for loops in written]
    captured = b.operand(first.element) if b.choices.integer(0, 9) == 9 else None
    indexed = bool(sizes) and b.choices.integer(0, 5) == 5

    def body(block: Block, arguments: list[Value]) -> list[Value]:
        values = arguments if reads_output else arguments[: len(inputs)]
        values = [*values, *([captured] if captured else []), *([_loop_index(block, len(sizes))] if indexed else [])]
        if indexed:
            values[-1] = block.cast(values[-1], first.element)
        return [expression(block, values, out.element) for out in outs]

    b.generic([*(m for _, m in inputs), *written], [True] * len(sizes), [x for x, _ in inputs], outs, body)


def _gather(b: Builder, name: str, elements: Sequence[str]) -> None:
    """A generic that reads a tensor through `tensor.extract`."""
    element = b.choices.pick(elements)
    table = b.earlier(lambda x: x.kind == b.storage and x.element in elements and min(x.shape, default=2) > 1)
    table = table or b.source(element, b.storage, tuple(b.choices.integer(2, 8) for _ in b.shape(0, 3)))
    sizes = b.shape(1, 3)
    inputs = [partner(b, b.choices.pick(("i32", table.element)), sizes) for _ in range(b.choices.integer(0, 1))]

    def body(block: Block, arguments: list[Value]) -> list[Value]:
        data = arguments[:-1]
        indices = listed([_position(block, sizes, size, data) for size in table.shape])
        value = block.emit(f"tensor.extract {table}[{indices}] : {table.type}", table.element)
        return [expression(block, [value, *data], table.element) if b.rarely() else value]

    maps = [*(m for _, m in inputs), range(len(sizes))]
    b.generic(maps, [True] * len(sizes), [x for x, _ in inputs], [b.destination(table.element, sizes)], body)


def _map(b: Builder, name: str, elements: Sequence[str]) -> None:
    first = b.subject(b.storage, elements)
    ins = [first, *(b.operand(first.element, b.storage, first.shape) for _ in range(b.choices.integer(0, 2)))]
    out = b.destination(b.choices.pick(ELEMENTS) if b.rarely() else first.element, first.shape)
    block, arguments = b.nested(), [b.fresh(x.element) for x in ins]
    yielded = expression(block, arguments, out.element)
    arguments += [b.fresh(out.element)] * (b.release >= 22)
    b.structured(name, ins, out, region(block, arguments, yielded))


def _named(b: Builder, name: str, elements: Sequence[str]) -> None:
    function = name.removeprefix("linalg.")
    first = b.subject(b.storage, elements)
    others = ["i1"] * (function == "select") + [first.element] * (ARITY.get(function, 2) > 1)
    ins = [b.operand(element, b.storage, first.shape) for element in others]
    ins.insert(b.choices.integer(function == "select", len(ins)), first)
    b.structured(name, ins, b.destination(first.element, first.shape))


def _by_kind(b: Builder, name: str, elements: Sequence[str]) -> None:
    first = b.subject(b.storage, elements, 1)
    kinds = _OF_NUMBERS[:-1] + (_OF_FLOATS if is_float(first.element) else ["max_unsigned", "min_unsigned"])
    kind, loops = b.choices.pick(kinds), range(first.rank)
    maps = [loops, *(b.shuffled(b.some(first.rank)) for _ in range(ARITY[kind] - 1)), b.shuffled(loops)]
    ins = [first, *(b.operand(first.element, b.storage, at(first.shape, m)) for m in maps[1:-1])]
    kind = f"<{kind}>" if b.release >= 24 else f"kind=#linalg.elementwise_kind<{kind}>"
    head = f"{name} {kind} indexing_maps = [{listed(affine_map(first.rank, m) for m in maps)}]"
    b.structured(head, ins, b.destination(first.element, at(first.shape, maps[-1])))


FAMILIES = [
    Family(_generic, {"linalg.generic": since()}, weight=8, structured=True),
    Family(_gather, {"tensor.extract": since()}, weight=2),
    Family(_map, {"linalg.map": since(16)}, structured=True),
    Family(
        _named,
        {f"linalg.{name.removesuffix('_signed')}": since(19, 22) for name in _OF_NUMBERS},
        NUMBERS,
        structured=True,
    ),
    Family(_named, {f"linalg.{name}": since(19, 22) for name in _OF_FLOATS}, FLOATS, structured=True),
    Family(_by_kind, {"linalg.elementwise": since(21)}, NUMBERS, structured=True),
]
