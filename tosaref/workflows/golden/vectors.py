"""What a golden folder holds, whatever its format."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from tosaref.files import Program
from tosaref.ir import Array
from tosaref.workflows.bounds import Expected


@dataclass(frozen=True)
class VectorSet:
    """`folder` is relative to the golden folder, and has `input_N.npy` and `expected_N.npy`."""

    folder: Path
    style: str
    inputs: list[Array]
    outputs: list[Expected]


@dataclass(frozen=True)
class Suite:
    program: Program
    sets: list[VectorSet]
