"""How the arguments and outputs of a compiled function correspond to those of its source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count, islice
from math import inf
from typing import Any

import numpy as np

from tosaref.compare.outputs import Criteria
from tosaref.compare.recodings import Recoding
from tosaref.compare.relocations import Relocation
from tosaref.files import Function
from tosaref.files.arrays import converted
from tosaref.ir import (
    INDEX,
    AffineMap,
    Array,
    Cause,
    Error,
    InconclusiveError,
    IntegerType,
    MemRefType,
    ShapedType,
    TensorType,
    Type,
    UsageError,
    dtype_of,
    element_of,
    is_float,
    shape_of,
    shapes_agree,
    static_shape,
    storage_of,
    widened,
)
from tosaref.report.differences import unequal
from tosaref.runtime import Machine, MemRef, Shadowed
from tosaref.runtime.values import data_of

_MOST_CHOICES, _MOST_RESULTS = 2000, 8
"""Past these, no search is made for the arguments that hold dropped results."""


class SignatureError(Error):
    """The compiled function cannot stand in for its source."""

    verdict = "mismatch"

    def __init__(self, message: str, cause: Cause = Cause.SIGNATURE) -> None:
        super().__init__(message, cause=cause)


class Correspondence:
    """`positions[n]` is the output of `after` that stands for output `n` of `before`."""

    def __init__(self, before: Function, after: Function, criteria: Criteria) -> None:
        self.before, self.after, self.criteria = before, after, criteria
        old, new = before.signature, after.signature
        self.added = new.inputs[len(old.inputs) :]
        memrefs = [n for n, type_ in enumerate(new.inputs) if isinstance(type_, MemRefType)]
        self._output_of = {argument: len(new.results) + n for n, argument in enumerate(memrefs)}
        self.replaced: list[int] = []
        """The results of the source that have become out-parameters."""
        try:
            if len(new.inputs) < len(old.inputs) or not all(isinstance(type_, MemRefType) for type_ in self.added):
                raise SignatureError(f"@{after.name} takes {len(new.inputs)} arguments, not {len(old.inputs)}")
            self._choices = self._result_positions()
            self.positions = [*self._choices[0], *self._argument_positions()]
            self._inputs = [self._recoding(f"argument {n}", *t) for n, t in enumerate(zip(old.inputs, new.inputs))]
            outputs = zip(before.output_names, before.output_types, self.positions)
            self.recodings = {
                position: recoding
                for name, was, position in outputs
                if (recoding := self._recoding(name, was, after.output_types[position]))
            }
        except SignatureError as error:
            if criteria.any_signature:
                raise InconclusiveError(f"the signature has changed: {error.message}").at(after.op) from None
            raise error.at(after.op) from None

    @property
    def is_direct(self) -> bool:
        """Whether the outputs at `positions` can be compared as they are, after any call."""
        return len(self._choices) == 1 and not self.recodings

    @property
    def recodes(self) -> bool:
        """Whether some argument or output is held otherwise, or may be in one of several places."""
        return not self.is_direct or any(self._inputs)

    def doubt(self) -> Error | None:
        """Why a difference may be no fault. Integers are split for a target whose index is no wider than a half."""
        halves = [
            each.half for each in (*self._inputs, *self.recodings.values()) if type(each) is Recoding and each.half
        ]
        for op in self.before.reach.walk() if halves else ():
            types = [element_of(value.type) for value in (*op.operands, *op.results)]
            wide = any(isinstance(type_, IntegerType) and type_.width > halves[0] for type_ in types)
            if wide and INDEX in types and len(op.operands) == len(op.results) == 1:
                return InconclusiveError(f"the outputs differ, but an index may now have {halves[0]} bits").at(op)
        return None

    def _recoding(self, name: str, was: Type, now: Type) -> Recoding | Relocation | None:
        """None if the two types hold a value alike."""
        criteria, message = self.criteria, f"{name} is {now}, but was {was}"
        if criteria.ignore_types or criteria.any_signature:
            if recoding := Recoding.of(was, now) or Relocation.of(was, now):
                return recoding
            if _is_laid_out_anew(was, now):
                raise InconclusiveError(f"the signature has changed: {message}").at(self.after.op)
        if not shapes_agree(shape_of(was), shape_of(now)):
            raise SignatureError(message, Cause.SHAPE)
        if element_of(was) != element_of(now) and not criteria.ignore_types:
            if not criteria.any_signature:
                raise SignatureError(f"{message}; if that is on purpose, pass --ignore-types", Cause.TYPE)
            if not _same_width(was, now):
                raise SignatureError(message, Cause.TYPE)
        return None

    def _argument_positions(self) -> Iterator[int]:
        for n, (was, now) in enumerate(zip(self.before.signature.inputs, self.after.signature.inputs)):
            if isinstance(was, MemRefType):
                if n not in self._output_of:
                    raise SignatureError(f"argument {n} is {now}, but was {was}")
                yield self._output_of[n]

    def _result_positions(self) -> list[tuple[int, ...]]:
        """Each way in which the outputs may stand for the source's results."""
        old, new = self.before.signature.results, self.after.signature.results
        if (given := len(new) + len(self.added)) != len(old):
            message = f"@{self.after.name} gives {given} results, not {len(old)}"
            became_memrefs = len(self._output_of) > len(self.before.output_types) - len(old)
            # A private function also loses the results that its callers do not use.
            public = self.before.op.get("sym_visibility", "public") == "public"
            if given > len(old) or not (became_memrefs or (self.criteria.any_signature and public)):
                raise SignatureError(message)
            choices = [] if self.added else list(islice(self._ways_to_drop(0, 0), _MOST_CHOICES + 1))
            if not 0 < len(choices) <= _MOST_CHOICES:
                raise InconclusiveError(f"{message}; tosaref cannot tell which arguments hold the others")
            return choices
        shaped = [n for n, type_ in enumerate(old) if isinstance(type_, ShapedType)]
        candidates = shaped if len(shaped) >= len(self.added) else list(range(len(old)))
        self.replaced = candidates[len(candidates) - len(self.added) :]
        kept, added = count(), count(len(self.before.signature.inputs))
        return [tuple(self._output_of[next(added)] if n in self.replaced else next(kept) for n in range(len(old)))]

    def _ways_to_drop(self, result: int, kept: int) -> Iterator[tuple[int, ...]]:
        """Each of the source's results from this one on is the next that is kept, or is left in a memref argument."""
        old, new = self.before.signature.results, self.after.signature.results
        if result == len(old) or len(old) > _MOST_RESULTS:
            yield from [()] * (result == len(old) and kept == len(new))
            return
        holders = self._output_of.values() if isinstance(old[result], TensorType | MemRefType) else ()
        may_drop = len(old) - result > len(new) - kept
        for position in [*[kept] * (kept < len(new)), *(holders if may_drop else ())]:
            was, now = old[result], self.after.output_types[position]
            if element_of(was) == element_of(now) and shapes_agree(shape_of(was), shape_of(now)):
                yield from ((position, *rest) for rest in self._ways_to_drop(result + 1, kept + (position < len(new))))

    def aligned(self, values: Sequence[Any], expected: Sequence[Any], machine: Machine) -> list[Any]:
        """The outputs of a run, in the source's shapes.

        The types may not say which argument holds a dropped result. Then `positions` becomes the choice that fits best.
        """
        if len(self._choices) > 1:
            misfit = cache(lambda n, position: _misfit(expected[n], values[position]))
            best = min(self._choices, key=lambda choice: sum(map(misfit, count(), choice)))
            self.positions[: len(best)] = best
        return [self.recodings[n].decoded(x, machine) if n in self.recodings else x for n, x in enumerate(values)]

    def arguments(self, inputs: Sequence[Array], expected: Sequence[Array], machine: Machine) -> list[Any]:
        """The compiled function's arguments, for these inputs and outputs of the source."""
        old, new = self.before.signature.inputs, self.after.signature.inputs
        try:
            arguments = [
                recoding.encoded(value) if recoding else converted(_reinterpreted(value, was, now), now, f"input {n}")
                for n, (value, was, now, recoding) in enumerate(zip(inputs, old, new, self._inputs))
            ]
        except UsageError as error:
            raise InconclusiveError(f"the compiled function cannot take these inputs: {error.message}") from None
        return arguments + self.out_parameters(expected, machine)

    def out_parameters(self, expected: Sequence[Array], machine: Machine) -> list[Any]:
        arguments = []
        cause = machine.cause(self.after.op, "an out-parameter that is never written")
        for result, type_ in zip(self.replaced, self.added):
            shape = static_shape(type_) or expected[result].shape
            arguments.append(Shadowed(np.zeros(shape, dtype_of(type_)), np.broadcast_to(cause, shape)))
        return arguments

    def as_source_output(self, value: Array, position: int) -> Array:
        """The compiled function's value for the source's output at this position, read as the source would."""
        now, was = self.after.output_types[self.positions[position]], self.before.output_types[position]
        return _reinterpreted(value, now, was)


