"""The decorator that declares an operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar, Unpack, cast

from tosaref.dialects.tosa import DIALECT
from tosaref.dialects.tosa.attributes import Older, keywords_of, record_of
from tosaref.dialects.tosa.execution import prepare
from tosaref.dialects.tosa.legality import needs, verify
from tosaref.dialects.tosa.measures import Measurer
from tosaref.dialects.tosa.operator import OF_TYPES, Floats, Operator, TosaSpec
from tosaref.dialects.tosa.plans.chains import fusions
from tosaref.dialects.tosa.plans.plan import Planner
from tosaref.dialects.tosa.shapes import broadcast
from tosaref.dialects.tosa.shortcut import Shortcut
from tosaref.dialects.tosa.signatures import Signature
from tosaref.dialects.tosa.stacking import by_form
from tosaref.dialects.tosa.term_execution import prepare_on_terms
from tosaref.ir import (
    Attributes,
    Effect,
    History,
    Moves,
    Syntax,
    Use,
)
from tosaref.ir.registry import Traits as OperationTraits
from tosaref.ir.spec import Stacking
from tosaref.terms import Terms

Function = TypeVar("Function", bound=Callable[..., Any])


class Traits(TypedDict, total=False):
    """The fields of `Operator` that a declaration may state."""

    operands: Mapping[int, Use]
    syntax: Syntax
    history: History
    limits: Sequence[Measurer]
    shortcuts: Sequence[Shortcut]
    planners: Sequence[Planner]
    terms: Callable[..., Terms]
    literal: str
    specified: bool
    since: str


def operator(
    name: str,
    signature: str,
    types: Mapping[str, str],
    rules: Callable[..., Any],
    *,
    effect: Effect,
    signs_zeros: bool = False,
    floats: Floats = Floats.WIDENED,
    attributes: type[Attributes] = Attributes,
    broadcasts: bool = False,
    stacked: Stacking = by_form,
    **traits: Unpack[Traits],
) -> Callable[[Function], Function]:
    """Register a function from arrays to an array, or to a tuple of arrays if the operator has several results.

    `signature` and `types` are the operator's table of types, as `Signature.of` reads them.

    `rules` takes an `Operand` for each operand, states the `ERROR_IF` rules, and gives the shape of the result (of
    each result, if there are several). The function may rely on them, and on no operand being empty.

    The keyword-only parameters of both are attributes, checked against their annotations, but for those in `OF_TYPES`
    and those that are `Older`. `attributes` has any others. Rules that are just `broadcast` imply `broadcasts`.

    The function's result is rounded or wrapped to the result type afterwards, so it may be of a wider dtype.
    """

    def register(function: Function) -> Function:
        keywords = {keyword.name: keyword for part in (rules, function) for keyword in keywords_of(part)}
        of_types = [name for name in keywords if name in OF_TYPES]
        older = [name for name, annotation, _ in keywords.values() if annotation == Older]
        fields = tuple(keyword for name, keyword in keywords.items() if name not in (*of_types, *older))
        has_rule = "terms" in traits or isinstance(effect, Moves)
        entry: Operator = Operator(
            name=name,
            effect=effect,
            verify=lambda op, machine: verify(entry, op, machine),
            prepare=lambda op, machine: prepare(entry, op, machine),
            on_terms=(lambda op, machine: prepare_on_terms(entry, op, machine)) if has_rule else None,
            fuse=fusions,
            needs=lambda op: needs(entry, op),
            attributes=record_of(fields, cast(type, attributes)),
            constant=True,
            older=older,
            of_types=of_types,
            types=types,
            broadcasts=broadcasts or rules is broadcast,
            function=function,
            signature=Signature.of(signature, types),
            rules=rules,
            floats=floats,
            stacked=stacked,
            **traits,
            signs_zeros=signs_zeros,
        )
        DIALECT.add(entry)
        return function

    return register


def declared(
    name: str, profile: str, limits: Sequence[Measurer] = (), **traits: Unpack[OperationTraits]
) -> Callable[[Function], Function]:
    """Declare an operation that has no table of types, with the function that prepares its kernel."""

    def register(prepare: Function) -> Function:
        spec = TosaSpec(
            name=name, prepare=prepare, types={"": profile}, needs=lambda op: {profile}, limits=limits, **traits
        )
        DIALECT.add(spec)
        return prepare

    return register
