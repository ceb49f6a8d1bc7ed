"""The `desc.json` of one of Arm's tests, which names a graph and the files of its inputs and outputs."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tosaref.ir import UsageError


@dataclass(frozen=True)
class Description:
    """`inputs` and `outputs` give the file for each tensor's name."""

    graph: Path
    inputs: dict[str, Path]
    outputs: dict[str, Path]


def is_arm_test(path: Path) -> bool:
    """Whether this can only be meant as a test's folder or its description."""
    return os.path.isdir(path) or (path.name.startswith("desc") and path.suffix == ".json")  # noqa: PTH112


def data_file(file: Path) -> Path:
    """As in Arm's test runner, `NAME.json` stands for a missing `NAME.npy`."""
    if file.suffix == ".npy" and not os.path.lexists(file) and os.path.lexists(file.with_suffix(".json")):
        return file.with_suffix(".json")
    return file


def read_description(path: Path) -> Description:
    file = path / "desc.json" if path.is_dir() else path
    try:
        fields = json.loads(file.read_bytes())
    except OSError as error:
        folder = f"{path} is a folder, so it must be one of Arm's tests, but tosaref " if file != path else ""
        raise UsageError(f"{folder}cannot read {file}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{file} is not JSON: {error}") from None
    if not isinstance(fields, dict) or not isinstance(fields.get("tosa_file"), str):
        raise UsageError(f"{file} must name the graph in tosa_file")
    return Description(file.parent / fields["tosa_file"], _files(file, fields, "ifm"), _files(file, fields, "ofm"))


def _files(file: Path, fields: dict[str, Any], side: str) -> dict[str, Path]:
    names, files = lists = [fields.get(f"{side}_{key}", []) for key in ("name", "file")]
    texts = all(isinstance(items, list) and all(isinstance(item, str) for item in items) for items in lists)
    if not texts or not len(set(names)) == len(names) == len(files):
        raise UsageError(f"{file} must list distinct names in {side}_name, and a file for each in {side}_file")
    return {name: file.parent / place for name, place in zip(names, files)}
