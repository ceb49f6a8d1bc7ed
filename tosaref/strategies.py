"""Hypothesis strategies for programs and their inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from hypothesis import note
from hypothesis import strategies as st

from tosaref.files import Program, parse
from tosaref.generate.inputs import Inputs
from tosaref.generate.kernels import TYPES, Kernels
from tosaref.generate.programs import Choices, Recipe, spelled
from tosaref.generate.programs.arrays import arrays
from tosaref.generate.programs.elements import DRAFT_1_1
from tosaref.generate.programs.families import FAMILIES
from tosaref.ir import NEWEST, Array

__all__ = ["inputs", "programs"]

_T = TypeVar("_T")
_ONLY_OF_KERNELS = ("i64", "f64")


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


def _makers(release: int, ops: list[str] | None, types: list[str] | None) -> list[Callable[[Choices], str]]:
    """One for TOSA programs and one for kernels, as far as `ops` asks for them and `types` fits them."""
    of_kernels = [op for op in ops or () if op.startswith(("linalg.", "tensor.", "vector."))]
    settled = [name for name, family in FAMILIES.items() if family.since < DRAFT_1_1]
    of_tosa = settled if ops is None else [op for op in ops if op not in of_kernels]
    makers: list[Callable[[Choices], str]] = []
    if of_tosa or not of_kernels:
        own = [name for name in types if name not in _ONLY_OF_KERNELS] if types and of_kernels else types
        recipe = Recipe(release, of_tosa, own)
        makers.append(lambda choices: spelled(recipe.graph(choices), release))
    if of_kernels:
        own = [name for name in types if name in TYPES] if types and of_tosa else types
        makers.append(Kernels(release, of_kernels, own).function)
    return makers


def programs(
    *, release: int = NEWEST, ops: Iterable[str] | None = None, types: Iterable[str] | None = None
) -> st.SearchStrategy[Program]:
    """Legal programs in the spelling of an MLIR release. They shrink towards one operation on scalars.

    `ops` names operations, such as "mul" or "linalg.generic"; the default is the operators of TOSA 1.0.
    A program has either TOSA operators or linalg, tensor and vector operations.
    `types` names the element types of their data, such as "i8", "f32" or "quantized".
    """
    makers = _makers(release, None if ops is None else list(ops), None if types is None else list(types))

    @st.composite
    def programs(draw: st.DrawFn) -> Program:
        choices = _Drawn(draw)
        text = (choices.pick(makers) if len(makers) > 1 else makers[0])(choices)
        note(text)
        return parse(text, release=release)

    return programs()
