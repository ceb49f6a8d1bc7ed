"""Declares an operation on scalars, which also works on each element of vectors and tensors."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tosaref.dialects.arith import DIALECT
from tosaref.dialects.arith.formulas import FORMULAS
from tosaref.dialects.arith.syntax import SAME
from tosaref.ir import Attributes, Dialect, Effect, Former, Prepare, Syntax, Verify
from tosaref.ir.uses import Use


def declare(
    name: str,
    prepare: Prepare,
    effect: Effect,
    verify: Verify,
    attributes: type[Attributes] = Attributes,
    *history: Former,
    syntax: Syntax = SAME,
    operands: Mapping[int, Use] | None = None,
    dialect: Dialect = DIALECT,
    on_terms: Prepare | None = None,
    ufunc: np.ufunc | None = None,
    unsigned: bool = False,
    literal: str | None = None,
    shows_bits: bool = False,
) -> None:
    dialect.operation(
        name,
        effect=effect,
        verify=verify,
        attributes=attributes,
        operands=operands or {},
        syntax=syntax,
        history=history,
        on_terms=on_terms,
        shows_bits=shows_bits,
        lanewise=True,
        ufunc=ufunc,
        unsigned=unsigned,
        constant=True,
        literal=literal,
        formula=FORMULAS.get(name),
        any_elements=dialect is DIALECT,
    )(prepare)


def std(name: str) -> Former:
    """Its name in the std dialect, which release 14 split up."""
    return Former(f"std.{name}", 13)
