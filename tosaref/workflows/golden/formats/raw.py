"""Little-endian `.bin` files, and a flag file for `iree-run-module`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tosaref.files import Function
from tosaref.ir import Array, IntegerType, TensorType, Type, storage_of
from tosaref.workflows.golden.formats.notes import by_set
from tosaref.workflows.golden.vectors import Suite, VectorSet
from tosaref.workflows.iree_tolerances import Tolerances, tolerances_for

_FLAGS = "iree.flags"
_NOT_IN_NPY = ("bfloat16", "float8")
"""The dtypes of which `iree-run-module` writes no `.npy` file."""


def write(folder: Path, suite: Suite) -> list[str]:
    function = suite.program.function
    for vectors in suite.sets:
        for stem, arrays in (("input", vectors.inputs), ("expected", [output.value for output in vectors.outputs])):
            for n, array in enumerate(arrays):
                bits = np.asarray(array).view(f"u{array.itemsize}").astype(f"<u{array.itemsize}")
                (folder / vectors.folder / f"{stem}_{n}.bin").write_bytes(bits.tobytes())
    if obstacle := _obstacle(function):
        return [f"the .bin files have no {_FLAGS}, since {obstacle}"]
    notes = [
        f"with IREE 3.12 or later, run in each set's folder: iree-run-module --module=MODEL.vmfb --flagfile={_FLAGS}"
    ]
    if any(str(storage_of(type_)) == "f64" for type_ in (*function.signature.inputs, *function.output_types)):
        notes.append("compile with --iree-input-demote-f64-to-f32=false, or IREE takes the f64 files for f32")
    remarks, legend = [], list(_legend(suite))
    for vectors in suite.sets:
        flags, made = _flags(function, vectors)
        (folder / vectors.folder / _FLAGS).write_bytes("".join([*legend, *(f"--{flag}\n" for flag in flags)]).encode())
        remarks.append(made)
    return notes + by_set(remarks)


def _legend(suite: Suite) -> Iterator[str]:
    """Comments that say which of the model's own names each file has."""
    program = suite.program
    plain = {*(value.name for value in program.function.op.body.arguments), *program.function.output_names}
    for stem, ports in (("input", program.inputs), ("expected", program.outputs)):
        yield from (f"# {stem}_{n}.bin: {port.name!a}\n" for n, port in enumerate(ports) if port.name not in plain)


def _obstacle(function: Function) -> str | None:
    if not re.fullmatch(r"[\w.$-]+", function.name):
        return f"a flag file cannot hold the name {function.name!r}"
    for type_ in (*function.signature.inputs, *function.output_types):
        storage = storage_of(type_)
        odd = isinstance(storage, IntegerType) and storage.width not in (1, 8, 16, 32, 64)
        if odd or str(storage) == "index" or not isinstance(type_, TensorType):
            return f"iree-run-module does not read {type_} from such a file"
    return None


def _flags(function: Function, vectors: VectorSet) -> tuple[list[str], list[str]]:
    def files(flag: str, stem: str, arrays: Sequence[Array], types: Sequence[Type]) -> list[str]:
        shapes = ("x".join(map(str, [*array.shape, storage_of(type_)])) for array, type_ in zip(arrays, types))
        return [f"{flag}={shape}=@{stem}_{n}.bin" for n, shape in enumerate(shapes)]

    flags = [f"function={function.name}", *files("input", "input", vectors.inputs, function.signature.inputs)]
    if any(output.bounds and output.bounds.vague.any() for output in vectors.outputs):
        saved = [
            f"output_{n}.{'bin' if output.value.dtype.name.startswith(_NOT_IN_NPY) else 'npy'}"
            for n, output in enumerate(vectors.outputs)
        ]
        flags += [f"output=@{file}" for file in saved]
        return flags, [
            f"some bounds are too wide for a tolerance to mean much, so {_FLAGS} compares nothing and saves "
            f"{', '.join(saved)}; judge those with `tosaref check --golden`, or give --rtol and --atol"
        ]
    flags += files("expected_output", "expected", [output.value for output in vectors.outputs], function.output_types)
    tolerances = tolerances_for(vectors.outputs)
    return flags + tolerances.flags, list(_remarks(tolerances))


def _remarks(tolerances: Tolerances) -> Iterator[str]:
    if tolerances.looser:
        yield (
            "IREE's one tolerance is over twice as wide as the bounds of some elements, "
            "so it can pass a wrong result that `tosaref check --golden` finds"
        )
    if tolerances.stricter:
        yield (
            "some elements have permitted values that IREE's tolerance cannot express, so it can fail a right "
            "result; confirm a failure with `tosaref check --golden`"
        )
