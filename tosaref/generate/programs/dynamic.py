"""Makes sizes of a finished graph dynamic, such that it stays legal whatever they are at run time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias, cast

from tosaref.generate.programs.choices import Choices
from tosaref.generate.programs.graphs import Graph, Node, Sizes, Tensor
from tosaref.ir import DenseArray, Number, QuantizedType

_Axis: TypeAlias = tuple[Tensor, int]
_Labels: TypeAlias = Sequence[Sequence[Hashable]]
"""A label for each axis of each tensor operand and then of the result. Axes with one label have one size."""

_FIXED = "."
_DERIVED = "+"
"""A result's size that is a function of those of the operands' axes which have this label."""
_INFERRED = -1


def with_dynamic_arguments(graph: Graph, choices: Choices) -> Graph:
    """Hide one or two sizes that nothing fixes, in every value that has them. There may be none."""
    sizes = _Sizes(graph)
    options = [hidden for axis in sizes.given if (hidden := sizes.following(axis))]
    return _hiding(graph, choices.pick(options) | choices.pick(options)) if options else graph


def with_dynamic_results(graph: Graph, choices: Choices) -> Graph:
    """Hide a size of each of the function's results, as a front end does before shapes are inferred.

    So is that of an argument which is broadcast to it, so that only the run tells whether it stretches.
    """
    made = {node.results[0] for node in graph.nodes if _labels(node) and node.name != "tosa.reshape"}
    results = [x for x in graph.results if x in made and x.shape and not _per_axis(x)]
    hidden = {x: choices.integer(0, len(x.shape) - 1) for x in results}
    uses = Counter(x for node in graph.nodes for x in _tensors(node))
    lone = {x for x in graph.arguments if uses[x] == 1}
    for node in graph.nodes:
        if node.name.removeprefix("tosa.") in _BINARY.split() and (result := node.results[0]) in hidden:
            free = (x for x in _tensors(node)[:2] if x in lone and len(x.shape) == len(result.shape))
            hidden |= {x: hidden[result] for x in free if choices.boolean()}
    return _hiding(graph, set(hidden.items()))


class _Sizes:
    """The graph's axes, in groups that must have one size."""

    def __init__(self, graph: Graph) -> None:
        self.given = [(x, axis) for x in graph.arguments for axis in range(len(x.shape))]
        self.equal: dict[_Axis, set[_Axis]] = defaultdict(set)
        self.derived: dict[_Axis, set[_Axis]] = defaultdict(set)
        self.fixed: set[_Axis] = set()
        for node in graph.nodes:
            self._relate(node)

    def _relate(self, node: Node) -> None:
        tensors, labels = [*_tensors(node), *node.results], _labels(node)
        groups: dict[Hashable, list[_Axis]] = defaultdict(list)
        for position, x in enumerate(tensors):
            for axis in range(len(x.shape)):
                label = labels[position][axis] if labels and axis < len(labels[position]) else _FIXED
                groups[label].append((x, axis))
                if x.contents is not None or _per_axis(x):
                    self.fixed.add((x, axis))
        self.fixed.update(groups.pop(_FIXED, ()))
        for label, (*others, last) in groups.items():
            for other in others:
                if str(label).startswith(_DERIVED):
                    self.derived[other].add(last)
                else:
                    self.equal[other].add(last)
                    self.equal[last].add(other)

    def _group(self, axis: _Axis) -> set[_Axis]:
        found, pending = {axis}, [axis]
        while pending:
            new = self.equal[pending.pop()] - found
            found |= new
            pending += new
        return found

    def following(self, axis: _Axis) -> set[_Axis]:
        """The axes whose sizes change with this one's. It is empty if they cannot all change."""
        outcomes = {outcome for outcomes in self.derived.values() for outcome in outcomes}
        found = self._group(axis)
        if found & outcomes:
            return set()
        while new := {outcome for source in found for outcome in self.derived.get(source, ())} - found:
            for group in map(self._group, new):
                if len(group & outcomes) > 1 or not group.isdisjoint(self.given):
                    return set()
                found |= group
        return set() if found & self.fixed else found


def _hiding(graph: Graph, axes: set[_Axis]) -> Graph:
    new = {x: replace(x, dynamic=frozenset(axis for y, axis in axes if y is x)) for x, _ in axes}

    def rewritten(node: Node) -> Node:
        operands = [new.get(x, x) if isinstance(x, Tensor) else x for x in node.operands]
        results = tuple(new.get(x, x) for x in node.results)
        if node.name in ("tosa.reshape", "tosa.slice") and node.operands[0] in new:
            operands[-1] = tuple(_INFERRED if size is None else size for size in results[0].type.shape or ())
        return replace(node, operands=tuple(operands), results=results)

    return Graph([rewritten(node) for node in graph.nodes])


def _per_axis(x: Tensor) -> bool:
    return isinstance(x.element, QuantizedType) and x.element.axis is not None


