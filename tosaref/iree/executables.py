"""Executables, and the interface through which a dispatch sees its bindings, constants and workgroup.

These are only read. `dispatches` makes a function of each dispatch, in which they have become arguments.
"""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.iree import DIALECT
from tosaref.iree.shapes import read_sizes
from tosaref.plugin import (
    INDEX,
    DenseArray,
    DialectAttribute,
    Number,
    Operation,
    Parser,
    Syntax,
    Type,
    set_segments,
)

SUBSPAN, CONSTANT = "hal.interface.binding.subspan", "hal.interface.constant.load"
WORKGROUP_ID, WORKGROUP_COUNT = "hal.interface.workgroup.id", "hal.interface.workgroup.count"
EXPORT, CONFIG, HINT = "hal.executable.export", "iree_codegen.dispatch_config", "iree_codegen.workgroup_count_hint"


def _read_name(p: Parser, op: Operation) -> None:
    if not p.peek("@"):
        op.attributes["sym_visibility"] = p.word()
    op.attributes["sym_name"] = p.symbol()


def _read_clauses(p: Parser, op: Operation, *names: str) -> None:
    """Any of these `name(...)`, in order. Their text is kept."""
    for name in filter(p.accept, names):
        op.attributes[name] = DialectAttribute(f"hal.{name}", p.bracketed())


def _read_number(p: Parser, op: Operation, name: str, brackets: str = "()") -> None:
    p.expect(brackets[0])
    op.attributes[name] = Number(p.integer(), INDEX)
    p.expect(brackets[1])


def _read_container(p: Parser, op: Operation) -> Sequence[Type]:
    _read_name(p, op)
    _read_clauses(p, op, "target", "objects", "sources")
    p.keyword_attribute_dict(op.attributes)
    op.regions = [p.region(())]
    return ()


def _read_export(p: Parser, op: Operation) -> Sequence[Type]:
    """Its regions are the count and the condition."""
    _read_name(p, op)
    _read_clauses(p, op, "ordinal", "layout")
    op.regions = [[], []]
    for position, keyword in ((1, "condition"), (0, "count")):
        if p.accept(keyword):
            arguments = p.listed(p.typed_argument)
            p.result_types()
            op.regions[position] = p.region(arguments)
        _read_clauses(p, op, "fallback")
    _read_properties(p, op)
    p.keyword_attribute_dict(op.attributes)
    return ()


def _read_properties(p: Parser, op: Operation) -> None:
    if p.peek("<"):
        op.attributes["hal.properties"] = DialectAttribute("hal.properties", p.bracketed())


def _read_config(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["function_ref"] = p.symbol()
    for name in filter(p.accept, ("workgroup_size", "subgroup_size", "workgroup_local_memory")):
        p.expect("=")
        op.attributes[name] = DenseArray(tuple(p.listed(p.integer, "[]"))) if p.peek("[") else Number(p.integer())
    p.keyword_attribute_dict(op.attributes)
    op.regions = [p.region()]
    p.attribute_dict(op.attributes)
    return ()


def _read_yield(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.typed_operands(op)
    return ()


def _read_hint(p: Parser, op: Operation) -> Sequence[Type]:
    p.accept("sizes")
    sizes = p.listed(lambda: p.operand() if p.peek("%") else p.integer())
    op.operands = [size for size in sizes if not isinstance(size, int)]
    op.attributes["static_sizes"] = DenseArray(tuple(size if isinstance(size, int) else -(2**63) for size in sizes))
    return ()


def _read_result(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    p.expect(":")
    return [p.type()]


def _read_subspan(p: Parser, op: Operation) -> Sequence[Type]:
    _read_clauses(p, op, "layout")
    p.expect("binding")
    _read_number(p, op, "binding")
    _read_clauses(p, op, "alignment")
    offset = p.listed(p.operand) if p.accept("offset") else []
    if p.accept("flags"):
        op.attributes["descriptor_flags"] = p.bracketed().strip('"')
    types = _read_result(p, op)
    set_segments(op, offset, read_sizes(p))
    p.attribute_dict(op.attributes)
    return types


def _read_constant(p: Parser, op: Operation) -> Sequence[Type]:
    _read_clauses(p, op, "layout")
    p.expect("ordinal")
    _read_number(p, op, "ordinal")
    _read_clauses(p, op, "alignment", "values")
    return _read_result(p, op)


def _read_workgroup(p: Parser, op: Operation) -> Sequence[Type]:
    _read_number(p, op, "dimension", "[]")
    if p.accept("upper_bound"):
        op.attributes["upper_bound"] = Number(p.integer(), INDEX)
    return _read_result(p, op)


DIALECT.spelled("hal.executable", "hal.executable.variant", syntax=Syntax(_read_container))
DIALECT.spelled(EXPORT, syntax=Syntax(_read_export))
DIALECT.spelled(CONFIG, syntax=Syntax(_read_config))
DIALECT.spelled("hal.return", "iree_codegen.yield", syntax=Syntax(_read_yield))
DIALECT.spelled(HINT, syntax=Syntax(_read_hint))
DIALECT.spelled(SUBSPAN, syntax=Syntax(_read_subspan))
DIALECT.spelled(CONSTANT, syntax=Syntax(_read_constant))
DIALECT.spelled(WORKGROUP_ID, WORKGROUP_COUNT, syntax=Syntax(_read_workgroup))
