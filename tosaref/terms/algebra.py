"""Arrays of terms, and their way in and out of run-time values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tosaref.ir import FLOAT_DTYPES, Array, Type, dtype_of, is_float
from tosaref.ir.types import bit_width, integer_range
from tosaref.runtime.shadows import HANDLE, TERMS, UNDEFINED
from tosaref.runtime.values import Shadowed, data_of, shadowed
from tosaref.terms.evaluation import values_at
from tosaref.terms.graph import FALSE, TRUE, NotModelledError, Op
from tosaref.terms.normal_forms import Builder
from tosaref.terms.products import matrix_product

_ID = np.dtype(np.int32)
_FEW = 64
"""Up to so many elements, it does not pay to look for repeats."""


def each(function: Callable[..., int], *arrays: Array) -> Array:
    """The ids that a scalar function gives for arrays of ids that broadcast together."""
    if not any(array.ndim for array in arrays):
        return np.asarray(function(*map(int, arrays)), _ID)
    arrays = np.broadcast_arrays(*arrays)
    shape, flat = arrays[0].shape, [array.ravel() for array in arrays]
    if len(flat[0]) <= _FEW or len(flat) > 2:
        return np.array(list(map(function, *(array.tolist() for array in flat))), _ID).reshape(shape)
    _, first, where = np.unique(flat[0].astype(np.int64) << 32 | flat[-1], return_index=True, return_inverse=True)
    return np.array(list(map(function, *(array[first].tolist() for array in flat))), _ID)[where].reshape(shape)


def _binary(method: Callable[..., int], *before: Any, swap: bool = False) -> Callable[[Terms, Any], Terms]:
    def apply(self: Terms, other: Any) -> Terms:
        operands = (other, self) if swap else (self, other)
        return self.algebra.apply(partial(method, self.algebra.graph, *before), *operands)

    return apply


@dataclass(frozen=True, slots=True, eq=False)
class Terms:
    """An array of terms, each with the condition under which it is poison. Poison spreads through every operator."""

    algebra: Algebra
    ids: Array
    poison: Array

    __array_ufunc__ = None
    __add__ = __radd__ = _binary(Builder.add)
    __sub__, __rsub__ = _binary(Builder.subtract), _binary(Builder.subtract, swap=True)
    __mul__ = __rmul__ = _binary(Builder.multiply)
    __and__ = __rand__ = _binary(Builder.bitwise, Op.AND)
    __or__ = __ror__ = _binary(Builder.bitwise, Op.OR)
    __xor__ = __rxor__ = _binary(Builder.bitwise, Op.XOR)
    __lshift__, __rlshift__ = _binary(Builder.shift, Op.LEFT), _binary(Builder.shift, Op.LEFT, swap=True)
    __rshift__, __rrshift__ = _binary(Builder.shift, Op.RIGHT), _binary(Builder.shift, Op.RIGHT, swap=True)
    __floordiv__, __rfloordiv__ = _binary(Builder.floor_quotient), _binary(Builder.floor_quotient, swap=True)
    __lt__, __gt__ = _binary(Builder.less), _binary(Builder.less, swap=True)
    __le__, __ge__ = _binary(Builder.at_most), _binary(Builder.at_most, swap=True)
    eq, quotient = _binary(Builder.equal), _binary(Builder.quotient)
    minimum, maximum = _binary(Builder.extreme, Op.MINIMUM), _binary(Builder.extreme, Op.MAXIMUM)

    def _unary(self, method: Callable[..., int], *after: int) -> Terms:
        graph = self.algebra.graph
        return Terms(self.algebra, each(lambda term: method(graph, term, *after), self.ids), self.poison)

    def __bool__(self) -> bool:
        raise NotModelledError("a decision depends on an input")

    def __neg__(self) -> Terms:
        return self._unary(Builder.affine, -1)

    def __abs__(self) -> Terms:
        return self._unary(Builder.magnitude)

    def __invert__(self) -> Terms:
        """The negation of a condition."""
        return self._unary(lambda graph, term: graph.negation(graph.truth(term)))

    def ne(self, other: Any) -> Terms:
        return ~self.eq(other)

    def clamp(self, low: Any, high: Any) -> Terms:
        return self.maximum(low).minimum(high)

    def wrap(self, width: int, signed: bool = True) -> Terms:
        least = -(1 << width >> 1) * signed
        return self if self._all_within(least, width) else self._unary(Builder.wrap, width, least)

    def fits(self, width: int, signed: bool = True) -> Terms:
        least = -(1 << width >> 1) * signed
        if self._all_within(least, width):
            return self.algebra.terms(np.full(self.shape, TRUE), self.poison)
        return self._unary(Builder.within, least, least + (1 << width) - 1)

    def _all_within(self, least: int, width: int) -> bool:
        graph, ids = self.algebra.graph, self.ids.ravel().tolist()
        low, high = min(map(graph.low.__getitem__, ids), default=0), max(map(graph.high.__getitem__, ids), default=0)
        return least <= low and high < least + (1 << width)

    def bit_length(self) -> Terms:
        return self._unary(Builder.bit_length)

    def popcount(self) -> Terms:
        return self._unary(Builder.popcount)

    def select(self, chosen: Any, other: Any) -> Terms:
        """The poison of the arm that is not taken does not spread."""
        algebra = self.algebra
        a, b = algebra.constant(chosen), algebra.constant(other)
        result = algebra.apply(algebra.graph.select, self, a.defined(), b.defined())
        if not (a.poison.any() or b.poison.any()):
            return result
        return result.poisoned(algebra.terms(each(algebra.graph.select, self.ids, a.poison, b.poison)))

    def is_poison(self) -> Terms:
        return self.algebra.terms(self.poison)

    def defined(self) -> Terms:
        return self.algebra.terms(self.ids)

    def poisoned(self, condition: Any) -> Terms:
        condition = self.algebra.constant(condition)
        poison = self.algebra.either(self.poison, each(self.algebra.graph.truth, condition.ids), condition.poison)
        return self.algebra.terms(self.ids, poison)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.ids.shape)

    def moved(self, move: Callable[[Array], Array]) -> Terms:
        return self.algebra.rearranged(move, self)

    def __getitem__(self, index: Any) -> Terms:
        return self.moved(lambda array: array[index])

    def reshape(self, shape: Sequence[int] | int) -> Terms:
        return self.moved(lambda array: array.reshape(shape))

    def bounds(self) -> tuple[Array, Array]:
        graph = self.algebra.graph
        return _looked_up(graph.low, self.ids), _looked_up(graph.high, self.ids)

    def known(self) -> Array | None:
        """The numbers, if all are constant."""
        graph = self.algebra.graph
        if any(graph.low[term] != graph.high[term] for term in self.ids.flat[:_FEW].tolist()):
            return None
        low, high = self.bounds()
        if np.any(low != high):
            return None
        return low.astype(np.int64) if np.all((low >= -(2**63)) & (low < 2**63)) else low

    def sum(self, axis: int | Sequence[int] | None = None) -> Terms:
        graph = self.algebra.graph
        axes = tuple(range(self.ids.ndim)) if axis is None else tuple(np.atleast_1d(axis).tolist())
        ids = _reduced(lambda row: graph.linear(0, [(term, 1) for term in row]), self.ids, axes)
        return self.algebra.terms(ids, self.algebra.any_along(self.poison, axes))

    def __matmul__(self, other: Any) -> Terms:
        return self.algebra.product(self, other)

    def __rmatmul__(self, other: Any) -> Terms:
        return self.algebra.product(other, self)


def _looked_up(numbers: list[int], ids: Array) -> Array:
    distinct, where = np.unique(ids, return_inverse=True)
    return np.array([numbers[term] for term in distinct.tolist()], object)[where.ravel()].reshape(ids.shape)


def _reduced(function: Callable[[list[int]], int], ids: Array, axes: tuple[int, ...]) -> Array:
    moved = np.moveaxis(ids, axes, range(-len(axes), 0))
    shape = moved.shape[: ids.ndim - len(axes)]
    return np.array([function(moved[at].ravel().tolist()) for at in np.ndindex(shape)], _ID).reshape(shape)


def _transposed(array: Array) -> Array:
    return np.swapaxes(array, -1, -2)


def _range_of(type_: Type) -> tuple[int, int]:
    dtype = dtype_of(type_)
    if dtype in FLOAT_DTYPES.values():
        return 0, 2 ** bit_width(type_) - 1
    if dtype.kind not in "biu":
        raise NotModelledError(f"terms do not model {type_}")
    return integer_range(type_)


def _numbers(array: Any) -> Array:
    array = np.asarray(array)
    return array.view(f"u{array.itemsize}") if is_float(array) else array


def _elements(numbers: Array, type_: Type) -> Array:
    dtype = dtype_of(type_)
    return numbers.astype(f"u{dtype.itemsize}").view(dtype) if dtype in FLOAT_DTYPES.values() else numbers.astype(dtype)


class Algebra:
    """The terms of one proof. It is also the table of the shadows of the kind `TERMS`."""

    def __init__(self, limit: int = 8_000_000) -> None:
        self.graph = Builder(min(limit, TERMS.last - TERMS.first))
        self.required: list[int] = []
        """The conditions that TOSA's `REQUIRE`s ask for."""
        self.forbidden: list[int] = []
        """The conditions under which behaviour is undefined."""
        self._has_poison = False
        """Whether some run-time value has held a `POISONED` term."""

    def __len__(self) -> int:
        return len(self.graph.nodes)

    def terms(self, ids: Any, poison: Any = None) -> Terms:
        ids = np.asarray(ids, _ID)
        poison = np.zeros(ids.shape, _ID) if poison is None else np.asarray(poison, _ID)
        return Terms(self, ids, poison) if ids.shape == poison.shape else Terms(self, *np.broadcast_arrays(ids, poison))

    def constant(self, numbers: Any) -> Terms:
        """Terms are given back as they are."""
        if isinstance(numbers, Terms):
            return numbers
        if isinstance(numbers, int):
            return self.terms(self.graph.constant(int(numbers)))
        numbers = np.asarray(numbers)
        if numbers.dtype.kind not in "biuO" and numbers.size:
            raise TypeError(f"a term is an integer, not {numbers.dtype}")
        distinct, where = np.unique(numbers, return_inverse=True)
        ids = np.array([self.graph.constant(int(number)) for number in distinct.tolist()], _ID)
        return self.terms(ids[where.ravel()].reshape(numbers.shape))

    def variables(self, shape: Sequence[int], type_: Type, low: Any = None, high: Any = None) -> Terms:
        least, most = _range_of(type_)
        lows, highs = (
            np.broadcast_to(np.asarray(end if given is None else given, object), shape).ravel().tolist()
            for given, end in ((low, least), (high, most))
        )
        ids = [self.graph.variable(max(int(a), least), min(int(b), most)) for a, b in zip(lows, highs)]
        return self.terms(np.array(ids, _ID).reshape(shape))

    def lift(self, value: Any, type_: Type) -> Terms:
        """The terms of a run-time value whose elements have this type."""
        least, _ = _range_of(type_)
        numbers = _numbers(np.asarray(data_of(value), dtype_of(type_)))
        if type(value) is not Shadowed:
            return self.constant(numbers)
        handles = np.asarray(value.shadow)
        symbolic, undefined = TERMS.holds(handles), UNDEFINED.holds(handles)
        if np.any((handles != 0) & ~symbolic & ~undefined):
            raise NotModelledError("a value is known only approximately")
        ids = (
            TERMS.rows(handles)
            if symbolic.all()
            else np.where(symbolic, TERMS.rows(handles), self.constant(numbers).ids)
        )
        ids, nodes = np.asarray(ids, _ID), self.graph.nodes
        plain, poison = ids, undefined.astype(_ID)
        if self._has_poison:
            plain = each(lambda term: nodes[term][2] if nodes[term][0] is Op.POISONED else term, ids)
        if np.any(plain != ids):
            poison = poison + each(lambda term: nodes[term][3] if nodes[term][0] is Op.POISONED else FALSE, ids)
        # An operation that only moves elements may have changed their signedness.
        return self.terms(plain, poison).wrap(bit_width(type_), signed=least < 0)

    def value(self, terms: Any, type_: Type) -> Any:
        """The run-time value, wrapped to the type. Constants that are never poison have no shadow."""
        graph, terms, (least, _) = self.graph, self.constant(terms), _range_of(type_)
        width, low, high = bit_width(type_), graph.low, graph.high
        ids = terms.wrap(width, signed=least < 0).ids
        if terms.poison.any():
            self._has_poison = True
            ids = each(
                lambda term, bad: graph.make((Op.POISONED, None, term, bad), 0, 1) if bad else term, ids, terms.poison
            )
        plain = np.array([low[term] == high[term] for term in ids.ravel().tolist()], bool).reshape(ids.shape)
        numbers = _looked_up(low, ids * plain) if plain.any() else np.zeros(ids.shape, np.uint8)
        return shadowed(_elements(numbers, type_)[()], np.where(plain, HANDLE.type(0), TERMS.handles(ids))[()])

    def apply(self, function: Callable[..., int], *operands: Any) -> Terms:
        arrays = [self.constant(operand) for operand in operands]
        return self.terms(each(function, *(x.ids for x in arrays)), self.either(*(x.poison for x in arrays)))

    def either(self, first: Array, *others: Array) -> Array:
        for other in others:
            if other.any():
                first = each(partial(self.graph.bitwise, Op.OR), first, other)
        return first

    def any_along(self, conditions: Array, axes: tuple[int, ...]) -> Array:
        graph = self.graph
        if not conditions.any():
            return np.asarray(conditions.sum(axes), _ID)
        return _reduced(lambda row: graph.less(FALSE, graph.linear(0, [(c, 1) for c in set(row)])), conditions, axes)

    def rearranged(self, move: Callable[..., Array], *operands: Any) -> Terms:
        """Apply a function that only moves elements, or adds zeros."""
        arrays = [self.constant(operand) for operand in operands]
        return self.terms(move(*(x.ids for x in arrays)), move(*(x.poison for x in arrays)))

    def lookup(self, table: Any, index: Any) -> Terms:
        """An index outside the table is taken for the nearest one inside."""
        table = self.constant(table)
        values = table.known()
        if values is not None and values.dtype != object:
            result = self.apply(partial(self.graph.table, self.graph.row(values)), index)
        else:
            result = self.apply(partial(self.graph.choice, table.ids.tolist()), index)
        return result.poisoned(self.lookup(table.is_poison(), index)) if table.poison.any() else result

    def product(self, left: Any, right: Any) -> Terms:
        """As `numpy.matmul` on two axes or more."""
        a, b = self.constant(left), self.constant(right)
        if not (a.ids.size and b.ids.size) or (weights := b.known()) is None:
            if a.ids.size and b.ids.size and a.known() is not None:
                return self.product(b.moved(_transposed), a.moved(_transposed)).moved(_transposed)
            if a.ids.size * b.shape[-1] > 4 * self.graph.limit:
                raise NotModelledError("a product of two inputs is too large")
            return (a[..., None] * b[..., None, :, :]).sum(-2)
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        if weights.ndim == 2:
            ids = matrix_product(self.graph, a.ids.reshape(-1, a.shape[-1]), weights)
        else:
            rows, weights = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a.ids, weights))
            ids = np.array([matrix_product(self.graph, rows[at], weights[at]) for at in np.ndindex(batch)])
        poison = self.either(self.any_along(a.poison, (-1,))[..., None], self.any_along(b.poison, (-2,))[..., None, :])
        return self.terms(ids.reshape(*batch, a.shape[-2], b.shape[-1]), poison)

    def require(self, condition: Any) -> None:
        """Nothing is assumed where the condition is poison."""
        condition = self.constant(condition)
        ids = self.either(each(self.graph.truth, condition.ids), condition.poison)
        self.required += np.unique(ids[ids != TRUE]).tolist()

    def undefined(self, condition: Any) -> None:
        """A condition that is poison may hold."""
        condition = self.constant(condition)
        ids = self.either(each(self.graph.truth, condition.ids), condition.poison)
        self.forbidden += np.unique(ids[ids != FALSE]).tolist()

    def evaluate(self, terms: Terms, assignment: Mapping[int, int]) -> Array:
        """A variable that is not given takes the value nearest to zero."""
        return np.array(values_at(self.graph, terms.ids.ravel().tolist(), assignment), object).reshape(terms.shape)

    def concrete(self, terms: Terms, assignment: Mapping[int, int], type_: Type) -> Array:
        return _elements(self.evaluate(terms, assignment), type_)

    def assignment(self, variables: Terms, array: Array, type_: Type) -> dict[int, int]:
        numbers = _numbers(np.asarray(array, dtype_of(type_)))
        return dict(zip(variables.ids.ravel().tolist(), map(int, numbers.ravel().tolist())))
