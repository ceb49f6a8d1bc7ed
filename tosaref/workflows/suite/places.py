"""Gives operations in generic form the places and the names that they have in the test."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import Operation, Value


def place_like(op: Operation, written: Operation) -> None:
    """As far as the two agree: custom syntax may leave a region out, and tosaref may not know it."""
    op.location = written.location or op.location
    _name_like(op.results, written.results)
    for region, its_region in zip(op.regions, written.regions):
        for block, twin in zip(region, its_region):
            _name_like(block.arguments, twin.arguments)
            for inner, other in zip(block.operations, twin.operations):
                if inner.name.rpartition(".")[2] != other.name.rpartition(".")[2]:
                    break
                place_like(inner, other)


def _name_like(values: Sequence[Value], written: Sequence[Value]) -> None:
    if len(values) == len(written):
        for value, twin in zip(values, written):
            value.name = twin.name or value.name
