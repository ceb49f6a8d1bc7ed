"""Makes each set's folder a test for Arm's `tosa_reference_model`, with what `tosa_verify` needs to judge a result."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from tosaref.files import Function, Program, parse
from tosaref.files.arrays import write_array
from tosaref.files.converters import serialized
from tosaref.ir import Array, Operation, ShapeType, TensorType, Type, UnsupportedError
from tosaref.text import text_of
from tosaref.workflows.bounds import Bounds, Expected
from tosaref.workflows.golden.formats.notes import by_set
from tosaref.workflows.golden.formats.patched_graph import renamed, stamped_1_0
from tosaref.workflows.golden.formats.portable import confirm, portable, values_in
from tosaref.workflows.golden.vectors import Suite, VectorSet
from tosaref.workflows.lit.driver import signless

_DATA_TYPES = {
    "i1": "BOOL",
    **{f"i{width}": f"INT{width}" for width in (4, 8, 16, 32, 48, 64)},
    "f16": "FP16",
    "f32": "FP32",
    "bf16": "BF16",
    "f8E4M3FN": "FP8E4M3",
    "f8E5M2": "FP8E5M2",
}
_VERSION = "1.2"
"""Of the schema of `desc.json`."""
_INPUT, _OUTPUT = "TosaInput_", "TosaOutput_"
_RESERVED = re.compile(r"^(Tosa[A-Za-z]+|layer)_\d+$|,")
"""What `tosa-translate` calls other tensors, and the comma, at which Arm's model splits its lists of names."""


def write(folder: Path, suite: Suite) -> list[str]:
    function = suite.program.function
    names = _names(suite.program)
    notes = [
        "run in each set's folder: tosa_reference_model --test_desc desc.json",
        "then, for each output N, whose NAME is in desc.json: tosa_verify --test_desc desc.json --ofm_name NAME "
        "--imp_result_file result_N.npy --ref_result_file reference_N.npy, "
        "and --bnd_result_file bound_N.npy where there is one",
    ]
    graphs: dict[str, bytes] = {}
    remarks = []
    for vectors in suite.sets:
        module, entry = _graph(function, vectors)
        confirm(module, entry, function, [vectors], "arm")
        if (text := text_of(module)) not in graphs:
            limits = function.settings.limits
            newer = parse(text, spec="1.0", strict=True, limits=limits).verify()
            errors = newer and parse(text, spec="1.1", strict=True, limits=limits).verify()
            graph = renamed(serialized(text), names)
            graphs[text] = graph if newer else stamped_1_0(graph)
            if newer and not errors:
                notes.append(f"the graph is stamped as the draft of TOSA 1.1, which it needs for {newer[0].op}")
            for error in errors[:1]:
                notes.append(f"Arm's model may refuse the graph, which is outside TOSA: {error.op}: {error.message}")
        (folder / vectors.folder / "test.tosa").write_bytes(graphs[text])
        remarks.append(_describe(folder / vectors.folder, vectors, entry, names))
    return list(dict.fromkeys(notes)) + by_set(remarks)


def _names(program: Program) -> dict[str, str]:
    """The name for each input and output that `tosa-translate` numbers: the model's own, if no other tensor has it."""
    function = program.function
    taken = {value.name for value in function.op.body.arguments} | set(function.output_names)
    taken |= {op.get("sym_name") for op in function.module.walk() if op.name == "tosa.variable"}
    names = {}
    for stem, ports in ((_INPUT, program.inputs), (_OUTPUT, program.outputs)):
        for n, port in enumerate(ports):
            own = port.name not in taken and not _RESERVED.search(port.name)
            names[f"{stem}{n}"] = port.name if own else f"{stem}{n}"
            taken.add(port.name)
    return names


