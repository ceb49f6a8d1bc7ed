"""Keeps the intermediate tensors of a run, and writes them as a folder with an index."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tosaref.files import Function
from tosaref.files.arrays import write_array
from tosaref.files.folders import Owner, expect_writable
from tosaref.ir import Array, Block, Error, Finding, FunctionType, Operation, ShapeType, TensorType, UsageError, Value
from tosaref.report.differences import element_text
from tosaref.report.verdicts import finding_json
from tosaref.runtime import Kernel, Shadowed, data_of

FORMAT = 1
INDEX = "index.json"

_LONGEST_STEM = 100
_UNSAFE = re.compile(r"[^A-Za-z0-9_.~-]|^[.-]")
_TRACE_FILE = re.compile(r"[A-Za-z0-9_.~-]+\.npy")


@dataclass(frozen=True, slots=True)
class Site:
    """A tensor or shape in the text. `key` is its SSA name, made unique among all that a function can reach."""

    key: str
    value: Value
    function: Operation


def _definitions(function: Operation) -> Iterator[Value]:
    """The results of operations: first those directly in the function, then those in its regions."""
    direct = [op for region in function.regions for block in region for op in block.operations]
    nested = [op for outer in direct for op in outer.walk() if op is not outer]
    for op in (*direct, *nested):
        yield from op.results


def sites(function: Function) -> list[Site]:
    """The function's arguments, and the results of the operations in it and in what it calls."""
    found = []
    for top in function.machine.symbols.reachable([function.op]):
        entry = top is function.op
        arguments = top.body.arguments if entry and any(top.regions) else []
        seen: Counter[str] = Counter()
        for value in (*arguments, *_definitions(top)):
            if value.name and isinstance(value.type, TensorType | ShapeType):
                seen[value.name] += 1
                prefix = "" if entry else f"@{top.get('sym_name')}/"
                suffix = f"~{seen[value.name]}" if seen[value.name] > 1 else ""
                found.append(Site(prefix + value.name + suffix, value, top))
    return found


def site_named(function: Function, name: str) -> Site:
    """The site with this key. A name that only one site has is enough, and its `%` may be left out."""
    key, known = name if name.startswith(("%", "@")) else f"%{name}", sites(function)
    alike = [site for site in known if key in (site.value.name, site.value.name.partition("#")[0])]
    found = [site for site in known if site.key == key] or alike
    if not found:
        raise UsageError(f"no operation that @{function.name} reaches gives a tensor {key}; --trace lists them all")
    if len(found) > 1:
        raise UsageError(f"{key} names several tensors; choose one of {', '.join(site.key for site in found)}")
    return found[0]


def up_to(function: Function, site: Site) -> Function:
    """The function without results, and without the operations after the last that can compute `site`."""
    signature = function.op.attributes.get("function_type")
    if [len(region) for region in function.op.regions] != [1] or not isinstance(signature, FunctionType):
        return function
    operations = list(function.op.body.operations)
    while operations and not _computes(function, operations[-1], site):
        operations.pop()
    op = replace(
        function.op,
        attributes=function.op.attributes | {"function_type": FunctionType(signature.inputs, ())},
        regions=[[Block(function.op.body.arguments, [*operations, Operation("func.return")])]],
    )
    shorter = Function(function.module, op, function.settings, function.machine.symbols)
    shorter.machine.notes = function.machine.notes
    return shorter


def _computes(function: Function, op: Operation, site: Site) -> bool:
    if site.function is function.op:
        return any(site.value in inner.results for inner in op.walk())
    return site.function in function.machine.symbols.reachable([op])


