"""The decorator that declares an operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tosaref.dialects.legacy import Unchecked
from tosaref.dialects.tosa import DIALECT
from tosaref.dialects.tosa.execution import prepare
from tosaref.dialects.tosa.legality import verify
from tosaref.dialects.tosa.operator import Floats, Operator
from tosaref.dialects.tosa.signatures import Signature
from tosaref.ir import Effect

Function = TypeVar("Function", bound=Callable[..., Any])


def operator(
    name: str,
    signature: str,
    types: Mapping[str, str],
    rules: Callable[..., Any],
    *,
    effect: Effect,
    signs_zeros: bool = False,
    floats: Floats = Floats.WIDENED,
) -> Callable[[Function], Function]:
    """Register a function from arrays to an array, or to a tuple of arrays if the operator has several results.

    `signature` and `types` are the operator's table of types, as `Signature.of` reads them.

    `rules` takes an `Operand` for each operand, states the `ERROR_IF` rules, and gives the shape of the result (of
    each result, if there are several). The function may rely on them, and on no operand being empty.

    The keyword-only parameters of both are attributes, checked against their annotations. Three names are special:
    `declared` is the type of the first result, `out` its storage type, and `elements` the operands' storage types.

    The function's result is rounded or wrapped to the result type afterwards, so it may be of a wider dtype.
    """

    def register(function: Function) -> Function:
        entry: Operator = Operator(
            name=name,
            effect=effect,
            verify=lambda op, machine: verify(entry, op, machine),
            prepare=lambda op, machine: prepare(entry, op, machine),
            attributes=Unchecked,
            function=function,
            signature=Signature.of(signature, types),
            rules=rules,
            floats=floats,
            signs_zeros=signs_zeros,
        )
        DIALECT.add(entry)
        return function

    return register
