"""Declares an operation that is a nest of loops around a body, given a function that says which nest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias, Unpack

from tosaref.dialects.linalg import DIALECT
from tosaref.dialects.linalg.evaluation import INDICES, Evaluation
from tosaref.dialects.linalg.indexing import covers, loop_sizes
from tosaref.dialects.linalg.nest import NESTS, Nest, rank_of, verify_nest
from tosaref.dialects.linalg.shortcuts.lanes import Lanes
from tosaref.dialects.linalg.shortcuts.planning import planned
from tosaref.dialects.linalg.stacking import with_outer_loop
from tosaref.dialects.staging.chains import fusions
from tosaref.ir import CONTROLS, Block, Operation, Reduces, UnpredictableError, Value
from tosaref.ir.registry import Spelling
from tosaref.runtime import Kernel, Machine, MemRef, expect
from tosaref.runtime.disputes import Dispute

Describe: TypeAlias = Callable[[Operation], Nest]

PLANS_KEPT = 64


def structured(name: str, reduces: bool = False, **spelling: Unpack[Spelling]) -> Callable[[Describe], Describe]:
    """`reduces` says that the operation can have a loop that is not parallel."""

    def declare(describe: Describe) -> Describe:
        effect = _reduction(describe) if reduces else CONTROLS
        NESTS[name] = describe
        DIALECT.operation(
            name,
            effect=effect,
            stacked=lambda op, stacks: with_outer_loop(describe(op), stacks),
            verify=lambda op, machine: verify_nest(describe(op)),
            fuse=fusions,
            **spelling,
        )(lambda op, machine: _kernel(describe(op), machine))
        return describe

    return declare


def one_output(op: Operation, inputs: int) -> int:
    """Check the numbers of operands, and give the rank of the output."""
    ins, outs = op.segments(2)
    expect((len(ins), len(outs)) == (inputs, 1), f"needs {inputs} ins and 1 outs, but has {len(ins)} and {len(outs)}")
    return rank_of(outs[0])


def _reduction(describe: Describe) -> Reduces:
    def terms(op: Operation, operands: Sequence[Any]) -> int:
        nest = describe(op)
        if all(nest.parallel):
            return 0
        sizes = loop_sizes(nest.maps, [value.shape for value in operands], UnpredictableError)
        return prod(size for size, parallel in zip(sizes, nest.parallel) if not parallel)

    def totals(op: Operation) -> Iterator[tuple[Block, Sequence[Value]]]:
        if not all((nest := describe(op)).parallel):
            yield op.body, op.body.arguments[nest.inputs :]

    return Reduces(terms, totals)


def _kernel(nest: Nest, machine: Machine) -> Kernel:
    plain = Evaluation(nest, machine)
    lanes = Lanes(plain)
    plan_for = lru_cache(PLANS_KEPT)(lambda shapes: planned(nest, shapes, machine))

    @lru_cache(PLANS_KEPT)
    def writes_all(shapes: tuple[tuple[int, ...], ...]) -> bool:
        """Linalg's documentation asks for it, as "Property 6". Loops without a point leave the outputs alone."""
        sizes, outputs = plan_for(shapes).sizes, list(zip(nest.maps, shapes))[nest.inputs :]
        return 0 in sizes or all(covers(map_, sizes, shape) for map_, shape in outputs)

    def run(*operands: Any) -> Any:
        shapes = tuple(value.shape for value in operands)
        plan, outer = plan_for(shapes), machine.state.get(INDICES)
        machine.parallel += 1
        outputs = operands[nest.inputs :] if 0 in plan.sizes else lanes.outputs(plan, operands)
        if outputs is None:
            outputs = plain.outputs(plan.sizes, operands)
        machine.parallel -= 1
        machine.state[INDICES] = outer
        if plan.placements is None and not writes_all(shapes):
            machine.disputes.meet(Dispute.PARTLY_WRITTEN, nest.op)
        results = [output for output in outputs if type(output) is not MemRef]
        return results[0] if len(results) == 1 else results

    return run
