"""`vector.type_cast`, which sees a memref of scalars as one of vectors."""

from __future__ import annotations

from tosaref.dialects.common import shaped
from tosaref.dialects.common.shaped import ranked
from tosaref.dialects.memref.layouts import expect_row_major, strided_layout_of
from tosaref.dialects.vector import DIALECT, syntax
from tosaref.ir import (
    MOVES,
    IllegalError,
    MemRefType,
    Operation,
)
from tosaref.runtime import Kernel, Machine, expect, expect_counts


def _verify_type_cast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, result = (shaped.of_kind(value, MemRefType) for value in (*op.operands, *op.results))
    expect_row_major(result)
    before, after = shaped.unnested(source), shaped.unnested(result)
    expect(None not in ranked(before) + ranked(after), f"needs static shapes, but has {source} and {result}")
    shaped.expect_compatible(before, after)
    if strided_layout_of(before).strides != strided_layout_of(after).strides:
        raise IllegalError(f"{source} is not contiguous")


@DIALECT.operation(
    "vector.type_cast", effect=MOVES, verify=_verify_type_cast, syntax=syntax.CONVERSION, vector_elements=True
)
def _type_cast(op: Operation, machine: Machine) -> Kernel:
    """A memref is held alike wherever its own dimensions end and those of its vectors begin."""
    return lambda source: source
