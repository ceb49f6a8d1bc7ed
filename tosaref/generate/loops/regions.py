"""What the loops and branches of affine and scf have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tosaref.generate.kernels.text import Value, listed
from tosaref.generate.loops import accesses
from tosaref.generate.loops.indices import as_data, expression, fixed, plus, symbol, within
from tosaref.generate.loops.scope import Index, Scope, ending

_MOST_TRIPS = 8


@dataclass(frozen=True)
class Bounds:
    """A loop from the greatest of `lower` to the least of `upper`."""

    lower: list[Index]
    upper: list[Index]
    step: int

    def counter(self, value: Value) -> Index:
        low, high = max(x.low for x in self.lower), min(x.high for x in self.upper) - 1
        return Index(value.name, low, max(low, high))


def bounds(scope: Scope, several: bool = False) -> Bounds:
    """Often the plain loop that other nests have too. A loop may have no trips, or end before it starts."""
    pick = scope.choices.pick
    if scope.choices.integer(0, 4) < 2:
        return Bounds([fixed(0)], [fixed(4)], 1)
    lower = expression(scope, 1) if scope.one_in(4) else fixed(pick((0, 0, 0, 1, 2, -2, 3)))
    form = scope.choices.integer(0, 5)
    if form < 4:
        upper = plus(lower if form else fixed(lower.high), pick((4, 3, 5, 6, 2, 1, 1, 0, 7, -1)))
    else:
        upper = symbol(scope) if form == 4 else plus(expression(scope, 1), 1)
    lowers, uppers = [lower], [upper]
    if form >= 4 and upper.high - lower.low > _MOST_TRIPS:
        uppers = [*uppers * several, fixed(lower.low + 5)]
    elif several and scope.one_in(8):
        pick((uppers, lowers)).append(expression(scope, 1))
    return Bounds(lowers, uppers, pick((1, 1, 1, 2, 3)))


def fill(scope: Scope) -> None:
    """A body is often one statement, so that nests are perfect."""
    for _ in range(scope.choices.pick((1, 1, 1, 2, 2, 3))):
        scope.statement(scope)


def carried(scope: Scope) -> list[Value]:
    """The first values of a loop's arguments."""
    return [scope.other() for _ in range(scope.choices.pick((0, 0, 0, 1, 1, 2)))]


def next_values(body: Scope, arguments: Sequence[Value], counter: Value) -> list[Value]:
    """Mostly an update. Else an argument as it came, perhaps another's, a value from outside, or the counter."""
    values = []
    for argument in arguments:
        form = body.choices.integer(0, 7)
        if form in (3, 7):
            as_data(body, counter)
        if form < 4:
            values.append(accesses.combined(body, argument, body.operand()))
        else:
            values.append(body.choices.pick(arguments) if form == 4 else body.other() if form == 5 else body.values[-1])
    return [x if x.element == body.element else body.operand() for x in values]


def loop_tail(scope: Scope, dialect: str, counter: Value, index: Index | None) -> tuple[str, int]:
    """A `for` from its arguments to the end of its body, with `$` before the body, and its number of results."""
    first = carried(scope)
    arguments = [scope.fresh(x.element) for x in first]
    body = scope.nested(arguments, [index] if index else [])
    if index is None or scope.one_in(4):
        as_data(body, counter)
    if not first or scope.choices.boolean():
        fill(body)
    last = ending(f"{dialect}.yield", next_values(body, arguments, counter))
    pairs = listed(f"{argument} = {value}" for argument, value in zip(arguments, first))
    head = f" iter_args({pairs}) -> ({listed(x.type for x in first)})" if first else ""
    return f"{head}$ {body.region(last)}", len(first)


def branch(scope: Scope, dialect: str, results: int) -> str:
    body = scope.nested()
    if not results or scope.choices.boolean():
        fill(body)
    return body.region(ending(f"{dialect}.yield", [body.operand() for _ in range(results)]))


def conditional(scope: Scope, dialect: str, condition: str) -> None:
    elements = [scope.element] * scope.choices.pick((0, 0, 1, 2))
    text = f"{dialect}.if {condition}{f' -> ({listed(elements)})' * bool(elements)}"
    text += f" {branch(scope, dialect, len(elements))}"
    if elements or scope.choices.boolean():
        text += f" else {branch(scope, dialect, len(elements))}"
    scope.define(text, *elements)


def parallel_body(scope: Scope, dialect: str, counters: Sequence[Index]) -> Scope:
    """Each iteration may write an element of its own, in a buffer that it reads nowhere else, so there is no race."""
    body = scope.nested((), counters)
    body.may_store = False
    fitting = [
        buffer
        for buffer in scope.buffers
        if buffer.rank == len(counters) and all(x.high - x.low < size for x, size in zip(counters, buffer.shape))
    ]
    if not (fitting and scope.may_store and len(scope.buffers) > 1):
        fill(body)
        return body
    target = scope.choices.pick(fitting)
    body.buffers = [buffer for buffer in scope.buffers if buffer != target]
    if scope.one_in(3):
        fill(body)
    own = [within(scope, x, size) for x, size in zip(counters, target.shape)]
    accesses.store(body, f"{dialect}.store", target, own[::-1] if scope.one_in(6) else own)
    return body
