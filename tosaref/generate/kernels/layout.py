"""Operations that move the elements of tensors, which fusion and folding look through."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tosaref.generate.kernels.builder import Builder, Family, since
from tosaref.generate.kernels.scalars import FLOATS, INTEGERS, converts, is_float
from tosaref.generate.kernels.text import Dynamic, Shape, at, declared, derived, listed, typed


def factors(b: Builder, size: int) -> Shape:
    first = b.choices.pick([n for n in range(1, size + 1) if size % n == 0])
    return first, size // first


def _fill(b: Builder, name: str, elements: Sequence[str]) -> None:
    element, shape = b.choices.pick(elements), b.shape()
    b.keep(b.filled(element, shape, b.destination(element, shape)))


def _copy(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject(b.storage, elements)
    targets = [e for e in FLOATS if converts(x.element, e)] if is_float(x.element) else [*INTEGERS, "f32"]
    element = b.choices.pick(targets) if b.rarely() else x.element
    cast = "{cast = #linalg.type_fn<cast_unsigned>}" if element != x.element and b.choices.boolean() else ""
    b.structured(f"{name} {cast}", [x], b.destination(element, x.shape))


def _transpose(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject(b.storage, elements, 1, 4)
    order = b.shuffled(reversed(range(x.rank)))
    b.structured(name, [x], b.destination(x.element, at(x.shape, order)), f"permutation = {order}")


def _broadcast(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject(b.storage, elements, 0, 2)
    axes: list[tuple[int, bool]] = [(size, False) for size in x.shape]
    for _ in range(b.choices.integer(1, 2)):
        axes.insert(b.choices.integer(0, len(axes)), (b.size(), True))
    out = b.destination(x.element, tuple(size for size, _ in axes))
    b.structured(name, [x], out, f"dimensions = {[axis for axis, (_, new) in enumerate(axes) if new]}")


def _reshape_name(b: Builder, name: str) -> str:
    return name if b.release >= 14 else name.replace("tensor.", "linalg.tensor_")


def _expand(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject("tensor", elements, 1)
    axis = b.choices.integer(0, x.rank - 1)
    parts, inherits = list(factors(b, x.shape[axis])), b.choices.integer(0, 1)
    parts[inherits] = derived(parts[inherits], x.shape[axis])
    shape = (*x.shape[:axis], *parts, *x.shape[axis + 1 :])
    groups = [[n, n + 1] if n == axis else [n + (n > axis)] for n in range(x.rank)]
    sizes = f" output_shape {b.mixed(shape)}" if b.release >= 19 else ""
    b.result(f"{_reshape_name(b, name)} {x} {groups}{sizes} : {x.type} into $", x.element, "tensor", shape)


def _collapse(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject("tensor", elements, 2, 4)
    joined, groups = b.some(x.rank - 1), [[0]]
    for axis in range(1, x.rank):
        if axis - 1 not in joined:
            groups.append([])
        groups[-1].append(axis)
    shape = tuple(derived(prod(at(x.shape, group)), *at(x.shape, group)) for group in groups)
    b.result(f"{_reshape_name(b, name)} {x} {groups} : {x.type} into $", x.element, "tensor", shape)


def _without_some_units(b: Builder, shape: Shape) -> Shape:
    return tuple(size for size in shape if size > 1 or isinstance(size, Dynamic) or not b.rarely())


def place(b: Builder, offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]) -> str:
    """Of a slice. In a dynamic function, some offsets and a few strides are known only at run time."""
    steps = [b.maybe_dynamic(stride) if b.rarely() else stride for stride in strides]
    return f"{b.mixed(map(b.maybe_dynamic, offsets))} {b.mixed(sizes)} {b.mixed(steps)}"


def extract_slice(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject("tensor", elements, 1, 4)
    offsets = [b.choices.integer(0, size - 1) if b.choices.boolean() else 0 for size in x.shape]
    strides = [1 + b.rarely() for _ in x.shape]
    room = [(size - offset - 1) // stride + 1 for size, offset, stride in zip(x.shape, offsets, strides)]
    sizes = [b.maybe_dynamic(b.choices.integer(1, most) if b.choices.boolean() else most) for most in room]
    text = f"{name} {x}{place(b, offsets, sizes, strides)} : {x.type} to $"
    b.result(text, x.element, "tensor", _without_some_units(b, tuple(sizes)))


def insert_slice(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject("tensor", elements, 1)
    sizes = list(x.shape)
    if b.release >= 15 and b.rarely():
        sizes.insert(b.choices.integer(0, x.rank), 1)
    offsets, strides = [b.choices.pick((0, 0, 1, 2)) for _ in sizes], [1 + b.rarely() for _ in sizes]
    shape = tuple(o + (n - 1) * s + 1 + b.rarely() for o, n, s in zip(offsets, sizes, strides))
    whole = b.accumulator(x.element, tuple(map(b.maybe_dynamic, shape)))
    text = f"{name} {x} into {whole}{place(b, offsets, sizes, strides)} : {x.type} into $"
    b.result(text, x.element, "tensor", whole.shape)


def pad(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject("tensor", elements, 1)
    low, high = ([b.maybe_dynamic(b.choices.pick((0, 0, 1, 2))) for _ in x.shape] for _ in range(2))
    value = b.constant(x.element) if b.choices.boolean() else b.argument(x.element)
    name, end = (name, "tensor.yield") if b.release >= 14 else ("linalg.pad_tensor", "linalg.yield")
    body = f"{{\n^bb0({declared(b.fresh('index') for _ in x.shape)}):\n  {end} {typed(value)}\n}}"
    shape = tuple(derived(sum(parts), *parts) for parts in zip(low, x.shape, high))
    b.result(f"{name} {x} low{b.mixed(low)} high{b.mixed(high)} {body} : {x.type} to $", x.element, "tensor", shape)


def _concat(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject("tensor", elements, 1)
    axis, size = b.choices.integer(0, x.rank - 1), b.size()
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    parts = [x, b.operand(x.element, "tensor", (*before, size, *after))][:: b.choices.pick((1, -1))]
    text = f"{name} dim({axis}) {listed(parts)} : ({listed(part.type for part in parts)}) -> $"
    b.result(
        text,
        x.element,
        "tensor",
        (*before, derived(x.shape[axis] + size, *(part.shape[axis] for part in parts)), *after),
    )


def _repack(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject("tensor", elements, 1, 2) if name == "linalg.pack" else None
    plain = x.shape if x else b.shape(1, 2)
    inner, outer = b.shuffled(b.some(len(plain))), b.shuffled(range(len(plain)))
    tiles = {axis: b.choices.integer(1, 3) for axis in inner}
    packed = (*(derived(-(-plain[axis] // tiles.get(axis, 1)), plain[axis]) for axis in outer), *tiles.values())
    padding = ""
    if x and any(plain[axis] % tile for axis, tile in tiles.items()):
        padding = f" padding_value({typed(b.operand(x.element))})"
    out_shape = packed if x else plain
    x = x or b.operand(b.choices.pick(elements), "tensor", packed)
    layout = f"outer_dims_perm = {outer} inner_dims_pos = {inner} inner_tiles = {list(tiles.values())}"
    text = f"{name} {x}{padding} {layout} into {b.empty(x.element, out_shape)} : {x.type} -> $"
    b.result(text, x.element, "tensor", out_shape)


FAMILIES = [
    Family(_fill, {"linalg.fill": since()}, structured=True),
    Family(_copy, {"linalg.copy": since(15)}, structured=True),
    Family(_transpose, {"linalg.transpose": since(16)}, structured=True),
    Family(_broadcast, {"linalg.broadcast": since(16)}, structured=True),
    Family(_expand, {"tensor.expand_shape": since()}),
    Family(_collapse, {"tensor.collapse_shape": since()}),
    Family(extract_slice, {"tensor.extract_slice": since()}),
    Family(insert_slice, {"tensor.insert_slice": since()}),
    Family(pad, {"tensor.pad": since()}),
    Family(_concat, {"tensor.concat": since(18)}),
    Family(_repack, {"linalg.pack": since(21), "linalg.unpack": since(21)}),
]
