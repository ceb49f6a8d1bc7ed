"""Finds the chains of operations that can be staged, and stages each when it has shown that it runs often."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from tosaref.dialects.linalg.nest import is_structured
from tosaref.dialects.staging.tape import Node, UnsuitedError, recorded
from tosaref.ir import I1, INDEX, Block, Error, Kernel, MemRefType, Operation, TensorType, Value, VectorType, dtype_of
from tosaref.ir.uses import DESTINATION
from tosaref.runtime import Chains, Fusion, Machine, data_of
from tosaref.runtime.coverage import is_comparison
from tosaref.runtime.purity import inputs_of, is_pure
from tosaref.runtime.work import SECOND

PLAIN_RUNS = 3
"""Staging takes as long as several runs on small tensors, and most programs are run only once or twice."""
WORK_PER_STAGED_OPERATION = 500
"""About what it costs to stage one operation. A chain that does more for each is staged after one run."""
SHAPES_KEPT = 8
_DIALECTS = ("linalg", "tensor", "arith", "math")


@dataclass(slots=True)
class _Variant:
    """What is known of a chain for operands of certain shapes."""

    plain_runs: int = 0
    work: int = 0
    steps: int = 0
    """Those of a plain run, which a staged one is charged too, so that no budget depends on staging."""
    tape: Kernel | None = None
    passed: Sequence[Block] = ()
    credit: int = 2
    """It falls with each run that has to be done again, and at 0 the tape is given up."""


def fusions(chains: Chains, machine: Machine) -> Iterator[Fusion]:
    if machine.stepwise:
        return
    for suits, group in groupby(chains.operations, lambda op: _suits(op, machine)):
        if suits and any(map(is_structured, operations := list(group))):
            members, made = set(operations), {value for op in operations for value in op.results}
            inputs = dict.fromkeys(value for op in operations for value in inputs_of(op) if value not in made)
            operands = [value for value in inputs if machine.constant(value) is None]
            results = [value for op in operations for value in op.results if chains.escapes(value, members)]
            chain = _Chain(operations, operands, results, machine)
            yield Fusion(operations, operands, results, chain.run, after_plain=chain.ran_plainly)


def _suits(op: Operation, machine: Machine) -> bool:
    """A tensor that a loop updates in place, or of which it takes another part in each turn, stays outside."""
    if op.name == "scf.if":
        inner = [each for region in op.regions for block in region for each in block.operations[:-1]]
        return bool(op.results) and is_pure(op) and all(_suits(each, machine) for each in inner)
    if op.dialect not in _DIALECTS:
        return False
    if not op.spec or DESTINATION in op.spec.operands.values() or not op.results:
        return False
    if op.name == "tensor.extract_slice" and any(machine.constant(value) is None for value in op.segments(4)[1]):
        return False
    if any(isinstance(value.type, MemRefType | VectorType) for value in (*op.operands, *op.results)):
        return False
    if not op.regions:
        return is_pure(op)
    body = op.body.operations
    return all(
        not each.regions and (is_pure(each) or (each.name == "linalg.index" and is_structured(op))) for each in body
    )


class _Chain:
    def __init__(
        self, operations: list[Operation], operands: list[Value], results: list[Value], machine: Machine
    ) -> None:
        self.operations, self.operands, self.results, self.machine = operations, operands, results, machine
        self.fixed = [value.type in (INDEX, I1) for value in operands]
        """Sizes and conditions, whose values are a part of the shapes."""
        self.empty = [bool(value.owner and value.owner.name == "tensor.empty") for value in operands]
        """Their shapes tell all that there is to know."""
        self.compares: bool | None = None
        self.variants: dict[Any, _Variant] = {}
        self.latest: _Variant | None = None
        self.start = 0, 0
        """The work and the steps that the run had taken when it came here."""

    def run(self, *operands: Any) -> Any:
        self.latest, self.start = None, (self.machine.budget.work, self.machine.budget.spent)
        arrays = [data_of(x) if empty else x for x, empty in zip(operands, self.empty)]
        if not all(isinstance(x, np.ndarray | np.generic) and x.size for x in arrays):
            return None
        key = tuple((x.tobytes() if fixed else x.shape, x.dtype) for x, fixed in zip(arrays, self.fixed))
        if key not in self.variants and len(self.variants) == SHAPES_KEPT:
            return None
        variant = self.latest = self.variants.get(key) or self.variants.setdefault(key, _Variant())
        enough = 1 if variant.work > WORK_PER_STAGED_OPERATION * len(self.operations) else PLAIN_RUNS
        if variant.plain_runs < enough or not variant.credit or self._is_probed():
            return None
        if variant.tape is None and not self.machine.quietly(lambda: self._stage(variant, operands), {}, 60 * SECOND):
            variant.credit = 0
            return None
        return self._replayed(variant, operands)

    def ran_plainly(self) -> None:
        if variant := self.latest:
            variant.plain_runs += 1
            if variant.plain_runs == 1:
                budget = self.machine.budget
                variant.work, variant.steps = budget.work - self.start[0], budget.spent - self.start[1]

    def _is_probed(self) -> bool:
        """Whether a search wants the operands of comparisons, which a tape never makes."""
        if self.machine.coverage.meetings is None:
            return False
        if self.compares is None:
            self.compares = any(is_comparison(inner) for op in self.operations for inner in op.walk())
        return self.compares

    def _stage(self, variant: _Variant, operands: Sequence[Any]) -> bool:
        # Most commands never come here, and should not pay for the import.
        from tosaref.dialects.staging.stager import Stager

        inputs, values = [Node(None, (), x.shape, data_of(x).dtype) for x in operands], {}
        for value, x, node, *known in zip(self.operands, operands, inputs, self.fixed, self.empty):
            if node.dtype != dtype_of(value.type) or (node.shape and type(value.type) is not TensorType):
                return False
            values[value] = x if any(known) else node
        stager = Stager(self.machine, values)
        try:
            stager.stage(self.operations)
        except UnsuitedError:
            return False
        outputs = list(map(stager.output, self.results))
        variant.tape, variant.passed = recorded(inputs, outputs, stager.scalars.checks), stager.passed
        return True

    def _replayed(self, variant: _Variant, operands: Sequence[Any]) -> Any:
        machine, budget = self.machine, self.machine.budget
        (work, spent), parallel = self.start, machine.parallel
        if work + variant.work > budget.share or not variant.tape:
            return None
        try:
            outputs = variant.tape(*operands)
            budget.spent = spent
            budget.spend(variant.steps)
        except (UnsuitedError, Error):
            budget.work, budget.spent, machine.parallel = work, spent, parallel
            variant.credit -= 1
            return None
        budget.work, variant.credit = work + variant.work, variant.credit + 1
        machine.coverage.passes.update(variant.passed)
        return outputs[0] if len(outputs) == 1 else outputs
