"""Compares functions with scalable vectors at several values of vscale, each the same on both sides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tosaref.compare.search import Outcome, is_wrong
from tosaref.files import Function, Program
from tosaref.files.given import given_inputs
from tosaref.ir import Array, Error
from tosaref.ir.scaling import vscales


def fitting_vscales(
    program: Program, function: Function, given: Sequence[Path | Array] | None, *others: Function
) -> list[int]:
    """The values that every function allows. Given inputs for scalable arguments fit only one."""
    stated = program.settings.vscale
    allowed = [stated] if stated else vscales(op for f in (function, *others) for op in f.reach.body.operations)
    fitting = []
    for vscale in allowed if given is not None else ():
        with suppress(Error):
            given_inputs(program.at_vscale(function, vscale), given or ())
            fitting.append(vscale)
    return fitting or allowed


def fitted(program: Program, function: Function, given: Sequence[Path | Array] | None) -> Function:
    """The function at the least vscale that takes these inputs."""
    if not program.is_scalable(function):
        return function
    return program.at_vscale(function, fitting_vscales(program, function, given)[0])


def across_vscales(tried: Sequence[int], outcome_at: Callable[[int], Outcome]) -> Outcome:
    """The first wrong outcome, or else the sum of the right ones.

    A source may be defined for some values alone, so one that cannot be judged is noted while another is right.
    """
    outcomes: dict[int, Outcome] = {}
    for vscale in tried:
        outcome = outcomes[vscale] = outcome_at(vscale)
        outcome.findings = [replace(finding, vscale=vscale) for finding in outcome.findings]
        if is_wrong(outcome.findings):
            return outcome
    right = {vscale: outcome for vscale, outcome in outcomes.items() if not outcome.findings}
    if not right:
        return outcomes[tried[0]]
    total, *others = right.values()
    for other in others:
        for count in ("tried", "skipped", "undecided", "oversized"):
            setattr(total, count, getattr(total, count) + getattr(other, count))
        total.notes.update(other.notes)
    total.exhaustive = False
    total.tight = min((outcome.tight for outcome in right.values() if outcome.tight is not None), default=None)
    total.notes[f"compared with vscale {', '.join(map(str, right))}"] = None
    total.notes.update({f"not judged {o.findings[0].message}": None for o in outcomes.values() if o.findings})
    return total
