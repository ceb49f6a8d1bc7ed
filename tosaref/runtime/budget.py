"""The budget of interpreted steps, and its progress bar."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf, prod
from typing import Any

from tosaref.ir import Block, InconclusiveError, Operation, ShapedType, shape_of
from tosaref.runtime.work import METER

STEPS_BETWEEN_UPDATES = 500_000
GRACE_SHARE = 25
"""A miscompiled bound often gives a vast loop, which soon goes out of bounds. That is worth one part in so many
of the budget."""
STEPS_PER_TURN = 2
"""For going round a loop or branching, beside the operations themselves."""
STEPS_PER_ARRAY_OPERATION = 6
STEPS_TO_SET_UP = 40
"""For an operation on arrays that has a body, indexing maps, or the run-time checks of TOSA."""
ELEMENTS_PER_STEP = 500

_TOUCH_ONE_ELEMENT = {"load", "store", "extract", "dim"}
_TOUCH_A_PART = {"extract_slice", "insert_slice", "parallel_insert_slice", "subview", "transfer_read", "transfer_write"}


def steps_of(block: Block) -> int:
    """What one pass through a block costs. A step is about the time of one operation on scalars."""
    return STEPS_PER_TURN + sum(map(_steps, block.operations))


def steps_over_lanes(operations: int, lanes: int) -> int:
    """What one pass through a body of operations on scalars costs, when it runs over lanes."""
    return operations if lanes == 1 else operations * (STEPS_PER_ARRAY_OPERATION + lanes // ELEMENTS_PER_STEP)


def _steps(op: Operation) -> int:
    if op.dialect in ("scf", "affine", "cf"):
        # A loop pays for its own iterations.
        branches = () if op.name.endswith(("for", "forall", "parallel", "while")) else op.regions
        return 1 + max((steps_of(region[0]) for region in branches if region), default=0)
    types = [value.type for value in (*op.operands, *op.results) if isinstance(value.type, ShapedType)]
    kind = op.name.partition(".")[2]
    if not types:
        return 1
    if kind in _TOUCH_ONE_ELEMENT and op.dialect != "vector":
        return 2
    sizes = [prod(size or 1 for size in shape_of(type_) or ()) for type_ in types]
    elements = min(sizes) if kind in _TOUCH_A_PART or kind in _TOUCH_ONE_ELEMENT else max(sizes)
    inner = sum(1 for _ in op.walk())
    setup = STEPS_TO_SET_UP if op.regions or "indexing_maps" in op.attributes or op.dialect == "tosa" else 0
    return setup + inner * (STEPS_PER_ARRAY_OPERATION + elements // ELEMENTS_PER_STEP)


class BudgetError(InconclusiveError):
    """A run was stopped. It may have been endless, or only long."""


class ShareError(BudgetError):
    """A run has used its share of a search's budget."""


class Budget:
    """Counts the steps that loops take in one run, and all of its work. Entering it starts a run."""

    def __init__(self, limit: int) -> None:
        self.limit = self._end = limit
        self.spent = self._next_look = 0
        self.work, self.share = 0, inf
        self.weight = 1
        """How many times the work of a plain run this machine takes."""
        self.least_steps: dict[Block, int] = {}
        """What one pass through each loop's body costs at least. Each loop of a nest asks about all that it holds."""
        self.own_steps: dict[Operation, int] = {}
        """What the kernels of these operations spend at least, beyond their part in `steps_of`."""
        self._bar: Any = None

    def __enter__(self) -> None:
        self.spent, self._end, self._next_look = 0, self.limit, min(self.limit, STEPS_BETWEEN_UPDATES)

    def __exit__(self, *_: object) -> None:
        METER.done += self.work * self.weight
        self.work, self.share = 0, inf
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    @contextmanager
    def aside(self, work: int) -> Iterator[None]:
        """Allow this much work that counts for no run, so that a first run costs what any other does."""
        before = self.spent, self._end, self._next_look, self.work, self.share
        self.__enter__()
        self.work, self.share = 0, work
        try:
            yield
        finally:
            self.spent, self._end, self._next_look, self.work, self.share = before

    def spend(self, steps: int) -> None:
        """Every loop calls this for each iteration, with the cost of its body."""
        self.spent += steps
        if self.spent > self._next_look:
            self._look()

    def charge(self, work: int) -> None:
        self.work += work
        if self.work > self.share:
            self.afford(0)

    def afford(self, work: int) -> None:
        """Stop the run if its share does not cover this much more."""
        if self.work + work > self.share:
            raise ShareError("stopped a run that takes more than its share of the search; --runs 1 lets one finish")

    def foresee(self, ranges: Sequence[range], steps: int) -> None:
        """A loop calls this before it starts. One that cannot finish gets only a short time to show a fault."""
        if steps * prod(max(0, -((span.start - span.stop) // span.step)) for span in ranges) > self.limit:
            self._end = min(self._end, self.spent + self.limit // GRACE_SHARE)
            self._next_look = min(self._next_look, self._end)

    def _look(self) -> None:
        if self.spent > self._end:
            why = "stopped after" if self.spent > self.limit else "stopped a loop that needs more than"
            raise BudgetError(f"{why} the budget of {self.limit:,} loop steps; raise it with --max-steps")
        self._next_look = min(self._end, self.spent + STEPS_BETWEEN_UPDATES)
        if sys.stderr.isatty():
            from tqdm import tqdm

            if self._bar is None:
                self._bar = tqdm(desc="loop budget", total=self.limit, unit=" steps", unit_scale=True, leave=False)
            self._bar.update(self.spent - self._bar.n)
