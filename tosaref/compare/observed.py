"""Lines up what two runs have shown, and gives the values that differ as outputs to be judged."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tosaref.accuracy.enclosure import Enclosure
from tosaref.compare.later_calls import Calls
from tosaref.compare.outputs import Output, tightened
from tosaref.ir import Array, Cause, Error, Finding, InconclusiveError, Type, is_float, widened
from tosaref.ir.parts import in_parts
from tosaref.report.differences import element_text
from tosaref.runtime import Machine, Shadowed
from tosaref.runtime.observations import Observation
from tosaref.runtime.values import data_of


class Shown(NamedTuple):
    """`output` is value `position` of the source's observation `number`."""

    number: int
    position: int
    output: Output


class ObservedEnclosure(Enclosure):
    """Encloses the `chosen` values of what `calls` shows, in place of the outputs."""

    calls: Calls
    chosen: Sequence[Shown]

    def typed_outputs(self, inputs: Sequence[Array]) -> list[tuple[Any, Type]]:
        seen = self.calls.observations(inputs, self.machine)
        if any(each.number >= len(seen) or seen[each.number].op is not each.output.source for each in self.chosen):
            raise InconclusiveError("rounding may change what is shown")
        return [(seen[each.number].values[each.position], each.output.type) for each in self.chosen]


def where_defined(expected: Any, actual: Any, name: str, machine: Machine) -> tuple[Array, Array]:
    """Both as arrays. An undefined element of `expected` permits anything, so `actual` is made equal there."""
    data = np.asarray(data_of(expected))
    if type(expected) is Shadowed and expected.shape == actual.shape:
        free = np.asarray(expected.shadow) != 0
        filled = np.array(data_of(actual))
        filled[free] = data[free].astype(filled.dtype)
        actual = Shadowed(filled, actual.shadow * ~free) if type(actual) is Shadowed else filled
    return data, np.asarray(machine.defined(actual, name))


def _key(observation: Observation) -> Hashable:
    """Equal for observations that show the same bits."""
    parts: list[Hashable] = [observation.label]
    for value in observation.values:
        data = data_of(value)
        if type(value) is Shadowed:
            data = np.where(value.shadow != 0, np.zeros((), data.dtype), data)
            parts.append((value.shadow != 0).tobytes())
        parts.append((data.shape, data.dtype, data.tobytes()))
    return tuple(parts)


def _rank(observation: Observation) -> Any:
    """Sorts by integers first, which rounding does not change."""
    arrays = sorted((in_parts(data_of(value)) for value in observation.values), key=is_float)
    return observation.label, [np.nan_to_num(widened(array).astype(np.float64)).ravel().tolist() for array in arrays]


class Sequences:
    """The observations of a source, `old`, and those of its compilation, `new`, which `machine` made."""

    def __init__(self, old: Sequence[Observation], new: Sequence[Observation], machine: Machine) -> None:
        self.old, self.new, self.machine = old, new, machine
        self._old_keys, self._new_keys = list(map(_key, old)), list(map(_key, new))
        self.ambiguous = False
        """Whether undefined elements leave open which observations belong together."""

    @property
    def same(self) -> bool:
        return self._old_keys == self._new_keys

    @property
    def unordered(self) -> bool:
        return not all(observation.ordered for observation in self.old)

    def in_order(self) -> list[tuple[int, int]]:
        return [(n, n) for n, (old, new) in enumerate(zip(self._old_keys, self._new_keys)) if old != new]

    def without_order(self) -> list[tuple[int, int]]:
        """The pairs that differ, when each stretch of the source that has no order is taken in the best one."""
        pairs: list[tuple[int, int]] = []
        for ordered, group in groupby(range(len(self.old)), lambda n: self.old[n].ordered):
            stretch = list(group)
            present = [n for n in stretch if n < len(self.new)]
            if ordered:
                pairs += [(n, n) for n in present if self._old_keys[n] != self._new_keys[n]]
                continue
            waiting = defaultdict(list)
            for n in reversed(present):
                waiting[self._new_keys[n]].append(n)
            old = []
            for n in stretch:
                if twins := waiting[self._old_keys[n]]:
                    twins.pop()
                else:
                    old.append(n)
            new = sorted((n for rest in waiting.values() for n in rest), key=lambda n: _rank(self.new[n]))
            self.ambiguous |= len(old) > 1 and any(Shadowed in map(type, self.old[n].values) for n in old)
            pairs += sorted(zip(sorted(old, key=lambda n: _rank(self.old[n])), new))
        return pairs

    def differences(self, pairs: Sequence[tuple[int, int]]) -> tuple[list[Shown], Finding | None]:
        """The values of these pairs, up to the first place where the sequences themselves part."""
        shown: list[Shown] = []
        for number, other in pairs:
            old, new = self.old[number], self.new[other]
            if old.label != new.label or len(old.values) != len(new.values):
                return shown, _parting(f"{self._name(number)} is {_described(new)}, not {_described(old)}", old, new)
            shown += self._values(number, new)
        common, counts = min(len(self.old), len(self.new)), f"{len(self.new):,} are made, not {len(self.old):,}"
        if len(self.old) > common:
            missing = self.old[common]
            return shown, _parting(f"{self._name(common)}, {_described(missing)}, is missing: {counts}", missing, None)
        if len(self.new) > common:
            extra = self.new[common]
            return shown, _parting(f"{self._name(common)}, {_described(extra)}, is extra: {counts}", None, extra)
        return shown, None

    def reordering(self, pairs: Sequence[tuple[int, int]]) -> Finding | None:
        """The finding if the same things are shown in another order."""
        if not pairs or Counter(self._old_keys) != Counter(self._new_keys):
            return None
        old, new = self.old[pairs[0][0]], self.new[pairs[0][1]]
        first = f"{self._name(pairs[0][0])} is {_described(new)}, not {_described(old)}"
        return replace(_parting(f"the same values are shown in another order: {first}", old, new), cause=Cause.ORDER)

    def _name(self, number: int) -> str:
        return f"observation {number + 1}"

    def _values(self, number: int, new: Observation) -> Iterator[Shown]:
        old = self.old[number]
        for position, (expected, actual) in enumerate(zip(old.values, new.values)):
            name = old.names[position] if old.names else f"value {position} of {self._name(number)} ({old.label})"
            try:
                expected, actual = where_defined(expected, actual, name, self.machine)
                if expected.dtype != actual.dtype:
                    actual = _as_dtype(actual, expected, name)
            except Error as error:
                raise error.at(new.op) from None
            if position < len(old.op.operands):
                actual = tightened(actual, expected, old.op.operands[position].owner)
            yield Shown(number, position, Output(name, old.types[position], expected, actual, old.op, new.op))


def _as_dtype(actual: Array, expected: Array, name: str) -> Array:
    if {actual.dtype.kind, expected.dtype.kind} == {"i", "u"} and actual.itemsize == expected.itemsize:
        return actual.view(expected.dtype)
    if not np.array_equal(widened(actual), widened(expected), equal_nan=True):
        raise InconclusiveError(f"{name} differs, but it has changed its type")
    return expected


def _described(observation: Observation) -> str:
    return f"{observation.label}({', '.join(map(_brief, observation.values))})"


def _brief(value: Any) -> str:
    if value.shape:
        return f"{'x'.join(map(str, value.shape))} elements"
    return "undefined" if type(value) is Shadowed else element_text(value[()])


def _parting(message: str, old: Observation | None, new: Observation | None) -> Finding:
    place = new or old
    assert place
    source = old.op if old and new else None
    return Finding("mismatch", message, place.op.spelled, place.op.location, source, cause=Cause.SEQUENCE)
