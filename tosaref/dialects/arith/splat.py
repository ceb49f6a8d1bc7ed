"""`std.splat`, which became one operation for vectors and another for tensors."""

from __future__ import annotations

from tosaref.dialects.arith import DIALECT
from tosaref.dialects.arith.syntax import SPLAT
from tosaref.ir import Evidence, Operation, Upgrade, VectorType


def _by_result(op: Operation, release: int) -> None:
    vector = any(isinstance(result.type, VectorType) for result in op.results)
    op.old_name, op.name = op.spelled, "vector.broadcast" if vector else "tensor.splat"


DIALECT.spelled("std.splat", syntax=SPLAT, history=[Evidence(lambda op: 14), Upgrade(_by_result)])