def _tensors(node: Node) -> list[Tensor]:
    return [x for x in node.operands if isinstance(x, Tensor)]


def _labels(node: Node) -> _Labels | None:
    """Operands and axes that a rule leaves out are fixed, as is all of an operation that has no rule."""
    rule = _RULES.get(node.name.removeprefix("tosa."))
    if rule is None:
        return None
    *operands, result = rule(node)
    return [*operands, *[()] * (len(_tensors(node)) - len(operands)), result]


_Rule: TypeAlias = Callable[[Node], _Labels]


def _written(text: str) -> _Rule:
    return lambda node: text.split()


def _broadcasting(count: int) -> _Rule:
    def labels(x: Tensor, shape: Sizes) -> Iterator[Hashable]:
        for axis, size in enumerate(x.shape, len(shape) - len(x.shape)):
            stretches = size != shape[axis] or (size == 1 and x.contents is not None)
            yield _FIXED if stretches else axis

    return lambda node: [list(labels(x, node.results[0].shape)) for x in (*_tensors(node)[:count], *node.results)]


def _along_axis(node: Node, label: str) -> list[Hashable]:
    axis = cast(Number, node.attributes["axis"]).value
    return [label if n == axis else n for n in range(len(_tensors(node)[0].shape))]


def _reduction(node: Node) -> _Labels:
    return [_along_axis(node, "k"), _along_axis(node, _FIXED)]


def _argmax(node: Node) -> _Labels:
    labels = _along_axis(node, "k")
    return [labels, [label for label in labels if label != "k"]]


def _growing(node: Node) -> _Labels:
    sizes = zip(_tensors(node)[0].shape, node.results[0].shape)
    return [[axis if old == new else f"{_DERIVED}{axis}" for axis, (old, new) in enumerate(sizes)]] * 2


def _slice(node: Node) -> _Labels:
    sizes = zip(_tensors(node)[0].shape, node.results[0].shape)
    return [[axis if old == new else _FIXED for axis, (old, new) in enumerate(sizes)]] * 2


def _reshape(node: Node) -> _Labels:
    """The leading size may change if one size of the result can take it up."""
    old, new = _tensors(node)[0].shape, node.results[0].shape
    axis = next((axis for axis, size in enumerate(new) if old and size % old[0] == 0), None)
    if axis is None:
        return ["", ""]
    label = "n" if new[axis] == old[0] else _DERIVED
    return [label, _FIXED * axis + label]


def _transpose(node: Node) -> _Labels:
    perms = cast(DenseArray, node.attributes["perms"]).values
    return [range(len(perms)), perms]


def _windowed(channels: str) -> _Rule:
    """An axis takes any size if its stride is 1 and its padding is enough for the window."""

    def rule(node: Node) -> _Labels:
        strides = cast(DenseArray, node.attributes["stride"]).values
        axes = enumerate(zip(strides, _tensors(node)[0].shape[1:], node.results[0].shape[1:]))
        spatial = [f"{_DERIVED}{n}" if stride == 1 and new >= old else _FIXED for n, (stride, old, new) in axes]
        return [["n", *spatial, channels]] * 2

    return rule


_UNARY = """abs bitwise_not cast ceil clamp clz cos erf exp floor identity log logical_not negate reciprocal reverse
rsqrt sigmoid sin table tanh"""
_BINARY = """add arithmetic_right_shift bitwise_and bitwise_or bitwise_xor equal greater greater_equal intdiv
logical_and logical_left_shift logical_or logical_right_shift logical_xor maximum minimum mul pow sub"""
_RULES: dict[str, _Rule] = {
    **dict.fromkeys(_UNARY.split(), _broadcasting(1)),
    **dict.fromkeys(_BINARY.split(), _broadcasting(2)),
    **{f"reduce_{name}": _reduction for name in ("all", "any", "max", "min", "product", "sum")},
    **dict.fromkeys(("conv2d", "conv3d", "depthwise_conv2d"), _windowed(_FIXED)),
    **dict.fromkeys(("avg_pool2d", "max_pool2d"), _windowed("c")),
    **dict.fromkeys(("pad", "tile"), _growing),
    "select": _broadcasting(3),
    "rescale": lambda node: [range(len(node.results[0].shape) - bool(node.attributes["per_channel"]))] * 2,
    **dict.fromkeys(("argmax", "argmin"), _argmax),
    "concat": lambda node: [_along_axis(node, _DERIVED)] * (len(node.operands) + 1),
    "slice": _slice,
    "reshape": _reshape,
    "transpose": _transpose,
    "matmul": _written("nhc ncw nhw"),
    "matmul_t": _written(".h. ... .h."),
    "row_gather": _written("n.c n. . n.c"),
    "fully_connected": _written("n n"),
    "gather": _written("n.c nw nwc"),
    "scatter": _written("n.c n. n.c n.c"),
    "resize": _written("n..c n..c"),
}
