"""What a campaign tests, and the programs and pipelines that follow from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

from tosaref.compare.outputs import Criteria
from tosaref.compilers import Compiler
from tosaref.generate import loops
from tosaref.generate.kernels import OPS, Kernels
from tosaref.generate.programs import Choices, Recipe, favoured, spelled
from tosaref.ir import F32, I8, NEWEST, UsageError
from tosaref.workflows.fuzz import loop_pipelines, pipelines
from tosaref.workflows.fuzz.parcels import Parcel

_SHARES = {"tosa": 14, "linalg": 8, "vector": 3, "arith": 1, "affine": 1, "scf": 1}
_COMMON = (I8, I8, F32)
"""Models are in these types, and i8 alone has zero points."""
_FAVOURITES, _BESIDE_A_SUBJECT = (1, 2, 3), (0, 0, 1, 2)
"""How many operations a program may draw from."""


@dataclass(frozen=True)
class Target:
    """`version` is the one that the campaign's own machine has. `files` are those that `pipeline` names."""

    tool: str
    version: str | None
    timeout: float
    pipeline: str | None = None
    files: Parcel = field(default_factory=dict)
    ops: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None
    finite: bool = False

    @property
    def criteria(self) -> Criteria:
        """IREE's input pipeline drops signedness and widens i48 on purpose."""
        return Criteria(ignore_types="iree-" in (self.pipeline or self.tool))

    def compiler(self, deadline: float) -> Compiler:
        return self._compiler.until(deadline)

    @cached_property
    def _compiler(self) -> Compiler:
        """Jobs in the campaign's own process share it, and what it has learnt of the tool."""
        compiler = Compiler(self.tool, self.timeout)
        if compiler.version != self.version:
            raise UsageError(f"{self.tool} is {self.version} here, but {compiler.version} on a worker")
        compiler.flags  # noqa: B018 - a copy keeps what is known by now.
        return compiler


@dataclass(frozen=True)
class Batch:
    """`aim` is that of a pipeline that was drawn."""

    pipeline: str
    files: Parcel
    texts: list[str]
    aim: str = ""


class Supply:
    """Draws batches for a target. `ops` has, for each dialect of programs, the operations that can be generated."""

    def __init__(self, target: Target, compiler: Compiler) -> None:
        self.target, self.compiler, self.release = target, compiler, compiler.release or NEWEST
        self.ops: dict[str, list[str]] = {}
        refusals = []
        for dialect, wanted in self._wanted().items():
            try:
                self.ops[dialect] = self._generable(dialect, wanted)
            except UsageError as refusal:
                # A type that only TOSA has narrows the campaign to TOSA, but an operation that was asked for must come.
                if target.ops:
                    raise
                refusals.append(refusal)
        if not self.ops:
            raise refusals[0]

    def _wanted(self) -> dict[str, list[str] | None]:
        if self.target.ops:
            kinds = {op: _dialect(op) for op in self.target.ops}
            return {kind: [op for op in kinds if kinds[op] == kind] for kind in dict.fromkeys(kinds.values())}
        dialects = ["tosa"] if "tosa" in (self.target.pipeline or "") else pipelines.dialects(self.compiler)
        wanted = {kind: [op for op in OPS if _dialect(op) == kind] or None for kind in dialects}
        return wanted if "tosa" in (self.target.pipeline or "") else wanted | loop_pipelines.operations(self.compiler)

    def _generable(self, dialect: str, ops: list[str] | None) -> list[str]:
        if dialect == "tosa":
            return [name for name, *_ in self._recipe(ops).rows]
        if dialect in loops.DIALECTS:
            return loops.Loops(self.release, dialect, ops, self.target.types).ops
        return list(Kernels(self.release, ops, self.target.types).ops)

    def batch(self, planning: Choices, choices: Choices, size: int) -> Batch:
        """`planning` chooses the kind of program and the pipeline, and `choices` the programs."""
        dialect = planning.pick([kind for kind in self.ops for _ in range(_SHARES[kind])])
        if self.target.pipeline is not None:
            return Batch(self.target.pipeline, self.target.files, self._texts(choices, dialect, size, [], 1))
        plan = (loop_pipelines if dialect in loops.DIALECTS else pipelines).drawn(planning, self.compiler, dialect)
        files = {pipelines.SCHEDULE: plan.schedule.encode()} if plan.schedule else {}
        texts = self._texts(choices, dialect, size, plan.subjects(self.ops[dialect]), 3 if plan.aim else 0)
        return Batch(self.compiler.spelled(plan.passes), files, texts, plan.aim)

    def _texts(self, choices: Choices, dialect: str, size: int, subjects: list[str], motifs: int) -> list[str]:
        """With few operations to draw from, they meet each other, and a bug that is elsewhere cannot get in the way.

        Of four TOSA programs, so many are `motifs`.
        """
        ops, texts = self.ops[dialect], []
        if dialect == "tosa" and (count := size * motifs // 4):
            recipe = self._recipe(ops)
            texts = [spelled(recipe.motif(choices, subjects), self.release) for _ in range(count)]
        write_any, weighted = self._writer(dialect, ops), favoured(ops)
        for _ in range(size - len(texts)):
            few = [choices.pick(subjects)] if subjects else []
            few += [choices.pick(weighted) for _ in range(choices.pick(_BESIDE_A_SUBJECT if few else _FAVOURITES))]
            is_free = choices.integer(0, 7 if subjects else 1) == 0
            texts.append((write_any if is_free else self._writer(dialect, few))(choices))
        return texts

    def _writer(self, dialect: str, ops: list[str]) -> Callable[[Choices], str]:
        if dialect in loops.DIALECTS:
            return loops.Loops(self.release, dialect, ops, self.target.types).function
        if dialect != "tosa":
            return partial(Kernels(self.release, ops, self.target.types).function, name="main")
        recipe = self._recipe(ops)
        return lambda choices: spelled(recipe.graph(choices), self.release)

    def _recipe(self, ops: list[str] | None) -> Recipe:
        return Recipe(self.release, ops, self.target.types, common=_COMMON)


def _dialect(op: str) -> str:
    if op.startswith(("arith.", "math.", "index.", "affine.", "scf.")):
        return loops.OPS.get(op, "arith")
    return "tosa" if "." not in op or op.startswith("tosa.") else "vector" if op.startswith("vector.") else "linalg"
