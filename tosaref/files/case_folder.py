"""Case folders: a program, its inputs and what a compiler made of it."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from tosaref.files.folders import Owner, staged, write_numbered
from tosaref.ir import Array, UsageError

FORMAT = 1
"""The version of the layout. A `case.json` without one has the first."""

CASE_FILES = ("case.json", "before.mlir", "after.mlir", "input_*.npy")
CASE = Owner("case", "case.json")
KINDS = {"mismatch": "wrong-value", "compiler-crash": "crash"}
"""The `kind` that records a verdict, where it has another name."""
_OPTION_VALUE = re.compile(r"""[=,]["']?([^\s,{}"'()=]+)""")


def named_files(pipeline: str, home: Path = Path()) -> list[str]:
    """The values of the passes' options that are files, as seen from `home`."""
    values = _OPTION_VALUE.findall("".join(re.findall(r"\{[^}]*|^'?-.*", pipeline)))
    return [name for name in dict.fromkeys(values) if (home / name).is_file()]


@dataclass(frozen=True)
class Case:
    """The contents of `case.json`. `flags` are options that the case needs, such as `--ignore-types`.
    `opt_flags` are those of the compiler that are no passes."""

    kind: str
    release: int | None
    pipeline: str | None
    summary: str = ""
    entry: str | None = None
    flags: Sequence[str] = ()
    other: dict[str, Any] = field(default_factory=dict)
    opt_flags: Sequence[str] = ()

    @staticmethod
    def read(folder: Path) -> Case:
        path = folder / "case.json"
        try:
            fields = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read {path}: {error}") from None
        kinds = {
            "format": int,
            "kind": str,
            "release": int,
            "pipeline": str,
            "summary": str,
            "entry": str,
            "flags": list,
            "opt_flags": list,
        }
        if not isinstance(fields, dict):
            raise UsageError(f"{path} must hold a JSON object")
        for key, kind in kinds.items():
            if not isinstance(fields.get(key), kind | None):
                raise UsageError(f"{path}: '{key}' must be null or of type {kind.__name__}")
        if (fields.get("format") or 1) > FORMAT:
            raise UsageError(f"{path} has format {fields['format']}, which needs a newer tosaref")
        return Case(
            fields.get("kind") or "",
            fields.get("release"),
            fields.get("pipeline"),
            fields.get("summary") or "",
            fields.get("entry"),
            fields.get("flags") or (),
            {key: value for key, value in fields.items() if key not in kinds},
            tuple(map(str, fields.get("opt_flags") or ())),
        )

    def has(self, flag: str) -> bool:
        return flag in self.flags

    def values(self, flag: str) -> list[str]:
        """Those of a flag that may be repeated, such as `--range=x=0:9`, which may also be two words."""
        entries = [str(entry) for entry in self.flags]
        joined = [entry[len(flag) + 1 :] for entry in entries if entry.startswith((f"{flag}=", f"{flag} "))]
        return joined + [value for entry, value in pairwise(entries) if entry == flag]

    def number(self, flag: str) -> float | None:
        """The value of a flag such as `--rtol=0.01`, which may also be two words."""
        words = [word for entry in self.flags for word in re.split("[= ]", str(entry), maxsplit=1)]
        if flag not in words:
            return None
        try:
            return float(words[words.index(flag) + 1])
        except (IndexError, ValueError):
            raise UsageError(f"case.json: {flag} in 'flags' needs a number") from None

    def fill(self, folder: Path, before: str, after: str | None, inputs: Sequence[Array], home: Path = Path()) -> None:
        """Write the case's files into an empty folder, with a copy of each that the pipeline names from `home`."""
        pipeline = self.pipeline
        for name in named_files(pipeline or "", home):
            shutil.copyfile(home / name, folder / Path(name).name)
            pipeline = pipeline and pipeline.replace(name, Path(name).name)
        fields: dict[str, Any] = {"format": FORMAT, "release": self.release, "pipeline": pipeline, "kind": self.kind}
        optional = {"summary": self.summary, "entry": self.entry, "flags": list(self.flags)}
        optional["opt_flags"] = list(self.opt_flags)
        fields |= {key: value for key, value in optional.items() if value} | self.other
        (folder / "case.json").write_text(json.dumps(fields, indent=2) + "\n")
        (folder / "before.mlir").write_bytes(before.encode())
        if after is not None:
            (folder / "after.mlir").write_bytes(after.encode())
        write_numbered(folder, "input", inputs)

    def write(self, folder: Path, before: str, after: str | None, inputs: Sequence[Array]) -> None:
        with staged(folder, CASE) as stage:
            self.fill(stage, before, after, inputs)
