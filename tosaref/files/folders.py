"""Output folders. tosaref deletes or overwrites only what a folder's record says that it wrote there."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from hashlib import file_digest
from pathlib import Path

from tosaref.files.arrays import write_array
from tosaref.ir import Array, UsageError

FORMAT = 1
RECORD = ".tosaref.json"
_SCRATCH = ".tosaref-"


@dataclass(frozen=True)
class Owner:
    """A kind of output, of which a folder holds one at a time.

    Readers start from the file `index`, so it goes first and comes last. Where it is there but not on record,
    `listed` gives the files that it accounts for.
    """

    name: str
    index: str
    listed: Callable[[Path], Iterable[str]] = lambda folder: ()


@dataclass(frozen=True)
class _Entry:
    """While a file is `unfinished`, it may have its old contents or its new ones."""

    owner: str
    sha256: list[str]
    unfinished: bool = False


def expect_writable(folder: Path, fresh: bool = False) -> None:
    """Refuse a folder before any work is spent on it. A `fresh` one must be vacant."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"cannot write to {folder}: it is not a folder")
    if not folder.absolute().parent.is_dir():
        raise UsageError(f"cannot make {folder}: the folder {folder.parent} does not exist")
    if fresh and not is_vacant(folder):
        raise UsageError(f"{folder} is not empty; choose another folder")


def is_vacant(folder: Path) -> bool:
    """Whether the folder is new, or holds no more than a killed command left."""
    if not folder.is_dir():
        return not folder.exists()
    with _writing(folder):
        left = {RECORD, *(name.partition("/")[0] for name, entry in _record(folder).items() if entry.unfinished)}
        return all(path.name in left or _is_scratch(path) for path in folder.iterdir())


@contextmanager
def locked(folder: Path, rival: str = "tosaref command") -> Iterator[None]:
    """Make the folder, keep other commands out, and clear the scratch of killed ones."""
    try:
        import fcntl
    except ImportError:
        raise UsageError(f"cannot write to {folder}: tosaref needs a POSIX system; on Windows, use WSL") from None
    with _writing(folder):
        folder.mkdir(exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another {rival} is running in {folder}") from None
        except OSError:
            pass  # NFS cannot lock a folder.
        for scratch in filter(_is_scratch, list(folder.iterdir())):
            shutil.rmtree(scratch, ignore_errors=True)
        yield
    finally:
        os.close(handle)


@contextmanager
def staged(folder: Path, owner: Owner, given: Collection[Path] = ()) -> Iterator[Path]:
    """A folder to fill, whose files then take the place of the owner's earlier ones. `given` files stay."""
    expect_writable(folder)
    existed = folder.exists()
    with _writing(folder), locked(folder):
        try:
            with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder) as stage:
                yield Path(stage)
                _commit(Path(stage), folder, owner, {path.resolve() for path in given})
        finally:
            if not existed:
                with suppress(OSError):
                    folder.rmdir()


def discard(folder: Path, owner: Owner) -> None:
    """Remove the owner's files, and the folder if no others are in it."""
    with staged(folder, owner):
        pass
    with suppress(OSError):
        folder.rmdir()


def write_json(path: Path, contents: object) -> None:
    """Replace a file of a locked folder in one step."""
    with _writing(path.parent), tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=path.parent) as scratch:
        Path(scratch, path.name).write_text(json.dumps(contents, indent=1) + "\n", encoding="utf-8")
        Path(scratch, path.name).replace(path)


def _commit(stage: Path, folder: Path, owner: Owner, given: Collection[Path]) -> None:
    record = _record(folder)
    earlier = _earlier(folder, owner, record)
    old = {name: digest for name, digest in earlier.items() if not digest or (folder / name).resolve() not in given}
    new = _arrivals(stage, folder, {name for name, digest in old.items() if digest})
    kept = {name: entry for name, entry in record.items() if entry.owner != owner.name}
    kept |= {name: _Entry(owner.name, [digest]) for name, digest in earlier.items() if digest and name not in old}
    changing = {name: _Entry(owner.name, list(filter(None, (old.get(name), new.get(name))))) for name in old | new}
    _write_record(folder, kept | {name: replace(entry, unfinished=True) for name, entry in changing.items()})
    for name in sorted(old, key=lambda name: name != owner.index):
        if old[name]:
            (folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()
    for name in sorted(new, key=lambda name: name == owner.index):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(folder / name)
    _write_record(folder, kept | {name: _Entry(owner.name, [digest]) for name, digest in new.items()})


def _earlier(folder: Path, owner: Owner, record: dict[str, _Entry]) -> dict[str, str | None]:
    """The digest of each file that the owner wrote, or None if it is gone or has been changed."""
    unrecorded = owner.index not in record and (folder / owner.index).is_file()
    names = [name for name, entry in record.items() if entry.owner == owner.name]
    names += [name for name in (owner.listed(folder) if unrecorded else ()) if name not in record]
    found = {name: _digest(folder / name) for name in names if _is_inside(folder, name)}
    return {name: d if name not in record or d in record[name].sha256 else None for name, d in found.items()}


def _arrivals(stage: Path, folder: Path, leaving: Collection[str]) -> dict[str, str]:
    """The digests of the staged files to move. A user's file that has the same bytes stays the user's."""
    arrivals: dict[str, str] = {}
    for path in sorted(stage.rglob("*")):
        name = path.relative_to(stage).as_posix()
        target, digest = folder / name, _digest(path)
        if name in leaving or not os.path.lexists(target):
            arrivals |= {name: digest} if digest else {}
        elif not (_digest(target.resolve()) == digest if digest else target.is_dir() and not target.is_symlink()):
            raise UsageError(
                f"will not overwrite {target}: it is an input, or has changed, or is not on record as this "
                "command's output; move it, or choose another folder"
            )
    return arrivals


def _is_inside(folder: Path, name: str) -> bool:
    """A record or an index may come from anyone."""
    if "\0" in name or {"", ".", "..", RECORD} & set(name.split("/")) or name.startswith(_SCRATCH):
        return False
    return not any((folder / parent).is_symlink() for parent in Path(name).parents[:-1])


def _is_scratch(path: Path) -> bool:
    return path.name.startswith(_SCRATCH) and path.is_dir() and not path.is_symlink()


def _digest(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _record(folder: Path) -> dict[str, _Entry]:
    path = folder / RECORD
    if not path.is_file():
        return {}
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise UsageError(f"{path} has format {record['format']}, which needs a newer tosaref")
        return {name: _Entry(e["owner"], list(e["sha256"]), e["unfinished"]) for name, e in record["files"].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(f"{path} is damaged; delete it, or choose another folder") from None


def _write_record(folder: Path, entries: dict[str, _Entry]) -> None:
    if entries:
        write_json(folder / RECORD, {"format": FORMAT, "files": {n: asdict(entries[n]) for n in sorted(entries)}})
    else:
        (folder / RECORD).unlink(missing_ok=True)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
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
