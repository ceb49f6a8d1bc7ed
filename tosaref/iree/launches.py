"""The ways in which to launch a dispatch, as its first dump implies: its constants, and where its tensors lie."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod

from tosaref.iree.dispatch_tensors import DispatchTensorType
from tosaref.iree.executables import CONSTANT, SUBSPAN
from tosaref.iree.slices import backward, evaluated, named
from tosaref.plugin import (
    Evaluate,
    MemRefType,
    Operation,
    Strided,
    Type,
    UnsupportedError,
    Value,
    bit_width,
    dtype_of,
    has_values,
)

_ASSUME, _WORKLOAD = "util.assume.int", "iree_tensor_ext.dispatch.workload.ordinal"
_SIZES = (9, 3)
"""For a size that is open: more than a vector with some left over, and less than one."""
_SPACING = 2**16
"""The bytes between offsets that are open."""
_MOST_CALLS = 4
_WORD = 32


@dataclass(frozen=True)
class Span:
    """A tensor in a binding. `start` counts bytes."""

    binding: int
    start: int
    shape: tuple[int, ...]
    element: Type

    @property
    def end(self) -> int:
        return self.start + prod(self.shape) * dtype_of(self.element).itemsize


@dataclass(frozen=True)
class Launch:
    """`spans` says of each whether it may be written. A constant that is not among `constants` can have any value."""

    constants: Mapping[int, int]
    workload: Mapping[int, int]
    spans: Mapping[Span, bool]

    def known(self, function: Operation) -> dict[Value, int]:
        loads = named(function, CONSTANT)
        return {op.results[0]: self.constants[n] for op in loads if (n := op.get("ordinal")) in self.constants}


def bound_type(subspan: Operation) -> MemRefType:
    """Its type, if tosaref knows how that is laid out in bytes."""
    type_ = subspan.results[0].type
    encoded = isinstance(type_, DispatchTensorType) and getattr(type_.bound, "encoding", None)
    if encoded or not isinstance(type_, MemRefType) or type_.shape is None or not has_values(type_):
        raise UnsupportedError(f"tosaref does not know how {type_} lies in a binding").at(subspan)
    if bit_width(type_.element) not in (1, 8 * dtype_of(type_).itemsize):
        raise UnsupportedError(f"tosaref cannot pack {type_.element} into a binding").at(subspan)
    return type_


def launches_of(function: Operation, evaluate: Evaluate) -> list[Launch]:
    return [_launch(function, constants, evaluate) for constants in _constants(function)]


def _launch(function: Operation, constants: Mapping[int, int], evaluate: Evaluate) -> Launch:
    subspans, workload = named(function, SUBSPAN), named(function, _WORKLOAD)
    wanted = [value for op in (*subspans, *workload) for value in op.operands]
    numbers = dict(zip(wanted, evaluated(wanted, Launch(constants, {}, {}).known(function), evaluate)))
    spans: dict[Span, bool] = {}
    for op in subspans:
        span = _span(op, numbers)
        spans[span] = spans.get(span, False) or _is_writable(op)
    for a, b in combinations(spans, 2):
        if a.binding == b.binding and a.start < b.end and b.start < a.end and (spans[a] or spans[b]):
            raise UnsupportedError("the tensors of this dispatch overlap at the offsets that were tried").at(function)
    return Launch(constants, {op.get("ordinal"): numbers[op.operands[0]] for op in workload}, spans)


def _span(op: Operation, numbers: Mapping[Value, int]) -> Span:
    type_ = bound_type(op)
    offset, sizes = ([numbers[value] for value in group] for group in op.segments(2))
    stated = type_.shape or ()
    if len(sizes) != stated.count(None):
        raise UnsupportedError(f"the sizes of {type_} are not stated").at(op)
    shape = tuple(sizes.pop(0) if size is None else size for size in stated)
    strides = type_.layout.strides if isinstance(type_.layout, Strided) else ()
    if any(stride not in (None, prod(shape[axis + 1 :])) for axis, stride in enumerate(strides)):
        raise UnsupportedError(f"tosaref cannot begin a dispatch at {type_}, which is not contiguous").at(op)
    return Span(op.get("binding"), sum(offset), shape, type_.element)


def _is_writable(op: Operation) -> bool:
    type_, flags = op.results[0].type, op.get("descriptor_flags", 0)
    if isinstance(type_, DispatchTensorType):
        return type_.access != "readonly"
    return not (flags & 1 if isinstance(flags, int) else "ReadOnly" in flags)


def _constants(function: Operation) -> list[dict[int, int]]:
    """For each launch, the constants that are bounded or that place a tensor.

    `util.assume.int` has a row of bounds for each call of the dispatch. IREE passes a wide value as two words.
    """
    groups = [op.segments(2) for op in named(function, SUBSPAN)]
    offsets = _ordinals([value for offset, _ in groups for value in offset])
    sizes = _ordinals([value for op in named(function, _WORKLOAD) for value in op.operands])
    sizes += _ordinals([value for _, dynamic in groups for value in dynamic])
    bounded = dict(_bounds(function))
    covered = {ordinal for words in bounded for ordinal in words}
    bounded |= {(ordinal,): [{}] for ordinal in sorted({*offsets, *sizes} - covered)}
    calls = min(max(map(len, bounded.values()), default=1), _MOST_CALLS)
    found: list[dict[int, int]] = []
    for call, size in ((call, size) for call in range(calls) for size in _SIZES):
        constants: dict[int, int] = {}
        for place, (words, rows) in enumerate(bounded.items(), 1):
            row = rows[call % len(rows)]
            places = words[0] in offsets and words[0] not in sizes
            number = _within(row, place * _SPACING if places else size * row.get("udiv", 1))
            constants |= {word: (number >> (_WORD * n)) % 2**_WORD for n, word in enumerate(words)}
        found += [constants] * (constants not in found)
    return found


def _ordinals(values: Sequence[Value]) -> list[int]:
    """Of the constants that the values are made of. An assumption passes each of its operands on by itself."""
    found: list[int] = []
    for value in values:
        if (op := value.owner) and op.name == CONSTANT:
            found.append(op.get("ordinal"))
        elif op and op.operands:
            found += _ordinals([op.operands[op.results.index(value)]] if op.name == _ASSUME else op.operands)
    return sorted(set(found))


def _bounds(function: Operation) -> Iterator[tuple[tuple[int, ...], list[dict[str, int]]]]:
    for op in named(function, _ASSUME):
        for value, rows in zip(op.operands, op.attributes.get("assumptions", ())):
            is_first = all(earlier.name != _ASSUME for earlier in backward([value]))
            if is_first and rows and (words := _ordinals([value])):
                yield tuple(words), [{k: int(n) for k, n in re.findall(r"(\w+) = (\d+)", str(row))} for row in rows]


def _within(bounds: Mapping[str, int], wanted: int) -> int:
    step = bounds.get("udiv") or 1
    least = -(-bounds.get("umin", 0) // step) * step
    return max(least, min(wanted, bounds.get("umax", wanted)) // step * step)
