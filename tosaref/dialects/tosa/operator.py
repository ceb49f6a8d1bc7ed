"""The description of one operator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from typing import Any

from tosaref.dialects.tosa.accuracy import Accuracy
from tosaref.dialects.tosa.attributes import keywords_of
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.measures import Measurer
from tosaref.dialects.tosa.plans.plan import Planner
from tosaref.dialects.tosa.shapes import broadcast
from tosaref.dialects.tosa.shortcut import Shortcut
from tosaref.dialects.tosa.signatures import Signature
from tosaref.ir import Approximate, Array, Exact, Moves, Operation, OpSpec, storage_of
from tosaref.terms import Terms


class Floats(Enum):
    """The form in which a function that computes gets float operands. Every function also takes f64."""

    WIDENED = "widened"
    """As f64."""
    NATIVE = "native"
    """As f64, except that f32 may stay f32, because NumPy's f32 result is the exact one rounded once."""


OF_TYPES: dict[str, Callable[[Operation], Any]] = {
    "declared": lambda op: op.results[0].type,
    "out": lambda op: storage_of(op.results[0].type),
    "outs": lambda op: tuple(storage_of(result.type) for result in op.results),
    "elements": lambda op: tuple(storage_of(operand.type) for operand in op.operands),
}
"""The keywords that an operation's types give."""


@dataclass(frozen=True, kw_only=True, eq=False)
class TosaSpec(OpSpec):
    """An operation that profiles and levels speak of."""

    types: Mapping[str, str]
    """The profile or extension for each row of its table of types. Without a table, the one key is empty."""
    needs: Callable[[Operation], set[str]]
    """The profiles and extensions that a verified operation calls for."""
    limits: Sequence[Measurer] = ()
    """What its `LEVEL_CHECK`s measure."""
    specified: bool = True
    """Whether the specification has it."""
    since: str = "1.0"
    """The first version that does."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Operator(TosaSpec):
    function: Callable[..., Array]
    signature: Signature
    rules: Callable[..., Any]
    floats: Floats
    older: Sequence[str]
    of_types: Sequence[str]
    shortcuts: Sequence[Shortcut] = ()
    """In the order in which they are tried."""
    planners: Sequence[Planner] = ()
    """Its ways to be a part of a plan, in the order in which they are tried."""
    terms: Callable[..., Terms] | None = None
    """Its rule for proofs: a function like `function`, of terms. One that only moves elements needs none."""
    broadcasts: bool = False
    """Whether its operands broadcast together, apart from compile-time constants."""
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
    def _positionals(self) -> list[str]:
        parameters = inspect.signature(self.function).parameters.values()
        return [parameter.name for parameter in parameters if parameter.kind is not parameter.KEYWORD_ONLY]

    def operand_names(self, count: int) -> list[str]:
        if not self.signature.variadic:
            return self._positionals
        *fixed, rest = self._positionals
        return [*fixed, *(f"{rest}[{position}]" for position in range(count - len(fixed)))]

    def keywords(self, op: Operation) -> dict[str, Any]:
        """The attributes, and the values for the other keyword parameters of the function and of the rules."""
        older = {name: name in op.older for name in self.older}
        return vars(self.attributes.of(op)) | older | {name: OF_TYPES[name](op) for name in self.of_types}

    def applied(self, function: Callable[..., Any], keywords: dict[str, Any]) -> Callable[..., Any]:
        """The function or the rules, given those of `keywords` that it takes."""
        return partial(function, **{name: keywords[name] for name, _, _ in keywords_of(function)})


def operator_of(op: Operation) -> Operator:
    assert isinstance(op.spec, Operator)
    return op.spec
