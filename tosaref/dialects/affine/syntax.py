"""Custom syntax of the affine dialect."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from tosaref.dialects.memref.syntax import read_hints, read_transfer
from tosaref.dialects.scf.syntax import carried_values, read_arms
from tosaref.ir import (
    I32,
    INDEX,
    AffineExpr,
    AffineMap,
    AffineSet,
    Dense,
    Number,
    Operation,
    Sym,
    Syntax,
    TensorType,
    Type,
    Unit,
    Value,
    element_of,
)
from tosaref.text.operands import mixed_entries, segment_sizes
from tosaref.text.parser import Parser
from tosaref.text.printer import Printer


def _applied(p: Parser, op: Operation, name: str) -> list[Value]:
    """`#map(%dimensions)[%symbols]`, or the same with a set. Adds the attribute and the operands, and gives those."""
    start, applied = p.pos, p.attribute()
    if not isinstance(applied, AffineMap | AffineSet):
        p.fail("expected an affine map or set", start)
    dims, symbols = p.listed(p.operand), p.listed(p.operand, "[]") if p.peek("[") else []
    if (len(dims), len(symbols)) != (applied.dims, applied.symbols):
        op.fault = op.fault or f"gives {len(dims)} dimensions and {len(symbols)} symbols to {applied}"
    op.attributes[name] = applied
    op.operands += dims + symbols
    return dims + symbols


def _apply(p: Parser, op: Operation) -> Sequence[Type]:
    _applied(p, op, "map")
    p.attribute_dict(op.attributes)
    return [INDEX]


def _place(p: Parser, op: Operation) -> Value:
    memref = p.operand()
    op.attributes["map"], operands = p.affine_map_of_values()
    op.operands += [memref, *operands]
    return memref


def _access(p: Parser, op: Operation) -> Type:
    """`%memref[indices] : type`. Gives the type of an element."""
    memref = _place(p, op)
    p.attribute_dict(op.attributes)
    p.expect(":")
    type_ = p.type()
    p.declare(op, [memref], [type_])
    return element_of(type_)


def _load(p: Parser, op: Operation) -> Sequence[Type]:
    return [_access(p, op)]


def _store(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    p.expect(",")
    _access(p, op)
    return ()


def _vector_load(p: Parser, op: Operation) -> Sequence[Type]:
    _access(p, op)
    p.expect(",")
    return [p.type()]


def _vector_store(p: Parser, op: Operation) -> Sequence[Type]:
    _store(p, op)
    p.expect(",")
    p.declare(op, op.operands[:1], [p.type()])
    return ()


def _prefetch(p: Parser, op: Operation) -> Sequence[Type]:
    _place(p, op)
    return read_hints(p, op)


def _transfer(*names: str) -> Syntax:
    def read(p: Parser, op: Operation) -> Sequence[Type]:
        unread = list(names)

        def indices() -> list[Value]:
            if not unread:
                p.fail("expected no more memrefs")
            op.attributes[unread.pop(0)], operands = p.affine_map_of_values()
            return operands

        return read_transfer(p, op, indices)

    return Syntax(read)


def _bound(p: Parser, op: Operation, name: str, keyword: str) -> list[Value]:
    extreme = p.accept(keyword)
    if p.peek("#") or p.peek("affine_map"):
        given, map_ = _applied(p, op, name), op.attributes[name]
        if isinstance(map_, AffineMap) and len(map_.results) > 1 and not extreme:
            op.fault = op.fault or f"a bound with several results needs '{keyword}'"
        return given
    operands = [p.operand()] if p.peek("%") else []
    op.attributes[name] = AffineMap(0, len(operands), (Sym(0) if operands else p.integer(),))
    op.operands += operands
    return operands


def _for(p: Parser, op: Operation) -> Sequence[Type]:
    induction = p.argument(INDEX)
    p.expect("=")
    lower = _bound(p, op, "lowerBoundMap", "max")
    p.expect("to")
    upper = _bound(p, op, "upperBoundMap", "min")
    op.attributes["step"] = Number(p.integer() if p.accept("step") else 1, INDEX)
    carried = carried_values(p, op, "iter_args")
    op.attributes["operandSegmentSizes"] = segment_sizes(lower, upper, carried)
    op.regions = [p.region([induction, *carried], "affine.yield")]
    p.attribute_dict(op.attributes)
    return [value.type for value in carried]


def _if(p: Parser, op: Operation) -> Sequence[Type]:
    _applied(p, op, "condition")
    return read_arms(p, op, "affine.yield")


def _parallel_bounds(p: Parser, op: Operation, side: str, keyword: str) -> None:
    """`(0, max(%a, 1))`: for each dimension, one expression or the extreme of several."""
    sizes = []

    def group(expression: Callable[[], AffineExpr]) -> list[AffineExpr]:
        results = p.listed(expression) if p.accept(keyword) else [expression()]
        sizes.append(len(results))
        return results

    op.attributes[f"{side}BoundsMap"], operands = p.affine_map_of_values("()", group)
    op.attributes[f"{side}BoundsGroups"] = Dense.of(np.array(sizes, np.int32), TensorType((len(sizes),), I32))
    op.operands += operands


def _parallel(p: Parser, op: Operation) -> Sequence[Type]:
    inductions = p.listed(lambda: p.argument(INDEX))
    p.expect("=")
    _parallel_bounds(p, op, "lower", "max")
    p.expect("to")
    _parallel_bounds(p, op, "upper", "min")
    op.attributes["steps"] = tuple(map(Number, p.listed(p.integer) if p.accept("step") else [1] * len(inductions)))
    # The number of each kind depends on the release, so its history puts it in place of the name.
    op.attributes["reductions"] = tuple(p.listed(p.string) if p.accept("reduce") else ())
    types = p.result_types()
    op.regions = [p.region(inductions, "affine.yield")]
    p.attribute_dict(op.attributes)
    return types


def _bounds_text(out: Printer, op: Operation, side: str, keyword: str, operands: Iterator[Value]) -> str | None:
    layout, groups = op.attributes.get(f"{side}BoundsMap"), op.attributes.get(f"{side}BoundsGroups")
    if not isinstance(layout, AffineMap) or not isinstance(groups, Dense):
        return None
    names = {f"d{n}": out.value(value) for n, value in zip(range(layout.dims), operands)}
    names |= {f"s{n}": f"symbol({out.value(value)})" for n, value in zip(range(layout.symbols), operands)}
    results = (re.sub(r"\b[ds]\d+\b", lambda name: names.get(name[0], name[0]), str(each)) for each in layout.results)
    texts = [(size, ", ".join(islice(results, size))) for size in groups.array.tolist()]
    return ", ".join(text if size == 1 else f"{keyword}({text})" for size, text in texts)


def _write_parallel(out: Printer, op: Operation) -> str | None:
    """Kinds that are still names have no generic form, since their numbers depend on the release."""
    kinds, steps, operands = op.attributes.get("reductions"), op.get("steps", None), iter(op.operands)
    if not isinstance(kinds, tuple) or not kinds or not all(type(kind) is str for kind in kinds):
        return None
    lower, upper = _bounds_text(out, op, "lower", "max", operands), _bounds_text(out, op, "upper", "min", operands)
    if lower is None or upper is None or not isinstance(steps, tuple) or list(map(len, op.regions)) != [1]:
        return None
    bounds = [f"{side}Bounds{part}" for side in ("lower", "upper") for part in ("Map", "Groups")]
    return (
        f"{op.name} ({out.values(op.body.arguments)}) = ({lower}) to ({upper}) step ({', '.join(map(str, steps))}) "
        f"reduce ({', '.join(map(out.attribute, kinds))}) -> ({', '.join(str(each.type) for each in op.results)}) "
        f"{out.region(op.regions[0], False)}{out.attribute_dict(op.attributes, [*bounds, 'steps', 'reductions'])}"
    )


def _basis(p: Parser, op: Operation) -> list[Value]:
    """`(4, %n) {attributes} :`. Gives the dynamic sizes."""
    op.attributes["static_basis"], dynamic = mixed_entries(p, "()")
    op.operands += dynamic
    p.attribute_dict(op.attributes)
    p.expect(":")
    return dynamic


def _delinearize(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    p.expect("into")
    _basis(p, op)
    return p.types()


def _linearize(p: Parser, op: Operation) -> Sequence[Type]:
    if p.accept("disjoint"):
        op.attributes["disjoint"] = Unit()
    parts = p.listed(p.operand, "[]")
    op.operands = list(parts)
    p.expect("by")
    op.attributes["operandSegmentSizes"] = segment_sizes(parts, _basis(p, op))
    return [p.type()]


APPLY = Syntax(_apply)
LOAD = Syntax(_load)
STORE = Syntax(_store)
VECTOR_LOAD = Syntax(_vector_load)
VECTOR_STORE = Syntax(_vector_store)
PREFETCH = Syntax(_prefetch)
DMA_START = _transfer("src_map", "dst_map", "tag_map")
DMA_WAIT = _transfer("tag_map")
FOR = Syntax(_for)
IF = Syntax(_if)
PARALLEL = Syntax(_parallel, _write_parallel)
DELINEARIZE = Syntax(_delinearize)
LINEARIZE = Syntax(_linearize)
