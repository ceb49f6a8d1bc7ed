"""Works out a dispatch's sizes, offsets and counts ahead of a run, from the operations that they depend on."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from tosaref.plugin import (
    INDEX,
    Attribute,
    Block,
    Evaluate,
    FunctionType,
    Number,
    Operation,
    Type,
    UnsupportedError,
    Value,
)


def emit(block: Block, name: str, operands: Iterable[Value] = (), *types: Type, **attributes: Attribute) -> Operation:
    block.operations.append(Operation.build(name, operands, types, attributes))
    return block.operations[-1]


def constant(block: Block, number: int, type_: Type = INDEX) -> Value:
    return emit(block, "arith.constant", (), type_, value=Number(number, type_)).results[0]


def function_of(name: str, block: Block, results: Sequence[Value]) -> Operation:
    emit(block, "func.return", results)
    type_ = FunctionType(tuple(value.type for value in block.arguments), tuple(value.type for value in results))
    return Operation.build("func.func", attributes={"sym_name": name, "function_type": type_}, regions=[[block]])


def module_of(*members: Operation) -> Operation:
    return Operation.build("builtin.module", regions=[[Block([], list(members))]])


def named(top: Operation, *names: str) -> list[Operation]:
    return [op for op in top.walk() if op.name in names]


def backward(values: Iterable[Value], known: Container[Value] = ()) -> list[Operation]:
    """The operations that these values are computed by, each after those that it uses."""
    found: dict[Operation, None] = {}
    seen: set[Operation] = set()

    def visit(value: Value) -> None:
        if (op := value.owner) and value not in known and op not in seen:
            seen.add(op)
            for operand in op.operands:
                visit(operand)
            found[op] = None

    for value in values:
        visit(value)
    return list(found)


def evaluated(values: Sequence[Value], known: Mapping[Value, int], evaluate: Evaluate) -> list[int]:
    if not values:
        return []
    block = Block()
    mapping: dict[Any, Any] = {value: constant(block, number, value.type) for value, number in known.items()}
    operations = backward(values, known)
    block.operations += [op.clone(mapping) for op in operations]
    if any(value not in mapping for value in (*values, *(value for op in operations for value in op.operands))):
        raise UnsupportedError("a size, offset or count of this dispatch depends on more than its constants")
    return list(map(int, evaluate(module_of(function_of("main", block, [mapping[value] for value in values])))))
