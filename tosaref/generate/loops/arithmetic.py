"""Operations of arith, math and index. Their flags may give poison, but a divisor is seldom zero."""

from __future__ import annotations

from tosaref.generate.kernels.text import Value
from tosaref.generate.loops.scope import FLOATS, INTEGERS, Family, Scope, named, width

_FIXED = tuple(element for element in INTEGERS if element != "index")
_ORDERS = ("slt", "ult", "eq", "ne", "sle", "sgt", "sge", "ule", "ugt", "uge")
_FLOAT_ORDERS = ("olt", "ogt", "oeq", "one", "ole", "oge", "ult", "ugt", "ueq", "une", "ule", "uge", "ord", "uno")
_WRAPS = (" overflow<nsw>", " overflow<nuw>", " overflow<nsw, nuw>")
_FLAGS = {
    **dict.fromkeys(named("arith", "addi subi muli shli"), (18, _WRAPS)),
    **dict.fromkeys(named("arith", "divsi divui shrsi shrui"), (22, (" exact",))),
    **dict.fromkeys(named("arith", "extui uitofp index_castui"), (23, (" nneg",))),
    "arith.trunci": (21, _WRAPS),
}
"""The first release in which an operation has flags, and the flags."""


def _flags(scope: Scope, name: str) -> str:
    since, flags = _FLAGS.get(name, (0, ()))
    return scope.choices.pick(flags) if flags and scope.release >= since and scope.one_in(scope.flags_in) else ""


def _apply(scope: Scope, name: str, a: Value, b: Value) -> None:
    suffix = "" if name.startswith("index.") else f"{_flags(scope, name)} : {a.type}"
    scope.define(f"{name} {a}, {b}{suffix}", a.element)


def _binary(scope: Scope, name: str) -> None:
    _apply(scope, name, *scope.pair())


def _with_constants(scope: Scope, name: str) -> None:
    """Two or three in a row, whose constants a rewrite can merge."""
    for _ in range(scope.choices.integer(2, 3)):
        a, b = scope.operand(), scope.constant(scope.element)
        _apply(scope, name, *((b, a) if scope.one_in(3) else (a, b)))
        name = scope.choices.pick((name, "arith.addi", "arith.subi", "arith.muli"))


def clamp(scope: Scope) -> None:
    """Gives a value a range that an analysis can know."""
    sign = scope.choices.pick(("si", "ui"))
    for name in scope.choices.pick((("max", "min"), ("min",), ("max",))):
        _apply(scope, f"arith.{name}{sign}", scope.operand(), scope.constant(scope.element))


def thresholds(scope: Scope) -> None:
    """Compares the latest value with several constants. A range that is too tight decides one of them wrongly."""
    x = scope.values[-1]
    for _ in range(6 * (x.element in INTEGERS)):
        scope.define(f"arith.cmpi {scope.choices.pick(_ORDERS)}, {x}, {scope.constant(x.element)} : {x.type}", "i1")


def _division(scope: Scope, name: str) -> None:
    a, form = scope.operand(), scope.choices.integer(0, 3)
    if form < 2:
        b = scope.constant(a.element, (3, 1, -1, -3, 7, -5) if width(a.element) < 3 else (2, 1, 3, -2, -1, 4, -3, 7))
    elif form == 2:
        odd = scope.constant(a.element, (1, 3, -7))
        b = scope.emit(f"arith.ori {scope.other()}, {odd} : $", a.element, a.shape)
    else:
        b = scope.other()
    _apply(scope, name, a, b)


