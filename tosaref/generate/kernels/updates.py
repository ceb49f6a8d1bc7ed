"""Tensors of one type that are updated, sliced and read again, also in loops and branches.

Bufferization must decide for each update whether it may happen in place, and these programs make that hard.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tosaref.generate.kernels.builder import Builder, Family, since
from tosaref.generate.kernels.layout import place
from tosaref.generate.kernels.scalars import NUMBERS, Block
from tosaref.generate.kernels.text import Value, declared, indented, listed, typed

Pool = Sequence[Value]
"""The tensors in scope, the latest last."""
Update = Callable[[Builder, Pool], list[Value]]

_MOST_VALUES = 8
"""A larger pool gets no more regions."""


def _one(b: Builder, pool: Pool) -> Value:
    return b.choices.pick(pool[-3:] if b.choices.boolean() else pool)


def _like(b: Builder, text: str, x: Value) -> list[Value]:
    return [b.emit(text, x.element, x.kind, x.shape)]


def _indices(b: Builder, x: Value) -> str:
    return listed([b.at_run_time(b.choices.integer(0, size - 1)) for size in x.shape])


def _element(b: Builder, pool: Pool) -> Value:
    x = _one(b, pool)
    return b.emit(f"tensor.extract {x}[{_indices(b, x)}] : {x.type}", x.element)


def _target(b: Builder, pool: Pool) -> Value:
    """For an operation that overwrites all of it."""
    return b.empty(pool[0].element, pool[0].shape) if b.rarely() else _one(b, pool)


def _insert(b: Builder, pool: Pool) -> list[Value]:
    x = _one(b, pool)
    scalar = b.constant(x.element) if b.rarely() else _element(b, pool)
    return _like(b, f"tensor.insert {scalar} into {x}[{_indices(b, x)}] : $", x)


def _fill(b: Builder, pool: Pool) -> list[Value]:
    return [b.filled(pool[0].element, pool[0].shape, _target(b, pool))]


def _copy(b: Builder, pool: Pool) -> list[Value]:
    return _like(b, f"bufferization.alloc_tensor() copy({_one(b, pool)}) : $", pool[0])


def _materialize(b: Builder, pool: Pool) -> list[Value]:
    """The destination is new, since it is an error if this one cannot be written in place."""
    x, target = _one(b, pool), b.empty(pool[0].element, pool[0].shape)
    return _like(b, f"bufferization.materialize_in_destination {x} in {target} : ($, $) -> $", x)


def _combine(b: Builder, pool: Pool) -> list[Value]:
    """An elementwise operation, whose output may be one of its inputs, read in another order."""
    shape, reads_output = pool[0].shape, b.rarely()
    ins = [_one(b, pool) for _ in range(b.choices.integer(1, 2))]
    outs = [(_one if reads_output else _target)(b, pool) for _ in range(b.choices.pick((1, 1, 1, 2)))]
    loops = range(len(shape))
    is_square = len({(size, type(size)) for size in shape}) == 1
    maps = [b.shuffled(loops) if is_square and b.rarely() else loops for _ in (*ins, *outs)]

    def body(block: Block, arguments: list[Value]) -> list[Value]:
        values = arguments if reads_output else arguments[: len(ins)]
        return [block.step(values[0], b.choices.pick([*values, block.constant(x.element)])) for x in outs]

    b.generic(maps, [True] * len(shape), ins, outs, body)
    del b.made[-len(outs) :]
    return [b.results.pop() for _ in outs]


def _through_slices(b: Builder, pool: Pool) -> list[Value]:
    """Slices are updated and put back, mostly where they came from."""
    whole = _one(b, pool)
    sizes = tuple(b.maybe_dynamic(b.choices.integer(1, size)) for size in whole.shape)

    def anywhere() -> str:
        offsets = [b.choices.integer(0, room - size) for room, size in zip(whole.shape, sizes)]
        return place(b, offsets, sizes, [1] * whole.rank)

    def part(x: Value, where: str) -> Value:
        return b.emit(f"tensor.extract_slice {x}{where} : {x.type} to $", x.element, "tensor", sizes)

    home = anywhere()
    parts = [part(_one(b, pool), anywhere())] if b.choices.boolean() else []
    parts.append(part(whole, home))
    for _ in range(b.choices.integer(0, 2)):
        parts += b.choices.pick((_combine, _insert, _fill))(b, parts)
    into, where = _one(b, pool) if b.rarely() else whole, anywhere() if b.rarely() else home
    return _like(b, f"tensor.insert_slice {parts[-1]} into {into}{where} : {parts[-1].type} into $", whole)


def _through_vector(b: Builder, pool: Pool) -> list[Value]:
    x, target = _one(b, pool), _one(b, pool)
    lanes, padding = (b.choices.integer(1, x.shape[-1]),), b.constant(x.element)
    read = b.emit(f"vector.transfer_read {x}[{_indices(b, x)}], {padding} : {x.type}, $", x.element, "vector", lanes)
    return _like(b, f"vector.transfer_write {read}, {target}[{_indices(b, x)}] : {read.type}, $", x)


def _select(b: Builder, pool: Pool) -> list[Value]:
    return _like(b, f"arith.select {b.operand('i1')}, {_one(b, pool)}, {_one(b, pool)} : $", pool[0])


def _region(b: Builder, pool: Pool, count: int) -> str:
    """Nothing in it goes into the builder's `made`, so no later operation takes a value that is out of scope."""
    with b.inside() as lines:
        inner = _grown(b, pool, b.choices.integer(0, 2))
    yielded = [*(_one(b, inner) for _ in range(count - 1)), _one(b, inner) if b.rarely() else inner[-1]]
    return f"{{\n{indented([*lines, f'scf.yield {typed(*yielded)}'])}\n}}"


