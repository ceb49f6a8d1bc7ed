"""The one declaration of an operation, which everything else asks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tosaref.ir.binding import Attributes
from tosaref.ir.effects import Effect
from tosaref.ir.uses import Use

if TYPE_CHECKING:
    from tosaref.ir.formulas import Formula
    from tosaref.ir.operations import Operation
    from tosaref.ir.types import Type
    from tosaref.runtime.fusion import Chains, Fusion
    from tosaref.runtime.machine import Machine
    from tosaref.runtime.stacking import Stacks
    from tosaref.text.parser import Parser
    from tosaref.text.printer import Printer

NEWEST = 24
"""The newest MLIR release that tosaref knows."""
_IN_ANY_ORDER = (np.add, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.maximum, np.minimum)

Kernel: TypeAlias = Callable[..., Any]
"""Takes the operands' values. Gives the result, a sequence of several results, or anything if there are none."""
Verify: TypeAlias = Callable[["Operation", "Machine"], None]
Prepare: TypeAlias = Callable[["Operation", "Machine"], Kernel]
Stacking: TypeAlias = Callable[["Operation", "Stacks"], Kernel | None]
Fuse: TypeAlias = Callable[["Chains", "Machine"], Iterable["Fusion"]]


class Role(Enum):
    PLAIN = "plain"
    YIELD = "yield"
    """Ends a region, whose results are this operation's operands. It is never prepared."""
    BRANCH = "branch"
    """Ends a block; its kernel gives a `Jump`."""


@dataclass(frozen=True)
class Syntax:
    """An operation's custom text, from its name on."""

    read: Callable[[Parser, Operation], Sequence[Type]]
    """Fills in the operation as the generic form has it, and gives the types of the results."""
    write: Callable[[Printer, Operation], str | None] | None = None
    """Gives None for what only the generic form can say."""


@dataclass(frozen=True)
class Former:
    """An older name, and the last release to have it. Without a `syntax` of its own, it has today's."""

    name: str
    last: int
    syntax: Syntax | None = None


@dataclass(frozen=True)
class Evidence:
    """A test of an operation as written. It gives the last release with that spelling, or None."""

    last: Callable[[Operation], int | None]


@dataclass(frozen=True)
class Upgrade:
    """A rewrite to the canonical form, which is release 22's generic form. It sees that form too.

    It gets the operation, under its new name, and the release. It edits the operation in place and gives None, or gives
    the operations that replace it, which must define the same result `Value`s; then no later rewrite runs. It leaves
    malformed IR for verification to report, or raises `IllegalError`, which verification will report.
    """

    rewrite: Callable[[Operation, int], Sequence[Operation] | None]


@dataclass(frozen=True)
class Scaling:
    """A rewrite of the attributes that count scalable lanes, for one value of vscale.

    It sees the canonical form with the types as written, and may raise `IllegalError`. It gives True if the operation
    depends on vscale even without a scalable result.
    """

    rewrite: Callable[[Operation, int], bool | None]


History: TypeAlias = Sequence[Former | Evidence | Upgrade | Scaling]


@dataclass(frozen=True, kw_only=True, eq=False)
class OpSpec:
    name: str
    effect: Effect
    verify: Verify | None
    """Raises `IllegalError` or `UnsupportedError` for what is wrong whatever the values are. It is None for an
    operation that is only read: one that its history rewrites, or that tosaref cannot run."""
    prepare: Prepare | None = None
    """Resolves a verified operation's types and attributes, once."""
    on_terms: Prepare | None = None
    """As `prepare`, for operands whose shadows are terms. Arithmetic without it is tested, and never proved."""
    attributes: type[Attributes] = Attributes
    operands: Mapping[int, Use] = field(default_factory=dict)
    """By position, those that are not plain data."""
    syntax: Syntax | None = None
    history: History = ()
    role: Role = Role.PLAIN
    lanewise: bool = False
    """Where the IR has scalars, the kernel also takes arrays of them that broadcast together, one lane for each
    point of an iteration space. A body of such operations can run once over whole arrays."""
    constant: bool = False
    """It reads no state, so that if it has no operands it gives the same in every run."""
    literal: str | None = None
    """For an operation that only spells out a value, the attribute that holds it."""
    fuse: Fuse | None = None
    """Offers kernels for several operations at once. It is asked once for each block that holds such an operation."""
    stacked: Stacking | None = None
    """Gives a kernel for many input sets at once. Only an operation that does nothing but compute may have one."""
    formula: Callable[[Operation], Formula | None] | None = None
    """Its usual case on scalars, for a block that runs often."""
    in_nest: Callable[[Operation, Machine], Any] | None = None
    """Says what a loop, a condition, a branch, a load or a store is in a nest, in the terms of `dialects/nests`."""
    ufunc: np.ufunc | None = None
    """What it does to signed integers when it has no flags, before the result wraps. A resize is `np.positive`."""
    unsigned: bool = False
    """It reads its operands as unsigned, so `ufunc` holds only where they are not negative."""
    made_up: bool = False
    """Its result is one of many, which the world of a comparison chooses."""
    shows_bits: bool = False
    """Its results can tell one NaN from another."""
    slack: Callable[[Operation], int] | None = None
    """Gives 1 if any greater result is right too, -1 if any smaller one is, or else 0."""
    any_elements: bool = False
    """It computes with complex numbers or with integers of over 64 bits, where its verification allows them."""
    vector_elements: bool = False
    """It takes memrefs of vectors, which are held with the vector's dimensions after their own."""
    at_load: bool = False
    """It stands at the top of a module and runs before any function is called, so it is a part of each."""
    synonym: str | None = None
    """The operation that it is, in canonical form and once its history has been applied."""

    def __post_init__(self) -> None:
        if not isinstance(self.effect, Effect):
            raise TypeError(f"{self.name} must declare its effect, not {self.effect!r}")

    @property
    def combiner(self) -> np.ufunc | None:
        """Its `ufunc`, if that may combine terms in any order."""
        return self.ufunc if self.ufunc in _IN_ANY_ORDER and not self.unsigned else None

    @cached_property
    def formers(self) -> dict[str, Former]:
        return {entry.name: entry for entry in self.history if isinstance(entry, Former)}
