"""The tables of custom syntax."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from tosaref.ir import Operation, Type

if TYPE_CHECKING:
    from tosaref.text.parser import Parser
    from tosaref.text.printer import Printer

Syntax: TypeAlias = Callable[["Parser", Operation], Sequence[Type]]
Print: TypeAlias = Callable[["Printer", Operation], str | None]

SYNTAX: dict[str, Syntax] = {}
PRINTERS: dict[str, Print] = {}


def syntax(*names: str) -> Callable[[Syntax], Syntax]:
    """Register the reader of what follows these names; "dialect.*" stands for the rest of a dialect.

    It fills in the operation as the generic form has it, and gives the types of the results.
    """

    def register(read: Syntax) -> Syntax:
        SYNTAX.update(dict.fromkeys(names, read))
        return read

    return register


def printer(*names: str) -> Callable[[Print], Print]:
    """Register what prints these operations from the name on. It gives None for what only the generic form can say."""

    def register(write: Print) -> Print:
        PRINTERS.update(dict.fromkeys(names, write))
        return write

    return register
