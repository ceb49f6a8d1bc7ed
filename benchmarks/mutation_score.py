"""The share of faults planted in release 22's lowering of generated programs that `tosaref diff` catches.

    python benchmarks/mutation_score.py [--mutants 1000] [--keep DIR]

docs/mutations.md has the method.
"""

import argparse
import random
import time
from collections import Counter, defaultdict
from itertools import count, islice
from pathlib import Path

import numpy as np
from confirm import identical
from distinguishing import Trials
from floats import RELEASE, StaticBuilder, compiled
from lowering_faults import LOWERING_FAULTS
from mutations import mutants
from peers import FAILURES, OPT, lower_and_run_all, optimized

from tosaref.compilers.pipelines import lowering
from tosaref.generate.programs import RandomChoices, Recipe, spelled
from tosaref.generate.programs.families import FAMILIES
from tosaref.ir import Error
from tosaref.judge import WRONG, Criteria, Pair
from tosaref.oracle.diffing import Trial, compare
from tosaref.oracle.search import Search, is_wrong
from tosaref.program import parse

ROWS = Recipe(RELEASE).rows
CANDIDATES, MOST_JUDGED = 24, 32
CAUGHT, MISSED, PERMITTED, SAME = "caught", "missed", "differs, but permitted", "no difference found"


def generated(seed):
    """Each operator in turn leads a program of one to three."""
    choices = RandomChoices(seed)
    builder = StaticBuilder(choices, RELEASE)
    for name, elements in [ROWS[seed % len(ROWS)], *(choices.pick(ROWS) for _ in range(choices.pick([0, 1, 2])))]:
        FAMILIES[name].add(builder, name, elements)
    return spelled(builder.graph, RELEASE), {node.name for node in builder.graph.nodes}


def report_on(before, after):
    """The default search. Shrinking comes after the verdict, so it is left out."""
    return compare(before, after, Trial(search=Search(shrink=False))).report


def fate_of_survivor(trials, mutant):
    """Also the inputs that show it."""
    pairs = [Pair(trials.source, function, Criteria()) for function in (mutant, trials.unmutated)]
    fate = SAME, None
    for inputs in islice(trials.telling(mutant), MOST_JUDGED):
        try:
            if is_wrong(pairs[1].judge(inputs).findings):
                continue
            if is_wrong(pairs[0].judge(inputs).findings):
                return MISSED, inputs
        except Error:
            pass
        fate = PERMITTED, inputs
    return fate


def runner_says(unmutated, mutant, inputs):
    try:
        same = identical(*lower_and_run_all([(unmutated, inputs), (mutant, inputs)], timeout=10))
    except FAILURES:
        return "gives no result"
    return "sees no difference" if same else "sees the difference"


class Score:
    def __init__(self, options):
        self.options, self.rows, self.left_out, self.operators = options, defaultdict(Counter), Counter(), set()
        self.programs, self.checks = 0, Counter()

    @property
    def total(self):
        return sum(self.rows.values(), Counter())

    def program(self, seed):
        text, names = generated(seed)
        (output,) = compiled(OPT, lowering(RELEASE), [text])
        if not output.strip():
            self.left_out["programs that the compiler refused or crashed on"] += 1
            return
        output = optimized(output, "--mlir-print-local-scope")
        planted = list(islice(mutants(output, random.Random(seed), LOWERING_FAULTS), CANDIDATES))
        verified = compiled(OPT, [], [mutant for _, mutant in planted]) if planted else []
        valid = [pair for pair, printed in zip(planted, verified) if printed.strip()][: self.options.each]
        before, after = parse(text, release=RELEASE), parse(output, release=RELEASE)
        if not valid or (verdict := report_on(before, after).verdict) != "ok":
            self.left_out[f"programs {f'whose unmutated output is {verdict}' if valid else 'with no mutant'}"] += 1
            return
        self.programs += 1
        self.operators |= names
        trials = Trials(before.function, after.function, output, self.options.trials, seed)
        for number, (kind, faulty) in enumerate(valid):
            mutant = parse(faulty, release=RELEASE)
            report = report_on(before, mutant)
            if report.status == WRONG:
                self.rows[kind][CAUGHT] += 1
                if mutant.function.errors:
                    self.checks["were caught without running, as invalid IR"] += 1
                elif next(trials.telling(mutant.function), None) is None:
                    self.checks["were caught, though the second search finds no difference"] += 1
                continue
            fate, inputs = (MISSED, None) if mutant.function.errors else fate_of_survivor(trials, mutant.function)
            self.rows[kind][fate] += 1
            if fate != SAME:
                runner = "" if inputs is None else f", mlir-runner {runner_says(output, faulty, inputs)}"
                print(f"{seed}-{number}: {fate} ({kind}, {report.verdict}){runner}: {' '.join(sorted(names))}")
            if self.options.keep:
                keep(self.options.keep / fate.split()[0].strip(",") / f"{seed}-{number}", text, output, faulty, inputs)

    def show(self):
        fates = (CAUGHT, MISSED, PERMITTED, SAME)
        print(f"\n| fault | mutants | {' | '.join(fates)} | score | strict score |\n|{'---|' * 8}")
        for kind, row in {**{kind: self.rows[kind] for kind in LOWERING_FAULTS}, "all": self.total}.items():
            wrong = row[CAUGHT] + row[MISSED]
            scores = [f"{row[CAUGHT] / n:.1%}" if n else "" for n in (wrong, wrong + row[PERMITTED])]
            print("|", " | ".join(map(str, [kind, row.total(), *(row[fate] for fate in fates), *scores])), "|")
        absent = sorted({name for name, _ in ROWS} - self.operators)
        print(f"\n{self.programs} programs with {len(self.operators)} operators; absent: {' '.join(absent) or 'none'}")
        for remark, number in sorted(self.checks.items()):
            print(f"{number} mutants {remark}")
        for reason, number in sorted(self.left_out.items()):
            print(f"left out: {number} {reason}")
        print(f"{time.process_time():.0f} s of CPU time, not counting MLIR's tools")


def keep(folder, source, unmutated, mutant, inputs):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {"before": source, "fixed": unmutated, "after": mutant}.items():
        (folder / f"{name}.mlir").write_text(text)
    for n, array in enumerate(inputs or []):
        np.save(folder / f"input_{n}.npy", array)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mutants", type=int, default=1000)
    parser.add_argument("--each", type=int, default=8, help="the most mutants of one program")
    parser.add_argument("--trials", type=int, default=2000, help="input sets for each survivor")
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each survivor here")
    score = Score(options := parser.parse_args())
    for seed in count(options.seed):
        if score.total.total() >= options.mutants:
            break
        if not score.programs and seed > options.seed + len(ROWS):
            parser.error(f"{OPT} compiled none of the programs")
        score.program(seed)
    score.show()


if __name__ == "__main__":
    main()
