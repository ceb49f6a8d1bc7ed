"""Modules and functions before the func dialect, which came with release 15."""

from __future__ import annotations

from tosaref.ir import Operation
from tosaref.ir.legacy_history import renamed, upgrade

renamed(13, {"module": "builtin.module", "func": "func.func"})
renamed(14, {"builtin.func": "func.func", "std.return": "func.return", "std.call": "func.call"})


@upgrade("func.func")
def _signature(op: Operation, release: int) -> None:
    if "function_type" not in op.attributes and "type" in op.attributes:
        op.attributes["function_type"] = op.attributes.pop("type")
