"""Applies the tables of old spellings to a module."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import Dense, DenseArray, IllegalError, Operation, element_of, shape_of
from tosaref.releases.registry import EVIDENCE, NEWEST, RENAMED, UPGRADES


def newest_fitting(module: Operation) -> int:
    """The newest release that could have written this module."""
    release = NEWEST
    for op in module.walk():
        if op.name in RENAMED:
            release = min(release, RENAMED[op.name][1])
        for test in EVIDENCE.get(op.name, ()):
            release = min(release, test(op) or NEWEST)
    return release


def canonical(module: Operation, release: int) -> Operation:
    """A copy of the module in canonical form, with the meaning that it had at this release."""
    return _upgraded(module.clone(), release)[0]


def _upgraded(op: Operation, release: int) -> Sequence[Operation]:
    if op.name in RENAMED:
        op.old_name, op.name = op.spelled, RENAMED[op.name][0]
    if "operand_segment_sizes" in op.attributes:
        sizes = op.attributes.pop("operand_segment_sizes")
        if isinstance(sizes, Dense) and len(shape_of(sizes.type) or ()) == 1:
            sizes = DenseArray(tuple(sizes.listed()), element_of(sizes.type))
        op.attributes["operandSegmentSizes"] = sizes
    for region in op.regions:
        for block in region:
            block.operations = [new for old in block.operations for new in _upgraded(old, release)]
    try:
        for rewrite in UPGRADES.get(op.name, ()):
            if (replacement := rewrite(op, release)) is not None:
                return replacement
    except IllegalError as error:
        op.fault = op.fault or error.message
    return (op,)
