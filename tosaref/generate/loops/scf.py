"""The loops and branches of the scf dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.generate.kernels.text import Value, declared, listed, typed
from tosaref.generate.loops import regions
from tosaref.generate.loops.arithmetic import comparison
from tosaref.generate.loops.indices import as_data, expression, fixed, symbol, value_of
from tosaref.generate.loops.regions import Bounds
from tosaref.generate.loops.scope import FLOATS, Family, Index, Scope, ending

_UNSIGNED_SINCE = 22


def _operands(scope: Scope, bounds: Bounds) -> tuple[Value, Value, Value]:
    step = scope.number(bounds.step)
    if scope.one_in(8):
        step = scope.emit(f"arith.maxsi {value_of(scope, symbol(scope))}, {step} : $", "index")
    return value_of(scope, bounds.lower[0]), value_of(scope, bounds.upper[0]), step


def _narrow_operands(scope: Scope, is_unsigned: bool) -> list[Value]:
    """Of a loop in i8, whose span may not fit the type. The counter never wraps, even after the last trip."""
    least, most = (0, 255) if is_unsigned else (-128, 127)
    step = scope.choices.pick((1, 2, 3, 20, 50))
    span = step * scope.choices.integer(0, min(6, 250 // step - 1)) + scope.choices.integer(0, step - 1)
    lower = min(scope.choices.pick((0, least, least + 125, most)), most - span - step)
    values = [scope.number(number, "i8") for number in (lower, lower + span, step)]
    if scope.one_in(3):
        which = scope.choices.integer(0, 1)
        values[which] = scope.emit(f"arith.select {scope.operand('i1')}, {listed(values[:2])} : $", "i8")
    return values


def _for(scope: Scope, name: str) -> None:
    operands: Sequence[Value]
    if scope.one_in(5):
        is_unsigned = scope.release >= _UNSIGNED_SINCE and scope.choices.boolean()
        operands, counter, index = _narrow_operands(scope, is_unsigned), scope.fresh("i8"), None
        name += " unsigned" * is_unsigned
    else:
        bounds, counter = regions.bounds(scope), scope.fresh("index")
        operands, index = _operands(scope, bounds), bounds.counter(counter)
    tail, results = regions.loop_tail(scope, "scf", counter, index)
    head = "{} {} = {} to {} step {}".format(name, counter, *operands)
    scope.define(head + tail.replace("$", "" if index else " : i8"), *[scope.element] * results)


def _condition(scope: Scope) -> Value:
    if scope.counters and scope.choices.boolean():
        a, b = value_of(scope, expression(scope, 1)), scope.number(scope.choices.integer(0, 4))
        return scope.emit(f"arith.cmpi {scope.choices.pick(('slt', 'eq', 'sge', 'ult', 'ne'))}, {a}, {b} : index", "i1")
    condition = scope.operand("i1") if scope.choices.boolean() else comparison(scope)
    scope.used.add(condition)
    return condition


def _if(scope: Scope, name: str) -> None:
    """Two in a row on one condition, or on its opposite, can be merged."""
    condition = _condition(scope)
    regions.conditional(scope, "scf", condition.name)
    if scope.one_in(4):
        if scope.choices.boolean():
            condition = scope.emit(f"arith.xori {condition}, {scope.number(1, 'i1')} : $", "i1")
        regions.conditional(scope, "scf", condition.name)


def _mixed(scope: Scope, values: Sequence[Value]) -> list[Value]:
    rest = list(values)
    return [rest.pop(scope.choices.integer(0, len(rest) - 1)) for _ in values] if scope.choices.boolean() else rest


def _while(scope: Scope, name: str) -> None:
    """A counted loop. The condition passes on its values in any order, and some twice."""
    bounds = regions.bounds(scope)
    lower, upper, step = _operands(scope, bounds)
    first = [lower, *regions.carried(scope)]
    counter, *data = arguments = [scope.fresh(x.element) for x in first]
    before = scope.nested(data)
    if scope.one_in(3):
        before.statement(before)
    test = scope.choices.pick((f"slt, {counter}, {upper}", f"sgt, {upper}, {counter}"))
    condition = before.emit(f"arith.cmpi {test} : index", "i1")
    passed = _mixed(scope, [*arguments, *(before.operand() for _ in range(scope.choices.pick((0, 0, 1, 2))))])
    received = [scope.fresh(x.element) for x in passed]
    own = received[passed.index(counter)]
    rest = [x for x in received if x != own]
    after = scope.nested(rest, [bounds.counter(own)])
    regions.fill(after)
    following = regions.next_values(after, rest, own)[: len(data)]
    last = ending("scf.yield", [after.emit(f"arith.addi {own}, {step} : $", "index"), *following])
    after.lines.insert(0, f"^bb0({declared(received)}):")
    pairs = listed(f"{argument} = {value}" for argument, value in zip(arguments, first))
    signature = f"({listed(x.type for x in first)}) -> ({listed(x.type for x in passed)})"
    head = before.region(f"scf.condition({condition}) {typed(*passed)}")
    scope.define(f"{name} ({pairs}) : {signature} {head} do {after.region(last)}", *(x.element for x in passed))


def _switch(scope: Scope, name: str) -> None:
    elements = [scope.element] * scope.choices.integer(0, 2)
    selector = value_of(scope, fixed(scope.choices.integer(0, 2)) if scope.one_in(4) else expression(scope, 1))
    labels = [*(f"case {number}" for number in scope.choices.pick(((0,), (2, 1), (-1, 0), ()))), "default"]
    cases = "\n".join(f"{label} {regions.branch(scope, 'scf', len(elements))}" for label in labels)
    scope.define(f"{name} {selector}{f' -> {listed(elements)}' * bool(elements)}\n{cases}", *elements)


def _execute(scope: Scope, name: str) -> None:
    elements = [scope.element] * scope.choices.integer(1, 2)
    scope.define(f"{name} -> ({listed(elements)}) {regions.branch(scope, 'scf', len(elements))}", *elements)


def _space(scope: Scope, loops: Sequence[Bounds]) -> tuple[list[Index], str]:
    counters = [bounds.counter(scope.fresh("index")) for bounds in loops]
    lower, upper, step = map(listed, zip(*[_operands(scope, bounds) for bounds in loops]))
    return counters, f"({listed(counters)}) = ({lower}) to ({upper}) step ({step})"


def _reducer(scope: Scope) -> str:
    a, b, body = scope.fresh(scope.element), scope.fresh(scope.element), scope.nested()
    name = scope.choices.pick(("maximumf",) if scope.element in FLOATS else ("addi", "muli", "maxsi", "xori"))
    body.lines.append(f"^bb0({declared((a, b))}):")
    return body.region(f"scf.reduce.return {typed(body.emit(f'arith.{name} {a}, {b} : $', scope.element))}")


def _parallel(scope: Scope, name: str) -> None:
    """Two in a row over one space can be fused."""
    loops = [regions.bounds(scope) for _ in range(scope.choices.integer(1, 2))]
    counters, space = _space(scope, loops)
    for _ in range(scope.choices.integer(1, 2)):
        body = regions.parallel_body(scope, "memref", counters)
        if name == "scf.forall" or not scope.one_in(3):
            scope.define(f"{name} {space} {body.region()}")
            continue
        if scope.one_in(3):
            as_data(body, value_of(body, counters[0]))
        last = f"scf.reduce({typed(body.operand())}) {_reducer(body)}"
        scope.define(f"{name} {space} init ({scope.other()}) -> {scope.element} {body.region(last)}", scope.element)


FAMILIES = (
    Family(_for, ["scf.for"], weight=8),
    Family(_if, ["scf.if"], weight=3),
    Family(_while, ["scf.while"], weight=2),
    Family(_parallel, ["scf.parallel", "scf.parallel", "scf.forall"], weight=2),
    Family(_switch, ["scf.index_switch"]),
    Family(_execute, ["scf.execute_region"]),
)
