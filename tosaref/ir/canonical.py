"""Brings every release's spellings to one canonical form: release 22's generic form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tosaref.ir.attributes import Dense, DenseArray, Symbol
from tosaref.ir.errors import IllegalError
from tosaref.ir.operations import Operation
from tosaref.ir.registry import Registry
from tosaref.ir.sinks import SINK, is_sink
from tosaref.ir.spec import NEWEST, Evidence, Upgrade
from tosaref.ir.types import FunctionType, element_of, shape_of


def newest_fitting(module: Operation, registry: Registry) -> int:
    """The newest release that could have written this module."""
    release = NEWEST
    for op in module.walk():
        if (spec := registry.declaration(op.name)) and spec.history:
            lasts = [entry.last(op) for entry in spec.history if isinstance(entry, Evidence)]
            lasts += [spec.formers[op.name].last] if op.name in spec.formers else []
            release = min([release, *filter(None, lasts)])
    return release


def canonical(module: Operation, release: int, registry: Registry) -> Operation:
    """A copy of the module in canonical form, with the meaning that it had at this release."""
    [module] = _upgraded(module.clone(), release, registry)
    for op in module.walk():
        if op.name == "builtin.module":
            _replace_known_calls(op, registry)
        op.spec = registry.get(op.name)
    return module


def _replace_known_calls(module: Operation, registry: Registry) -> None:
    """A call to a declared function, such as `expf`, becomes the operation that a dialect says it is."""
    known = {}
    for op in (op for region in module.regions for block in region for op in block.operations):
        name, type_ = op.attributes.get("sym_name"), op.attributes.get("function_type")
        declared = op.regions == [[]] and isinstance(name, str) and isinstance(type_, FunctionType)
        if declared and (meaning := registry.meaning(op.get("sym_name"), op.get("function_type"))):
            known[name, type_] = meaning
    for op in _own_operations(module) if known else ():
        if op.name == "func.call" and isinstance(callee := op.attributes.get("callee"), Symbol):
            called = FunctionType(tuple(x.type for x in op.operands), tuple(x.type for x in op.results))
            if meaning := known.get((callee.name, called)):
                op.old_name, op.name, op.attributes = op.spelled, meaning, {}


def _own_operations(parent: Operation) -> Iterator[Operation]:
    """All but those in nested modules, which have symbols of their own."""
    for op in (op for region in parent.regions for block in region for op in block.operations):
        if op.name != "builtin.module":
            yield op
            yield from _own_operations(op)


def _upgraded(op: Operation, release: int, registry: Registry) -> Sequence[Operation]:
    spec = registry.declaration(op.name)
    if spec and spec.name != op.name:
        op.old_name, op.name = op.spelled, spec.name
    if "operand_segment_sizes" in op.attributes:
        sizes = op.attributes.pop("operand_segment_sizes")
        if isinstance(sizes, Dense) and len(shape_of(sizes.type) or ()) == 1:
            sizes = DenseArray(tuple(sizes.listed()), element_of(sizes.type))
        op.attributes["operandSegmentSizes"] = sizes
    for region in op.regions:
        for block in region:
            block.operations = [new for old in block.operations for new in _upgraded(old, release, registry)]
            for inner in block.operations if not spec and is_sink(op) else block.operations[:-1]:
                if not registry.declaration(inner.name) and is_sink(inner):
                    inner.old_name, inner.name = inner.name, SINK
    try:
        for entry in spec.history if spec else ():
            if isinstance(entry, Upgrade) and (replacement := entry.rewrite(op, release)) is not None:
                return replacement
    except IllegalError as error:
        op.fault = op.fault or error.message
    if spec and spec.synonym:
        op.old_name, op.name = op.spelled, spec.synonym
    # The rewrites of later operations may ask what defines their operands.
    op.spec = registry.get(op.name)
    return (op,)
