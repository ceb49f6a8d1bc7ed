"""The pipelines that the fuzzer draws from. Each promises to keep a function's meaning and its types."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tosaref.compilers.opt import Compiler
from tosaref.compilers.pipelines import Pass, lowering
from tosaref.generate.programs.choices import Choices
from tosaref.ir import NEWEST
from tosaref.workflows.bisect.schedules import PRELOAD
from tosaref.workflows.fuzz import bufferization, schedules

SCHEDULE = "schedule.mlir"

_FUNCTION = ("func.func",)
_CANONICALIZE = Pass("canonicalize")
_INTERPRETER = (
    Pass(PRELOAD, f"{{transform-library-paths={SCHEDULE}}}"),
    Pass("transform-interpreter"),
)

# A pass is listed with its options joined by `+`, and more than once to be drawn more often. The `test-` passes are the
# only way to reach some of the patterns that MLIR offers to other compilers.
_TOSA = """canonicalize canonicalize canonicalize canonicalize canonicalize tosa-reduce-transposes
    tosa-layerwise-constant-fold tosa-optional-decompositions tosa-reduce-transposes
    tosa-layerwise-constant-fold{aggressive-reduce-constant=true} tosa-make-broadcastable tosa-to-tensor
    tosa-infer-shapes iree-tosa-to-linalg-ext"""
_LOWERING_OPTIONS = {
    "tosa-to-arith": "use-32-bit=true",
    "tosa-to-linalg": "allow-non-finites=true",
    "tosa-to-linalg-named": "prefer-conv2d-kernel-layout-hwcf=true",
}
"""Each chooses other code for the same result."""
_LINALG = """canonicalize linalg-fuse-elementwise-ops linalg-fuse-elementwise-ops linalg-fuse-elementwise-ops
    linalg-specialize-generic-ops linalg-specialize-generic-ops linalg-specialize-generic-ops
    linalg-generalize-named-ops linalg-fold-unit-extent-dims linalg-fold-unit-extent-dims{use-rank-reducing-slices=true}
    linalg-inline-scalar-operands linalg-named-op-conversion linalg-fold-into-elementwise linalg-categorize-ops
    linalg-morph-ops{named-to-category=true} linalg-block-pack-matmul{block-factors=2,2,2} fold-tensor-subset-ops
    linalg-tile{tile-sizes=2} linalg-tile{tile-sizes=1,2,2}
    test-linalg-rank-reduce-contraction-ops test-linalg-pad-fusion test-linalg-data-layout-propagation
    test-linalg-elementwise-fusion-patterns{fuse-with-reshape-by-collapsing=true}
    test-linalg-transform-patterns{test-linalg-to-vector-patterns=true}"""
_IREE_LINALG = """iree-global-opt-detach-elementwise-from-named-ops iree-global-opt-raise-special-ops
    iree-global-opt-propagate-linalg-transpose iree-global-opt-decompose-concat iree-global-opt-convert-conv-to-im2col
    iree-global-opt-quantized-conv-to-conv iree-global-opt-quantized-matmul-to-matmul
    iree-global-opt-data-layout-propagation iree-dispatch-creation-elementwise-op-fusion
    iree-dispatch-creation-fusion-preprocessing iree-dispatch-creation-bubble-up-expand-shapes
    iree-dispatch-creation-sink-reshapes iree-dispatch-creation-fold-unit-extent-dims-for-func
    iree-preprocessing-convert-conv-to-channels-last iree-codegen-optimize-tensor-insert-extract-slices
    iree-codegen-vectorize-tensor-pad iree-codegen-decompose-pack-unpack-ops"""
"""IREE's own passes that need no target and write upstream dialects alone."""
_VECTOR = """canonicalize canonicalize canonicalize lower-vector-mask lower-vector-multi-reduction
    lower-vector-multi-reduction{lowering-strategy=inner-reduction} test-vector-to-vector-lowering
    convert-vector-to-scf{lower-tensors=true} convert-vector-to-scf{lower-tensors=true+full-unroll=true}
    fold-tensor-subset-ops convert-vector-to-scf{lower-tensors=true+full-unroll=true}
    test-vector-contraction-lowering test-vector-multi-reduction-lowering-patterns test-vector-transpose-lowering
    test-vector-reduction-to-contract-patterns test-vector-unrolling-patterns test-vector-transfer-unrolling-patterns
    test-vector-transferop-opt test-vector-extract-strided-slice-lowering
    test-vector-contraction-prepare-for-mmt-lowering
    test-scalar-vector-transfer-lowering test-vector-break-down-reduction-patterns"""

