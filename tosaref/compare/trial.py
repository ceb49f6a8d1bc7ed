"""The options of a comparison, under the names that the commands, the library and case folders share.

A new option is a key of `Options`, a field of `Search` or `Criteria`, and a flag in `cli.options.comparing`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from math import inf
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypedDict, Unpack

from tosaref.accuracy.precisions import PRECISIONS
from tosaref.compare.outputs import Criteria
from tosaref.compare.search import Search
from tosaref.compilers import Compiler
from tosaref.compilers.runner import Runner
from tosaref.files.case_folder import Case
from tosaref.generate.preconditions import Preconditions, Ranges, Shapes
from tosaref.ir import Array, UsageError


class Options(TypedDict, total=False):
    seed: int
    runs: int | None
    time: float | None
    finite: bool
    alias: bool
    prove: bool
    shape: Shapes
    range: Ranges
    rtol: float | None
    atol: float | None
    precision: str | None
    ignore_types: bool
    any_signature: bool
    runner: str | None


_FIELDS = {"time": "seconds"}
"""The field of an option, where it has another name."""
_RECORDED: dict[str, Callable[[Case, str], object]] = {
    **dict.fromkeys(("ignore_types", "any_signature", "alias", "finite"), Case.has),
    **dict.fromkeys(("rtol", "atol"), Case.number),
    "precision": lambda case, flag: next(iter(case.values(flag)), None),
}
"""The options that a case needs to fail again, and how each is read from its flags."""


@dataclass(frozen=True)
class Trial:
    """How to compare. Without `inputs`, they are searched for."""

    inputs: Sequence[Path | Array] | None = None
    search: Search = field(default_factory=Search)
    criteria: Criteria = field(default_factory=Criteria)
    runner: Runner | None = None

    def __post_init__(self) -> None:
        search, criteria = self.search, self.criteria
        if not (isinstance(search.seed, Integral) and search.seed >= 0):
            raise UsageError(f"seed must be a whole number that is not negative, not {search.seed!r}")
        if search.runs is not None and not (isinstance(search.runs, Integral) and 0 < search.runs < 2**63):
            raise UsageError(f"runs must be a whole number from 1 to 2**63 - 1, not {search.runs!r}")
        for name, amount in (("time", search.seconds), ("rtol", criteria.rtol), ("atol", criteria.atol)):
            if amount is not None and not (isinstance(amount, Real) and 0 <= float(amount) < inf):
                raise UsageError(f"{name} must be a finite number that is not negative, not {amount!r}")
        if criteria.precision not in (None, *PRECISIONS):
            raise UsageError(f"precision must be {' or '.join(PRECISIONS)}, not {criteria.precision!r}")
        if not (isinstance(criteria.steps, Integral) and criteria.steps >= 0):
            raise UsageError(f"steps must be a whole number that is not negative, not {criteria.steps!r}")
        if search.seconds == 0:
            raise UsageError("time must be more than 0")

    @staticmethod
    def of(inputs: Sequence[Path | Array] | None = None, **options: Unpack[Options]) -> Trial:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        given: dict[str, Any] = {_FIELDS.get(name, name): value for name, value in options.items()}
        criteria = Criteria(**{each.name: given.pop(each.name) for each in fields(Criteria) if each.name in given})
        stated = Preconditions.of(given.pop("shape", ()), given.pop("range", ()))
        runner = None if (tool := given.pop("runner", None)) is None else Runner(str(tool))
        return Trial(inputs, Search(stated=stated, **given), criteria, runner)

    @staticmethod
    def of_case(case: Case, inputs: Sequence[Path] | None, seed: int) -> Trial:
        options: dict[str, Any] = {name: read(case, _flag(name)) for name, read in _RECORDED.items()}
        return Trial.of(inputs, seed=seed, shape=case.values("--shape"), range=case.values("--range"), **options)

    @property
    def flags(self) -> list[str]:
        """What `of_case` reads."""
        values = vars(self.search) | vars(self.criteria)
        chosen = {_flag(name): values[_FIELDS.get(name, name)] for name in _RECORDED}
        needed = {flag: value for flag, value in chosen.items() if value is not None and value is not False}
        spelled = [flag if value is True else f"{flag}={value}" for flag, value in needed.items()]
        return spelled + self.search.stated.flags

    def after(self, compiler: Compiler) -> Trial:
        """The same trial, for the output of this compiler."""
        return replace(self, runner=self.runner and self.runner.after(compiler))

    def searching(self, **changes: Any) -> Trial:
        return replace(self, search=replace(self.search, **changes))


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
