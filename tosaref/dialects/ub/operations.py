"""The ub dialect."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from tosaref.dialects.ub import DIALECT, syntax
from tosaref.ir import (
    CONTROLS,
    MOVES,
    Attributes,
    DialectAttribute,
    MemRefType,
    Operation,
    UnpredictableError,
    UnsupportedError,
    dtype_of,
    static_shape,
)
from tosaref.runtime import Kernel, Machine, Role, Shadowed, expect_counts

_WHOLLY = DialectAttribute("ub.poison")


class Poison(Attributes):
    value: Any = _WHOLLY


def _verify_poison(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    result = op.results[0].type
    if isinstance(result, MemRefType) or static_shape(result) is None:
        raise UnsupportedError(f"tosaref has no poison of type {result}")
    if Poison.of(op).value != _WHOLLY:
        raise UnsupportedError(f"tosaref knows no poison but {_WHOLLY}")


@DIALECT.operation(
    "ub.poison", effect=MOVES, verify=_verify_poison, attributes=Poison, syntax=syntax.POISON, lanewise=True
)
def poison(op: Operation, machine: Machine) -> Kernel:
    result = op.results[0].type
    elements = np.zeros((), dtype_of(result)), machine.cause(op, "poison")
    value = Shadowed(*(np.broadcast_to(element, static_shape(result) or ())[()] for element in elements))
    return lambda: value


@DIALECT.operation(
    "ub.unreachable",
    effect=CONTROLS,
    syntax=syntax.UNREACHABLE,
    verify=lambda op, machine: expect_counts(op, 0, 0),
    role=Role.BRANCH,
)
def unreachable(op: Operation, machine: Machine) -> Kernel:
    def run() -> NoReturn:
        raise UnpredictableError("was reached")

    return run
