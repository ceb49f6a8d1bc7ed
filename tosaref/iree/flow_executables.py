"""`flow.executable`, whose members become private ones of the module around it, named `executable::member`."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.iree import DIALECT
from tosaref.iree.flow_dispatches import read_count
from tosaref.plugin import TERMINATOR, Operation, Parser, Symbol, Syntax, Type, Upgrade, read_visibility

_EXPORT, _END = "flow.executable.export", "flow.executable_end"


def _read_executable(p: Parser, op: Operation) -> Sequence[Type]:
    read_visibility(p, op)
    op.attributes["sym_name"] = p.symbol()
    p.keyword_attribute_dict(op.attributes)
    op.regions = [p.region([], _END)]
    return ()


def _read_export(p: Parser, op: Operation) -> Sequence[Type]:
    read_visibility(p, op)
    op.attributes["sym_name"] = name = p.symbol()
    op.attributes["function_ref"] = Symbol(name)
    if p.accept("as"):
        p.expect("(")
        op.attributes["sym_name"] = p.string()
        p.expect(")")
    op.regions = [read_count(p, "workgroups")]
    p.keyword_attribute_dict(op.attributes)
    return ()


def _dissolve(op: Operation, release: int) -> Sequence[Operation]:
    parts, prefix = op.body.operations, op.get("sym_name")
    members = [member for part in parts if part.name == "builtin.module" for member in part.body.operations]
    named = [member for member in members if "sym_name" in member.attributes]
    exported = {part.get("function_ref"): part.get("sym_name") for part in parts if part.name == _EXPORT}
    names = {old: f"{prefix}::{exported.get(old, old)}" for old in (member.get("sym_name") for member in named)}
    for member in named:
        member.attributes.update(sym_name=names[member.get("sym_name")], sym_visibility="private")
        for inner in member.walk():
            for key, value in inner.attributes.items():
                if isinstance(value, Symbol):
                    inner.attributes[key] = Symbol(names.get(value.name, value.name))
    return named


DIALECT.spelled("flow.executable", syntax=Syntax(_read_executable), history=[Upgrade(_dissolve)])
DIALECT.spelled(_EXPORT, syntax=Syntax(_read_export))
DIALECT.spelled(_END, syntax=TERMINATOR)
