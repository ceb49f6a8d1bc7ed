"""Runs a chain plainly until operands of some shapes have come often enough, and from then on by a plan for them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tosaref.ir import Error
from tosaref.runtime.collector import building
from tosaref.runtime.coverage import is_comparison
from tosaref.runtime.fusion import DeclinedError, Fusion, Planned
from tosaref.runtime.work import METER, SECOND

if TYPE_CHECKING:
    from tosaref.runtime.machine import Machine

_MOST_KEYS, _MOST_PLANS = 64, 6
_CREDIT = 3
"""A plan is dropped when it has declined so many more runs than it has finished."""
_MOST_WORK = 60 * SECOND
"""To make one plan."""


@dataclass(slots=True)
class _Variant:
    """What is known of a chain for one key."""

    work: int
    steps: int
    """Those of a plain run, which a planned one is charged too."""
    wait: int
    """Plain runs still to come. Only those that end without a fault count."""
    planned: Planned | None = None
    credit: int = _CREDIT


class WarmUp:
    """`plain` runs the chain's own kernels on the machine's values."""

    def __init__(self, fusion: Fusion, plain: Callable[[], Sequence[Any]], machine: Machine) -> None:
        self._fusion, self._plain, self._machine = fusion, plain, machine
        self._single = len(fusion.chain.results) == 1
        self._variants: dict[Hashable, _Variant] = {}

    def kernel(self, *operands: Any) -> Any:
        key = self._fusion.key(operands)
        if (variant := self._variants.get(key)) is None:
            results = self._first(key)
        elif variant.wait > 0:
            results = self._plain()
            variant.wait -= 1
        elif (outcome := self._by_plan(variant, operands)) is None:
            results = self._plain()
        else:
            results = outcome
        return results[0] if self._single else results

    def _first(self, key: Hashable | None) -> Sequence[Any]:
        budget = self._machine.budget
        work, spent = budget.work, budget.spent
        results = self._plain()
        if key is not None and len(self._variants) < _MOST_KEYS:
            work = budget.work - work
            self._variants[key] = _Variant(work, budget.spent - spent, self._fusion.patience(work) - 1)
        return results

    @cached_property
    def _compares(self) -> bool:
        """A search may want the operands of comparisons, which a plan never makes."""
        return any(is_comparison(inner) for op in self._fusion.chain.operations for inner in op.walk())

    def _by_plan(self, variant: _Variant, operands: Sequence[Any]) -> Sequence[Any] | None:
        machine, budget = self._machine, self._machine.budget
        work, spent, parallel, done = budget.work, budget.spent, machine.parallel, METER.done
        if not variant.credit or work + variant.work > budget.share:
            return None
        if machine.coverage.meetings is not None and self._compares:
            return None
        if not (planned := variant.planned or self._made(operands)):
            variant.credit = 0
            return None
        try:
            results = planned(operands)
            budget.spent = spent
            budget.spend(variant.steps)
        except (DeclinedError, Error):
            budget.work, budget.spent, machine.parallel, METER.done = work, spent, parallel, done
            variant.credit -= 1
            variant.planned = planned if variant.credit else None
            return None
        budget.work, variant.credit, variant.planned = work + variant.work, variant.credit + 1, planned
        return results

    def _made(self, operands: Sequence[Any]) -> Planned | None:
        machine, known, done = self._machine, self._machine.notes, METER.done
        if sum(variant.planned is not None for variant in self._variants.values()) == _MOST_PLANS:
            return None

        def plan() -> Planned:
            planned = self._fusion.plan(operands)
            for note in known:  # The plain runs have made these.
                machine.notes.pop(note, None)
            return planned

        try:
            with building():
                planned: Planned | None = machine.quietly(plan, {}, _MOST_WORK)
        except DeclinedError:
            planned = None
        METER.done = done
        return planned
