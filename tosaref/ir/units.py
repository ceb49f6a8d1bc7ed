"""Parts of a program that a compiler goes on to compile separately, such as the kernels for a device."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from tosaref.ir.errors import Error
    from tosaref.ir.operations import Operation
    from tosaref.ir.types import Array

Evaluate: TypeAlias = Callable[["Operation"], Sequence["Array"]]
"""Runs the one function of a module, which takes no arguments."""
Outline: TypeAlias = Callable[["Operation"], Mapping[str, "Operation | str | Error"]]
"""Takes each dump of one compilation in turn, as written, and gives the units in it by name. Each is a module whose
one public function runs the whole unit and keeps its signature from dump to dump, or else the reason why not.
A module in the LLVM dialect, which only a runner can run, is given as text."""
