"""Custom syntax of the test dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import INDEX, Operation, Syntax, Type
from tosaref.text.parser import Parser


def _value_with_bounds(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    return (INDEX,)


def _with_bounds(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    p.expect(":")
    return (p.type(),)


VALUE_WITH_BOUNDS, WITH_BOUNDS = Syntax(_value_with_bounds), Syntax(_with_bounds)
