"""The usual case of an operation on scalars, as Python source for a block that runs often."""

from __future__ import annotations

from typing import NamedTuple

from tosaref.ir.types import F16, F32, F64, INDEX, IntegerType, Type

WIDTHS: dict[Type, int] = {INDEX: 64, **{IntegerType(width): width for width in (1, 8, 16, 32, 64)}}
"""The integers that a formula can take and give. Each is a signed Python int, but i1 is a bool."""
FLOATS = frozenset((F16, F32, F64))
"""The floats that it can. Each is a NumPy scalar."""


class Formula(NamedTuple):
    """Templates in which `{0}`, `{1}`, ... are the operands, which hold no poison, and `{r}` is the result.

    A memref is its `Cells`, and a tensor is as kernels get it. Names that start with `t` are free for use. Nothing
    that a program says may go into the source, other than integers.
    """

    statements: str
    guard: str = ""
    """Unless it holds, the operation's kernel runs instead. Only that reports a fault or makes poison."""
    indexes: bool = False
    """Whether they may raise `IndexError` before they change anything, which is like a failed guard."""


def is_plain(type_: Type) -> bool:
    """Whether it is a scalar that formulas know."""
    return type_ in WIDTHS or type_ in FLOATS
