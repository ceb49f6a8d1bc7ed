"""What an operation does to the elements that it is given. Every analysis asks this, and none goes by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from tosaref.ir.operations import Block, Operation, Value


@dataclass(frozen=True)
class Moves:
    """It only makes, moves, repeats or drops elements, so a shadow moves with them."""


@dataclass(frozen=True)
class Exact:
    """It computes, and operands that are known exactly have one right result.

    `form` says how the result moves when an operand does. Each evaluator has its own classes of form and of rule.
    """

    form: object = None


@dataclass(frozen=True)
class Approximate:
    """It computes, and `rule` says which results are right."""

    rule: object
    form: object = None


@dataclass(frozen=True)
class Reduces:
    """It combines many terms into each result, with the operations in its regions or with borrowed kernels."""

    terms: Callable[[Operation, Sequence[Any]], int]
    """How many go into each result, given the operands' values. It is 0 if nothing is reduced."""
    totals: Callable[[Operation], Iterable[tuple[Block, Sequence[Value]]]] = lambda op: ()
    """Each block that may be a step, with the arguments that hold its running totals."""
    in_order: bool = False
    """Whether the terms must be taken in the order of the loop, unless a step's own flags say otherwise."""

    @property
    def borrows(self) -> bool:
        """Whether it combines with borrowed kernels, having no steps in its regions."""
        return self.totals is Reduces.totals


@dataclass(frozen=True)
class Controls:
    """It runs regions, callees or borrowed kernels in a fixed order, and those have effects of their own."""


@dataclass(frozen=True)
class Opaque:
    """It changes elements in a way that no bound on their error can follow."""


Effect: TypeAlias = Moves | Exact | Approximate | Reduces | Controls | Opaque
MOVES, EXACT, CONTROLS, OPAQUE = Moves(), Exact(), Controls(), Opaque()