_PRODUCTS = r"^linalg\.(?!quantized).*(matmul|matvec|vecmat|dot|contract)"
_UPDATES = r"^bufferization\.|^tensor\.(insert|generate)"
_SUBJECTS = {
    "tosa-reduce-transposes": r"^tosa\.transpose$",
    "tosa-optional-decompositions": r"conv2d",
    "tosa-to-tensor": r"^tosa\.(reshape|slice|pad|concat)$",
    "iree-tosa-to-linalg-ext": r"scatter",
    "tosa-layerwise-constant-fold": r"transpose$|reciprocal|reduce_",
    "linalg-specialize-generic-ops": r"^linalg\.generic",
    "linalg-fuse-elementwise-ops": r"^linalg\.generic",
    "linalg-inline-scalar-operands": r"^linalg\.generic",
    "linalg-named-op-conversion": r"^linalg\.depthwise",
    "linalg-fold-into-elementwise": r"^linalg\.elementwise",
    "linalg-block-pack-matmul": _PRODUCTS,
    "test-linalg-rank-reduce-contraction-ops": _PRODUCTS,
    "test-linalg-pad-fusion": r"^tensor\.pad",
    "test-linalg-data-layout-propagation": r"pack$",
    "iree-global-opt-detach-elementwise-from-named-ops": r"matmul|conv|pooling",
    "iree-global-opt-propagate-linalg-transpose": r"^linalg\.transpose",
    "iree-global-opt-decompose-concat": r"^tensor\.concat",
    "iree-global-opt-convert-conv-to-im2col": r"conv_2d_(nhwc_hwcf?|nchw_fchw)$",
    "iree-global-opt-quantized-conv-to-conv": r"conv_2d_nhwc_hwcf?_q$",
    "iree-global-opt-quantized-matmul-to-matmul": r"^linalg\.quantized",
    "iree-global-opt-data-layout-propagation": r"pack$",
    "iree-dispatch-creation-bubble-up-expand-shapes": r"_shape$",
    "iree-dispatch-creation-sink-reshapes": r"_shape$",
    "iree-preprocessing-convert-conv-to-channels-last": r"conv",
    "iree-codegen-vectorize-tensor-pad": r"^tensor\.pad",
    "iree-codegen-decompose-pack-unpack-ops": r"pack$",
    "one-shot-bufferize": _UPDATES,
    "fold-tensor-subset-ops": r"_slice$|transfer_",
    "convert-vector-to-scf": r"transfer_|^vector\.insert$",
    "test-vector-transfer-unrolling-patterns": r"transfer_",
    "test-vector-transferop-opt": r"transfer_",
}
"""Passes that leave most programs alone, and the operations that they look for."""
_SCHEDULE_SUBJECTS = {
    "create_named_contraction": r"^linalg\.(batch_)?matmul$|^linalg\.contract",
    "vectorize_nd_extract": r"^tensor\.extract$",
}
"""The same for options in a schedule."""

_VECTORIZING = ("vectorize", "masked")
_RESTRUCTURING = ["tile", "fuse", *(step for step in schedules.STEPS if step not in _VECTORIZING)]


@dataclass(frozen=True)
class Plan:
    """`schedule` is a transform script. The pass that loads it names the file `SCHEDULE`.

    `aim` names the pass or step that the others lead up to. It is empty for the lowering of TOSA.
    """

    passes: tuple[Pass, ...]
    schedule: str | None = None
    aim: str = ""

    def subjects(self, ops: Sequence[str]) -> list[str]:
        """Those of `ops` without which its aim has nothing to do."""
        pattern = _SUBJECTS.get(self.aim)
        pattern = pattern or "|".join(row for word, row in _SCHEDULE_SUBJECTS.items() if word in (self.schedule or ""))
        return [op for op in ops if pattern and re.search(pattern, op)]


def nested(passes: Sequence[Pass]) -> list[Pass]:
    """Drawn passes, for modules within a module. A library of schedules is loaded once for all."""
    return [
        step if step.name == PRELOAD else replace(step, anchors=("builtin.module", *step.anchors)) for step in passes
    ]


def dialects(compiler: Compiler) -> list[str]:
    """The kinds of program that this compiler has passes for."""
    found = {
        "tosa": all(step.name in compiler.flags for step in compiler.passes(None)),
        "linalg": "linalg-generalize-named-ops" in compiler.flags,
        "vector": _has_schedules(compiler) or "convert-vector-to-scf" in compiler.flags,
    }
    return [dialect for dialect, present in found.items() if present]


def drawn(choices: Choices, compiler: Compiler, dialect: str) -> Plan:
    """A pipeline for programs of one of `dialects`."""
    return _DRAW[dialect](choices, compiler)


