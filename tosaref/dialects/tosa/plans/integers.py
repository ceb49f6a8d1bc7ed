"""Arithmetic on small tensors, in a width that cannot overflow. A range is checked only if the operands leave it open.

Each function serves Python's integers and arrays of i64 alike.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from tosaref.dialects.tosa.numerics import width_of
from tosaref.dialects.tosa.plans.plan import Held, Plan, Tensor, guarded
from tosaref.ir import Kernel

SMALL = 2**13
"""Elements beyond which widening costs more than it saves."""
_OF_LIST: dict[np.ufunc, Callable[[list[int]], int]] = {np.maximum: max, np.minimum: min, np.add: sum}


def _suits(result: Tensor, *operands: Tensor) -> bool:
    tensors = (result, *operands)
    ranked = all(x.size == 1 or len(x.shape) == len(result.shape) for x in operands)
    return ranked and all(x.signed and x.dtype.itemsize <= 4 and x.size <= SMALL for x in tensors)


def _made(result: Tensor, low: int, high: int, register: int) -> Tensor:
    tensor = result.narrowed(low, high)
    tensor.registers[Held.WIDE] = register
    return tensor


def _within(plan: Plan, x: Tensor, low: int, high: int) -> Tensor:
    if low <= x.low and x.high <= high:
        return x
    ends = (min(max(end, low), high) for end in (x.low, x.high))
    return _made(x, next(ends), next(ends), guarded(plan, plan.held(x, Held.WIDE), low, high))


def _exact(plan: Plan, function: Kernel, result: Tensor, x: Tensor, y: Tensor, wraps: bool = False) -> Tensor | None:
    """The function is monotone in each operand. What does not fit the result breaks a `REQUIRE`, unless it `wraps`."""
    if not _suits(result, x, y):
        return None
    corners = [function(*corner) for corner in product((x.low, x.high), (y.low, y.high))]
    register = plan.step(function, plan.held(x, Held.WIDE), plan.held(y, Held.WIDE))
    exact, low, high = _made(result, min(corners), max(corners), register), result.low, result.high
    if wraps and (exact.low < low or exact.high > high):
        return _made(result, low, high, plan.step(lambda x: ((x - low) & (high - low)) + low, register))
    return _within(plan, exact, low, high)


def add(plan: Plan, result: Tensor, x: Tensor, y: Tensor) -> Tensor | None:
    return _exact(plan, operator.add, result, x, y)


def sub(plan: Plan, result: Tensor, x: Tensor, y: Tensor) -> Tensor | None:
    return _exact(plan, operator.sub, result, x, y)


def mul(plan: Plan, result: Tensor, x: Tensor, y: Tensor, shift: Tensor, *, as_scale: bool) -> Tensor | None:
    if not (amount := shift.low):
        return _exact(plan, operator.mul, result, x, y, wraps=True)
    if as_scale or not 0 < amount <= 62 or not x.dtype == result.dtype == np.int32:
        return None
    half = 1 << (amount - 1)
    return _exact(plan, lambda x, y: (x * y + half) >> amount, result, x, y)


def _shifted(plan: Plan, function: Kernel, result: Tensor, x: Tensor, amount: Tensor) -> Tensor | None:
    if not _suits(result, x, amount):
        return None
    return _exact(plan, function, result, x, _within(plan, amount, 0, width_of(result.element) - 1), wraps=True)


def left_shift(plan: Plan, result: Tensor, x: Tensor, amount: Tensor) -> Tensor | None:
    return _shifted(plan, operator.lshift, result, x, amount)


def right_shift(plan: Plan, result: Tensor, x: Tensor, amount: Tensor, *, round: bool) -> Tensor | None:
    return _shifted(plan, (lambda x, n: (x + (1 << n >> 1)) >> n) if round else operator.rshift, result, x, amount)


def clz(plan: Plan, result: Tensor, x: Tensor) -> Tensor | None:
    if not _suits(result, x):
        return None
    width, mask = width_of(result.element), result.high - result.low

    def zeros(x: Any) -> Any:
        return width - ((x & mask).bit_length() if type(x) is int else np.frexp(x & mask)[1].astype(np.int64))

    return _made(result, 0, width, plan.step(zeros, plan.held(x, Held.WIDE)))


def _reduced(plan: Plan, combine: np.ufunc, result: Tensor, x: Tensor, axis: int, times: int = 1) -> Tensor | None:
    """Every partial result is within `times` the range of the operand, or between that and 0."""
    low, high, single = x.low * times, x.high * times, result.size == 1
    if not _suits(result, x) or x.size == 1 or low < result.low or high > result.high:
        return None

    of_list = _OF_LIST[combine] if single and x.size <= 64 else None

    def reduce(x: Any) -> Any:
        if of_list:
            return of_list(x.ravel().tolist())
        found = combine.reduce(x, axis, None, None, True)
        return found.item() if single else found

    return _made(result, low, high, plan.step(reduce, plan.held(x, Held.WIDE)))


def reduce_max(plan: Plan, result: Tensor, x: Tensor, *, axis: int) -> Tensor | None:
    return _reduced(plan, np.maximum, result, x, axis)


def reduce_min(plan: Plan, result: Tensor, x: Tensor, *, axis: int) -> Tensor | None:
    return _reduced(plan, np.minimum, result, x, axis)


def reduce_sum(plan: Plan, result: Tensor, x: Tensor, *, axis: int) -> Tensor | None:
    return _reduced(plan, np.add, result, x, axis, x.shape[axis])
