"""Times `tosaref diff` on a network that MLIR 22 has tiled, fused, packed, vectorized, bufferized or lowered to loops.

    python benchmarks/transformed.py FOLDER [VARIANT...]

FOLDER holds `model.mlir` in TOSA, `lowered.mlir` in linalg on tensors, and `input_N.npy`.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tosaref.cli import main as tosaref

OP = "!transform.any_op"
CONVOLUTIONS = 'ops{["linalg.conv_2d_nhwc_fhwc_q", "linalg.depthwise_conv_2d_nhwc_hwcm_q"]}'
PARALLEL = "#linalg.iterator_type<parallel>"
ELEMENTWISE = f'ops{{["linalg.generic"]}} attributes {{iterator_types = [{", ".join([PARALLEL] * 4)}]}}'
BUFFERIZE = "one-shot-bufferize{bufferize-function-boundaries}"


def each(pattern: str, *steps: str) -> str:
    """Apply transform operations to every match, which they know as %op."""
    body = "\n".join(steps)
    return f"""transform.sequence %root : {OP} failures(propagate) {{
    ^bb0(%scope: {OP}):
      %all = transform.structured.match {pattern} in %scope : ({OP}) -> {OP}
      transform.foreach %all : {OP} {{
      ^bb0(%op: {OP}):
        {body}
      }}
    }}"""


def tile(sizes: list[int], how: str = "tile_using_for", target: str = "%op") -> str:
    count = 2 if how == "tile_using_forall" else 1 + sum(map(bool, sizes))
    types = ", ".join([OP] * count)
    return f"%tiled:{count} = transform.structured.{how} {target} tile_sizes {sizes} : ({OP}) -> ({types})"


def pack(sizes: list[int]) -> str:
    return f"%packed = transform.structured.pack %op packed_sizes = {sizes} : ({OP}) -> ({OP})"


def lower(name: str, *results: str) -> str:
    """Rewrite linalg.pack or linalg.unpack, which cannot be bufferized."""
    own, *types = (f'!transform.op<"{each}">' for each in (f"linalg.{name}", *results))
    return each(
        f'ops{{["linalg.{name}"]}}',
        f"%cast = transform.cast %op : {OP} to {own}",
        f"%new:{len(types)} = transform.structured.lower_{name} %cast : ({own}) -> ({', '.join(types)})",
    )


TILE = [each(CONVOLUTIONS, tile([1, 4, 4, 8])), each(ELEMENTWISE, tile([1, 4, 4, 8]))]
FORALL = [each(pattern, tile([1, 4, 4, 8], "tile_using_forall")) for pattern in (CONVOLUTIONS, ELEMENTWISE)]
FUSE = [
    each(
        CONVOLUTIONS,
        f"%bias = transform.get_producer_of_operand %op[4] : ({OP}) -> {OP}",
        tile([1, 4, 4, 8], "tile_using_forall"),
        "%fused:2 = transform.structured.fuse_into_containing_op %bias into %tiled#1",
        f"  : ({OP}, {OP}) -> ({OP}, {OP})",
    )
]
PACK = [each(CONVOLUTIONS, pack([0, 0, 0, 4, 0, 0, 0]))]
PIXELS = [each(CONVOLUTIONS, tile([1, 1, 1])), each(ELEMENTWISE, tile([1, 1]))]
PACKED_PIXELS = [
    each(CONVOLUTIONS, pack([0, 0, 0, 4, 0, 0, 0]), tile([1, 1, 1], target="%packed")),
    each(ELEMENTWISE, tile([1, 1])),
    lower("pack", "tensor.pad", "tensor.expand_shape", "linalg.transpose"),
    lower("unpack", "tensor.empty", "linalg.transpose", "tensor.collapse_shape", "tensor.extract_slice"),
]
# Release 22 vectorizes a rank-reducing tensor.insert_slice wrongly, so unit dimensions are folded by reshapes.
VECTORIZE = [
    each(CONVOLUTIONS, f"%generic = transform.structured.generalize %op : ({OP}) -> {OP}"),
    each(
        'ops{["func.func"]}',
        "transform.apply_patterns to %op {",
        "  transform.apply_patterns.canonicalization",
        "  transform.apply_patterns.linalg.fold_unit_extent_dims_via_reshapes",
        f"}} : {OP}",
        f"%vectorized = transform.structured.vectorize_children_and_apply_patterns %op : ({OP}) -> {OP}",
    ),
]


class Variant(NamedTuple):
    schedule: list[str]
    passes: tuple[str, ...] = ()
    """These run after the schedule."""


VARIANTS = {
    "untouched": Variant([]),
    "fuse-elementwise": Variant([], ("linalg-fuse-elementwise-ops",)),
    "tile-for": Variant(TILE),
    "tile-forall": Variant(FORALL),
    "tile-and-fuse": Variant(FUSE),
    "pack": Variant(PACK),
    "vectorize": Variant(PIXELS + VECTORIZE),
    "bufferize": Variant([], (BUFFERIZE, "buffer-deallocation-pipeline")),
    "forall-bufferize": Variant(FORALL, (BUFFERIZE,)),
    "pack-tile-vectorize-bufferize": Variant(PACKED_PIXELS + VECTORIZE, (BUFFERIZE, "canonicalize")),
    "loops": Variant([], (BUFFERIZE, "convert-linalg-to-loops")),
}


def transform(tool: str, variant: Variant, source: Path, result: Path) -> None:
    """Write the variant of `source` to `result`, and its schedule beside that."""
    schedule = result.with_suffix(".schedule.mlir")
    steps = "\n".join(variant.schedule)
    schedule.write_text(f"""module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: {OP} {{transform.readonly}}) {{
    {steps}
    transform.yield
  }}
}}""")
    passes = [f"transform-preload-library{{transform-library-paths={schedule.name}}}", "transform-interpreter"]
    pipeline = f"--pass-pipeline=builtin.module({','.join([*passes, *variant.passes])})"
    subprocess.run([tool, pipeline, source.resolve(), "-o", result.name], cwd=result.parent, check=True)


def judged(folder: Path, result: Path) -> tuple[str, float]:
    """The verdict of `tosaref diff`, and the CPU seconds that it took."""
    inputs = [f"-i{folder}/input_{n}.npy" for n, _ in enumerate(folder.glob("input_*.npy"))]
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        tosaref(["diff", str(folder / "model.mlir"), str(result), *inputs, "--json"])
    seconds, report = time.process_time() - start, json.loads(output.getvalue())
    return ": ".join([report["verdict"], *(finding["message"] for finding in report["findings"][:1])]), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("variants", nargs="*", metavar="variant", help=f"default: {', '.join(VARIANTS)}")
    parser.add_argument("--opt", default="mlir-opt-22", help="the compiler")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the transformed programs in this folder")
    options = parser.parse_args()
    if unknown := set(options.variants) - set(VARIANTS):
        parser.error(f"there is no variant {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.variants or VARIANTS:
            result = folder / f"{name}.mlir"
            transform(options.opt, VARIANTS[name], options.folder / "lowered.mlir", result)
            verdict, seconds = judged(options.folder, result)
            print(f"{name:30} {seconds:6.2f} s  {verdict}", flush=True)


if __name__ == "__main__":
    main()