def _shift(scope: Scope, name: str) -> None:
    a, bits = scope.operand(), width(scope.element)
    amount = scope.constant(a.element, (1 % bits, 0, 2 % bits, bits // 2, bits - 1))
    if scope.one_in(3):
        amount = scope.emit(f"arith.andi {scope.other()}, {amount} : $", a.element, a.shape)
    _apply(scope, name, a, amount)


def _unary(scope: Scope, name: str) -> None:
    scope.define(f"{name} {scope.operand()} : {scope.type(scope.element)}", scope.element)


def _extended(scope: Scope, name: str) -> None:
    a, b = scope.pair()
    if name == "arith.addui_extended":
        scope.define(f"{name} {a}, {b} : {a.type}, {scope.type('i1')}", a.element, "i1")
    else:
        scope.define(f"{name} {a}, {b} : {a.type}", a.element, a.element)
    if scope.choices.boolean():
        scope.used.add(scope.choices.pick(scope.values[-2:]))


def comparison(scope: Scope, name: str = "") -> Value:
    a, b = scope.pair()
    order = scope.choices.pick(_FLOAT_ORDERS if a.element in FLOATS else _ORDERS)
    if name == "index.cmp":
        return scope.define(f"{name} {order}({a}, {b})", "i1")[0]
    return scope.define(f"arith.cmp{'f' if a.element in FLOATS else 'i'} {order}, {a}, {b} : {a.type}", "i1")[0]


def _compare(scope: Scope, name: str) -> None:
    comparison(scope, name)


def _select(scope: Scope, name: str) -> None:
    condition = scope.operand("i1") if scope.one_in(3) else comparison(scope)
    scope.used.add(condition)
    a, b = scope.pair()
    scope.define(f"{name} {condition}, {a}, {b} : {f'{condition.type}, ' * bool(scope.shape)}{a.type}", a.element)


def _targets(name: str, element: str) -> list[str]:
    """What a cast can make of an element type."""
    bits, is_float = width(element), element in FLOATS
    kin = FLOATS if is_float else _FIXED
    if "cast" in name and name != "arith.bitcast":
        return list(_FIXED) if element == "index" else ["index"]
    if name == "arith.bitcast":
        return [other for other in (*_FIXED, *FLOATS) if width(other) == bits]
    if "ext" in name or "trunc" in name:
        return [other for other in kin if (width(other) > bits if "ext" in name else width(other) < bits)]
    return list(_FIXED if is_float else FLOATS)


def _cast(scope: Scope, name: str) -> None:
    """Later operations work on the new type, and so may cast back."""
    x, targets = scope.operand(), _targets(name, scope.element)
    seen = [value.element for value in scope.values if value.element in targets]
    target = scope.choices.pick(seen if seen and scope.choices.boolean() else targets)
    scope.define(f"{name} {x}{_flags(scope, name)} : {x.type} to {scope.type(target)}", target)
    scope.element = scope.element if scope.buffers else target


def _widened(scope: Scope, name: str) -> None:
    """An operation in a wider type, as C's promotions give. It comes back whole, or as its upper half."""
    narrow, pick = scope.element, scope.choices.pick
    extensions = ("arith.extf",) if narrow in FLOATS else ("arith.extsi", "arith.extui")
    first, wide = pick(extensions), pick(_targets(extensions[0], narrow))
    a, b = (
        scope.emit(f"{how} {x}{_flags(scope, how)} : {x.type} to $", wide, x.shape)
        for x, how in zip(scope.pair(), (first, pick((first, *extensions))))
    )
    _apply(scope, name, a, scope.constant(wide) if scope.one_in(4) else b)
    if narrow not in FLOATS and scope.one_in(3):
        half = scope.constant(wide, (width(narrow),))
        _apply(scope, pick(("arith.shrui", "arith.shrsi")), scope.values.pop(), half)
    if not scope.one_in(3):
        back, x = "arith.truncf" if narrow in FLOATS else "arith.trunci", scope.values.pop()
        scope.define(f"{back} {x}{_flags(scope, back)} : {x.type} to {scope.type(narrow)}", narrow)


def _casts(names: list[str], elements: tuple[str, ...]) -> list[Family]:
    return [Family(_cast, [name], [each for each in elements if _targets(name, each)]) for name in names]


FAMILIES = (
    Family(_binary, named("arith", "addi subi muli"), INTEGERS, weight=6),
    Family(_with_constants, named("arith", "addi subi muli"), INTEGERS, weight=2),
    Family(_binary, named("arith", "andi ori xori maxsi minsi maxui minui"), INTEGERS, weight=5),
    Family(_division, named("arith", "divsi divui remsi remui ceildivsi ceildivui floordivsi"), INTEGERS, weight=4),
    Family(
        _widened, named("arith", "addi subi muli andi xori maxsi minui"), ("i32", "i8", "i1", "i16", "i4"), weight=3
    ),
    Family(_widened, named("arith", "addf mulf maximumf minnumf"), ("f32", "f16", "bf16")),
    Family(_shift, named("arith", "shli shrsi shrui"), INTEGERS, weight=2),
    Family(_extended, named("arith", "addui_extended mulsi_extended mului_extended"), _FIXED),
    Family(_unary, named("math", "absi ctlz cttz ctpop"), _FIXED),
    Family(_compare, ["arith.cmpi"], INTEGERS, weight=3),
    Family(_select, ["arith.select"], weight=2),
    *_casts(named("arith", "extsi extui trunci trunci sitofp uitofp"), _FIXED),
    *_casts(named("arith", "index_cast index_castui"), INTEGERS),
    *_casts(named("arith", "extf truncf fptosi fptoui"), FLOATS),
    *_casts(["arith.bitcast"], ("i32", "i16", "i64", *FLOATS)),
    Family(_binary, named("arith", "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"), FLOATS, weight=4),
    Family(_unary, ["arith.negf", *named("math", "absf ceil floor round roundeven trunc")], FLOATS, weight=2),
    Family(_binary, ["math.copysign"], FLOATS),
    Family(_compare, ["arith.cmpf"], FLOATS, weight=3),
)
SCALAR_FAMILIES = (
    Family(_binary, named("index", "add sub mul and or xor maxs mins maxu minu"), ["index"], weight=5),
    Family(_division, named("index", "divs divu rems remu ceildivs ceildivu floordivs"), ["index"], weight=4),
    Family(_shift, named("index", "shl shrs shru"), ["index"]),
    Family(_compare, ["index.cmp"], ["index"], weight=2),
    *_casts(named("index", "casts castu"), INTEGERS),
)
"""These take no vectors."""
