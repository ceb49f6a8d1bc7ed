"""The names by which users know a function's arguments and outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosaref.files.functions import Function
from tosaref.ir import MemRefType, Operation, Type, dtype_of, shape_of

_NAMING = ("tosa.tensor_name", "tf_saved_model.index_path", "ml_program.identifier", "iree.abi.name", "onnx.name")


@dataclass(frozen=True)
class Port:
    """An input or an output, by the model's own name if it has one."""

    name: str
    type: Type

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """A dynamic size is None, and so is a shape of unknown rank."""
        return shape_of(self.type)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.type)


def input_ports(function: Function) -> list[Port]:
    names = argument_names(function)
    return _ports([known[1:] for known in names], [known[0] for known in names], function.signature.inputs)


def output_ports(function: Function) -> list[Port]:
    results = output_names(function)[: len(function.signature.results)]
    stated = results + [[]] * (len(function.output_types) - len(results))
    return _ports(stated, function.output_names, function.output_types)


def _ports(stated: Sequence[Sequence[str]], plain: Sequence[str], types: Sequence[Type]) -> list[Port]:
    """A name that several share tells none apart."""
    bearers = Counter(name for names, own in zip(stated, plain) for name in {*names, own})
    chosen = (next((name for name in names if bearers[name] == 1), own) for names, own in zip(stated, plain))
    return list(map(Port, chosen, types))


def argument_names(function: Function) -> list[list[str]]:
    return names_in(function.op)


def names_in(function: Operation) -> list[list[str]]:
    """For each argument, its SSA name and then those that front ends leave in attributes."""
    arguments = function.body.arguments
    return [[value.name, *_stated(function, "arg_attrs", "inputs", n)] for n, value in enumerate(arguments)]


def output_names(function: Function) -> list[list[str]]:
    results = [list(_stated(function.op, "res_attrs", "outputs", n)) for n in range(len(function.signature.results))]
    arguments = zip(argument_names(function), function.signature.inputs)
    return [*results, *(names for names, type_ in arguments if isinstance(type_, MemRefType))]


def _stated(op: Operation, key: str, side: str, position: int) -> Iterator[str]:
    each, entry = op.attributes.get(key), op.attributes.get("tf.entry_function")
    attributes = each[position] if isinstance(each, tuple) and position < len(each) else None
    found = [attributes.get(name) for name in _NAMING] if isinstance(attributes, dict) else []
    if isinstance(entry, dict) and isinstance(entry.get(side), str):
        found += entry[side].split(",")[position : position + 1]
    for name in found:
        # An index path of one step is a plain name.
        name = name[0] if isinstance(name, tuple) and len(name) == 1 else name
        if isinstance(name, str) and name:
            yield name
