"""The points on which MLIR's documentation is silent, or is at odds with MLIR's own passes."""

from __future__ import annotations

from enum import Enum

from tosaref.ir import Operation


class Dispute(Enum):
    """Each value says what an operation has done."""

    ASSUMED_BOUND = "has an index outside a bound that passes may assume"
    LEAVES_ROW = "has an offset that leaves its row, which MLIR's documentation forbids and its vectorizer relies on"
    PARTLY_WRITTEN = "writes only a part of an output, and MLIR's documentation and passes assume that it writes all"
    ONE_STEP = "has only one step, and IREE's lowerings disagree on what its accumulator then holds"
    LOADS_BEYOND = "has lanes out of bounds, which a target need not support"
    PAST_ROW = "runs on into the next row, which is right once it is lowered and may be out of bounds until then"
    OTHER_ROUNDING = "belongs to another algorithm, for whose rounding MLIR states no bound"


class Disputes:
    """Those that the machines of one function have met, each with the first operation that did."""

    def __init__(self) -> None:
        self.met: dict[Dispute, Operation] = {}
        self.meetings = 0
        self.as_lowered = False
        """Whether an access that runs past its row goes by its address, as it does once it is lowered to LLVM."""

    def meet(self, dispute: Dispute, op: Operation) -> None:
        self.met.setdefault(dispute, op)
        self.meetings += 1
