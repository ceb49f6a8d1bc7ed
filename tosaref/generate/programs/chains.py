"""Ways to go on from the latest operation that make the pairs and triples which rewrites look for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tosaref.generate.programs.builder import Builder
from tosaref.generate.programs.families import FAMILIES
from tosaref.generate.programs.graphs import Node, Tensor
from tosaref.generate.programs.inverses import INVERSES, Inverse, repeat
from tosaref.ir import I1, Type

_ELEMENTWISE = """add sub mul abs negate clamp maximum minimum cast rescale table select sigmoid tanh exp reciprocal
ceil floor pow bitwise_and bitwise_not logical_not logical_or arithmetic_right_shift"""
_WINDOWED = "conv2d depthwise_conv2d max_pool2d avg_pool2d"
_CONSUMERS = {
    "pad": f"{_WINDOWED} {_WINDOWED} slice",
    "concat": "slice slice concat",
    "tile": "slice reshape add sub mul maximum greater pow logical_and logical_left_shift select",
    "slice": "concat pad",
    "transpose": "reshape matmul reduce_sum reduce_max add mul",
    "reshape": "transpose add mul",
    "const": "transpose reshape cast reciprocal reduce_sum slice tile",
    "clamp": "maximum minimum cast",
    "cast": "cast",
    "rescale": "clamp table",
    "reciprocal": "mul",
    **dict.fromkeys(("maximum", "minimum"), "clamp maximum minimum"),
    **dict.fromkeys(("conv2d", "depthwise_conv2d", "matmul", "fully_connected"), "rescale add clamp"),
    **dict.fromkeys(("equal", "greater", "greater_equal"), "logical_not cast"),
}
"""What follows an operator in exported models, and in MLIR's canonicalization patterns."""
_MOVES = ("tosa.transpose", "tosa.reshape", "tosa.reverse", "tosa.pad")
_CONDITIONS = ("tosa.equal", "tosa.greater", "tosa.greater_equal", "tosa.logical_not")
_REPEATABLE = ("tosa.clamp", "tosa.negate", "tosa.rescale", "tosa.table", "tosa.add", "tosa.mul", "tosa.transpose")

_Rows = Mapping[str, Sequence[Type]]


def continuations(b: Builder, rows: _Rows, room: int) -> list[Callable[[], None]]:
    """Each adds up to `room` operations from `rows`, or none if it turns out not to be legal."""
    if not b.graph.nodes or not b.graph.nodes[-1].results:
        return []
    node = b.graph.nodes[-1]
    y = node.results[0]
    found: list[Callable[[], None]] = []
    if _taking(y, rows, node.name):
        found.append(partial(_consume, b, rows, [node.name], y))
        if node.name in _REPEATABLE and (node.name != "tosa.transpose" or len(set(y.shape)) == 1):
            found.append(partial(repeat, b, node.name, node, y))
    if consumers := _taking(y, rows, _CONSUMERS.get(node.name.removeprefix("tosa."), "")):
        found += [partial(_consume, b, rows, consumers, y)] * 2
    for inverse in INVERSES.get(node.name, ()):
        if _taking(y, rows, inverse.name):
            found.append(partial(inverse.add, b, inverse.name, node, y))
            if node.name in _MOVES and room > 1 and (between := _taking(y, rows, _ELEMENTWISE)):
                found += [partial(_undo_later, b, rows, between, inverse, node)] * 2
    if node.name in _CONDITIONS and rows.get("tosa.select"):
        found += [partial(_select, b, rows["tosa.select"], node)] * 2
    return found


def _taking(y: Tensor, rows: _Rows, names: str) -> list[str]:
    full = (name if "." in name else f"tosa.{name}" for name in names.split())
    return [name for name in full if y.element in rows.get(name, ())]


def _consume(b: Builder, rows: _Rows, names: Sequence[str], y: Tensor) -> None:
    name = b.choices.pick(names)
    b.wanted = y
    FAMILIES[name].add(b, name, rows[name])
    b.wanted = None


def _undo_later(b: Builder, rows: _Rows, between: Sequence[str], inverse: Inverse, node: Node) -> None:
    [y] = node.results
    _consume(b, rows, between, y)
    [z] = b.graph.nodes[-1].results
    if z.shape == y.shape and z.element in rows[inverse.name]:
        inverse.add(b, inverse.name, node, z)


def _select(b: Builder, elements: Sequence[Type], node: Node) -> None:
    """After a comparison the arms are its operands, which makes a maximum or a minimum but for NaN and -0."""
    [condition] = node.results
    arms = [x for x in node.operands if isinstance(x, Tensor) and x.element != I1 and x.element in elements]
    if not arms:
        element = b.choices.pick(elements)
        arms = [b.operand(element, condition.shape) for _ in range(2)]
    b.emit("tosa.select", (condition, *(arms[::-1] if b.choices.boolean() else arms)), arms[0].element, condition.shape)
