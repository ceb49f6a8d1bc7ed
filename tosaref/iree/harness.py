"""A dispatch as a function of tensors: it fills the bindings, runs every workgroup, and reads what was written.

Its arguments are the tensors of each launch, and then the constants that can have any value. A tensor that is only
written is an argument too, so that what the dispatch leaves alone must stay as it was.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tosaref.iree.buffers import LOAD, STORE, VIEW
from tosaref.iree.executables import CONSTANT, HINT, SUBSPAN, WORKGROUP_COUNT, WORKGROUP_ID
from tosaref.iree.launches import Launch, Span, bound_type
from tosaref.iree.long_rows import with_long_rows
from tosaref.iree.scattering_loops import in_order, is_copy_to_itself
from tosaref.iree.slices import constant, emit, function_of, module_of, named
from tosaref.iree.workgroups import Grid, workgroup_loops
from tosaref.plugin import (
    INDEX,
    Block,
    DenseArray,
    FunctionType,
    IntegerType,
    MemRefType,
    Operation,
    Symbol,
    TensorType,
    Type,
    Unit,
    UnsupportedError,
    Value,
    dtype_of,
)

_TUNING = frozenset(("lowering_config", "translation_info", "compilation_info", "root_op"))
"""Attributes that steer later passes, and change no meaning."""
_INDICES = [(name, axis) for name in (WORKGROUP_ID, WORKGROUP_COUNT) for axis in range(3)]


def harness(
    function: Operation, constants: Mapping[int, Type], runs: Sequence[tuple[Launch, Grid]], others: Sequence[Operation]
) -> Operation:
    """A module. `constants` has the type of each by its ordinal, and `others` are what the function may refer to."""
    launches = [launch for launch, _ in runs]
    bindings = _bindings(function, launches)
    written = {span.binding for launch in launches for span, writable in launch.spans.items() if writable}
    callee = _workgroup(function, bindings, written, constants)
    block, results = Block(), []
    free = {n: Value(type_, f"%constant{n}") for n, type_ in constants.items() if n not in launches[0].constants}
    for launch, grid in runs:
        buffers = {n: _allocated(block, type_) for n, type_ in bindings.items()}
        views = {span: _filled(block, span, buffers[span.binding]) for span in launch.spans}
        scalars = [free.get(n) or constant(block, launch.constants[n], type_) for n, type_ in constants.items()]
        _run_all(block, callee, [*buffers.values(), *scalars], grid)
        for span in filter(launch.spans.get, views):
            results += emit(block, LOAD, [views[span]], TensorType(span.shape, span.element)).results
    block.arguments += free.values()
    entry = function_of(function.get("sym_name"), block, results)
    for op in entry.walk():
        # The dump has none of these operations, so a finding cites the dispatch.
        op.location, op.old_name = function.location, function.spelled
    return module_of(entry, callee, *others)


def _bindings(function: Operation, launches: Sequence[Launch]) -> dict[int, MemRefType]:
    """Flat storage for each. It is of bytes where the dispatch sees it as several types."""
    spans = [span for launch in launches for span in launch.spans]
    seen = [(op.get("binding"), bound_type(op).element) for op in named(function, SUBSPAN)]
    seen += [(span.binding, span.element) for span in spans]
    bindings = {}
    for binding in sorted({n for n, _ in seen}):
        elements = {element for n, element in seen if n == binding}
        element = elements.pop() if len(elements) == 1 else IntegerType(8)
        size = max((span.end for span in spans if span.binding == binding), default=0)
        bindings[binding] = MemRefType((size // dtype_of(element).itemsize,), element)
    return bindings


def _allocated(block: Block, type_: MemRefType) -> Value:
    return emit(block, "memref.alloc", (), type_, operandSegmentSizes=_segments(0, 0)).results[0]


def _segments(*sizes: int) -> DenseArray:
    return DenseArray(sizes, IntegerType(32))


def _filled(block: Block, span: Span, buffer: Value) -> Value:
    """A view of the span, which holds a new argument."""
    argument = Value(TensorType(span.shape, span.element), f"%binding{span.binding}_{len(block.arguments)}")
    block.arguments.append(argument)
    [view] = emit(block, VIEW, [buffer, constant(block, span.start)], MemRefType(span.shape, span.element)).results
    emit(block, STORE, [argument, view])
    return view


def _run_all(block: Block, callee: Operation, operands: Sequence[Value], grid: Grid) -> None:
    """Workgroups run in any order, as the iterations of `scf.forall` do."""
    body = Block([Value(INDEX, f"%workgroup_{axis}") for axis in "xyz"])
    counts = [constant(block, count) for count in grid]
    emit(body, "func.call", [*operands, *body.arguments, *counts], callee=Symbol(callee.get("sym_name")))
    emit(body, "scf.forall.in_parallel").regions = [[Block()]]
    loop = emit(block, "scf.forall", operandSegmentSizes=_segments(0, 0, 0, 0))
    bounds = {"staticLowerBound": (0, 0, 0), "staticUpperBound": grid, "staticStep": (1, 1, 1)}
    loop.attributes |= {name: DenseArray(values) for name, values in bounds.items()}
    loop.regions = [[body]]


def _workgroup(
    function: Operation, bindings: Mapping[int, Type], written: set[int], constants: Mapping[int, Type]
) -> Operation:
    """A copy of the function, which takes what it asked the interface for."""
    copy = function.clone()
    for loop in workgroup_loops(copy):
        _make_scratch_private(loop)
    arguments = {(SUBSPAN, n): Value(type_, f"%binding{n}") for n, type_ in bindings.items()}
    arguments |= {(CONSTANT, n): Value(type_, f"%constant{n}") for n, type_ in constants.items()}
    arguments |= {(name, axis): Value(INDEX, f"%{name.rpartition('.')[2]}{axis}") for name, axis in _INDICES}
    given: dict[Value, Value] = {}
    for op in named(copy, CONSTANT, WORKGROUP_ID, WORKGROUP_COUNT):
        argument = arguments.get((op.name, op.get("ordinal" if op.name == CONSTANT else "dimension")))
        if not argument or argument.type != op.results[0].type:
            raise UnsupportedError("the first dump of this dispatch has no such value").at(op)
        given[op.results[0]] = argument
    for op in reversed(list(copy.walk())):
        op.discardable |= _TUNING & op.attributes.keys()
        for block in (block for region in op.regions for block in region):
            block.operations = [new for old in block.operations for new in _bound(old, arguments, written)]
    for op in copy.walk():
        op.operands = [given.get(value, value) for value in op.operands]
    copy.body.arguments = list(arguments.values())
    copy.attributes |= {
        "sym_name": f"{function.get('sym_name')}.workgroup",
        "sym_visibility": "private",
        "function_type": FunctionType(tuple(value.type for value in copy.body.arguments), ()),
    }
    return copy


def _make_scratch_private(loop: Operation) -> None:
    """Each workgroup runs the whole function, so it has its own copy of what is allocated outside this loop."""
    inside, start = list(loop.walk())[1:], Block()
    owners = dict.fromkeys(value.owner for op in inside for value in op.operands)
    copies: dict[Value, Value] = {}
    for op in owners:
        if op and op.name in ("memref.alloca", "memref.alloc") and op not in inside:
            start.operations.append(op.clone(copies))
            emit(start, "memref.copy", [op.results[0], copies[op.results[0]]])
    for op in inside:
        op.operands = [copies.get(value, value) for value in op.operands]
    loop.body.operations[:0] = start.operations


def _bound(op: Operation, arguments: Mapping[tuple[str, int], Value], written: set[int]) -> list[Operation]:
    """What stands in the place of an operation."""
    if is_copy_to_itself(op):
        return []
    if op.name == "scf.forall":
        return in_order(op)
    if op.name != SUBSPAN:
        return [] if op.name in (CONSTANT, WORKGROUP_ID, WORKGROUP_COUNT, HINT) else with_long_rows(op)
    block, binding, (offset, sizes) = Block(), op.get("binding"), op.segments(2)
    op.operands = [arguments[SUBSPAN, binding], *(offset or [constant(block, 0)]), *sizes]
    op.old_name, op.name, op.attributes = op.spelled, VIEW, {} if binding in written else {"read_only": Unit()}
    return [*block.operations, op]
