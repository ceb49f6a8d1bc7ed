"""Drafts with smaller tensors. Many are illegal, which costs no call of the compiler to find out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from tosaref.ir import (
    INDEX,
    Array,
    Dense,
    Error,
    Number,
    Operation,
    QuantizedType,
    ShapedType,
    ShapeType,
    TensorType,
    Value,
    shape_of,
    static_shape,
)
from tosaref.workflows.reduce import parameters
from tosaref.workflows.reduce.drafts import Draft, blocks_of, is_constant, is_leaf, value_key

_MOST_PAIRED = 6
_SIZE_LISTS = ("static_sizes", "static_output_shape", "new_shape", "out_shape", "output_size", "size")

Axis = tuple[int, int]
"""The position of a tensor among `_leaves`, and one of its axes."""


def smaller_shapes(draft: Draft) -> Iterator[Draft]:
    """Arguments and constants lose part of some axes, and the types of all else follow."""
    if not draft.is_straight:
        return
    shapes = [array.shape for array in draft.inputs]
    shapes += [shape_of(value.type) or () for value in _leaves(draft)[len(shapes) :]]
    sizes = {(n, axis): size for n, shape in enumerate(shapes) for axis, size in enumerate(shape) if size and size > 1}
    groups = list(_groups(sizes))
    spelled_out = any(op.dialect != "tosa" or op.regions for op in draft.steps)
    for rung in range(6):
        for group in groups:
            least = min(sizes[axis] for axis in group)
            for length in _lengths(least)[rung : rung + 1]:
                for from_end in (False, True):
                    with suppress(Error):
                        yield _cut(draft, {axis: sizes[axis] - least + length for axis in group}, from_end)
        for size in sorted(set(sizes.values()), reverse=True) if spelled_out else ():
            for length in _lengths(size)[rung : rung + 1]:
                yield from (_renumbered(draft, size, length, from_end) for from_end in (False, True))


def static_shapes(draft: Draft) -> Iterator[Draft]:
    """Every dynamic size becomes what it is in this run."""
    values = [*draft.body.arguments, *(value for op in draft.steps for value in op.results)]
    dynamic = [v for v in values if isinstance(v.type, TensorType) and static_shape(v.type) is None]
    if not dynamic or not draft.is_straight:
        return
    mapping: dict[object, Value] = {}
    other = replace(draft, module=draft.module.clone(mapping))
    with suppress(Error):
        for value, array in zip(dynamic, draft.computed(dynamic)):
            if array is not None and isinstance(value.type, TensorType):
                mapping[value].type = replace(value.type, shape=array.shape)
        yield other.tidied()


def simpler_parameters(draft: Draft) -> Iterator[Draft]:
    """Less padding, shorter strides, smaller windows and the like."""
    for index, op in enumerate(draft.body.operations if draft.is_straight else ()):
        for name, goal in parameters.SIMPLEST.items() if op.dialect == "tosa" else ():
            values = parameters.read(op, name)
            options = [[goal] * len(values)]
            options += [[*values[:n], *[goal] * 2, *values[n + 2 :]] for n in range(0, len(values) - 1, 2)]
            for n, value in enumerate(values):
                nearer = (goal, goal + int((value - goal) / 2), value - (value > goal) + (value < goal))
                options += [[*values[:n], other, *values[n + 1 :]] for other in nearer]
            for option in dict.fromkeys(tuple(option) for option in options if option != values):
                other = draft.copy()
                twin = other.body.operations[index]
                parameters.write(other.body, twin, name, option)
                with suppress(Error):
                    yield _retyped(other, {}, twin)


def _lengths(size: int) -> list[int]:
    half = (size + 1) // 2
    return [n for n in dict.fromkeys((1, half, half + 1, 2, size - 2, size - 1)) if 0 < n < size]


def _leaves(draft: Draft) -> list[Value]:
    made = (op.results[0] for op in draft.body.operations if is_leaf(op))
    return [*draft.body.arguments, *(value for value in made if isinstance(value.type, TensorType))]


def _groups(sizes: dict[Axis, int]) -> Iterator[Sequence[Axis]]:
    """Axes that may have to shrink together: those of one size, and those in one place, as around a window."""
    groups: list[tuple[Axis, ...]] = []
    for size in sorted(set(sizes.values()), reverse=True):
        alike = tuple(axis for axis in sizes if sizes[axis] == size)
        groups += [alike, *(tuple(other for other in alike if other[1] == axis[1]) for axis in alike)]
        if len(alike) <= _MOST_PAIRED:
            groups += [pair for pair in combinations(alike, 2) if pair[0][0] != pair[1][0]]
        groups += [(axis,) for axis in alike]
    groups += [tuple(other for other in sizes if other[1] == axis[1]) for axis in sizes]
    return iter(dict.fromkeys(groups))


def _part(array: Array, shape: Sequence[int | None], from_end: bool) -> Array:
    return array[(*(slice(-n, None) if from_end and n else slice(n) for n in shape), ...)]


def _resize(value: Value, shape: Sequence[int | None], from_end: bool = False) -> None:
    """Give a value these sizes where its own are static, and cut the constant that defines it to match."""
    type_, op = value.type, value.owner
    if not isinstance(type_, ShapedType) or type_.shape is None:
        return
    shape, element = tuple(old and new for old, new in zip(type_.shape, shape)), type_.element
    if isinstance(element, QuantizedType) and element.axis is not None and (count := shape[element.axis]):
        element = replace(element, scales=element.scales[:count], zero_points=element.zero_points[:count])
    value.type = replace(type_, shape=shape, element=element)
    if op and is_constant(op) and isinstance(dense := op.attributes.get(value_key(op)), Dense):
        own = replace(dense.type, shape=shape) if isinstance(dense.type, ShapedType) else dense.type
        op.attributes[value_key(op)] = Dense.of(_part(dense.array, shape, from_end), own)
    if op and op.name == "linalg.init_tensor":
        sizes = [-1 if size is None else size for size in shape]
        op.attributes["static_sizes"] = parameters.holding(op.attributes["static_sizes"], sizes)


def _cut(draft: Draft, lengths: dict[Axis, int], from_end: bool) -> Draft:
    other, changed = draft.copy(), dict[Value, object]()
    leaves = _leaves(other)
    for n in {n for n, _ in lengths}:
        given = n < len(other.inputs)
        old = other.inputs[n].shape if given else shape_of(leaves[n].type) or ()
        shape = [lengths.get((n, axis), size) for axis, size in enumerate(old)]
        changed[leaves[n]] = shape_of(leaves[n].type)
        _resize(leaves[n], shape, from_end)
        if given:
            other.inputs[n] = _part(other.inputs[n], shape, from_end)
    return _retyped(other, changed)


def _retyped(draft: Draft, changed: dict[Value, object], edited: Operation | None = None) -> Draft:
    """Infer the types downstream of an edit. `changed` has the former shapes of values."""
    for op in draft.steps:
        if op is not edited and changed.keys().isdisjoint(op.operands):
            continue
        former = {value: shape_of(value.type) for value in op.results}
        if op.dialect == "tosa" and not op.regions:
            _infer(draft, op)
        elif op.dialect == "linalg":
            for result, init in zip(reversed(op.results), reversed(op.operands)):
                result.type = init.type
        else:
            for result in op.results:
                if like := next((v for v in op.operands if v in changed and changed[v] == former[result]), None):
                    _resize(result, shape_of(like.type) or ())
        changed |= {value: shape for value, shape in former.items() if shape != shape_of(value.type)}
    return draft.tidied()


def _infer(draft: Draft, op: Operation) -> None:
    """Run the operator with results of unknown sizes, and take those that it gives."""
    parameters.fit(draft.body, op)
    declared = [value.type for value in op.results]
    for value in op.results:
        _resize(value, [None] * len(shape_of(value.type) or ()))
    arrays = draft.computed(op.results, draft.body.operations.index(op) + 1)
    for value, type_, array in zip(op.results, declared, arrays):
        value.type = type_
        if array is not None:
            _resize(value, array.shape)
            if parameters.read(op, "out_shape"):
                parameters.write(draft.body, op, "out_shape", array.shape)


def _renumbered(draft: Draft, size: int, length: int, from_end: bool) -> Draft:
    """One size becomes another wherever it stands, for operations whose types cannot be inferred."""

    def swapped(sizes: Sequence[int | None]) -> list[int | None]:
        return [length if n == size else n for n in sizes]

    other = draft.copy()
    other.inputs = [_part(array, swapped(array.shape), from_end) for array in other.inputs]
    for block in blocks_of(other.function):
        for value in (*block.arguments, *(value for op in block.operations for value in op.results)):
            _resize(value, swapped(shape_of(value.type) or ()), from_end)
        for op in block.operations:
            is_shape = is_constant(op) and isinstance(op.results[0].type, ShapeType)
            for name, attribute in op.attributes.items():
                if attribute == Number(size, INDEX):
                    op.attributes[name] = Number(length, INDEX)
                elif (is_shape or name in _SIZE_LISTS) and (values := parameters.integers(attribute)):
                    op.attributes[name] = parameters.holding(attribute, [length if n == size else n for n in values])
    return other.tidied()
