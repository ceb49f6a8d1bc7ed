"""Shows the state that a call leaves: in public globals, and in what a second call does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tosaref.files import Function
from tosaref.files.state import contents
from tosaref.runtime import Machine
from tosaref.runtime.observations import Observation, snapshot


@dataclass(frozen=True)
class Calls:
    """A way to call a function. `source` names and types the outputs, which are those at `positions`."""

    function: Function
    source: Function
    positions: Sequence[int]
    public: Sequence[str] = ()
    twice: bool = False

    def observations(self, arguments: Sequence[Any], machine: Machine) -> list[Observation]:
        function = self.function
        function.evaluate(arguments, machine)
        for name in self.public:
            definition = machine.symbols[name]
            if (value := contents(machine, definition)) is not None:
                types, names = [definition.attributes["type"]], [f"the global @{name}"]
                machine.observations.append(Observation(definition, f"@{name}", (snapshot(value),), types, True, names))
        if self.twice:
            outputs = function.evaluate(arguments, machine, again=True)
            values = tuple(snapshot(outputs[position]) for position in self.positions)
            names = [f"{name} of a second call" for name in self.source.output_names]
            last = function.op.regions[0][-1].operations[-1]
            machine.observations.append(Observation(last, "return", values, self.source.output_types, True, names))
        return machine.observations
