"""What an evaluator supplies for each operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tosaref.ir import Block, IllegalError, Operation

if TYPE_CHECKING:
    from tosaref.runtime.machine import Machine

Kernel: TypeAlias = Callable[..., Any]
"""Takes the operands' values. Gives the result, a sequence of several results, or anything if there are none."""


class Role(Enum):
    PLAIN = "plain"
    YIELD = "yield"
    """Ends a region, whose results are this operation's operands. It is never prepared."""
    BRANCH = "branch"
    """Ends a block; its kernel gives a `Jump`."""


class Jump(NamedTuple):
    block: Block
    arguments: Sequence[Any]


@dataclass(frozen=True, slots=True)
class Handler:
    verify: Callable[[Operation, Machine], None]
    """Raises `IllegalError` or `UnsupportedError` for what is wrong whatever the values are."""
    prepare: Callable[[Operation, Machine], Kernel] | None = None
    """Resolves a verified operation's types and attributes, once."""
    role: Role = Role.PLAIN
    lanewise: bool = False
    """Where the IR has scalars, the kernel also takes arrays of them that broadcast together, one lane for each
    point of an iteration space. A body of such operations can run once over whole arrays."""
    vector_elements: bool = False
    """It takes memrefs of vectors, which are held with the vector's dimensions after their own."""


def expect(condition: object, message: str) -> None:
    """State a rule that legal IR keeps."""
    if not condition:
        raise IllegalError(message)


def expect_counts(op: Operation, operands: int | None, results: int | None, regions: int = 0) -> None:
    """State how many operands, results and regions an operation has; None allows any number."""
    for noun, wanted, found in (
        ("operand", operands, op.operands),
        ("result", results, op.results),
        ("region", regions, op.regions),
    ):
        if wanted is not None and len(found) != wanted:
            raise IllegalError(f"needs {wanted} {noun}{'' if wanted == 1 else 's'}, but has {len(found)}")
