"""Custom syntax of the scf dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import I1, INDEX, Block, DenseArray, Operation, Syntax, Type, Unit, Value
from tosaref.text.operands import mixed_entries, segment_sizes, set_segments
from tosaref.text.parser import Parser


def _assignments(p: Parser) -> list[tuple[Value, Value]]:
    """`(%argument = %initial, ...)`."""

    def assignment() -> tuple[Value, Value]:
        argument = p.argument()
        p.expect("=")
        return argument, p.operand()

    return p.listed(assignment)


def _bind(p: Parser, op: Operation, pairs: list[tuple[Value, Value]], types: Sequence[Type]) -> list[Value]:
    """Add the initial values to the operands. Gives the block arguments, which now have their types."""
    initial = [value for _, value in pairs]
    p.declare(op, initial, types)
    op.operands += initial
    return [Value(type_, argument.name) for (argument, _), type_ in zip(pairs, types)]


def carried_values(p: Parser, op: Operation, keyword: str) -> list[Value]:
    """An optional `keyword(%argument = %initial, ...) -> types`. Gives the block arguments, and adds the operands."""
    return _bind(p, op, _assignments(p), p.result_types()) if p.accept(keyword) else []


def read_arms(p: Parser, op: Operation, terminator: str) -> Sequence[Type]:
    """What follows the condition of an `if`."""
    types = p.result_types()
    op.regions = [p.region(terminator=terminator), p.region(terminator=terminator) if p.accept("else") else []]
    p.attribute_dict(op.attributes)
    return types


def _for(p: Parser, op: Operation) -> Sequence[Type]:
    if p.accept("unsigned"):
        op.attributes["unsignedCmp"] = Unit()
    induction = p.argument()
    for keyword in ("=", "to", "step"):
        p.expect(keyword)
        op.operands.append(p.operand())
    carried = carried_values(p, op, "iter_args")
    induction.type = p.type() if p.accept(":") else INDEX
    p.declare(op, op.operands[:3], [induction.type] * 3)
    op.regions = [p.region([induction, *carried], "scf.yield")]
    p.attribute_dict(op.attributes)
    return [value.type for value in carried]


def _if(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    p.declare(op, op.operands, [I1])
    return read_arms(p, op, "scf.yield")


def _while(p: Parser, op: Operation) -> Sequence[Type]:
    pairs = _assignments(p) if p.peek("(") else []
    p.expect(":")
    signature = p.function_type()
    before = p.region(_bind(p, op, pairs, signature.inputs))
    p.expect("do")
    op.regions = [before, p.region()]
    p.keyword_attribute_dict(op.attributes)
    return signature.results


def _condition(p: Parser, op: Operation) -> Sequence[Type]:
    p.expect("(")
    condition = p.operand()
    p.expect(")")
    p.attribute_dict(op.attributes)
    op.operands = [condition, *p.typed_operands(op)]
    return ()


def _execute_region(p: Parser, op: Operation) -> Sequence[Type]:
    types = p.result_types()
    if p.accept("no_inline"):
        op.attributes["no_inline"] = Unit()
    op.regions = [p.region()]
    p.attribute_dict(op.attributes)
    return types


def _index_switch(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    p.attribute_dict(op.attributes)
    types, cases = p.types() if p.accept("->") else [], []
    while p.accept("case"):
        cases.append(p.integer())
        op.regions.append(p.region(terminator="scf.yield"))
    p.expect("default")
    op.regions.insert(0, p.region(terminator="scf.yield"))
    op.attributes["cases"] = DenseArray(tuple(cases))
    return types


def _parallel(p: Parser, op: Operation) -> Sequence[Type]:
    if p.accept("unsigned"):
        op.attributes["unsignedCmp"] = Unit()
    inductions, groups = p.listed(lambda: p.argument(INDEX)), []
    for keyword in ("=", "to", "step"):
        p.expect(keyword)
        groups.append(p.listed(p.operand))
    groups.append(p.listed(p.operand) if p.accept("init") else [])
    set_segments(op, *groups)
    types = p.result_types()
    p.declare(op, groups[-1], types)
    op.regions = [p.region(inductions)]
    p.attribute_dict(op.attributes)

    # Up to release 17 the implicit terminator is scf.yield, which shows only when an scf.reduce is not the last.
    operations = op.regions[0][-1].operations
    names = [inner.name for inner in operations]
    if names[-1:] != ["scf.yield"] and "scf.reduce" in names[:-1]:
        operations.append(Operation("scf.yield", location=op.location))
    elif names[-1:] not in (["scf.yield"], ["scf.reduce"]):
        operations.append(Operation("scf.reduce", location=op.location))
    return types


def _reduce(p: Parser, op: Operation) -> Sequence[Type]:
    if p.accept("("):
        op.operands = p.operands()
        closed = p.accept(")")  # Up to release 17, the type stands after the bracket.
        p.expect(":")
        p.declare(op, op.operands, p.types())
        if not closed:
            p.expect(")")
        op.regions = p.separated(p.region)
    p.attribute_dict(op.attributes)
    return ()


def _reduce_return(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    p.attribute_dict(op.attributes)
    p.expect(":")
    p.declare(op, op.operands, [p.type()])
    return ()


def _threads(p: Parser, op: Operation, arguments: list[Value], terminator: str) -> None:
    op.regions = [p.region(arguments, terminator)]
    last = op.regions[0][-1].operations[-1]
    last.regions = last.regions or [[Block()]]
    p.attribute_dict(op.attributes)


def _forall(p: Parser, op: Operation) -> Sequence[Type]:
    inductions, bounds = p.listed(lambda: p.argument(INDEX)), []
    if p.accept("in"):
        bounds = [
            (DenseArray((0,) * len(inductions)), []),
            mixed_entries(p, "()"),
            (DenseArray((1,) * len(inductions)), []),
        ]
    else:
        for keyword in ("=", "to", "step"):
            p.expect(keyword)
            bounds.append(mixed_entries(p, "()"))
    for name, (static, dynamic) in zip(("staticLowerBound", "staticUpperBound", "staticStep"), bounds):
        op.attributes[name] = static
        op.operands += dynamic
    shared = carried_values(p, op, "shared_outs")
    op.attributes["operandSegmentSizes"] = segment_sizes(*(dynamic for _, dynamic in bounds), shared)
    _threads(p, op, [*inductions, *shared], "scf.forall.in_parallel")
    return [value.type for value in shared]


def _foreach_thread(p: Parser, op: Operation) -> Sequence[Type]:
    inductions = p.listed(lambda: p.argument(INDEX))
    p.expect("in")
    counts = p.listed(p.operand)
    op.operands = list(counts)
    shared = carried_values(p, op, "shared_outs")
    if shared:
        op.attributes["operand_segment_sizes"] = segment_sizes(counts, shared)
    types = [value.type for value in shared] or p.result_types()
    _threads(p, op, [*inductions, *shared], "scf.foreach_thread.perform_concurrently")
    return types


def _in_parallel(p: Parser, op: Operation) -> Sequence[Type]:
    op.regions = [p.region([])]
    p.attribute_dict(op.attributes)
    return ()


FOR = Syntax(_for)
IF = Syntax(_if)
WHILE = Syntax(_while)
CONDITION = Syntax(_condition)
EXECUTE_REGION = Syntax(_execute_region)
INDEX_SWITCH = Syntax(_index_switch)
PARALLEL = Syntax(_parallel)
REDUCE = Syntax(_reduce)
REDUCE_RETURN = Syntax(_reduce_return)
FORALL = Syntax(_forall)
FOREACH_THREAD = Syntax(_foreach_thread)
IN_PARALLEL = Syntax(_in_parallel)
