"""What a run shows before it ends: the values that it prints, or passes to code outside the program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosaref.ir import Operation, Type, UnpredictableError
from tosaref.runtime.values import MemRef, Shadowed


@dataclass(frozen=True)
class Observation:
    op: Operation
    label: str
    """Who is shown the values, the same in a program and its compilation: `@use`, `vector.print`."""
    values: tuple[Any, ...]
    """Arrays or scalars, with any shadows. A memref is its contents at the time."""
    types: Sequence[Type]
    ordered: bool = True
    """False in a parallel loop, whose iterations may run in any order."""
    names: Sequence[str] = ()
    """Those of the values, if they have better ones than their positions."""


def snapshot(value: Any) -> Any:
    """`value` as it is now, whatever is written to it later."""
    if type(value) is MemRef:
        if value.allocation.forbidden:
            raise UnpredictableError(f"shows a memref that {value.allocation.forbidden}")
        value = value.read()
    if type(value) is Shadowed:
        return Shadowed(np.array(value.data), np.array(value.shadow))
    return np.array(value) if isinstance(value, np.ndarray | np.generic) else value
