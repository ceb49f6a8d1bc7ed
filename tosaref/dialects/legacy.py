"""Declares the operations that do not yet state their effect and attributes."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from tosaref.ir import MOVES, Attributes, Operation, OpSpec, Prepare, Role, Verify


class Unchecked(Attributes):
    @classmethod
    def expect_known(cls, op: Operation) -> None:
        pass


def handler(name: str, verify: Verify, prepare: Prepare | None = None, **traits: Any) -> None:
    dialect = import_module(f"tosaref.dialects.{name.partition('.')[0].removesuffix('ref' * ('tosa' in name))}").DIALECT
    dialect.add(OpSpec(name=name, effect=MOVES, verify=verify, prepare=prepare, attributes=Unchecked, **traits))


def operation(*names: str, verify: Verify, **traits: Any) -> Callable[[Prepare], Prepare]:
    def register(prepare: Prepare) -> Prepare:
        for name in names:
            handler(name, verify, prepare, **traits)
        return prepare

    return register


def terminator(*names: str) -> None:
    for name in names:
        handler(name, lambda op, machine: None, role=Role.YIELD, lanewise=True)
