"""Generates input sets on which a program is defined, and which tell something about it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from math import ceil

import numpy as np

from tosaref.files import Function
from tosaref.generate import values
from tosaref.generate.inputs import Inputs, none_usable
from tosaref.generate.preconditions import NONE, Preconditions
from tosaref.ir import (
    Array,
    Error,
    IllegalError,
    InconclusiveError,
    Type,
    UnpredictableError,
    integer_range,
    is_float,
    widened,
)
from tosaref.runtime.budget import BudgetError
from tosaref.workflows.bounds import Expected
from tosaref.workflows.golden.runs import Draw, Runs

STYLES: dict[str, tuple[values.Style, ...]] = {
    "realistic": (values.realistic, values.faint),
    "wide": (values.magnitudes,),
    "outliers": (values.sprinkled,),
    "edges": (values.edges,),
    "constants": (values.near_constants,),
    "ties": (values.small,),
    "uniform": (values.uniform,),
}
"""Where a style has a second way to draw, that is tried if the first saturates the outputs."""
MOST_SATURATED = 0.9
_TRIES = (0, 0, *range(1, values.TAMEST + 1))
"""How tame each try in a style is."""
_LAST_RESORTS = 24

Evaluate = Callable[[list[Array], list[Array]], list[Expected]]
"""Takes the inputs and the outputs."""
Chosen = tuple[str, list[Array], list[Expected]]


def saturation(value: Array, type_: Type) -> float:
    """The share of elements at an end of their type: for floats, those that are not finite."""
    if not value.size or value.dtype == np.bool_:
        return 0
    return float(np.mean(~np.isfinite(widened(value)) if is_float(value) else np.isin(value, integer_range(type_))))


def _blanks(chosen: Chosen) -> int:
    """How many outputs hold little but NaN, as one infinity makes those of a network."""
    floats = [widened(output.value) for output in chosen[2] if output.value.size and is_float(output.value)]
    return sum(map(_is_blank, floats))


def _is_blank(array: Array) -> bool:
    """A softmax that overflows gives only NaN and 0."""
    nan = np.isnan(array)
    return bool(nan.mean() >= MOST_SATURATED or (nan.any() and not array[~nan].any()))


def _is_vague(chosen: Chosen) -> bool:
    return any(expected.is_vague for expected in chosen[2])


class Chooser:
    def __init__(
        self, function: Function, seed: int, finite: bool, evaluate: Evaluate, stated: Preconditions = NONE
    ) -> None:
        self.function, self.stream, self.evaluate = function, Inputs(function, seed, finite, stated=stated), evaluate
        self._runs, self._numbers = Runs(self.stream), count()
        self._round: list[Draw] = []
        self._always_vague = False
        """A deep float program has useless bounds however tame its inputs are, so that taming them is a waste."""

    def in_turn(self, names: Sequence[str], total: int) -> Iterator[Chosen]:
        """So many sets, in these styles round and round."""
        for done in range(0, total, len(names)):
            if self._round:
                self._runs.foresee(self._round, ceil((total - done) / len(names)))
            self._round = []
            yield from map(self.chosen, names[: total - done])

    def chosen(self, name: str) -> Chosen:
        """The next set. Its style says if it was tamed, to keep the program defined or its outputs telling."""
        best = self._telling(name, STYLES[name][0])
        for style in STYLES[name][1:]:
            if self._saturation(best[2]) >= MOST_SATURATED:
                best = min(best, self._telling(name, style), key=lambda chosen: self._saturation(chosen[2]))
        if _blanks(best) and name != "realistic":
            return min(best, self.chosen("realistic"), key=_blanks)
        return best

    def _saturation(self, outputs: Sequence[Expected]) -> float:
        return max((saturation(e.value, type_) for e, type_ in zip(outputs, self.function.output_types)), default=0)

    def _telling(self, name: str, style: values.Style) -> Chosen:
        """The first set whose outputs are numbers with narrow bounds, or else the first that comes nearest."""
        tried: list[Chosen] = []
        for chosen in islice(self._defined(name, style), len(_TRIES)):
            if not _blanks(chosen) and (self._always_vague or not _is_vague(chosen)):
                return chosen
            tried.append(chosen)
        self._always_vague |= name == "realistic" and all(map(_is_vague, tried))
        return min(tried, key=lambda chosen: (_blanks(chosen), _is_vague(chosen)))

    def _defined(self, name: str, style: values.Style) -> Iterator[Chosen]:
        """The candidates on which the program is defined. It is an error if there is none."""
        errors: list[Error] = []
        found = False
        for label, draw in self._candidates(name, style, errors):
            self._round.append(draw)
            inputs, known = self._runs.drawn(draw)
            try:
                outputs = self.evaluate(inputs, known or self.function.run(inputs))
            except (IllegalError, UnpredictableError, InconclusiveError) as error:
                if not inputs:
                    raise
                errors.append(error)
                self.stream.refused()
            else:
                found = True
                yield label, inputs, outputs
        if not found:
            raise none_usable(f"@{self.function.name} is not defined on any generated input", errors[0])

    def _candidates(self, name: str, style: values.Style, errors: Sequence[Error]) -> Iterator[tuple[str, Draw]]:
        """`errors` grows as they are tried. A try that ran out of steps was slow, so only the tamest inputs follow."""
        tries = [(f"{name}, tamed" if tameness else name, style, tameness) for tameness in _TRIES]
        tries += [("positive", values.positive, attempt % 2 * values.TAMEST) for attempt in range(_LAST_RESORTS)]
        for label, drawn, tameness in tries:
            yield label, Draw(drawn, next(self._numbers), tameness)
            if errors and isinstance(errors[-1], BudgetError):
                yield "positive", Draw(values.positive, next(self._numbers), values.TAMEST)
                return
