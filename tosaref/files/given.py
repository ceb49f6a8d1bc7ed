"""Inputs and outputs that a user gives: arrays, files of them, `NAME=FILE`, and Arm's tests."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tosaref.files import Function
from tosaref.files.arrays import decoded, from_raw, read_stored, unpacked
from tosaref.files.descriptions import data_file, is_arm_test, read_description
from tosaref.files.names import argument_names
from tosaref.ir import Array, ShapedType, TensorType, Type, UsageError, element_of, shape_of

_NUMBERED = re.compile(r"(?:arr_|input_|output_|expected_)?([0-9]{1,9})")


@dataclass(frozen=True)
class _Item:
    """`origin` is the file, if any. `name` is a name or a position; without one, it takes the next free place."""

    array: Array | bytes
    origin: str | None = None
    name: str | int | None = None
    from_arm: bool = False

    def value(self, type_: Type, role: str, any_shape: bool = False) -> Array:
        label = f"{self.origin} ({role})" if self.origin else role
        array = from_raw(self.array, type_, label) if isinstance(self.array, bytes) else self.array
        # Arm's tools write rank 0 as rank 1.
        if self.from_arm and shape_of(type_) == () and array.shape == (1,):
            array = array.reshape(())
        if any_shape and array.shape == shape_of(type_):
            return decoded(array, type_, label)
        return decoded(unpacked(array, type_), _shapeless(type_) if any_shape else type_, label)


def _shapeless(type_: Type) -> Type:
    return replace(type_, shape=None) if isinstance(type_, ShapedType) else TensorType(None, element_of(type_))


def given_inputs(function: Function, given: Sequence[Path | Array]) -> list[Array]:
    """Values for the function's arguments. It is verified first, since errors that need no values come first."""
    types, names = function.verified().signature.inputs, argument_names(function)
    items = [item for each in given for item in _items(each, names)]
    if all(item.name is None for item in items):
        function.expect_inputs(len(items))
    return [item.value(types[n], f"input {n}") for n, item in enumerate(_placed(items, names, "input"))]


def given_outputs(
    given: Sequence[Path], names: Sequence[Sequence[str]], types: Sequence[Type], roles: Sequence[str]
) -> list[Array]:
    """Values for outputs that go by these names. `roles` say in a message what each is.

    A wrong shape is kept, since that is a wrong result and not bad usage.
    """
    items = [item for each in given for item in _items(each, names, outputs=True)]
    if all(item.name is None for item in items) and len(items) != len(types):
        raise UsageError(f"give one --actual for each of the {len(types)} outputs, not {len(items)}")
    placed = _placed(items, names, "output")
    return [item.value(type_, role, any_shape=True) for item, type_, role in zip(placed, types, roles)]


def given_files(given: Sequence[Path]) -> list[Path]:
    return [_split(each)[1] for each in given]


def _items(
    given: Path | Array | Mapping[str, Array], names: Sequence[Sequence[str]], outputs: bool = False
) -> Iterator[_Item]:
    if isinstance(given, Mapping):
        for key, array in given.items():
            yield _Item(array, f"the array {key!r}", key if _bearers(key, names) else _position(key))
        return
    if not isinstance(given, Path):
        yield _Item(given)
        return
    name, path = _split(given)
    if name is None and is_arm_test(path):
        description = read_description(path)
        files = description.outputs if outputs else description.inputs
        named = any(_bearers(key, names) for key in files)
        for key, file in zip(files, map(data_file, files.values())):
            yield _Item(_only(file), str(file), key if named else None, from_arm=True)
    elif name is not None:
        yield _Item(_only(path), str(path), _position(name) if name.isdecimal() or not _bearers(name, names) else name)
    elif isinstance(stored := read_stored(path), dict):
        # Keras calls its first input `input_1`, so the keys are positions either all or not at all.
        numbered = all(map(_NUMBERED.fullmatch, stored)) and not all(_bearers(key, names) for key in stored)
        for key, array in stored.items():
            yield _Item(array, f"{path}[{key}]", key if not numbered and _bearers(key, names) else _position(key))
    else:
        yield _Item(stored, str(path))


def _split(given: Path) -> tuple[str | None, Path]:
    """`NAME=FILE`, unless the whole is a file's name. Either part may hold `=` too."""
    text = str(given)
    cuts = [(text[:n], Path(text[n + 1 :])) for n in range(1, len(text) - 1) if text[n] == "="]
    readings: list[tuple[str | None, Path]] = [(None, given), *cuts]
    return next((reading for reading in readings if os.path.lexists(reading[1])), readings[0])


def _only(path: Path) -> Array | bytes:
    stored = read_stored(path)
    if not isinstance(stored, dict):
        return stored
    if len(stored) != 1:
        raise UsageError(f"{path} holds {len(stored)} arrays, so it cannot go by one name; give it without")
    return next(iter(stored.values()))


def _position(name: str) -> str | int:
    found = _NUMBERED.fullmatch(name)
    return int(found[1]) if found else name


def _bearers(name: str, names: Sequence[Sequence[str]]) -> list[int]:
    return [n for n, known in enumerate(names) if name in known or (f"%{name}" in known and not name.isdecimal())]


def _placed(items: Sequence[_Item], names: Sequence[Sequence[str]], side: str) -> list[_Item]:
    """One item for each place: the named ones in theirs, and the rest in order."""
    labels = [f"{side} {n}" + f" ({', '.join(dict.fromkeys(known))})" * bool(known) for n, known in enumerate(names)]
    listed = f"the function has {', '.join(labels) or 'none'}"
    placed: dict[int, _Item] = {}
    for item in items:
        if item.name is None:
            continue
        places = _bearers(item.name, names) if isinstance(item.name, str) else [item.name][: item.name < len(names)]
        if not places:
            raise UsageError(f"{item.origin} is for {item.name!r}, but there is no such {side}; {listed}")
        if len(places) > 1:
            raise UsageError(f"{item.name!r} names more than one {side}, so use its position; {listed}")
        if (first := placed.setdefault(places[0], item)) is not item:
            raise UsageError(f"{labels[places[0]]} is given twice: as {first.origin} and as {item.origin}")
    free, rest = [n for n in range(len(names)) if n not in placed], [item for item in items if item.name is None]
    if len(rest) > len(free):
        raise UsageError(f"no {side} is left for {rest[len(free)].origin or 'an array'}; {listed}")
    if len(rest) < len(free):
        raise UsageError(f"nothing is given for {', '.join(labels[n] for n in free[len(rest) :])}")
    placed |= zip(free, rest)
    return [placed[n] for n in range(len(names))]
