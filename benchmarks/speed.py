"""The time and peak memory of tosaref's evaluators, beside the time of Arm's reference model.

    python benchmarks/speed.py [networks] [loops] [operators] [FOLDER]... [--only GLOB]... [--write DIR]

Without a name, the three generated sets are run: six int8 networks, one of them in four forms of scalar loops, and
large operators. A folder holds programs, `NAME.mlir`, or networks, `NAME/model.mlir` with `input_N.npy`.

The sides take turns in one process and on one thread, on inputs that change. A time is the median CPU time of a call,
with parsing left out; for loops it is that of the first call, which prepares the program. The `lowered` side runs what
`mlir-opt-22` makes of the program. Memory is the most that `tracemalloc` sees in the first 30 calls, so it counts
the plans that a program makes and keeps. Results are compared before they are timed.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import re
import statistics
import time
import tracemalloc
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

import numpy as np
from int8_networks import networks
from large_operators import operators
from peers import FAILURES, LOWERING, Model, RefusedError, optimized
from tabulate import tabulate
from tosa_tools import tosa_reference_model

import tosaref
from tosaref.ir import dtype_of, shape_of

SETS = ("networks", "loops", "operators")
SIDES = ("tosa", "lowered")
LOOPS = {
    "scf": "convert-linalg-to-loops",
    "hoisted": "convert-linalg-to-loops,loop-invariant-code-motion,cse",
    "affine": "convert-linalg-to-affine-loops",
    "cf": "convert-linalg-to-loops,convert-scf-to-cf",
}
PEAKS = {1: 127, 2: 16000, 4: 999}
"""By the bytes of an integer: small enough that no workload overflows."""


@dataclass(frozen=True)
class Workload:
    name: str
    text: str
    folder: Path | None = None
    """Where its inputs are, if it has its own."""

    @cached_property
    def inputs(self):
        types, rng = tosaref.parse(self.text).function.signature.inputs, np.random.default_rng(0)
        if self.folder:
            return [np.load(self.folder / f"input_{n}.npy") for n in range(len(types))]
        return [drawn(rng, shape_of(type_), dtype_of(type_)) for type_ in types]

    def form(self, name):
        """Its text for a side, or in a form of loops."""
        if name in SIDES:
            return self.text if name == "tosa" else optimized(self.text, LOWERING)
        passes = f"one-shot-bufferize{{bufferize-function-boundaries}},func.func({LOOPS[name]})"
        return optimized(self.form("lowered"), f"--pass-pipeline=builtin.module({passes})")


def drawn(rng, shape, dtype):
    if dtype.kind == "i":
        return rng.integers(-PEAKS[dtype.itemsize], PEAKS[dtype.itemsize], shape, dtype)
    return rng.random(shape) < 0.5 if dtype.kind == "b" else rng.standard_normal(shape, np.float32).astype(dtype)


def with_one_sample(text):
    """A dynamic batch becomes 1, since Arm's model aborts on dynamic sizes."""
    if "<?x" not in text:
        return text
    return re.sub(r"(const_shape +{values = dense<\[)-1,", r"\g<1>1,", text.replace("<?x", "<1x"))


def workloads(name, seed):
    if name == "loops":
        return [Workload("keywords", networks(seed)["keywords"])]
    if name in SETS:
        return [Workload(*pair) for pair in (networks(seed) if name == "networks" else operators()).items()]
    found = [(path.stem, path, None) for path in Path(name).glob("*.mlir")]
    found += [(path.parent.name, path, path.parent) for path in Path(name).glob("*/model.mlir")]
    return [Workload(stem, with_one_sample(path.read_text()), folder) for stem, path, folder in sorted(found)]


def arms_model(text):
    if re.search(r"[x<](\?x|f64>|i64>)", text):
        raise RefusedError("Arm's model has no dynamic sizes and no 64-bit types")
    graph = Model().serialized(optimized(text, "--mlir-print-op-generic"))

    def run(*arrays):
        results, status = tosa_reference_model.run(graph, list(arrays))
        if status.name != "TOSA_VALID":
            raise RefusedError(f"Arm's model says {status.name}")
        return results

    return run


def close(arms, ours):
    """Only a guard against timing the wrong work. The tests judge accuracy."""
    arms = arms.reshape(-1).view(ours.dtype).reshape(ours.shape).astype(float)
    slack = 0 if ours.dtype.kind in "iub" else 1e-2 * float(np.abs(ours).max())
    return np.allclose(arms, ours.astype(float), rtol=0, atol=slack, equal_nan=True)


