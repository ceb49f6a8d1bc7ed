"""Operations from vectors to vectors."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tosaref.generate.kernels.builder import Builder, Family, since
from tosaref.generate.kernels.layout import factors
from tosaref.generate.kernels.scalars import NUMBERS, is_float, width
from tosaref.generate.kernels.text import Shape, Value, at, listed, trait


def mask(b: Builder, shape: Shape) -> Value:
    form = b.choices.integer(0, 2)
    if form == 0:
        return b.argument("i1", "vector", shape)
    sizes = [size - b.choices.integer(0, size) * b.choices.boolean() for size in shape]
    if form == 1:
        return b.emit(f"vector.constant_mask {sizes if all(sizes) else [0] * len(shape)} : $", "i1", "vector", shape)
    return b.emit(f"vector.create_mask {listed([b.index(size) for size in sizes])} : $", "i1", "vector", shape)


def _attributes(b: Builder, text: str) -> str:
    return text if b.release >= 24 else f"{{{text}}}"


def _kind(shape: Shape) -> str:
    return "vector" if shape else ""


def _subject(b: Builder, elements: Sequence[str], most: int = 3) -> Value:
    """Now and then it goes through arithmetic or a broadcast, which patterns move across the operations around it."""
    x = b.subject("vector", elements, 1, most)
    if 1 in x.shape and b.rarely():
        shape = tuple(b.choices.integer(2, 4) if size == 1 else size for size in x.shape)
        return b.emit(f"vector.broadcast {x} : {x.type} to $", x.element, "vector", shape)
    if not b.rarely():
        return x
    if b.rarely():
        return b.any_cast(x, b.choices.pick(elements))
    return b.step(x, b.operand(x.element, "vector", x.shape))


def _result(b: Builder, text: str, element: str, shape: Shape, space: Shape = ()) -> None:
    """With `space`, the operation may be under a mask of that shape."""
    if space and b.release >= 19 and b.rarely():
        lanes = mask(b, space)
        text = f"vector.mask {lanes} {{ {text} }} : {lanes.type} -> $"
    b.result(text, element, _kind(shape), shape)


def _combining(b: Builder, element: str) -> str:
    if not is_float(element):
        extremes = ("minsi", "maxsi", "minui", "maxui") if b.release >= 14 else ()
        return b.choices.pick(("add", "mul", "and", "or", "xor", *extremes))
    return b.choices.pick(("add", "mul", *(("minimumf", "maximumf", "minnumf", "maxnumf") if b.release >= 18 else ())))


def _broadcast(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.operand(b.choices.pick(elements)) if b.rarely() else _subject(b, elements)
    leading = tuple(b.size() for _ in range(b.choices.integer(not x.rank, 3 - x.rank)))
    shape = (*leading, *(b.size() if size == 1 else size for size in x.shape))
    _result(b, f"{name} {x} : {x.type} to $", x.element, shape)


def _transpose(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = _subject(b, elements)
    order = b.shuffled(reversed(range(x.rank)))
    _result(b, f"{name} {x}, {order} : {x.type} to $", x.element, at(x.shape, order))


def _shape_cast(b: Builder, name: str, elements: Sequence[str]) -> None:
    """Before release 21, it could only join axes or only split them."""
    x = _subject(b, elements)
    shape = x.shape
    for _ in range(b.choices.integer(1, 2) if b.release >= 21 else 1):
        if len(shape) == 3 or (len(shape) == 2 and b.choices.boolean()):
            axis = b.choices.integer(0, len(shape) - 2)
            shape = (*shape[:axis], prod(shape[axis : axis + 2]), *shape[axis + 2 :])
        else:
            axis = b.choices.integer(0, len(shape) - 1)
            shape = (*shape[:axis], *factors(b, shape[axis]), *shape[axis + 1 :])
    _result(b, f"{name} {x} : {x.type} to $", x.element, shape)


def _position(b: Builder, shape: Shape) -> list[int]:
    return [b.choices.integer(0, size - 1) for size in shape[: b.choices.integer(1, len(shape))]]


def _extract(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = _subject(b, elements)
    position = _position(b, x.shape)
    _result(b, f"{name} {x}{position} : {'$ from ' * (b.release >= 18)}{x.type}", x.element, x.shape[len(position) :])


def _insert(b: Builder, name: str, elements: Sequence[str]) -> None:
    if b.choices.boolean():
        part = _subject(b, elements)
        whole = b.operand(part.element, "vector", (b.size(), *part.shape))
        position = _position(b, whole.shape[:1])
    else:
        whole = _subject(b, elements)
        position = _position(b, whole.shape)
        part = b.operand(whole.element, _kind(whole.shape[len(position) :]), whole.shape[len(position) :])
    _result(b, f"{name} {part}, {whole}{position} : {part.type} into $", whole.element, whole.shape)


def _extract_slice(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = _subject(b, elements)
    offsets = _position(b, x.shape)
    sizes = [size - offset - b.choices.integer(0, size - offset - 1) for size, offset in zip(x.shape, offsets)]
    attributes = _attributes(b, f"offsets = {offsets}, sizes = {sizes}, strides = {[1] * len(sizes)}")
    _result(b, f"{name} {x} {attributes} : {x.type} to $", x.element, (*sizes, *x.shape[len(sizes) :]))


def _insert_slice(b: Builder, name: str, elements: Sequence[str]) -> None:
    part = _subject(b, elements)
    sizes = (1,) * b.choices.integer(0, 3 - part.rank) + part.shape
    shape = tuple(size + b.choices.pick((0, 0, 1, 2)) for size in sizes)
    offsets = [b.choices.integer(0, whole - size) for whole, size in zip(shape, sizes)]
    whole = b.operand(part.element, "vector", shape)
    attributes = _attributes(b, f"offsets = {offsets}, strides = {[1] * part.rank}")
    _result(b, f"{name} {part}, {whole} {attributes} : {part.type} into $", part.element, shape)


def _shuffle(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = _subject(b, elements)
    y = b.operand(x.element, "vector", (b.size(), *x.shape[1:]))
    rows = [b.choices.integer(0, x.shape[0] + y.shape[0] - 1) for _ in range(b.size())]
    _result(b, f"{name} {x}, {y} {rows} : {x.type}, {y.type}", x.element, (len(rows), *x.shape[1:]))


def _interleave(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = _subject(b, elements)
    y = b.operand(x.element, "vector", x.shape)
    _result(b, f"{name} {x}, {y} : {x.type} -> $", x.element, (*x.shape[:-1], 2 * x.shape[-1]))


def _bitcast(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = _subject(b, elements)
    bits = x.shape[-1] * width(x.element)
    element = b.choices.pick([e for e in ("i8", "i16", "i32", "i64") if bits % width(e) == 0])
    _result(b, f"{name} {x} : {x.type} to $", element, (*x.shape[:-1], bits // width(element)))


def _reduction(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = _subject(b, elements, 1)
    kind = _combining(b, x.element)
    start = f", {b.operand(x.element)}" if b.release >= 16 and b.choices.boolean() else ""
    kind = f"<{kind}>" if b.release >= 15 else f'"{kind}"'
    _result(b, f"{name} {kind}, {x}{start} : {x.type} into $", x.element, (), x.shape if start else ())


def _multi_reduction(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = _subject(b, elements)
    axes = b.some(x.rank)
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    start = b.operand(x.element, _kind(shape), shape)
    text = f"{name} <{_combining(b, x.element)}>, {x}, {start} {axes} : {x.type} to $"
    _result(b, text, x.element, shape, x.shape)


def _scan(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject("vector", elements, 2)
    axis = b.choices.integer(0, x.rank - 1)
    start = b.operand(x.element, "vector", x.shape[:axis] + x.shape[axis + 1 :])
    attributes = _attributes(b, f"reduction_dim = {axis}, inclusive = {b.choices.pick(('true', 'false'))}")
    scanned, last = b.keep(b.fresh(x.element, "vector", x.shape)), b.fresh(x.element, "vector", start.shape)
    text = f"{name} <{_combining(b, x.element)}>, {x}, {start} {attributes} : {x.type}, {start.type}"
    b.lines.append(f"{scanned}, {last} = {text}")


def _contract(b: Builder, name: str, elements: Sequence[str]) -> None:
    """Each axis of the left operand is summed, a batch, or its own; the right one may have an axis of its own."""
    left = _subject(b, elements)
    summed = b.some(left.rank) if b.rarely() else [left.rank - 1 - b.choices.integer(0, left.rank - 1)]
    shared = [axis for axis in range(left.rank) if axis in summed or b.rarely()]
    space = (
        *left.shape,
        *(b.size() for _ in range(len(shared) < 3 and left.rank - len(summed) < 3 and b.choices.boolean())),
    )
    parallel = [loop not in summed for loop in range(len(space))]
    of_right = b.shuffled([*shared, *range(left.rank, len(space))])
    of_result = b.shuffled(loop for loop, flag in enumerate(parallel) if flag)
    right, shape = b.operand(left.element, "vector", at(space, of_right)), at(space, of_result)
    if left.element in ("i8", "i16", "f16") and b.rarely():
        wide, unsigned = "f32" if is_float(left.element) else "i32", b.choices.boolean()
        left, right = b.cast(left, wide, unsigned), b.cast(right, wide, unsigned)
    start = b.operand(left.element, _kind(shape), shape)
    attributes = trait([range(left.rank), of_right, of_result], parallel)
    if b.release >= 16 and b.rarely():
        attributes += f", kind = #vector.kind<{_combining(b, left.element)}>"
    text = f"{name} {{{attributes}}} {left}, {right}, {start} : {left.type}, {right.type} into $"
    _result(b, text, left.element, shape, space)


def _outer_product(b: Builder, name: str, elements: Sequence[str]) -> None:
    left, columns = _subject(b, elements, 1), b.shape(0, 1)
    right, shape = b.operand(left.element, _kind(columns), columns), left.shape + columns
    start = f", {b.operand(left.element, 'vector', shape)}" if b.choices.boolean() else ""
    if start and b.release >= 16:
        start += f" {{kind = #vector.kind<{_combining(b, left.element)}>}}"
    text = f"{name} {left}, {right}{start} : {left.type}, {right.type}"
    _result(b, text, left.element, shape, shape if start else ())


FAMILIES = [
    Family(_broadcast, {"vector.broadcast": since()}, weight=2),
    Family(_transpose, {"vector.transpose": since()}, weight=2),
    Family(_shape_cast, {"vector.shape_cast": since()}, weight=2),
    Family(_extract, {"vector.extract": since()}, weight=2),
    Family(_insert, {"vector.insert": since()}),
    Family(_extract_slice, {"vector.extract_strided_slice": since()}, weight=2),
    Family(_insert_slice, {"vector.insert_strided_slice": since()}),
    Family(_shuffle, {"vector.shuffle": since()}),
    Family(_interleave, {"vector.interleave": since(19)}),
    Family(_bitcast, {"vector.bitcast": since()}, ("i32", "i8", "i16", "i64")),
    Family(_reduction, {"vector.reduction": since()}, NUMBERS),
    Family(_multi_reduction, {"vector.multi_reduction": since(15)}),
    Family(_scan, {"vector.scan": since(15)}, NUMBERS),
    Family(_contract, {"vector.contract": since()}, NUMBERS, weight=2),
    Family(_outer_product, {"vector.outerproduct": since()}, NUMBERS),
]
