"""The loops and branches of the affine dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.generate.kernels.text import listed
from tosaref.generate.loops import regions
from tosaref.generate.loops.indices import applied, expression, plus
from tosaref.generate.loops.scope import FLOATS, Family, Index, Scope, ending

_INTEGER_REDUCTIONS = ("addi", "muli", "andi", "ori")
_FLOAT_REDUCTIONS = ("maximumf", "minimumf")


def _bound(extreme: str, indices: Sequence[Index]) -> str:
    if len(indices) > 1:
        return f"{extreme} {applied(indices)}"
    return applied(indices) if "%" in indices[0].text else indices[0].text


def _for(scope: Scope, name: str) -> None:
    bounds, counter = regions.bounds(scope, several=True), scope.fresh("index")
    tail, results = regions.loop_tail(scope, "affine", counter, bounds.counter(counter))
    head = f"{name} {counter} = {_bound('max', bounds.lower)} to {_bound('min', bounds.upper)} step {bounds.step}"
    scope.define(head + tail.replace("$", ""), *[scope.element] * results)


def _if(scope: Scope, name: str) -> None:
    sides = [plus(expression(scope), -scope.choices.integer(0, 3)) for _ in range(scope.choices.pick((1, 1, 2)))]
    regions.conditional(scope, "affine", applied(sides, [scope.choices.pick((">=", ">=", "==")) for _ in sides]))


def _group(extreme: str, indices: Sequence[Index]) -> str:
    return f"{extreme}({listed(indices)})" if len(indices) > 1 else indices[0].text


def _parallel(scope: Scope, name: str) -> None:
    loops = [regions.bounds(scope, several=True) for _ in range(scope.choices.integer(1, 2))]
    counters = [bounds.counter(scope.fresh("index")) for bounds in loops]
    body = regions.parallel_body(scope, "affine", counters)
    lower, upper = listed(_group("max", x.lower) for x in loops), listed(_group("min", x.upper) for x in loops)
    text = f"{name} ({listed(counters)}) = ({lower}) to ({upper}) step ({listed(x.step for x in loops)})"
    yielded = [body.operand()] if scope.element != "index" and scope.choices.boolean() else []
    if yielded:
        kind = scope.choices.pick(_FLOAT_REDUCTIONS if scope.element in FLOATS else _INTEGER_REDUCTIONS)
        text += f' reduce ("{kind}") -> ({scope.element})'
    scope.define(f"{text} {body.region(ending('affine.yield', yielded))}", *(x.element for x in yielded))


FAMILIES = (
    Family(_for, ["affine.for"], weight=12),
    Family(_if, ["affine.if"], weight=2),
    Family(_parallel, ["affine.parallel"]),
)
