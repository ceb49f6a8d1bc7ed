"""Pipelines that bufferize tensors, and then move, free or lower the buffers."""

from __future__ import annotations

from collections.abc import Iterator

from tosaref.compilers.opt import Compiler
from tosaref.compilers.pipelines import Pass, parse_pipeline
from tosaref.generate.programs.choices import Choices
from tosaref.ir import NEWEST

_BEFORE = (
    "",
    "eliminate-empty-tensors",
    "eliminate-empty-tensors",
    "canonicalize",
    "func.func(fold-tensor-subset-ops)",
)
_HEURISTICS = ("bottom-up", "top-down", "bottom-up-from-terminators")
_FREEING = "ownership-based-buffer-deallocation,canonicalize,buffer-deallocation-simplification"
_AFTER = (
    "canonicalize",
    "cse,canonicalize",
    "func.func(buffer-hoisting)",
    "func.func(buffer-loop-hoisting)",
    "func.func(promote-buffers-to-stack)",
    "loop-invariant-code-motion",
    "fold-memref-alias-ops",
    "expand-strided-metadata",
    "convert-linalg-to-loops",
    "convert-linalg-to-affine-loops",
    "convert-linalg-to-parallel-loops",
)
_LOWERED = f"func.func({_FREEING}),bufferization-lower-deallocations,canonicalize"
_LAST = ("", "", f"func.func({_FREEING})", _LOWERED, f"{_LOWERED},func.func(optimize-allocation-liveness)")
"""Passes that move allocations require that nothing has been freed yet."""
_BOUNDARIES = " bufferize-function-boundaries=true function-boundary-type-conversion=identity-layout-map"
"""Deallocation requires that no tensor is left, since it frees a buffer that `bufferization.to_tensor` still holds."""


def is_possible(compiler: Compiler) -> bool:
    """Earlier releases have other options, and deallocate in another way."""
    return (compiler.release or NEWEST) >= 19 and "one-shot-bufferize" in compiler.flags


def drawn(choices: Choices, compiler: Compiler) -> tuple[Pass, ...]:
    """A part is left out if the compiler lacks one of its passes."""
    last = choices.pick(_LAST)
    options = f"allow-return-allocs-from-loops=true analysis-heuristic={choices.pick(_HEURISTICS)}"
    parts = [choices.pick(_BEFORE), f"one-shot-bufferize{{{options}{_BOUNDARIES if last else ''}}}"]
    parts += [*(choices.pick(_AFTER) for _ in range(choices.integer(0, 2))), last]

    def present() -> Iterator[Pass]:
        for passes in map(parse_pipeline, parts):
            if all(step.name in compiler.flags for step in passes):
                yield from passes

    return tuple(present())
