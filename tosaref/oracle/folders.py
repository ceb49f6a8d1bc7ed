"""Writes folders so that no half-written one is ever seen."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tosaref.ir import Array, UsageError
from tosaref.program.arrays import write_array


def expect_writable(folder: Path, fresh: bool = False) -> None:
    """Refuse a folder before any work is spent on it. A `fresh` one must be new or empty."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"cannot write to {folder}: it is not a folder")
    if not folder.absolute().parent.is_dir():
        raise UsageError(f"cannot make {folder}: the folder {folder.parent} does not exist")
    if fresh and folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty; choose another folder")


@contextmanager
def staged(folder: Path, replacing: Sequence[str] = ()) -> Iterator[Path]:
    """A folder to fill, whose files move to `folder` once all are written. Old ones that match `replacing` go."""
    expect_writable(folder)
    existed = folder.exists()
    try:
        with tempfile.TemporaryDirectory(prefix=".tosaref-", dir=folder if existed else folder.parent) as scratch:
            stage = Path(scratch, "stage")
            stage.mkdir()
            yield stage
            if not existed:
                stage.rename(folder)
                return
            stale = {path for pattern in replacing for path in folder.glob(pattern)}
            for path in stale | {folder / path.name for path in stage.iterdir() if path.is_dir()}:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            for path in stage.iterdir():
                path.replace(folder / path.name)
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror or f'is the disk full? ({error})'}") from None


def write_numbered(folder: Path, stem: str, arrays: Sequence[Array]) -> None:
    for number, array in enumerate(arrays):
        write_array(folder / f"{stem}_{number}.npy", array)


def numbered(folder: Path, stem: str) -> list[Path]:
    """`stem_0.npy`, `stem_1.npy` and so on, up to the first that is missing."""
    paths: list[Path] = []
    while (path := folder / f"{stem}_{len(paths)}.npy").exists():
        paths.append(path)
    return paths
