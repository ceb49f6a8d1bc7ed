"""The names by which users know a function's arguments and outputs."""

from __future__ import annotations

from collections.abc import Iterator

from tosaref.files.functions import Function
from tosaref.ir import MemRefType, Operation

_NAMING = ("tosa.tensor_name", "tf_saved_model.index_path", "ml_program.identifier", "iree.abi.name", "onnx.name")


def argument_names(function: Function) -> list[list[str]]:
    """For each argument, its SSA name and then those that front ends leave in attributes."""
    arguments = function.op.body.arguments
    return [[value.name, *_stated(function.op, "arg_attrs", "inputs", n)] for n, value in enumerate(arguments)]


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
