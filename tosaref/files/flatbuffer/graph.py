"""The module of a TOSA flatbuffer. It keeps what is written, for verification to judge."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

import numpy as np

from tosaref.files.flatbuffer.records import Binary, DamageError, Json, Record
from tosaref.files.flatbuffer.schema import ELEMENTS, ENUMERATIONS, TABLES
from tosaref.files.flatbuffer.tensors import constant, data_of, type_of
from tosaref.files.flatbuffer.versions import checked_graph, spelled
from tosaref.ir import (
    DYNAMIC,
    Attribute,
    Block,
    Dense,
    DenseArray,
    DialectAttribute,
    FunctionType,
    IllegalError,
    LimitError,
    Number,
    Operation,
    TensorType,
    Type,
    UsageError,
    Value,
    element_of,
    shape_of,
)
from tosaref.ir.types import I32, I64, INDEX, widened
from tosaref.text.spelling import quoted

_UNFIT = re.compile(r"[^A-Za-z0-9_$.\-]")
_PLAIN_LOCATION = re.compile(r'loc\(("[ !#-\[\]-~]*"(?::[0-9]{1,9}:[0-9]{1,9})?)\)')
_CONSTANTS = ("CONST", "CONST_SHAPE")
_COPIES = ("IDENTITY", "VARIABLE_READ", "VARIABLE_WRITE")
_MLIR_CASES = {"NEAREST": "NEAREST_NEIGHBOR"}
_DEEPEST = 100
_MOST_USES = 64
"""Of one graph as a region. Each use is a copy."""


def module_of(data: bytes, name: str, is_json: bool = False) -> Operation:
    try:
        return _Module(checked_graph(Json(data) if is_json else Binary(data), name), data).build()
    except DamageError as error:
        raise UsageError(f"{name} is cut off or damaged, or no TOSA flatbuffer: {error}") from None


def _operation(name: str, *parts: Any, **named: Any) -> Operation:
    op = Operation.build(name, *parts, **named)
    op.has_properties = bool(op.attributes)
    return op


class _Module:
    def __init__(self, graph: Record, file: bytes) -> None:
        self.graph, self.file = graph, file
        regions = [region for region in graph["regions"] if region["blocks"]]
        if not regions:
            raise DamageError("it holds no graph")
        self.blocks = {block["name"]: block for region in regions for block in region["blocks"]}
        self.blocks |= {region["name"]: region["blocks"][0] for region in regions}
        self.main = self.blocks.get("main", regions[0]["blocks"][0])
        self.variables: dict[str, Operation] = {}
        self.uses: dict[str, int] = {}
        self.names: dict[str, int] = {f"%arg{n}": 1 for n in range(len(self.main["inputs"]))}

    def build(self) -> Operation:
        body = _Body(self, self.main, None).build("func.return")
        for n, argument in enumerate(body.arguments):
            argument.name = f"%arg{n}"
        sides = body.arguments, body.operations[-1].operands
        signature = FunctionType(*(tuple(value.type for value in side) for side in sides))
        attributes: dict[str, Attribute] = {"sym_name": "main", "function_type": signature}
        for key, side in (("arg_attrs", "inputs"), ("res_attrs", "outputs")):
            if self.main[side]:
                attributes[key] = tuple({"tosa.tensor_name": name} for name in self.main[side])
        members = [*self.variables.values(), _operation("func.func", attributes=attributes, regions=[[body]])]
        version = {"tosa.fbs_version": spelled(self.graph["version"])}
        return Operation("builtin.module", attributes=version, regions=[[Block([], members)]])

    def value_name(self, tensor: str) -> str:
        """The tensor's name, as nearly as MLIR can spell it."""
        plain = _UNFIT.sub("_", tensor)
        name = stem = f"%{plain}" if plain.isdigit() or re.match(r"[^0-9-]", plain) else f"%_{plain}"
        while name in self.names:
            self.names[stem] += 1
            name = f"%{'_' * plain.isdigit()}{stem[1:]}_{self.names[stem]}"
        self.names[name] = 1
        return name

    def variable(self, tensor: Record) -> str:
        """Declare it, and give its name. Each graph that uses a variable lists it."""
        name: str = tensor["variable_name"] or tensor["name"]
        type_ = type_of(tensor)
        if name not in self.variables:
            sizes = np.array([DYNAMIC if size is None else size for size in shape_of(type_) or ()], np.int64)
            shape = Dense.of(sizes, TensorType(sizes.shape, INDEX))
            attributes = {"sym_name": name, "type": element_of(type_), "var_shape": shape}
            self.variables[name] = _operation("tosa.variable", attributes=attributes)
        if data := data_of(tensor, self.file):
            self.variables[name].attributes.setdefault("initial_value", constant(data, type_, name))
        return name


