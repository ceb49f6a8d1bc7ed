"""Inputs that a user gives, as arrays or as files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tosaref.ir import Array
from tosaref.program import Function
from tosaref.program.arrays import converted, read_array


def given_inputs(function: Function, given: Sequence[Path | Array]) -> list[Array]:
    """Values for the function's arguments. It is verified first, since errors that need no values come first."""
    function.expect_inputs(len(given))
    return [
        read_array(item, type_, f"input {n}") if isinstance(item, Path) else converted(item, type_, f"input {n}")
        for n, (item, type_) in enumerate(zip(given, function.signature.inputs))
    ]
