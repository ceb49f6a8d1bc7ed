"""The shapes that `collapse_shape`, `expand_shape` and `reshape` give, for tensors and memrefs alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from tosaref.dialects.common.shaped import (
    expect_operands,
    expect_same_element,
    expect_shape,
    expect_size,
    mixed,
    own_type,
    ranked,
    resolved,
    shown,
)
from tosaref.ir import (
    Attributes,
    IllegalError,
    IndexType,
    IntegerType,
    Misfit,
    Operation,
    Type,
    UnpredictableError,
    UnsupportedError,
    shapes_agree,
    unequal,
)
from tosaref.runtime import Machine, expect, expect_counts

_MOST_DIMENSIONS = 64
"""As many as an array of NumPy can have."""

Reshaping = Callable[..., Sequence[int]]
"""Takes the source's shape and the other operands, and gives the result's shape."""


class Collapse(Attributes):
    reassociation: tuple[tuple[int, ...], ...]


class Expand(Collapse):
    static_output_shape: tuple[int, ...]


def _verify_groups(op: Operation, collapsed: Type, expanded: Type) -> None:
    expect_same_element(collapsed, expanded)
    groups, few, many = Collapse.of(op).reassociation, ranked(collapsed), ranked(expanded)
    expect(all(groups), "reassociation must list groups of dimensions")
    listed = [list(group) for group in groups]
    expect(len(groups) == len(few), f"the reassociation {listed} needs one group for each dimension of {collapsed}")
    if not groups:
        expect(all(size in (1, None) for size in many), f"{expanded} and {collapsed} differ in size")
        return
    in_order = [axis for group in groups for axis in group] == list(range(len(many)))
    expect(in_order, f"the reassociation {listed} must name each dimension of {expanded} once, in order")
    for size, group in zip(few, listed):
        parts: list[Any] = [many[axis] for axis in group]
        if (size is None) != (None in parts):
            raise IllegalError(f"dimensions {group} of {expanded} must be dynamic just if their size in {collapsed} is")
        if size is not None and prod(parts) != size:
            raise IllegalError(
                f"dimensions {group} of {expanded} hold {prod(parts)} elements, but {size} in {collapsed}"
            )


def _merged(shape: Sequence[int], groups: Sequence[Sequence[int]]) -> tuple[int, ...]:
    return tuple(prod(shape[axis] for axis in group) for group in groups)


def _expect_same_count(before: Sequence[int], after: Sequence[int]) -> None:
    if prod(before) != prod(after):
        error = UnpredictableError(f"the shapes {list(before)} and {list(after)} hold different numbers of elements")
        raise error.about(unequal([prod(before)], [prod(after)]))


def verify_collapse(op: Operation, machine: Machine | None = None) -> None:
    expect_counts(op, 1, 1)
    _verify_groups(op, own_type(op, op.results[0]), own_type(op, op.operands[0]))


def collapsing(op: Operation, machine: Machine) -> Reshaping:
    groups, type_ = Collapse.of(op).reassociation, op.results[0].type

    def collapse(source: Sequence[int]) -> Sequence[int]:
        shape = _merged(source, groups)
        _expect_same_count(source, shape)
        expect_shape(shape, type_)
        return shape

    return collapse


def verify_expand(op: Operation, machine: Machine | None = None) -> None:
    expect_operands(op, 1, 1)
    result = own_type(op, op.results[0])
    _verify_groups(op, own_type(op, op.operands[0]), result)
    sizes = mixed(op, "static_output_shape", op.operands[1:])
    expect(shapes_agree(sizes, result.shape), f"the output shape {shown(sizes)} is not that of {result}")


def expanding(op: Operation, machine: Machine) -> Reshaping:
    groups, type_ = Collapse.of(op).reassociation, op.results[0].type
    sizes = mixed(op, "static_output_shape", op.operands[1:])

    def expand(source: Sequence[int], *operands: Any) -> Sequence[int]:
        shape = resolved(sizes, iter(operands), machine)
        if (merged := _merged(shape, groups)) != tuple(source):
            error = UnpredictableError(f"the output shape {shape} does not collapse to the source's {list(source)}")
            raise error.about(unequal(source, merged))
        _expect_same_count(source, shape)
        expect_size(shape, type_, machine)
        expect_shape(shape, type_)
        return shape

    return expand


def verify_reshape(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 1)
    source, sizes, result = (own_type(op, value) for value in (*op.operands, *op.results))
    expect_same_element(source, result)
    whole = isinstance(sizes.element, IntegerType | IndexType)
    expect(whole and len(ranked(sizes)) == 1, f"the shape must be a list of integers, but is {sizes}")
    expect(result.shape is None or ranked(sizes) == (len(result.shape),), f"{sizes} cannot be the shape of {result}")
    before: Any = source.shape
    after: Any = result.shape
    if before is not None and after is not None and None not in before + after:
        expect(prod(before) == prod(after), f"{source} and {result} hold different numbers of elements")


def reshaping(op: Operation, machine: Machine) -> Reshaping:
    type_ = op.results[0].type

    def reshape(source: Sequence[int], sizes: Any) -> Sequence[int]:
        if sizes.shape[0] > _MOST_DIMENSIONS:
            error = UnsupportedError(f"tosaref has no values of {sizes.shape[0]:,} dimensions")
            raise error.about([Misfit(sizes.shape[0], _MOST_DIMENSIONS)])
        shape = [int(size) for size in machine.defined(sizes, "the shape")]
        _expect_same_count(source, shape)
        expect_size(shape, type_, machine)
        expect_shape(shape, type_)
        return shape

    return reshape
