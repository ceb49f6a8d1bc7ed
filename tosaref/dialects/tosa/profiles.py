"""The profiles and extensions that a program needs ("Profiles")."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tosaref.dialects.tosa.operator import TosaSpec
from tosaref.dialects.tosa.signatures import (
    BF16,
    E4M3,
    E5M2,
    EITHER,
    FFT,
    FP,
    INT,
    INT4,
    INT16,
    NO_PROFILE,
    ROUNDING,
    SINCE_1_1,
)
from tosaref.ir import Operation

EXTENDS = dict.fromkeys((INT4, INT16, *ROUNDING.values()), INT) | dict.fromkeys((BF16, E4M3, E5M2, FFT), FP)
"""The profile that an extension builds on. The MX ones build on PRO-FP, and the others build on either."""

_FRAME = {"builtin.module", "func.func", "func.return", "tosa.yield"}
"""How MLIR writes a graph down."""


@dataclass(frozen=True)
class Requirements:
    """What an implementation must have to run some operations."""

    profiles: list[str]
    extensions: list[str]
    either: bool
    """Whether PRO-FP would do in place of PRO-INT."""
    outside: list[Operation]
    """Those that no profile or extension has, or has with these types."""


def requirements(ops: Mapping[Operation, str | None]) -> Requirements:
    """The least that covers these verified operations, each in its version of the specification.

    Where either profile would do, PRO-INT is named.
    """
    needed = {op: {_in_version(row, spec) for row in _needs(op)} for op, spec in ops.items() if op.name not in _FRAME}
    rows = set().union(*needed.values())
    names = {name for row in rows - {EITHER} for name in re.findall(r"(?:PRO|EXT)-[\w-]+", row)}
    profiles = {FP if name.startswith("EXT-MX") else EXTENDS.get(name, name) for name in names} & {INT, FP}
    either = not profiles and bool(rows - {NO_PROFILE})
    return Requirements(
        [name for name in (INT, FP) if name in profiles or (either and name == INT)],
        sorted(names - {INT, FP}),
        either,
        [op for op, rows in needed.items() if NO_PROFILE in rows],
    )


def _in_version(row: str, spec: str | None) -> str:
    return NO_PROFILE if row.endswith(SINCE_1_1) and spec != "1.1" else row.removesuffix(SINCE_1_1)


def _needs(op: Operation) -> set[str]:
    return op.spec.needs(op) if isinstance(op.spec, TosaSpec) and op.spec.specified else {NO_PROFILE}
