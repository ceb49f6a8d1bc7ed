"""Making masks, and `vector.mask`, which runs another operation under one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tosaref.dialects.common.indexing import expect_indices
from tosaref.dialects.common.shaped import expect_operands
from tosaref.dialects.vector import DIALECT, history, syntax
from tosaref.dialects.vector.rules import (
    Sizes,
    expect_mask,
    expect_type,
    sizes_of,
    vector,
    vector_or_scalar,
    whole_lanes,
)
from tosaref.ir import (
    CONTROLS,
    I1,
    MOVES,
    Array,
    Attributes,
    DenseArray,
    IllegalError,
    Operation,
    Prepare,
    VectorType,
)
from tosaref.ir.scaling import is_scalable
from tosaref.ir.spec import Scaling
from tosaref.runtime import Kernel, Machine, expect, expect_counts, rearranged
from tosaref.runtime.kernels import attributed


@dataclass(frozen=True)
class Maskable:
    """Prepares an operation that can also stand inside `vector.mask`."""

    prepare: Prepare
    """Its kernel takes the mask, or None, before the operands."""
    lanes: Callable[[Operation], Sizes]
    """The shape of its mask."""
    spread: Callable[[Operation, Array], Array] | None
    """From the mask to the lanes of the result, if it takes a pass-through value."""

    def __call__(self, op: Operation, machine: Machine) -> Kernel:
        return partial(self.prepare(op, machine), None)


def maskable(
    lanes: Callable[[Operation], Sizes], spread: Callable[[Operation, Array], Array] | None = None
) -> Callable[[Prepare], Maskable]:
    return lambda prepare: Maskable(prepare, lanes, spread)


def _maskable(inner: Operation, machine: Machine) -> Maskable:
    prepare = machine.registry[inner.name].prepare
    if not isinstance(prepare, Maskable):
        raise IllegalError(f"cannot mask {inner.spelled}")
    return prepare


def chosen(mask: Array, on: Any, off: Any) -> Any:
    """`on` where the mask is set, else `off`. The poison of the other is dropped."""
    return rearranged(partial(np.where, mask), on, off)


def active_lanes(machine: Machine, outer: Array | None, own: Any) -> Array:
    """The lanes that both an enclosing mask and an operation's own leave on."""
    if outer is not None:
        own = chosen(outer.reshape(own.shape), own, np.False_)
    return machine.defined(own, "the mask")


def _leading(shape: Sizes, counts: Any) -> Array:
    """The mask of the first `counts` lanes in each dimension. One of rank 0 has one count."""
    mask = np.zeros(shape or 1, bool)
    mask[tuple(slice(max(int(count), 0)) for count in counts)] = True
    return mask.reshape(shape)


def _expect_made_mask(op: Operation, count: int) -> Sizes:
    shape = vector(op.results[0], "the result")
    expect_type(op.results[0], VectorType(shape, I1), "the result")
    expect(count == max(len(shape), 1), f"{op.results[0].type} needs {max(len(shape), 1)} sizes, not {count}")
    return shape


def _verify_create_mask(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    _expect_made_mask(op, len(op.operands))
    expect_indices(op.operands)


@DIALECT.operation("vector.create_mask", effect=MOVES, verify=_verify_create_mask, syntax=syntax.RESULT_ONLY)
def _create_mask(op: Operation, machine: Machine) -> Kernel:
    shape = sizes_of(op.results[0])
    return lambda *counts: _leading(shape, [machine.defined(count, "the size of the mask") for count in counts])


class ConstantMask(Attributes):
    mask_dim_sizes: tuple[int, ...]


def _scale_constant_mask(op: Operation, vscale: int) -> None:
    if op.results and is_scalable(type_ := op.results[0].type):
        op.attributes["mask_dim_sizes"] = DenseArray(whole_lanes(ConstantMask.of(op).mask_dim_sizes, type_, vscale))


def _verify_constant_mask(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    counts = ConstantMask.of(op).mask_dim_sizes
    shape = _expect_made_mask(op, len(counts))
    fits = all(0 <= count <= size for count, size in zip(counts, shape or (1,)))
    expect(fits, f"the sizes {list(counts)} do not fit {op.results[0].type}")
    expect(all(counts) or not any(counts), f"if one of the sizes {list(counts)} is 0, all must be")


@DIALECT.operation(
    "vector.constant_mask",
    effect=MOVES,
    verify=_verify_constant_mask,
    syntax=syntax.CONSTANT_MASK,
    attributes=ConstantMask,
    history=[history.integer_list("mask_dim_sizes"), Scaling(_scale_constant_mask)],
)
def _constant_mask(op: Operation, machine: Machine) -> Kernel:
    mask = _leading(sizes_of(op.results[0]), ConstantMask.of(op).mask_dim_sizes)
    return lambda: mask


DIALECT.terminator("vector.yield", syntax=syntax.YIELD)


def _verify_mask(op: Operation, machine: Machine) -> None:
    expect_operands(op, 1, None, regions=1, most=2)
    body = op.body.operations
    expect(len(op.regions[0]) == 1 and not op.body.arguments, "needs one block, without arguments")
    expect(body and body[-1].name == "vector.yield", "its body must end in vector.yield")
    expect(len(body) <= 2, f"can mask one operation, not {len(body) - 1}")
    mask, yielded = op.operands[0], body[-1].operands
    expect(len(yielded) == len(op.results), f"has {len(op.results)} results, but yields {len(yielded)}")
    for result, value in zip(op.results, yielded):
        expect_type(result, value.type, "the result")
    if len(op.operands) == 2:
        expect(len(op.results) == 1, "needs exactly one result to take a pass-through value")
        expect_type(op.operands[1], op.results[0].type, "the pass-through value")
    if len(body) == 1:
        expect_mask(mask, vector_or_scalar(op.operands[-1], "an operand"))
        return
    inner = body[0]
    masked = _maskable(inner, machine)
    expect(yielded == inner.results, f"must yield the results of {inner.spelled}")
    expect(len(op.operands) == 1 or masked.spread, f"{inner.spelled} takes no pass-through value")
    try:
        expect_mask(mask, masked.lanes(inner))
    except IllegalError as error:
        raise IllegalError(f"for this {inner.spelled}, {error.message}") from None


@DIALECT.operation("vector.mask", effect=CONTROLS, verify=_verify_mask, syntax=syntax.MASK)
def _mask(op: Operation, machine: Machine) -> Kernel:
    inner = op.body.operations[0]
    if inner.name == "vector.yield":
        return _empty_mask(inner, machine)
    declared = _maskable(inner, machine)
    kernel, shape, spread = attributed(inner, declared.prepare(inner, machine)), declared.lanes(inner), declared.spread

    def masked(mask: Any, passthru: Any = None) -> Any:
        mask, values = machine.defined(mask, "the mask").reshape(shape), machine.values
        result = kernel(mask, *[values[operand] for operand in inner.operands])
        return chosen(spread(inner, mask), result, passthru) if spread and passthru is not None else result

    return masked


def _empty_mask(end: Operation, machine: Machine) -> Kernel:
    """What is left when the masked operation has been folded away."""

    def forwarded(mask: Any, passthru: Any = None) -> Any:
        results = [machine.values[operand] for operand in end.operands]
        if passthru is not None:
            return chosen(machine.defined(mask, "the mask").reshape(passthru.shape), results[0], passthru)
        return results[0] if len(results) == 1 else results

    return forwarded
