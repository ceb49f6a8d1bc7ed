"""What a campaign tests, and the programs and pipelines that follow from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from tosaref.compare.outputs import Criteria
from tosaref.compilers import Compiler
from tosaref.generate import loops
from tosaref.generate.kernels import OPS, Kernels
from tosaref.generate.programs import Choices, Recipe, spelled
from tosaref.ir import NEWEST, UsageError
from tosaref.workflows.fuzz import loop_pipelines, pipelines
from tosaref.workflows.fuzz.parcels import Parcel

_SHARES = {"tosa": 12, "linalg": 9, "vector": 3, "arith": 1, "affine": 1, "scf": 1}
_MOST_FAVOURITES = 3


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
        compiler = Compiler(self.tool, self.timeout).until(deadline)
        if compiler.version != self.version:
            raise UsageError(f"{self.tool} is {self.version} here, but {compiler.version} on a worker")
        return compiler


@dataclass(frozen=True)
class Batch:
    pipeline: str
    files: Parcel
    texts: list[str]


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
            return [name for name, *_ in Recipe(self.release, ops, self.target.types).rows]
        if dialect in loops.DIALECTS:
            return loops.Loops(self.release, dialect, ops, self.target.types).ops
        return list(Kernels(self.release, ops, self.target.types).ops)

    def batch(self, choices: Choices, size: int) -> Batch:
        dialect = choices.pick([kind for kind in self.ops for _ in range(_SHARES[kind])])
        if self.target.pipeline is not None:
            return Batch(self.target.pipeline, self.target.files, self._texts(choices, dialect, size, []))
        plan = (loop_pipelines if dialect in loops.DIALECTS else pipelines).drawn(choices, self.compiler, dialect)
        files = {pipelines.SCHEDULE: plan.schedule.encode()} if plan.schedule else {}
        texts = self._texts(choices, dialect, size, plan.subjects(self.ops[dialect]))
        return Batch(self.compiler.spelled(plan.passes), files, texts)

    def _texts(self, choices: Choices, dialect: str, size: int, subjects: list[str]) -> list[str]:
        """With few operations to draw from, they meet each other, and a bug that is elsewhere cannot get in the way."""
        ops, texts = self.ops[dialect], []
        write_any = self._writer(dialect, ops)
        for _ in range(size):
            few = [choices.pick(subjects)] if subjects else []
            few += [choices.pick(ops) for _ in range(choices.integer(0 if few else 1, _MOST_FAVOURITES - len(few)))]
            is_free = choices.integer(0, 7 if subjects else 1) == 0
            texts.append((write_any if is_free else self._writer(dialect, few))(choices))
        return texts

    def _writer(self, dialect: str, ops: list[str]) -> Callable[[Choices], str]:
        if dialect in loops.DIALECTS:
            return loops.Loops(self.release, dialect, ops, self.target.types).function
        if dialect != "tosa":
            return partial(Kernels(self.release, ops, self.target.types).function, name="main")
        recipe = Recipe(self.release, ops, self.target.types)
        return lambda choices: spelled(recipe.graph(choices), self.release)


def _dialect(op: str) -> str:
    if op.startswith(("arith.", "math.", "index.", "affine.", "scf.")):
        return loops.OPS.get(op, "arith")
    return "tosa" if "." not in op or op.startswith("tosa.") else "vector" if op.startswith("vector.") else "linalg"
