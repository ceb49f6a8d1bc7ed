"""Records the intermediate tensors of a compiled function, and which of them each was computed from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosaref.dialects.linalg.bodies import has_implied_body
from tosaref.files import Function
from tosaref.ir import Array, Controls, FloatType, Operation, ShapedType, Value, is_float, storage_of, widened
from tosaref.runtime import Kernel, MemRef, Shadowed, data_of
from tosaref.runtime.purity import captured_by

_MOST_WITNESSES = 20_000
_MOST_BYTES = 2**32
_PROBES = 4


@dataclass(eq=False)
class Witness:
    """One result, or one state of a buffer. `values` is None if it is not fully defined.

    `lineage` has the `bit` of each witness that it depends on, its own included. `work` counts the float arithmetic in
    the text of `op`.
    """

    op: Operation
    values: Array | None
    bit: int
    lineage: int
    work: int

    def shaped(self, shape: tuple[int, ...]) -> Array:
        """The values, with floats as f64, in another shape of the same size."""
        return widened(self.values).reshape(shape)


class Recorder:
    """Each run of `machine` after `clear` fills `witnesses`."""

    def __init__(self, function: Function) -> None:
        functions = [op for op in function.reach.body.operations if isinstance(op.effect, Controls)]
        self._watched = {op for top in functions for op in _whole_tensor_operations(top)}
        self.machine = function.watched(self._observer)
        self.clear()

    def clear(self) -> None:
        self.witnesses: list[Witness] = []
        self._latest: dict[int, tuple[Any, Witness]] = {}
        """By the identity of a value or of an allocation, which the entry keeps alive."""
        self._sized: dict[tuple[int, bool], list[Witness]] = defaultdict(list)
        self._probes: dict[tuple[int, bool], Array] = {}
        self._bytes = 0

    def of(self, value: Any) -> Witness | None:
        entry = self._latest.get(id(value.allocation if type(value) is MemRef else value))
        return entry[1] if entry else None

    def sized(self, size: int, floating: bool) -> list[Witness]:
        """The defined witnesses with this many elements, earliest first."""
        return self._sized.get((size, floating), [])

    def probes(self, size: int, floating: bool) -> tuple[Array, Array]:
        """A few flat positions, and a row with the elements there of each witness of `sized`."""
        positions = np.linspace(0, size - 1, _PROBES).astype(np.intp)
        if (size, floating) not in self._probes:
            rows = [widened(np.asarray(each.values).flat[positions]) for each in self.sized(size, floating)]
            self._probes[size, floating] = np.array(rows, np.float64).reshape(-1, _PROBES)
        return positions, self._probes[size, floating]

    def work_between(self, sources: int, witness: Witness) -> int:
        """The float arithmetic on the paths from the witnesses with these bits to this one."""
        between = (w for w in self.witnesses if w.bit & witness.lineage & ~sources and w.lineage & sources)
        return sum(each.work for each in between)

    def with_copies(self, sources: int) -> int:
        """These bits, and those of the witnesses made from theirs with no float arithmetic."""
        copies, computed = sources, 0
        for witness in (w for w in self.witnesses if w.lineage & sources and not w.bit & sources):
            if witness.work or witness.lineage & computed:
                computed |= witness.bit
            else:
                copies |= witness.bit
        return copies

    def _observer(self, op: Operation, kernel: Kernel) -> Kernel:
        if op not in self._watched:
            return kernel
        captured, work, transparent = captured_by(op), _work(op), _is_transparent(op)

        def run(*operands: Any) -> Any:
            if len(self.witnesses) >= _MOST_WITNESSES or self._bytes >= _MOST_BYTES:
                return kernel(*operands)
            used = [*operands, *(self.machine.values.get(value) for value in captured)]
            lineage = 0
            for witness in filter(None, map(self.of, used)):
                lineage |= witness.lineage
            outcome = kernel(*operands)
            results = [outcome] if len(op.results) == 1 else list(outcome) if op.results else []
            for result in results:
                if type(result) is not MemRef and not (transparent and self.of(result)):
                    self._add(op, result, result, lineage, work)
            if op.regions or not op.results:
                for buffer in {id(value.allocation): value for value in used if type(value) is MemRef}.values():
                    self._add_if_written(op, buffer, lineage, work)
            return outcome

        return run

    def _add_if_written(self, op: Operation, buffer: MemRef, lineage: int, work: int) -> None:
        if buffer.allocation.constant or buffer.allocation.forbidden or buffer.overhangs:
            return
        state, last = buffer.read(), self.of(buffer)
        if not last or last.values is None or last.values.tobytes() != data_of(state).tobytes():
            self._add(op, buffer.allocation, state, lineage, work)

    def _add(self, op: Operation, key: Any, value: Any, lineage: int, work: int) -> None:
        bit, values = 1 << len(self.witnesses), None if type(value) is Shadowed else np.asarray(value)
        witness = Witness(op, values, bit, lineage | bit, work)
        self.witnesses.append(witness)
        self._latest[id(key)] = key, witness
        if values is not None and values.size:
            self._sized[values.size, is_float(values)].append(witness)
            self._bytes += values.nbytes if values.flags.owndata else 0


def _whole_tensor_operations(parent: Operation) -> Iterator[Operation]:
    for op in (op for region in parent.regions for block in region for op in block.operations):
        if _is_transparent(op):
            yield from _whole_tensor_operations(op)
        if op.dialect != "func" and not op.successors:
            yield op


def _is_transparent(op: Operation) -> bool:
    """Whether its regions work on whole tensors, and get and give them untouched. Others run for each element."""
    if not isinstance(op.effect, Controls) or not op.regions or not op.regions[0]:
        return False
    entry, given = op.regions[0][0], {value.type for value in op.operands}
    yielded = [
        value for region in op.regions for block in region for last in block.operations[-1:] for value in last.operands
    ]
    takes_whole = all(isinstance(value.type, ShapedType) or value.type in given for value in entry.arguments)
    return takes_whole and op.dialect != "linalg" and (_any_shaped(yielded) or not _any_shaped(op.results))


def _any_shaped(values: Sequence[Value]) -> bool:
    return any(isinstance(value.type, ShapedType) for value in values)


def _work(op: Operation) -> int:
    """The body of a named linalg operation is fixed, so nothing can have been fused into it."""
    count = sum(map(_is_arithmetic, op.walk()))
    return min(count, 1) if has_implied_body(op.name) else count


def _is_arithmetic(op: Operation) -> bool:
    given, made = ([storage_of(value.type) for value in values] for values in (op.operands, op.results))
    floating = any(isinstance(type_, FloatType) for type_ in given)
    converts = op.dialect == "arith" and len(given) == 1 and given != made and isinstance(made[0], FloatType)
    return floating and op.dialect in ("arith", "math", "tosa", "vector") and not converts
