"""Bisects what `iree-compile` does to an int8 network and a float one, as it is and with planted faults.

    python benchmarks/iree_logs.py [--faults 5] [--seed 0] [--runner mlir-runner-22]

docs/figures.md has the method.
"""

import argparse
import random
import sys
import time
from dataclasses import replace
from itertools import pairwise

import numpy as np
from deep_networks import Tosa, dense_layer

from tosaref.cli.options import Reader
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.compilers.drivers import log_of
from tosaref.compilers.runner import Runner
from tosaref.ir import Source
from tosaref.report import WRONG
from tosaref.runtime import Settings
from tosaref.workflows.bisect.log_bisection import bisect_log
from tosaref.workflows.bisect.printouts import dumps

COMPILER = (
    "iree-compile --iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu "
    "--iree-llvmcpu-target-cpu=generic"
)
WIDTHS = (16, 24, 32, 20, 12, 8)
FAULTS = (("arith.maxsi", "arith.minsi"), ("arith.maximumf", "arith.minimumf"), ("arith.addf", "arith.subf"))


def float_network():
    net, random = Tosa(), np.random.default_rng(0)
    y = net.argument("f32", 1, 4, WIDTHS[0])
    for width in WIDTHS[1:]:
        y = net.relu(dense_layer(net, random, y, width))
    return net.text(y)


def int8_network():
    random, lines, one = np.random.default_rng(0), [], "tensor<1xi8>"

    def constant(name, values, type_):
        lines.append(f'%{name} = "tosa.const"() {{values = dense<{values}> : {type_}}} : () -> {type_}')

    constant("zero", 0, one)
    constant("shift", 38, one)
    constant("none", 0, "tensor<1xi32>")
    constant("scale", 1_500_000_000, "tensor<1xi32>")
    for n, (inner, width) in enumerate(pairwise(WIDTHS)):
        x, w = f"tensor<1x4x{inner}xi8>", f"tensor<1x{inner}x{width}xi8>"
        total, bias, y = f"tensor<1x4x{width}xi32>", f"tensor<1x1x{width}xi32>", f"tensor<1x4x{width}xi8>"
        constant(f"w{n}", random.integers(-127, 128, (1, inner, width)).tolist(), w)
        constant(f"b{n}", random.integers(-999, 999, (1, 1, width)).tolist(), bias)
        lines += [
            f'%m{n} = "tosa.matmul"(%x{n}, %w{n}, %zero, %zero) : ({x}, {w}, {one}, {one}) -> {total}',
            f'%s{n} = "tosa.add"(%m{n}, %b{n}) : ({total}, {bias}) -> {total}',
            f'%r{n} = "tosa.rescale"(%s{n}, %scale, %shift, %none, %zero) {{scale32 = true, per_channel = false, '
            "rounding_mode = #tosa.rounding_mode<SINGLE_ROUND>, input_unsigned = false, output_unsigned = false} "
            f": ({total}, tensor<1xi32>, {one}, tensor<1xi32>, {one}) -> {y}",
            f'%x{n + 1} = "tosa.clamp"(%r{n}) {{min_val = 0 : i8, max_val = 127 : i8}} : ({y}) -> {y}',
        ]
    head = f"func.func @main(%x0: tensor<1x4x{WIDTHS[0]}xi8>) -> {y} {{"
    return "\n".join([head, *lines, f"return %x{len(WIDTHS) - 1} : {y}", "}"])


def bisected(source, found, runner):
    return bisect_log(source, (found, ""), Reader(Settings(), None, None), Trial(runner=runner))


def planted(found, number, old, new):
    """The fault stays in all later dumps, as a real one would."""
    return [replace(dump, text=dump.text.replace(old, new)) if dump.number >= number else dump for dump in found]


def measure(network, count, seed, runner):
    source = Source("model.mlir", network())
    log = log_of(Compiler(COMPILER), source)
    start = time.process_time()
    found, _ = dumps(log)
    real = bisected(source, found, runner)
    seconds = time.process_time() - start
    judged = [dump for dump, entry in zip(found, real.entries) if entry.is_judged]
    changed = sum(entry.verdict != "unchanged" for entry in real.entries)
    sites = [(dump.number, *fault) for dump in judged for fault in FAULTS if fault[0] in dump.text]
    sites = random.Random(seed).sample(sites, min(count, len(sites)))
    blamed = 0
    for site in sites:
        verdict = bisected(source, planted(found, *site), runner).verdict
        if verdict.index is not None and site[0] in verdict.stages[verdict.index].dumps:
            blamed += 1
        else:
            print(f"not blamed: {found[site[0]].name} {site}: {verdict.report.verdict}", file=sys.stderr)
    alarms = int(real.report.status == WRONG)
    print(
        f"{network.__name__}: {len(judged)} of {changed} changed dumps judged ({len(judged) / changed:.2%}); "
        f"{blamed} of {len(sites)} faults blamed rightly; {alarms} alarms; {seconds:.0f} s",
        flush=True,
    )
    return alarms + len(sites) - blamed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=5, help="for each network")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runner", type=Runner, help="to judge dispatches in the LLVM dialect")
    options = parser.parse_args()
    networks = int8_network, float_network
    return int(sum(measure(network, options.faults, options.seed, options.runner) for network in networks) > 0)


if __name__ == "__main__":
    sys.exit(main())
