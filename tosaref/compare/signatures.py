"""How the arguments and outputs of a compiled function correspond to those of its source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.files import Function
from tosaref.files.arrays import converted
from tosaref.ir import (
    Array,
    Cause,
    Error,
    InconclusiveError,
    IntegerType,
    MemRefType,
    ShapedType,
    Type,
    UsageError,
    dtype_of,
    element_of,
    shape_of,
    shapes_agree,
    static_shape,
    storage_of,
)
from tosaref.runtime import Machine, Shadowed


class SignatureError(Error):
    """The compiled function cannot stand in for its source."""

    verdict = "mismatch"

    def __init__(self, message: str, cause: Cause = Cause.SIGNATURE) -> None:
        super().__init__(message, cause=cause)


class Correspondence:
    """`positions[n]` is the output of `after` that stands for output `n` of `before`."""

    def __init__(self, before: Function, after: Function, ignore_types: bool) -> None:
        self.before, self.after = before, after
        old, new = before.signature, after.signature
        self.added = new.inputs[len(old.inputs) :]
        if len(new.inputs) < len(old.inputs) or not all(isinstance(type_, MemRefType) for type_ in self.added):
            raise SignatureError(f"@{after.name} takes {len(new.inputs)} arguments, not {len(old.inputs)}").at(after.op)
        memrefs = [n for n, type_ in enumerate(new.inputs) if isinstance(type_, MemRefType)]
        output_of = {argument: len(new.results) + n for n, argument in enumerate(memrefs)}
        self.replaced = self._replaced_results(
            became_memrefs=len(memrefs) > len(before.output_types) - len(old.results)
        )
        kept, out_parameters = iter(range(len(new.results))), iter(range(len(old.inputs), len(new.inputs)))
        self.positions = [
            output_of[next(out_parameters)] if n in self.replaced else next(kept) for n in range(len(old.results))
        ]
        for n, type_ in enumerate(old.inputs):
            if isinstance(type_, MemRefType):
                if n not in output_of:
                    raise SignatureError(f"argument {n} is {new.inputs[n]}, but was {type_}").at(after.op)
                self.positions.append(output_of[n])
        pairs = [
            *((f"argument {n}", *types) for n, types in enumerate(zip(old.inputs, new.inputs))),
            *zip(before.output_names, before.output_types, (after.output_types[n] for n in self.positions)),
        ]
        for name, was, now in pairs:
            if not shapes_agree(shape_of(was), shape_of(now)):
                raise SignatureError(f"{name} is {now}, but was {was}", Cause.SHAPE).at(after.op)
            if element_of(was) != element_of(now) and not ignore_types:
                hint = "if that is on purpose, pass --ignore-types"
                raise SignatureError(f"{name} is {now}, but was {was}; {hint}", Cause.TYPE).at(after.op)

    def _replaced_results(self, became_memrefs: bool) -> list[int]:
        """The results of the source that have become out-parameters."""
        old, new = self.before.signature.results, self.after.signature.results
        if len(new) + len(self.added) != len(old):
            message = f"@{self.after.name} gives {len(new) + len(self.added)} results, not {len(old)}"
            if became_memrefs and len(new) + len(self.added) < len(old):
                raise InconclusiveError(f"{message}; tosaref cannot tell which arguments hold the others")
            raise SignatureError(message).at(self.after.op)
        shaped = [n for n, type_ in enumerate(old) if isinstance(type_, ShapedType)]
        candidates = shaped if len(shaped) >= len(self.added) else list(range(len(old)))
        return candidates[len(candidates) - len(self.added) :]

    def arguments(self, inputs: Sequence[Array], expected: Sequence[Array], machine: Machine) -> list[Any]:
        """The compiled function's arguments, for these inputs and outputs of the source."""
        old, new = self.before.signature.inputs, self.after.signature.inputs
        try:
            arguments = [
                converted(_reinterpreted(value, was, now), now, f"input {n}")
                for n, (value, was, now) in enumerate(zip(inputs, old, new))
            ]
        except UsageError as error:
            raise InconclusiveError(f"the compiled function cannot take these inputs: {error.message}") from None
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
    was, now = storage_of(old), storage_of(new)
    if isinstance(was, IntegerType) and isinstance(now, IntegerType) and was.width == now.width == 8 * value.itemsize:
        return value.view(dtype_of(new))
    return value
