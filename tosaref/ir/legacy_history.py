"""The tables of old spellings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tosaref.ir.operations import Operation

Upgrade: TypeAlias = Callable[[Operation, int], Sequence[Operation] | None]
Evidence: TypeAlias = Callable[[Operation], int | None]

RENAMED: dict[str, tuple[str, int]] = {}
UPGRADES: dict[str, list[Upgrade]] = {}
EVIDENCE: dict[str, list[Evidence]] = {}


def renamed(last: int, names: dict[str, str]) -> None:
    """State that `last` is the last release with each of these old names, and what each is called now."""
    RENAMED.update({old: (new, last) for old, new in names.items()})


def upgrade(*names: str, first: bool = False) -> Callable[[Upgrade], Upgrade]:
    """Register a rewrite of these operations, under their new names, to the canonical form.

    It gets the operation and the release, and sees the canonical form too. It edits the operation in place and gives
    None, or gives the operations that replace it, which must define the same result `Value`s. It leaves malformed IR
    for verification to report, or raises `IllegalError`, which verification will report.

    A rewrite that replaces the operation is the last to run. One that is `first` runs before those of other modules.
    """

    def register(rewrite: Upgrade) -> Upgrade:
        for name in names:
            rewrites = UPGRADES.setdefault(name, [])
            rewrites.insert(0 if first else len(rewrites), rewrite)
        return rewrite

    return register


def evidence(*names: str) -> Callable[[Evidence], Evidence]:
    """Register a test of these operations as written. It gives the last release with that spelling, or None."""

    def register(test: Evidence) -> Evidence:
        for name in names:
            EVIDENCE.setdefault(name, []).append(test)
        return test

    return register
