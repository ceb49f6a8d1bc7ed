"""The operation at the top of every program."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.builtin import DIALECT
from tosaref.ir import Former, Operation, Syntax, Type
from tosaref.text.parser import Parser
from tosaref.text.printer import Printer


def _read(p: Parser, op: Operation) -> Sequence[Type]:
    if p.peek("@"):
        op.attributes["sym_name"] = p.symbol()
    p.keyword_attribute_dict(op.attributes)
    op.regions = [p.region([])]
    return ()


def _write(out: Printer, op: Operation) -> str | None:
    if len(op.regions) != 1 or len(op.regions[0]) != 1 or op.body.arguments or op.operands or op.results:
        return None
    attributes = out.attribute_dict(op.attributes)
    return f"module{attributes and f' attributes{attributes}'} {out.region(op.regions[0], entry_arguments=False)}"


DIALECT.spelled("builtin.module", syntax=Syntax(_read, _write), history=[Former("module", 13)])
