"""Programs that a campaign's workers generate, compile and judge each second, beside the rate of `mlir-runner-22`.

    python benchmarks/throughput.py [--jobs 20] [--opt TOOL] [--tosa] [--dask]

Times are CPU times, the tools' included; with `--dask`, wall time on a cluster of one worker. Nothing is reduced.
`--tosa` keeps to TOSA and its lowering. The runner gets one input set for each such program, and its result is
compared with nothing.
"""

import argparse
import os
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from functools import partial
from math import inf

from peers import FAILURES, OPT, RELEASE, lower_and_run

import tosaref
from tosaref.compare.search import defined_inputs
from tosaref.compilers import Compiler
from tosaref.generate.programs import RandomChoices, Recipe, spelled
from tosaref.workflows.fuzz.hunt import hunt
from tosaref.workflows.fuzz.targets import Target
from tosaref.workflows.fuzz.workers import Cluster, Workers

_RUNNER_PROGRAMS = 48


def cpu():
    return sum(os.times()[:4])


def hunting(target, jobs, dask):
    with ExitStack() as stack:
        workers, clock = Workers(), cpu
        if dask:
            from distributed import LocalCluster

            cluster = stack.enter_context(LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None))
            workers, clock = stack.enter_context(closing(Cluster(cluster.scheduler_address, None))), time.monotonic
        started, verdicts = clock(), Counter()
        for number in range(jobs):
            verdicts += workers.submit(partial(hunt, target, 0, number, inf)).result().verdicts
        return (verdicts.total() - verdicts["declined"]) / (clock() - started), dict(verdicts)


def running():
    times, recipe, choices = [], Recipe(RELEASE), RandomChoices(0)
    for text in (spelled(recipe.graph(choices), RELEASE) for _ in range(_RUNNER_PROGRAMS)):
        with suppress(tosaref.Error, *FAILURES):
            function = tosaref.parse(text).function
            inputs, started = defined_inputs(function, 0, function.run), cpu()
            lower_and_run(text, inputs)
            times.append(cpu() - started)
    return len(times) / sum(times), f"{len(times)} programs"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=20, help="Each has 144 programs.")
    parser.add_argument("--opt", default=OPT)
    parser.add_argument("--tosa", action="store_true")
    parser.add_argument("--dask", action="store_true")
    given = parser.parse_args()
    compiler = Compiler(given.opt)
    pipeline = compiler.spelled(compiler.passes(None)) if given.tosa else None
    rates = {"tosaref": hunting(Target(given.opt, compiler.version, 10, pipeline), given.jobs, given.dask)}
    rates["mlir-runner"] = running()
    for name, (rate, detail) in rates.items():
        print(f"{name:12} {rate:5.1f} a second   {detail}")


if __name__ == "__main__":
    main()
