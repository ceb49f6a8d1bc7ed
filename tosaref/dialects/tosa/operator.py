"""The description of one operator."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from typing import Any, get_type_hints

from tosaref.dialects.tosa.accuracy import Accuracy
from tosaref.dialects.tosa.attributes import read
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.shapes import broadcast
from tosaref.dialects.tosa.signatures import Signature
from tosaref.ir import Approximate, Array, Exact, IllegalError, Moves, Operation, OpSpec, storage_of


class Floats(Enum):
    """The form in which a function that computes gets float operands. Every function also takes f64."""

    WIDENED = "widened"
    """As f64."""
    NATIVE = "native"
    """As f64, except that f32 may stay f32, because NumPy's f32 result is the exact one rounded once."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Operator(OpSpec):
    function: Callable[..., Array]
    signature: Signature
    rules: Callable[..., Any]
    floats: Floats
    signs_zeros: bool
    """Whether the specification fixes the sign of a zero that comes of a zero or an infinity."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.form and not self.moves:
            raise TypeError(f"{self.name} computes, so its effect must have a Form")
        if isinstance(self.effect, Approximate) and not self.accuracy:
            raise TypeError(f"{self.name} is approximate, so its rule must be an Accuracy")

    @property
    def form(self) -> Form | None:
        """One that moves elements has none, unless it chooses between its operands element by element."""
        if self.moves:
            return Form.MONOTONE if self.rules is broadcast else None
        form = self.effect.form if isinstance(self.effect, Exact | Approximate) else None
        return form if isinstance(form, Form) else None

    @property
    def moves(self) -> bool:
        return isinstance(self.effect, Moves)

    @property
    def accuracy(self) -> Accuracy | None:
        rule = self.effect.rule if isinstance(self.effect, Approximate) else None
        return rule if isinstance(rule, Accuracy) else None

    @cached_property
    def _keywords(self) -> dict[str, tuple[Any, Any]]:
        found: dict[str, tuple[Any, Any]] = {}
        for function in (self.rules, self.function):
            hints = get_type_hints(function)
            found |= {name: (hints[name], default) for name, default in keywords_of(function).items()}
        return found

    @cached_property
    def _wanted(self) -> dict[Callable[..., Any], list[str]]:
        return {function: list(keywords_of(function)) for function in (self.rules, self.function)}

    @cached_property
    def _positionals(self) -> list[str]:
        parameters = inspect.signature(self.function).parameters.values()
        return [parameter.name for parameter in parameters if parameter.kind is not parameter.KEYWORD_ONLY]

    def operand_names(self, count: int) -> list[str]:
        if not self.signature.variadic:
            return self._positionals
        *fixed, rest = self._positionals
        return [*fixed, *(f"{rest}[{position}]" for position in range(count - len(fixed)))]

    def keywords(self, op: Operation) -> dict[str, Any]:
        """The values for the keyword parameters of the function and of the rules."""
        values: dict[str, Any] = {}
        for name, (annotation, default) in self._keywords.items():
            if name == "out":
                values[name] = storage_of(op.results[0].type)
            elif name == "declared":
                values[name] = op.results[0].type
            elif name == "elements":
                values[name] = tuple(storage_of(operand.type) for operand in op.operands)
            elif name in op.attributes:
                values[name] = read(name, op.attributes[name], annotation)
            elif default is not inspect.Parameter.empty:
                values[name] = default
            else:
                raise IllegalError(f"needs the attribute '{name}'")
        return values

    def applied(self, function: Callable[..., Any], keywords: dict[str, Any]) -> Callable[..., Any]:
        """The function or the rules, given those of `keywords` that it takes."""
        return partial(function, **{name: keywords[name] for name in self._wanted[function]})


def operator_of(op: Operation) -> Operator:
    assert isinstance(op.spec, Operator)
    return op.spec


def keywords_of(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
