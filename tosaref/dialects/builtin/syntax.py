"""Custom syntax of `builtin.unrealized_conversion_cast`."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import Operation, Syntax, Type
from tosaref.text.parser import Parser


def _cast(p: Parser, op: Operation) -> Sequence[Type]:
    # The bare name is builtin's on every release.
    op.name = "builtin.unrealized_conversion_cast"
    op.operands = p.typed_operands(op)
    p.expect("to")
    types = p.separated(p.type)
    p.attribute_dict(op.attributes)
    return types


CAST = Syntax(_cast)
