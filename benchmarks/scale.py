"""Parsing speed, start-up, and how time and memory grow with the number of operations.

    python benchmarks/scale.py [parsing] [start] [growth] [--models DIR]

Without a section's name, all are run. DIR holds folders with a `model.mlir` and perhaps a `lowered.mlir`.
Times are CPU times on one thread, but for start-up, which is the wall time of a whole process.
"""

import argparse
import gc
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from peers import LOWERING, optimized
from tabulate import tabulate

import tosaref
from tosaref.ir import dtype_of

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures" / "table-i8-offset"
STEPS = {
    "i32": ("add {last}, %x", "bitwise_xor {last}, %y", "clamp {last} {{min_val = -999 : i32, max_val = 999 : i32}}"),
    "f32": ("add {last}, %x", "tanh {last}", "sub {last}, %y"),
}
LOWERED_PER_STEP = {"i32": 4, "f32": 3}
"""The operations that lowering makes of one step of a chain."""
COUNTS = (1_000, 10_000, 100_000)


def chain(element, length, size=8):
    """A function of `length` operators, each of which uses the one before."""
    type_, steps = f"tensor<{size}x{element}>", STEPS[element]
    lines = [f"func.func @main(%x: {type_}, %y: {type_}) -> {type_} {{"]
    for n in range(length):
        step = steps[n % len(steps)].format(last=f"%{n - 1}" if n else "%y")
        lines.append(f"  %{n} = tosa.{step} : ({', '.join([type_] * step.count('%'))}) -> {type_}")
    return "\n".join([*lines, f"  return %{length - 1} : {type_}", "}", ""])


def functions(count):
    """`count` functions of one operator, and a `main` that calls each: four operations for each."""
    type_ = "tensor<8xi32>"
    callees = [chain("i32", 1).replace("@main", f"private @f{n}") for n in range(count)]
    calls = [
        f"  %{n} = call @f{n}(%x, {f'%{n - 1}' if n else '%y'}) : ({type_}, {type_}) -> {type_}" for n in range(count)
    ]
    head = f"func.func @main(%x: {type_}, %y: {type_}) -> {type_} {{"
    return "\n".join([*callees, head, *calls, f"  return %{count - 1} : {type_}", "}", ""])


def lowered(text):
    return optimized(text, LOWERING)


def generic(text):
    return optimized(text, "--mlir-print-op-generic", "--allow-unregistered-dialect")


def operations(program):
    return sum(1 for part in program.parts for _ in part.walk())


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def rates(text):
    """Operations a second: parsed; and parsed, brought to canonical form and verified. The best of several."""
    times = []
    while len(times) < 3 or sum(both for _, both in times) < 0.2:
        program, parse = timed(lambda: tosaref.parse(text))
        times.append((parse, parse + timed(program.verify)[1]))
    return [operations(program) / min(column) for column in zip(*times)]


def parsing(models):
    groups = {"chain, TOSA": [chain("i32", 10_000)], "chain, lowered": [lowered(chain("i32", 2_500))]}
    if models:
        for name, file in (("models, TOSA", "model.mlir"), ("models, lowered", "lowered.mlir")):
            groups[name] = [path.read_text() for path in sorted(models.glob(f"*/{file}"))]
    rows = []
    for name, texts in groups.items():
        for syntax, spelled in (("custom", texts), ("generic", map(generic, texts))):
            parsed, verified = zip(*map(rates, spelled))
            means = statistics.geometric_mean(parsed), statistics.geometric_mean(verified)
            rows.append([name, syntax, *map(round, (means[0], min(parsed), means[1]))])
    return rows, ["operations a second", "syntax", "parsed", "slowest file", "parsed and verified"]


def start(_):
    before, after, *inputs = (FIXTURE / name for name in ("before.mlir", "fixed.mlir", "input_0.npy", "input_1.npy"))
    commands = {
        "tosaref diff": ["-m", "tosaref", "diff", before, after, "-i", inputs[0], "-i", inputs[1]],
        "importing NumPy, ml_dtypes and click": ["-c", "import numpy, ml_dtypes, click"],
    }
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        for name, arguments in commands.items():
            times = []
            for _ in range(12):
                started = time.perf_counter()
                subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
                times.append(time.perf_counter() - started)
            rows.append([name, statistics.median(times[1:])])  # The first run writes the .pyc files.
    return rows, ["whole process", "seconds"]


def peak_megabytes():
    """`ru_maxrss` would start at the parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def inputs_of(program):
    types = program.function.signature.inputs
    return [np.resize(np.arange(-3, 5), type_.shape).astype(dtype_of(type_)) for type_ in types]


def stages(path):
    program, parse = timed(lambda: tosaref.load(path))
    errors, verify = timed(program.verify)
    assert not errors, errors
    inputs = inputs_of(program)
    return operations(program), parse, verify, timed(lambda: program.run(*inputs))[1], peak_megabytes()


def whole_diff(before, after):
    def judged():
        source = tosaref.load(before)
        return tosaref.diff(source, after, inputs_of(source))

    report, seconds = timed(judged)
    assert report.verdict == "ok", report
    return seconds, peak_megabytes()


def apart(measure, *texts):
    """What `measure` gives for files with these texts, in a process of its own."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        paths = [Path(folder, f"{n}.mlir") for n in range(len(texts))]
        for path, text in zip(paths, texts):
            path.write_text(text)
        figures = pool.submit(measure, *paths).result()
        pool.submit(gc.freeze)  # Else the process spends seconds on its garbage as it ends.
        return figures


def growth(_):
    rows = []
    for element in STEPS:
        name, size = ("i32 chain, 100 kB each", 25_000) if element == "i32" else (f"{element} chain", 8)
        rows += [[name, *apart(stages, chain(element, count, size))] for count in COUNTS]
        for count in COUNTS:
            text = chain(element, count // LOWERED_PER_STEP[element])
            after = lowered(text)
            rows.append([f"{element} chain, lowered", *apart(stages, after), *apart(whole_diff, text, after)])
    rows += [["functions and calls", *apart(stages, functions(count // 4))] for count in COUNTS]
    return rows, ["seconds", "operations", "parse", "verify", "run", "peak MB", "diff", "peak MB"]


SECTIONS = {section.__name__: section for section in (parsing, start, growth)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--models", type=Path, metavar="DIR")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    for name in given.sections:
        rows, headers = SECTIONS[name](given.models)
        print(tabulate(rows, headers, "github", floatfmt=".2f", intfmt=","), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
