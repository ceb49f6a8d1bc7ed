"""Custom syntax of `builtin.unrealized_conversion_cast`."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import Operation, Type
from tosaref.text.legacy_syntax import syntax
from tosaref.text.parser import Parser


@syntax("builtin.unrealized_conversion_cast", "std.unrealized_conversion_cast")
def _cast(p: Parser, op: Operation) -> Sequence[Type]:
    # The bare name is builtin's on every release.
    op.name = "builtin.unrealized_conversion_cast"
    op.operands = p.typed_operands(op)
    p.expect("to")
    types = p.separated(p.type)
    p.attribute_dict(op.attributes)
    return types