def _several(b: Builder, x: Value, count: int) -> list[Value]:
    return [b.fresh(x.element, x.kind, x.shape) for _ in range(count)]


def _branch(b: Builder, pool: Pool) -> list[Value]:
    results = _several(b, pool[0], b.choices.integer(1, 2))
    head = f"{listed(results)} = scf.if {b.operand('i1')} -> ({listed(x.type for x in results)})"
    arms = [_region(b, pool, len(results)) for _ in range(2)]
    b.lines.append(f"{head} {' else '.join(arms)}")
    return results


def _loop(b: Builder, pool: Pool) -> list[Value]:
    count = b.choices.pick((1, 1, 2))
    results, carried = _several(b, pool[0], count), _several(b, pool[0], count)
    bounds = f"{b.index(0)} to {b.at_run_time(b.choices.pick((2, 3, 2, 1, 0)))} step {b.index(1)}"
    starts = listed(f"{x} = {_one(b, pool)}" for x in carried)
    head = f"scf.for {b.fresh('index')} = {bounds} iter_args({starts}) -> ({listed(x.type for x in results)})"
    body = _region(b, [*pool, *carried], count)
    b.lines.append(f"{listed(results)} = {head} {body}")
    return results


def _generate(b: Builder, pool: Pool) -> list[Value]:
    """Reads a tensor backwards, from inside a region."""
    x, block = _one(b, pool), b.nested()
    indices = [b.fresh("index") for _ in x.shape]
    mirrored = listed([block.binary("subi", block.index(size - 1), index) for size, index in zip(x.shape, indices)])
    value = block.emit(f"tensor.extract {x}[{mirrored}] : {x.type}", x.element)
    body = indented([*block.lines, f"tensor.yield {typed(value)}"])
    return _like(b, f"tensor.generate {b.dynamic_sizes(x.shape)} {{\n^bb0({declared(indices)}):\n{body}\n}} : $", x)


_NAMED: dict[str, Update] = {
    "tensor.insert": _insert,
    "tensor.generate": _generate,
    "bufferization.alloc_tensor": _copy,
    "bufferization.materialize_in_destination": _materialize,
}
_PLAIN: list[Update] = [*_NAMED.values(), _insert, _fill, _select, _through_vector, *[_combine, _through_slices] * 3]
_WITH_REGIONS: list[Update] = [*_PLAIN, _branch, _branch, _loop, _loop, _loop]


def _grown(b: Builder, pool: Pool, steps: int) -> Pool:
    for _ in range(steps):
        pool = [*pool, *b.choices.pick(_WITH_REGIONS if len(pool) < _MOST_VALUES else _PLAIN)(b, pool)]
    return pool


def _updates(b: Builder, name: str, elements: Sequence[str]) -> None:
    first = b.earlier(lambda x: x.kind == "tensor" and x.element in elements and 0 < x.rank < 3)
    first = first or b.source(b.choices.pick(elements), "tensor", (b.size(),) * b.choices.integer(1, 2))
    pool = _grown(b, [first, *_NAMED[name](b, [first])], b.choices.integer(0, 4))
    for value in dict.fromkeys([*(_one(b, pool) for _ in range(b.choices.integer(0, 2))), pool[-1]]):
        b.keep(value)


FAMILIES = [Family(_updates, dict.fromkeys(_NAMED, since(19)), NUMBERS, weight=2)]
