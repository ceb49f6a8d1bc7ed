"""Sums of products: contract, outerproduct and fma."""

from __future__ import annotations

from math import prod
from string import ascii_letters
from typing import Any

import numpy as np

from tosaref.dialects.common.indexing import part_of
from tosaref.dialects.common.shaped import expect_operands, expect_same_element
from tosaref.dialects.common.term_sums import summed
from tosaref.dialects.vector import DIALECT, history, syntax
from tosaref.dialects.vector.combining import Combining, FlaggedCombining, combiner, expect_kind
from tosaref.dialects.vector.masks import chosen, maskable
from tosaref.dialects.vector.rules import Sizes, expect_shape, expect_type, sizes_of, vector, vector_or_scalar
from tosaref.ir import (
    CONTROLS,
    AffineMap,
    Array,
    Dim,
    FloatType,
    IntegerType,
    Operation,
    Reduces,
    Type,
    UnsupportedError,
    dtype_of,
    element_of,
)
from tosaref.ir.types import bit_width
from tosaref.runtime import Kernel, Machine, Shadowed, expect, expect_counts, rearranged
from tosaref.runtime.stacking import by_elements
from tosaref.terms.machine import is_symbolic
from tosaref.terms.operands import lifted

ROLES = ("the left operand", "the right operand", "the accumulator")


class Contraction(FlaggedCombining):
    indexing_maps: tuple[AffineMap, AffineMap, AffineMap]
    iterator_types: tuple[str, ...]


def _dims(op: Operation) -> list[list[int]]:
    """For each operand, the iteration dimension of each of its axes."""
    return [[e.position for e in layout.results if isinstance(e, Dim)] for layout in Contraction.of(op).indexing_maps]


def _space(op: Operation) -> Sizes:
    """The sizes of the iteration dimensions."""
    sizes: dict[int, int] = {}
    for role, operand, dims in zip(ROLES, op.operands, _dims(op)):
        for dim, size in zip(dims, sizes_of(operand)):
            known = sizes.setdefault(dim, size)
            expect(known == size, f"d{dim} has size {known}, but {size} in {role}, {operand.type}")
    return tuple(sizes[dim] for dim in sorted(sizes))


def _verify_contract(op: Operation, machine: Machine) -> None:
    if len(op.operands) == 5:
        raise UnsupportedError("mask operands of a contraction, which MLIR never lowered")
    expect_counts(op, 3, 1)
    contraction = Contraction.of(op)
    maps, iterators = contraction.indexing_maps, contraction.iterator_types
    known = set(iterators) <= {"parallel", "reduction"}
    expect(known, "each of 'iterator_types' must be parallel or reduction")
    for role, operand, layout in zip(ROLES, op.operands, maps):
        rank, count = len(vector_or_scalar(operand, role)), len(layout.results)
        expect(
            layout.dims == len(iterators), f"{layout} must have one dimension for each of {len(iterators)} iterators"
        )
        expect(count == rank, f"{layout} has {count} results, but {role}, {operand.type}, has rank {rank}")
        distinct = len({e for e in layout.results if isinstance(e, Dim)}) == count
        expect(distinct and not layout.symbols, f"the results of {layout} must be distinct dimensions")
    left, right, kept = _dims(op)
    expect({*left, *right} == set(range(len(iterators))), "each dimension must index the left or the right operand")
    expect_type(op.results[0], op.operands[2].type, "the result")
    element = element_of(op.results[0].type)
    expect_kind(op, element)
    for dim, size in enumerate(_space(op)):
        if size > 1 and (dim in kept) != (iterators[dim] == "parallel"):
            raise UnsupportedError(f"d{dim} is {iterators[dim]}, which the accumulator's map {maps[2]} contradicts")
    for operand in op.operands[:2]:
        _promotion(element_of(operand.type), element)


def _promotion(narrow: Type, wide: Type) -> str | None:
    """The operation that brings an operand to the accumulator's type. Integers are extended by their sign."""
    if narrow == wide:
        return None
    if bit_width(narrow) < bit_width(wide):
        if isinstance(narrow, FloatType) and isinstance(wide, FloatType):
            return "arith.extf"
        if isinstance(narrow, IntegerType) and isinstance(wide, IntegerType) and not narrow.sign and not wide.sign:
            return "arith.extsi"
    raise UnsupportedError(f"MLIR does not define how a contraction promotes {narrow} to {wide}")


def _unchanged(value: Any) -> Any:
    return value


def _aligner(dims: list[int], order: list[int], space: Sizes) -> Kernel:
    """Gives an operand one axis for each dimension in `order`, of size 1 where it does not depend on it."""
    axes = [dims.index(dim) for dim in order if dim in dims]
    shape = [space[dim] if dim in dims else 1 for dim in order]
    return lambda value: rearranged(lambda x: x.transpose(axes).reshape(shape), value)


def _terms(op: Operation, values: object) -> int:
    return prod(_space(op)) // prod(sizes_of(op.results[0]))


