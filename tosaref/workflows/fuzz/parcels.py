"""Case folders as plain data, so that a worker needs no folder in common with its campaign."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from tosaref.files.case_folder import named_files
from tosaref.files.folders import RECORD
from tosaref.ir import UsageError

Parcel: TypeAlias = dict[str, bytes]
"""The contents of each file, by its name."""


def packed(folder: Path) -> Parcel:
    try:
        paths = [path for path in sorted(folder.iterdir()) if path.is_file() and path.name != RECORD]
        return {path.name: path.read_bytes() for path in paths}
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None


def unpack(parcel: Parcel, folder: Path) -> None:
    for name, contents in parcel.items():
        (folder / Path(name).name).write_bytes(contents)


@contextmanager
def unpacked(parcel: Parcel | None = None) -> Iterator[Path]:
    """A temporary folder with these files."""
    with tempfile.TemporaryDirectory(prefix="tosaref-") as name:
        unpack(parcel or {}, Path(name))
        yield Path(name)


def portable(pipeline: str) -> tuple[str, Parcel]:
    """A pipeline that names its files without a folder, and those files."""
    files = {}
    for name in named_files(pipeline):
        files[Path(name).name] = Path(name).read_bytes()
        pipeline = pipeline.replace(name, Path(name).name)
    return pipeline, files


def rooted(pipeline: str, folder: Path) -> str:
    """A pipeline whose files are in `folder`, fit to run from anywhere. Threads share one working folder."""
    for name in named_files(pipeline, folder):
        pipeline = pipeline.replace(name, str(folder.absolute() / name))
    return pipeline
