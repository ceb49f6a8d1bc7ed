"""`manifest.json` and the arrays that it lists."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from tosaref import __version__
from tosaref.compare.outputs import producer
from tosaref.files import Program
from tosaref.files.arrays import read_array, write_array
from tosaref.files.built_source import BuiltSource
from tosaref.files.converters import is_flatbuffer
from tosaref.files.folders import Owner, write_numbered
from tosaref.ir import (
    F64,
    I64,
    Array,
    IntegerType,
    QuantizedType,
    Source,
    TensorType,
    Type,
    UsageError,
    dtype_of,
    element_of,
    is_float,
)
from tosaref.runtime import Limits
from tosaref.text import parse_type
from tosaref.workflows.bounds import Bounds, Expected
from tosaref.workflows.golden.vectors import Suite, VectorSet
from tosaref.workflows.traces import trace_files

FORMAT = 1
NAME = "manifest.json"
_NAN, _VAGUE = 1, 2
"""The bits of a `marks` array."""
_HASHED_AT_ONCE = 2**22
_FOR_ALL_SETS = (NAME, "golden.h", "test.mlir")


def digest(program: Program) -> str:
    """SHA-256 of a flatbuffer, or of text without carriage returns, so that a checkout on Windows has the same."""
    if isinstance(source := program.source, BuiltSource):
        return sha256(source.data if is_flatbuffer(source.data) else source.data.replace(b"\r", b"")).hexdigest()
    text, hashed = program.source.text, sha256()
    for start in range(0, len(text), _HASHED_AT_ONCE):
        hashed.update(text[start : start + _HASHED_AT_ONCE].replace("\r", "").encode())
    return hashed.hexdigest()


def write_arrays(root: Path, vectors: VectorSet) -> dict[str, Any]:
    """Write one set, and give its entry for the manifest."""
    folder = root / vectors.folder
    folder.mkdir(exist_ok=True)
    write_numbered(folder, "input", vectors.inputs)

    def saved(stem: str, number: int, array: Array | None = None) -> str:
        path = vectors.folder / f"{stem}_{number}.npy"
        if array is not None:
            write_array(root / path, array)
        return path.as_posix()

    outputs = []
    for number, expected in enumerate(vectors.outputs):
        files = {"expected": saved("expected", number, expected.value)}
        if bounds := expected.bounds:
            marks = np.asarray(_NAN * bounds.nan + _VAGUE * bounds.vague, np.uint8)
            ends = {"low": bounds.low, "high": bounds.high, "marks": marks}
            files |= {stem: saved(stem, number, array) for stem, array in ends.items()}
        outputs.append(files)
    inputs = [saved("input", number) for number in range(len(vectors.inputs))]
    return {"style": vectors.style, "inputs": inputs, "outputs": outputs}


def write_manifest(root: Path, suite: Suite, sets: list[dict[str, Any]], more: dict[str, Any]) -> None:
    program, function = suite.program, suite.program.function
    record = {
        "format": FORMAT,
        "tosaref": __version__,
        "program": {"name": Path(program.source.file).name, "sha256": digest(program)},
        "function": function.name,
        "release": program.release,
        **more,
        "inputs": [_described(port.name, port.type) for port in program.inputs],
        "outputs": [
            {**_described(port.name, port.type), "op": producer(function, position).spelled}
            for position, port in enumerate(program.outputs)
        ],
        "sets": sets,
        "files": sorted(path.name for path in root.iterdir()),
    }
    (root / NAME).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def _described(name: str, type_: Type) -> dict[str, Any]:
    element, quantization = element_of(type_), None
    if isinstance(element, QuantizedType):
        quantization = {"scales": element.scales, "zero_points": element.zero_points, "axis": element.axis}
    return {"name": name, "type": str(type_), "dtype": dtype_of(type_).name, "quantization": quantization}


@dataclass(frozen=True)
class Port:
    """An input or an output. `op` is the operation that gives an output."""

    name: str
    type: Type
    op: str


class Manifest:
    """A golden folder that is on disk. Whatever is wrong with it is a `UsageError`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / NAME
        with self._reading():
            record = json.loads(self.path.read_bytes())
            if record["format"] > FORMAT:
                raise UsageError(f"{self.path} has format {record['format']}, which needs a newer tosaref")
            self.digest, self.vagueness = str(record["program"]["sha256"]), float(record["vagueness"])
            self._made_from = str(record["program"]["name"])
            self.inputs, self.outputs = (list(map(self._port, record[key])) for key in ("inputs", "outputs"))
            self.files, self._sets = list(map(str, record["files"])), list(record["sets"])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"cannot read {self.path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UsageError(f"{self.path} is not a whole golden manifest: {error!r}") from None

    def _port(self, entry: dict[str, str]) -> Port:
        type_ = parse_type(Source(f"a type in {self.path}", entry["type"]), Limits().nesting)
        return Port(str(entry["name"]), type_, str(entry.get("op", "")))

    def expect_made_from(self, program: Program) -> list[str]:
        """Gives a note if that cannot be told: release 0.1.0 hashed the text that `tosa-translate` made of a graph."""
        name = program.source.file
        if isinstance(program.source, BuiltSource) and self._made_from.endswith(" as text>"):
            return [f"{self.folder} holds no hash of the file, so it is not known to be made from {name}"]
        if digest(program) != self.digest:
            raise UsageError(f"{self.folder} was not made from {name} as it is now: their hashes differ")
        return []

    def listed(self) -> list[str]:
        """The paths that it accounts for. `files` names the top level only; each set has the files of the first."""
        names = [NAME, *self.files]
        with self._reading():
            for number, entry in enumerate(self._sets):
                names += [(folder_of(number) / name).as_posix() for name in self.files if name not in _FOR_ALL_SETS]
                names += [str(file) for files in entry["outputs"] for file in files.values()]
                if trace := entry.get("trace"):
                    names += [f"{trace}/{name}" for name in trace_files(self.folder / trace)]
        return names

    def vectors(self, number: int) -> VectorSet:
        if number >= len(self._sets):
            raise UsageError(f"{self.folder} has the sets 0 to {len(self._sets) - 1}, and no set {number}")
        with self._reading():
            entry = self._sets[number]
            given = zip(entry["inputs"], self.inputs, strict=True)
            inputs = [read_array(self.folder / file, port.type, port.name) for file, port in given]
            outputs = [self._expected(*pair) for pair in zip(entry["outputs"], self.outputs, strict=True)]
            return VectorSet(folder_of(number), str(entry["style"]), inputs, outputs)

    def _expected(self, files: dict[str, str], port: Port) -> Expected:
        value = read_array(self.folder / files["expected"], port.type, port.name)
        if "low" not in files:
            return Expected(value, None)
        end = F64 if is_float(value) else I64
        low, high, marks = (
            read_array(self.folder / files[stem], TensorType(value.shape, element), f"bounds of {port.name}")
            for stem, element in (("low", end), ("high", end), ("marks", IntegerType(8, "u")))
        )
        return Expected(value, Bounds(low, high, marks & _NAN > 0, marks & _VAGUE > 0))


GOLDEN = Owner("golden", NAME, lambda folder: Manifest(folder).listed())


def folder_of(number: int) -> Path:
    return Path(f"set_{number}" if number else "")
