"""How many times faster than Arm's reference model each of tosaref's evaluators is.

    python benchmarks/speed.py FOLDER... [--only GLOB]... [--skip GLOB]... [--side SIDE]... [--rounds 5]

A folder holds workloads, `NAME.mlir`, or networks, `NAME/model.mlir` with `input_N.npy`. The sides take turns in one
process and on one thread, and each time is the median CPU time of a call, with parsing left out. The `lowered` side
runs what `mlir-opt-22` makes of the program. Results are compared before they are timed.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import re
import statistics
import time
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from peers import FAILURES, LOWERING, Model, RefusedError, optimized
from tabulate import tabulate
from tosa_tools import tosa_reference_model

import tosaref
from tosaref.ir import dtype_of, shape_of

SIDES = ("arm", "tosa", "lowered")
PEAKS = {1: 127, 2: 16000, 4: 999}
"""By the bytes of an integer: small enough that no workload overflows."""


def cases(folder):
    workloads = {path.stem: path for path in folder.glob("*.mlir")}
    return dict(sorted((workloads | {path.parent.name: path for path in folder.glob("*/model.mlir")}).items()))


def matches(name, patterns):
    return any(fnmatch(name, pattern) for pattern in patterns)


def inputs(path, program):
    """A network's own inputs, or seeded ones."""
    types, rng = program.function.signature.inputs, np.random.default_rng(0)
    if path.name == "model.mlir":
        return [np.load(path.with_name(f"input_{n}.npy")) for n in range(len(types))]
    return [drawn(rng, shape_of(type_), dtype_of(type_)) for type_ in types]


def drawn(rng, shape, dtype):
    if dtype.kind == "i":
        return rng.integers(-PEAKS[dtype.itemsize], PEAKS[dtype.itemsize], shape, dtype)
    return rng.random(shape) < 0.5 if dtype.kind == "b" else rng.standard_normal(shape, np.float32).astype(dtype)


def with_one_sample(text):
    """A dynamic batch becomes 1, since Arm's model aborts on dynamic sizes."""
    if "<?x" not in text:
        return text
    return re.sub(r"(const_shape +{values = dense<\[)-1,", r"\g<1>1,", text.replace("<?x", "<1x"))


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


def runner(side, text):
    if side == "arm":
        return arms_model(text)
    return tosaref.parse(text if side == "tosa" else optimized(text, LOWERING)).run


def close(found, wanted):
    """Only a guard against timing the wrong work. The tests judge accuracy."""
    found = found.reshape(-1).view(wanted.dtype).reshape(wanted.shape).astype(float)
    slack = 0 if wanted.dtype.kind in "iub" else 1e-2 * float(np.abs(wanted).max())
    return np.allclose(found, wanted.astype(float), rtol=0, atol=slack, equal_nan=True)


def seconds(path, sides, rounds):
    """The median time of each side."""
    text = with_one_sample(path.read_text())
    program = tosaref.parse(text)
    arrays = inputs(path, program)
    wanted = program.run(*arrays)
    calls, times = {side: runner(side, text) for side in sides}, {side: [] for side in sides}
    for side, call in calls.items():
        if not all(map(close, call(*arrays), wanted)):
            if side != "lowered":
                raise SystemExit(f"{path}: the results of the sides `{side}` and `tosa` differ")
            # Release 22 miscompiles some programs, such as a bilinear resize with a negative offset.
            print(f"{path}: the lowered program gives other values; `tosaref diff` says why")
    for _ in range(rounds):
        for side, call in calls.items():
            start = time.process_time()
            call(*arrays)
            times[side].append(time.process_time() - start)
    return {side: statistics.median(found) for side, found in times.items()}


def table(measured, sides):
    ours = [side for side in sides if side != "arm" and "arm" in sides]
    ratios = {name: [times["arm"] / times[side] for side in ours] for name, times in measured.items()}
    rows = [[name, *(1000 * times[side] for side in sides), *ratios[name]] for name, times in measured.items()]
    for name, summary in (("geometric mean", statistics.geometric_mean), ("least", min)) if ours else ():
        rows.append([name, *(None for _ in sides), *map(summary, zip(*ratios.values()))])
    headers = ["case", *(f"{side}, ms" for side in sides), *(f"arm / {side}" for side in ours)]
    return tabulate(rows, headers, "github", floatfmt=["", *(".2f" for _ in sides), *(".1f" for _ in ours)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--only", action="append", metavar="GLOB", help="Cases to time. Default: all.")
    parser.add_argument("--skip", action="append", metavar="GLOB", default=[], help="Cases to leave out.")
    parser.add_argument("--side", action="append", choices=SIDES, help="Sides to time. Default: all.")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    sides = [side for side in SIDES if side in (given.side or SIDES)]
    for folder in given.folders:
        if not cases(folder):
            parser.error(f"{folder} holds no workload and no network")
        measured = {}
        for name, path in cases(folder).items():
            if matches(name, given.only or ["*"]) and not matches(name, given.skip):
                try:
                    measured[name] = seconds(path, sides, given.rounds)
                except (tosaref.Error, *FAILURES) as error:
                    print(f"{name} is left out: {str(error).splitlines()[0]}")
        if measured:
            print(table(measured, sides), end="\n\n")


if __name__ == "__main__":
    main()
