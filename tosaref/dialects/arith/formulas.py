"""arith on single defined scalars, in Python's own integers. The kernels stay the definition."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tosaref.dialects.arith.flags import Exactness, FastMath, FloatComparison, IntegerComparison, Overflow, Sign
from tosaref.ir import Operation
from tosaref.ir.formulas import FLOATS, WIDTHS, Formula

_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_NEGATIONS = {"une": "oeq", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt"}


def _width(op: Operation) -> int:
    """Of its first operand. It is 0 for what is no plain integer."""
    return WIDTHS.get(op.operands[0].type, 0)


def _promises(op: Operation) -> bool:
    return bool(Overflow.of(op).overflowFlags or Exactness.of(op).isExact or Sign.of(op).nonNeg)


def _wrapped(value: str, width: int, guard: str = "") -> Formula:
    half = 2 ** (width - 1)
    wrap = f"if not {-half} <= {{r}} < {half}: {{r}} = ({{r}} + {half}) % {2 * half} - {half}"
    return Formula(f"{{r}} = {value}\n{wrap}", guard)


def _unsigned(operand: int, width: int) -> str:
    return f"({{{operand}}} & {2**width - 1})"


def _fitting(op: Operation, value: str, width: int, guard: str = "") -> Formula:
    """For an operation that wraps, or that promises not to have to."""
    flags, half = Overflow.of(op).overflowFlags, 2 ** (width - 1)
    if not flags:
        return _wrapped(value, width, guard)
    signs = [f"{{{n}}} >= 0" for n in range(len(op.operands)) if "nuw" in flags]
    fits = f"{0 if 'nuw' in flags else -half} <= (t := {value}) < {half}"
    return Formula("{r} = t", " and ".join(filter(None, (guard, *signs, fits))))


def _arithmetic(symbol: str, op: Operation) -> Formula | None:
    return _fitting(op, f"{{0}} {symbol} {{1}}", _width(op)) if _width(op) > 1 else None


def _bitwise(symbol: str, op: Operation) -> Formula | None:
    return Formula(f"{{r}} = {{0}} {symbol} {{1}}") if _width(op) else None


def _usually(value: str, guard: str, op: Operation) -> Formula | None:
    """For a result that cannot leave its type where the guard holds."""
    plain = _width(op) > 1 and not _promises(op)
    return Formula(f"{{r}} = {value}", guard.replace("WIDTH", str(_width(op)))) if plain else None


def _shift_left(op: Operation) -> Formula | None:
    return _fitting(op, "{0} << {1}", _width(op), f"0 <= {{1}} < {_width(op)}") if _width(op) > 1 else None


def _shift_in_zeros(op: Operation) -> Formula | None:
    return _usually(f"{_unsigned(0, _width(op))} >> {{1}} if {{1}} else {{0}}", "0 <= {1} < WIDTH", op)


def _cmpi(op: Operation) -> Formula | None:
    predicate, width = IntegerComparison.of(op).predicate, _width(op)
    if width < (1 if predicate in _RELATIONS else 2):
        return None
    left, right = (_unsigned(n, width) if predicate[0] == "u" else f"{{{n}}}" for n in range(2))
    return Formula(f"{{r}} = {left} {_RELATIONS[predicate[-2:]]} {right}")


def _resize(signed: bool, op: Operation) -> Formula | None:
    source, target = _width(op), WIDTHS.get(op.results[0].type)
    if not source or not target or _promises(op):
        return None
    if target == 1:
        return Formula("{r} = {0} & 1 == 1")
    if source == 1:
        return Formula(f"{{r}} = {-1 if signed else 1} if {{0}} else 0")
    if target < source:
        return _wrapped("{0}", target)
    return Formula(f"{{r}} = {'{0}' if signed or target == source else _unsigned(0, source)}")


def _floating(value: str, op: Operation) -> Formula | None:
    """NumPy's scalars round as the kernel does."""
    plain = op.operands[0].type in FLOATS and FastMath.of(op).fastmath.isdisjoint(("nnan", "ninf"))
    return Formula(f"{{r}} = {value}") if plain else None


def _float_extreme(symbol: str, op: Operation) -> Formula | None:
    """The kernel deals with NaN, and with zeros of either sign."""
    formula = _floating(f"{{0}} if {{0}} {symbol} {{1}} else {{1}}", op)
    return formula and formula._replace(guard="{0} < {1} or {0} > {1}")


def _cmpf(op: Operation) -> Formula | None:
    predicate = FloatComparison.of(op).predicate
    ordered = _NEGATIONS.get(predicate, predicate)
    if ordered not in _NEGATIONS.values():
        return None
    return _floating(f"{'bool' if ordered == predicate else 'not '}({{0}} {_RELATIONS[ordered[1:]]} {{1}})", op)


def choice(op: Operation) -> Formula:
    """Of `arith.select`."""
    return Formula("{r} = {1} if {0} else {2}")


_GREATER, _LESSER = "{0} if {0} > {1} else {1}", "{0} if {0} < {1} else {1}"
_NO_SIGNS, _NATURAL = "{0} >= 0 and {1} >= 0", "{0} >= 0 and {1} > 0"

FORMULAS: dict[str, Callable[[Operation], Formula | None]] = {
    "arith.addi": partial(_arithmetic, "+"),
    "arith.subi": partial(_arithmetic, "-"),
    "arith.muli": partial(_arithmetic, "*"),
    "arith.andi": partial(_bitwise, "&"),
    "arith.ori": partial(_bitwise, "|"),
    "arith.xori": partial(_bitwise, "^"),
    "arith.maxsi": partial(_usually, _GREATER, ""),
    "arith.minsi": partial(_usually, _LESSER, ""),
    "arith.maxui": partial(_usually, _GREATER, _NO_SIGNS),
    "arith.minui": partial(_usually, _LESSER, _NO_SIGNS),
    "arith.shli": _shift_left,
    "arith.shrsi": partial(_usually, "{0} >> {1}", "0 <= {1} < WIDTH"),
    "arith.shrui": _shift_in_zeros,
    "arith.divsi": partial(_usually, "{0} // {1} if {0} >= 0 else -(-{0} // {1})", "{1} > 0"),
    "arith.remsi": partial(_usually, "{0} % {1} if {0} >= 0 else -(-{0} % {1})", "{1} > 0"),
    "arith.floordivsi": partial(_usually, "{0} // {1}", "{1} > 0"),
    "arith.ceildivsi": partial(_usually, "-(-{0} // {1})", "{1} > 0"),
    "arith.divui": partial(_usually, "{0} // {1}", _NATURAL),
    "arith.remui": partial(_usually, "{0} % {1}", _NATURAL),
    "arith.cmpi": _cmpi,
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.index_cast"), partial(_resize, True)),
    **dict.fromkeys(("arith.extui", "arith.index_castui"), partial(_resize, False)),
    "arith.addf": partial(_floating, "{0} + {1}"),
    "arith.subf": partial(_floating, "{0} - {1}"),
    "arith.mulf": partial(_floating, "{0} * {1}"),
    "arith.divf": partial(_floating, "{0} / {1}"),
    "arith.negf": partial(_floating, "-{0}"),
    **dict.fromkeys(("arith.maximumf", "arith.maxnumf"), partial(_float_extreme, ">")),
    **dict.fromkeys(("arith.minimumf", "arith.minnumf"), partial(_float_extreme, "<")),
    "arith.cmpf": _cmpf,
}
