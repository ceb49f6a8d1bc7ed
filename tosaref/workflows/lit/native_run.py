"""The commands that link a compiler's output with a driver, lower both, and run them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from tosaref.workflows.lit.commands import lowering_to_llvm, runner
from tosaref.workflows.lit.driver import Driver
from tosaref.workflows.lit.script import DRIVER, OUTPUT, Script

_ENTRY = "check_outputs"
_PACKS_FILE = "packs.mlir"
_LOWERING_PACKS = f"transform-preload-library{{transform-library-paths=%t/{_PACKS_FILE}}},transform-interpreter"
_SIGNED = r"(\b|x)[su]i\d+\b"
_EDITS = {
    _SIGNED: r"s/([^A-Za-z_@%%]|[0-9?]x)[su](i[0-9]+)/\1\2/g",
    r"\btosa\.": r"/^module/s/ attributes \{tosa[.].*/ {/",
    r"bufferization\.to_tensor": r"s/(bufferization.to_tensor [^ ]+) (:|writable)/\1 restrict \2/",
}
"""For IR that has a match: signless integers, no attributes of TOSA's, and the promise that bufferization demands."""
_PASSES = {
    _SIGNED: "reconcile-unrealized-casts",
    r"\btransform\.": "test-transform-dialect-erase-schedule",
    r"\baffine\.(de)?linearize_index": "affine-expand-index-ops",
    r"\barith\.(ceil|floor)div": "arith-expand",
    r"\blinalg\.(un)?pack\b": _LOWERING_PACKS,
}
"""What the usual lowering needs first, for IR that has a match."""
_PACKS = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %packs = transform.structured.match ops{["linalg.pack"]} in %root
      : (!transform.any_op) -> !transform.op<"linalg.pack">
    transform.foreach %packs : !transform.op<"linalg.pack"> {
    ^bb0(%op: !transform.op<"linalg.pack">):
      %0:3 = transform.structured.lower_pack %op {lowerPadLikeWithInsertSlice = false} : (!transform.op<"linalg.pack">)
        -> (!transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">, !transform.op<"linalg.transpose">)
    }
    %unpacks = transform.structured.match ops{["linalg.unpack"]} in %root
      : (!transform.any_op) -> !transform.op<"linalg.unpack">
    transform.foreach %unpacks : !transform.op<"linalg.unpack"> {
    ^bb0(%op: !transform.op<"linalg.unpack">):
      %0:4 = transform.structured.lower_unpack %op {lowerUnpadLikeWithExtractSlice = false}
        : (!transform.op<"linalg.unpack">) -> (!transform.op<"tensor.empty">, !transform.op<"linalg.transpose">,
          !transform.op<"tensor.collapse_shape">, !transform.op<"tensor.extract_slice">)
    }
    transform.yield
  }
}"""


def add_run(script: Script, driver: Driver, seen: str, tosa_lowering: str, undefined: bool, release: int) -> None:
    """`seen` is the source and the wrong output, whose operations a right output may hold too.

    `tosa_lowering` is a command. With `undefined`, the run tries to make undefined behaviour show.
    """
    script.files[DRIVER] = driver.text(_ENTRY)
    # Functions that the driver does not reach may hold anything.
    first = [*_matching(_PASSES, seen), f"symbol-privatize{{exclude={_ENTRY}}},symbol-dce"]
    if any(_PACKS_FILE in passes for passes in first):
        script.files[_PACKS_FILE] = _PACKS
    edits = "".join(f" -e '{edit}'" for edit in _matching(_EDITS, seen))
    stages = [*[tosa_lowering] * bool(re.search(r"\btosa\.", seen)), f"sed -E{edits} -e '/^module/r %t/{DRIVER}'"]
    stages[0] += f" {OUTPUT}"
    lowering = lowering_to_llvm(first, undefined, release).replace("%%t", "%t")
    stages.append(f"mlir-opt --allow-unregistered-dialect {lowering} -o %t/llvm.mlir")
    script.commands.append(" \\\n  | ".join(stages))
    script.commands += [f"{run} | FileCheck %s --match-full-lines" for run in _runs(undefined, release)]
    script.checks += driver.checks("CHECK")


def _matching(table: dict[str, str], text: str) -> list[str]:
    return [entry for pattern, entry in table.items() if re.search(pattern, text)]


def _runs(undefined: bool, release: int) -> Sequence[str]:
    """Undefined behaviour shows as a failed check, as stale memory, or in what the optimizer makes of it."""
    run = partial(runner, "%t/llvm.mlir", _ENTRY, release=release)
    if not undefined:
        return [run()]
    # A failed check aborts, which would lose its message in a buffer.
    return [f"env MALLOC_PERTURB_=85 stdbuf -o0 {run(level)}" for level in ("-O0", "-O3")]
