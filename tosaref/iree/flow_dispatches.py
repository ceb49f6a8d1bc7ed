"""The dispatches of the flow dialect: as regions, as isolated bodies, and as calls into executables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from math import prod
from typing import Any

from tosaref.iree import DIALECT
from tosaref.iree.dispatch_tensors import DispatchTensorType
from tosaref.iree.shapes import dynamic_count, expect_shape, expect_sizes, read_sized, sized
from tosaref.iree.ties import UNTIED, read_signature
from tosaref.plugin import (
    CONTROLS,
    TERMINATOR,
    Attributes,
    IllegalError,
    Kernel,
    Machine,
    MemRef,
    Operation,
    Parser,
    Region,
    Symbol,
    Syntax,
    TensorType,
    Type,
    UnpredictableError,
    UnsupportedError,
    Upgrade,
    Value,
    as_results,
    element_of,
    expect,
    expect_counts,
    expect_region,
    rearranged,
    set_segments,
    shape_of,
    shapes_agree,
)

_RETURN = "flow.return"
DIALECT.terminator(_RETURN, syntax=TERMINATOR)


def read_count(p: Parser, keyword: str) -> Region:
    """The optional region that works out the count of workgroups from the workload."""
    if not p.accept(keyword):
        return []
    arguments = p.listed(p.typed_argument)
    p.result_types()
    return p.isolated_region(arguments)


def _read_workload(p: Parser) -> list[Value]:
    return p.listed(p.operand, "[]") if p.peek("[") else []


def _read_region(p: Parser, op: Operation) -> Sequence[Type]:
    workload = _read_workload(p)
    results = p.listed(lambda: read_sized(p, op)) if p.accept("->") else []
    set_segments(op, [size for _, sizes in results for size in sizes], workload)
    p.keyword_attribute_dict(op.attributes)
    op.regions = [p.region([], _RETURN), read_count(p, "count")]
    return [type_ for type_, _ in results]


def _verify_region(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 2)
    types = [result.type for result in op.results]
    expect_sizes(op.segments(2)[0], *types)
    if len(op.regions[0]) > 1:
        raise UnsupportedError("tosaref has no dispatch regions of several blocks")
    expect_region(op.regions[0], (), _RETURN, types, "the body")


def _sizes_of_each(values: Sequence[Value], sizes: Sequence[Any]) -> list[list[Any]]:
    rest = iter(sizes)
    return [list(islice(rest, dynamic_count(value.type))) for value in values]


@DIALECT.operation("flow.dispatch.region", effect=CONTROLS, syntax=Syntax(_read_region), verify=_verify_region)
def _region(op: Operation, machine: Machine) -> Kernel:
    body = machine.region(op.regions[0])

    def run(*operands: Any) -> Any:
        results = body()
        for value, result, sizes in zip(results, op.results, _sizes_of_each(op.results, operands)):
            expect_shape(value, result.type, sizes, machine)
        return results

    return as_results(op, run)


class Dispatch(Attributes):
    tied_operands: tuple[int, ...] = ()


class Call(Dispatch):
    callee: Symbol
    entry_points: tuple[Symbol, ...]


def _read_operands(p: Parser, op: Operation) -> Sequence[Type]:
    workload, arguments = _read_workload(p), p.listed(p.operand)
    p.attribute_dict(op.attributes)
    argument_sizes, types, result_sizes = read_signature(p, op, arguments)
    set_segments(op, workload, arguments, argument_sizes, result_sizes)
    return types


def _read_workgroups(p: Parser, op: Operation) -> Sequence[Type]:
    types = _read_operands(p, op)
    p.keyword_attribute_dict(op.attributes)
    p.expect("=")
    op.regions = [p.isolated_region(p.listed(p.typed_argument)), read_count(p, "count")]
    return types


def _read_dispatch(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["entry_points"] = tuple(p.listed(p.attribute, "{}") if p.peek("{") else [p.attribute()])
    return _read_operands(p, op)


def _ties(op: Operation) -> Sequence[int]:
    return Dispatch.of(op).tied_operands or [UNTIED] * len(op.results)


def _expect_bindings(op: Operation, parameters: Sequence[Value]) -> None:
    """A body takes each argument, and then each result that is tied to none."""
    _, arguments, argument_sizes, result_sizes = op.segments(4)
    expect_sizes(argument_sizes, *(value.type for value in arguments))
    expect_sizes(result_sizes, *(value.type for value in op.results))
    ties = _ties(op)
    expect(len(ties) == len(op.results) and all(UNTIED <= n < len(arguments) for n in ties), "its ties do not fit")
    bound = [*arguments, *(result for result, tie in zip(op.results, ties) if tie == UNTIED)]
    expect(len(bound) == len(parameters), f"binds {len(bound)} values, but its body takes {len(parameters)}")
    for value, parameter in zip(bound, parameters):
        given, taken = value.type, parameter.type
        alike = element_of(given) == element_of(taken) and shapes_agree(shape_of(given), shape_of(taken))
        if not alike or isinstance(given, TensorType) != isinstance(taken, DispatchTensorType):
            raise UnsupportedError(f"tosaref cannot bind {given} as {taken}")
    for result, tie in zip(op.results, ties):
        source = result if tie == UNTIED else arguments[tie]
        if not isinstance(source.type, TensorType) or element_of(source.type) != element_of(result.type):
            raise UnsupportedError(f"tosaref cannot read the result {result.type} from {source.type}")


def _launch(op: Operation, machine: Machine, body: Callable[[Sequence[Any]], object]) -> Kernel:
    """The body runs once: it cannot ask which workgroup it is, since tosaref lacks those operations of flow."""
    workload, arguments, argument_sizes, _ = op.segments(4)
    ties, first, last = _ties(op), len(workload), len(workload) + len(arguments)
    empties = [machine.borrow(op, "tensor.empty", (), result.type) for result in op.results]

    def run(*operands: Any) -> Any:
        bindings, results = [], []
        for value, argument, sizes in zip(operands[first:last], arguments, _sizes_of_each(arguments, operands[last:])):
            expect_shape(value, argument.type, sizes, machine)
            bindings.append(MemRef.holding(value) if isinstance(argument.type, TensorType) else value)
        result_sizes = _sizes_of_each(op.results, operands[last + len(argument_sizes) :])
        for result, tie, empty, sizes in zip(op.results, ties, empties, result_sizes):
            if tie == UNTIED:
                bindings.append(MemRef.holding(empty(*sizes)))
            results.append((bindings[tie], sized(result.type, sizes, machine)))
        body(bindings)
        return [_contents(buffer, shape) for buffer, shape in results]

    return as_results(op, run)


def _contents(buffer: MemRef, shape: tuple[int, ...]) -> Any:
    if prod(shape) != prod(buffer.shape):
        raise UnpredictableError(f"a result of shape {list(shape)} is tied to an operand of {list(buffer.shape)}")
    return rearranged(lambda array: array.reshape(shape), buffer.read())


def _verify_workgroups(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 2)
    _expect_bindings(op, op.body.arguments)


@DIALECT.operation(
    "flow.dispatch.workgroups",
    effect=CONTROLS,
    attributes=Dispatch,
    syntax=Syntax(_read_workgroups),
    verify=_verify_workgroups,
)
def _workgroups(op: Operation, machine: Machine) -> Kernel:
    body = machine.region(op.regions[0])
    return _launch(op, machine, lambda bindings: body(*bindings))


def _name_callee(op: Operation, release: int) -> None:
    """A module is searched for the symbols that stand alone."""
    if isinstance(points := op.attributes.get("entry_points"), tuple) and points:
        op.attributes["callee"] = points[0]


def _verify_dispatch(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    call = Call.of(op)
    callee = machine.symbols.get(call.callee.name)
    if callee is None and any(name.startswith(f"{call.callee.name.partition('::')[0]}::") for name in machine.symbols):
        raise IllegalError(f"its executable does not export @{call.callee.name}")
    if callee is None or len(call.entry_points) > 1 or callee.regions in ([], [[]]):
        raise UnsupportedError(f"@{call.callee.name} is not the one body of a flow.executable in this module")
    _expect_bindings(op, callee.body.arguments)


@DIALECT.operation(
    "flow.dispatch",
    effect=CONTROLS,
    attributes=Call,
    syntax=Syntax(_read_dispatch),
    history=[Upgrade(_name_callee)],
    verify=_verify_dispatch,
)
def _dispatch(op: Operation, machine: Machine) -> Kernel:
    callee = machine.symbols[Call.of(op).callee.name]
    return _launch(op, machine, lambda bindings: machine.call(callee, bindings))
