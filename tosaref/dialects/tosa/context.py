"""How an operator states a rule. What a broken rule leads to depends on the settings of the machine that runs it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from tosaref.ir import Array, IllegalError, InconclusiveError, Operation, UnpredictableError
from tosaref.runtime import Machine, Shadowed


class Context(NamedTuple):
    machine: Machine
    op: Operation
    running: bool
    trial: bool = False
    """In a trial, every failed `REQUIRE` raises, whatever the settings."""


CURRENT: ContextVar[Context | None] = ContextVar("tosa", default=None)


@contextmanager
def evaluating(machine: Machine, op: Operation, running: bool = True, trial: bool = False) -> Iterator[None]:
    """Apply this machine's settings to the rules that are stated inside. Without it, the default settings apply."""
    token = CURRENT.set(Context(machine, op, running, trial))
    try:
        yield
    finally:
        CURRENT.reset(token)


def error_if(condition: object, message: str) -> None:
    """An `ERROR_IF` rule."""
    if condition:
        raise IllegalError(message)


def error_if_value(condition: object, message: str) -> None:
    """An `ERROR_IF` rule on a value, such as a zero point, with which evaluation can still go on.

    A failed `REQUIRE` anywhere in the graph outranks it ("Operator Graphs"), so at run time it waits for the end.
    """
    context = CURRENT.get()
    if condition and context and context.running:
        context.machine.defer(IllegalError(message).at(context.op))
    else:
        error_if(condition, message)


def lenient(what: str) -> None:
    """The program has `what`, which the specification forbids but which has one obvious meaning."""
    if context := CURRENT.get():
        error_if(context.machine.settings.strict, f"the TOSA specification does not allow {what}")
        context.machine.note(f"outside the TOSA specification: {what}")


def is_1_1() -> bool:
    """Whether the program is of TOSA 1.1, for a rule that differs between the versions."""
    context = CURRENT.get()
    return context is not None and context.machine.settings.spec == "1.1"


def since_1_1(what: str) -> None:
    """The program has `what`, which is new in TOSA 1.1. A program of 1.0 is outside its specification."""
    if not is_1_1():
        lenient(f"{what} (TOSA 1.1 has it: see --spec)")


def require(holds: Array, rule: str, **shown: Array) -> None:
    """A `REQUIRE` rule, true or false for each element. `shown` are arrays to quote at the first that breaks it."""
    if holds is True or np.asarray(holds).all():
        return
    context = CURRENT.get()
    if context and not context.trial and context.machine.settings.allow_unpredictable:
        place = f" at {context.op.location}" if context.op.location else ""
        context.machine.note(f"went on past a failed REQUIRE of {context.op.spelled}{place}: {rule}")
        return
    holds, *arrays = np.broadcast_arrays(holds, *shown.values())
    first = np.unravel_index(np.argmin(holds), holds.shape)
    element = f" at element {list(map(int, first))}" if first else ""
    values = ", ".join(f"{name} = {array[first]}" for name, array in zip(shown, arrays))
    raise UnpredictableError(f"REQUIRE failed{element}: {rule}" + (f" ({values})" if values else ""), waivable=True)


def reserve(shape: Sequence[int], dtype: np.dtype[Any]) -> None:
    """Hold a working array to the limit on tensors, if attributes can make it much larger than the operands."""
    if context := CURRENT.get():
        context.machine.reserve(shape, dtype)


def refuse_poison(values: Sequence[Any]) -> None:
    """TOSA has no poison, so it does not say what becomes of any that lowered operations hand to it."""
    for position, value in enumerate(values):
        if type(value) is Shadowed:
            raise InconclusiveError(f"operand {position} has undefined elements, to which TOSA gives no meaning")
