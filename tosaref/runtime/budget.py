"""The budget of interpreted steps, and its progress bar."""

from __future__ import annotations

import sys
from typing import Any

from tosaref.ir import InconclusiveError

STEPS_BETWEEN_UPDATES = 500_000


class Budget:
    """Counts the operations that loops interpret in one run. Entering it starts a run."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.spent = self._next_look = 0
        self._bar: Any = None

    def __enter__(self) -> None:
        self.spent, self._next_look = 0, min(self.limit, STEPS_BETWEEN_UPDATES)

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def spend(self, steps: int) -> None:
        """Every loop calls this for each iteration, with the number of operations in its body."""
        self.spent += steps
        if self.spent > self._next_look:
            self._look()

    def _look(self) -> None:
        if self.spent > self.limit:
            raise InconclusiveError(f"stopped after the budget of {self.limit:,} loop steps; raise it with --max-steps")
        self._next_look = min(self.limit, self.spent + STEPS_BETWEEN_UPDATES)
        if sys.stderr.isatty():
            from tqdm import tqdm

            if self._bar is None:
                self._bar = tqdm(desc="loop budget", total=self.limit, unit=" steps", unit_scale=True, leave=False)
            self._bar.update(self.spent - self._bar.n)
