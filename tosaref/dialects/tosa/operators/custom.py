"""The custom operator, whose meaning only the user can give."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tosaref.dialects.tosa import measures
from tosaref.dialects.tosa.context import refuse_poison
from tosaref.dialects.tosa.history import layout as history
from tosaref.dialects.tosa.numerics import fits, is_float
from tosaref.dialects.tosa.registry import declared
from tosaref.dialects.tosa.shapes import spelled
from tosaref.dialects.tosa.signatures import EITHER
from tosaref.ir import (
    OPAQUE,
    Array,
    Attributes,
    Operation,
    Type,
    UnsupportedError,
    UsageError,
    dtype_of,
    shape_of,
    shapes_agree,
    storage_of,
)
from tosaref.runtime import Kernel, Machine, expect_counts

FUNCTIONS: dict[tuple[str, str], Callable[..., Any]] = {}


def register_custom(domain_name: str, operator_name: str, function: Callable[..., Any]) -> None:
    """Give `tosa.custom` with these two attributes a meaning, in programs that have not been verified or run yet.

    `function` takes a read-only array for each operand, and the keyword `implementation_attrs` if it has such a
    parameter. It gives an array of the declared shape and dtype, or a tuple or list with one for each result.
    """
    if not (isinstance(domain_name, str) and isinstance(operator_name, str) and callable(function)):
        raise TypeError("register_custom takes a domain's name, an operator's name and a function")
    FUNCTIONS[domain_name, operator_name] = function


class Custom(Attributes):
    domain_name: str
    operator_name: str
    implementation_attrs: str = ""


def _verify(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    custom = Custom.of(op)
    domain, name = custom.domain_name, custom.operator_name
    if (domain, name) not in FUNCTIONS:
        raise UnsupportedError(
            f"the specification gives the custom operator {name!r} no meaning; "
            f"give it one in Python with tosaref.register_custom({domain!r}, {name!r}, function)"
        )


def _checked(result: Any, type_: Type, what: str) -> Array:
    array, dtype = np.array(result), dtype_of(type_)
    if array.dtype != dtype or not shapes_agree(array.shape, shape_of(type_)):
        found = f"dtype {array.dtype} and shape {spelled(array.shape)}"
        raise UsageError(f"{what} has {found}, but must be {type_}, of dtype {dtype}")
    if array.size and not is_float(array) and not np.all(fits(array, type_)):
        raise UsageError(f"{what} has elements that {storage_of(type_)} cannot hold")
    return array


def _takes_attrs(function: Callable[..., Any]) -> bool:
    try:
        return "implementation_attrs" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return False


@declared(
    "tosa.custom", EITHER, [measures.lists], effect=OPAQUE, verify=_verify, attributes=Custom, history=history.CUSTOM
)
def _prepare(op: Operation, machine: Machine) -> Kernel:
    """CUSTOM."""
    custom = Custom.of(op)
    function = FUNCTIONS[custom.domain_name, custom.operator_name]
    who = f"the function registered for {custom.operator_name!r}"
    if _takes_attrs(function):
        function = partial(function, implementation_attrs=custom.implementation_attrs)

    def run(*values: Any) -> Any:
        refuse_poison(values)
        given = function(*(np.broadcast_to(value, value.shape) for value in values))
        results = given if isinstance(given, tuple | list) else () if given is None else (given,)
        if len(results) != len(op.results):
            raise UsageError(f"{who} gave {len(results)} result(s), but the operation has {len(op.results)}")
        arrays = [
            _checked(x, value.type, f"result {n} of {who}") for n, (x, value) in enumerate(zip(results, op.results))
        ]
        return arrays[0] if len(arrays) == 1 else arrays

    return run
