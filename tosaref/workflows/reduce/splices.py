"""Drafts in which one operation, at any depth, gives way to others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from tosaref.ir import Operation, Value
from tosaref.workflows.reduce.drafts import Draft, blocks_of, substitute

Replacement: TypeAlias = tuple[Sequence[Operation], Sequence[Value]]
"""New operations, which may use the draft's values, and what stands for each result of the old one."""


def spliced(draft: Draft, op: Operation, replacement: Replacement) -> Draft:
    """A copy, yet to be tidied."""
    mapping: dict[Any, Any] = {}
    other = replace(draft, module=draft.module.clone(mapping), inputs=list(draft.inputs))
    home = next(block for block in blocks_of(draft.module) if op in block.operations)
    index, former = home.operations.index(op), [mapping[value] for value in op.results]
    operations, values = replacement
    mapping[home].operations[index : index + 1] = [new.clone(mapping) for new in operations]
    substitute(other.module, {old: mapping[new] for old, new in zip(former, values)})
    return other


def unwrapped(holder: Operation, region: int, arguments: Sequence[Value]) -> Replacement:
    """The operations of one region, run once on these values, and what they yield."""
    [block] = holder.clone().regions[region]
    for op in block.operations:
        substitute(op, dict(zip(block.arguments, arguments)))
    return block.operations[:-1], block.operations[-1].operands


def with_attribute(op: Operation, name: str, attribute: object = None) -> Replacement:
    """The same operation with another value for an attribute, or with none."""
    other = op.clone()
    other.attributes[name] = attribute
    if attribute is None:
        del other.attributes[name]
    return [other], other.results
