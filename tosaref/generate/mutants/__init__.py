"""Programs that are one or two steps aside from a given one. They are in generic form, and need not be valid."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from tosaref.generate.mutants import dataflow, flags, kin, maps, numbers, types
from tosaref.generate.mutants.specimen import NoSiteError, Specimen
from tosaref.generate.programs import Choices, RandomChoices
from tosaref.ir import Error, Operation
from tosaref.text import text_of

_Mutation = Callable[[Specimen], str]
"""Edits a specimen and says how, or raises `NoSiteError` before it has changed anything."""

_SHARES: dict[_Mutation, int] = {
    numbers.other_constant: 5,
    numbers.other_number: 3,
    numbers.other_list: 4,
    numbers.other_schedule: 5,
    types.other_size: 4,
    types.equal_sizes: 1,
    types.dynamic_size: 1,
    types.static_sizes: 1,
    types.other_element: 3,
    types.other_layout: 1,
    flags.other_flag: 4,
    maps.other_map: 6,
    kin.other_operation: 4,
    dataflow.swapped_operands: 3,
    dataflow.other_operand: 4,
    dataflow.constant_operand: 2,
    dataflow.unknown_constant: 1,
    dataflow.swapped_statements: 2,
    dataflow.repeated_statement: 1,
    dataflow.further_result: 1,
    dataflow.masked_transfer: 2,
}
_DRAWN = [mutation for mutation, share in _SHARES.items() for _ in range(share)]
_STEPS = (1, 1, 1, 2, 2, 3)
_TRIES = 30


@dataclass(frozen=True)
class Mutant:
    text: str
    steps: tuple[str, ...]


def runnable(module: Operation, entry: str) -> tuple[Operation, tuple[str, ...]]:
    """A form that is quick to run and shows what it writes, and the steps to it. Most tests were never meant to run."""
    specimen, steps = Specimen.of(module, entry, RandomChoices(0)), []
    for mutation in (types.small_sizes, dataflow.buffers_as_arguments):
        with suppress(NoSiteError):
            steps.append(mutation(specimen))
    return specimen.module, tuple(steps)


def mutant_of(module: Operation, entry: str, choices: Choices) -> Mutant | None:
    """`module` is as written, and has the function `entry`, what that needs, and any schedule."""
    specimen, wanted, steps = Specimen.of(module, entry, choices), choices.pick(_STEPS), list[str]()
    try:
        for _ in range(_TRIES):
            try:
                steps.append(choices.pick(_DRAWN)(specimen))
            except NoSiteError:
                continue
            if len(steps) == wanted:
                break
        return Mutant(text_of(specimen.module), tuple(steps)) if steps else None
    except Error:
        return None  # A constant that cannot be decoded.
