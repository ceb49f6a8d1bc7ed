"""Finds the chains of operations that can be staged, and stages one for given shapes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tosaref.dialects.linalg.nest import is_structured
from tosaref.dialects.staging.tape import Node, recorded
from tosaref.ir import I1, INDEX, MemRefType, Operation, TensorType, Value, VectorType, dtype_of
from tosaref.ir.uses import DESTINATION
from tosaref.runtime import Chain, Chains, DeclinedError, Fusion, Machine, Planned, data_of
from tosaref.runtime.purity import is_pure

PLAIN_RUNS = 5
"""Staging takes as long as several runs on small tensors, and a fuzzer's programs are run no more often than this."""
WORK_PER_STAGED_OPERATION = 500
"""About what it costs to stage one operation. A chain that does more for each is staged after one run."""
_DIALECTS = ("linalg", "tensor", "arith", "math")


def fusions(chains: Chains, machine: Machine) -> Iterator[Fusion]:
    found = () if machine.stepwise else chains.of(_suits, machine)
    return (_fusion(chain, machine) for chain in found if any(map(is_structured, chain.operations)))


def _fusion(chain: Chain, machine: Machine) -> Fusion:
    kinds = [(_is_fixed(value), _is_empty(value)) for value in chain.operands]

    def key(operands: Sequence[Any]) -> Hashable | None:
        parts = []
        for operand, (fixed, empty) in zip(operands, kinds):
            x = data_of(operand) if empty else operand
            if not (isinstance(x, np.ndarray | np.generic) and x.size):
                return None
            parts.append((x.shape, x.dtype, fixed and x.tobytes()))
        return tuple(parts)

    def patience(work: int) -> int:
        return 1 if work > WORK_PER_STAGED_OPERATION * len(chain.operations) else PLAIN_RUNS

    return Fusion(chain, key, partial(_staged, chain, machine), patience)


def _is_fixed(value: Value) -> bool:
    """Whether it is a size or a condition, whose value is a part of the shapes."""
    return value.type in (INDEX, I1)


def _is_empty(value: Value) -> bool:
    """Whether its shape tells all that there is to know."""
    return bool(value.owner and value.owner.name == "tensor.empty")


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


def _staged(chain: Chain, machine: Machine, operands: Sequence[Any]) -> Planned:
    # Most commands never come here, and should not pay for the import.
    from tosaref.dialects.staging.stager import Stager

    inputs, values = [Node(None, (), x.shape, data_of(x).dtype) for x in operands], {}
    for value, x, node in zip(chain.operands, operands, inputs):
        if node.dtype != dtype_of(value.type) or (node.shape and type(value.type) is not TensorType):
            raise DeclinedError
        # The caller may go on to change an array of its own.
        values[value] = x.copy() if _is_fixed(value) else x if _is_empty(value) else node
    stager = Stager(machine, values)
    stager.stage(chain.operations)
    outputs = list(map(stager.output, chain.results))
    tape, passed = recorded(inputs, outputs, stager.scalars.checks), stager.passed

    def run(arrays: Sequence[Any]) -> Sequence[Any]:
        results = tape(arrays)
        machine.coverage.passes.update(passed)
        return results

    return run
