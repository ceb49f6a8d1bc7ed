"""A form as bit-vectors, for Z3. Each is signed, and just wide enough for its range."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import z3

from tosaref.terms.evaluation import Step
from tosaref.terms.float_values import SATURATED, Format
from tosaref.terms.forms import Form
from tosaref.terms.graph import Op
from tosaref.terms.normal_forms import signed_width

_ROUNDINGS = {"even": z3.RNE, "floor": z3.RTN, "ceil": z3.RTP, "trunc": z3.RTZ}
_ARITHMETIC = {"add": z3.fpAdd, "sub": z3.fpSub, "mul": z3.fpMul, "div": z3.fpDiv}
_MOST_WORK = 2**32 - 1


def _sized(x: Any, width: int) -> Any:
    if x.size() == width:
        return x
    return z3.SignExt(width - x.size(), x) if x.size() < width else z3.Extract(width - 1, 0, x)


def _number(value: int, like: Any) -> Any:
    return z3.BitVecVal(value, like.size(), like.ctx)


def _bit(condition: Any) -> Any:
    return z3.If(condition, z3.BitVecVal(1, 2, condition.ctx), z3.BitVecVal(0, 2, condition.ctx))


def _sum(factors: tuple[int, ...], *operands: Any) -> Any:
    total = _number(factors[0], operands[0])
    for factor, operand in zip(factors[1:], operands):
        scaled = operand if abs(factor) == 1 else operand * abs(factor)
        total = total + scaled if factor > 0 else total - scaled
    return total


def _floor(divisor: int, a: Any) -> Any:
    a = _sized(a, max(a.size(), divisor.bit_length() + 1))
    if divisor.bit_count() == 1:
        return a >> divisor.bit_length() - 1
    return z3.If(a < 0, ~z3.UDiv(~a, _number(divisor, a)), z3.UDiv(a, _number(divisor, a)))


def _quotient(_: None, a: Any, b: Any) -> Any:
    return z3.If(b == 0, b, a / b)


def _wrap(to: tuple[int, int], a: Any) -> Any:
    return _sized(a, to[0]) if to[1] else z3.ZeroExt(1, _sized(a, to[0]))


def _choice(_: None, index: Any, *entries: Any) -> Any:
    level = list(entries)
    for bit in range((len(entries) - 1).bit_length()):
        odd = z3.Extract(bit, bit, index) == 1 if bit < index.size() else z3.BoolVal(False, index.ctx)
        level = [z3.If(odd, level[min(at + 1, len(level) - 1)], level[at]) for at in range(0, len(level), 2)]
    return level[0]


def _table(row: Any, index: Any) -> Any:
    width = signed_width(int(row.numbers.min()), int(row.numbers.max()))
    return _choice(None, index, *(z3.BitVecVal(number, width, index.ctx) for number in row.numbers.tolist()))


def _bit_length(_: None, a: Any) -> Any:
    return reduce(lambda rest, n: z3.If(z3.Extract(n, n, a) == 1, _number(n + 1, a), rest), range(a.size()), a)


def _popcount(_: None, a: Any) -> Any:
    return sum(z3.ZeroExt(a.size().bit_length() + 1, z3.Extract(n, n, a)) for n in range(a.size()))


def _float(parameter: tuple[str, Format | None, Format | None], *operands: Any) -> Any:
    what, source, target = parameter
    context = operands[0].ctx
    nearest = z3.RNE(context)
    sort, result = (f and z3.FPSort(f.exponent, f.fraction + 1, context) for f in (source, target))
    xs = [z3.fpBVToFP(_sized(x, source.width), sort, context) for x in operands] if source else []
    if not target:
        wide = z3.fpToSBV(z3.RTZ(context), xs[0], z3.BitVecSort(SATURATED.bit_length() + 1, context), context)
        limit = z3.FPVal(float(SATURATED), None, z3.Float64(context), context)
        huge = z3.fpGEQ(z3.fpAbs(z3.fpFPToFP(nearest, xs[0], limit.sort(), context), context), limit, context)
        end = z3.If(z3.fpIsNegative(xs[0], context), _number(-SATURATED, wide), _number(SATURATED, wide))
        return z3.If(z3.fpIsNaN(xs[0], context), _number(0, wide), z3.If(huge, end, wide))
    if not source:
        value = z3.fpSignedToFP(nearest, _sized(operands[0], max(operands[0].size(), 64)), result, context)
    elif what in _ROUNDINGS:
        value = z3.fpRoundToIntegral(_ROUNDINGS[what](context), xs[0], context)
    elif what in _ARITHMETIC:
        value = _ARITHMETIC[what](nearest, *xs, context)
    else:
        value = z3.fpFPToFP(nearest, xs[0], result, context)
    bits = z3.fpToIEEEBV(value, context)
    return z3.ZeroExt(1, z3.If(z3.fpIsNaN(value, context), _number(target.nan, bits), bits))


_ENCODINGS: dict[Op, Callable[..., Any]] = {
    Op.SUM: _sum,
    Op.PRODUCT: lambda _, a, b: a * b,
    Op.FLOOR: _floor,
    Op.QUOTIENT: _quotient,
    Op.LEFT: lambda _, a, b: a << b,
    Op.RIGHT: lambda _, a, b: a >> b,
    Op.WRAP: _wrap,
    Op.AND: lambda _, a, b: a & b,
    Op.OR: lambda _, a, b: a | b,
    Op.XOR: lambda _, a, b: a ^ b,
    Op.NEGATIVE: lambda _, a: _bit(a < 0),
    Op.ZERO: lambda _, a: _bit(a == 0),
    Op.SELECT: lambda _, condition, a, b: z3.If(condition != 0, a, b),
    Op.MINIMUM: lambda _, a, b: z3.If(a < b, a, b),
    Op.MAXIMUM: lambda _, a, b: z3.If(a < b, b, a),
    Op.TABLE: _table,
    Op.CHOICE: _choice,
    Op.BIT_LENGTH: _bit_length,
    Op.POPCOUNT: _popcount,
    Op.FLOAT: _float,
}


def _encoded(step: Step, operands: list[Any]) -> Any:
    width = signed_width(step.low, step.high)
    if step.op in (Op.SUM, Op.PRODUCT):
        operands = [_sized(x, width) for x in operands]
    elif len(operands) > 1:
        common = max(width, *(x.size() for x in operands))
        operands = [_sized(x, common) for x in operands]
    return _sized(_ENCODINGS[step.op](step.parameter, *operands), width)


def solve(form: Form, work: int) -> tuple[bool | None, list[int], int]:
    """Whether the form has a solution, its variables' values if so, and the work spent."""
    if any(f and not f.has_infinity for step in form.steps if step.op is Op.FLOAT for f in step.parameter[1:]):
        return None, [], 0
    # A context of its own makes the answer and its cost independent of earlier questions.
    context = z3.Context()
    floats = any(step.op is Op.FLOAT for step in form.steps)
    solver = z3.SolverFor("QF_FPBV" if floats else "QF_BV", context)
    solver.set(rlimit=min(max(work, 1), _MOST_WORK), ctrl_c=False)
    values: list[Any] = []
    variables = []
    for step in form.steps:
        width = signed_width(step.low, step.high)
        if step.op is Op.CONSTANT:
            value = z3.BitVecVal(step.low, width, context)
        elif step.op is Op.VARIABLE:
            value = z3.BitVec(f"v{len(values)}", width, context)
            variables.append(value)
            solver.add(value >= step.low, value <= step.high)
        else:
            value = _encoded(step, [values[position] for position in step.operands])
        values.append(value)
    solver.add(*(values[goal] != 0 for goal in form.goals))
    answer = solver.check()
    statistics = solver.statistics()
    spent = int(statistics.get_key_value("rlimit count")) if "rlimit count" in statistics.keys() else 0  # noqa: SIM118
    if answer != z3.sat:
        return (False if answer == z3.unsat else None), [], spent
    model = solver.model()
    return True, [model.eval(variable, model_completion=True).as_signed_long() for variable in variables], spent