def _has_schedules(compiler: Compiler) -> bool:
    return (compiler.release or NEWEST) >= 19 and all(step.name in compiler.flags for step in _INTERPRETER)


def _one(choices: Choices, compiler: Compiler, table: str) -> Pass:
    present = []
    for entry in table.split():
        name, brace, option = entry.partition("{")
        if name in compiler.flags and (not option or option.partition("=")[0] in compiler.flags[name]):
            present.append(Pass(name, brace + option.replace("+", " "), _FUNCTION))
    return choices.pick(present or [_CANONICALIZE])


def scheduled(release: int, parts: Sequence[str], aim: str = "") -> Plan:
    return Plan(_INTERPRETER, schedules.script(parts, release), aim)


def alone(step: Pass) -> Plan:
    return Plan((step,), aim=step.name)


def maybe_canonicalized(choices: Choices, plan: Plan) -> Plan:
    return replace(plan, passes=(*plan.passes, _CANONICALIZE)) if choices.integer(0, 3) == 3 else plan


def _after(passes: Sequence[Pass], plan: Plan) -> Plan:
    return replace(plan, passes=(*passes, *plan.passes))


def _with_option(choices: Choices, compiler: Compiler, step: Pass) -> Pass:
    option = _LOWERING_OPTIONS.get(step.name, "")
    if option.partition("=")[0] not in compiler.flags[step.name] or choices.integer(0, 3) < 3:
        return step
    return replace(step, options=f"{{{step.options[1:-1]} {option}}}".replace("{ ", "{"))


def _lowering(choices: Choices, compiler: Compiler) -> tuple[Pass, ...]:
    """The tool's own, or what it has of MLIR's. IREE's own refuses all that is outside TOSA 1.0, such as i64."""
    upstream = [step for step in lowering(compiler.release or NEWEST) if step.name in compiler.flags]
    steps = choices.pick((compiler.passes(None), compiler.passes(None), upstream))
    return tuple(_with_option(choices, compiler, step) for step in steps)


def _tosa(choices: Choices, compiler: Compiler) -> Plan:
    form = choices.integer(0, 9)
    if form < 4:
        return Plan(_lowering(choices, compiler))
    if form == 9:
        rest = _linalg(choices, compiler)
        return _after(_lowering(choices, compiler), replace(rest, aim=""))
    plan = alone(_one(choices, compiler, _TOSA))
    return Plan(plan.passes + _lowering(choices, compiler)) if choices.integer(0, 7) == 7 else plan


def _linalg(choices: Choices, compiler: Compiler) -> Plan:
    """What matters most is chosen first, which `EvenChoices` spreads best."""
    if bufferization.is_possible(compiler) and choices.integer(0, 7) == 7:
        return Plan(bufferization.drawn(choices, compiler), aim="one-shot-bufferize")
    if _IREE_LINALG.split()[0] in compiler.flags and choices.integer(0, 3) == 3:
        return alone(_one(choices, compiler, _IREE_LINALG))
    form = choices.integer(0, 15 if _has_schedules(compiler) else 6)
    plan = alone(_one(choices, compiler, _LINALG)) if form < 7 else _schedule(choices, compiler.release or NEWEST, form)
    if choices.integer(0, 2) == 2:
        plan = _after([_one(choices, compiler, choices.pick((_LINALG, "linalg-generalize-named-ops")))], plan)
    return maybe_canonicalized(choices, plan)


def _schedule(choices: Choices, release: int, form: int) -> Plan:
    if form < 9:
        return scheduled(release, [schedules.patterns(schedules.TENSOR_PATTERNS, choices, release)], "patterns")
    how = choices.pick(_RESTRUCTURING if form < 11 else ("all", *_VECTORIZING))
    parts = [
        schedules.vectorize_all(choices, release) if how == "all" else schedules.on_operations(how, choices, release)
    ]
    if form > 10 and choices.integer(0, 3) == 3:
        parts.insert(0, schedules.on_operations("tile", choices, release))
    if form == 15:
        parts.append(schedules.patterns(schedules.VECTOR_PATTERNS, choices, release))
    return scheduled(release, parts, how)


def _vector(choices: Choices, compiler: Compiler) -> Plan:
    release = compiler.release or NEWEST
    if _has_schedules(compiler) and choices.boolean():
        plan = scheduled(release, [schedules.patterns(schedules.VECTOR_PATTERNS, choices, release)], "patterns")
    else:
        plan = alone(_one(choices, compiler, _VECTOR))
    return maybe_canonicalized(choices, plan)


_DRAW: dict[str, Callable[[Choices, Compiler], Plan]] = {"tosa": _tosa, "linalg": _linalg, "vector": _vector}