def expect(wanted, found, workload, form):
    if all(map(close, wanted, found)):
        return
    if form != "lowered":
        raise SystemExit(f"{workload.name}: the results of Arm's model and of the form `{form}` differ")
    # Release 22 miscompiles some programs, such as a bilinear resize with a negative offset.
    print(f"{workload.name}: the lowered program gives other values; `tosaref diff` says why")


def timed(call, inputs):
    start = time.process_time()
    return call(*inputs), time.process_time() - start


def medians(calls, inputs, rounds):
    """Of the seconds that each call takes."""
    sets = ([np.roll(array, shift) for array in inputs[:1]] + inputs[1:] for shift in range(1, rounds + 1))
    return [*map(statistics.median, zip(*([timed(call, rolled)[1] for call in calls] for rolled in sets)))]


def megabytes(text, inputs, calls=30):
    program = tosaref.parse(text)
    tracemalloc.start()
    try:
        for _ in range(calls):
            program.run(*inputs)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def evaluator_rows(workload, rounds):
    texts, arm = [*map(workload.form, SIDES)], arms_model(workload.text)
    calls, wanted = [tosaref.parse(text).run for text in texts], arm(*workload.inputs)
    for side, call in zip(SIDES, calls):
        expect(wanted, call(*workload.inputs), workload, side)
    arms, *ours = medians([arm, *calls], workload.inputs, rounds)
    row = {"case": workload.name, "Arm, ms": 1000 * arms}
    row |= {f"{side}, ms": 1000 * seconds for side, seconds in zip(SIDES, ours)}
    row |= {f"Arm / {side}": arms / seconds for side, seconds in zip(SIDES, ours)}
    yield row | {f"{side}, MB": megabytes(text, workload.inputs) for side, text in zip(SIDES, texts)}


def loop_rows(workload, rounds):
    arm = arms_model(workload.text)
    for form in LOOPS:
        text, row = workload.form(form), {"case": f"{workload.name}, {form}"}
        try:
            found, seconds = timed(tosaref.parse(text).run, workload.inputs)
        except tosaref.Error as error:
            print(f"{row['case']} has no result: {error}")
            continue
        expect(arm(*workload.inputs), found, workload, form)
        [arms] = medians([arm], workload.inputs, rounds)
        row |= {"Arm, ms": 1000 * arms, "loops, ms": 1000 * seconds, "loops / Arm": seconds / arms}
        yield row | {"loops, MB": megabytes(text, workload.inputs, calls=1)}


def table(rows):
    ratios = {side: [row[side] for row in rows] for side in rows[0] if side.startswith("Arm / ")}
    for name, summary in (("geometric mean", statistics.geometric_mean), ("least", min)) if ratios else ():
        rows = [*rows, {"case": name} | {side: summary(values) for side, values in ratios.items()}]
    return tabulate(rows, "keys", "github", floatfmt=".2f")


def write(workload, forms, parent):
    folder = parent / workload.name
    folder.mkdir(parents=True, exist_ok=True)
    for form in forms:
        (folder / f"{'model' if form == 'tosa' else form}.mlir").write_text(workload.form(form))
    for n, array in enumerate(workload.inputs):
        np.save(folder / f"input_{n}.npy", array)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", default=SETS, metavar="SET", help=f"{', '.join(SETS)} or a folder.")
    parser.add_argument("--only", action="append", metavar="GLOB", help="Cases to time. Default: all.")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0, help="Of the networks' weights and scales.")
    parser.add_argument("--write", type=Path, metavar="DIR", help="Write the programs and inputs, and time nothing.")
    given = parser.parse_args()
    for name in given.sets:
        rows, found = [], workloads(name, given.seed)
        if not found:
            parser.error(f"{name} is no set, and no folder with programs")
        for workload in (w for w in found if any(fnmatch(w.name, glob) for glob in given.only or ["*"])):
            try:
                if given.write:
                    write(workload, [*SIDES, *(LOOPS if name == "loops" else ())], given.write)
                else:
                    rows += (loop_rows if name == "loops" else evaluator_rows)(workload, given.rounds)
            except (tosaref.Error, *FAILURES) as error:
                print(f"{workload.name} is left out: {str(error).splitlines()[0]}")
        if rows:
            print(table(rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
