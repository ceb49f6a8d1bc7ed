"""Programs judged each second on one core, beside lowering and running the same programs with `mlir-runner-22`.

    python benchmarks/throughput.py [--programs 960]

Times are CPU times, the tools' included. tosaref generates, compiles and judges as `fuzz` does, on five or more input
sets each. The runner gets one input set for each program, and its result is compared with nothing.
"""

import argparse
import os
from contextlib import suppress

from peers import FAILURES, OPT, RELEASE, lower_and_run

import tosaref
from tosaref.compare.search import Search, defined_inputs
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.generate.programs import RandomChoices, Recipe, spelled
from tosaref.workflows.fuzz.hunt import BATCH, BATCHES, Catch, judge_batch


def cpu():
    return sum(os.times()[:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=960)
    parser.add_argument("--runner-every", type=int, default=8, help="The runner gets one program in so many.")
    given = parser.parse_args()
    compiler, recipe, choices = Compiler(OPT), Recipe(RELEASE), RandomChoices(0)
    passes, catch, texts, started = compiler.passes(None), Catch(), [], cpu()
    for turn in range(given.programs // BATCH):
        batch = [spelled(recipe.graph(choices), RELEASE) for _ in range(BATCH)]
        judge_batch(
            compiler,
            passes,
            batch,
            Trial(search=Search(shrink=False, proving=False)),
            catch,
            reread=turn % BATCHES == 0,
        )
        texts += batch
    ours = (catch.verdicts.total() - catch.verdicts["declined"]) / (cpu() - started)
    times = []
    for text in texts[:: given.runner_every]:
        with suppress(tosaref.Error, *FAILURES):
            function = tosaref.parse(text).function
            inputs, started = defined_inputs(function, 0, function.run), cpu()
            lower_and_run(text, inputs)
            times.append(cpu() - started)
    print(f"tosaref      {ours:5.1f} a second   {dict(catch.verdicts)}")
    if times:
        theirs = len(times) / sum(times)
        print(f"mlir-runner  {theirs:5.1f} a second   {len(times)} programs")
        print(f"ratio        {ours / theirs:5.1f}")


if __name__ == "__main__":
    main()
