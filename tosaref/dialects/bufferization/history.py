"""Old spellings of the bufferization dialect, which grew out of memref."""

from __future__ import annotations

from tosaref.ir import I32, DenseArray, Operation
from tosaref.ir.legacy_history import renamed, upgrade

renamed(
    13,
    {
        "memref.buffer_cast": "bufferization.to_buffer",
        "memref.tensor_load": "bufferization.to_tensor",
        "memref.clone": "bufferization.clone",
    },
)
renamed(17, {"memref.tensor_store": "bufferization.materialize_in_destination"})
renamed(20, {"bufferization.to_memref": "bufferization.to_buffer"})


@upgrade("bufferization.alloc_tensor")
def _no_size_hint(op: Operation, release: int) -> None:
    if isinstance(sizes := op.get("operandSegmentSizes"), tuple) and len(sizes) == 2:
        op.attributes["operandSegmentSizes"] = DenseArray((*sizes, 0), I32)
