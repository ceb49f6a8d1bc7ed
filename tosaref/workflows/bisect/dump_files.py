"""The forms in which users have dumps: a log, a `--mlir-print-ir-tree-dir` folder, or a file for each phase."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tosaref.files.sources import read_log
from tosaref.ir import UsageError
from tosaref.workflows.bisect.printouts import Dump, dumps

_COUNTS = re.compile(r"(?:\d+_)+")
_PHASE = re.compile(r".*\.\d+\.([\w-]+)\.mlir")


def read_dumps(paths: Sequence[Path], has_source: bool) -> tuple[list[Dump], str]:
    """The dumps in order, and the output that follows the last. A file of plain IR is one dump."""
    files = [(file, path) for path in paths for file in (_listed(path) if path.is_dir() else [path])]
    found: list[Dump] = []
    rest, several = "", len(files) > 1
    for file, given in files:
        text = read_log(file)
        own, rest = dumps(text)
        if not own and (several or (has_source and file.suffix == ".mlir")):
            phase = _PHASE.fullmatch(file.name)
            own, rest = [Dump(phase[1] if phase else file.name, True, text.replace("\r\n", "\n"), 1)], ""
        name = str(file if file == given else file.relative_to(given)) if several else ""
        found += [replace(dump, file=name, number=len(found) + n) for n, dump in enumerate(own)]
    return found, rest


def _listed(folder: Path) -> list[Path]:
    if not (files := [file for file in folder.rglob("*.mlir") if file.is_file()]):
        raise UsageError(f"{folder} has no .mlir file")
    counted = [file for file in files if file.parent != folder and _COUNTS.match(file.name)]
    return sorted(counted, key=_place_in_tree) if counted else sorted(files, key=_natural)


def _place_in_tree(file: Path) -> list[tuple[int, bool, str]]:
    """A name starts with the number of the latest dump of each enclosing operation, and then has its own."""
    prefix = _COUNTS.match(file.name)
    assert prefix
    *outer, own = map(int, prefix[0].split("_")[:-1])
    folders = file.parent.parts[len(file.parent.parts) - len(outer) :]
    return [*((count, True, name) for count, name in zip(outer, folders)), (own, False, "")]


def _natural(file: Path) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", str(file)))]
