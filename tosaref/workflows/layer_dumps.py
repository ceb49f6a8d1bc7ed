"""Reads a device's intermediate tensors, and finds the value in the program that each one is."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice, permutations
from pathlib import Path
from typing import TypeAlias

import numpy as np

from tosaref.accuracy.precisions import PRECISIONS, held_in
from tosaref.accuracy.ranges import Range
from tosaref.compare.outputs import Output
from tosaref.files import Function
from tosaref.files.arrays import decoded, from_raw, read_stored, unpacked
from tosaref.files.names import argument_names, output_names
from tosaref.ir import Array, TensorType, UsageError, Value, element_of
from tosaref.ir.parts import part_type
from tosaref.runtime import Shadowed
from tosaref.workflows.traces import INDEX, Site, Tracer, sites, trace_files

Dumps: TypeAlias = Path | Mapping[str, Array]

_QUOTED = re.compile(r'"([^"]+)"(?!:\d)')
"""A name in a location. One that a line number follows is a file's."""
_UNSAFE = re.compile(r"[^A-Za-z0-9_.~-]")
_MOST_LAYOUTS = 120


@dataclass(frozen=True)
class Dump:
    """`name` is the user's."""

    name: str
    site: Site
    stored: Array | bytes

    @property
    def label(self) -> str:
        key = self.site.key
        return key if self.name.lstrip("%") == key.lstrip("%") else f"{self.name} ({key})"

    def value(self, shape: tuple[int, ...] | None = None) -> Array:
        """In the program's type, which has this shape if it is known."""
        type_, role = self.site.value.type, f"the layer {self.label}"
        if shape is not None:
            type_ = (
                replace(type_, shape=shape) if isinstance(type_, TensorType) else TensorType(shape, element_of(type_))
            )
        if isinstance(self.stored, bytes):
            return decoded(from_raw(self.stored, type_, role), type_, role)
        array = unpacked(np.asarray(self.stored), type_)
        if shape is not None and array.shape != shape:
            if _squeezed(array.shape) != _squeezed(shape):
                problem = f"has the shape {list(array.shape)}, but the program's is {list(shape)}"
                raise UsageError(f"{role} {problem}{_advice(array.shape, shape)}")
            array = array.reshape(shape)
        return decoded(array, type_, role)


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _advice(given: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    if sorted(given) == sorted(wanted):
        orders = (order for order in _orders(len(given)) if tuple(given[axis] for axis in order) == wanted)
        return "; it seems to be in another layout" + "".join(f", so try transpose{x}" for x in islice(orders, 1))
    return "; reshape it, if its elements are in the program's order" * bool(np.prod(given) == np.prod(wanted))


def _orders(rank: int) -> list[tuple[int, ...]]:
    """Orders of axes, led by those that move the channels to the end and back."""
    usual = [(0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))] if rank > 2 else []
    return [*usual, *islice(permutations(range(rank)), _MOST_LAYOUTS)]


def read_dumps(function: Function, given: Dumps) -> list[Dump]:
    stored = _stored(given) if isinstance(given, Path) else given
    if not stored:
        raise UsageError(f"{given} holds no layers; give a .npz file, or a folder of NAME.npy or NAME.bin files")
    known = _names(function)
    return [Dump(name, _site(name, known), array) for name, array in stored.items()]


def _stored(path: Path) -> Mapping[str, Array | bytes]:
    if not path.is_dir():
        stored = read_stored(path)
        return stored if isinstance(stored, dict) else {path.stem: stored}
    traced = {}
    if trace_files(path):
        traced = {entry["file"]: str(entry.get("name")) for entry in json.loads((path / INDEX).read_bytes())["values"]}
    found: dict[str, Array | bytes] = {}
    for file in sorted(path.rglob("*")):
        name = file.relative_to(path).as_posix()
        if file.suffix.lower() not in (".npy", ".bin") or file.name.startswith("."):
            continue
        # `run` may write its inputs and outputs beside a trace.
        if traced and name not in traced and re.fullmatch(r"(in|out)put_\d+\.npy", name):
            continue
        key, stored = traced.get(name, name.removesuffix(file.suffix)), read_stored(file)
        if isinstance(stored, dict) or key in found:
            raise UsageError(f"{file} is not the only array for the layer {key}")
        found[key] = stored
    return found


def _names(function: Function) -> dict[str, Site]:
    """The model's names, then those of a trace, which win. Of the operators made from one layer, the last gives it."""
    every = sites(function)
    by_value = {site.value: site for site in every}
    known = {name: site for site in every for name in _model_names(site)}
    known |= {name: site for site in every for name in islice(_model_names(site), 1)}
    returned = function.op.regions[0][-1].operations[-1].operands
    ports = [*zip(function.op.body.arguments, argument_names(function)), *zip(returned, output_names(function))]
    known |= {name: by_value[value] for value, names in ports if value in by_value for name in names}
    known = {_UNSAFE.sub("_", name): site for name, site in known.items()} | known
    for site in every:
        known |= dict.fromkeys((site.key.translate(str.maketrans("/#", "..", "@%")), site.key), site)
    return known


def _model_names(site: Site) -> Iterator[str]:
    """The first is the tensor's own, and others are of what it came from."""
    op = site.value.owner
    if op and op.origin and len(op.results) == 1:
        yield from _QUOTED.findall(op.origin)


def _site(name: str, known: Mapping[str, Site]) -> Site:
    if site := known.get(name) or known.get(f"%{name}"):
        return site
    near = "".join(f" (is it {each}?)" for each in get_close_matches(str(name), known, 1))
    raise UsageError(f"the program has no tensor named {name!r}{near}; `tosaref run --trace DIR` lists them all")


def dumped_inputs(function: Function, dumps: Sequence[Dump]) -> list[Array] | None:
    """The inputs, if all of them are among the dumps, as in a trace."""
    found, arguments = {dump.site.value: dump for dump in dumps}, function.op.body.arguments
    return [found[value].value() for value in arguments] if all(value in found for value in arguments) else None


def layers_of(
    function: Function, inputs: Sequence[Array], dumps: Sequence[Dump], precision: str | None
) -> tuple[dict[Value, list[Output]], list[str]]:
    """Each dump beside the reference's tensor, and notes on those that cannot be judged."""
    tracer = Tracer(function, [dump.site for dump in dumps])
    tracer.run(inputs)
    layers: dict[Value, list[Output]] = {}
    passed = []
    for dump in dumps:
        value = dump.site.value
        reference = tracer.values.get(value)
        if tracer.counts[value] != 1 or type(reference) is Shadowed or part_type(value.type):
            passed.append(dump.label)
        elif isinstance(value.type, TensorType):
            expected = np.asarray(reference)
            output = Output(dump.label, value.type, expected, dump.value(expected.shape), value.owner or function.op)
            if value.owner:
                layers.setdefault(value, []).append(output)
            elif output.outside(Range.of(held_in(expected, value.type, PRECISIONS.get(precision or "")))).any():
                raise UsageError(f"the layer {dump.label} is an input, and differs from the one that is given")
    reason = "not judged, since they are not computed exactly once, or are partly undefined or complex"
    return layers, [f"{reason}: {', '.join(passed)}"] if passed else []
