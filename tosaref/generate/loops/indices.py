"""Affine expressions whose range is known, so that loops are short and subscripts are in bounds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import prod

from tosaref.generate.kernels.text import Value, listed
from tosaref.generate.loops.scope import FLOATS, Family, Index, Scope

_OPERAND = re.compile(r"symbol\((%\w+)\)|(%\w+)")


def fixed(number: int) -> Index:
    return Index(str(number), number, number)


def plus(a: Index, number: int) -> Index:
    if a.text == str(a.low):
        return fixed(a.low + number)
    return Index(f"{a} {'+' if number > 0 else '-'} {abs(number)}", a.low + number, a.high + number) if number else a


def _times(a: Index, factor: int) -> Index:
    return Index(f"({a}) * {factor}", *sorted((a.low * factor, a.high * factor)))


def _divided(a: Index, how: str, divisor: int) -> Index:
    up = divisor - 1 if how == "ceildiv" else 0
    low, high = (0, divisor - 1) if how == "mod" else ((a.low + up) // divisor, (a.high + up) // divisor)
    return Index(f"({a}) {how} {divisor}", low, high)


def symbol(scope: Scope) -> Index:
    """A small number that the compiler does not know."""
    if not scope.symbols or (len(scope.symbols) < 3 and scope.one_in(3)):
        mask, low = scope.choices.pick(((3, 0), (7, 0), (7, -2), (3, 1)))
        byte = scope.emit(f"arith.andi {scope.argument('i8')}, {scope.number(mask, 'i8')} : $", "i8", at_entry=True)
        value = scope.emit(f"arith.index_cast {byte} : i8 to $", "index", at_entry=True)
        if low:
            value = scope.emit(f"arith.addi {value}, {scope.number(low)} : $", "index", at_entry=True)
        scope.symbols.append(Index(f"symbol({value})", low, low + mask))
    return scope.choices.pick(scope.symbols)


def _leaf(scope: Scope) -> Index:
    if not scope.counters or scope.one_in(8):
        return symbol(scope)
    return scope.choices.pick(scope.counters[::-1])


def expression(scope: Scope, depth: int = 2) -> Index:
    pick, form = scope.choices.pick, scope.choices.integer(0, 6) if depth else 0
    if form < 2:
        return _leaf(scope)
    a = expression(scope, depth - 1)
    if form == 2:
        return plus(a, pick((1, -1, 2, -3, 4)))
    if form == 3:
        return _times(a, pick((2, -1, 3, 4, -2)))
    if form == 4:
        b = expression(scope, depth - 1)
        return Index(f"{a} + {b}", a.low + b.low, a.high + b.high)
    return _divided(a, pick(("floordiv", "mod", "ceildiv")), pick((2, 3, 4, 6)))


def within(scope: Scope, index: Index, size: int) -> Index:
    """Moved into a dimension of this size."""
    if index.high - index.low >= size:
        return _divided(index, "mod", size)
    least, most = -index.low, size - 1 - index.high
    return plus(index, min(max(scope.choices.pick((0, 0, 0, 1, 2, -1)), least), most))


def applied(indices: Sequence[Index], relations: Sequence[str] = ()) -> str:
    """A map with its operands, or with `relations` a set."""
    dimensions: dict[str, str] = {}
    symbols: dict[str, str] = {}

    def renamed(found: re.Match[str]) -> str:
        names, letter = (symbols, "s") if found[1] else (dimensions, "d")
        return names.setdefault(found[1] or found[2], f"{letter}{len(names)}")

    results = [_OPERAND.sub(renamed, index.text) for index in indices]
    head = f"({listed(dimensions.values())})[{listed(symbols.values())}]"
    operands = f"({listed(dimensions)})[{listed(symbols)}]"
    if relations:
        return f"affine_set<{head} : ({listed(f'{x} {how} 0' for x, how in zip(results, relations))})>{operands}"
    return f"affine_map<{head} -> ({listed(results)})>{operands}"


def value_of(scope: Scope, index: Index) -> Value:
    if found := _OPERAND.fullmatch(index.text):
        return Value(found[1] or found[2], "index")
    if index.text == str(index.low):
        return scope.number(index.low)
    return scope.emit(f"affine.apply {applied([index])}", "index")


def _publish(scope: Scope, value: Value, low: int, high: int, is_affine: bool = False) -> None:
    """Outside of loops, any index is a symbol. Within one, only `affine.apply` gives a dimension."""
    if not scope.buffers or is_affine:
        scope.counters.append(Index(value.name if scope.depth else f"symbol({value})", low, high))
    if scope.buffers:
        scope.values.remove(value)
        as_data(scope, value)


def as_data(scope: Scope, x: Value) -> None:
    """Let an integer take part in what is stored."""
    if x.element == scope.element:
        scope.values.append(x)
    elif scope.element == "index":
        scope.define(f"arith.index_cast {x} : {x.type} to index", "index")
    elif scope.element not in FLOATS:
        wide = x if x.element == "index" else scope.emit(f"arith.index_cast {x} : {x.type} to $", "index")
        scope.define(f"arith.index_cast {wide} : index to {scope.element}", scope.element)
    else:
        whole = scope.emit(f"arith.index_cast {x} : index to $", "i32") if x.element == "index" else x
        scope.define(f"arith.sitofp {whole} : {whole.type} to {scope.element}", scope.element)


def _apply(scope: Scope, name: str) -> None:
    index = expression(scope, 3)
    _publish(scope, scope.define(f"{name} {applied([index])}", "index")[0], index.low, index.high, is_affine=True)


def _extreme(scope: Scope, name: str) -> None:
    options = [expression(scope), fixed(scope.choices.integer(-1, 4)) if scope.one_in(2) else expression(scope)]
    options += [expression(scope)] if scope.one_in(4) else []
    best = min if name == "affine.min" else max
    (value,) = scope.define(f"{name} {applied(options)}", "index")
    _publish(scope, value, best(x.low for x in options), best(x.high for x in options))


def _basis(scope: Scope) -> tuple[list[int], list[str]]:
    sizes = [scope.choices.pick((2, 3, 4, 1, 2, 6)) for _ in range(scope.choices.integer(2, 3))]
    return sizes, [str(scope.number(size)) if scope.one_in(6) else str(size) for size in sizes]


def _digit(scope: Scope, size: int) -> Index:
    fitting = [x for x in scope.counters[::-1] if 0 <= x.low <= x.high < size]
    if fitting and not scope.one_in(4):
        return scope.choices.pick(fitting)
    return fixed(scope.choices.integer(0, size - 1)) if scope.one_in(4) else within(scope, _leaf(scope), size)


def _delinearize(scope: Scope, name: str) -> None:
    sizes, basis = _basis(scope)
    is_bounded = scope.choices.boolean()
    whole = _digit(scope, prod(sizes)) if is_bounded or scope.choices.boolean() else expression(scope, 1)
    text = (
        f"{name} {value_of(scope, whole)} into ({listed(basis[not is_bounded :])}) : {listed(['index'] * len(sizes))}"
    )
    stride = prod(sizes[1:])
    ranges = [(whole.low // stride, whole.high // stride), *((0, size - 1) for size in sizes[1:])]
    for value, (low, high) in zip(scope.define(text, *["index"] * len(sizes)), ranges):
        _publish(scope, value, low, high)


def _linearize(scope: Scope, name: str) -> None:
    sizes, basis = _basis(scope)
    is_disjoint = scope.choices.boolean()
    digits = [_digit(scope, size) if is_disjoint or scope.choices.boolean() else _leaf(scope) for size in sizes]
    strides = [prod(sizes[n + 1 :]) for n in range(len(sizes))]
    operands = listed([value_of(scope, digit) for digit in digits])
    text = f"{name} {'disjoint ' * is_disjoint}[{operands}] by ({listed(basis[scope.choices.boolean() :])}) : index"
    low, high = (sum(getattr(x, end) * stride for x, stride in zip(digits, strides)) for end in ("low", "high"))
    _publish(scope, scope.define(text, "index")[0], low, high)


FAMILIES = (
    Family(_apply, ["affine.apply"], weight=2),
    Family(_extreme, ["affine.min", "affine.max"]),
    Family(_delinearize, ["affine.delinearize_index"], since=20),
    Family(_linearize, ["affine.linearize_index"], since=20),
)
