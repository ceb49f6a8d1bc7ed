"""For an operation, the one that undoes it, or nearly does: rounding, overflow and NaN are what folders forget."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

from tosaref.generate.programs.builder import Builder, broadcast, limits_of, splat_of, with_size
from tosaref.generate.programs.conversions import can_cast, rescale_to
from tosaref.generate.programs.graphs import Node, Setting, Sizes, Tensor
from tosaref.ir import I8, I32, I48, DenseArray, Number


class Inverse(NamedTuple):
    """`add` undoes the node on a value that has the type of its result. It adds nothing where that is not legal."""

    name: str
    add: Callable[[Builder, str, Node, Tensor], None]


def _source(node: Node) -> Tensor:
    return cast(Tensor, node.operands[0])


def repeat(b: Builder, name: str, node: Node, y: Tensor) -> None:
    """With the node's own attributes and other operands."""
    if _source(node).type == y.type:
        b.add(replace(node, name=name, operands=(y, *node.operands[1:]), results=(Tensor(y.shape, y.element),)))


def _same_partner(b: Builder, name: str, node: Node, y: Tensor) -> None:
    partner = cast(Tensor, node.operands[1])
    rounding: dict[str, Setting] = {"round": b.choices.boolean()} if name == "tosa.arithmetic_right_shift" else {}
    shift = [splat_of(0, I8, (1,))] if name == "tosa.mul" else []
    b.emit(name, (y, partner, *shift), y.element, broadcast(y, partner), **rounding)


def _negate(b: Builder, name: str, node: Node, y: Tensor) -> None:
    b.emit(name, (y, node.operands[2], node.operands[1]), y.element, y.shape)


def _clamp_beside(b: Builder, name: str, node: Node, y: Tensor) -> None:
    """To a range that ends below the first one's, or begins above it, or only just meets it."""
    low, high = (cast(Number, node.attributes[f"{end}_val"]) for end in ("min", "max"))
    least, most = limits_of(y.element)
    gap = b.choices.integer(0, 2)
    ranges = [(start, end) for start, end in ((least, low.value - gap), (high.value + gap, most)) if start <= end]
    if ranges:
        low, high = (Number(limit, low.type) for limit in b.choices.pick(ranges))
        b.emit(name, (y,), y.element, y.shape, min_val=low, max_val=high, **b.nan_mode())


def _transpose(b: Builder, name: str, node: Node, y: Tensor) -> None:
    perms = cast(DenseArray, node.attributes["perms"]).values
    back = tuple(map(perms.index, range(len(perms))))
    b.emit(name, (y,), y.element, _source(node).shape, perms=DenseArray(back, I32))


def _reshape(b: Builder, name: str, node: Node, y: Tensor) -> None:
    b.emit(name, (y, _source(node).shape), y.element, _source(node).shape)


def _unpad(b: Builder, name: str, node: Node, y: Tensor) -> None:
    shape = _source(node).shape
    b.emit(name, (y, cast(Sizes, node.operands[1])[::2], shape), y.element, shape)


def _one_tile(b: Builder, name: str, node: Node, y: Tensor) -> None:
    shape = _source(node).shape
    start = tuple(size * b.choices.integer(0, whole // size - 1) for size, whole in zip(shape, y.shape))
    b.emit(name, (y, start, shape), y.element, shape)


def _one_part(b: Builder, name: str, node: Node, y: Tensor) -> None:
    axis = int(cast(Number, node.attributes["axis"]).value)
    *earlier, part = cast(tuple[Tensor, ...], node.operands[: b.choices.integer(1, len(node.operands))])
    start = with_size((0,) * len(y.shape), axis, sum(other.shape[axis] for other in earlier))
    b.emit(name, (y, start, part.shape), y.element, part.shape)


def _cast(b: Builder, name: str, node: Node, y: Tensor) -> None:
    if can_cast(b, y.element, _source(node).element):
        b.emit(name, (y,), _source(node).element, y.shape)


def _rescale(b: Builder, name: str, node: Node, y: Tensor) -> None:
    if _source(node).element != I48:
        rescale_to(b, y, _source(node).element)


def _gather(b: Builder, name: str, node: Node, y: Tensor) -> None:
    b.emit(name, (y, node.operands[1]), y.element, cast(Tensor, node.operands[2]).shape)


_ROWS = (
    *((name, name, repeat) for name in ("reverse", "bitwise_not", "logical_not", "reciprocal")),
    *((name, name, _same_partner) for name in ("bitwise_xor", "logical_xor")),
    ("exp", "log", repeat),
    ("log", "exp", repeat),
    ("add", "sub", _same_partner),
    ("sub", "add", _same_partner),
    ("intdiv", "mul", _same_partner),
    ("logical_left_shift", "logical_right_shift", _same_partner),
    ("logical_left_shift", "arithmetic_right_shift", _same_partner),
    ("logical_right_shift", "logical_left_shift", _same_partner),
    ("arithmetic_right_shift", "logical_left_shift", _same_partner),
    ("negate", "negate", _negate),
    ("clamp", "clamp", _clamp_beside),
    ("transpose", "transpose", _transpose),
    ("reshape", "reshape", _reshape),
    ("pad", "slice", _unpad),
    ("tile", "slice", _one_tile),
    ("concat", "slice", _one_part),
    ("cast", "cast", _cast),
    ("rescale", "rescale", _rescale),
    ("scatter", "gather", _gather),
)
INVERSES = {
    f"tosa.{name}": [Inverse(f"tosa.{second}", add) for first, second, add in _ROWS if first == name]
    for name, _, _ in _ROWS
}