def _graph(function: Function, vectors: VectorSet) -> tuple[Operation, Operation]:
    """The module with only its variables and the function, as `main`."""
    for op in function.op.walk():
        if op.dialect != "tosa" and op.name not in ("func.func", "func.return"):
            raise UnsupportedError("--format arm holds only operations of TOSA").at(op)
    module, entry = portable(function, vectors.inputs)
    module.body.operations = [op for op in module.body.operations if op is entry or op.name == "tosa.variable"]
    for value in values_in(entry):
        if not isinstance(value.type, ShapeType) and (problem := _problem(value.type)):
            raise UnsupportedError(f"--format arm cannot hold {value.type}: {problem}").at(value.owner or function.op)
    entry.attributes = {"sym_name": "main", "function_type": entry.attributes["function_type"]}
    # A flatbuffer's tensor has one name, so an output can be neither an input nor another output.
    last, named = entry.body.operations[-1], set(entry.body.arguments)
    for n, value in enumerate(last.operands):
        if value in named:
            copy = Operation.build("tosa.identity", [value], [value.type])
            entry.body.operations.insert(-1, copy)
            last.operands[n] = copy.results[0]
        named.add(value)
    return module, entry


def _problem(type_: Type) -> str | None:
    if not isinstance(type_, TensorType) or 0 in (type_.shape or ()):
        return "a TOSA graph has only tensors, and none is empty"
    return None if str(type_.element) in _DATA_TYPES else f"it has no encoding of {type_.element}"


def _describe(folder: Path, vectors: VectorSet, entry: Operation, names: dict[str, str]) -> list[str]:
    inputs, notes = [], []
    for n, array in enumerate(vectors.inputs):
        inputs.append(f"{'signless' if array.dtype.kind == 'u' else 'input'}_{n}.npy")
        if array.dtype.kind == "u":
            write_array(folder / inputs[-1], signless(array))
    outputs = [names[f"{_OUTPUT}{n}"] for n in range(len(vectors.outputs))]
    rules: dict[str, dict[str, Any]] = {}
    for n, (expected, type_) in enumerate(zip(vectors.outputs, entry.get("function_type").results)):
        rule, arrays = _rule(expected)
        rules[outputs[n]] = {**rule, "data_type": _DATA_TYPES[str(type_.element)], "shape": list(type_.shape)}
        for stem, array in zip(("reference", "bound"), arrays):
            write_array(folder / f"{stem}_{n}.npy", array)
        if expected.bounds and (expected.bounds.vague | np.isinf(arrays[1])).any():
            notes.append(f"tosa_verify passes nearly any value in some elements of output {n}")
    description = {
        "version": _VERSION,
        "tosa_file": "test.tosa",
        "ifm_name": [names[f"{_INPUT}{n}"] for n in range(len(inputs))],
        "ifm_file": inputs,
        "ofm_name": outputs,
        "ofm_file": [f"result_{n}.npy" for n in range(len(outputs))],
        "expected_failure": False,
        "meta": {"compliance": {"version": _VERSION, "tensors": rules}},
    }
    (folder / "desc.json").write_bytes(json.dumps(description, indent=1).encode() + b"\n")
    return notes


def _rule(expected: Expected) -> tuple[dict[str, Any], Sequence[Array]]:
    """The mode of `tosa_verify`, and the contents of its reference file and of its bounds file, if any."""
    value, bounds = expected.value, expected.bounds
    if bounds is None:
        return {"mode": "EXACT"}, [signless(value)]
    if bounds.low.dtype.kind == "f":
        return {"mode": "PRECOMPUTED"}, _centred(bounds, value.dtype)
    if value.dtype.kind == "b" or value.itemsize > 4:
        raise UnsupportedError(
            "--format arm cannot hold an output of i1, i48 or i64 with several permitted values; use npy, c or mlir"
        )
    limits = np.iinfo(value.dtype)
    ends = [signless(np.clip(end, limits.min, limits.max).astype(value.dtype)) for end in (bounds.low, bounds.high)]
    return {"mode": "RESCALE_INEXACT", "rescale_inexact_info": {"unsigned_data": value.dtype.kind == "u"}}, ends


def _centred(bounds: Bounds, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The ranges as `tosa_verify` takes them: a middle and a radius.

    It reads an end beyond the largest number as infinity. Only an infinite radius permits both NaN and a number.
    """
    beyond = 2 * float(ml_dtypes.finfo(dtype).max)
    low, high = (np.clip(end, -beyond, beyond) for end in (bounds.low, bounds.high))
    middle = (low + high) / 2
    radius = np.nextafter(np.maximum(high - middle, middle - low), np.inf)
    return np.asarray(middle), np.where(np.isnan(middle), 0.0, np.where(bounds.nan, np.inf, radius))
