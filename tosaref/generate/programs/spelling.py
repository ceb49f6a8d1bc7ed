"""Writes a graph as one release reads it. TOSA is in generic form, which changes least."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tosaref.generate.programs.graphs import Body, Graph, Node, Sizes, Tensor
from tosaref.ir import Array, ShapeType, TensorType, storage_of

_LONGEST_LIST = 32
_STANDARD = {"arith.andi": "and", "arith.ori": "or", "arith.xori": "xor"}
"""Before the arith dialect, its operations had no prefix, and these had other names."""


def spelled(graph: Graph, release: int, name: str = "main") -> str:
    """One function. Several with different names can be joined into one module."""
    writer = _Writer(release, {value: f"%arg{n}" for n, value in enumerate(graph.arguments)})
    for node in graph.nodes:
        writer.names[node.result] = writer.generic(node, node.body) if node.body else writer.tosa(node)
    arguments = ", ".join(f"{writer.names[value]}: {value.type}" for value in graph.arguments)
    results = graph.results
    lines = [*writer.lines, f"return {writer.uses(results)} : {_types(results)}"]
    head = f"{'func.func' if release >= 15 else 'func'} @{name}({arguments}) -> ({_types(results)}) {{"
    return "\n  ".join([head, *lines]) + "\n}\n"


def _new_shape(sizes: Sizes, release: int) -> str:
    listed = ", ".join(map(str, sizes))
    return f"new_shape = [{listed}]" if release < 16 else f"new_shape = array<i64{': ' * bool(sizes)}{listed}>"


def _shift(shift: Tensor, release: int) -> str:
    return f"shift = {np.asarray(shift.contents).item()} : {'i32' if release < 18 else 'i8'}"


_ONCE_ATTRIBUTES: dict[tuple[str, int], tuple[int, Callable[..., str]]] = {
    ("tosa.mul", 2): (20, _shift),
    ("tosa.reshape", 1): (21, _new_shape),
}
"""For an operand: the first release that has it, and the attribute that it was until then."""


class _Writer:
    def __init__(self, release: int, names: dict[Tensor | Sizes, str]) -> None:
        self.release, self.names = release, names
        self.lines: list[str] = []

    def define(self, text: str) -> str:
        name = f"%{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def uses(self, values: Sequence[Tensor | Sizes]) -> str:
        """The values' names. A constant is written where it is first used."""
        for value in values:
            if value not in self.names:
                self.names[value] = self.define(self.constant(value))
        return ", ".join(self.names[value] for value in values)

    def constant(self, value: Tensor | Sizes) -> str:
        if isinstance(value, Tensor):
            name, dense = (
                "tosa.const",
                f"{_dense(value.contents)} : {TensorType(value.shape, storage_of(value.element))}",
            )
        else:
            name, dense = "tosa.const_shape", f"{_dense(np.array(value, np.int64))} : tensor<{len(value)}xindex>"
        return f'"{name}"() {{{"values" if self.release >= 21 else "value"} = {dense}}} : () -> {_types([value])}'

    def tosa(self, node: Node) -> str:
        operands, attributes = [], []
        for position, operand in enumerate(node.operands):
            since, attribute = _ONCE_ATTRIBUTES.get((node.name, position), (0, None))
            if attribute and self.release < since:
                attributes.append(attribute(operand, self.release))
            else:
                operands.append(operand)
        listed = f" {{{', '.join(attributes)}}}" if attributes else ""
        return self.define(f'"{node.name}"({self.uses(operands)}){listed} : ({_types(operands)}) -> {node.result.type}')

    def generic(self, node: Node, body: Body) -> str:
        """In custom syntax, which for this operation is the same on every release, as its generic form is not."""
        shape, element, type_ = node.result.shape, node.result.element, node.result.type
        inputs, count = self.uses(node.operands), len(node.operands)
        empty = self.define(f"{'tensor.empty()' if self.release >= 16 else f'linalg.init_tensor {[*shape]}'} : {type_}")
        maps = ", ".join(_map(len(shape), loops) for loops in (*body.maps, range(len(shape))))
        iterators = ", ".join(['"parallel"'] * len(shape))
        lines = [
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}",
            f"    ins({inputs} : {_types(node.operands)}) outs({empty} : {type_}) {{",
            f"^bb0({''.join(f'%s{n}: {element}, ' for n in range(count))}%out: {element}):",
        ]
        for n, step in enumerate(body.steps, count):
            name = step.name if self.release >= 14 else _STANDARD.get(step.name, step.name.removeprefix("arith."))
            lines.append(f"  %s{n} = {name} {', '.join(f'%s{operand}' for operand in step.operands)} : {element}")
        lines += [f"  linalg.yield %s{count + len(body.steps) - 1} : {element}", f"}} -> {type_}"]
        return self.define("\n  ".join(lines))


def _types(values: Sequence[Tensor | Sizes]) -> str:
    return ", ".join(str(value.type if isinstance(value, Tensor) else ShapeType(len(value))) for value in values)


def _map(rank: int, loops: Sequence[int | None]) -> str:
    results = ", ".join("0" if loop is None else f"d{loop}" for loop in loops)
    return f"affine_map<({', '.join(f'd{loop}' for loop in range(rank))}) -> ({results})>"


def _dense(contents: Array) -> str:
    data = contents.tobytes()
    if data == data[: contents.itemsize] * contents.size:
        return f"dense<{_literal(contents.flat[0]) if data else ''}>"
    # Releases disagree on how booleans are packed in hexadecimal.
    if contents.size > _LONGEST_LIST and contents.dtype != bool:
        return f'dense<"0x{data.hex().upper()}">'
    return f"dense<{_literal(contents)}>"


def _literal(value: Array) -> str:
    if value.ndim:
        return f"[{', '.join(map(_literal, value))}]"
    if value.dtype.kind in "biu":
        return str(value).lower()
    if np.isfinite(float(value)):
        return np.format_float_scientific(float(value), trim="0")
    return f"0x{int.from_bytes(value.tobytes(), 'little'):X}"
