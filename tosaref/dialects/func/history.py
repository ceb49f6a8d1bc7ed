"""Modules and functions before the func dialect, which came with release 15."""

from __future__ import annotations

from tosaref.ir import Operation


def signature(op: Operation, release: int) -> None:
    if "function_type" not in op.attributes and "type" in op.attributes:
        op.attributes["function_type"] = op.attributes.pop("type")
