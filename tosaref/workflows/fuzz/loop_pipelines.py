"""The pipelines for scalar programs and loop nests. Passes that leave legality to their caller are not among them."""

from __future__ import annotations

import re
from dataclasses import replace

from tosaref.compilers.opt import Compiler
from tosaref.compilers.pipelines import Pass
from tosaref.generate import loops
from tosaref.generate.programs.choices import Choices
from tosaref.ir import NEWEST
from tosaref.workflows.fuzz import pipelines, schedules

# One entry a line or between commas, more than once to be drawn more often. `|` parts the values of an option.
_RANGES = """int-range-optimizations, int-range-optimizations, arith-unsigned-when-equivalent
    arith-int-range-narrowing{int-bitwidths-supported=8|32|1,8,16,32}
    iree-util-optimize-int-arithmetic{narrow-to-i32=false|true}"""
_PASSES = {
    "arith": f"canonicalize, canonicalize, canonicalize, canonicalize, sccp, arith-expand, math-expand-ops, {_RANGES}",
    "affine": """canonicalize, canonicalize, lower-affine, affine-scalrep, affine-scalrep, affine-simplify-structures
        affine-loop-fusion{mode=greedy|producer|sibling maximal=false|true}, affine-loop-fusion{compute-tolerance=9}
        affine-loop-tile{tile-size=2|3|4 separate=false|true}, affine-loop-normalize{promote-single-iter=false|true}
        affine-loop-unroll{unroll-factor=2|3|4|8 cleanup-unroll=false|true}, affine-loop-coalescing
        affine-loop-invariant-code-motion, affine-parallelize{parallel-reductions=false|true}
        affine-super-vectorize{virtual-vector-size=2|4 vectorize-reductions=false|true}
        affine-data-copy-generate{generate-dma=false fast-mem-space=0}, affine-raise-from-memref
        affine-expand-index-ops, affine-expand-index-ops-as-affine, affine-simplify-min-max, affine-simplify-with-bounds
        loop-invariant-code-motion, int-range-optimizations, test-affine-loop-unswitch
        affine-loop-normalize{use-expensive-math=true}""",
    "scf": f"""canonicalize, canonicalize, canonicalize, cse, sccp, control-flow-sink, mem2reg, {_RANGES}
        loop-invariant-code-motion, convert-scf-to-cf, scf-for-to-while, scf-for-loop-canonicalization
        scf-for-loop-peeling{{peel-front=false|true}}, scf-for-loop-range-folding, scf-for-loop-specialization
        scf-forall-to-for, scf-forall-to-parallel, scf-parallel-for-to-nested-fors, scf-parallel-loop-fusion
        scf-parallel-loop-tiling{{parallel-loop-tile-sizes=2|3,2 no-min-max-bounds=false|true}}
        scf-parallel-loop-specialization, test-scf-uplift-while-to-for, test-wrap-scf-while-loop-in-zero-trip-check
        iree-loop-invariant-code-motion, iree-codegen-normalize-loop-bounds, iree-codegen-remove-single-iteration-loop
        iree-codegen-affinemin-scf-canonicalization""",
}
_ENTRY = re.compile(r"([\w-]+)(?:\{(.*?)\})?")
_FUNCTION = ("func.func",)

_OP, _FOR = "!transform.any_op", '!transform.op<"scf.for">'
STEPS = (
    f"transform.loop.unroll %op «factor = 2» : {_FOR}",
    f"transform.loop.unroll %op «factor = 3» : {_FOR}",
    f"%t:2 = transform.loop.peel %op : ({_FOR}) -> ({_OP}, {_OP})",
    f"%t = transform.loop.coalesce %op : ({_FOR}) -> {_OP}",
    f"transform.loop.promote_if_one_iteration %op : {_FOR}",
)
"""What a schedule does to each `scf.for`. Attributes lost their braces in release 24."""


def operations(compiler: Compiler) -> dict[str, list[str]]:
    """For each kind of program that this compiler has passes for, the operations that it reads."""
    if (compiler.release or NEWEST) < loops.OLDEST or "affine-loop-fusion" not in compiler.flags:
        return {}
    names = [name for name in loops.OPS if "convert-index-to-llvm" in compiler.flags or not name.startswith("index.")]
    return {dialect: [name for name in names if loops.OPS[name] == dialect] for dialect in loops.DIALECTS}


def drawn(choices: Choices, compiler: Compiler, dialect: str) -> pipelines.Plan:
    """Mostly one pass, since a fault in the first of two would hide the second."""
    release = compiler.release or NEWEST
    if dialect == "scf" and "transform-preload-library" in compiler.flags and choices.integer(0, 5) == 5:
        plan = pipelines.scheduled(release, [on_loops(choices.pick(STEPS), release)], "loops")
    else:
        plan = pipelines.alone(_one(choices, compiler, dialect))
        if choices.integer(0, 3) == 3:
            plan = replace(plan, passes=(*plan.passes, _one(choices, compiler, dialect)))
    return pipelines.maybe_canonicalized(choices, plan)


def _one(choices: Choices, compiler: Compiler, dialect: str) -> Pass:
    name, options = choices.pick([entry for entry in _ENTRY.findall(_PASSES[dialect]) if entry[0] in compiler.flags])
    offered = [option.split("=") for option in options.split()]
    chosen = " ".join(f"{key}={choices.pick(text.split('|'))}" for key, text in offered if key in compiler.flags[name])
    return Pass(name, f"{{{chosen}}}" if chosen else "", _FUNCTION)


def on_loops(step: str, release: int) -> str:
    """Inner loops come first, so no step meets a loop that an earlier one replaced."""
    spelled = step.translate(str.maketrans({"«": "", "»": ""} if release >= 24 else {"«": "{", "»": "}"}))
    return schedules.on_each("scf.for", f"%op = transform.cast %any : {_OP} to {_FOR}\n{spelled}")
