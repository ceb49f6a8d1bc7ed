"""Time and peak memory of whole commands on files that are mostly weights.

    python benchmarks/weights.py [--megabytes 300] [--model DIR]

It generates a file in each spelling of a constant. DIR is a folder that `export_distilgpt2.py` has filled.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from peers import LOWERING, OPT

from tosaref.report import table

WIDTH = 1024
BYTES_PER_ELEMENT = {"dense_resource": 8, "hex": 8, "decimal": 14.5}


def write_model(path, spelling, megabytes, header):
    """One matmul, whose one constant is nearly all of the file."""
    rows = int(megabytes * 1e6 / BYTES_PER_ELEMENT[spelling] / WIDTH)
    row = np.random.default_rng(0).standard_normal(WIDTH, np.float32)
    x, w, y = (f"tensor<1x{a}x{b}xf32>" for a, b in ((4, rows), (rows, WIDTH), (4, WIDTH)))
    head = f'{header}func.func @main(%x: {x}) -> {y} {{\n%w = "tosa.const"() <{{values = '
    tail = (
        f' : {w}}}> : () -> {w}\n%z = "tosa.const"() <{{values = dense<0.0> : tensor<1xf32>}}> : () -> tensor<1xf32>\n'
        f"%y = tosa.matmul %x, %w, %z, %z : ({x}, {w}, tensor<1xf32>, tensor<1xf32>) -> {y}\nreturn %y : {y}\n}}\n"
    )
    digits, listed = row.tobytes().hex(), f"[{', '.join(f'{value:e}' for value in row)}]"
    resource = f'{head}dense_resource<w>{tail}{{-# dialect_resources: {{builtin: {{w: "0x04000000'
    pieces = {
        "dense_resource": [resource, *[digits] * rows, '"}} #-}\n'],
        "hex": [f'{head}dense<"0x', *[digits] * rows, f'">{tail}'],
        "decimal": [f"{head}dense<[[", *[f"{listed}, "] * (rows - 1), f"{listed}]]>{tail}"],
    }
    with path.open("w", encoding="utf-8") as file:
        file.writelines(pieces[spelling])


def measured(name, size, *arguments):
    started = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "tosaref", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    peak, seconds = usage.ru_maxrss * 1024, time.monotonic() - started
    numbers = f"{size / 1e6:,.0f}", f"{seconds:.0f}", f"{peak / 1e9:.2f}", f"{peak / size:.1f}"
    return name, os.waitstatus_to_exitcode(status), *numbers


def rows(scratch, megabytes, folder):
    path = scratch / "model.mlir"
    for spelling, header in (("dense_resource", ""), ("hex", ""), ("hex", "\ufeff// 形状 😀\n"), ("decimal", "")):
        write_model(path, spelling, megabytes, header)
        yield measured(f"run, {spelling}{', wide characters' * bool(header)}", path.stat().st_size, "run", path)
    if folder:
        model, given = folder / "model.mlir", ["-i", folder / "input_0.npy", "--allow-unpredictable"]
        size = model.stat().st_size
        subprocess.run([OPT, model, LOWERING, "-o", path], check=True)
        yield measured("run MODEL", size, "run", model, *given)
        yield measured("diff MODEL LOWERED", size, "diff", model, path, *given)
        yield measured("diff MODEL --opt", size, "diff", model, "--opt", OPT, *given)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=float, default=300)
    parser.add_argument("--model", type=Path, metavar="DIR")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = list(rows(Path(scratch), given.megabytes, given.model))
    print(table(results, ("command", "status", "file MB", "seconds", "peak GB", "times the file"), numbers_from=1))


if __name__ == "__main__":
    main()
