"""Writes a graph as one release reads it. TOSA is in generic form, which changes least."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from tosaref.generate.programs.elements import I4
from tosaref.generate.programs.graphs import Graph, Node, Setting, Sizes, Subgraph, Tensor
from tosaref.generate.programs.older import as_of
from tosaref.ir import (
    I48,
    I64,
    Array,
    DenseArray,
    DialectAttribute,
    Number,
    ShapeType,
    TensorType,
    Type,
    dtype_of,
    storage_of,
)

_LONGEST_LIST = 32


def spelled(graph: Graph, release: int, name: str = "main") -> str:
    """One function, after its variables. Several with different names can be joined into one module."""
    used = dict.fromkeys(node.variable for node in graph.nodes if node.variable)
    variables: dict[Tensor | Sizes, str] = {value: f"@{name}_v{n}" for n, value in enumerate(used)}
    writer = _Writer(release, {value: f"%arg{n}" for n, value in enumerate(graph.arguments)} | variables, count())
    writer.write(graph.nodes)
    declared = "".join(f"tosa.variable {variables[value]} = {_contents(value)}\n" for value in used)
    arguments = ", ".join(f"{writer.names[value]}: {value.type}" for value in graph.arguments)
    results = graph.results
    lines = [*writer.lines, f"return {writer.uses(results)} : {_types(results)}"]
    head = f"{'func.func' if release >= 15 else 'func'} @{name}({arguments}) -> ({_types(results)}) {{"
    return declared + "\n  ".join([head, *lines]) + "\n}\n"


class _Writer:
    def __init__(self, release: int, names: dict[Tensor | Sizes, str], numbers: Iterator[int]) -> None:
        self.release, self.names, self.numbers = release, names, numbers
        self.lines: list[str] = []

    def write(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            text = self.access(node, node.variable) if node.variable else self.tosa(as_of(node, self.release))
            self.names.update({result: f"%{next(self.numbers)}" for result in node.results})
            self.lines.append(f"{self.uses(node.results)} = {text}" if node.results else text)

    def define(self, text: str) -> str:
        name = f"%{next(self.numbers)}"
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
            name, dense = "tosa.const", _contents(value)
        else:
            name, dense = "tosa.const_shape", f"{_dense(np.array(value, np.int64))} : tensor<{len(value)}xindex>"
        return f'"{name}"() {{{"values" if self.release >= 21 else "value"} = {dense}}} : () -> {_types([value])}'

    def tosa(self, node: Node) -> str:
        regions = f" ({', '.join(map(self.region, node.regions))})" if node.regions else ""
        attributes = ", ".join(f"{name} = {self.attribute(value)}" for name, value in node.attributes.items())
        listed = f" {{{attributes}}}" if attributes else ""
        results = _types(node.results) if len(node.results) == 1 else f"({_types(node.results)})"
        return f'"{node.name}"({self.uses(node.operands)}){regions}{listed} : ({_types(node.operands)}) -> {results}'

    def region(self, graph: Subgraph) -> str:
        inner = _Writer(self.release, {value: f"%{next(self.numbers)}" for value in graph.arguments}, self.numbers)
        inner.write(graph.nodes)
        end = f'"tosa.yield"({inner.uses(graph.results)}) : ({_types(graph.results)}) -> ()'
        arguments = ", ".join(f"{inner.names[value]}: {value.type}" for value in graph.arguments)
        return "\n    ".join([f"{{\n  ^bb0({arguments}):", *inner.lines, end]) + "\n  }"

    def access(self, node: Node, variable: Tensor) -> str:
        return f"{node.name} {self.uses([variable, *node.operands])} : {variable.type}"

    def attribute(self, value: Setting) -> str:
        match value:
            case bool():
                return str(value).lower()
            case str():
                return f'"{value}"'
            case Number(number, element):
                return f"{_literal(np.array(number, dtype_of(element)))} : {element}"
            case DenseArray(numbers, element):
                return self.array(numbers, element)
            case DialectAttribute(name, body):
                return f"#{name}<{body}>"
            case Tensor():
                return _contents(value)
            case dict():
                return f"{{{', '.join(f'{name} = {number} : i32' for name, number in value.items())}}}"
        return str(value)

    def array(self, numbers: Sequence[float], element: Type) -> str:
        if self.release >= 16:
            return f"array<{element}{': ' * bool(numbers)}{', '.join(map(str, numbers))}>"
        return f"[{', '.join(f'{number}' if element == I64 else f'{number} : {element}' for number in numbers)}]"


def _types(values: Sequence[Tensor | Sizes]) -> str:
    return ", ".join(str(value.type if isinstance(value, Tensor) else ShapeType(len(value))) for value in values)


def _contents(constant: Tensor) -> str:
    dense = _dense(np.asarray(constant.contents), padded=constant.element in (I4, I48))
    return f"{dense} : {TensorType(constant.shape, storage_of(constant.element))}"


def _dense(contents: Array, padded: bool = False) -> str:
    """`padded` says that the dtype is wider than the element type, so that its bytes are not MLIR's."""
    data = contents.tobytes()
    if data == data[: contents.itemsize] * contents.size:
        return f"dense<{_literal(contents.flat[0]) if data else ''}>"
    # Releases disagree on how booleans are packed in hexadecimal.
    if contents.size > _LONGEST_LIST and contents.dtype != bool and not padded:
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