@DIALECT.operation(
    "vector.contract",
    effect=Reduces(_terms),
    verify=_verify_contract,
    syntax=syntax.CONTRACT,
    attributes=Contraction,
    history=[history.KIND],
)
@maskable(_space)
def _contract(op: Operation, machine: Machine) -> Kernel:
    """Each product is rounded, then combined with the accumulator, in the order of the iteration space."""
    space, dims, kind, element = _space(op), _dims(op), Combining.of(op).kind, element_of(op.results[0].type)
    reduced = [dim for dim in range(len(space)) if dim not in dims[2]]
    multiply, combine = (combiner(op, machine, each, element, Contraction.of(op).fastmath) for each in ("mul", kind))
    promote_left, promote_right = (
        machine.borrow(op, name, [narrow], element) if (name := _promotion(narrow, element)) else _unchanged
        for narrow in (element_of(operand.type) for operand in op.operands[:2])
    )
    align_left, align_right, align_mask = (
        _aligner(used, reduced + dims[2], space) for used in (*dims[:2], list(range(len(space))))
    )
    # NumPy's integers wrap as arith's do when they are exactly as wide, so any order gives the same sum.
    dtype = dtype_of(element)
    wraps = kind == "add" and dtype.kind == "i" and bit_width(element) == 8 * dtype.itemsize and len(space) <= 32
    subscripts = "{},{}->{}".format(*("".join(ascii_letters[dim] for dim in used) for used in dims)) if wraps else None

    def contract(mask: Array | None, left: Any, right: Any, total: Any) -> Any:
        left, right = promote_left(left), promote_right(right)
        if mask is not None and mask.all():
            mask = None
        if subscripts and mask is None and Shadowed not in (type(left), type(right)):
            return combine(total, np.einsum(subscripts, left, right))
        left, right, mask = align_left(left), align_right(right), None if mask is None else align_mask(mask)
        if subscripts and mask is None and (is_symbolic(left) or is_symbolic(right)):
            factors = [lifted(machine, factor, element) for factor in (left, right)]
            products = summed(factors, tuple(space[dim] for dim in reduced))
            return machine.algebra.value(lifted(machine, total, element) + products, element)
        for point in np.ndindex(*[space[dim] for dim in reduced]):
            updated = combine(total, multiply(_at(left, point), _at(right, point)))
            total = updated if mask is None else chosen(mask[point], updated, total)
        return total

    return contract


def _at(aligned: Any, point: Sizes) -> Any:
    return part_of(aligned, tuple([index if size > 1 else 0 for index, size in zip(point, aligned.shape)]))


def _verify_outerproduct(op: Operation, machine: Machine) -> None:
    expect_operands(op, 2, 1, most=3)
    left, right = op.operands[:2]
    rows, columns = vector(left, ROLES[0]), vector_or_scalar(right, ROLES[1])
    expect(
        len(rows) == 1 and len(columns) <= 1, f"needs a row, and a row or a scalar, not {left.type} and {right.type}"
    )
    expect_same_element(left.type, right.type)
    expect_shape(op.results[0], rows + columns, left, f"the product with {right.type}")
    for accumulator in op.operands[2:]:
        expect_type(accumulator, op.results[0].type, ROLES[2])
        expect_kind(op, element_of(left.type))


@DIALECT.operation(
    "vector.outerproduct",
    effect=CONTROLS,
    verify=_verify_outerproduct,
    syntax=syntax.OUTERPRODUCT,
    attributes=Combining,
    history=[history.KIND],
)
@maskable(lambda op: sizes_of(op.results[0]))
def _outerproduct(op: Operation, machine: Machine) -> Kernel:
    """Adding floats to an accumulator is fused, as the operation's documentation promises."""
    element, is_outer = element_of(op.results[0].type), bool(sizes_of(op.operands[1]))
    multiply = combiner(op, machine, "mul", element)
    kind = Combining.of(op).kind if len(op.operands) == 3 else "add"
    combine = combiner(op, machine, kind, element)
    fused = _fma(op, machine) if isinstance(element, FloatType) and kind == "add" else None

    def outerproduct(mask: Array | None, left: Any, right: Any, total: Any = None) -> Any:
        if is_outer:
            left = part_of(left, (..., None))
        if total is None:
            return multiply(left, right)
        updated = fused(left, right, total) if fused else combine(total, multiply(left, right))
        return updated if mask is None else chosen(mask, updated, total)

    return outerproduct


def _verify_fma(op: Operation, machine: Machine) -> None:
    expect_counts(op, 3, 1)
    result = op.results[0]
    vector(result, "the result")
    expect(isinstance(element_of(result.type), FloatType), f"needs floats, not {result.type}")
    for operand in op.operands:
        expect_type(operand, result.type, "each operand")


@DIALECT.operation("vector.fma", stacked=by_elements, effect=CONTROLS, verify=_verify_fma, syntax=syntax.RESULT_ONLY)
def _fma(op: Operation, machine: Machine) -> Kernel:
    element = element_of(op.results[0].type)
    return machine.borrow(op, "math.fma", [element] * 3, element)
