"""Hypothesis strategies for programs and their inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from hypothesis import note
from hypothesis import strategies as st

from tosaref.generate.inputs import Inputs
from tosaref.generate.programs import Choices, Recipe, spelled
from tosaref.generate.programs.arrays import arrays
from tosaref.ir import Array
from tosaref.program import Program, parse
from tosaref.releases import NEWEST

__all__ = ["inputs", "programs"]

_T = TypeVar("_T")


class _Drawn(Choices):
    def __init__(self, draw: st.DrawFn) -> None:
        self.draw = draw

    def integer(self, low: int, high: int) -> int:
        return self.draw(st.integers(low, high))

    def group(self, make: Callable[[], _T]) -> _T:
        return self.draw(st.builds(make))


def inputs(program: Program) -> st.SearchStrategy[list[Array]]:
    """One array for each argument, rich in edge values. They shrink towards zeros.

    Shifts, indices, zero points and divisors stay in their legal ranges. A sum or a product may still overflow, and
    then `program.run` raises an error whose verdict is `source-unpredictable`.
    """
    arguments = Inputs(program.function, seed=0)

    @st.composite
    def inputs(draw: st.DrawFn) -> list[Array]:
        return arrays(_Drawn(draw), arguments)

    return inputs()


def programs(
    *, release: int = NEWEST, ops: Iterable[str] | None = None, types: Iterable[str] | None = None
) -> st.SearchStrategy[Program]:
    """Legal programs in the spelling of an MLIR release. They shrink towards one operation on scalars.

    `ops` names operations, such as "mul" or "linalg.generic"; the default is every TOSA operator that can be generated.
    `types` names the element types of their data, such as "i8", "f32" or "quantized".
    """
    recipe = Recipe(release, ops, types)

    @st.composite
    def programs(draw: st.DrawFn) -> Program:
        text = spelled(recipe.graph(_Drawn(draw)), release)
        note(text)
        return parse(text, release=release)

    return programs()
