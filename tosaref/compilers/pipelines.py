"""Textual pass pipelines, and how each release spells them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from tosaref.ir import UsageError

_MODULE = ("builtin.module", "module")
_FUNCTION = ("func.func", "builtin.func", "func")
_OLDER_ANCHORS = {("func.func", 13): "func", ("func.func", 14): "builtin.func", ("builtin.module", 13): "module"}
_FIRST_ANCHORED = 16
_NAME = re.compile(r"\s*([^\s,(){}]*)\s*")
_OPTION_PIECE = re.compile(r""""[^"]*"|'[^']*'|[{}]""")

_NAMED = "tosa-to-scf,tosa-optional-decompositions,tosa-to-linalg-named,tosa-to-linalg"
_REST = "tosa-to-arith{include-apply-rescale=true},tosa-to-tensor,cse"
_LOWERING_SINCE = {
    18: f"tosa-to-mlprogram,func.func({_NAMED},{_REST})",
    15: f"func.func({_NAMED},{_REST})",
    14: f"func.func({_NAMED},tosa-to-standard,cse)",
    0: "func.func(tosa-to-scf,tosa-to-linalg-on-tensors,tosa-to-standard,cse)",
}
BUFFERIZING = (
    "func.func(convert-elementwise-to-linalg)",
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map}",
)
TO_LLVM = (
    "convert-bufferization-to-memref,convert-linalg-to-loops,scf-forall-to-for",
    "func.func(lower-vector-mask,lower-vector-multi-reduction,convert-vector-to-scf)",
    # By default the bound of a mask is cut to 32 bits.
    "expand-realloc,expand-strided-metadata,lower-affine,convert-vector-to-llvm{force-32bit-vector-indices=false}",
    "convert-math-to-funcs,convert-scf-to-cf,convert-math-to-llvm{approximate-log1p=false}",
    "convert-math-to-libm,convert-arith-to-llvm",
    # Only outer products lower a contraction that widens its operands.
    "convert-vector-to-llvm{vector-contract-lowering=outerproduct force-32bit-vector-indices=false}",
    "convert-to-llvm,reconcile-unrealized-casts",
)


@dataclass(frozen=True)
class Pass:
    """`options` has its braces. `anchors` are the operations that it is nested under, below the top module.

    A pass that `is_flag` has none: the tool nests it by itself.
    """

    name: str
    options: str = ""
    anchors: tuple[str, ...] = ()
    is_flag: bool = False

    @property
    def flag(self) -> str:
        return f"--{self.name}={self.options[1:-1]}" if self.options else f"--{self.name}"


def anchor_name(name: str) -> str:
    """One name for each release's function, and one for its module."""
    return _FUNCTION[0] if name in _FUNCTION else _MODULE[0] if name in _MODULE else name


def lowering(release: int) -> list[Pass]:
    """The passes that take TOSA to linalg on tensors."""
    return parse_pipeline(next(text for first, text in _LOWERING_SINCE.items() if release >= first))


def parse_pipeline(text: str) -> list[Pass]:
    """The passes in order. The text may be in any release's spelling, with or without the top module around it."""
    passes: list[Pass] = []
    anchors: list[str] = []
    position = 0
    while position < len(text):
        found = _NAME.match(text, position)
        assert found
        name, position = found[1], found.end()
        if text.startswith("(", position) and name:
            anchors.append(anchor_name(name))
        else:
            end = _end_of_options(text, position)
            if name:
                passes.append(Pass(name, text[position:end], tuple(anchors)))
            position = len(text) - len(text[end:].lstrip())
            if text.startswith(")", position) and anchors:
                anchors.pop()
            elif position < len(text) and text[position] != ",":
                raise UsageError(f"'{text[position]}' is out of place at column {position + 1} of the pipeline: {text}")
        position += 1
    if anchors:
        raise UsageError(f"'{anchors[-1]}(' is never closed in the pipeline: {text}")
    if all(step.anchors[:1] and step.anchors[0] in (_MODULE[0], "any") for step in passes):
        return [Pass(step.name, step.options, step.anchors[1:]) for step in passes]
    return passes


def _end_of_options(text: str, start: int) -> int:
    if not text.startswith("{", start):
        return start
    depth = 0
    for piece in _OPTION_PIECE.finditer(text, start):
        depth += (piece[0] == "{") - (piece[0] == "}")
        if not depth:
            return piece.end()
    raise UsageError(f"'{{' is never closed in the pipeline: {text}")


def pipeline_text(passes: Sequence[Pass], release: int) -> str:
    """The pipeline as this release wants it. Under an anchor of another release, passes would silently not run."""

    def nested(group: Sequence[Pass], depth: int) -> Iterator[str]:
        for anchor, members in groupby(group, lambda step: step.anchors[depth : depth + 1]):
            if anchor:
                name = _OLDER_ANCHORS.get((anchor[0], release), anchor[0])
                yield f"{name}({','.join(nested(list(members), depth + 1))})"
            else:
                yield from (step.name + step.options for step in members)

    text = ",".join(nested(passes, 0))
    return f"builtin.module({text})" if release >= _FIRST_ANCHORED else text
