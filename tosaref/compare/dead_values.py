"""Makes results of the values that nothing uses. MLIR's own tests have many, and a compiler is right to erase them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tosaref.dialects import installed
from tosaref.files.functions import is_function
from tosaref.ir import (
    Attribute,
    FunctionType,
    MemRefType,
    Number,
    Operation,
    Role,
    ShapeType,
    Source,
    Symbol,
    TensorType,
    Value,
    has_values,
)
from tosaref.runtime import Settings
from tosaref.text import parse_parts, text_of

DEAD_RESULTS = "tosaref.dead_results"
"""The attribute that says how many of a function's results, the last ones, were dead values."""


def with_dead_values(generic: Source, settings: Settings | None = None) -> Source | None:
    """A program in generic form, with the dead values of each function that nothing calls as results, if it has any."""
    parts = parse_parts(generic, (settings or Settings()).limits.nesting, installed())
    found = [each for part in parts for each in dead_values(part)]
    for function, dead in found:
        _return_too(function, dead)
    return Source(f"<{generic.name} with dead values as results>", generic_text(parts)) if found else None


def generic_text(parts: Sequence[Operation]) -> str:
    return "// -----\n".join(text_of(part) for part in parts)


def dead_values(module: Operation) -> Iterator[tuple[Operation, list[Value]]]:
    """Each function of one block that is not called, with its dead values, if it has any."""
    operations = list(module.walk())
    used = {value for op in operations for value in op.operands}
    named = {name for op in operations for name in _symbols(op.attributes)}
    for function in operations:
        if function.regions and is_function(function) and function.attributes.get("sym_name") not in named:
            body = function.body.operations if [len(region) for region in function.regions] == [1] else []
            last = installed().declaration(body[-1].name) if body else None
            dead = [value for op in body for value in op.results if value not in used and _can_show(op, value)]
            if dead and last and last.role is Role.YIELD:
                yield function, dead


def _symbols(attribute: Attribute) -> Iterator[str]:
    if isinstance(attribute, Symbol):
        yield attribute.name
    elif type(attribute) in (tuple, dict):
        for entry in attribute.values() if isinstance(attribute, dict) else attribute:
            yield from _symbols(entry)


def _can_show(op: Operation, value: Value) -> bool:
    """What has no inputs was not computed. A memref, or a tensor made of one, may be freed or written later."""
    if not (op.operands or op.regions) or not has_values(value.type) or isinstance(value.type, ShapeType | MemRefType):
        return False
    return not (isinstance(value.type, TensorType) and any(isinstance(x.type, MemRefType) for x in op.operands))


def _return_too(function: Operation, dead: Sequence[Value]) -> None:
    last, attributes = function.body.operations[-1], function.attributes
    last.operands = [*last.operands, *dead]
    key = "function_type" if "function_type" in attributes else "type"
    attributes[key] = FunctionType(attributes[key].inputs, (*attributes[key].results, *(value.type for value in dead)))
    if "res_attrs" in attributes:
        attributes["res_attrs"] = (*attributes["res_attrs"], *({} for _ in dead))
    attributes[DEAD_RESULTS] = Number(len(dead))
    function.discardable |= {DEAD_RESULTS}