class Tracer:
    """Runs a verified function and keeps the last value of each site, so that a loop or callee adds one for each."""

    def __init__(self, function: Function, watched: Sequence[Site] | None = None) -> None:
        self.function = function
        self.sites = {site.value: site for site in (sites(function) if watched is None else watched)}
        self.machine = function.watched(self._observe)
        self.values: dict[Value, Any] = {}
        """Of the latest run, in the order in which they were first computed."""
        self.counts: Counter[Value] = Counter()
        self.failure: Error | None = None

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """As `Function.run`. What was computed before an error is kept."""
        self.values, self.counts, self.failure = {}, Counter(), None
        self._keep(self.function.op.body.arguments, inputs)
        try:
            return self.function.run(inputs, self.machine)
        except Error as error:
            self.failure = error
            raise

    def _keep(self, definitions: Sequence[Value], values: Sequence[Any]) -> None:
        for definition, value in zip(definitions, values):
            if definition in self.sites:
                self.values[definition] = value
                self.counts[definition] += 1

    def _observe(self, op: Operation, kernel: Kernel) -> Kernel:
        if not any(result in self.sites for result in op.results):
            return kernel

        def keeping(*operands: Any) -> Any:
            outcome = kernel(*operands)
            self._keep(op.results, [outcome] if len(op.results) == 1 else outcome)
            return outcome

        return keeping

    def fill(self, folder: Path) -> None:
        """Write the latest run into a folder that exists."""
        files, entries = _file_names(self.sites.values(), folder), []
        for definition, value in self.values.items():
            site, op, array = self.sites[definition], definition.owner, np.asarray(data_of(value))
            defined = array[np.asarray(value.shadow) == 0] if type(value) is Shadowed else array
            write_array(folder / files[site.key], array)
            entries.append(
                {
                    "name": site.key,
                    "file": files[site.key],
                    "function": site.function.get("sym_name"),
                    "op": op and op.spelled,
                    "location": op and op.location and str(op.location),
                    "origin": op and op.origin,
                    "type": str(definition.type),
                    **extent(defined),
                    "shape": list(array.shape),
                    "nan": int(np.count_nonzero(defined != defined)),
                    "undefined": array.size - defined.size,
                    "count": self.counts[definition],
                }
            )
        failure = finding_json(Finding.of(self.failure)) if self.failure else None
        index = {"format": FORMAT, "function": self.function.name, "failure": failure, "values": entries}
        (folder / INDEX).write_text(json.dumps(index, indent=2) + "\n", encoding="utf-8")


def _file_names(named: Iterable[Site], folder: Path) -> dict[str, str]:
    """Names that are safe, and distinct even where the file system ignores case."""
    files, taken = {}, {path.stem for path in folder.iterdir()}
    for site in named:
        plain = site.key.translate(str.maketrans("/#", "..", "@%"))
        stem = first = _UNSAFE.sub("_", plain)[:_LONGEST_STEM]
        number = 1
        while stem.lower() in taken:
            number += 1
            stem = f"{first}~{number}"
        taken.add(stem.lower())
        files[site.key] = f"{stem}.npy"
    return files


def trace_files(folder: Path) -> list[str]:
    """The files of the trace that is in a folder, if any."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
        names = [entry["file"] for entry in index["values"]]
        return [INDEX, *filter(_TRACE_FILE.fullmatch, names)] if index["format"] == FORMAT else []
    except (OSError, ValueError, LookupError, TypeError):
        return []


RUN = Owner("run", INDEX, trace_files)
"""Outputs and traces have one owner, so that a folder never mixes two runs."""


def expect_traceable(folder: Path) -> None:
    expect_writable(folder)
    if (folder / INDEX).exists() and not trace_files(folder):
        raise UsageError(f"{folder / INDEX} is not the index of a trace; choose another folder")


def extent(array: Array) -> dict[str, Any]:
    """The shape, and the least and greatest element as text, since JSON has no infinity. NaN is passed over."""
    with np.errstate(invalid="ignore"):
        ends = [element_text(end.reduce(array, axis=None)) if array.size else None for end in (np.fmin, np.fmax)]
    return {"shape": list(array.shape), "min": ends[0], "max": ends[1]}
