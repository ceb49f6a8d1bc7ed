"""Mutations of what flows where: operands, the order of statements, and further uses."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from tosaref.generate.mutants.numbers import element_near, is_small
from tosaref.generate.mutants.specimen import Specimen
from tosaref.ir import (
    I1,
    Dense,
    DenseArray,
    MemRefType,
    Number,
    Operation,
    ShapedType,
    ShapeType,
    Type,
    Value,
    VectorType,
    dtype_of,
    has_values,
)

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_MASK_SEGMENT = 3
"""Of a vector transfer's four groups of operands."""


def swapped_operands(specimen: Specimen) -> str:
    pairs = ((op, pair) for op in specimen.free for pair in combinations(enumerate(op.operands), 2))
    op, m, n = specimen.pick((op, m, n) for op, ((m, a), (n, b)) in pairs if a is not b and a.type == b.type)
    op.operands[m], op.operands[n] = op.operands[n], op.operands[m]
    return f"operands {m} and {n} of {op.name} swapped"


def other_operand(specimen: Specimen) -> str:
    statement = specimen.pick(each for each in specimen.statements if each.op.operands)
    op = statement.op
    position, old = specimen.pick(enumerate(op.operands))
    op.operands[position] = specimen.other((value for value in statement.visible if value.type == old.type), old)
    return f"operand {position} of {op.name}"


def constant_operand(specimen: Specimen) -> str:
    uses = ((op, n, value.type) for op in specimen.free for n, value in enumerate(op.operands))
    inside = set(specimen.function.walk())
    op, position, type_ = specimen.pick(use for use in uses if use[0] in inside and _can_be_constant(use[2]))
    number = element_near(specimen.choices, specimen.choices.integer(0, 1), type_)
    with np.errstate(all="ignore"):
        splat = Dense.of(np.array(number).astype(dtype_of(type_)), type_)
    value = splat if isinstance(type_, ShapedType) else Number(number, type_)
    constant = Operation.build("arith.constant", [], [type_], {"value": value})
    constant.has_properties = True
    specimen.function.body.operations.insert(0, constant)
    op.operands[position] = constant.results[0]
    return f"operand {position} of {op.name} to a constant"


def _can_be_constant(type_: Type) -> bool:
    return is_small(type_) and not isinstance(type_, MemRefType | ShapeType)


def _argument(specimen: Specimen, type_: Type) -> Value:
    specimen.function.body.arguments.append(argument := Value(type_))
    specimen.sign()
    return argument


def unknown_constant(specimen: Specimen) -> str:
    uses = ((op, n, value) for op in specimen.function.walk() for n, value in enumerate(op.operands))
    leaves = (use for use in uses if use[2].owner and not use[2].owner.operands and not use[2].owner.regions)
    op, position, old = specimen.pick(use for use in leaves if _can_be_constant(use[2].type))
    op.operands[position] = _argument(specimen, old.type)
    return f"operand {position} of {op.name} to an argument"


def buffers_as_arguments(specimen: Specimen) -> str:
    """In a function that has no other way to show what it does."""
    body = specimen.function.body
    is_mute = (
        not any(isinstance(value.type, MemRefType) for value in body.arguments) and not body.operations[-1].operands
    )
    made = [op for op in body.operations if op.name in _ALLOCATIONS and not op.operands and is_mute]
    specimen.pick(made)
    buffers = [op.results[0] for op in made]
    freed = [op for op in body.operations if op.name == "memref.dealloc" and op.operands[0] in buffers]
    body.operations = [op for op in body.operations if op not in made + freed]
    for buffer in buffers:
        buffer.owner = None
    body.arguments += buffers
    specimen.sign()
    return "buffers to arguments"


def _touches_memory(op: Operation) -> bool:
    return any(isinstance(value.type, MemRefType) for inner in op.walk() for value in inner.operands)


def swapped_statements(specimen: Specimen) -> str:
    """Two that touch memory, with whatever stands between them."""
    blocks = {statement.block: None for statement in specimen.statements}
    places = {block: [n for n, op in enumerate(block.operations[:-1]) if _touches_memory(op)] for block in blocks}
    block, (m, n) = specimen.pick((block, pair) for block in blocks for pair in pairwise(places[block]))
    block.operations.insert(n, moved := block.operations.pop(m))
    return f"{moved.name} moved down"


def repeated_statement(specimen: Specimen) -> str:
    """A write happens once more, further down."""
    writes = (each for each in specimen.statements if not each.op.results and _touches_memory(each.op))
    statement = specimen.pick(each for each in writes if each.op is not each.block.operations[-1])
    operations = statement.block.operations
    operations.insert(specimen.pick(range(operations.index(statement.op) + 1, len(operations))), statement.op.clone())
    return f"{statement.op.name} repeated"


def further_result(specimen: Specimen) -> str:
    """A value that a pattern may take to have one use gets another."""
    function = specimen.function
    *operations, last = function.body.operations
    values = (*function.body.arguments, *(value for op in operations if op.operands for value in op.results))
    data = (v for v in values if has_values(v.type) and not isinstance(v.type, MemRefType | ShapeType))
    last.operands.append(specimen.pick(v for v in data if v not in last.operands and len(function.regions[0]) == 1))
    specimen.sign()
    return "one more result"


def masked_transfer(specimen: Specimen) -> str:
    transfers = (op for op in specimen.function.walk() if "permutation_map" in op.attributes)
    op = specimen.pick(op for op in transfers if op.get("operandSegmentSizes", ())[_MASK_SEGMENT:] == (0,))
    vector = specimen.pick(value.type for value in (*op.results, *op.operands) if isinstance(value.type, VectorType))
    op.operands.append(_argument(specimen, replace(vector, element=I1)))
    sizes = op.attributes["operandSegmentSizes"]
    op.attributes["operandSegmentSizes"] = DenseArray((*sizes.values[:_MASK_SEGMENT], 1), sizes.element)
    return f"a mask on {op.name}"