def _reinterpreted(value: Array, old: Type, new: Type) -> Array:
    """A change of signedness alone keeps the bits; any other change of type keeps the values."""
    return value.view(dtype_of(new)) if _same_width(old, new) else value


def _same_width(old: Type, new: Type) -> bool:
    """Whether both are held in integers that fill the same bytes."""
    was, now = storage_of(old), storage_of(new)
    if not (isinstance(was, IntegerType) and isinstance(now, IntegerType)):
        return False
    return was.width == now.width == 8 * dtype_of(old).itemsize and dtype_of(old).kind != "O"


def _is_laid_out_anew(was: Type, now: Type) -> bool:
    """Normalization moves a memref's layout map into its indices, which may leave its shape as it was."""
    if not (isinstance(was, MemRefType) and isinstance(now, MemRefType)):
        return False
    return now.layout is None and isinstance(was.layout, AffineMap)


def _misfit(expected: Any, actual: Any) -> float:
    """How many defined elements differ. One that is close counts for little, since it may only be rounded."""
    if type(actual) is MemRef:
        actual = None if actual.allocation.forbidden else actual.read()
    if actual is None or actual.shape != expected.shape:
        return inf
    old, new = np.asarray(data_of(expected)), np.asarray(data_of(actual))
    wrong = unequal(old, new) & (np.asarray(expected.shadow) == 0 if type(expected) is Shadowed else True)
    with np.errstate(all="ignore"):
        close = is_float(old) and np.isclose(widened(new), widened(old), rtol=1e-2)
    return float(np.count_nonzero(wrong) - 0.999 * np.count_nonzero(wrong & close))
