"""Measures outputs and layers for a plot. It never decides a verdict, and shows as wrong only what a finding does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tosaref.accuracy.alignment import Flow, distance, equals_of, layouts, lineage_of
from tosaref.accuracy.chains import Chain, Link, Plan
from tosaref.accuracy.enclosure import Enclosure
from tosaref.accuracy.ranges import Range
from tosaref.accuracy.witnesses import Recorder, Witness
from tosaref.compare.outputs import Criteria, Output
from tosaref.compare.refinement import Pair
from tosaref.files import Function
from tosaref.ir import Array, Finding, InconclusiveError, Operation, is_float
from tosaref.ir.deviations import Deviation
from tosaref.report.differences import unequal
from tosaref.report.surveys import Layer, Survey

_MOST_CANDIDATES = 8


def survey_outputs(
    function: Function, inputs: Sequence[Array], outputs: Sequence[Output], criteria: Criteria
) -> Survey:
    """Outputs that were not found wrong, with no layers to be seen."""
    ranges = None
    if not criteria.tolerant and any(output.differs.any() for output in outputs):
        with suppress(InconclusiveError):
            ranges = Enclosure(function, criteria.precision).run(inputs)
    return Survey(unfaulted(outputs, ranges, criteria))


def survey_pair(pair: Pair, inputs: Sequence[Array], findings: Sequence[Finding]) -> Survey:
    """`findings` are those for these inputs. The last that names an operator is taken for the first wrong value."""
    tensors = [finding.deviation for finding in findings if finding.deviation]
    faults = {finding.source: finding.deviation for finding in findings if finding.source and finding.deviation}
    faults = dict(list(faults.items())[-1:])
    recorder = Recorder(pair.after)
    outputs = pair.outputs(inputs, pair.source_outputs(inputs), recorder)[0]
    if pair.has_latitude and not pair.criteria.tolerant and all(is_float(each.actual) for each in faults.values()):
        with suppress(InconclusiveError), np.errstate(all="ignore"):
            chain = _MeasuringChain(pair.enclosure, recorder, inputs, faults)
            if chain.layers:
                tensors = tensors or unfaulted(outputs, chain.last_rules(), pair.criteria)
                return Survey(tensors, chain.layers, bounded=True)
    recorder.clear()
    with np.errstate(all="ignore"):
        layers = list(_differences(pair, inputs, faults))
    return Survey(tensors or survey_outputs(pair.before, inputs, outputs, pair.criteria).tensors, layers)


def unfaulted(outputs: Sequence[Output], ranges: Sequence[Range] | None, criteria: Criteria) -> list[Deviation]:
    """Those that differ come first."""
    if criteria.tolerant:
        ranges = [criteria.around(output.expected) for output in outputs]
    tensors = [
        Deviation(o.name, o.expected, o.actual, np.zeros(o.actual.shape, bool), ranges[n] if ranges else None)
        for n, o in enumerate(outputs)
        if o.actual.shape == o.expected.shape
    ]
    return sorted(tensors, key=lambda tensor: not unequal(tensor.expected, tensor.actual).any())


class _MeasuringChain(Chain):
    """Goes on from a wrong value as the compiled function did, so that each later layer shows its own error alone."""

    def __init__(
        self, enclosure: Enclosure, recorder: Recorder, inputs: Sequence[Array], faults: dict[Operation, Deviation]
    ) -> None:
        self.faults, self.layers = faults, list[Layer]()
        self.enclosure, self.inputs, self.moving = enclosure, inputs, set[int]()
        super().__init__(enclosure, recorder, inputs, Plan())

    def last_rules(self) -> list[Range]:
        """What the last operators permit for the outputs. In `outputs`, that has collapsed to what was found."""
        last = {link for output in self.outputs for link in output.basis}
        moved = {number for number in self.moving if self.links[number].basis & last}
        return Chain(self.enclosure, self.recorder, self.inputs, Plan(banned=moved | {x.number for x in last})).outputs

    def _followed(self, link: Link, permitted: Range, moves: bool) -> Any:
        fault = self.faults.get(link.op)
        if fault and fault.actual.shape == permitted.shape:
            link.matches = _holding(self.recorder, fault.actual)
            self._measure(link, permitted, fault.actual)
            return replace(Range.of(fault.actual), basis=frozenset([link] if link.matches else []))
        result = super()._followed(link, permitted, moves)
        if moves:
            self.moving.add(link.number)
        elif link.matches:
            self._measure(link, permitted, link.matches[0].shaped(permitted.shape))
        else:
            self.layers.append(Layer(link.op))
        return result

    def _measure(self, link: Link, permitted: Range, values: Array) -> None:
        wrong = ~permitted.accepts(values, link.type)
        shares = Deviation("", permitted.centre, values, wrong, permitted).shares
        self.layers.append(Layer(link.op, float(shares.max()), float(wrong.mean())))


def _holding(recorder: Recorder, values: Array) -> list[Witness]:
    sized = recorder.sized(values.size, is_float(values))
    return [w for w in sized if any(not unequal(values, x).any() for x in layouts(np.asarray(w.values), values))]


def _differences(pair: Pair, inputs: Sequence[Array], faults: dict[Operation, Deviation]) -> Iterator[Layer]:
    """Each layer that depends on an argument. From a wrong value on, the nearest tensor is taken for its counterpart.

    Elsewhere a layer that no tensor equals may just have been fused, unless floats are held to a tolerance.
    """
    source, compiled = Flow(pair.before), Flow(pair.after)
    source.run(inputs)
    compiled.run(pair.correspondence.arguments(inputs, pair.before.run(inputs), compiled.machine))
    varying, shadowed = lineage_of(list(source.arguments)), 0
    behind: dict[Witness, int] = {}
    """The bits of a layer's counterpart, or of those that it comes from if it has none."""
    for layer in source.witnesses:
        values, parents = layer.values, source.parents.get(layer, [])
        behind[layer] = max((behind[parent] for parent in parents), default=0)
        if values is None or not values.size or not parents or (varying and not layer.lineage & varying):
            continue
        found: list[tuple[Witness, Array]] = []
        if (fault := faults.get(layer.op)) and fault.actual.shape == values.shape:
            shadowed |= layer.bit
            found = [(witness, fault.actual) for witness in _holding(compiled, fault.actual)[:1]]
        elif equals := equals_of(layer, compiled, 0):
            found = [(next((w for w in equals if w.lineage & behind[layer]), equals[0]), values)]
        elif layer.lineage & shadowed or (pair.criteria.tolerant and is_float(values)):
            found = _following(compiled, behind[layer], values)
        if not found:
            yield Layer(layer.op)
            continue
        witness, actual = min(found, key=lambda each: distance(np.asarray(values), each[1]))
        behind[layer] = witness.bit
        deviation = Deviation("", values, actual, unequal(values, actual))
        yield Layer(layer.op, float(deviation.errors.max()), float(deviation.wrong.mean()))


def _following(compiled: Flow, bit: int, model: Array) -> list[tuple[Witness, Array]]:
    """The first tensors like `model` that were computed from the witness with this bit, in each layout."""
    sized = compiled.sized(model.size, is_float(model))
    later = [w for w in sized if (w.lineage & bit or not bit) and np.asarray(w.values).itemsize == model.itemsize]
    return [(w, values) for w in later[:_MOST_CANDIDATES] for values in layouts(np.asarray(w.values), model)]
