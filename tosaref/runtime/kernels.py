"""What the verifiers and kernels of all dialects use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tosaref.ir import Block, Error, IllegalError, Kernel, Operation


class Jump(NamedTuple):
    block: Block
    arguments: Sequence[Any]


def attributed(op: Operation, kernel: Kernel) -> Kernel:
    """For a kernel that the loop over steps does not call: its faults are those of `op`."""

    def run(*operands: Any) -> Any:
        try:
            return kernel(*operands)
        except Error as error:
            error.at(op)
            raise

    return run


def expect(condition: object, message: str) -> None:
    """State a rule that legal IR keeps."""
    if not condition:
        raise IllegalError(message)


def expect_counts(op: Operation, operands: int | None, results: int | None, regions: int = 0) -> None:
    """State how many operands, results and regions an operation has; None allows any number."""
    for noun, wanted, found in (
        ("operand", operands, op.operands),
        ("result", results, op.results),
        ("region", regions, op.regions),
    ):
        if wanted is not None and len(found) != wanted:
            raise IllegalError(f"needs {wanted} {noun}{'' if wanted == 1 else 's'}, but has {len(found)}")
