"""What runs have reached: blocks, second turns of loops, and the operands of comparisons."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tosaref.ir import Block, IntegerType, Kernel, Operation, storage_of

_MOST_MEETINGS = 16


@dataclass
class Coverage:
    """`passes` and `meetings` grow until their reader clears them."""

    blocks: dict[Block, None] = field(default_factory=dict)
    """Those of the regions that have been prepared to run. A body that a shortcut may replace is not among them."""
    loops: set[Block] = field(default_factory=set)
    """The bodies of loops."""
    passes: Counter[Block] = field(default_factory=Counter)
    meetings: dict[Operation, list[tuple[Any, Any, Any]]] | None = None
    """The first few operands and results of each comparison, if they are wanted."""

    def has_met(self, op: Operation) -> bool:
        """Whether no more meetings of this comparison are wanted."""
        return self.meetings is None or len(self.meetings.get(op, ())) >= _MOST_MEETINGS

    def probed(self, op: Operation, kernel: Kernel) -> Kernel:
        """The kernel of a comparison, which now records its meetings."""

        def run(left: Any, right: Any) -> Any:
            result = kernel(left, right)
            if self.meetings is not None and len(met := self.meetings.setdefault(op, [])) < _MOST_MEETINGS:
                met.append((left, right, result))
            return result

        return run


def is_comparison(op: Operation) -> bool:
    """Whether it makes a truth value of two numbers of one type."""
    if len(op.operands) != 2 or len(op.results) != 1 or op.regions:
        return False
    left, right, result = (storage_of(value.type) for value in (*op.operands, *op.results))
    return isinstance(result, IntegerType) and result.width == 1 and left == right != result