class _Body:
    """One use of a graph."""

    def __init__(self, module: _Module, record: Record, outer: _Body | None) -> None:
        self.module, self.record, self.block = module, record, Block()
        self.own = {tensor["name"]: tensor for tensor in (*record["tensors"], *record["shapes"])}
        self.tensors: ChainMap[str, Record] = outer.tensors.new_child(self.own) if outer else ChainMap(self.own)
        self.values: ChainMap[str, Value] = outer.values.new_child() if outer else ChainMap()
        self.path: tuple[Record, ...] = (*outer.path, record) if outer else (record,)
        self.variables: dict[str, str] = dict(outer.variables) if outer else {}
        self.variables |= {t["name"]: module.variable(t) for t in record["tensors"] if t["variable"]}

    def build(self, terminator: str) -> Block:
        self.block.arguments = [Value(type_of(self._tensor(name))) for name in self.record["inputs"]]
        for name, argument in zip(self.record["inputs"], self.block.arguments):
            self._define(name, argument)
        for operator in self._in_order():
            self._add(operator)
        self._append(terminator, [self._use(name) for name in self.record["outputs"]])
        return self.block

    def _append(self, name: str, *parts: Any) -> Operation:
        self.block.operations.append(_operation(name, *parts))
        return self.block.operations[-1]

    def _tensor(self, name: str) -> Record:
        if name not in self.tensors:
            fault = IllegalError if self._is_surplus(name) else DamageError
            raise fault(f"the graph {self.record['name']!r} uses {name!r}, but declares no such tensor")
        return self.tensors[name]

    def _is_surplus(self, name: str) -> bool:
        """Whether an undeclared name is one operand too many, as in Arm's illegal tests, and no garbled name."""
        lists = (operator[side] for operator in self.record["operators"] for side in ("inputs", "outputs"))
        garbled = any(2 * sum(map(str.__eq__, name, other)) >= max(len(name), len(other)) for other in self.tensors)
        return name.isidentifier() and not garbled and any(names[-1] == name for names in lists if len(names) > 1)

    def _in_order(self) -> Iterator[Record]:
        """That of the file, except that an operator waits for its inputs: a graph need not be sorted."""
        operators = self.record["operators"]
        made = {name for operator in operators for name in operator["outputs"]} - self.variables.keys()
        made -= set(self.record["inputs"])
        missing = [made.intersection(operator["inputs"]) for operator in operators]
        waiting: dict[str, list[int]] = {}
        for n, names in enumerate(missing):
            for name in names:
                waiting.setdefault(name, []).append(n)
        ready = [n for n, names in enumerate(missing) if not names]
        while ready:
            yield (operator := operators[heappop(ready)])
            for name in operator["outputs"]:
                for n in waiting.pop(name, ()):
                    missing[n].remove(name)
                    if not missing[n]:
                        heappush(ready, n)
        if waiting:
            raise DamageError(f"the graph {self.record['name']!r} has a cycle, which {min(waiting)!r} depends on")

    def _use(self, name: str) -> Value:
        if name in self.variables:
            read = self._append("tosa.variable_read", (), [type_of(self._tensor(name))], {"name": self.variables[name]})
            read.results[0].name = self.module.value_name(name)
            return read.results[0]
        if name not in self.values:
            if not data_of(tensor := self._tensor(name), self.module.file):
                raise IllegalError(f"the tensor {name!r} is no input, and no operator gives it")
            kind = "CONST_SHAPE" if "rank" in tensor else "CONST"
            self._add({"op": kind, "attribute": None, "inputs": (), "outputs": [name], "location": None})
        return self.values[name]

    def _define(self, name: str, value: Value) -> None:
        value.name = value.name or self.module.value_name(name)
        if name in self.variables:
            self._append("tosa.variable_write", [value], (), {"name": self.variables[name]})
        elif name in self.values.maps[0]:
            raise DamageError(f"the tensor {name!r} is given a value twice")
        else:
            self.values[name] = value

    def _add(self, operator: Record) -> None:
        kind, inputs, outputs = operator["op"], operator["inputs"], operator["outputs"]
        if not kind:
            raise DamageError("an operator is of no kind")
        if kind == "VARIABLE":
            return
        operands, types = [self._use(name) for name in inputs], [type_of(self._tensor(name)) for name in outputs]
        if kind in _COPIES and [x.type for x in operands] == types and len(types) == 1:
            if inputs[0] in self.variables:
                operands[0].name = self.module.value_name(outputs[0])
            if inputs[0] in self.variables or outputs[0] in self.variables:
                self._define(outputs[0], operands[0])
                return
        attributes, graphs = _attributes(operator, [*(value.type for value in operands), *types])
        if kind in _CONSTANTS and outputs:
            attributes["values"] = constant(data_of(self.tensors[outputs[0]], self.module.file), types[0], outputs[0])
        regions = [[self._region(graph)] for graph in graphs]
        op = self._append("tosa.identity" if kind in _COPIES else f"tosa.{kind.lower()}", operands, types, attributes)
        op.regions = regions
        for name, result in zip(outputs, op.results):
            self._define(name, result)
        op.origin = _origin(operator, op)

    def _region(self, name: str) -> Block:
        record = self.module.blocks.get(name)
        if record is None or any(record is outer for outer in self.path):
            raise DamageError(f"the graph {name!r} {'contains itself' if record else 'is not in the file'}")
        self.module.uses[name] = self.module.uses.get(name, 0) + 1
        if len(self.path) > _DEEPEST or self.module.uses[name] > _MOST_USES:
            raise LimitError(f"the graph {name!r} is nested over {_DEEPEST} deep, or used over {_MOST_USES} times")
        return _Body(self.module, record, self).build("tosa.yield")


