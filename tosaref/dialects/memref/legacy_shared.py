"""Registers what memref has in common with tensor, for the operations that do not yet declare it."""

from tosaref.dialects.common import history, shaped, syntax
from tosaref.dialects.legacy import operation
from tosaref.ir import Evidence, Upgrade
from tosaref.ir.legacy_history import evidence, upgrade
from tosaref.text import legacy_syntax

operation("memref.dim", verify=shaped.verify_dim, lanewise=True)(shaped.dim)
operation("memref.rank", verify=shaped.verify_rank, lanewise=True)(shaped.rank)
for _syntax, _names in {
    syntax.EXTRACT: "memref.load",
    syntax.MEASURE: "memref.dim memref.rank",
    syntax.CAST: "memref.cast memref.memory_space_cast",
    syntax.REASSOCIATE: "memref.collapse_shape linalg.collapse_shape memref.expand_shape linalg.expand_shape",
    syntax.RESHAPE: "memref.reshape",
    syntax.EXTRACT_SLICE: "memref.subview",
}.items():
    legacy_syntax.syntax(*_names.split())(_syntax.read)
for _name, _history in {
    "memref.subview": history.MIXED_LISTS,
    "memref.reinterpret_cast": history.MIXED_LISTS,
    "memref.expand_shape": history.EXPANSION,
}.items():
    for _entry in _history:
        if isinstance(_entry, Evidence):
            evidence(_name)(_entry.last)
        elif isinstance(_entry, Upgrade):
            upgrade(_name)(_entry.rewrite)