def _origin(operator: Record, op: Operation) -> str | None:
    """The operator's location, inside its tensor's name if the value could not take that."""
    text = operator["location"]["text"] if operator["location"] else ""
    plain = _PLAIN_LOCATION.fullmatch(text)
    place = plain[1] if plain else None if text in ("", "loc(unknown)") else quoted(text)
    if not op.results or (place and op.results[0].name[1:] == operator["outputs"][0]):
        return place
    return quoted(operator["outputs"][0]) + (f"({place})" if place else "")


def _attributes(operator: Record, types: list[Type]) -> tuple[dict[str, Attribute], list[str]]:
    """An operator's attributes, and the names of its regions. `types` are those of its inputs and outputs."""
    fields, given = TABLES[operator["op"]], operator["attribute"] or {}
    held = {name: given[name] for name in fields if given.get(name) is not None}
    graphs = [held.pop(name) for name in fields if name.endswith("_graph") and name in held]
    return {name: _attribute(name, fields[name], value, types) for name, value in held.items()}, graphs


def _attribute(name: str, kind: str, value: Any, types: list[Type]) -> Attribute:
    match kind:
        case "int":
            return Number(value, I32)
        case "[int]":
            return DenseArray(value, I32 if name == "perms" else I64)
        case "type":
            return ELEMENTS[value][0]
        case "bytes" if name.endswith("_val") and types:
            element = element_of(types[0])
            return Number(widened(constant(value, TensorType((), element), name).array).item(), element)
        case "bytes":
            return bytes(value).decode(errors="replace")
    return DialectAttribute(f"tosa.{kind}", _MLIR_CASES.get(value, value)) if kind in ENUMERATIONS else value
